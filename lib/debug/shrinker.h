// Makes a failing module as small as it can be while it still fails.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/compiler/pass.h"
#include "lib/debug/isolation.h"
#include "lib/debug/test_case.h"

namespace hlocc {

// `still_fails` sees only valid modules, each smaller than the last one that it accepted. `passes`
// must have the common ones: a few of them are tried as edits.
TestCase Shrink(TestCase test, const PassRegistry& passes,
                absl::FunctionRef<bool(const TestCase&)> still_fails);

// Shrinks while checking against the reference has the same kind of outcome as `failure`, and for a
// refusal or a failed check much the same message.
TestCase ShrinkFailure(TestCase test, const Outcome& failure, const Configuration& how,
                       const Tolerance& tolerance, double seconds);

int64_t CountInstructions(const Module& module);

}  // namespace hlocc
