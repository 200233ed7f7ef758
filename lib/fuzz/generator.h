// Makes random modules with their arguments.
#pragma once

#include <cstdint>

#include "lib/debug/test_case.h"

namespace hlocc {

enum class ModuleKind : uint8_t {
  // Any right way to run these three gives the same results with no tolerance, where -0 equals 0
  // and
  // any NaN any other.
  kMixed,     // A few ops of any sort.
  kChain,     // Dozens of ops in a row that move data.
  kProduct,   // A matrix product or convolution of many tiles, and its epilogue.
  kLongSum,   // One fold or product of very many inexact terms.
  kNearMiss,  // A mixed module with one change, which may have made it invalid.
};

// The same seed and kind give the same module and arguments.
TestCase GenerateTestCase(uint64_t seed, ModuleKind kind = ModuleKind::kMixed);

}  // namespace hlocc
