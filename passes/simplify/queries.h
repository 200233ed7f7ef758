// Questions about instructions that several optimizing passes ask.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "lib/ir/builder.h"

namespace hlocc {

// A constant array whose values are in the text.
bool IsKnownConstant(const Instruction* inst);

// If every element of `inst` is the same constant, a literal whose element 0 is that constant.
const Literal* SplatOf(const Instruction* inst);
// The canonical splat of element 0 of `literal`: a broadcast of a scalar.
Instruction* BuildSplat(Builder& b, const Literal& literal, Dims sizes);
// Whether both are splats of the same bits. Their sizes may differ.
bool SameSplat(const Instruction* a, const Instruction* b);
// Whether every element is `value`, a zero with its sign. For integers and pred, -1 is all ones and
// the infinities are the ends of the type's range. False for complex numbers.
bool IsSplatOf(const Instruction* inst, double value);

// Element `i` of a constant integer array or splat. Values past the largest int64_t saturate.
std::optional<int64_t> ConstantIndex(const Instruction* inst, int64_t i = 0);
// Where a dynamic-slice or dynamic-update-slice starts, after clamping, if that is known.
std::optional<Dims> ConstantStarts(const Instruction* inst);

// The numbers of the dimensions whose size is not 1, and their sizes.
Dims NonUnitDims(const Dims& sizes);
Dims Squeezed(const Dims& sizes);
// A reshape that only adds or removes dimensions of size 1.
bool IsUnitReshape(const Instruction* inst);
// The dimension of `to` that a reshape from `from` leaves equal to dimension `dim`, or -1.
int64_t DimAfterReshape(const Dims& from, const Dims& to, int64_t dim);

// The window that reads the operand of `pad` as `window`, which spans `dims`, reads its result.
// There is none if the pad crops, since cropped elements would come back where padding belongs.
std::optional<std::vector<WindowDim>> WindowWithPad(std::vector<WindowDim> window, const Dims& dims,
                                                    const Instruction& pad);

// The attributes that describe each operand of a dot.
struct DotSide {
  AttrKey<Dims> batch;
  AttrKey<Dims> contracting;
};
inline constexpr DotSide kDotSides[] = {{attr::kLhsBatchDims, attr::kLhsContractingDims},
                                        {attr::kRhsBatchDims, attr::kRhsContractingDims}};
// Sets an optional list, and leaves it out if it is empty.
void SetDims(Instruction* inst, AttrKey<Dims> key, Dims dims);
// Gives a dot a transpose of one operand, in which the free dimensions must keep their order.
void TransposeDotOperand(Builder& b, Instruction* dot, int side, const Dims& order);

// Elementwise, with every operand of the result's sizes.
bool IsPlainElementwise(const Instruction* inst);
// The same opcode and attributes, whatever the operands, the shape and the metadata.
bool SameOperation(const Instruction& a, const Instruction& b);

// By position, how many operands refer to each instruction. Being the root counts as one.
std::vector<int32_t> CountUses(const Computation& computation);

// For each tuple-shaped instruction of a computation, which of its elements are read.
class UsedElements {
 public:
  explicit UsedElements(const Computation& computation);
  std::vector<bool> Of(const Instruction* tuple) const;

 private:
  absl::flat_hash_map<const Instruction*, std::vector<bool>> used_;
};

}  // namespace hlocc
