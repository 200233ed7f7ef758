// What every target's sort needs in order to compare elements.
#pragma once

#include "targets/codegen/arithmetic/lanes.h"

namespace hlocc {

// The value of `target`, an instruction of a comparator. Asks only for the parameters it needs.
llvm::Value* EmitInComparator(ElementwiseEmitter& emitter, const Instruction& target, int lanes,
                              absl::FunctionRef<llvm::Value*(int64_t)> parameter);

// An unsigned integer of 32 or 64 bits that is ordered as `x` is, by its top KeyBits.
lanes::Lanes OrderedBits(lanes::Lanes x, ElementType type, bool descending, bool total_order);

}  // namespace hlocc
