#include "lib/analysis/index_map.h"

#include <algorithm>

namespace hlocc {
namespace {

// Returns false if the guard can never hold.
bool Require(const IndexExpr& e, IndexRange bounds, std::vector<Guard>& guards) {
  const IndexRange range = e.Range();
  if (!bounds.Meets(range)) return false;
  if (!bounds.Contains(range)) guards.push_back({e, bounds});
  return true;
}

// The element of `size`, laid out `spacing` apart, that stands at `position`.
std::optional<IndexExpr> Undilate(IndexContext& context, const IndexExpr& position, int64_t size,
                                  int64_t spacing, std::vector<Guard>& guards) {
  if (size == 0) return std::nullopt;
  if (size == 1) spacing = 1;
  if (!Require(position, {0, (size - 1) * spacing}, guards) ||
      !Require(context.Mod(position, spacing), {0, 0}, guards)) {
    return std::nullopt;
  }
  return context.Clamp(context.FloorDiv(position, spacing), {0, size - 1});
}

// A read of `operand` placed in a larger array at `origin`, with `spacing` between elements.
void AddPlacedRead(IndexContext& context, const Instruction* operand, const Index& index,
                   const Index& origin, const Dims& spacing, Reads& reads) {
  Read read{operand};
  for (size_t i = 0; i < index.size(); ++i) {
    const int64_t size = operand->dims()[i];
    // A dimension that the operand fills needs no guard, even if the range of its index is unknown.
    std::optional<IndexExpr> e =
        spacing[i] == 0 ? index[i]
                        : Undilate(context, index[i] - origin[i], size, spacing[i], read.guards);
    if (!e) return;
    read.index.push_back(*e);
  }
  reads.push_back(std::move(read));
}

// Ends a list of alternatives with one that needs no guard.
void AddFallback(Read read, Reads& reads) {
  if (reads.empty() || !reads.back().guards.empty()) reads.push_back(std::move(read));
}

IndexExpr Start(const Instruction* array, const Index& index, int64_t limit,
                IndexReader read_index) {
  if (limit <= 0) return 0;
  if (!array->Is(Opcode::kConstant) || !array->shape().is_scalar()) {
    return read_index(array, index, limit);
  }
  const int64_t value = array->literal().GetInt(0);
  return value < 0 && IsUnsigned(array->type()) ? limit : std::clamp<int64_t>(value, 0, limit);
}

Reads PadReads(IndexContext& context, const Instruction& pad, const Index& index) {
  Index origin;
  Dims spacing;
  for (const PadDim& dim : pad.Get(attr::kPadding)) {
    origin.push_back(dim.low);
    spacing.push_back(dim == PadDim{} ? 0 : dim.interior + 1);
  }
  Reads reads;
  AddPlacedRead(context, pad.operand(0), index, origin, spacing, reads);
  AddFallback({pad.operand(1)}, reads);
  return reads;
}

Reads ConcatenateReads(IndexContext& context, const Instruction& inst, const Index& index) {
  const int64_t dim = inst.Get(attr::kDimensions)[0];
  const IndexRange range = index[dim].Range();
  Index origin(index.size());
  Dims spacing(index.size(), 0);
  spacing[dim] = 1;
  Reads reads;
  int64_t start = 0;
  for (const Instruction* operand : inst.operands()) {
    const int64_t end = start + operand->dims()[dim];
    if (range.Meets({start, end - 1})) {
      origin[dim] = start;
      AddPlacedRead(context, operand, index, origin, spacing, reads);
    }
    start = end;
  }
  return reads;
}

Reads UpdateReads(IndexContext& context, const Instruction& inst, const Index& index,
                  IndexReader read_index) {
  Dims spacing;
  for (int64_t i = 0; i < inst.rank(); ++i) {
    spacing.push_back(inst.dims()[i] == inst.operand(1)->dims()[i] ? 0 : 1);
  }
  Reads reads;
  AddPlacedRead(context, inst.operand(1), index, UpdateOrigin(inst, read_index), spacing, reads);
  AddFallback({inst.operand(0), index}, reads);
  return reads;
}

Index GatherIndex(const Instruction& gather, const Index& index, IndexReader read_index) {
  const Instruction* operand = gather.operand(0);
  const Dims& offset_dims = gather.Get(attr::kOffsetDims);
  const Dims& batching_dims = gather.Get(attr::kOperandBatchingDims);
  Index batch;
  for (int64_t dim : OtherDims(gather.rank(), offset_dims)) batch.push_back(index[dim]);

  Index result(operand->rank());
  const Dims kept =
      OtherDims(operand->rank(), gather.Get(attr::kCollapsedSliceDims), batching_dims);
  for (size_t i = 0; i < kept.size(); ++i) result[kept[i]] = index[offset_dims[i]];
  const Index first_component = IndexVectorElement(gather, batch, 0);
  for (size_t i = 0; i < batching_dims.size(); ++i) {
    result[batching_dims[i]] = first_component[gather.Get(attr::kStartIndicesBatchingDims)[i]];
  }
  const Dims& start_map = gather.Get(attr::kStartIndexMap);
  for (int64_t i = 0; i < std::ssize(start_map); ++i) {
    const int64_t dim = start_map[i];
    const int64_t size = std::max<int64_t>(gather.Get(attr::kSliceSizes)[dim], 1);
    result[dim] = result[dim] + Start(gather.operand(1), IndexVectorElement(gather, batch, i),
                                      operand->dims()[dim] - size, read_index);
  }
  return result;
}

// For the ops that read one element of their first operand.
Index SourceIndex(IndexContext& context, const Instruction& inst, const Index& index,
                  IndexReader read_index) {
  const Dims& sizes = inst.operand(0)->dims();
  const Dims& dimensions = inst.Get(attr::kDimensions);
  Index result(sizes.size());
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    switch (inst.opcode()) {
      case Opcode::kReshape:
        return context.Reshape(index, inst.dims(), sizes);
      case Opcode::kGather:
        return GatherIndex(inst, index, read_index);
      case Opcode::kBroadcast:
        result[i] = sizes[i] == 1 ? 0 : index[dimensions[i]];
        break;
      case Opcode::kTranspose:
        result[dimensions[i]] = index[i];
        break;
      case Opcode::kReverse:
        result[i] = Contains(dimensions, i) ? sizes[i] - 1 - index[i] : index[i];
        break;
      case Opcode::kSlice: {
        const SliceDim& slice = inst.Get(attr::kSlice)[i];
        result[i] = (inst.dims()[i] == 1 ? 0 : index[i] * slice.stride) + slice.start;
        break;
      }
      case Opcode::kDynamicSlice:
        result[i] =
            index[i] + Start(inst.operand(1 + i), {}, sizes[i] - inst.dims()[i], read_index);
        break;
      default:
        HLOCC_FAIL("{} has no index map", inst.opcode());
    }
  }
  return result;
}

Reads DotReads(const Instruction& dot, const Index& index, const Index& step) {
  Reads reads;
  size_t next_free = dot.Get(attr::kLhsBatchDims).size();
  for (int side : {0, 1}) {
    const Dims& batch = dot.Get(side == 0 ? attr::kLhsBatchDims : attr::kRhsBatchDims);
    const Dims& summed = dot.Get(side == 0 ? attr::kLhsContractingDims : attr::kRhsContractingDims);
    Index at(dot.operand(side)->rank());
    for (size_t i = 0; i < batch.size(); ++i) at[batch[i]] = index[i];
    for (size_t i = 0; i < summed.size(); ++i) at[summed[i]] = step[i];
    for (int64_t dim : OtherDims(std::ssize(at), batch, summed)) at[dim] = index[next_free++];
    reads.push_back({dot.operand(side), std::move(at)});
  }
  return reads;
}

Reads ConvolutionReads(IndexContext& context, const Instruction& conv, const Index& index,
                       const Index& step) {
  const ConvLabels& labels = conv.Get(attr::kDimLabels);
  const std::vector<WindowDim>& window = conv.Get(attr::kWindow);
  Read input{conv.operand(0), Index(conv.operand(0)->rank())};
  Read kernel{conv.operand(1), Index(conv.operand(1)->rank())};
  for (size_t i = 0; i < window.size(); ++i) {
    const int64_t dim = labels.input_spatial[i];
    std::optional<IndexExpr> position =
        WindowPosition(context, window[i], index[labels.output_spatial[i]], step[i],
                       input.operand->dims()[dim], input.guards);
    // The kernel's element is there even if the input's is always padding.
    if (!position) input.guards.push_back({1, {0, 0}});
    input.index[dim] = position.value_or(0);
    kernel.index[labels.kernel_spatial[i]] =
        window[i].reversed ? window[i].size - 1 - step[i] : step[i];
  }
  const IndexExpr& feature = index[labels.output_feature];
  auto group = [&](int64_t count) {
    return count == 1 ? 0 : context.FloorDiv(feature, conv.dims()[labels.output_feature] / count);
  };
  input.index[labels.input_batch] =
      group(conv.Get(attr::kBatchGroupCount)) * conv.dims()[labels.output_batch] +
      index[labels.output_batch];
  input.index[labels.input_feature] = group(conv.Get(attr::kFeatureGroupCount)) *
                                          kernel.operand->dims()[labels.kernel_input_feature] +
                                      step.back();
  kernel.index[labels.kernel_input_feature] = step.back();
  kernel.index[labels.kernel_output_feature] = feature;
  return {std::move(input), std::move(kernel)};
}

}  // namespace

bool IsFold(const Instruction& inst) {
  return inst.Is(Opcode::kReduce) || inst.Is(Opcode::kReduceWindow) || inst.Is(Opcode::kDot) ||
         inst.Is(Opcode::kConvolution);
}

Dims FoldSizes(const Instruction& fold) {
  if (fold.Is(Opcode::kDot)) {
    return Pick(fold.operand(0)->dims(), fold.Get(attr::kLhsContractingDims));
  }
  if (fold.Is(Opcode::kReduce)) {
    Dims dimensions = fold.Get(attr::kDimensions);
    std::ranges::sort(dimensions);
    return Pick(fold.operand(0)->dims(), dimensions);
  }
  Dims sizes;
  for (const WindowDim& dim : fold.Get(attr::kWindow)) sizes.push_back(dim.size);
  if (fold.Is(Opcode::kConvolution)) {
    sizes.push_back(fold.operand(1)->dims()[fold.Get(attr::kDimLabels).kernel_input_feature]);
  }
  return sizes;
}

bool HasIndexMap(const Instruction& inst) {
  if (inst.Is(Opcode::kCopy)) return inst.shape().is_array();
  return inst.IsElementwise() || inst.HasTrait(kMovesData) || inst.Is(Opcode::kIota) ||
         IsFold(inst);
}

const Dims& ResultDims(const Instruction& inst) {
  const Shape& shape = inst.shape();
  return shape.elements().empty() ? shape.dims() : shape.element(0).dims();
}

Reads ReadsOf(IndexContext& context, const Instruction& inst, const Index& index,
              IndexReader read_index) {
  if (inst.Is(Opcode::kPad)) return PadReads(context, inst, index);
  if (inst.Is(Opcode::kConcatenate)) return ConcatenateReads(context, inst, index);
  if (inst.Is(Opcode::kDynamicUpdateSlice)) return UpdateReads(context, inst, index, read_index);
  if (inst.HasTrait(kMovesData)) {
    return {{inst.operand(0), SourceIndex(context, inst, index, read_index)}};
  }
  Reads reads;
  for (const Instruction* operand : inst.operands()) {
    // Until it is lowered, a select or clamp may have a scalar among arrays.
    reads.push_back({operand, operand->rank() == 0 ? Index{} : index});
  }
  return reads;
}

Reads FoldReadsOf(IndexContext& context, const Instruction& fold, const Index& index,
                  const Index& step) {
  if (fold.Is(Opcode::kDot)) return DotReads(fold, index, step);
  if (fold.Is(Opcode::kConvolution)) return ConvolutionReads(context, fold, index, step);
  Read first{fold.operand(0)};
  const Dims& sizes = first.operand->dims();
  size_t reduced = 0;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    if (fold.Is(Opcode::kReduce)) {
      const bool is_reduced = Contains(fold.Get(attr::kDimensions), i);
      first.index.push_back(is_reduced ? step[reduced++] : index[i - reduced]);
      continue;
    }
    std::optional<IndexExpr> position = WindowPosition(context, fold.Get(attr::kWindow)[i],
                                                       index[i], step[i], sizes[i], first.guards);
    if (!position) return {};
    first.index.push_back(*position);
  }
  Reads reads = {first};
  for (int64_t i = 1; i < fold.operand_count() / 2; ++i) {
    reads.push_back({fold.operand(i), first.index});
  }
  return reads;
}

std::optional<IndexExpr> WindowPosition(IndexContext& context, const WindowDim& window,
                                        const IndexExpr& index, const IndexExpr& step, int64_t size,
                                        std::vector<Guard>& guards) {
  const IndexExpr position = index * window.stride + step * window.window_dilation - window.pad_low;
  if (window.pad_low <= 0 && window.pad_high <= 0 && window.base_dilation == 1) return position;
  return Undilate(context, position, size, window.base_dilation, guards);
}

Index UpdateOrigin(const Instruction& update, IndexReader read_index) {
  Index origin;
  for (int64_t i = 0; i < update.rank(); ++i) {
    const int64_t limit = update.dims()[i] - update.operand(1)->dims()[i];
    origin.push_back(Start(update.operand(2 + i), {}, limit, read_index));
  }
  return origin;
}

Index IndexVectorElement(const Instruction& inst, Index batch, int64_t component) {
  const int64_t dim = inst.Get(attr::kIndexVectorDim);
  if (dim < inst.operand(inst.operand_count() / 2)->rank()) {
    batch.insert(batch.begin() + dim, component);
  }
  return batch;
}

std::optional<Index> ForwardIndex(IndexContext& context, const Instruction& inst,
                                  const Index& index) {
  if (inst.IsElementwise() || inst.Is(Opcode::kCopy)) return index;
  if (inst.Is(Opcode::kReshape))
    return context.Reshape(index, inst.operand(0)->dims(), inst.dims());
  if (!inst.Is(Opcode::kTranspose)) return std::nullopt;
  Index result;
  for (int64_t dim : inst.Get(attr::kDimensions)) result.push_back(index[dim]);
  return result;
}

}  // namespace hlocc
