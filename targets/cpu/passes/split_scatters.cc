// In a histogram, many updates crowd into a small array, so tasks cannot divide that between them.
// This pass gives each part of the updates a copy of its own, and combines the copies:
//
//   scatter(x, i, u)  ->  x + reduce(scatter(zeros[parts], i[parts], u[parts]))
//
// What is left over after the equal parts is scattered into the result.

#include "lib/analysis/reducer.h"
#include "passes/common/expansion.h"
#include "passes/common/parts.h"
#include "passes/planning/scatter_geometry.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

// The same scatter on copies of `x`, which lie along the first of two new dimensions.
Instruction* ScatterParts(Builder& b, const Instruction& scatter, Instruction* copies,
                          const Parts& parts, int64_t index_dim, int64_t update_dim) {
  Instruction* result = b.Clone(scatter, {copies, parts.Cut(b, scatter.operand(1), index_dim),
                                          parts.Cut(b, scatter.operand(2), update_dim)});
  result->set_shape(copies->shape());
  auto of_copy = [&](AttrKey<Dims> key) { return AfterCut(AfterCut(scatter.Get(key), 0), 0); };
  result->Set(attr::kUpdateWindowDims(AfterCut(scatter.Get(attr::kUpdateWindowDims), update_dim)));
  result->Set(attr::kInsertedWindowDims(Concat({1}, of_copy(attr::kInsertedWindowDims))));
  result->Set(attr::kScatterDimsToOperandDims(of_copy(attr::kScatterDimsToOperandDims)));
  result->Set(attr::kInputBatchingDims(Concat({0}, of_copy(attr::kInputBatchingDims))));
  result->Set(attr::kScatterIndicesBatchingDims(
      Concat({index_dim}, AfterCut(scatter.Get(attr::kScatterIndicesBatchingDims), index_dim))));
  result->Set(attr::kIndexVectorDim(AfterCut({scatter.Get(attr::kIndexVectorDim)}, index_dim)[0]));
  return result;
}

Instruction* Split(Builder& b, Instruction* scatter) {
  if (!scatter->Is(Opcode::kScatter) || scatter->shape().is_tuple() ||
      scatter->Get(attr::kUniqueIndices))
    return nullptr;
  Instruction* x = scatter->operand(0);
  const Shape& updates = scatter->operand(2)->shape();
  Computation* reducer = scatter->Get(attr::kToApply);
  const auto ops = SimpleReducerOps(*reducer);
  const ElementType type = x->type();
  if (!ops || IsNarrowFloat(type) || updates.type() != type || reducer->root()->type() != type ||
      x->shape().element_count() == 0 || x->rank() + 2 > Shape::kMaxRank) {
    return nullptr;
  }
  const ScatterGeometry geometry(*scatter);
  const int64_t batches = Product(Pick(updates.dims(), geometry.BatchingDims()));
  const int64_t wanted = PowerOfTwoBelow(std::min(
      {t::kMaxScatterCopies / batches, updates.element_count() / batches / t::kMinUpdatesInCopy,
       updates.element_count() / t::kUpdatesForCopiedElement / x->shape().element_count()}));
  const Dims batch = geometry.BatchDims();
  const auto cut = std::ranges::find_if(batch, [&](int64_t dim) {
    return updates.dim(dim) >= wanted && !Contains(geometry.BatchingDims(), dim);
  });
  if (wanted < 2 || cut == batch.end()) return nullptr;
  const Parts parts = Parts::Of(updates.dim(*cut), wanted);
  const int64_t number = cut - batch.begin();
  const int64_t index_dim = AfterCut({number}, scatter->Get(attr::kIndexVectorDim))[0];

  // Unused copies keep those of a tiny array off each other's lines of the cache.
  const int64_t bytes = x->shape().byte_size();
  const int64_t spacing =
      bytes >= t::kMinOwnedBytes ? 1 : CeilDiv(2 * t::kCacheLineBytes, bytes) + 1;
  Instruction* identity = b.Constant(IdentityOf(ops->front(), type));
  Instruction* copies = b.Broadcast(identity, Concat({parts.count, spacing}, x->dims()));
  copies = b.SliceInDim(ScatterParts(b, *scatter, copies, parts, index_dim, *cut), 1, 0, 1);
  Instruction* total = b.Op(Opcode::kReduce, {copies, identity},
                            {attr::kDimensions({0, 1}), attr::kToApply(reducer)});
  total = b.Op(ops->front(), {x, total});
  if (IsFloat(ComponentType(type))) total = KeepNans({b, x}, {b, total});
  if (parts.end() == updates.dim(*cut)) return total;
  return b.Clone(*scatter, {total, parts.Rest(b, scatter->operand(1), index_dim),
                            parts.Rest(b, scatter->operand(2), *cut)});
}

}  // namespace

absl::StatusOr<bool> SplitScatters(Module& module) { return RewriteSequential(module, Split); }

}  // namespace hlocc
