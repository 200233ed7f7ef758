#include "lib/io/compare.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "lib/support/status.h"
#include "lib/text/printer.h"

namespace hlocc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double Distance(double got, double want) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  return std::isfinite(got) && std::isfinite(want) ? std::abs(got - want) : kInfinity;
}

// How many times its bound the error is, or 0 if it is within it. With no bound, the error itself.
double Excess(std::complex<double> got, std::complex<double> want, double relative,
              double absolute) {
  const auto finite = [](double x) { return std::isfinite(x) ? x : 0; };
  const double error =
      std::hypot(Distance(got.real(), want.real()), Distance(got.imag(), want.imag()));
  if (error == 0 || error == kInfinity) return error;
  const double bound = absolute + relative * std::hypot(finite(want.real()), finite(want.imag()));
  if (error <= bound) return 0;
  return bound > 0 ? error / bound : error;
}

Dims IndexOfElement(const Shape& shape, int64_t element) {
  Dims index = RowMajorStrides(shape.dims());
  for (int64_t& i : index) i = std::exchange(element, element % i) / i;
  return index;
}

}  // namespace

double DefaultTolerance(ElementType type) {
  const ElementType real = ComponentType(type);
  if (real == ElementType::kF64) return 1e-9;
  if (real == ElementType::kF32) return 1e-4;
  // A narrow float may be two roundings off.
  return IsFloat(real) ? std::min(0.25, std::ldexp(2.0, -GetTypeInfo(real).format.mantissa_bits))
                       : 0;
}

std::optional<std::string> DescribeMismatch(const Literal& got, const Literal& want,
                                            const Tolerance& tolerance) {
  if (got.type() != want.type() || got.shape().dims() != want.shape().dims()) {
    return Format("the shape is {}, expected {}", got.shape(), want.shape());
  }
  if (got == want) return std::nullopt;
  const bool is_inexact = IsFloat(ComponentType(got.type()));
  const double relative = tolerance.relative.value_or(DefaultTolerance(got.type()));
  const double absolute = tolerance.absolute.value_or(DefaultTolerance(got.type()));
  const int64_t size = got.shape().element_count();
  int64_t mismatches = 0;
  int64_t worst = 0;
  double worst_excess = 0;
  const int width = ByteWidth(got.type());
  for (int64_t i = 0; i < size; ++i) {
    if (std::memcmp(got.data() + i * width, want.data() + i * width, width) == 0) continue;
    double excess = 0;
    if (is_inexact) {
      excess = Excess(got.GetComplex(i), want.GetComplex(i), relative, absolute);
    } else if (got.GetBits(i) != want.GetBits(i)) {
      excess = std::max(1.0, std::abs(got.GetDouble(i) - want.GetDouble(i)));
    }
    if (excess > 0) ++mismatches;
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
  }
  if (mismatches == 0) return std::nullopt;
  return Format("{} of {} elements differ; the worst is at [{}]: got {}, expected {}{}", mismatches,
                size, fmt::join(IndexOfElement(got.shape(), worst), ","), PrintElement(got, worst),
                PrintElement(want, worst),
                is_inexact ? Format(" (rtol {:g}, atol {:g})", relative, absolute) : "");
}

}  // namespace hlocc
