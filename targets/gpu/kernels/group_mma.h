// Multiplies a group's part of a slab with wgmma.
//
// One instruction takes 64 lines of one side as its rows, all the group's lines of the other as its
// columns, and 32 bytes of the depth. Warp w has
// rows 16 * w on, of which thread 4 * g + t has rows g and g + 8, and of every eight columns 2 * t
// and 2 * t + 1. The instructions run while the warps go on, and own the sums until they are
// awaited.
#pragma once

#include "targets/gpu/kernels/product_shared_tile.h"
#include "targets/gpu/planning/group_plan.h"

namespace hlocc {

// For every function that has wgmma.
void UseWarpGroups(GpuFunction& f);

// The low half of the descriptor of a matrix, with the distance between its panels if those lie
// across the depth, and the whole descriptor of the part that starts so many bytes further on.
llvm::Value* DescriptorStart(llvm::IRBuilder<>& b, llvm::Value* pointer, int64_t panel_bytes);
llvm::Value* Descriptor(llvm::IRBuilder<>& b, llvm::Value* start, int64_t bytes);

class GroupMultiplier {
 public:
  // `origin` is where the group's part starts in the tile.
  GroupMultiplier(GpuFunction& f, const GroupProductPlan& plan, Sides<SharedTile>& rings,
                  const Sides<IndexExpr>& origin);

  // Starts on a stage, an i32, and waits only for the slab before it.
  void Multiply(llvm::Value* stage, std::span<llvm::Value*> sums);
  void AwaitAll(std::span<llvm::Value*> sums);

  // The position of a thread's sum: for instruction `part`, its `row` of two and its `column`.
  int64_t PositionOf(int64_t part, int64_t row, int64_t column) const;

 private:
  // The bytes from the start of a slab to a multiple of 8 lines, or of a panel, and a step.
  IndexExpr Offset(int side, const IndexExpr& across, int64_t step) const;
  std::string Mnemonic() const;
  std::string Modifiers() const;
  // Emits `text`, whose first operands are `sums`, which it changes.
  void Update(std::span<llvm::Value*> sums, const std::string& text, const Values& descriptors);

  GpuFunction& f_;
  llvm::IRBuilder<>& b_;
  const GroupProductPlan& plan_;
  Sides<llvm::Value*> first_;  // The low half of the descriptor of the part in stage 0.
};

}  // namespace hlocc
