// Rearranging the lanes of values in register form (elementwise.h), complex numbers included.
//
// A vector in registers always has a power of two of lanes, since LLVM passes any other between
// blocks one lane at a time. An index with fewer lanes leaves the rest unused.
#pragma once

#include <absl/functional/function_ref.h>
#include <llvm/IR/IRBuilder.h>

#include <bit>
#include <vector>

namespace hlocc {

// As the source of a lane in a shuffle, it gives poison.
inline constexpr int kNoLane = llvm::PoisonMaskElem;

using Values = std::vector<llvm::Value*>;

inline int RegisterLanes(int64_t lanes) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(lanes)));
}
int LanesOf(const llvm::Value* value);

// A scalar in every lane. A vector, which must have `lanes` lanes, is returned as it is.
llvm::Value* Splat(llvm::IRBuilder<>& b, llvm::Value* value, int lanes);

// Lane i of the result is lane source(i) of `first` followed by `second`, which may be null.
// One lane is a scalar.
llvm::Value* Shuffle(llvm::IRBuilder<>& b, llvm::Value* first, llvm::Value* second, int lanes,
                     absl::FunctionRef<int(int)> source);

// `lanes` lanes from `start` on. Those past the end of `value` repeat its last.
llvm::Value* SliceLanes(llvm::IRBuilder<>& b, llvm::Value* value, int start, int lanes);

// Splats its scalar operands as far as the others need.
llvm::Value* Select(llvm::IRBuilder<>& b, llvm::Value* condition, llvm::Value* on_true,
                    llvm::Value* on_false);

// The first lane of each of `parts`, then the second of each, and so on for so many `lanes`.
llvm::Value* Interleave(llvm::IRBuilder<>& b, Values parts, int lanes);

// Transposes n vectors of n lanes.
void TransposeLanes(llvm::IRBuilder<>& b, Values& rows);
// One step of that: the odd blocks of so many lanes in `upper` change places with the even ones in
// `lower`.
void ExchangeBlocks(llvm::IRBuilder<>& b, llvm::Value*& upper, llvm::Value*& lower, int block);

}  // namespace hlocc
