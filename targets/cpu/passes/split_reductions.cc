// Tasks share the elements of a kernel's result, so a large sum with a small result would run on
// one core. This pass cuts the outermost reduced dimension into parts, and sums their sums:
//
//   reduce(f32[4096,8] x), dimensions={0}  ->  reduce(reduce(f32[16,256,8] x), {1}), {0}
//
// A vector times a large matrix is cut along its depth too. Each task then streams through whole
// rows, where it would otherwise walk down narrow columns, touching a new page at every step.
//
// The last part is padded, where a test for that costs little beside a row. Otherwise what is left
// over after the equal parts is summed on its own, and added last.

#include "lib/analysis/reducer.h"
#include "lib/ir/rewrite.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/planning/region.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

bool HasLongRows(const Instruction& x, int64_t dim) {
  return RowMajorStrides(x.dims())[dim] >= kMaxLanes;
}

Instruction* Split(Builder& b, Instruction* reduce);

// Partial results that are large themselves are summed in parts again, a tile at a time.
Instruction* SplitAgain(Builder& b, Instruction* total) {
  Instruction* again =
      total->operand(0)->shape().byte_size() > t::kMinStreamedBytes ? Split(b, total) : nullptr;
  return again != nullptr ? again : total;
}

Instruction* SplitDot(Builder& b, Instruction* dot) {
  const Dims summed[] = {dot->Get(attr::kLhsContractingDims), dot->Get(attr::kRhsContractingDims)};
  const Dims batch[] = {dot->Get(attr::kLhsBatchDims), dot->Get(attr::kRhsBatchDims)};
  // A matrix product has blocks of its result to share out, unless that is tiny.
  const bool is_product = IsMatrixProduct(*dot);
  if (summed[0].empty() ||
      (is_product && dot->shape().element_count() > t::kMaxSplitProductElements))
    return nullptr;
  const int side =
      dot->operand(0)->shape().byte_size() > dot->operand(1)->shape().byte_size() ? 0 : 1;
  const Shape& matrix = dot->operand(side)->shape();
  const ElementType type = AccumulatorType(*dot);
  // The outermost of the summed dimensions that can be cut.
  auto rank = [&](int64_t dim) { return std::pair(matrix.dim(dim) < t::kMinParts, dim); };
  const int64_t k = std::ranges::min_element(summed[side], {}, rank) - summed[side].begin();
  const int64_t dims[] = {summed[0][k], summed[1][k]};
  const int64_t depth = matrix.dim(dims[side]);
  const int64_t row_bytes = RowMajorStrides(matrix.dims())[dims[side]] * ByteWidth(matrix.type());
  // An inner product has only one result to share out.
  const bool is_cut_early = dot->shape().element_count() == 1 ||
                            (!is_product && batch[0].empty() && row_bytes >= t::kMinCutRowBytes);
  const int64_t least = is_cut_early ? t::kMinParts * t::kMinBytesInPart : t::kMinStreamedBytes;
  // Where the depth covers little, whole rows are outermost already.
  if (row_bytes * depth < least || type == ElementType::kPred) return nullptr;
  // The partial results must stay few beside what is read.
  const int64_t most =
      matrix.element_count() / 4 / std::max<int64_t>(dot->shape().element_count(), 1);
  const Parts parts =
      Parts::Of(depth, std::min({t::kMaxParts,
                                 Product(FoldSizes(*dot)) /
                                     (is_product ? t::kMinSplitProductDepth : t::kStreamedRows),
                                 most, PowerOfTwoBelow(matrix.byte_size() / t::kMinBytesInPart)}));
  if (parts.count < t::kMinParts) return nullptr;

  auto batch_dims = [&](int i) { return Concat({dims[i]}, AfterCut(batch[i], dims[i])); };
  Instruction* partial = b.Op(
      Opcode::kDot, Shape(type, Concat({parts.count}, dot->dims())),
      {parts.Cut(b, dot->operand(0), dims[0]), parts.Cut(b, dot->operand(1), dims[1])},
      {attr::kLhsBatchDims(batch_dims(0)), attr::kLhsContractingDims(AfterCut(summed[0], dims[0])),
       attr::kRhsBatchDims(batch_dims(1)),
       attr::kRhsContractingDims(AfterCut(summed[1], dims[1]))});
  Instruction* sum = b.Op(Opcode::kReduce, {partial, b.Splat(Shape(type), 0)},
                          {attr::kDimensions({0}), attr::kToApply(b.Reducer(Opcode::kAdd, type))});
  sum = SplitAgain(b, sum);
  if (parts.end() < depth) {
    Instruction* rest = b.Clone(
        *dot, {parts.Rest(b, dot->operand(0), dims[0]), parts.Rest(b, dot->operand(1), dims[1])});
    rest->set_shape(sum->shape());
    sum = b.Op(Opcode::kAdd, {sum, rest});
  }
  return b.Convert(sum, dot->type());
}

// An arg-max or the like. The choices of its parts meet in their order.
Instruction* SplitChoice(Builder& b, const Instruction& reduce, int64_t dim, const Parts& parts) {
  const int64_t count = reduce.operand_count() / 2;
  auto choose = [&](int64_t along, absl::FunctionRef<Instruction*(int64_t)> input) {
    Operands operands = reduce.operands();
    for (int64_t i = 0; i < count; ++i) operands[i] = input(i);
    return b.Op(Opcode::kReduce, operands,
                {attr::kDimensions({along}), attr::kToApply(reduce.Get(attr::kToApply))});
  };
  Instruction* partial =
      choose(dim + 1, [&](int64_t i) { return parts.Cut(b, reduce.operand(i), dim); });
  const bool has_rest = parts.end() < reduce.operand(0)->dims()[dim];
  Instruction* rest =
      has_rest ? choose(dim, [&](int64_t i) { return parts.Rest(b, reduce.operand(i), dim); })
               : nullptr;
  return choose(dim, [&](int64_t i) {
    Instruction* all = b.Element(partial, i);
    if (!has_rest) return all;
    return b.Concatenate({all, b.Reshape(b.Element(rest, i), Collapse(all->dims(), {dim}))}, dim);
  });
}

// Whether it adds up a batch of products, such as one for each group of quantized weights. Tiles of
// its result are then enough to share, and never store those products whole.
bool SumsProducts(const Instruction& reduce) {
  const Instruction* x = reduce.operand(0);
  auto is_whole = [](const Instruction* operand) { return !operand->Is(Opcode::kBroadcast); };
  while (x->IsElementwise() || x->Is(Opcode::kTranspose) || x->Is(Opcode::kReshape)) {
    const auto next = std::ranges::find_if(x->operands(), is_whole);
    if (next == x->operands().end()) return false;
    x = *next;
  }
  const int64_t terms = Product(FoldSizes(reduce));
  return x->Is(Opcode::kDot) && IsMatrixProduct(*x) &&
         Product(Pick(x->dims(), DimsOfProduct(*x).batch)) == terms &&
         Product(ResultDims(reduce)) > t::kMaxSplitProductElements;
}

Instruction* Split(Builder& b, Instruction* reduce) {
  if (reduce->Is(Opcode::kDot)) return SplitDot(b, reduce);
  if (!reduce->Is(Opcode::kReduce) || SumsProducts(*reduce)) return nullptr;
  Instruction* input = reduce->operand(0);
  const auto ops = SimpleReducerOps(*reduce->Get(attr::kToApply));
  const Dims& reduced = reduce->Get(attr::kDimensions);
  const bool chooses =
      reduce->shape().is_tuple() && reduce->operand_count() > 2 && PositionInput(*reduce);
  if (!chooses && (!ops || reduce->shape().is_tuple() || input->type() != reduce->type()))
    return nullptr;

  // Where a kept dimension is outermost, tasks get long contiguous runs as it is.
  int64_t dim = 0;
  int64_t kept_before = 1;
  for (; dim < input->rank() && (!Contains(reduced, dim) || input->dims()[dim] < t::kMinParts);
       ++dim) {
    if (!Contains(reduced, dim)) kept_before *= input->dims()[dim];
  }
  if (dim == input->rank() || kept_before == 0 || kept_before >= t::kMinParts) return nullptr;
  const int64_t size = input->dims()[dim];
  const int64_t width = ByteWidth(input->type());
  const int64_t row_bytes = RowMajorStrides(input->dims())[dim] * width;
  const bool is_streamed = !chooses && row_bytes >= t::kMinStreamedRowBytes &&
                           row_bytes * size >= t::kMinStreamedBytes &&
                           Product(FoldSizes(*reduce)) == size;
  const int64_t wanted = is_streamed
                             ? CeilDiv(size, t::kStreamedRows)
                             : std::min({t::kMaxParts,
                                         input->shape().element_count() *
                                             std::max<int64_t>(width, 4) / t::kMinBytesInPart,
                                         Product(FoldSizes(*reduce)) / t::kMinReducedInPart});
  const Parts parts = Parts::Of(size, wanted, /*may_pad=*/!chooses && HasLongRows(*input, dim));
  if (parts.count < t::kMinParts) return nullptr;
  if (chooses) return SplitChoice(b, *reduce, dim, parts);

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
  Instruction* partial =
      fold(parts.Cut(b, b.Convert(input, type), dim, identity), identity, AfterCut(reduced, dim));
  Instruction* total = fold(partial, reduce->operand(1), {part_dim});
  if (is_streamed) total = SplitAgain(b, total);
  if (parts.end() < size)
    total = b.Op(op, {total, fold(parts.Rest(b, input, dim), identity, reduced)});
  return b.Convert(total, reduce->type());
}

}  // namespace

absl::StatusOr<bool> SplitReductions(Module& module) { return RewriteSequential(module, Split); }

}  // namespace hlocc
