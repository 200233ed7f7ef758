#include "lib/io/cast.h"

#include <cmath>

#include "lib/text/literal_parser.h"

namespace hlocc {
namespace {

bool IsInexact(ElementType type) { return IsFloat(type) || IsComplex(type); }

// Nothing for a fraction, and for a value that no integer type holds.
std::optional<__int128> WholeValue(const Literal& array, int64_t i) {
  if (IsSigned(array.type())) return array.GetInt(i);
  if (!IsInexact(array.type())) return array.GetBits(i);
  const double value = array.GetDouble(i);
  if (!(std::fabs(value) < 0x1p64) || value != std::trunc(value)) return std::nullopt;
  return static_cast<__int128>(value);
}

// Types without infinities or NaNs make something else of them.
bool RoundsWithinRange(ElementType type, double value) {
  const uint64_t bits = EncodeFloat(type, value);
  if (std::isfinite(value)) return !Overflowed(type, value, bits);
  const double rounded = DecodeFloat(type, bits);
  return std::isnan(value) ? std::isnan(rounded) : rounded == value;
}

}  // namespace

bool CastElement(const Literal& from, Literal& to, int64_t i) {
  const std::complex<double> value = from.GetComplex(i);
  if (value.imag() != 0 && !IsComplex(to.type())) return false;
  if (IsInexact(from.type()) && IsInexact(to.type())) {
    const ElementType part = ComponentType(to.type());
    if (!IsComplex(to.type())) {
      to.SetDouble(i, value.real());
      return RoundsWithinRange(part, value.real());
    }
    to.SetComplex(i, value);
    return RoundsWithinRange(part, value.real()) && RoundsWithinRange(part, value.imag());
  }
  const std::optional<__int128> whole = WholeValue(from, i);
  if (!whole) return false;
  if (IsInteger(to.type())) {
    to.SetBits(i, static_cast<uint64_t>(*whole));
  } else {
    to.SetDouble(i, value.real());
  }
  return WholeValue(to, i) == whole;
}

std::string DoubtAboutCast(ElementType from, ElementType to) {
  const bool is_to_float = IsInteger(from) && IsNarrowFloat(to);
  if (!(is_to_float || (IsNarrowFloat(from) && IsInteger(to))) ||
      BitWidth(is_to_float ? from : to) != 8 * ByteWidth(is_to_float ? to : from)) {
    return "";
  }
  std::string view = Format("V{}", ByteWidth(to));  // As NumPy saves the types of ml_dtypes.
  if (to == ElementType::kF16) view = "f2";
  if (!is_to_float) view = Format("{}{}", IsSigned(to) ? 'i' : 'u', ByteWidth(to));
  return Format(
      "\nEither its bits or its numbers could be meant, so no cast is made. For the bits, save\n"
      "x.view('{}') with NumPy. For the numbers, save x.astype('f4')",
      view);
}

}  // namespace hlocc
