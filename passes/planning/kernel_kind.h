// What an instruction's form says of how it can run. Passes ask here. Emitters go by the plan that
// those have made (lib/ir/kernel_plan.h).
#pragma once

#include <optional>

#include "lib/analysis/kernel.h"
#include "lib/ir/kernel_plan.h"

namespace hlocc {

// A fusion evaluates no more operations than this, which bounds recursion and basic blocks.
inline constexpr int64_t kMaxFusionSize = 400;
// A last dimension this short is not a loop: its elements are computed side by side.
inline constexpr int64_t kMaxJammedDimension = 4;

// Whether the result is the operand's memory under another name.
bool IsView(const Instruction& inst);
// Whether it runs as a kernel, rather than being a view, control flow or a call to the host.
bool IsKernel(const Instruction& inst);
bool IsTileFusion(const Instruction& inst);

// The kind of a kernel whose root is `root`, when it has no matrix product inside.
KernelKind KindOfRoot(const Instruction& root);
KernelKind KindOf(const Kernel& kernel);
bool IsRoutine(KernelKind kind);

// The long folds that are not inside another, in the order of the body. The root of a running total
// is not one.
std::vector<const Instruction*> OuterFolds(const Kernel& kernel);

// The arrays that a kernel's outputs start as: for kUpdate and kScatter, its first operands.
int64_t OverwrittenOperands(const Instruction& root);
// The operand that a kUpdate kernel changes in place. For any other instruction, null.
const Instruction* UpdatedOperand(const Instruction& inst);
// Whether `read` is the window that `update` replaces, as in x[i] += y. An update in place may read
// each element of that just before it writes it.
bool ReadsUpdatedWindow(const Instruction& read, const Instruction& update);

// A dot or convolution as a batch of products of M x K by K x N matrices. A convolution's rows are
// its batch and positions, and its columns the output features of one group.
struct ProductDims {
  Dims batch;  // Dimensions of the result.
  Dims rows;
  Dims columns;
  int64_t groups = 1;  // Further batches, into which the one dimension of `columns` is cut.
  int row_operand = 0;
};
ProductDims DimsOfProduct(const Instruction& product);

// Whether a dot or convolution is large enough in both directions to gain from a register tile.
bool AreLargeMatrices(int64_t rows, int64_t columns, int64_t depth);
bool HasLargeMatrices(const Instruction& inst);
// Whether it also has a type that those tiles take.
bool IsMatrixProduct(const Instruction& inst);

// The matrix product of a kProduct kernel, or null.
const Instruction* FindProduct(const Kernel& kernel);

// Whether each element of `member` gives one element of each output, and no other. OutputIndex then
// takes it in place of a product.
bool MapsOneToOne(const Kernel& kernel, const Instruction& member);

// What a kLoop or kProduct kernel walks: its outputs, or the result of its product.
const Dims& IterationSizes(const Kernel& kernel);
// The element of the outputs that a point of that space gives.
Index OutputIndex(IndexContext& context, const Kernel& kernel, const Instruction* product,
                  const Index& point);

}  // namespace hlocc
