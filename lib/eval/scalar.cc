#include "lib/eval/scalar.h"

#include <bit>
#include <cmath>
#include <limits>

namespace hlocc::eval {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr uint64_t LowBits(int count) { return count == 0 ? 0 : ~uint64_t{0} >> (64 - count); }

// With each size a constant, so that it is one move.
void CopyBytes(void* to, const void* from, int count) {
  if (count == 4) return void(std::memcpy(to, from, 4));
  if (count == 8) return void(std::memcpy(to, from, 8));
  if (count == 2) return void(std::memcpy(to, from, 2));
  std::memcpy(to, from, 1);
}

// Rounding to a double and then to a narrower float could round twice. Folding the bits that do
// not fit into the last one that does (rounding to odd) leaves the second rounding to decide.
double IntegerToDouble(uint64_t magnitude, bool will_narrow) {
  const int excess = std::bit_width(magnitude) - (kDoubleMantissaBits + 1);
  if (will_narrow && excess > 0 && (magnitude & LowBits(excess)) != 0) {
    magnitude = (magnitude & ~LowBits(excess)) | uint64_t{1} << excess;
  }
  return static_cast<double>(magnitude);
}

// Truncates and saturates; NaN gives zero.
int64_t DoubleToInteger(double value, const ScalarType& to) {
  if (std::isnan(value)) return 0;
  const bool is_signed = to.kind() == TypeKind::kSigned;
  const int digits = to.bits() - (is_signed ? 1 : 0);
  const double limit = digits == 64 ? 0x1p64 : static_cast<double>(uint64_t{1} << digits);
  if (value >= limit) return static_cast<int64_t>(LowBits(digits));
  if (!is_signed) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return static_cast<int64_t>(std::max(value, -limit));
}

}  // namespace

ScalarType::ScalarType(ElementType type)
    : type_(type),
      kind_(GetTypeInfo(type).kind),
      bits_(BitWidth(type)),
      bytes_(ByteWidth(type)),
      format_(GetTypeInfo(type).format) {}

Scalar ScalarType::FromBits(uint64_t bits) const {
  switch (kind_) {
    case TypeKind::kPred:
      return Scalar::Bool(bits != 0);
    case TypeKind::kSigned:
      return Scalar::Int(static_cast<int64_t>(bits << (64 - bits_)) >> (64 - bits_));
    case TypeKind::kUnsigned:
      return Scalar::Int(static_cast<int64_t>(bits & LowBits(bits_)));
    case TypeKind::kComplex:
      return Scalar::Of(std::bit_cast<std::complex<float>>(bits));
    default:
      break;
  }
  const double value = DecodeFloat(type_, bits & LowBits(bits_));
  if (!std::isnan(value) || format_.non_finite != NonFinite::kIeee) return {.real = value};
  const uint64_t payload = (bits & LowBits(format_.mantissa_bits))
                           << (kDoubleMantissaBits - format_.mantissa_bits);
  const double infinity = std::copysign(HUGE_VAL, value);
  return {.real = std::bit_cast<double>(std::bit_cast<uint64_t>(infinity) | payload)};
}

uint64_t ScalarType::ToBits(const Scalar& value) const {
  if (kind_ == TypeKind::kPred) return value.integer != 0 ? 1 : 0;
  if (is_integral()) return value.integer & LowBits(bits_);
  if (kind_ == TypeKind::kComplex) {
    return std::bit_cast<uint64_t>(std::complex<float>(value.complex()));
  }
  const uint64_t bits = EncodeFloat(type_, value.real);
  if (!std::isnan(value.real) || format_.non_finite != NonFinite::kIeee) return bits;
  const uint64_t payload = (std::bit_cast<uint64_t>(value.real) & LowBits(kDoubleMantissaBits)) >>
                           (kDoubleMantissaBits - format_.mantissa_bits);
  return payload == 0 ? bits : (bits & ~LowBits(format_.mantissa_bits)) | payload;
}

Scalar ScalarType::LoadAny(const std::byte* element) const {
  if (type_ == ElementType::kC128) {
    Complex value;
    std::memcpy(&value, element, sizeof value);
    return Scalar::Of(value);
  }
  static_assert(std::endian::native == std::endian::little);
  uint64_t bits = 0;
  CopyBytes(&bits, element, bytes_);
  return FromBits(bits);
}

void ScalarType::StoreAny(std::byte* element, const Scalar& value) const {
  if (type_ == ElementType::kC128) {
    const Complex number = value.complex();
    std::memcpy(element, &number, sizeof number);
    return;
  }
  const uint64_t bits = ToBits(value);
  CopyBytes(element, &bits, bytes_);
}

Scalar ConvertScalar(const ScalarType& from, const ScalarType& to, const Scalar& value) {
  if (to.kind() == TypeKind::kPred) {
    return Scalar::Bool(value.integer != 0 || value.complex() != 0.0);
  }
  if (to.is_integral()) {
    return from.is_integral() ? value : Scalar::Int(DoubleToInteger(value.real, to));
  }
  if (!from.is_integral()) {
    // Adding a NaN to itself makes it quiet.
    return {.real = std::isnan(value.real) ? value.real + value.real : value.real,
            .imag = to.kind() == TypeKind::kComplex ? value.imag : 0};
  }
  const bool will_narrow = ComponentType(to.type()) != ElementType::kF64;
  const auto bits = static_cast<uint64_t>(value.integer);
  const bool negative = from.kind() == TypeKind::kSigned && value.integer < 0;
  return {.real =
              negative ? -IntegerToDouble(-bits, will_narrow) : IntegerToDouble(bits, will_narrow)};
}

Literal ConvertArray(const Literal& array, ElementType type) {
  if (array.type() == type) return array;
  const ScalarType from(array.type());
  const ScalarType to(type);
  Literal result(array.shape().WithType(type));
  for (int64_t i = 0, count = array.shape().element_count(); i < count; ++i) {
    to.Store(result, i, ConvertScalar(from, to, from.Load(array, i)));
  }
  return result;
}

int64_t LoadIndex(const Literal& array, int64_t i) {
  const int64_t value = array.GetInt(i);
  return value < 0 && IsUnsigned(array.type()) ? std::numeric_limits<int64_t>::max() : value;
}

}  // namespace hlocc::eval
