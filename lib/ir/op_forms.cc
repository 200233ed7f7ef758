#include "lib/ir/op_forms.h"

#include <algorithm>

namespace hlocc {

Dims PhysicalOrder(const Shape& array) {
  const Layout* layout = array.layout();
  if (layout == nullptr || std::ssize(layout->minor_to_major) != array.rank()) {
    return Iota(array.rank());
  }
  return Dims(layout->minor_to_major.rbegin(), layout->minor_to_major.rend());
}

IndexedWindows::IndexedWindows(const Instruction& inst)
    : index_vector_dim(inst.Get(attr::kIndexVectorDim)) {
  const bool gather = inst.Is(Opcode::kGather);
  const int64_t operand_rank = inst.operand(0)->rank();
  const Instruction& indices = *inst.operand(gather ? 1 : inst.operand_count() / 2);
  const Dims& windows = gather ? inst.dims() : inst.operands().back()->dims();
  window_dims = inst.Get(gather ? attr::kOffsetDims : attr::kUpdateWindowDims);
  start_dims = inst.Get(gather ? attr::kStartIndexMap : attr::kScatterDimsToOperandDims);
  operand_batch_dims = inst.Get(gather ? attr::kOperandBatchingDims : attr::kInputBatchingDims);
  operand_window_dims =
      OtherDims(operand_rank, operand_batch_dims,
                inst.Get(gather ? attr::kCollapsedSliceDims : attr::kInsertedWindowDims));
  position_dims = OtherDims(std::ssize(windows), window_dims);
  index_dims = OtherDims(indices.rank(), {index_vector_dim});
  for (int64_t d :
       inst.Get(gather ? attr::kStartIndicesBatchingDims : attr::kScatterIndicesBatchingDims)) {
    batch_positions.push_back(IndexOf(index_dims, d));
  }
  sizes.assign(operand_rank, 1);
  for (size_t i = 0; i < window_dims.size(); ++i) {
    sizes[operand_window_dims[i]] = windows[window_dims[i]];
  }
}

RaggedDotForm::RaggedDotForm(const Instruction& inst)
    : ragged_dim(inst.Get(attr::kLhsRaggedDims)[0]) {
  const Dims& batch = inst.Get(attr::kLhsBatchDims);
  const Dims& contracting = inst.Get(attr::kLhsContractingDims);
  Dims rhs_batch = inst.Get(attr::kRhsBatchDims);
  Dims rhs_contracting = inst.Get(attr::kRhsContractingDims);
  mode = Contains(batch, ragged_dim)         ? kBatch
         : Contains(contracting, ragged_dim) ? kContracting
                                             : kRows;
  if (mode != kBatch) {
    const Dims order =
        Concat(batch, mode == kRows ? OtherDims(inst.operand(0)->rank(), batch, contracting)
                                    : contracting);
    const Dims others =
        mode == kRows ? Iota(std::ssize(order)) : Concat(rhs_batch, rhs_contracting);
    const int64_t place = IndexOf(order, ragged_dim);
    const Dims leading = Iota(std::min(inst.operand(2)->rank() - 1, place));
    size_dims = Pick(order, leading);
    other_size_dims = Pick(others, leading);
    other_ragged_dim = others[place];
  }
  if (mode == kRows) {
    const int64_t group_dim = inst.Get(attr::kRhsGroupDims)[0];
    for (Dims* dims : {&rhs_batch, &rhs_contracting}) {
      for (int64_t& d : *dims) d -= d > group_dim ? 1 : 0;
    }
  }
  dot_attributes = {attr::kLhsBatchDims(batch), attr::kLhsContractingDims(contracting),
                    attr::kRhsBatchDims(rhs_batch), attr::kRhsContractingDims(rhs_contracting)};
  if (inst.Has(attr::kOperandPrecision)) {
    dot_attributes.push_back(attr::kOperandPrecision(inst.Get(attr::kOperandPrecision)));
  }
}

int64_t ThreefryPairDim(const Dims& sizes) {
  auto even = std::ranges::find_if(sizes, [](int64_t size) { return size % 2 == 0; });
  return (even != sizes.end() ? even : std::ranges::max_element(sizes)) - sizes.begin();
}

}  // namespace hlocc
