#include "passes/planning/fft_form.h"

#include <numbers>

namespace hlocc {

FftForm::FftForm(const Instruction& fft)
    : inverse(IsInverse(fft.Get(attr::kFftType))),
      real(IsReal(fft.Get(attr::kFftType))),
      points(fft.Get(attr::kFftLength).back() / (real ? 2 : 1)),
      lines(Product(std::span(fft.dims()).first(fft.rank() - 1))) {
  for (int64_t dim : fft.Get(attr::kDimensions)) {
    lines = fft.shape().element_count() / std::max<int64_t>(points, 1);
    stride = RowMajorStrides(fft.dims())[dim];
  }
}

std::vector<int64_t> FftRadices(int64_t length) {
  int64_t twos = 0;
  for (; length > 0 && length % 2 == 0; length /= 2) ++twos;
  std::vector<int64_t> radices;
  for (int64_t p = 3; p * p <= length; p += 2) {
    for (; length % p == 0; length /= p) radices.push_back(p);
  }
  if (length > 1) radices.push_back(length);
  radices.insert(radices.end(), twos / 2, 4);
  radices.insert(radices.end(), twos % 2, 2);
  return radices;
}

std::complex<double> UnitRoot(int64_t k, int64_t n) {
  const int64_t quarters = (4 * k + n / 2) / n;
  const double angle = static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  std::complex<double> root = std::polar(1.0, -std::numbers::pi / 2 * angle);
  for (int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
  return root;
}

}  // namespace hlocc
