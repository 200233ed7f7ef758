// Tasks share the elements of a kernel's result, so a large sum with a small result would run on
// one core. This pass cuts the outermost reduced dimension into parts, and sums their sums:
//
//   reduce(f32[4096,8] x), dimensions={0}  ->  reduce(reduce(f32[16,256,8] x), {1}), {0}
//
// A vector times a large matrix is cut along its depth too. Each task then streams through whole
// rows, where it would otherwise walk down narrow columns, touching a new page at every step.
//
// The number of parts depends only on the shape, so the bits do not depend on the threads.

#include "lib/analysis/reducer.h"
#include "lib/ir/rewrite.h"
#include "targets/codegen/passes/kernel_kind.h"
#include "targets/cpu/passes/cpu_passes.h"

namespace hlocc {
namespace {

constexpr int64_t kMinElementsInPart = 8192;
constexpr int64_t kMinReducedInPart = 16;
constexpr int64_t kMaxParts = 128;
constexpr int64_t kMinStreamedBytes = 1 << 20;
constexpr int64_t kStreamedRows = 16;

// The same array with dimension `dim` cut into `parts`.
Instruction* Cut(Builder& b, Instruction* x, int64_t dim, int64_t parts) {
  Dims sizes = x->dims();
  sizes[dim] /= parts;
  sizes.insert(sizes.begin() + dim, parts);
  return b.Reshape(x, sizes);
}

// The numbers that `dims` have after that; `dim` itself becomes the inner of the two.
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
  if (matrix.byte_size() < kMinStreamedBytes || type == ElementType::kPred) return nullptr;
  const int64_t row_bytes =
      RowMajorStrides(matrix.dims())[summed[side][0]] * ByteWidth(matrix.type());
  if (row_bytes * depth < kMinStreamedBytes) return nullptr;  // Whole rows are outermost already.
  int64_t parts = std::min(kMaxParts, depth / kStreamedRows);
  while (parts > 1 && depth % parts != 0) --parts;
  if (parts < 4) return nullptr;

  auto batch_dims = [&](int i) { return Concat(summed[i], AfterCut(batch[i], summed[i][0])); };
  Instruction* partial = b.Op(
      Opcode::kDot, Shape(type, Concat({parts}, dot->dims())),
      {Cut(b, dot->operand(0), summed[0][0], parts), Cut(b, dot->operand(1), summed[1][0], parts)},
      {attr::kLhsBatchDims(batch_dims(0)), attr::kLhsContractingDims({summed[0][0] + 1}),
       attr::kRhsBatchDims(batch_dims(1)), attr::kRhsContractingDims({summed[1][0] + 1})});
  Instruction* sum = b.Op(Opcode::kReduce, {partial, b.Splat(Shape(type), 0)},
                          {attr::kDimensions({0}), attr::kToApply(b.Reducer(Opcode::kAdd, type))});
  return b.Convert(sum, dot->type());
}

Instruction* Split(Builder& b, Instruction* reduce) {
  if (reduce->Is(Opcode::kDot)) return SplitDot(b, reduce);
  if (!reduce->Is(Opcode::kReduce) || !reduce->shape().is_array()) return nullptr;
  Instruction* input = reduce->operand(0);
  const auto ops = SimpleReducerOps(*reduce->Get(attr::kToApply));
  const Dims& reduced = reduce->Get(attr::kDimensions);
  if (!ops || IsNarrowFloat(reduce->type()) || input->type() != reduce->type()) return nullptr;

  // Where a kept dimension is outermost, tasks get long contiguous runs as it is.
  int64_t dim = 0;
  int64_t kept_before = 1;
  for (; dim < input->rank() && (!Contains(reduced, dim) || input->dims()[dim] == 1); ++dim) {
    kept_before *= input->dims()[dim];
  }
  if (dim == input->rank() || kept_before == 0 || kept_before >= 4) return nullptr;
  const int64_t size = input->dims()[dim];
  int64_t parts = std::min({kMaxParts, input->shape().element_count() / kMinElementsInPart,
                            Product(FoldSizes(*reduce)) / kMinReducedInPart});
  while (parts > 1 && size % parts != 0) --parts;
  if (parts < 4) return nullptr;

  // Among the dimensions of the partial sums.
  const int64_t part_dim = dim - std::ranges::count_if(reduced, [&](int64_t d) { return d < dim; });
  const Attribute reducer = attr::kToApply(reduce->Get(attr::kToApply));
  Instruction* identity = b.Constant(IdentityOf(ops->front(), reduce->type()));
  Instruction* partial = b.Op(Opcode::kReduce, {Cut(b, input, dim, parts), identity},
                              {attr::kDimensions(AfterCut(reduced, dim)), reducer});
  return b.Op(Opcode::kReduce, {partial, reduce->operand(1)},
              {attr::kDimensions({part_dim}), reducer});
}

}  // namespace

absl::StatusOr<bool> SplitReductions(Module& module) { return RewriteSequential(module, Split); }

}  // namespace hlocc
