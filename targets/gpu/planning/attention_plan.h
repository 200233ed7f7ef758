// How one sweep of attention (passes/planning/attention_form.h) is cut up for a GPU.
//
// A block takes a tile of rows, of which each warp has its own. It walks the keys a slab at a time,
// with a ring of slabs of each of their matrices in shared memory. A warp's scores for one slab,
// and all its totals, are in registers.
//
// To skip slabs, a block needs bounds on what its terms are made from. A launch before it surveys
// those arrays, and leaves the least and the greatest element of each tile in a table. Blocks then
// differ in length, so within a band of batches, which fills the device, the long ones start first.
//
// Weights in f32 that multiply bf16 are cut into parts for the tensor cores, after a scaling that
// lets three parts hold a denormal too. Such sums are right if they are finite. If one is not, the
// scale may be what overflowed, or a part that is zero may have met an infinite value. The block
// then makes a second try, with whole weights.
#pragma once

#include <algorithm>

#include "passes/planning/attention_masks.h"
#include "targets/gpu/planning/gpu_request.h"

namespace hlocc {

struct Survey {
  const Instruction* inst;
  Directions directions;
  int64_t batch_stride = 1;  // Batch b is as batch b / stride % count * stride.
  Dims cells;                // That count, and the tiles along each direction.
  Dims tile;
  int minor = 1;  // The direction in which neighbours lie in memory.
  ScratchArray table;
};

struct AttentionLayout : AttentionPlan {
  std::vector<const Instruction*> row_matrices;
  std::vector<const Instruction*> key_matrices;
  // With wgmma, which is so wherever the device, the types and the number of warps allow it.
  bool uses_groups = false;
  bool holds_rows = false;  // Whether a warp keeps its part of the first in registers.
  // For each product: the narrow numbers into which a weight is cut. Zero for other folds, and for
  // a product without tensor cores.
  Dims weight_parts;
  int64_t tiles = 0;
  int64_t slabs = 0;
  int64_t band = 1;             // The batches whose blocks take turns, tile by tile.
  int64_t resident_blocks = 1;  // That a multiprocessor has room for.
  std::vector<Survey> surveys;
  int64_t scratch_bytes = 0;

  int64_t tile_rows() const { return warps * rows; }
  int64_t threads() const { return warps * kWarpSize; }
  bool cuts_weights() const { return std::ranges::max(weight_parts) > 1; }
  int64_t Pitch(const Instruction* matrix) const;  // The bytes of a line in shared memory.
};

// A line is padded with zeros to whole steps of the tensor cores.
int64_t PaddedLineBytes(const Instruction* matrix);

absl::StatusOr<AttentionLayout> LayOutAttention(const AttentionForm& form, const GpuDevice& device,
                                                FpMode fp, const AttentionPlan& plan);

// The same tiles, in the least code and with no weights cut.
AttentionLayout LayOutSecondTry(const AttentionForm& form, AttentionLayout layout);

// Whether tensor cores can run a dot of attention, on vectors of this type and width.
bool CanMultiplyInSweep(const Instruction& dot, ElementType type, int64_t width,
                        const GpuDevice& device, FpMode fp);
// An error if no plan suits the kernel.
absl::Status CheckAttention(const AttentionForm& form, const GpuDevice& device, FpMode fp);

}  // namespace hlocc
