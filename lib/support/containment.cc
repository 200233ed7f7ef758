#include "lib/support/containment.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <new>
#include <stdexcept>

namespace hlocc {
namespace {

// The tests at the limits of nesting run on a main thread's usual 8 MiB.
constexpr size_t kWantedBytes = 7 << 20;
constexpr size_t kBorrowedBytes = 16 << 20;
constexpr size_t kGuardBytes = 1 << 20;

struct StackRange {
  uintptr_t low = 0;
  uintptr_t high = 0;
};

// Empty if the system does not say.
StackRange FindOwnStack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* low = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + bytes};
}

struct Errand {
  absl::FunctionRef<void()> work;
  std::exception_ptr exception;
};

thread_local Errand* next_errand = nullptr;  // makecontext passes no pointers.

void RunNextErrand() {
  Errand& errand = *next_errand;
  try {
    errand.work();
  } catch (...) {
    errand.exception = std::current_exception();
  }
}

}  // namespace

absl::Status StatusOfException(const std::exception& exception) {
  // A container that is asked for more than it can ever hold throws the second.
  const bool is_out_of_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr ||
                                dynamic_cast<const std::length_error*>(&exception) != nullptr;
  try {
    return is_out_of_memory ? LimitError("out of memory") : InternalError("{}", exception.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("");  // Without a message it allocates nothing.
  }
}

void WithLargeStack(absl::FunctionRef<void()> work) {
  thread_local StackRange stack = FindOwnStack();
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (here < stack.high && here > stack.low + kWantedBytes) return work();

  void* const memory = mmap(nullptr, kBorrowedBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  mprotect(memory, kGuardBytes, PROT_NONE);
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = kBorrowedBytes};
  callee.uc_link = &caller;
  makecontext(&callee, RunNextErrand, 0);

  Errand errand{work};
  next_errand = &errand;
  const auto low = reinterpret_cast<uintptr_t>(memory);
  const StackRange outer = std::exchange(stack, {low + kGuardBytes, low + kBorrowedBytes});
  swapcontext(&caller, &callee);
  stack = outer;
  munmap(memory, kBorrowedBytes);
  if (errand.exception) std::rethrow_exception(errand.exception);
}

}  // namespace hlocc
