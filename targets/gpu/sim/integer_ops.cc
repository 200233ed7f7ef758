// Integer and bit instructions. Where the bits above a 16-bit value matter, it is first extended,
// so each operation is written for 32 and 64 bits only.
#include <algorithm>
#include <bit>
#include <type_traits>

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {
namespace {

Type TakeInteger(Decoder& d, bool or_predicate = false) {
  const Type type = d.TakeType();
  d.Require((or_predicate && type == kPred) ||
            (type.is_integer() && !type.paired && type.bits >= 16 && type.bits <= 64));
  return type;
}

// Calls `emit` with a zero of the C++ type that holds `type`.
template <typename Emit>
void ByWidth(Type type, Emit emit) {
  if (type.bits == 64) return emit(uint64_t{0});
  emit(uint32_t{0});
}
template <typename Emit>
void ByWidthAndSign(Type type, Emit emit) {
  if (!type.is_signed()) return ByWidth(type, emit);
  if (type.bits == 64) return emit(int64_t{0});
  emit(int32_t{0});
}

Row Extended(Decoder& d, Row row, Type type) {
  return type.bits < 32 ? d.Extend(d.Temporary(), row, type, 32) : row;
}
Row ExtendedSource(Decoder& d, int index, Type type) {
  return Extended(d, d.Source(index, type), type);
}

// Emits `f` for a type, or for each half of a pair of 16-bit integers.
void Binary(Decoder& d, Type type, void (*f)(Decoder&, Type, Row, Row, Row)) {
  const Row result = d.Result(0, type), a = d.Source(1, type), b = d.Source(2, type);
  d.Require(type.is_integer() && type.bits >= 16 && type.bits <= 64);
  if (!type.paired) return f(d, type, result, a, b);
  d.RequireArchitecture(90);
  const Row low = d.Temporary(), high = d.Temporary();
  f(d, type.element(), low, a, b);
  const Row a_high = d.ShiftDown(d.Temporary(), a, 16), b_high = d.ShiftDown(d.Temporary(), b, 16);
  f(d, type.element(), high, a_high, b_high);
  d.Pack(result, low, high, 16);
}

void Sum(Decoder& d, Type type, Row result, Row a, Row b) {
  ByWidth(type, [&]<typename T>(T) { d.Map(result, [](T a, T b) { return a + b; }, a, b); });
}
void Difference(Decoder& d, Type type, Row result, Row a, Row b) {
  ByWidth(type, [&]<typename T>(T) { d.Map(result, [](T a, T b) { return a - b; }, a, b); });
}

// a + b or a - b, with the carry flag going in or coming out as the statement says.
void WithCarry(Decoder& d, Type type, bool subtract, bool carry_out, Row result, Row a, Row b) {
  const Row carry_in = d.name().ends_with('c') ? kCarry : kZero, carry = d.Temporary();
  const Row flip = d.Constant(subtract ? ~uint64_t{0} : 0);  // a - b - c is ~(~a + b + c).
  d.Require(type.bits >= 32 && !type.paired);
  ByWidth(type, [&]<typename T>(T) {
    auto carries = [](T a, T b, bool c, T flip) {
      return b > ~(a ^ flip) || (c && b == ~(a ^ flip));
    };
    d.Map(carry, carries, a, b, carry_in, flip);
    auto sum = [](T a, T b, bool c, T flip) -> T { return ((a ^ flip) + b + c) ^ flip; };
    d.Map(result, sum, a, b, carry_in, flip);
  });
  if (carry_out) d.Move(kCarry, carry, 32);
}

void AddOrSubtract(Decoder& d) {
  const bool subtract = d.name().starts_with("sub"), carry_out = d.Take("cc");
  const Type type = d.TakeType();
  if (carry_out || d.name().ends_with('c')) {
    d.Require(type.is_integer() && type.bits <= 64);
    WithCarry(d, type, subtract, carry_out, d.Result(0, type), d.Source(1, type),
              d.Source(2, type));
  } else if (type == Type{Type::kSigned, 32} && d.Take("sat")) {
    auto saturating = [](int32_t a, int32_t b, bool subtract) -> int32_t {
      return std::clamp<int64_t>(subtract ? int64_t{a} - b : int64_t{a} + b, INT32_MIN, INT32_MAX);
    };
    d.MapOneByOne(d.Result(0, type), saturating, d.Source(1, type), d.Source(2, type),
                  d.Constant(subtract));
  } else {
    Binary(d, type, subtract ? Difference : Sum);
  }
}

// mul, mad and madc, and mul24 and mad24.
void Multiply(Decoder& d) {
  enum { kLow, kHigh, kWide };
  const int part = d.TakeOneOf({"lo", "hi", "wide"});
  const Type type = TakeInteger(d);
  const bool adds = d.name().starts_with("mad"), short_factors = d.name().ends_with("24");
  d.Require(part >= 0 && (part != kWide || type.bits < 64));
  d.Require(!short_factors || (type.bits == 32 && part != kWide));
  const Type wide = {type.kind, part == kWide ? 2 * type.bits : type.bits};
  const Row result = d.Result(0, wide), product = adds ? d.Temporary() : result;
  const Type factor = {type.kind, short_factors ? 24 : type.bits};
  Row a = d.Source(1, type), b = d.Source(2, type);
  if (part != kLow || short_factors) a = Extended(d, a, factor), b = Extended(d, b, factor);

  if (part == kLow || type.bits == 16) {
    ByWidth(type, [&]<typename T>(T) { d.Map(product, [](T a, T b) { return a * b; }, a, b); });
    if (part == kHigh) d.ShiftDown(product, product, 16);
  } else if (type.bits == 64 && type.is_signed()) {
    d.MapOneByOne(
        product, [](int64_t a, int64_t b) -> int64_t { return __int128_t{a} * b >> 64; }, a, b);
  } else if (type.bits == 64) {
    d.MapOneByOne(
        product, [](uint64_t a, uint64_t b) -> uint64_t { return __uint128_t{a} * b >> 64; }, a, b);
  } else {
    const Row whole = part == kWide ? product : d.Temporary();
    if (type.is_signed()) {
      d.Map(whole, [](int32_t a, int32_t b) { return int64_t{a} * b; }, a, b);
    } else {
      d.Map(whole, [](uint32_t a, uint32_t b) { return uint64_t{a} * b; }, a, b);
    }
    if (part == kHigh && short_factors) {
      d.Map(product, [](uint64_t a) -> uint32_t { return a >> 16; }, whole);
    } else if (part == kHigh) {
      d.Move(product, whole + 1, 32);
    }
  }
  if (!adds) return;
  const bool carry_out = d.Take("cc");
  if (!carry_out && d.name() != "madc") return Sum(d, wide, result, product, d.Source(3, wide));
  WithCarry(d, wide, /*subtract=*/false, carry_out, result, product, d.Source(3, wide));
}

// PTX leaves division by zero unspecified, and does not trap.
void Divide(Decoder& d) {
  const Type type = TakeInteger(d);
  const Row a = ExtendedSource(d, 1, type), b = ExtendedSource(d, 2, type);
  ByWidthAndSign(type, [&]<typename T>(T) {
    auto divide = [](T a, T b, bool remainder) -> T {
      if (b == 0) return -1;
      if (std::is_signed_v<T> && b == T(-1)) return remainder ? 0 : -std::make_unsigned_t<T>(a);
      return remainder ? a % b : a / b;
    };
    d.MapOneByOne(d.Result(0, type), divide, a, b, d.Constant(d.name() == "rem"));
  });
}

void Extreme(Decoder& d, Type type, Row result, Row a, Row b) {
  a = Extended(d, a, type), b = Extended(d, b, type);
  ByWidthAndSign(type, [&]<typename T>(T) {
    auto pick = [](T a, T b, bool max) { return (a < b) != max ? a : b; };
    d.Map(result, pick, a, b, d.Constant(d.name() == "max"));
  });
}

void MinOrMax(Decoder& d) {
  if (!d.Take("relu")) return Binary(d, d.TakeType(), Extreme);
  d.RequireArchitecture(90);
  Binary(d, d.TakeType(), [](Decoder& d, Type type, Row result, Row a, Row b) {
    d.Require(type.is_signed() && type.bits <= 32);
    Extreme(d, type, result, a, b);
    d.Map(result, [](int32_t a) { return std::max(a, 0); }, result);
  });
}

void Negate(Decoder& d) {
  const Type type = TakeInteger(d);
  Difference(d, type, d.Result(0, type), kZero, d.Source(1, type));
}

void Abs(Decoder& d) {
  const Type type = TakeInteger(d);
  const Row a = ExtendedSource(d, 1, type);
  ByWidth(type, [&]<typename T>(T) {
    d.Map(d.Result(0, type), [](T a) { return std::make_signed_t<T>(a) < 0 ? -a : a; }, a);
  });
}

void SumOfAbsoluteDifference(Decoder& d) {
  const Type type = TakeInteger(d);
  const Row a = ExtendedSource(d, 1, type), b = ExtendedSource(d, 2, type);
  ByWidthAndSign(type, [&]<typename T>(T) {
    using U = std::make_unsigned_t<T>;
    auto sum = [](T a, T b, U c) -> U { return c + (a < b ? U(b) - U(a) : U(a) - U(b)); };
    d.MapOneByOne(d.Result(0, type), sum, a, b, d.Source(3, type));
  });
}

// Only equality and less-than are computed; the rest swap the operands or invert the result.
void Compare(Decoder& d) {
  const int relation = d.TakeOneOf({"eq", "ne", "lt", "ge", "gt", "le", "lo", "hs", "hi", "ls"});
  const std::optional<Type> set_type =
      d.name() == "set" ? std::optional(d.TakeType()) : std::nullopt;
  const Type type = TakeInteger(d);
  d.Require(relation >= 0 && (relation < 2 || type.kind != Type::kBits));
  d.Require(relation < 6 || !type.is_signed());
  Row a = ExtendedSource(d, 1, type), b = ExtendedSource(d, 2, type);
  if (relation >= 2 && relation % 4 < 2) std::swap(a, b);
  const Row holds = ComparisonResult(d, set_type), invert = d.Constant(relation % 2);
  if (relation < 2) {
    ByWidth(type, [&]<typename T>(T) {
      d.Map(holds, [](T a, T b, bool invert) { return (a == b) != invert; }, a, b, invert);
    });
  } else {
    ByWidthAndSign(type, [&]<typename T>(T) {
      d.Map(holds, [](T a, T b, bool invert) { return (a < b) != invert; }, a, b, invert);
    });
  }
  FinishComparison(d, holds, set_type);
}

Row Logic(Decoder& d, std::string_view name, Row result, Row a, Row b) {
  if (name == "and") return d.Map(result, [](uint32_t a, uint32_t b) { return a & b; }, a, b);
  if (name == "or") return d.Map(result, [](uint32_t a, uint32_t b) { return a | b; }, a, b);
  return d.Map(result, [](uint32_t a, uint32_t b) { return a ^ b; }, a, b);
}

void Bitwise(Decoder& d) {
  const Type type = TakeInteger(d, /*or_predicate=*/true);
  const Row result = d.Result(0, type), a = d.Source(1, type);
  const Row b = d.name() == "not" ? d.Constant(~uint64_t{0}) : d.Source(2, type);
  for (int word = 0; word * 32 < type.bits; ++word) {
    Logic(d, d.name(), result + word, a + word, b + word);
  }
}

void Lop3(Decoder& d) {
  d.Require(d.TakeType() == kB32);
  auto look_up = [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (int i = 0; i < 8; ++i) {
      result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    }
    return result;
  };
  d.MapOneByOne(d.Result(0, kB32), look_up, d.Source(1, kB32), d.Source(2, kB32), d.Source(3, kB32),
                d.Constant(d.Immediate(4)));
}

void ShiftLeft(Decoder& d) {
  const Type type = TakeInteger(d);
  ByWidth(type, [&]<typename T>(T) {
    auto shift = [](T a, uint32_t n) -> T { return n < 8 * sizeof(T) ? a << n : 0; };
    d.Map(d.Result(0, type), shift, d.Source(1, type), d.Source(2, kB32));
  });
}

void ShiftRight(Decoder& d) {
  const Type type = TakeInteger(d);
  const Row a = ExtendedSource(d, 1, type);
  ByWidthAndSign(type, [&]<typename T>(T) {
    auto shift = [](T a, uint32_t n) -> T { return n < 8 * sizeof(T) ? a >> n : -(a < 0); };
    d.Map(d.Result(0, type), shift, a, d.Source(2, kB32));
  });
}

void FunnelShift(Decoder& d) {
  const int left = d.TakeOneOf({"r", "l"}), clamp = d.TakeOneOf({"wrap", "clamp"});
  d.Require(left >= 0 && clamp >= 0 && d.TakeType() == kB32);
  auto shift = [](uint32_t low, uint32_t high, uint32_t n, bool left, bool clamp) -> uint32_t {
    n = clamp ? std::min(n, 32u) : n & 31;
    return (uint64_t{high} << 32 | low) >> (left ? 32 - n : n);
  };
  d.Map(d.Result(0, kB32), shift, d.Source(1, kB32), d.Source(2, kB32), d.Source(3, kB32),
        d.Constant(left), d.Constant(clamp));
}

// popc, clz and brev.
void CountBits(Decoder& d) {
  const Type type = d.TakeType();
  d.Require(type == kB32 || type == kB64);
  const Row a = d.Source(1, type);
  ByWidth(type, [&]<typename T>(T) {
    auto reverse = [](T a) {
      T result = 0;
      for (size_t i = 0; i < 8 * sizeof(T); ++i) result = result << 1 | (a >> i & 1);
      return result;
    };
    if (d.name() == "brev") {
      d.MapOneByOne(d.Result(0, type), reverse, a);
    } else if (d.name() == "clz") {
      d.MapOneByOne(d.Result(0, kB32), [](T a) { return std::countl_zero(a); }, a);
    } else {
      d.MapOneByOne(d.Result(0, kB32), [](T a) { return std::popcount(a); }, a);
    }
  });
}

Row WideSource(Decoder& d, int index, Type type) {
  return d.Extend(d.Temporary(), d.Source(index, type), type, 64);
}
constexpr uint64_t LowBits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

void FindBit(Decoder& d) {
  const Type type = TakeInteger(d);
  auto find = [](int64_t a, bool is_signed, int32_t top) {
    const int position = 63 - std::countl_zero<uint64_t>(is_signed && a < 0 ? ~a : a);
    return top != 0 && position >= 0 ? top - position : position;
  };
  d.MapOneByOne(d.Result(0, kB32), find, WideSource(d, 1, type), d.Constant(type.is_signed()),
                d.Constant(d.Take("shiftamt") ? type.bits - 1 : 0));
}

void ExtractField(Decoder& d) {
  const Type type = TakeInteger(d);
  d.Require(type.bits >= 32);
  const Row start = d.Source(2, kB32), length = d.Source(3, kB32);
  ByWidthAndSign(type, [&]<typename T>(T) {
    auto extract = [](T a, uint8_t start, uint8_t length) -> T {
      const T field = start < 8 * sizeof(T) ? a >> start : -(a < 0);
      if (length >= 8 * sizeof(T)) return field;
      const bool negative = std::is_signed_v<T> && length > 0 && (field >> (length - 1) & 1);
      return negative ? field | ~LowBits(length) : field & LowBits(length);
    };
    d.MapOneByOne(d.Result(0, type), extract, d.Source(1, type), start, length);
  });
}

void InsertField(Decoder& d) {
  const Type type = d.TakeType();
  d.Require(type == kB32 || type == kB64);
  ByWidth(type, [&]<typename T>(T) {
    auto insert = [](T field, T into, uint8_t start, uint8_t length) -> T {
      if (start >= 8 * sizeof(T)) return into;
      const T mask = LowBits(length) << start;
      return (into & ~mask) | (field << start & mask);
    };
    d.MapOneByOne(d.Result(0, type), insert, d.Source(1, type), d.Source(2, type),
                  d.Source(3, kB32), d.Source(4, kB32));
  });
}

// bmsk and szext.
void MaskOrExtend(Decoder& d) {
  const int clamp = d.TakeOneOf({"wrap", "clamp"});
  const Type type = TakeInteger(d);
  d.Require(clamp >= 0 && type.bits == 32);
  auto limited = [&](int index) {
    auto limit = [](uint32_t n, bool clamp) { return clamp ? std::min(n, 32u) : n & 31; };
    return d.MapOneByOne(d.Temporary(), limit, d.Source(index, kB32), d.Constant(clamp));
  };
  if (d.name() == "bmsk") {
    auto mask = [](uint32_t start, uint32_t length) -> uint32_t {
      return LowBits(length) << start;
    };
    d.MapOneByOne(d.Result(0, type), mask, limited(1), limited(2));
    return;
  }
  auto extend = [](uint32_t a, uint32_t n, bool is_signed) -> uint32_t {
    return is_signed && n > 0 && (a >> (n - 1) & 1) ? a | ~LowBits(n) : a & LowBits(n);
  };
  d.MapOneByOne(d.Result(0, type), extend, d.Source(1, type), limited(2),
                d.Constant(type.is_signed()));
}

void Permute(Decoder& d) {
  // What each named mode selects, by the low two bits of the third operand.
  static constexpr uint64_t kModes[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                        0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                        0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  d.Require(d.TakeType() == kB32);
  Row selector = d.Source(3, kB32);
  if (const int mode = d.TakeOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}); mode >= 0) {
    auto look_up = [](uint64_t table, uint32_t i) -> uint32_t { return table >> 16 * (i & 3); };
    selector = d.MapOneByOne(d.Temporary(), look_up, d.Constant(kModes[mode]), selector);
  }
  auto permute = [](uint32_t a, uint32_t b, uint32_t selector) {
    auto byte = [&](uint32_t nibble) -> uint32_t {
      const uint32_t value = (nibble & 4 ? b : a) >> 8 * (nibble & 3) & 255;
      return nibble & 8 ? -(value >> 7) & 255 : value;
    };
    return byte(selector) | byte(selector >> 4) << 8 | byte(selector >> 8) << 16 |
           byte(selector >> 12) << 24;
  };
  d.Map(d.Result(0, kB32), permute, d.Source(1, kB32), d.Source(2, kB32), selector);
}

// dp4a, and dp2a, whose first factors have 16 bits.
void DotProduct(Decoder& d) {
  const Type a = TakeInteger(d), b = TakeInteger(d);
  const int half = d.name() == "dp2a" ? d.TakeOneOf({"lo", "hi"}) : 0;
  d.Require(a.bits == 32 && b.bits == 32 && half >= 0);
  auto dot = [](uint32_t a, uint32_t b, uint32_t sum, int32_t count, bool a_signed, bool b_signed) {
    auto field = [](uint32_t word, int i, int bits, bool is_signed) -> uint32_t {
      word <<= 32 - bits * (i + 1);
      return is_signed ? static_cast<int32_t>(word) >> (32 - bits) : word >> (32 - bits);
    };
    for (int i = 0; i < count; ++i)
      sum += field(a, i, 32 / count, a_signed) * field(b, i, 8, b_signed);
    return sum;
  };
  d.MapOneByOne(d.Result(0, kB32), dot, d.Source(1, a),
                d.ShiftDown(d.Temporary(), d.Source(2, b), 16 * half), d.Source(3, kB32),
                d.Constant(d.name() == "dp2a" ? 2 : 4), d.Constant(a.is_signed()),
                d.Constant(b.is_signed()));
}

}  // namespace

Row ComparisonResult(Decoder& d, std::optional<Type> set_type) {
  const bool plain = !set_type && d.operand_count() == 3 && d.operand(0).kind != Operand::kPair;
  return plain ? d.Result(0, kPred) : d.Temporary();
}

void FinishComparison(Decoder& d, Row holds, std::optional<Type> set_type, Row second) {
  static constexpr std::string_view kNames[] = {"and", "or", "xor"};
  const int logic = d.TakeOneOf({"and", "or", "xor"});
  const Row other = logic >= 0 ? d.Move(d.Temporary(), d.Source(3, kPred), 32) : kZero;
  const std::string_view name = logic >= 0 ? kNames[logic] : "or";
  if (!set_type) {
    const auto [p, q] = d.ResultPair(0, kPred);
    if (q != kNoRow && second == kNoRow) {
      second = Logic(d, "xor", d.Temporary(), holds, d.Constant(~0u));
    }
    if (q != kNoRow) Logic(d, name, q, second, other);
    if (p != holds) Logic(d, name, p, holds, other);
    return;
  }
  const Type element = set_type->element();
  d.Require(set_type->bits == 32 || (set_type->bits == 16 && second == kNoRow));
  d.Require(!set_type->paired || second != kNoRow);
  const uint32_t one = element == kF32    ? 0x3F800000
                       : element == kF16  ? 0x3C00
                       : element == kBf16 ? 0x3F80
                                          : ~0u;
  auto value = [&](Row row) {
    return Logic(d, "and", row, Logic(d, name, row, row, other), d.Constant(one));
  };
  if (second == kNoRow) {
    d.Move(d.Result(0, *set_type), value(holds), 32);
  } else {
    d.Pack(d.Result(0, *set_type), value(holds), value(second), 16);
  }
}

std::span<const Opcode> IntegerOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"add", AddOrSubtract}, {"addc", AddOrSubtract},
      {"sub", AddOrSubtract}, {"subc", AddOrSubtract},
      {"mul", Multiply},      {"mad", Multiply},
      {"madc", Multiply},     {"mul24", Multiply},
      {"mad24", Multiply},    {"div", Divide},
      {"rem", Divide},        {"min", MinOrMax},
      {"max", MinOrMax},      {"neg", Negate},
      {"abs", Abs},           {"sad", SumOfAbsoluteDifference},
      {"setp", Compare},      {"set", Compare},
      {"and", Bitwise},       {"or", Bitwise},
      {"xor", Bitwise},       {"not", Bitwise},
      {"lop3", Lop3},         {"shl", ShiftLeft},
      {"shr", ShiftRight},    {"shf", FunnelShift},
      {"popc", CountBits},    {"clz", CountBits},
      {"brev", CountBits},    {"bfind", FindBit},
      {"bfe", ExtractField},  {"bfi", InsertField},
      {"bmsk", MaskOrExtend}, {"szext", MaskOrExtend},
      {"prmt", Permute},      {"dp4a", DotProduct},
      {"dp2a", DotProduct},
  };
  return kOpcodes;
}

}  // namespace hlocc::sim
