// Near misses: valid modules with one thing changed.
//
// The generator writes each op in the forms that its author knew of, and random text seldom gets
// past the verifier. The faults lie between the two, in modules that verify though nobody thought
// of them. So a change is tried several times, until the verifier takes it.
#pragma once

#include <cstdint>

#include "lib/debug/test_case.h"

namespace hlocc::generation {

// The module can be printed, but it may not parse or verify.
TestCase NearMiss(uint64_t seed);

}  // namespace hlocc::generation
