// Almost every op that moves data copies a box of elements between two strided views.
#pragma once

#include "lib/ir/literal.h"

namespace hlocc::eval {

// Visits every index below `sizes` in row-major order:
//   for (Odometer at(sizes); !at.done(); at.Next()) Use(at.index());
class Odometer {
 public:
  explicit Odometer(Dims sizes)
      : sizes_(std::move(sizes)), index_(sizes_.size(), 0), done_(Contains(sizes_, 0)) {}

  bool done() const { return done_; }
  const Dims& index() const { return index_; }
  int64_t count() const { return count_; }  // Of the indices before this one.

  void Next() {
    ++count_;
    for (int64_t d = std::ssize(sizes_) - 1; d >= 0; --d) {
      if (++index_[d] < sizes_[d]) return;
      index_[d] = 0;
    }
    done_ = true;
  }

 private:
  Dims sizes_;
  Dims index_;
  int64_t count_ = 0;
  bool done_;
};

// Maps an index to a position in an array's elements.
struct View {
  static View Of(const Literal& array) { return {0, RowMajorStrides(array.shape().dims())}; }

  int64_t At(const Dims& index) const {
    int64_t position = offset;
    for (size_t d = 0; d < strides.size(); ++d) position += index[d] * strides[d];
    return position;
  }
  View From(const Dims& origin) const { return {At(origin), strides}; }
  View Along(const Dims& dims) const { return {offset, Pick(strides, dims)}; }

  int64_t offset = 0;
  Dims strides;
};

// Between two boxes in any memory, which do not overlap. Strides are in bytes.
void CopyElements(const Dims& sizes, int64_t width, const std::byte* from, const Dims& from_strides,
                  std::byte* to, const Dims& to_strides);
void CopyBox(const Dims& sizes, const Literal& source, const View& from, Literal& target,
             const View& to);
// A new array of the elements that `view` picks.
Literal Extract(const Literal& source, const View& view, const Dims& sizes);

Literal Transposed(const Literal& array, const Dims& permutation);
Literal Reshaped(const Literal& array, const Dims& sizes);
Literal Filled(const Dims& sizes, const Literal& scalar);
// The slice at `index` along `dim`, without that dimension, and the reverse.
Literal SliceAt(const Literal& array, int64_t dim, int64_t index);
void SetSliceAt(Literal& array, int64_t dim, int64_t index, const Literal& slice);

// `array` itself if nothing else refers to its bytes, and otherwise a copy.
Literal Writable(Literal array);

}  // namespace hlocc::eval
