#include "lib/support/parallel.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <vector>

#include "lib/support/cgroup.h"
#include "lib/support/containment.h"

namespace hlocc {

int AvailableCores() {
  static const int cores = hlocc_available_cores();
  return cores;
}

absl::StatusOr<std::jthread> StartThread(std::function<void()> work) {
  try {
    return std::jthread(std::move(work));
  } catch (const std::system_error& error) {
    return LimitError("cannot start a thread: {}", error.code().message());
  }
}

void ParallelForEach(int64_t count, absl::FunctionRef<void(int64_t)> work) {
  std::atomic<int64_t> next = 0;
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  const auto claim_work = [&] {
    try {
      WithLargeStack([&] {
        for (int64_t i = next++; i < count; i = next++) work(i);
      });
    } catch (...) {
      next = count;
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  };
  std::vector<std::jthread> helpers;
  for (int64_t i = 1; i < std::min<int64_t>(count, AvailableCores()); ++i) {
    absl::StatusOr<std::jthread> helper = StartThread(claim_work);
    if (!helper.ok()) break;  // Those that started do all the work.
    helpers.push_back(*std::move(helper));
  }
  claim_work();
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace hlocc
