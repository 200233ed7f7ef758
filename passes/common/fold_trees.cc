#include "passes/common/fold_trees.h"

#include "lib/analysis/index_map.h"
#include "lib/analysis/reducer.h"
#include "passes/common/apply.h"

namespace hlocc {
namespace {

Operands Combine(Builder& b, const Computation& reducer, Operands first, const Operands& second) {
  first.insert(first.end(), second.begin(), second.end());
  Instruction* result = ApplyToArrays(b, reducer, first);
  if (result->shape().is_array()) return {result};
  Operands results;
  for (size_t i = 0; i < second.size(); ++i) results.push_back(b.Element(result, i));
  return results;
}

Operands Slices(Builder& b, Operands arrays, int64_t dim, SliceDim part) {
  for (Instruction*& array : arrays) {
    std::vector<SliceDim> slice;
    for (int64_t size : array->dims()) slice.push_back({0, size, 1});
    slice[dim] = part;
    array = b.Slice(array, slice);
  }
  return arrays;
}

Instruction* ReduceByTree(Builder& b, const Instruction& reduce, Operands inputs,
                          int64_t steps_left) {
  const Computation& reducer = *reduce.Get(attr::kToApply);
  Dims reduced = reduce.Get(attr::kDimensions);
  std::ranges::sort(reduced);
  int64_t dim = reduced[0];
  int64_t steps = Product(FoldSizes(reduce));
  if (reduced.size() > 1) {
    const Dims kept = OtherDims(inputs[0]->rank(), reduced);
    for (Instruction*& x : inputs) {
      x = b.Reshape(b.Transpose(x, Concat(kept, reduced)), Concat(ResultDims(reduce), {steps}));
    }
    dim = std::ssize(kept);
  }
  std::vector<Operands> unpaired;  // The last of each odd count, which follow all that is left.
  for (; steps > steps_left; steps /= 2) {
    if (steps % 2 != 0) unpaired.push_back(Slices(b, inputs, dim, {steps - 1, steps, 1}));
    const int64_t end = steps / 2 * 2;
    const Operands even = Slices(b, inputs, dim, {0, end, 2});
    inputs = Combine(b, reducer, even, Slices(b, inputs, dim, {1, end, 2}));
  }
  Operands operands = reduce.operands();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Operands pieces = {inputs[i]};
    for (auto last = unpaired.rbegin(); last != unpaired.rend(); ++last)
      pieces.push_back((*last)[i]);
    operands[i] = b.Concatenate(pieces, dim);
  }
  return b.Op(Opcode::kReduce, reduce.shape(), operands,
              {attr::kDimensions({dim}), attr::kToApply(reduce.Get(attr::kToApply))});
}

Instruction* ScanByDoubling(Builder& b, const Instruction& scan, Cumulative along, Operands x) {
  const Computation& reducer = *scan.Get(attr::kToApply);
  const auto [dim, reversed] = along;
  const Dims& sizes = ResultDims(scan);
  const int64_t length = sizes[dim];
  for (int64_t d = 1; d < length; d *= 2) {
    const Operands earlier = Slices(b, x, dim, {0, length - d, 1});
    const Operands both = Combine(b, reducer, earlier, Slices(b, x, dim, {d, length, 1}));
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = reversed ? b.Concatenate({both[i], b.SliceInDim(x[i], dim, length - d, length)}, dim)
                      : b.Concatenate({b.SliceInDim(x[i], dim, 0, d), both[i]}, dim);
    }
  }
  Operands initial;
  for (size_t i = 0; i < x.size(); ++i) {
    initial.push_back(b.Broadcast(scan.operand(x.size() + i), sizes));
  }
  x = Combine(b, reducer, initial, x);
  return scan.shape().is_tuple() ? b.Tuple(x) : x[0];
}

}  // namespace

Instruction* FoldByTree(Builder& b, const Instruction& fold, int64_t steps_left) {
  const std::optional<Cumulative> along = MatchCumulative(fold);
  if (!along && !fold.Is(Opcode::kReduce)) return nullptr;
  const Operands inputs(fold.operands().begin(),
                        fold.operands().begin() + fold.operand_count() / 2);
  Operands pairs = inputs;
  pairs.insert(pairs.end(), inputs.begin(), inputs.end());
  if (!CanApplyToArrays(*fold.Get(attr::kToApply), pairs)) return nullptr;
  return along ? ScanByDoubling(b, fold, *along, inputs)
               : ReduceByTree(b, fold, inputs, steps_left);
}

}  // namespace hlocc
