// A kernel's dot or convolution as a batch of products of two matrices, and how those lie in
// memory.
//
// Side 0 gives the rows of the result and side 1 its columns. Either is indexed by a position
// across the result and one along the depth, which runs through all the summed dimensions. The
// sides are swapped if the output is contiguous along what would be its rows, and the summed
// dimensions are rotated into the order that gives the longest runs in memory.
#pragma once

#include "passes/planning/product_space.h"

namespace hlocc {

// A row and a column, or something of each side.
template <typename T>
using Sides = std::array<T, 2>;

class ProductMatrices {
 public:
  // The direction in which neighbours are closest in memory, and how many of them, from any
  // multiple of that number on, are one aligned vector that is all padding or has none.
  struct Runs {
    bool along_depth = true;
    int lanes = 1;
  };

  explicit ProductMatrices(const Kernel& kernel) : ProductMatrices(*FindProduct(kernel), &kernel) {}
  // Of a product that is not yet fused, as if its sources were in memory. It has no outputs.
  explicit ProductMatrices(const Instruction& product) : ProductMatrices(product, nullptr) {}

  const Instruction& product() const { return space_.product(); }
  int64_t batches() const { return space_.batches(); }
  int64_t extent(int side) const {
    return (side == 0) != swapped_ ? space_.rows() : space_.columns();
  }
  int64_t depth() const { return Product(depth_sizes_); }
  ElementType sum_type() const;
  bool has_padding() const { return has_padding_; }

  // What is left of an operand without the ops that only move its elements or widen them.
  const Instruction& Source(int side) const;
  // The source's element, with the guards of a convolution's padding.
  Read ReadSource(IndexContext& context, int side, const IndexExpr& batch, const IndexExpr& across,
                  const IndexExpr& depth, IndexReader read_index) const;
  Runs RunsOf(int side) const;
  // If each matrix of a source in memory is made of contiguous lines that start on multiples of 16
  // bytes and are evenly spaced: the elements from one to the next. Their length may be any.
  std::optional<int64_t> PitchOf(int side) const;

  // The element of the kernel's outputs that an element of the result gives.
  Index Output(IndexContext& context, const IndexExpr& batch, const Sides<IndexExpr>& at) const;
  // How many columns, up to `most`, are always neighbours in the outputs.
  int OutputLanes(int most) const;

 private:
  struct Probe;

  ProductMatrices(const Instruction& product, const Kernel* kernel);

  int OperandOf(int side) const { return swapped_ ? 1 - side : side; }
  Index Point(IndexContext& context, const IndexExpr& batch, const Sides<IndexExpr>& at) const;
  Probe ProbeSource(IndexContext& context, int side, const IndexExpr& across,
                    const IndexExpr& depth) const;
  IndexExpr ProbeOutput(IndexContext& context, const Sides<IndexExpr>& at) const;
  void ChooseSides();
  void ChooseDepthOrder();

  const Kernel* kernel_;
  ProductSpace space_;
  bool swapped_ = false;
  Dims depth_sizes_;
  Dims depth_order_;  // The summed dimensions, major first.
  bool has_padding_ = false;
};

// Whether every value of `from` is one of `to`.
bool HoldsEveryValue(ElementType to, ElementType from);

// Keeps a run of `lanes` elements from `first` on, which is a multiple of that, inside `extent`.
// Appends the guard under which it has not moved.
IndexExpr Confine(IndexContext& context, const IndexExpr& first, int lanes, int64_t extent,
                  std::vector<Guard>& guards);

}  // namespace hlocc
