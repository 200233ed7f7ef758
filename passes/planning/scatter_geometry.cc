#include "passes/planning/scatter_geometry.h"

namespace hlocc {

ScatterGeometry::ScatterGeometry(const Instruction& scatter)
    : scatter_(scatter),
      window_dims_(scatter.Get(attr::kUpdateWindowDims)),
      windowed_(OtherDims(scatter.operand(0)->rank(), scatter.Get(attr::kInsertedWindowDims),
                          scatter.Get(attr::kInputBatchingDims))) {}

Dims ScatterGeometry::CollidingDims() const {
  Dims dims = BatchDims();
  for (size_t i = 0; i < window_dims_.size(); ++i) {
    if (Contains(scatter_.Get(attr::kScatterDimsToOperandDims), windowed_[i])) {
      dims.push_back(window_dims_[i]);
    }
  }
  return dims;
}

Dims ScatterGeometry::BatchingDims() const {
  Dims among_batch = scatter_.Get(attr::kScatterIndicesBatchingDims);
  for (int64_t& dim : among_batch) dim -= dim > scatter_.Get(attr::kIndexVectorDim) ? 1 : 0;
  return Pick(BatchDims(), among_batch);
}

std::vector<Element> ScatterGeometry::UpdatesAt(const Index& point) const {
  std::vector<Element> elements;
  for (int64_t i = scatter_.operand_count() / 2 + 1; i < scatter_.operand_count(); ++i) {
    elements.push_back({scatter_.operand(i), point});
  }
  return elements;
}

Index ScatterGeometry::Target(
    const Index& point,
    absl::FunctionRef<IndexExpr(const Index& index, int64_t limit)> start) const {
  Index batch;
  for (int64_t dim : BatchDims()) batch.push_back(point[dim]);
  Dims limits = scatter_.operand(0)->dims();
  Index target(limits.size());
  for (int64_t dim = 0; dim < std::ssize(limits); ++dim) {
    const int64_t window = IndexOf(windowed_, dim);
    limits[dim] -= window < 0 ? 1 : update_sizes()[window_dims_[window]];
    if (window >= 0) target[dim] = point[window_dims_[window]];
  }
  const Dims& batching = scatter_.Get(attr::kInputBatchingDims);
  const Index first_component = IndexVectorElement(scatter_, batch, 0);
  for (size_t i = 0; i < batching.size(); ++i) {
    target[batching[i]] = first_component[scatter_.Get(attr::kScatterIndicesBatchingDims)[i]];
  }
  const Dims& indexed = scatter_.Get(attr::kScatterDimsToOperandDims);
  for (int64_t i = 0; i < std::ssize(indexed); ++i) {
    const int64_t dim = indexed[i];
    target[dim] = target[dim] + start(IndexVectorElement(scatter_, batch, i), limits[dim]);
  }
  return target;
}

}  // namespace hlocc
