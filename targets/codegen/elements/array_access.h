// Loads and stores at symbolic offsets. How the offset moves from lane to lane picks the access:
// a plain vector, a shuffle of a few, lane by lane, or a gather. Where a clamp or a division
// disturbs only some vectors of a loop, a test at run time lets the others be plain. Nothing
// outside the array is read, and nothing but the lanes is written.
#pragma once

#include "targets/codegen/elements/loop_builder.h"

namespace hlocc {

// An array in memory, or the part of one from `origin` on that a tile holds.
struct ArrayRef {
  llvm::Value* base = nullptr;
  ElementType type = ElementType::kF32;
  Dims sizes;    // Of what is in memory, which is row-major.
  Index origin;  // Empty for a whole array.
  // A vector load at some offset also prefetches each of these, at that offset plus its distance.
  struct Companion;
  std::vector<Companion> companions;
  int64_t alignment = 1;  // Of `base` in bytes, where that is more than the element's.

  static ArrayRef Of(llvm::Value* base, const Shape& shape);
  IndexExpr Offset(const Index& index) const;
};

struct ArrayRef::Companion {
  ArrayRef array;
  IndexExpr distance;
};

// Values are in storage form (elementwise.h). A load is placed at the level of its offset, so it
// must not depend on a store in a deeper loop; LoadHere stays at the insertion point.
Placed Load(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset);
llvm::Value* LoadHere(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset);
void Store(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset, llvm::Value* value);

// Asks for the cache line at a scalar offset, which may lie outside the array. Unless it is needed
// `soon`, it stays out of the first-level cache.
void Prefetch(LoopBuilder& loops, const ArrayRef& array, const IndexExpr& offset, bool soon = true);

}  // namespace hlocc
