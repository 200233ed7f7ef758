#include "lib/eval/strided.h"

#include <cstring>

namespace hlocc::eval {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// In squares, so that a transpose uses the whole of each cache line on both sides.
template <int kWidth>
void CopyPlane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if (columns.from == kWidth && columns.to == kWidth) {
    for (int64_t i = 0; i < rows.size; ++i)
      std::memcpy(to + i * rows.to, from + i * rows.from, columns.size * kWidth);
    return;
  }
  constexpr int64_t kSide = 32;
  for (int64_t top = 0; top < rows.size; top += kSide) {
    for (int64_t left = 0; left < columns.size; left += kSide) {
      for (int64_t i = top; i < std::min(top + kSide, rows.size); ++i) {
        for (int64_t j = left; j < std::min(left + kSide, columns.size); ++j)
          std::memcpy(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from,
                      kWidth);
      }
    }
  }
}

View SliceView(const Literal& array, int64_t dim, int64_t index) {
  View view = View::Of(array);
  view.offset = index * view.strides[dim];
  view.strides.erase(view.strides.begin() + dim);
  return view;
}

}  // namespace

void CopyElements(const Dims& sizes, int64_t width, const std::byte* from, const Dims& from_strides,
                  std::byte* to, const Dims& to_strides) {
  if (Contains(sizes, 0)) return;
  absl::InlinedVector<Axis, 4> axes;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 1) continue;
    Axis axis = {sizes[d], from_strides[d], to_strides[d]};
    if (!axes.empty() && axes.back().from == axis.from * axis.size &&
        axes.back().to == axis.to * axis.size) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  const auto take_densest = [&](int64_t Axis::* stride) {
    if (axes.empty()) return Axis();
    const auto densest = std::ranges::min_element(
        axes, {}, [&](const Axis& axis) { return std::abs(axis.*stride); });
    const Axis taken = *densest;
    axes.erase(densest);
    return taken;
  };
  const Axis columns = take_densest(&Axis::to), rows = take_densest(&Axis::from);
  const auto copy_plane = width == 1   ? CopyPlane<1>
                          : width == 2 ? CopyPlane<2>
                          : width == 4 ? CopyPlane<4>
                          : width == 8 ? CopyPlane<8>
                                       : CopyPlane<16>;
  Dims planes;
  View source, target;
  for (const Axis& axis : axes) {
    planes.push_back(axis.size);
    source.strides.push_back(axis.from);
    target.strides.push_back(axis.to);
  }
  for (Odometer at(planes); !at.done(); at.Next())
    copy_plane(from + source.At(at.index()), to + target.At(at.index()), rows, columns);
}

void CopyBox(const Dims& sizes, const Literal& source, const View& from, Literal& target,
             const View& to) {
  if (Contains(sizes, 0)) return;
  const int width = ByteWidth(source.type());
  const auto in_bytes = [&](Dims strides) {
    // The stride of a dimension of one element may be anything.
    for (size_t d = 0; d < sizes.size(); ++d) strides[d] = sizes[d] > 1 ? strides[d] * width : 0;
    return strides;
  };
  CopyElements(sizes, width, source.data() + from.offset * width, in_bytes(from.strides),
               target.mutable_data() + to.offset * width, in_bytes(to.strides));
}

Literal Extract(const Literal& source, const View& view, const Dims& sizes) {
  Literal result(Shape(source.type(), sizes));
  CopyBox(sizes, source, view, result, View::Of(result));
  return result;
}

Literal Transposed(const Literal& array, const Dims& permutation) {
  if (std::ranges::is_sorted(permutation)) return array;
  return Extract(array, View::Of(array).Along(permutation),
                 Pick(array.shape().dims(), permutation));
}

Literal Reshaped(const Literal& array, const Dims& sizes) {
  return array.Reshaped(Shape(array.type(), sizes));
}

Literal Filled(const Dims& sizes, const Literal& scalar) {
  return Extract(scalar, {0, Dims(sizes.size(), 0)}, sizes);
}

Literal SliceAt(const Literal& array, int64_t dim, int64_t index) {
  const Shape& shape = array.shape();
  return Extract(array, SliceView(array, dim, index),
                 Pick(shape.dims(), OtherDims(shape.rank(), {dim})));
}

void SetSliceAt(Literal& array, int64_t dim, int64_t index, const Literal& slice) {
  CopyBox(slice.shape().dims(), slice, View::Of(slice), array, SliceView(array, dim, index));
}

Literal Writable(Literal array) { return array.is_shared() ? array.Clone() : array; }

}  // namespace hlocc::eval
