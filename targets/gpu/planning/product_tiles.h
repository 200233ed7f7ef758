// How a matrix product is cut up for the blocks, warps and threads of a GPU.
//
// A block computes one tile of the result at a time. It walks the depth a slab at a time, and keeps
// a ring of slabs of each operand in shared memory, so that the next ones arrive while it
// multiplies. Each warp keeps its part of the tile in registers. With too few tiles to fill the
// device, the depth is split among several blocks too, and a second launch adds their sums in
// order.
#pragma once

#include "targets/gpu/planning/gpu_request.h"
#include "targets/gpu/planning/product_matrices.h"

namespace hlocc {

// What one step on tensor cores covers of the depth.
inline constexpr int64_t kMmaStepBytes = 32;
// What one step on tensor cores may cost a sum, in roundings to nearest. A card can add its
// products in two groups, and round toward zero after each.
inline constexpr int64_t kRoundingsOfMma = 4;
inline constexpr int64_t kRegisterBytes = 4;

// What follows from a WarpPlan or a GroupPlan.
struct GpuProductPlan {
  // How one side gets into shared memory, where it keeps the direction of its runs.
  struct Operand {
    ElementType type;  // In shared memory.
    bool along_depth;
    bool is_input;                 // Whether its source is in memory, rather than computed.
    bool is_plain;                 // Whether that also has the same type.
    std::optional<int64_t> pitch;  // Of one that is plain: see ProductMatrices::PitchOf.
    int whole_lanes;               // The longest run that never passes the end of a line.
    double stored_bytes;           // What memory holds for each element.
    int lanes = 1;                 // What a thread moves at once.
    bool is_async = false;         // Copied by cp.async, rather than through registers.
    int64_t stages = 1;            // Slabs in the ring.
  };

  bool uses_mma = false;
  Sides<Operand> operands;
  Sides<int64_t> warps;  // That multiply.
  Sides<int64_t> warp_tile;
  int64_t movers = 0;  // The threads that fetch.
  int64_t slab_depth = 0;
  int64_t slabs = 0;  // That one block walks for a tile.
  int64_t splits = 1;
  int64_t band = 1;
  int64_t epilogue_runs = 1;

  int64_t tile(int side) const { return warps[side] * warp_tile[side]; }
  int64_t threads() const { return warps[0] * warps[1] * kWarpSize; }
  int64_t element_bytes() const { return ByteWidth(operands[0].type); }
  int64_t Tiles(const ProductMatrices& matrices) const;
  // The runs of a slab that one thread moves.
  int64_t Runs(int side) const { return tile(side) * slab_depth / operands[side].lanes / movers; }
  // The registers in which one of those waits, unless it is copied by cp.async.
  int64_t HeldRegisters(int side, ElementType sum_type) const;
  int64_t RingBytes(int side) const {
    return operands[side].stages * tile(side) * slab_depth * element_bytes();
  }
  // How many slabs a float sum may take before it drifts too far (sum_blocks.h).
  int64_t SlabsInBlock(const Instruction& product) const;
  // The time of a product that would take `cycles` if its operands were in the cache.
  double WithMemoryTime(const ProductMatrices& matrices, double cycles) const;

  // Into at most `most` parts, all of which have work.
  void Split(const ProductMatrices& matrices, int64_t most);
  // Sets `lanes` and `is_async`. Returns false if a slab has fewer elements than there are movers.
  bool ChooseRuns(int side, const GpuDevice& device);
};

// Whether the product asks for `algorithm`, or leaves that to --fp=fast.
bool Allows(const Instruction& product, FpMode fp, DotAlgorithm algorithm);
// The types in which mma.sync can multiply the two sides, if there are any.
std::optional<Sides<ElementType>> MmaTypes(const ProductMatrices& matrices, const GpuDevice& device,
                                           FpMode fp);
// The same for wgmma, however the sides lie in memory.
std::optional<Sides<ElementType>> GroupTypes(const ProductMatrices& matrices,
                                             const GpuDevice& device, FpMode fp);

Sides<GpuProductPlan::Operand> OperandsOf(const Kernel& kernel, const ProductMatrices& matrices,
                                          Sides<ElementType> types);

// What one element of the outputs takes after the product.
struct EpilogueCost {
  int64_t size;
  int64_t bytes;  // Read and written.
};
EpilogueCost EpilogueOf(const Kernel& kernel, const Instruction& product);

// The sums of each split of the depth, if there are several.
std::optional<ScratchArray> PartialSums(const ProductMatrices& matrices, int64_t splits);

}  // namespace hlocc
