#include "targets/gpu/planning/product_tiles.h"

#include <algorithm>
#include <cmath>

#include "lib/ir/product_precision.h"
#include "passes/planning/sum_blocks.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using enum ElementType;

constexpr int64_t kMinAsyncBytes = 4;  // That cp.async can copy.

bool IsTensorF8(ElementType type) { return type == kF8E4M3FN || type == kF8E5M2; }

}  // namespace

bool Allows(const Instruction& product, FpMode fp, DotAlgorithm algorithm) {
  const DotAlgorithm asked = product.Get(attr::kDotAlgorithm);
  if (asked != DotAlgorithm::kUnset) return asked == algorithm;
  return fp == FpMode::kFast &&
         std::ranges::all_of(product.Get(attr::kOperandPrecision),
                             [](Precision p) { return p == Precision::kDefault; });
}

int64_t GpuProductPlan::Tiles(const ProductMatrices& matrices) const {
  return matrices.batches() * CeilDiv(matrices.extent(0), tile(0)) *
         CeilDiv(matrices.extent(1), tile(1));
}

int64_t GpuProductPlan::HeldRegisters(int side, ElementType sum_type) const {
  const Operand& operand = operands[side];
  if (operand.is_async) return 0;
  return CeilDiv(operand.lanes * (operand.is_input ? element_bytes() : ByteWidth(sum_type)),
                 kRegisterBytes);
}

int64_t GpuProductPlan::SlabsInBlock(const Instruction& product) const {
  if (!uses_mma) return kTileSumLimits.terms / slab_depth;
  if (IsTensorF8(operands[0].type)) return gpu_tuning::kF8SlabsInBlock;
  // A result, or operands, of fewer bits hide a drift of half their own rounding.
  int bits = GetTypeInfo(product.type()).format.mantissa_bits;
  if (operands[0].type == kF32 && !product.Has(attr::kDotAlgorithm))
    bits = std::min(bits, kTf32MantissaBits);
  const int hidden = GetTypeInfo(kF32).format.mantissa_bits - bits - 1;
  const int64_t roundings = std::max(kTileSumLimits.terms, int64_t{1} << std::max(hidden, 0));
  return roundings / (slab_depth * element_bytes() / kMmaStepBytes * kRoundingsOfMma);
}

double GpuProductPlan::WithMemoryTime(const ProductMatrices& matrices, double cycles) const {
  double bytes = 0;
  for (int side : {0, 1}) {
    const Operand& operand = operands[side];
    const double read = static_cast<double>(matrices.batches() * matrices.extent(side)) *
                        static_cast<double>(matrices.depth());
    const int64_t line = operand.along_depth ? matrices.depth() : matrices.extent(side);
    const int64_t piece = operand.along_depth ? slab_depth : tile(side);
    const double pieces =
        piece >= line ? 1 : kCacheLineBytes / (static_cast<double>(piece) * operand.stored_bytes);
    bytes += std::min(read, static_cast<double>(matrices.Source(side).shape().element_count())) *
             operand.stored_bytes * (1 + gpu_tuning::kCostOfPiece * std::max(pieces - 1, 0.0));
  }
  const double memory = bytes / gpu_tuning::kDeviceMemoryBytes;
  return std::lerp(std::max(cycles, memory), cycles + memory, gpu_tuning::kSerialShare);
}

void GpuProductPlan::Split(const ProductMatrices& matrices, int64_t most) {
  const int64_t all = CeilDiv(matrices.depth(), slab_depth);
  slabs = CeilDiv(all, most);
  splits = CeilDiv(all, slabs);
}

bool GpuProductPlan::ChooseRuns(int side, const GpuDevice& device) {
  Operand& operand = operands[side];
  const int64_t each = tile(side) * slab_depth / movers;
  if (each == 0) return false;
  const int64_t most = each & -each;
  // Only cp.async can take part of a run.
  const int64_t copied =
      std::min(most, operand.pitch ? kGpuVectorBytes / element_bytes() : operand.whole_lanes);
  operand.is_async =
      operand.is_plain && device.sm >= 80 && copied * element_bytes() >= kMinAsyncBytes;
  operand.lanes =
      static_cast<int>(operand.is_async ? copied : std::min<int64_t>(most, operand.whole_lanes));
  return true;
}

std::optional<Sides<ElementType>> MmaTypes(const ProductMatrices& matrices, const GpuDevice& device,
                                           FpMode fp) {
  const ElementType sum = matrices.sum_type();
  auto fits = [&](int side, ElementType type) {
    return HoldsEveryValue(type, matrices.Source(side).type());
  };
  if (IsInteger(sum)) {
    const Sides<ElementType> types = {fits(0, kS8) ? kS8 : kU8, fits(1, kS8) ? kS8 : kU8};
    if (BitWidth(sum) == 32 && fits(0, types[0]) && fits(1, types[1])) return types;
    return std::nullopt;
  }
  const bool is_turing = device.sm < 80;
  if (sum == kF32 && !is_turing && fits(0, kBF16) && fits(1, kBF16)) return {{kBF16, kBF16}};
  if (sum == kF32 && fits(0, kF16) && fits(1, kF16)) return {{kF16, kF16}};
  if (!is_turing && (sum == kF64 || Allows(matrices.product(), fp, DotAlgorithm::kTf32Tf32F32)))
    return {{sum, sum}};
  return std::nullopt;
}

std::optional<Sides<ElementType>> GroupTypes(const ProductMatrices& matrices,
                                             const GpuDevice& device, FpMode fp) {
  if (!device.has_warp_groups() || matrices.sum_type() == kF64) return std::nullopt;
  const Sides<ElementType> own = {matrices.Source(0).type(), matrices.Source(1).type()};
  // Products of f8 are summed with fewer bits than an f32 has.
  if (std::ranges::all_of(own, IsTensorF8) &&
      Allows(matrices.product(), fp, DotAlgorithm::kAnyF8AnyF8F32FastAccum))
    return own;
  return MmaTypes(matrices, device, fp);
}

Sides<GpuProductPlan::Operand> OperandsOf(const Kernel& kernel, const ProductMatrices& matrices,
                                          Sides<ElementType> types) {
  auto of_side = [&](int side) -> GpuProductPlan::Operand {
    const Instruction& source = matrices.Source(side);
    const ProductMatrices::Runs runs = matrices.RunsOf(side);
    const int most = kGpuVectorBytes / std::max(ByteWidth(types[side]), ByteWidth(source.type()));
    const bool is_input = kernel.InputNumber(&source) >= 0;
    const bool is_plain = is_input && source.type() == types[side];
    return {.type = types[side],
            .along_depth = runs.along_depth,
            .is_input = is_input,
            .is_plain = is_plain,
            .pitch = is_plain ? matrices.PitchOf(side) : std::nullopt,
            .whole_lanes = std::min(runs.lanes, most),
            .stored_bytes = is_input ? ByteWidth(source.type()) : 1.0};  // As of quantized weights.
  };
  return {of_side(0), of_side(1)};
}

EpilogueCost EpilogueOf(const Kernel& kernel, const Instruction& product) {
  IndexContext context;
  const Index index = OutputIndex(context, kernel, &product, context.Variables(product.dims()));
  const Footprint footprint = Trace(context, kernel, kernel.OutputsAt(index), &product);
  int64_t bytes = kernel.instruction().shape().byte_size();
  for (const Footprint::Load& load : footprint.loads) {
    if (load.source != &product) bytes += load.source->shape().byte_size();
  }
  return {footprint.size, bytes / product.shape().element_count()};
}

std::optional<ScratchArray> PartialSums(const ProductMatrices& matrices, int64_t splits) {
  if (splits == 1) return std::nullopt;
  return ScratchArray{Shape(matrices.sum_type(),
                            {splits, matrices.batches(), matrices.extent(0), matrices.extent(1)})};
}

}  // namespace hlocc
