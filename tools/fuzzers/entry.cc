// The function that libFuzzer calls.
#include "lib/support/status.h"
#include "tools/fuzzers/fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hlocc::AbortOnFailedChecks();
  hlocc::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
