// `cvt`, as a chain of steps: the source becomes a float, a double or a 32- or 64-bit integer, that
// is converted, and the result is narrowed. Only one step of a chain rounds, other than to odd.
#include <algorithm>
#include <cmath>
#include <limits>

#include "targets/gpu/sim/decoder.h"
#include "targets/gpu/sim/floats.h"

namespace hlocc::sim {
namespace {

struct Conversion {
  Type to, from;  // Elements.
  std::optional<Rounding> rounding;
  int to_integral;  // A Rounding, or -1.
  bool flush, saturate, relu, stay_finite;
};

int64_t Lowest(Type type) { return type.is_signed() ? int64_t{-1} << (type.bits - 1) : 0; }
uint64_t Highest(Type type) { return ~uint64_t{0} >> (64 - type.bits + type.is_signed()); }

template <typename T>
Row RoundToIntegral(Decoder& d, Row result, Row source, int rounding) {
  switch (rounding) {
    case kNearestEven:
      return d.Map(result, [](T a) { return Canonical(std::nearbyint(a)); }, source);
    case kTowardZero:
      return d.Map(result, [](T a) { return Canonical(std::trunc(a)); }, source);
    case kDown:
      return d.Map(result, [](T a) { return Canonical(std::floor(a)); }, source);
    default:
      return d.Map(result, [](T a) { return Canonical(std::ceil(a)); }, source);
  }
}

// A float source as a float, or as a double if it is one, rounded to a whole number if asked.
Row FloatSource(Decoder& d, const Conversion& c, Row row) {
  if (c.from.bits < 32) row = Widen(d, d.Temporary(), row, c.from);
  if (c.flush && c.from == kF32) row = Flush(d, d.Temporary(), row, kF32);
  if (c.to_integral < 0) return row;
  return c.from == kF64 ? RoundToIntegral<double>(d, d.Temporary(), row, c.to_integral)
                        : RoundToIntegral<float>(d, d.Temporary(), row, c.to_integral);
}

Row ToDouble(Decoder& d, Row result, Row source) {
  return d.Map(result, [](float a) { return double{a}; }, source);
}

// Returns a row whose low bits are the result.
Row ToInteger(Decoder& d, const Conversion& c, Row row) {
  d.Require(!c.rounding && c.from.is_float() == (c.to_integral >= 0));
  const Row result = d.Temporary();
  if (c.from.is_integer()) {
    if (!c.saturate && c.to.bits <= c.from.bits) return row;
    d.Extend(result, row, c.from, c.saturate || c.to.bits == 64 ? 64 : 32);
    if (!c.saturate) return result;
    auto clamp = [](int64_t a, bool is_signed, int64_t lowest, uint64_t highest) -> uint64_t {
      return is_signed && a < 0 ? std::max(a, lowest) : std::min<uint64_t>(a, highest);
    };
    return d.MapOneByOne(result, clamp, result, d.Constant(c.from.is_signed()),
                         d.Constant(Lowest(c.to)), d.Constant(Highest(c.to)));
  }
  row = FloatSource(d, c, row);
  if (c.from != kF64) row = ToDouble(d, row, row);
  auto clamp = [](double a, int64_t lowest, uint64_t highest, uint64_t for_nan) -> uint64_t {
    if (std::isnan(a)) return for_nan;
    if (a <= static_cast<double>(lowest)) return lowest;
    if (a >= static_cast<double>(highest)) return highest;
    return a < 0 ? static_cast<int64_t>(a) : static_cast<uint64_t>(a);
  };
  // A NaN becomes zero, except where either type has 64 bits.
  const uint64_t for_nan = c.from == kF64 || c.to.bits == 64 ? uint64_t{1} << (c.to.bits - 1) : 0;
  return d.MapOneByOne(result, clamp, row, d.Constant(Lowest(c.to)), d.Constant(Highest(c.to)),
                       d.Constant(for_nan));
}

// Returns the result as a double if it is to be one, and otherwise as a float.
Row IntegerToFloat(Decoder& d, const Conversion& c, Row row) {
  d.Require(c.rounding && c.to_integral < 0);
  const Row result = d.Temporary(), is_signed = d.Constant(c.from.is_signed());
  if (c.to == kF32 && c.from == Type{Type::kSigned, 32}) {
    d.Map(result, [](int32_t a) { return static_cast<float>(a); }, row);
    SetRounding(d, *c.rounding);
    return result;
  }
  d.Extend(result, row, c.from, 64);
  // Magnitudes of 2^63 and more are halved, keeping the lost bit, since only the signed conversion
  // is one instruction that obeys the rounding mode on every host.
  auto convert = [&]<typename T>(T) {
    auto to_float = [](int64_t a, bool is_signed) {
      if (is_signed || a >= 0) return static_cast<T>(a);
      return 2 * static_cast<T>(static_cast<int64_t>(static_cast<uint64_t>(a) >> 1 | (a & 1)));
    };
    d.MapOneByOne(result, to_float, result, is_signed);
    SetRounding(d, *c.rounding);
  };
  if (c.to == kF64) {
    convert(0.0);
  } else if (c.to == kF32) {
    convert(0.0f);
  } else {
    auto to_odd = [](int64_t a, bool is_signed) {
      const bool negative = is_signed && a < 0;
      const uint64_t magnitude = negative ? -static_cast<uint64_t>(a) : a;
      const int spare = std::max(0, 40 - std::countl_zero(magnitude));
      const uint32_t kept = magnitude >> spare | (magnitude >> spare << spare != magnitude);
      return std::ldexp(negative ? -static_cast<float>(kept) : static_cast<float>(kept), spare);
    };
    d.MapOneByOne(result, to_odd, result, is_signed);
  }
  return result;
}

Row FloatToFloat(Decoder& d, const Conversion& c, Row row) {
  const bool narrows = c.to.bits < c.from.bits || c.to.kind == Type::kTf32;
  d.Require(narrows ? c.rounding.has_value() : !c.rounding || c.from.bits <= 16);
  d.Require(c.to_integral < 0 || c.to == c.from);
  row = FloatSource(d, c, row);
  if ((c.from == kF64) == (c.to == kF64)) return row;
  if (c.to == kF64) return ToDouble(d, d.Temporary(), row);
  if (c.to != kF32)
    return d.MapOneByOne(d.Temporary(), [](double a) { return RoundToOdd(a); }, row);
  row = d.Map(d.Temporary(), [](double a) { return static_cast<float>(a); }, row);
  SetRounding(d, *c.rounding);
  return row;
}

Row ToFloat(Decoder& d, const Conversion& c, Row row) {
  row = c.from.is_integer() ? IntegerToFloat(d, c, row) : FloatToFloat(d, c, row);
  if (c.saturate) row = Saturate(d, d.Temporary(), row, c.to == kF64 ? kF64 : kF32);
  if (c.relu) row = Relu(d, d.Temporary(), row);
  if (c.to == kF32) return c.flush ? Flush(d, d.Temporary(), row, kF32) : row;
  if (c.to == kF64) return row;
  return Narrow(d, d.Temporary(), row, c.to, c.rounding.value_or(kNearestEven), c.stay_finite);
}

void CheckArchitecture(Decoder& d, const Conversion& c, bool paired) {
  if (paired || c.relu || c.to.kind == Type::kTf32) d.RequireArchitecture(80);
  if (c.to.kind == Type::kTf32 && c.rounding != kNearestAway) d.RequireArchitecture(90);
  if (c.to == kBf16 || c.from == kBf16)
    d.RequireArchitecture(c.to == kF32 || c.from == kF32 ? 80 : 90);
  if (c.to.kind >= Type::kE4m3 || c.from.kind >= Type::kE4m3) d.RequireArchitecture(89);
}

void Convert(Decoder& d) {
  const Type to = d.TakeType(), from = d.TakeType();
  for (Type type : {to, from}) {
    d.Require(type.is_float() || (type.is_integer() && type.kind != Type::kBits && !type.paired));
  }
  d.Require(from.kind != Type::kTf32 && (to.paired ? from.paired || from == kF32 : !from.paired));
  Conversion c = {to.element(),    from.element(),
                  TakeRounding(d), d.TakeOneOf({"rni", "rzi", "rmi", "rpi"}),
                  d.Take("ftz"),   d.Take("sat")};
  if (to.kind == Type::kTf32 && !c.rounding && d.Take("rna")) c.rounding = kNearestAway;
  if (to.is_float() && c.to != kF32 && c.to != kF64) {
    c.relu = d.Take("relu");
    c.stay_finite = d.Take("satfinite");
  }
  d.Require(to.kind < Type::kE4m3 || c.stay_finite);
  CheckArchitecture(d, c, to.paired);

  const Row result = d.Result(d.operand(0), to, /*may_be_wider=*/true);
  const Row source = d.Source(d.operand(1), from, /*may_be_wider=*/true);
  if (to.is_integer()) {
    // A wider register takes the extended value.
    const int bits = std::max(d.operand(0).bits, to.bits);
    const Row value = ToInteger(d, c, source);
    if (bits > to.bits) d.Extend(result, value, to, std::max(bits, 32));
    if (bits == to.bits) d.Move(result, value, bits);
  } else if (!to.paired) {
    d.Move(result, ToFloat(d, c, source), to.bits);
  } else {
    // Of two sources, the first goes to the upper half.
    const Row low = ToFloat(d, c, from.paired ? source : d.Source(2, from));
    const Row high = from.paired ? d.ShiftDown(d.Temporary(), source, c.from.bits) : source;
    d.Pack(result, low, ToFloat(d, c, high), c.to.bits);
  }
}

// Between the generic space and another, whose addresses may have 32 bits.
void ConvertAddress(Decoder& d) {
  const Space space = d.TakeSpace();
  const Type type = d.TakeType();
  d.Require(space != Space::kGeneric && type == Type{Type::kUnsigned, 64});
  const uint64_t shift = d.Take("to") ? -WindowOf(space) : WindowOf(space);
  d.Map(
      d.Result(0, type), [](uint64_t a, uint64_t b) { return a + b; }, d.Source(1, type),
      d.Constant(shift));
}

// To the same place in a block of the cluster, which has only this one.
void MapAddress(Decoder& d) {
  const Space space = d.TakeSpace();
  const Type type = d.TakeType();
  d.Require((space == Space::kShared || space == Space::kGeneric) && type.bits >= 32);
  d.RequireArchitecture(90);
  auto check = [](Warp& warp, const Instruction& instruction, Mask mask) {
    for (int lane : LanesOf{mask}) {
      const uint32_t rank = warp.row(instruction.rows[0])[lane];
      if (rank != 0) Trap(Code::kIllegalAddress, lane, "the cluster has no block {}", rank);
    }
  };
  d.Emit(check, {d.Source(2, kB32)});
  d.Move(d.Result(0, type), d.Source(1, type), type.bits);
}

void IsInSpace(Decoder& d) {
  const Space space = d.TakeSpace();
  d.Require(space == Space::kGlobal || space == Space::kShared || space == Space::kLocal);
  auto is_in = [](uint64_t address, uint64_t window) {
    return std::min(address, kGlobalWindow) >> kWindowBits == window >> kWindowBits;
  };
  d.MapOneByOne(d.Result(0, kPred), is_in, d.Source(1, kB64),
                d.Constant(space == Space::kGlobal ? kGlobalWindow : WindowOf(space)));
}

}  // namespace

std::span<const Opcode> ConvertOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"cvt", Convert}, {"cvta", ConvertAddress}, {"mapa", MapAddress}, {"isspacep", IsInSpace}};
  return kOpcodes;
}

}  // namespace hlocc::sim
