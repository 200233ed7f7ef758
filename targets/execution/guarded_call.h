// For tests, which ask for it with HLOCC_GUARD: a call that gets no more than the C interface
// promises. Each array is a copy between guard pages, aligned only as its size implies. Arguments
// are read-only, and results and scratch start full of poison. With the guard after the arrays,
// every argument that may be donated is.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/compiler/device.h"
#include "lib/compiler/entry_arrays.h"
#include "lib/support/guarded_buffer.h"

namespace hlocc {

// Gives `call` such a copy of `frame`, and copies the results back.
absl::Status CallBetweenGuards(GuardSide side, const EntryArrays& arrays, const CallFrame& frame,
                               absl::FunctionRef<absl::Status(const CallFrame&)> call);

}  // namespace hlocc
