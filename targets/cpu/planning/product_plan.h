// How a matrix product is cut up for registers, caches and tasks.
//
// The micro-kernel keeps a tile of `tile_rows` x `tile_vectors` vectors of the result in registers.
// At each step of the depth it loads one row of a panel of the column operand, and multiplies it by
// one broadcast element for each row. A block of panels is packed once, sized to stay in the
// second-level cache, and then used for many tiles of rows, which are read where they lie.
#pragma once

#include "passes/planning/product_space.h"
#include "passes/planning/region.h"
#include "targets/cpu/planning/loop_plan.h"

namespace hlocc {

inline ProductSpace SpaceOf(const Instruction& product, const ProductDims& dims, Region region) {
  return {product, dims, std::move(region.sizes), std::move(region.origin)};
}

struct ProductPlan {
  enum class Packing : uint8_t {
    kNone,
    kAcross,  // With vectors across the rows or columns.
    kAlong,   // With vectors along the depth, in which the operand is contiguous.
  };

  ProductDims dims;
  ElementType type;  // Of the sums and of what is packed.
  int lanes;
  int tile_rows;
  int tile_vectors;

  std::vector<Loop> depth;  // The loops over the product's fold.
  // How much of each one block covers. At most one is cut anywhere but into single steps, and its
  // last block overlaps the one before it.
  Dims depth_block;
  // Sums go into those of a further level after this many blocks; see sum_blocks.h.
  Dims sum_periods;
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
  Packing row_packing = Packing::kNone;
  Packing column_packing = Packing::kNone;
  int epilogue_lanes;
  bool finishes_in_registers = false;  // Whether the epilogue is small enough to unroll.

  int64_t panel_width() const { return int64_t{lanes} * tile_vectors; }
};

struct ProductProblem {
  const Kernel& kernel;
  const CpuFeatures& features;
  Region region;
  int64_t tasks;
};

ProductPlan PlanProduct(const ProductProblem& job, const Instruction& product);

}  // namespace hlocc
