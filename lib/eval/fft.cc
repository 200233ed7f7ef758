// Fourier transforms in doubles, one dimension at a time.
//
// A length that is a power of two takes radix-2 butterflies. Any other takes Bluestein's identity
// jk = (j^2 + k^2 - (k - j)^2) / 2, which turns the transform into a convolution with a chirp; that
// is done with transforms of a larger power of two. So every length takes O(n log n).
#include <bit>
#include <numbers>

#include "lib/eval/elementwise.h"
#include "lib/eval/ops.h"
#include "lib/eval/strided.h"

namespace hlocc::eval {
namespace {

using Signal = std::vector<Complex>;

// exp(-2 pi i numerator / denominator), exact at the quarter turns.
Complex Twiddle(int64_t numerator, int64_t denominator) {
  constexpr Complex kQuarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
  const auto rest = static_cast<double>(4 * numerator % denominator);
  return Multiply(kQuarters[4 * numerator / denominator % 4],
                  std::polar(1.0, -std::numbers::pi / 2 * rest / static_cast<double>(denominator)));
}

void Conjugate(Signal& x) {
  for (Complex& value : x) value = std::conj(value);
}

class Transform {
 public:
  explicit Transform(int64_t length) {
    const auto n = static_cast<uint64_t>(length);
    const auto size = static_cast<int64_t>(std::has_single_bit(n) ? n : std::bit_ceil(2 * n - 1));
    for (int64_t i = 0; i < size / 2; ++i) twiddles_.push_back(Twiddle(i, size));
    if (size == length) return;
    filter_.resize(size);
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
      chirp_.push_back(Twiddle(square, 2 * length));
      filter_[i] = filter_[(size - i) % size] = std::conj(chirp_[i]) / static_cast<double>(size);
    }
    Butterflies(filter_);
  }

  void Forward(Signal& x) const {
    if (chirp_.empty()) return Butterflies(x);
    MultiplyBy(chirp_, x);
    x.resize(filter_.size());
    Butterflies(x);
    MultiplyBy(filter_, x);
    Conjugate(x);
    Butterflies(x);
    x.resize(chirp_.size());
    Conjugate(x);
    MultiplyBy(chirp_, x);
  }

  void Inverse(Signal& x) const {
    Conjugate(x);
    Forward(x);
    for (Complex& value : x) value = std::conj(value) / static_cast<double>(x.size());
  }

 private:
  static void MultiplyBy(const Signal& factors, Signal& x) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = Multiply(x[i], factors[i]);
  }

  void Butterflies(Signal& x) const {
    const size_t size = x.size();
    for (size_t i = 1, reversed = 0; i < size; ++i) {
      size_t bit = size;
      do reversed ^= bit >>= 1;
      while ((reversed & bit) == 0);
      if (i < reversed) std::swap(x[i], x[reversed]);
    }
    for (size_t half = 1; half < size; half *= 2) {
      const size_t step = size / (2 * half);
      for (size_t first = 0; first < size; first += 2 * half) {
        for (size_t j = 0; j < half; ++j) {
          const Complex odd = Multiply(x[first + half + j], twiddles_[j * step]);
          x[first + half + j] = x[first + j] - odd;
          x[first + j] += odd;
        }
      }
    }
  }

  Signal twiddles_;
  Signal chirp_;
  Signal filter_;
};

// Transforms `length` points along `dim` and keeps the first `kept`. Input that is shorter is half
// of a spectrum with Hermitian symmetry.
Literal TransformAlong(const Literal& input, int64_t dim, int64_t length, int64_t kept,
                       bool inverse) {
  const Transform transform(length);
  const int64_t given = input.shape().dim(dim);
  Dims sizes = input.shape().dims();
  sizes[dim] = kept;
  Literal output(Shape(ElementType::kC128, sizes));
  const View from = View::Of(input);
  const View to = View::Of(output);
  sizes[dim] = 1;
  Signal x(length);
  for (Odometer row(sizes); !row.done(); row.Next()) {
    const int64_t source = from.At(row.index());
    const int64_t target = to.At(row.index());
    for (int64_t i = 0; i < length; ++i) {
      x[i] =
          i < given ? input.GetComplex(source + i * from.strides[dim]) : std::conj(x[length - i]);
    }
    inverse ? transform.Inverse(x) : transform.Forward(x);
    for (int64_t i = 0; i < kept; ++i) output.SetComplex(target + i * to.strides[dim], x[i]);
  }
  return output;
}

}  // namespace

Literal Fft(const Instruction& inst, const Literal& operand) {
  if (operand.shape().element_count() == 0) return Literal(inst.shape());
  const Dims& lengths = inst.Get(attr::kFftLength);
  const bool inverse = IsInverse(inst.Get(attr::kFftType));
  const int64_t count = std::ssize(lengths);
  // The last dimension, which real transforms halve, comes first going forward and last going back.
  Literal value = operand;
  for (int64_t step = 0; step < count; ++step) {
    const int64_t i = inverse ? step : count - 1 - step;
    const Dims& along = inst.Get(attr::kDimensions);
    const int64_t dim = along.empty() ? inst.rank() - count + i : along[i];
    value = TransformAlong(value, dim, lengths[i], inst.dims()[dim], inverse);
  }
  return ConvertArray(value, inst.type());
}

}  // namespace hlocc::eval
