#include "lib/eval/elementwise.h"

#include <bit>
#include <cmath>

#include "lib/eval/ops.h"

namespace hlocc::eval {
namespace {

using enum Opcode;

std::partial_ordering NumericOrder(const ScalarType& type, const Scalar& a, const Scalar& b) {
  if (type.is_integral()) return TotalOrder(type, a, b);
  return a.real != b.real ? a.real <=> b.real : a.imag <=> b.imag;
}

// All NaNs are equal, and above every number.
std::partial_ordering WeakOrder(const ScalarType&, const Scalar& a, const Scalar& b) {
  if (!std::isunordered(a.real, b.real)) return a.real <=> b.real;
  return std::isnan(a.real) <=> std::isnan(b.real);
}

uint64_t IntegerPower(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

// For floats narrower than a double. Their product is exact; the sum is rounded to odd, so that the
// caller's rounding is the only one that counts.
double NarrowMultiplyAdd(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  if (!std::isfinite(sum)) return sum;
  const double c_in_sum = sum - product;
  const double error = (product - (sum - c_in_sum)) + (c - c_in_sum);
  if (error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, std::copysign(HUGE_VAL, error));
}

double RealFunction(Opcode opcode, double x) {
  // clang-format off
  switch (opcode) {
    case kAbs: return std::fabs(x);
    case kReal: return x;
    case kImag: return 0;
    case kNegate: return -x;
    case kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case kCeil: return std::ceil(x);
    case kFloor: return std::floor(x);
    case kRoundNearestAfz: return std::round(x);
    case kRoundNearestEven: return std::nearbyint(x);
    case kAcos: return std::acos(x);
    case kAcosh: return std::acosh(x);
    case kAsin: return std::asin(x);
    case kAsinh: return std::asinh(x);
    case kAtanh: return std::atanh(x);
    case kCbrt: return static_cast<double>(std::cbrt(static_cast<long double>(x)));
    case kCosh: return std::cosh(x);
    case kCosine: return std::cos(x);
    case kErf: return std::erf(x);
    case kExponential: return std::exp(x);
    case kExponentialMinusOne: return std::expm1(x);
    case kLog: return std::log(x);
    case kLogPlusOne: return std::log1p(x);
    case kLogistic: return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case kRsqrt: return 1 / std::sqrt(x);
    case kSine: return std::sin(x);
    case kSinh: return std::sinh(x);
    case kSqrt: return std::sqrt(x);
    case kTan: return std::tan(x);
    case kTanh: return std::tanh(x);
    default: HLOCC_FAIL("{} is not defined on floats", opcode);
  }
  // clang-format on
}

}  // namespace

std::strong_ordering TotalOrder(const ScalarType& type, const Scalar& a, const Scalar& b) {
  if (type.kind() == TypeKind::kSigned) return a.integer <=> b.integer;
  if (type.is_integral())
    return static_cast<uint64_t>(a.integer) <=> static_cast<uint64_t>(b.integer);
  auto key = [](double x) {
    const auto bits = std::bit_cast<int64_t>(x);
    return bits < 0 ? bits ^ std::numeric_limits<int64_t>::max() : bits;
  };
  return std::pair(key(a.real), key(a.imag)) <=> std::pair(key(b.real), key(b.imag));
}

ElementOp::ElementOp(const Instruction& inst)
    : inst_(&inst),
      opcode_(inst.opcode()),
      operand_(inst.operand(0)->type()),
      result_(inst.type()) {
  if (opcode_ != kCompare) return;
  const Direction direction = inst.Get(attr::kDirection);
  const bool differ = direction == Direction::kNe;
  outcomes_ = {differ || IsGreater(Mirrored(direction)), !differ && !IsStrict(direction),
               differ || IsGreater(direction), differ};
  order_ = inst.Get(attr::kComparisonOrder) == ComparisonOrder::kWeak ? WeakOrder : NumericOrder;
  if (inst.Get(attr::kComparisonType) == ComparisonType::kTotalOrder) {
    order_ = [](const ScalarType& type, const Scalar& a, const Scalar& b) -> std::partial_ordering {
      return TotalOrder(type, a, b);
    };
  }
}

Scalar ElementOp::Apply(const Scalar& a, const Scalar& b, const Scalar& c) const {
  switch (opcode_) {
    case kSelect:
      return a.integer != 0 ? b : c;
    case kCompare:
      return Compare(a, b);
    case kMaximum:
    case kMinimum:
      return Extreme(a, b, opcode_ == kMaximum);
    case kClamp:
      return Extreme(Extreme(a, b, true), c, false);
    case kConvert:
      return ConvertScalar(operand_, result_, a);
    case kStochasticConvert:
      return StochasticConvert(a.real, b.integer);
    case kBitcastConvert:
      return operand_.type() == result_.type() ? a : result_.FromBits(operand_.ToBits(a));
    default:
      break;
  }
  if (operand_.is_integral()) return ApplyToIntegers(a.integer, b.integer);
  if (operand_.kind() == TypeKind::kFloat) return ApplyToReals(a.real, b.real, c.real);
  return Scalar::Of(ApplyToComplex(opcode_, a.complex(), b.complex()));
}

Scalar ElementOp::ApplyToIntegers(int64_t a, int64_t b) const {
  auto of = [](uint64_t bits) { return Scalar::Int(static_cast<int64_t>(bits)); };
  const bool is_signed = operand_.kind() == TypeKind::kSigned;
  const int width = operand_.bits();
  const int unused = 64 - width;
  const uint64_t x = static_cast<uint64_t>(a) << unused >> unused;
  const uint64_t y = static_cast<uint64_t>(b) << unused >> unused;
  const bool shifts_out = y >= static_cast<uint64_t>(width);
  // clang-format off
  switch (opcode_) {
    case kAbs: return of(is_signed && a < 0 ? -x : x);
    case kNegate: return of(-x);
    case kSign: return Scalar::Int(is_signed && a < 0 ? -1 : a != 0 ? 1 : 0);
    case kNot: return of(~x << unused >> unused);
    case kPopcnt: return of(std::popcount(x));
    case kCountLeadingZeros: return of(std::countl_zero(x) - unused);
    case kAdd: return of(x + y);  // On pred this is `or`, and subtraction is `xor`.
    case kSubtract: return of(x - y);
    case kMultiply: return of(x * y);
    case kAnd: return of(x & y);
    case kOr: return of(x | y);
    case kXor: return of(x ^ y);
    case kShiftLeft: return of(shifts_out ? 0 : x << y);
    case kShiftRightLogical: return of(shifts_out ? 0 : x >> y);
    // clang-format on
    case kShiftRightArithmetic:
      return Scalar::Int(static_cast<int64_t>(x << unused) >> (shifts_out ? 63 : unused + y));
    case kMulhi:
      return of(is_signed ? __int128_t{a} * b >> width : __uint128_t{x} * y >> width);
    case kDivide:
      if (b == 0) return Scalar::Int(-1);
      return !is_signed ? of(x / y) : b == -1 ? of(-x) : Scalar::Int(a / b);
    case kRemainder:
      if (b == 0) return Scalar::Int(a);
      return !is_signed ? of(x % y) : Scalar::Int(b == -1 ? 0 : a % b);
    case kPower:
      return of(is_signed && b < 0 && a != 1 && a != -1 ? 0 : IntegerPower(x, y));
    default:
      HLOCC_FAIL("{} is not defined on integers", opcode_);
  }
}

Scalar ElementOp::ApplyToReals(double a, double b, double c) const {
  // clang-format off
  switch (opcode_) {
    case kAdd: return {.real = a + b};
    case kSubtract: return {.real = a - b};
    case kMultiply: return {.real = a * b};
    case kDivide: return {.real = a / b};
    case kRemainder: return {.real = std::fmod(a, b)};
    case kPower: return {.real = std::pow(a, b)};
    case kAtan2: return {.real = std::atan2(a, b)};
    case kComplex: return {.real = a, .imag = b};
    case kIsFinite: return Scalar::Bool(std::isfinite(a));
    case kReducePrecision: return {.real = ReducePrecision(a)};
    // clang-format on
    case kMultiplyAdd:
      return {.real = result_.bits() == 64 ? std::fma(a, b, c) : NarrowMultiplyAdd(a, b, c)};
    default:
      return {.real = RealFunction(opcode_, a)};
  }
}

Scalar ElementOp::Compare(const Scalar& a, const Scalar& b) const {
  const std::partial_ordering order = order_(operand_, a, b);
  return Scalar::Bool(outcomes_[order < 0 ? 0 : order == 0 ? 1 : order > 0 ? 2 : 3]);
}

// A NaN wins, and +0 is greater than -0.
Scalar ElementOp::Extreme(const Scalar& a, const Scalar& b, bool greatest) const {
  if (std::isnan(a.real) || std::isnan(a.imag)) return a;
  if (std::isnan(b.real) || std::isnan(b.imag)) return b;
  const std::partial_ordering order = result_.kind() == TypeKind::kComplex
                                          ? NumericOrder(result_, a, b)
                                          : TotalOrder(result_, a, b);
  return (greatest ? order >= 0 : order <= 0) ? a : b;
}

// Rounds away from zero when `random`, as a fraction of its range, is below the fraction lost.
Scalar ElementOp::StochasticConvert(double value, uint64_t random) const {
  double whole;
  const double fraction = std::fabs(std::modf(value, &whole));
  const int random_bits = BitWidth(inst_->operand(1)->type());
  if (!std::isnan(value) && random < static_cast<uint64_t>(std::ldexp(fraction, random_bits))) {
    whole += std::copysign(1.0, value);
  }
  return ConvertScalar(operand_, result_, {.real = whole});
}

// Defined on the encoding: a type without the IEEE layout is treated as f32.
double ElementOp::ReducePrecision(double value) const {
  if (std::isnan(value)) return value;
  const bool is_ieee = GetTypeInfo(result_.type()).format.non_finite == NonFinite::kIeee;
  const ElementType type = is_ieee ? result_.type() : ElementType::kF32;
  const FloatFormat& format = GetTypeInfo(type).format;
  uint64_t bits = EncodeFloat(type, std::fabs(value));
  if (const int64_t dropped = format.mantissa_bits - inst_->Get(attr::kMantissaBits); dropped > 0) {
    bits += (uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1);
    bits = bits >> dropped << dropped;
  }
  if (const int64_t kept = inst_->Get(attr::kExponentBits); kept < format.exponent_bits) {
    const int64_t bias = (int64_t{1} << (kept - 1)) - 1;
    const int64_t exponent = static_cast<int64_t>(bits >> format.mantissa_bits) - format.bias;
    if (exponent > bias) return std::copysign(HUGE_VAL, value);
    if (exponent <= -bias) bits = 0;
  }
  return std::copysign(DecodeFloat(type, bits), value);
}

Literal Elementwise(const Instruction& inst, Values operands) {
  const ElementOp op(inst);
  absl::InlinedVector<ScalarType, 3> types;
  for (const Literal& operand : operands) types.emplace_back(operand.type());
  Literal result(inst.shape());
  Scalar x[3];
  for (int64_t i = 0, count = inst.shape().element_count(); i < count; ++i) {
    for (size_t k = 0; k < operands.size(); ++k) {
      x[k] = types[k].Load(operands[k], operands[k].shape().rank() == 0 ? 0 : i);
    }
    op.result_type().Store(result, i, op.Apply(x[0], x[1], x[2]));
  }
  return result;
}

}  // namespace hlocc::eval
