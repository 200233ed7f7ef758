// Makes random valid modules whose results are known exactly.
#pragma once

#include <cstdint>

#include "lib/debug/test_case.h"

namespace hlocc {

// The same seed gives the same module and arguments. Any right way to run them gives
// the same results with no tolerance, where -0 equals 0 and any NaN any other.
TestCase GenerateTestCase(uint64_t seed);

}  // namespace hlocc
