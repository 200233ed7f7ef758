// Plans a matrix product for wgmma, which a group of four warps issues together, and which reads
// its operands from shared memory while the warps go on.
//
// One group of a block only fetches, and the others only multiply. There are no more blocks than
// multiprocessors, and each takes tile after tile, so that the slabs of the next arrive during the
// epilogue of the last.
#pragma once

#include "targets/gpu/planning/product_tiles.h"

namespace hlocc {

inline constexpr int64_t kGroupWarps = 4;
inline constexpr int64_t kGroupThreads = kGroupWarps * kWarpSize;
inline constexpr int64_t kGroupRows = 64;                       // Of one instruction,
inline constexpr int64_t kWarpRows = kGroupRows / kGroupWarps;  // and of one warp in it.
// Of a line of a slab in shared memory. Its 16-byte units are permuted, alike every eight lines.
inline constexpr int64_t kSwizzleBytes = 128;
inline constexpr int64_t kSwizzleLines = 8;
inline constexpr int64_t kTensorMapBytes = 128;  // Also its alignment.

struct GroupProductPlan : GpuProductPlan {
  // The side that instructions take 64 lines of at a time. They take all of the other's.
  int stepped_side = 0;
  Sides<bool> is_bulk;  // Fetched by the copy engine, which needs a tensor map.
  int64_t blocks = 1;
  bool is_persistent = false;  // Whether some take several tiles.
  // A warp's sums go through shared memory a few lines of the whole side at a time.
  ElementType staged_type = ElementType::kF32;
  int64_t staged_lines = 0;
  bool has_room_for_copy = false;  // Of the sums, in registers.
  // For each thread that fetches, and that multiplies. Zero if all have alike.
  int64_t mover_registers = 0;
  int64_t multiplier_registers = 0;

  std::optional<ScratchArray> partials;
  std::optional<ScratchArray> tensor_maps;  // Two for each block, and room to align them.
  int64_t scratch_bytes = 0;

  int64_t stages() const { return operands[0].stages; }
  int whole_side() const { return 1 - stepped_side; }
  int64_t WarpsOfGroup(int side) const { return side == stepped_side ? kGroupWarps : 1; }
  int64_t sums() const { return warp_tile[0] * warp_tile[1] / kWarpSize; }  // Of a thread.
};

// The fastest plan, without its band and epilogue, if one takes fewer cycles than `to_beat`.
std::optional<GroupPlan> ChooseGroupPlan(const Kernel& kernel, const ProductMatrices& matrices,
                                         const GpuDevice& device, FpMode fp, double to_beat);

absl::StatusOr<GroupProductPlan> LayOutProduct(const Kernel& kernel,
                                               const ProductMatrices& matrices,
                                               const GpuDevice& device, FpMode fp,
                                               const GroupPlan& plan);

}  // namespace hlocc
