// An fft as every target's code sees it: a batch of lines, each transformed in passes.
#pragma once

#include <complex>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc {

// Of the last dimension, or of the one that it names.
struct FftForm {
  explicit FftForm(const Instruction& fft);

  bool inverse;
  bool real;
  int64_t points;  // Of the complex transform: half the length of a real one.
  int64_t lines;
  int64_t stride = 1;  // Between the points of a line. So many lines lie side by side.
};

// A pass of radix p takes O(p) steps for each point.
inline constexpr int64_t kMaxFftRadix = 127;

// The radices of the passes, in order: odd primes, fours, and at most one two.
std::vector<int64_t> FftRadices(int64_t length);

// exp(-2 pi i k / n), exact on the axes.
std::complex<double> UnitRoot(int64_t k, int64_t n);

}  // namespace hlocc
