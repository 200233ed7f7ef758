// The meaning of each op on arrays, by the file that defines it. An op may move from its operands,
// and writes in place to one whose bytes nothing else refers to. A result that is
// one array is not empty.
#pragma once

#include <span>
#include <vector>

#include "lib/ir/lapack_call.h"
#include "lib/ir/module.h"

namespace hlocc::eval {

class Evaluation;
using Values = std::span<Literal>;

// The result of an op that gives a tuple only when it has several arrays.
inline Literal Pack(const Instruction& inst, const std::vector<Literal>& arrays) {
  return Literal::FromLeaves(inst.shape(), arrays);
}

// elementwise.cc
Literal Elementwise(const Instruction& inst, Values operands);

// data_movement.cc
Literal IotaArray(const Instruction& inst);
Literal Broadcast(const Instruction& inst, const Literal& operand);
Literal Reverse(const Instruction& inst, const Literal& operand);
Literal Slice(const Instruction& inst, const Literal& operand);
Literal Concatenate(const Instruction& inst, Values operands);
Literal Pad(const Instruction& inst, Values operands);
Literal DynamicSlice(const Instruction& inst, Values operands);
Literal DynamicUpdateSlice(Values operands);
Literal RaggedAllToAll(Values operands);
// The same bits as elements of another width, low bits first.
Literal Regroup(const Literal& array, const Shape& shape);
// Between a value and the memory that the layouts of `shape` would give it, under the same sizes.
Literal ToMemoryOrder(const Literal& value, const Shape& shape);
Literal FromMemoryOrder(const Literal& memory, const Shape& shape);

// gather_scatter.cc
Literal Gather(const Instruction& inst, Values operands);
absl::StatusOr<Literal> Scatter(Evaluation& evaluation, const Instruction& inst, Values operands);

// reduction.cc
absl::StatusOr<Literal> Map(Evaluation& evaluation, const Instruction& inst, Values operands);
absl::StatusOr<Literal> Reduce(Evaluation& evaluation, const Instruction& inst, Values operands);
absl::StatusOr<Literal> ReduceWindow(Evaluation& evaluation, const Instruction& inst,
                                     Values operands);
absl::StatusOr<Literal> SelectAndScatter(Evaluation& evaluation, const Instruction& inst,
                                         Values operands);

// sort.cc
absl::StatusOr<Literal> Sort(Evaluation& evaluation, const Instruction& inst, Values operands);
Literal TopK(const Literal& operand, int64_t k, bool largest);

// contraction.cc
Literal Dot(const Instruction& inst, const Literal& lhs, const Literal& rhs);
Literal ScaledDot(const Instruction& inst, Values operands);
Literal RaggedDot(const Instruction& inst, Values operands);
Literal Convolution(const Instruction& inst, Values operands);

// batch_norm.cc
Literal BatchNorm(const Instruction& inst, Values operands);

// gamma.cc
Literal LogGamma(const Literal& operand);
Literal Digamma(const Literal& operand);

// fft.cc
Literal Fft(const Instruction& inst, const Literal& operand);

// linear_algebra.cc
Literal Cholesky(const Instruction& inst, const Literal& operand);
Literal TriangularSolve(const Instruction& inst, Values operands);
absl::StatusOr<Literal> Lapack(const Instruction& inst, Values operands);

// system_lapack.cc. Solves one problem; the matrices are stored by columns.
absl::Status CallSystemLapack(const LapackCall& call, Values operands, Values results);

// random.cc
Literal RngBitGenerator(const Instruction& inst, const Literal& state);
Literal Rng(const Instruction& inst, Values operands, uint64_t stream, uint64_t& counter);

}  // namespace hlocc::eval
