// A matrix in shared memory, or a ring of them, that is read and written without bank conflicts.
//
// The 32 banks serve 128 bytes at once if those differ modulo 128. Going along a line that is so,
// but a warp that takes 16 bytes from each of 8 lines would find them all in the same banks. So
// the 16-byte units within each 128 bytes are permuted, by an XOR with the number of the line. That
// wastes no memory, and lines that are 8 apart still differ by a constant.
#pragma once

#include "targets/gpu/kernels/gpu_function.h"

namespace hlocc {

// What is accessed at once: the same 128 / `lines` bytes of lines that are `spacing` apart.
struct BankPattern {
  int64_t lines = 1;
  int64_t spacing = 1;
};

class SharedTile {
 public:
  struct Place {
    IndexExpr line;
    IndexExpr position;
    IndexExpr stage;  // In the ring.
  };

  // Takes new shared memory. `width` is a power of two.
  SharedTile(GpuFunction& f, ElementType type, int64_t stages, int64_t lines, int64_t width,
             BankPattern pattern);

  ElementType type() const { return type_; }
  int64_t lines() const { return size_ / width_; }
  int64_t width() const { return width_; }

  // Up to 16 aligned bytes are contiguous from here.
  llvm::Value* Pointer(const Place& place);
  // At the insertion point, and in storage form.
  llvm::Value* Load(const Place& place, int lanes);
  void Store(const Place& place, llvm::Value* value);

 private:
  IndexExpr Xor(const IndexExpr& a, const IndexExpr& b);

  LoopBuilder& loops_;
  ElementType type_;
  llvm::Value* base_;
  int64_t size_;
  int64_t width_;
  // In elements: runs of `count_` units are permuted, in the same way throughout a period.
  int64_t unit_;
  int64_t count_;
  int64_t period_;
  absl::flat_hash_map<std::pair<IndexExpr, IndexExpr>, std::pair<IndexExpr, Placed>> xors_;
};

// `e` as one variable, so that what is made from it simplifies by its range alone.
IndexExpr AsVariable(LoopBuilder& loops, const IndexExpr& e, int64_t size);
// The same for each part of the index at row-major `position`.
Index AsVariables(LoopBuilder& loops, const IndexExpr& position, const Dims& sizes);

}  // namespace hlocc
