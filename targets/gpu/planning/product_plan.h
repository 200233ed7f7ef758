// How a matrix product is cut up for the blocks, warps and threads of a GPU.
//
// A block computes one tile of the result. It walks the depth a slab at a time, and keeps a ring of
// slabs of each operand in shared memory, so that the next ones arrive while it multiplies. Each
// warp keeps its part of the tile in registers. With too few tiles to fill the device, the depth is
// split among several blocks too, and a second launch adds their sums in order.
#pragma once

#include "targets/gpu/planning/gpu_request.h"
#include "targets/gpu/planning/product_matrices.h"

namespace hlocc {

// What one step of a warp on tensor cores covers of the depth.
inline constexpr int64_t kMmaStepBytes = 32;
// The threads of a warp along each side of its tile, without tensor cores.
inline constexpr Sides<int64_t> kFmaLanes = {4, 8};

// What follows from a WarpPlan.
struct GpuProductPlan {
  // How one side gets into shared memory, where it keeps the direction of its runs.
  struct Operand {
    ElementType type;  // In shared memory.
    bool along_depth;
    int lanes;           // What a thread moves at once.
    bool is_input;       // Whether its source is in memory, rather than computed.
    bool is_plain;       // Whether that also has the same type.
    bool is_async;       // Copied by cp.async, rather than through registers.
    int64_t stages = 1;  // Slabs in the ring.
  };

  bool uses_mma = false;
  Sides<Operand> operands;
  Sides<int64_t> warps;
  Sides<int64_t> warp_tile;
  int64_t slab_depth = 0;
  int64_t slabs = 0;  // That one block walks.
  int64_t splits = 1;
  int64_t band = 1;
  int64_t epilogue_runs = 1;

  int64_t tile(int side) const { return warps[side] * warp_tile[side]; }
  int64_t threads() const { return warps[0] * warps[1] * kWarpSize; }
  int64_t element_bytes() const { return ByteWidth(operands[0].type); }
  // The runs of a slab that one thread moves.
  int64_t Runs(int side) const {
    return tile(side) * slab_depth / operands[side].lanes / threads();
  }
  int64_t RingBytes(int side) const {
    return operands[side].stages * tile(side) * slab_depth * element_bytes();
  }
  // The tile of sums takes the place of the rings when they are done with.
  int64_t SharedBytes(ElementType sum_type) const {
    return std::max(RingBytes(0) + RingBytes(1), tile(0) * tile(1) * ByteWidth(sum_type));
  }
};

absl::StatusOr<GpuProductPlan> LayOutProduct(const Kernel& kernel, const ProductMatrices& matrices,
                                             const GpuDevice& device, FpMode fp,
                                             const WarpPlan& plan);

// The sums of each split of the depth, if there are several.
std::optional<ScratchArray> PartialSums(const ProductMatrices& matrices, int64_t splits);

}  // namespace hlocc
