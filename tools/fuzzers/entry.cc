// The function that libFuzzer calls.
#include "tools/fuzzers/fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hlocc::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
