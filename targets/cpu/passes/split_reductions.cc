// Tasks share the elements of a kernel's result, so a large sum with a small result would run on
// one core. This pass cuts the outermost reduced dimension into parts, and sums their sums:
//
//   reduce(f32[4096,8] x), dimensions={0}  ->  reduce(reduce(f32[16,256,8] x), {1}), {0}
//
// A vector times a large matrix is cut along its depth too. Each task then streams through whole
// rows, where it would otherwise walk down narrow columns, touching a new page at every step.
//
// What is left over after the equal parts is summed on its own, and added last.
//
// The number of parts depends only on the shape, so the bits do not depend on the threads.

#include "lib/analysis/reducer.h"
#include "lib/ir/rewrite.h"
#include "passes/planning/kernel_kind.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// Equal parts of a dimension, which may leave some of its end.
struct Parts {
  int64_t count;
  int64_t length;

  // About `wanted` of them. A divisor of a similar size saves the kernel for the end.
  static Parts Of(int64_t size, int64_t wanted) {
    wanted = std::min(wanted, size);
    if (wanted < t::kMinParts) return {1, size};
    for (int64_t count = wanted; count >= std::max(t::kMinParts, wanted / 4); --count) {
      if (size % count == 0) return {count, size / count};
    }
    // Long ones are whole vectors, in case they lie along memory.
    const int64_t shortest = CeilDiv(size, wanted);
    const int64_t length = shortest < 16 * kMaxLanes ? shortest : RoundUp(shortest, kMaxLanes);
    return {size / length, length};
  }

  int64_t end() const { return count * length; }

  Instruction* Cut(Builder& b, Instruction* x, int64_t dim) const {
    Dims sizes = x->dims();
    sizes[dim] = length;
    sizes.insert(sizes.begin() + dim, count);
    return b.Reshape(b.SliceInDim(x, dim, 0, end()), sizes);
  }
  Instruction* Rest(Builder& b, Instruction* x, int64_t dim) const {
    return b.SliceInDim(x, dim, end(), x->dims()[dim]);
  }
};

// The numbers that `dims` have once `dim` is cut; `dim` itself becomes the inner of the two.
Dims AfterCut(Dims dims, int64_t dim) {
  for (int64_t& d : dims) d += d >= dim ? 1 : 0;
  return dims;
}

Instruction* SplitDot(Builder& b, Instruction* dot) {
  const Dims summed[] = {dot->Get(attr::kLhsContractingDims), dot->Get(attr::kRhsContractingDims)};
  const Dims batch[] = {dot->Get(attr::kLhsBatchDims), dot->Get(attr::kRhsBatchDims)};
  if (summed[0].size() != 1 || IsMatrixProduct(*dot)) return nullptr;
  const int side =
      dot->operand(0)->shape().byte_size() > dot->operand(1)->shape().byte_size() ? 0 : 1;
  const Shape& matrix = dot->operand(side)->shape();
  const ElementType type = AccumulatorType(*dot);
  const int64_t depth = matrix.dim(summed[side][0]);
  if (matrix.byte_size() < t::kMinStreamedBytes || type == ElementType::kPred) return nullptr;
  const int64_t row_bytes =
      RowMajorStrides(matrix.dims())[summed[side][0]] * ByteWidth(matrix.type());
  if (row_bytes * depth < t::kMinStreamedBytes)
    return nullptr;  // Whole rows are outermost already.
  // The partial results must stay few beside what is read.
  const int64_t most =
      matrix.element_count() / 4 / std::max<int64_t>(dot->shape().element_count(), 1);
  const Parts parts = Parts::Of(depth, std::min({t::kMaxParts, depth / t::kStreamedRows, most}));
  if (parts.count < t::kMinParts) return nullptr;

  auto batch_dims = [&](int i) { return Concat(summed[i], AfterCut(batch[i], summed[i][0])); };
  Instruction* partial = b.Op(
      Opcode::kDot, Shape(type, Concat({parts.count}, dot->dims())),
      {parts.Cut(b, dot->operand(0), summed[0][0]), parts.Cut(b, dot->operand(1), summed[1][0])},
      {attr::kLhsBatchDims(batch_dims(0)), attr::kLhsContractingDims({summed[0][0] + 1}),
       attr::kRhsBatchDims(batch_dims(1)), attr::kRhsContractingDims({summed[1][0] + 1})});
  Instruction* sum = b.Op(Opcode::kReduce, {partial, b.Splat(Shape(type), 0)},
                          {attr::kDimensions({0}), attr::kToApply(b.Reducer(Opcode::kAdd, type))});
  if (parts.end() < depth) {
    Instruction* rest = b.Clone(*dot, {parts.Rest(b, dot->operand(0), summed[0][0]),
                                       parts.Rest(b, dot->operand(1), summed[1][0])});
    rest->set_shape(sum->shape());
    sum = b.Op(Opcode::kAdd, {sum, rest});
  }
  return b.Convert(sum, dot->type());
}

Instruction* Split(Builder& b, Instruction* reduce) {
  if (reduce->Is(Opcode::kDot)) return SplitDot(b, reduce);
  if (!reduce->Is(Opcode::kReduce) || !reduce->shape().is_array()) return nullptr;
  Instruction* input = reduce->operand(0);
  const auto ops = SimpleReducerOps(*reduce->Get(attr::kToApply));
  const Dims& reduced = reduce->Get(attr::kDimensions);
  if (!ops || input->type() != reduce->type()) return nullptr;

  // Where a kept dimension is outermost, tasks get long contiguous runs as it is.
  int64_t dim = 0;
  int64_t kept_before = 1;
  for (; dim < input->rank() && (!Contains(reduced, dim) || input->dims()[dim] < t::kMinParts);
       ++dim) {
    if (!Contains(reduced, dim)) kept_before *= input->dims()[dim];
  }
  if (dim == input->rank() || kept_before == 0 || kept_before >= t::kMinParts) return nullptr;
  const int64_t size = input->dims()[dim];
  const Parts parts = Parts::Of(
      size, std::min({t::kMaxParts, input->shape().element_count() / t::kMinElementsInPart,
                      Product(FoldSizes(*reduce)) / t::kMinReducedInPart}));
  if (parts.count < t::kMinParts) return nullptr;

  const Opcode op = ops->front();
  const ElementType type = IsNarrowFloat(reduce->type()) ? ElementType::kF32 : reduce->type();
  const Attribute reducer =
      attr::kToApply(type == reduce->type() ? reduce->Get(attr::kToApply) : b.Reducer(op, type));
  auto fold = [&](Instruction* x, Instruction* initial, Dims dims) {
    return b.Op(Opcode::kReduce, {b.Convert(x, type), b.Convert(initial, type)},
                {attr::kDimensions(std::move(dims)), reducer});
  };
  // Among the dimensions of the partial sums.
  const int64_t part_dim = dim - std::ranges::count_if(reduced, [&](int64_t d) { return d < dim; });
  Instruction* identity = b.Constant(IdentityOf(op, type));
  Instruction* partial = fold(parts.Cut(b, input, dim), identity, AfterCut(reduced, dim));
  Instruction* total = fold(partial, reduce->operand(1), {part_dim});
  if (parts.end() < size)
    total = b.Op(op, {total, fold(parts.Rest(b, input, dim), identity, reduced)});
  return b.Convert(total, reduce->type());
}

}  // namespace

absl::StatusOr<bool> SplitReductions(Module& module) { return RewriteSequential(module, Split); }

}  // namespace hlocc
