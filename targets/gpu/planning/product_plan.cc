// Tries every shape of tile and every split that fits the registers and shared memory, and keeps
// the one that a rough model of a multiprocessor finds fastest. The model's figures come from the
// published rates and latencies of the A100 and H100.
#include "targets/gpu/planning/product_plan.h"

#include <algorithm>
#include <cmath>

namespace hlocc {
namespace {

using enum ElementType;

constexpr int64_t kMaxWarps = 8;
constexpr int64_t kMaxRegisters = 248;  // Of a thread, by our estimate.
constexpr int64_t kMaxRuns = 16;
constexpr int64_t kMaxUnrolledFmas = 1024;
constexpr int64_t kMaxSplits = 128;
constexpr int64_t kMinAsyncBytes = 4;

// Of one multiprocessor.
constexpr int64_t kRegisterFile = 65536;
constexpr int64_t kMaxResidentBlocks = 16;
constexpr double kSchedulers = 4;
constexpr double kSharedBytesPerCycle = 128;
constexpr double kCacheBytesPerCycle = 32;
constexpr double kLoadCycles = 600;
constexpr double kBarrierCycles = 50;
constexpr double kLaunchCycles = 3000;

bool AllowsTf32(const Instruction& product, FpMode fp) {
  const DotAlgorithm algorithm = product.Get(attr::kDotAlgorithm);
  if (algorithm != DotAlgorithm::kUnset) return algorithm == DotAlgorithm::kTf32Tf32F32;
  return fp == FpMode::kFast &&
         std::ranges::all_of(product.Get(attr::kOperandPrecision),
                             [](Precision p) { return p == Precision::kDefault; });
}

// The types in which tensor cores can multiply the two sides, if there are any.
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
  if (!is_turing && (sum == kF64 || AllowsTf32(matrices.product(), fp))) return {{sum, sum}};
  return std::nullopt;
}

class Planner {
 public:
  Planner(const Kernel& kernel, const ProductMatrices& matrices, const GpuDevice& device, FpMode fp)
      : matrices_(matrices), device_(device), sum_bytes_(ByteWidth(matrices.sum_type())) {
    const std::optional<Sides<ElementType>> mma_types = MmaTypes(matrices, device, fp);
    base_.uses_mma = mma_types.has_value();
    for (int side : {0, 1}) {
      const Instruction& source = matrices.Source(side);
      const ElementType type = mma_types ? (*mma_types)[side] : matrices.sum_type();
      const ProductMatrices::Runs runs = matrices.RunsOf(side);
      const int most = kGpuVectorBytes / std::max(ByteWidth(type), ByteWidth(source.type()));
      const bool is_input = kernel.InputNumber(&source) >= 0;
      base_.operands[side] = {.type = type,
                              .along_depth = runs.along_depth,
                              .lanes = std::min(runs.lanes, most),
                              .is_input = is_input,
                              .is_plain = is_input && source.type() == type};
    }
  }

  GpuProductPlan Run() {
    const Sides<int64_t> least = base_.uses_mma
                                     ? Sides<int64_t>{16, 16}
                                     : Sides<int64_t>{2 * kFmaLanes[0], 2 * kFmaLanes[1]};
    GpuProductPlan plan = base_;
    for (int64_t rows : {1, 2, 4}) {
      for (int64_t columns : {1, 2, 4}) {
        plan.warp_tile = {least[0] * rows, least[1] * columns};
        TryBlocks(plan);
      }
    }
    HLOCC_CHECK(best_.slabs > 0);
    return best_;
  }

 private:
  void TryBlocks(GpuProductPlan plan) {
    for (int64_t rows : {1, 2, 4}) {
      for (int64_t columns : {1, 2, 4}) {
        if (rows * columns > kMaxWarps) continue;
        plan.warps = {rows, columns};
        for (int64_t steps : {1, 2, 4}) {
          plan.slab_depth = steps * kMmaStepBytes / plan.element_bytes();
          TrySplits(plan);
        }
      }
    }
  }

  void TrySplits(GpuProductPlan plan) {
    const int64_t slabs = CeilDiv(matrices_.depth(), plan.slab_depth);
    const int64_t most = std::min({kMaxSplits, slabs, 8 * device_.multiprocessors / Tiles(plan)});
    for (int64_t splits = 1; splits == 1 || splits <= most; splits += 1 + splits / 4) {
      plan.slabs = CeilDiv(slabs, splits);
      plan.splits = CeilDiv(slabs, plan.slabs);
      if (!PlanStaging(plan) || !Fits(plan)) continue;
      const double cycles = Cycles(plan);
      if (cycles < best_cycles_) best_ = plan;
      best_cycles_ = std::min(best_cycles_, cycles);
    }
  }

  // Returns false if a slab has fewer elements than the block has threads.
  bool PlanStaging(GpuProductPlan& plan) const {
    // A fourth stage must leave room for a second block, unless the sums take that anyway.
    const int64_t room =
        std::max(device_.shared_bytes / 2, plan.tile(0) * plan.tile(1) * sum_bytes_);
    const int64_t slab_bytes =
        (plan.tile(0) + plan.tile(1)) * plan.slab_depth * plan.element_bytes();
    const int64_t async_stages = 4 * slab_bytes <= room ? 4 : 3;
    for (int side : {0, 1}) {
      GpuProductPlan::Operand& operand = plan.operands[side];
      const int64_t each = plan.tile(side) * plan.slab_depth / plan.threads();
      if (each == 0) return false;
      operand.lanes = static_cast<int>(std::min<int64_t>(base_.operands[side].lanes, each));
      operand.is_async = operand.is_plain && device_.sm >= 80 &&
                         operand.lanes * plan.element_bytes() >= kMinAsyncBytes;
      operand.stages = std::min<int64_t>(operand.is_async ? async_stages : 2, plan.slabs);
    }
    return true;
  }

  bool Fits(const GpuProductPlan& plan) const {
    return std::max(plan.Runs(0), plan.Runs(1)) <= kMaxRuns && Registers(plan) <= kMaxRegisters &&
           (plan.uses_mma || Sums(plan) * plan.slab_depth <= kMaxUnrolledFmas) &&
           plan.SharedBytes(matrices_.sum_type()) <= device_.shared_bytes;
  }

  int64_t Tiles(const GpuProductPlan& plan) const {
    return matrices_.batches() * CeilDiv(matrices_.extent(0), plan.tile(0)) *
           CeilDiv(matrices_.extent(1), plan.tile(1));
  }

  // Of one thread.
  static int64_t Sums(const GpuProductPlan& plan) {
    return plan.warp_tile[0] * plan.warp_tile[1] / kWarpSize;
  }

  int64_t Registers(const GpuProductPlan& plan) const {
    constexpr int64_t kOverhead = 24;
    const int64_t words = sum_bytes_ / 4;
    int64_t count = kOverhead + Sums(plan) * words;
    for (int side : {0, 1}) {
      const GpuProductPlan::Operand& operand = plan.operands[side];
      // The fragments of two steps, then each run's address, and its elements on their way.
      count += plan.uses_mma ? plan.warp_tile[side] / 2
                             : plan.warp_tile[side] / kFmaLanes[side] *
                                   (words + (operand.along_depth ? 4 : words));
      const int64_t held = operand.is_async   ? 0
                           : operand.is_plain ? CeilDiv(operand.lanes * plan.element_bytes(), 4)
                                              : operand.lanes * words;
      count += plan.Runs(side) * (held + (matrices_.has_padding() ? 3 : 2));
    }
    return count;
  }

  // Multiply-adds that a multiprocessor does in a cycle.
  double Rate() const {
    if (base_.element_bytes() == 8) return base_.uses_mma ? 64 : 16;
    if (base_.uses_mma) return 2048.0 / static_cast<double>(base_.element_bytes());
    return device_.sm >= 86 && IsFloat(matrices_.sum_type()) ? 128 : 64;
  }

  // The time of one slab of a block: on a multiprocessor that has others to turn to, and alone.
  std::pair<double, double> SlabCycles(const GpuProductPlan& plan) const {
    const auto warps = static_cast<double>(plan.warps[0] * plan.warps[1]);
    const auto line_bytes = static_cast<double>(plan.slab_depth * plan.element_bytes());
    double instructions = 24;  // Of a warp, other than to multiply.
    double cache = 0;
    double shared = 0;
    for (int side : {0, 1}) {
      const GpuProductPlan::Operand& operand = plan.operands[side];
      const double bytes = static_cast<double>(plan.tile(side)) * line_bytes;
      const int64_t address = matrices_.has_padding() ? 8 : 3;
      const int64_t transit = operand.is_async ? 0 : operand.is_plain ? 3 : 3 + 4 * operand.lanes;
      instructions += static_cast<double>(plan.Runs(side) * (address + transit));
      // Reads that are shorter than a line of the cache take more requests.
      cache += bytes / kCacheBytesPerCycle * (operand.along_depth ? 0.9 + 12.8 / line_bytes : 1);
      // Threads that read the same element share only half of the cost.
      const double copies = plan.uses_mma ? 1 : 16.0 / static_cast<double>(kFmaLanes[side]);
      shared += (bytes + warps * static_cast<double>(plan.warp_tile[side]) * line_bytes * copies) /
                kSharedBytesPerCycle;
    }
    const double arithmetic =
        static_cast<double>(plan.tile(0) * plan.tile(1) * plan.slab_depth) / Rate() +
        warps * instructions / kSchedulers;
    const double busy =
        0.8 * std::max({arithmetic, shared, cache}) + 0.2 * (arithmetic + shared + cache);
    // The slabs during which a load is on its way. It is awaited before the last of them is done.
    const double ahead = std::max(
        static_cast<double>(std::min(plan.operands[0].stages, plan.operands[1].stages)) - 1.25,
        0.75);
    const double stalls = 1 + 1 / std::max(warps, kSchedulers);
    return {busy,
            kBarrierCycles + std::max({busy * stalls, arithmetic * stalls * kSchedulers / warps,
                                       kLoadCycles / ahead})};
  }

  double Cycles(const GpuProductPlan& plan) const {
    const int64_t each = CeilDiv(Tiles(plan) * plan.splits, device_.multiprocessors);
    const int64_t resident =
        std::min({kMaxResidentBlocks, kRegisterFile / (Registers(plan) * plan.threads()),
                  device_.shared_bytes / plan.SharedBytes(matrices_.sum_type())});
    const auto [busy, alone] = SlabCycles(plan);
    const auto slabs = static_cast<double>(plan.slabs);
    const double store =
        static_cast<double>(plan.tile(0) * plan.tile(1) * sum_bytes_) / kCacheBytesPerCycle;
    const double throughput = static_cast<double>(each) * (slabs * busy + store);
    const double latency =
        static_cast<double>(CeilDiv(each, resident)) * (slabs * alone + store + 2 * kLoadCycles);
    const double first = 0.8 * std::max(throughput, latency) + 0.2 * (throughput + latency);
    if (plan.splits == 1) return first;
    return first + kLaunchCycles + static_cast<double>(each) * store +
           static_cast<double>(plan.splits) * kLoadCycles / 16;
  }

  const ProductMatrices& matrices_;
  const GpuDevice& device_;
  const int64_t sum_bytes_;
  GpuProductPlan base_{};
  GpuProductPlan best_{};
  double best_cycles_ = HUGE_VAL;
};

}  // namespace

GpuProductPlan PlanGpuProduct(const Kernel& kernel, const ProductMatrices& matrices,
                              const GpuDevice& device, FpMode fp) {
  return Planner(kernel, matrices, device, fp).Run();
}

}  // namespace hlocc
