// How a matrix product is cut up for registers, caches and tasks.
//
// The micro-kernel keeps a tile of `rows` x `vectors` vectors of the result in registers. At each
// step of the depth it loads one row of a panel of the column operand, and multiplies it by one
// broadcast element for each row. A block of panels is packed once, sized to stay in the
// second-level cache, and then used for many tiles of rows, which are read where they lie.
//
// An instruction for narrow types takes several `steps` at once (multiplier.h). The innermost
// loop of the depth then goes by such groups, the last of which is filled with zeros, and each
// element of a packed operand is a group.
//
// Weights that are already in panels are not packed, nor is a matrix for a few rows. Rows whose
// steps lie far apart, as in the gradient of weights, are packed a `band` of tiles at a time, so
// that whole lines are read.
//
// Large arrays come from memory, which packing and the epilogue would wait for. So while the tiles
// multiply, they fetch the next block of columns, the next band of rows and their own part of the
// epilogue's arrays.
//
// At most one loop of the depth is cut anywhere but into single steps, and its last block overlaps
// the one before it. So does the last tile of rows.
#pragma once

#include "passes/planning/product_space.h"
#include "targets/cpu/planning/cpu_request.h"
#include "targets/cpu/planning/multiplier.h"

namespace hlocc {

// A region of a product's result, as matrices. If `transposed`, the second operand gives the rows.
ProductSpace SpaceOf(const Instruction& product, bool transposed, Region region);

// What follows from a ProductPlan.
struct ProductLayout : WorkerLayout {
  // If it `is_carried`, each block of its depth is a tile of a tile fusion, and all its sums wait.
  ProductLayout(const ProductSpace& space, const ProductPlan& plan, const Multiplier& multiplier,
                bool is_carried);

  ElementType type;  // Of the sums.
  int64_t tiles;     // Of rows.
  int64_t panels;
  int64_t block_panels;  // The most that a block has.
  int64_t strips = 1;    // The tiles of rows whose sums wait in one block.
  Dims depth_extents;    // The steps, or groups of them, in each loop of the depth,
  Dims depth_block;      // those in one block,
  Dims depth_blocks;     // and the blocks of each.
  // Sums go into those of a further level after this many blocks; see sum_blocks.h.
  Dims sum_periods;

  // Those that the plan has no use for are empty.
  ScratchArray packed_columns;  // [panel, step, column]
  ScratchArray packed_rows;
  ScratchArray zeros;   // What a row that is read in place takes for a pixel of padding.
  ScratchArray sums;    // [strip, level, row, column]
  ScratchArray square;  // Of them, transposed: [column, row]
};

}  // namespace hlocc
