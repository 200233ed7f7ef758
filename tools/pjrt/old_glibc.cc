// LLVM calls arc4random where it was built with it, and glibc has it only from
// 2.36. With this, the wheel also runs on 2.35.
#include <sys/random.h>

#include <cerrno>
#include <cstdint>

extern "C" uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR) continue;
  return bits;
}
