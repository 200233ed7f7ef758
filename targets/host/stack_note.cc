#include "targets/host/stack_note.h"

#include "lib/support/math.h"
#include "lib/support/status.h"

namespace hlocc {
namespace {

// What is allowed for a function that the object does not hold. The deepest of libm is the
// reduction of a huge angle. Under an operating system, a first call may also go through the
// dynamic linker, which saves every vector register.
constexpr int64_t kHostedBytes = 4096;
constexpr int64_t kFreestandingBytes = 1024;
constexpr int64_t kHelperBytes = 128;

constexpr int64_t kStackAlignment = 16;

// memcpy and its kin, and the compiler's own arithmetic.
bool IsHelper(std::string_view name) {
  return Contains(std::array<std::string_view, 3>{"memcpy", "memmove", "memset"}, name) ||
         name.starts_with("__");
}

}  // namespace

std::string StackNote(const Frames& frames, const std::string& symbol, const llvm::Triple& triple) {
  if (!frames.contains(symbol)) return "";
  const bool is_hosted = triple.getOS() != llvm::Triple::UnknownOS && !triple.isWasm();
  const int64_t allowed = is_hosted ? kHostedBytes : kFreestandingBytes;
  // The typed function calls the other one.
  const std::optional<int64_t> bytes = StackBound(frames, symbol, [&](const std::string& name) {
    return !is_hosted && IsHelper(name) ? kHelperBytes : allowed;
  });
  if (!bytes) return "";
  return Format(R"(
/* The most stack that a call uses, on any thread. It allows {} bytes for the C library's
   functions. If a callback, a pool or LAPACK needs more than that, add the rest. */
#define {}_STACK_BYTES ((size_t){}u)
)",
                allowed, llvm::StringRef(symbol).upper(), RoundUp(*bytes, kStackAlignment));
}

}  // namespace hlocc
