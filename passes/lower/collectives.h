// Lowering what involves other devices. docs/distributed.md describes the result.
#pragma once

#include "passes/common/expansion.h"

namespace hlocc {

// In a module for several devices, turns collectives, transfers and device ids into the calls of
// lib/ir/collective_call.h. Every device then runs the same ordinary program.
absl::StatusOr<bool> ExpandCollectives(Module& module);

// A ragged-all-to-all within one device, given its operands: each run of rows is copied from the
// input to the output. Rows outside either are skipped.
Instruction* CopyRuns(Builder& b, const Exprs& x);

}  // namespace hlocc
