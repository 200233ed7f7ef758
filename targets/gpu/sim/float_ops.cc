// Float arithmetic. Each operation is written for float and double. Around it, steps of their own
// split pairs, flush denormals, widen halves, saturate and narrow again.
//
// The approximate instructions give the host's result, which is within the error that PTX allows
// but not bit for bit what a card gives.
#include <algorithm>
#include <array>
#include <cmath>

#include "targets/gpu/sim/decoder.h"
#include "targets/gpu/sim/floats.h"

namespace hlocc::sim {
namespace {

using Sources = std::array<Row, 3>;

template <typename Emit>
void ByPrecision(Type type, Emit emit) {
  if (type.element() == kF64) return emit(0.0);
  emit(0.0f);
}

// `bf16_architecture` is the first that has the instruction for bf16, or 0 if there are no halves.
Type TakeFloat(Decoder& d, int bf16_architecture) {
  const Type type = d.TakeType(), element = type.element();
  d.Require(element == kF32 || element == kF64 ||
            (bf16_architecture != 0 && (element == kF16 || element == kBf16)));
  if (element == kBf16) d.RequireArchitecture(bf16_architecture);
  if (element == kF32 && type.paired) d.RequireArchitecture(100);
  return type;
}

// One half of an operand, or all of it, as a float or a double.
Row Unpacked(Decoder& d, int index, Type type, int half, bool flush) {
  const Type element = type.element();
  Row row = d.Source(index, type);
  if (half == 1) row = d.ShiftDown(d.Temporary(), row, element.bits);
  if (flush) row = Flush(d, d.Temporary(), row, element);
  return element.bits == 16 ? Widen(d, d.Temporary(), row, element) : row;
}

// The type of all sources but the last: a half in such as `fma.rn.f32.f16`.
Type TakeLeadingType(Decoder& d, Type type) {
  const bool adds = d.name() == "add" || d.name() == "sub" || d.name() == "fma";
  const int half = adds && type == kF32 ? d.TakeOneOf({"f16", "bf16"}) : -1;
  if (half < 0) return type;
  d.RequireArchitecture(100);
  return half == 0 ? kF16 : kBf16;
}

// `emit(result, sources)` emits the operation itself.
template <typename Emit>
void Elementwise(Decoder& d, Type type, int arity, Emit emit) {
  const Type element = type.element(), leading = TakeLeadingType(d, type);
  const bool flush = d.Take("ftz"), saturate = d.Take("sat"), relu = d.Take("relu");
  if (relu) d.RequireArchitecture(80);
  d.Require((!relu || element.bits == 16) && (!saturate || element != kF64));
  const Row result = d.Result(0, type);
  Row halves[2] = {result};
  for (int half = 0; half <= type.paired; ++half) {
    Sources sources = {};
    for (int i = 1; i <= arity; ++i) {
      sources[i - 1] = Unpacked(d, i, i < arity ? leading : type, half, flush);
    }
    const Row row = halves[half] = type.paired ? d.Temporary() : result;
    emit(row, sources);
    if (saturate) Saturate(d, row, row, kF32);
    if (relu) Relu(d, row, row);
    if (element.bits == 16) Narrow(d, row, row, element, kNearestEven);
    if (flush) Flush(d, row, row, element);
  }
  if (type.paired) d.Pack(result, halves[0], halves[1], element.bits);
}

Rounding RoundingFor(Decoder& d, Type type, bool required) {
  const std::optional<Rounding> rounding = TakeRounding(d);
  d.Require(rounding || !required);
  d.Require(type.element().bits > 16 || rounding.value_or(kNearestEven) == kNearestEven);
  return rounding.value_or(kNearestEven);
}

// A float has over twice the digits of a half, so rounding to it first does no harm.
void Arithmetic(Decoder& d) {
  const Type type = TakeFloat(d, 90);
  const Rounding rounding = RoundingFor(d, type, /*required=*/false);
  Elementwise(d, type, 2, [&](Row result, Sources s) {
    ByPrecision(type, [&]<typename T>(T) {
      if (d.name() == "add") d.Map(result, [](T a, T b) { return Canonical(a + b); }, s[0], s[1]);
      if (d.name() == "sub") d.Map(result, [](T a, T b) { return Canonical(a - b); }, s[0], s[1]);
      if (d.name() == "mul") d.Map(result, [](T a, T b) { return Canonical(a * b); }, s[0], s[1]);
    });
    SetRounding(d, rounding);
  });
}

void MultiplyAdd(Decoder& d) {
  const Type type = TakeFloat(d, 80);
  const Rounding rounding = RoundingFor(d, type, /*required=*/true);
  Elementwise(d, type, 3, [&](Row result, Sources s) {
    if (type.element().bits == 16) {
      auto to_odd = [](float a, float b, float c) {
        const double product = double{a} * b, sum = product + c, share = sum - product;
        return RoundToOdd(sum, (product - (sum - share)) + (c - share));
      };
      d.MapOneByOne(result, to_odd, s[0], s[1], s[2]);
      return;
    }
    ByPrecision(type, [&]<typename T>(T) {
      d.Map(result, [](T a, T b, T c) { return Canonical(std::fma(a, b, c)); }, s[0], s[1], s[2]);
    });
    SetRounding(d, rounding);
  });
}

void Divide(Decoder& d) {
  const Type type = TakeFloat(d, 0);
  const int inexact = type == kF32 ? d.TakeOneOf({"approx", "full"}) : -1;
  const Rounding rounding = inexact < 0 ? RoundingFor(d, type, /*required=*/true) : kNearestEven;
  Elementwise(d, type, 2, [&](Row result, Sources s) {
    if (inexact == 0) {
      auto by_reciprocal = [](float a, float b) {
        return Canonical(std::fabs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b);
      };
      d.Map(result, by_reciprocal, s[0], s[1]);
      return;
    }
    ByPrecision(type, [&]<typename T>(T) {
      d.Map(result, [](T a, T b) { return Canonical(a / b); }, s[0], s[1]);
    });
    SetRounding(d, rounding);
  });
}

// rcp, sqrt and rsqrt.
void RootOrReciprocal(Decoder& d) {
  const Type type = TakeFloat(d, 0);
  const bool approximate = d.Take("approx");
  d.Require(approximate || d.name() != "rsqrt");
  const Rounding rounding = approximate ? kNearestEven : RoundingFor(d, type, /*required=*/true);
  // These see and give only the upper word of a double.
  const bool coarse = approximate && d.statement().opcode.ends_with("ftz.f64");
  Elementwise(d, type, 1, [&](Row result, Sources s) {
    if (coarse) s[0] = d.Pack(d.Temporary(), kZero, s[0] + 1, 32);
    ByPrecision(type, [&]<typename T>(T) {
      if (d.name() == "rcp") d.Map(result, [](T a) { return Canonical(1 / a); }, s[0]);
      if (d.name() == "sqrt") d.Map(result, [](T a) { return Canonical(std::sqrt(a)); }, s[0]);
      if (d.name() != "rsqrt") return;
      d.Map(result, [](T a) { return Canonical(static_cast<T>(1 / std::sqrt(double{a}))); }, s[0]);
    });
    SetRounding(d, rounding);
    if (coarse) d.Move(result, kZero, 32);
  });
}

template <float (*kFunction)(float), int kBf16Architecture = 0>
void Approximate(Decoder& d) {
  const Type type = TakeFloat(d, kBf16Architecture);
  d.Require(d.Take("approx") && type != kF64);
  Elementwise(d, type, 1, [&](Row result, Sources s) {
    d.MapOneByOne(result, [](float a) { return Canonical(kFunction(a)); }, s[0]);
  });
}

void MinOrMax(Decoder& d) {
  const Type type = TakeFloat(d, 80);
  const bool keep_nan = type != kF64 && d.Take("NaN");
  if (keep_nan || type.element() == kF16) d.RequireArchitecture(80);
  const int arity = type == kF32 && d.operand_count() == 4 ? 3 : 2;
  if (arity == 3) d.RequireArchitecture(100);
  const Row max = d.Constant(d.name() == "max"), nan = d.Constant(keep_nan);
  Elementwise(d, type, arity, [&](Row result, Sources s) {
    ByPrecision(type, [&]<typename T>(T) {
      auto pick = [](T a, T b, bool max, bool keep_nan) {
        const bool less = (a < b) | ((a == b) & std::signbit(a));  // -0 is less than +0.
        return Canonical(std::isnan(a)   ? (keep_nan ? a : b)
                         : std::isnan(b) ? (keep_nan ? b : a)
                         : less != max   ? a
                                         : b);
      };
      if (arity == 3) s[1] = d.Map(d.Temporary(), pick, s[1], s[2], max, nan);
      d.Map(result, pick, s[0], s[1], max, nan);
    });
  });
}

// These are arithmetic, and do not give a NaN the sign that IEEE 754 asks for.
void AbsOrNegate(Decoder& d) {
  const Type type = TakeFloat(d, 80);
  Elementwise(d, type, 1, [&](Row result, Sources s) {
    ByPrecision(type, [&]<typename T>(T) {
      auto abs = [](T a) { return std::isnan(a) ? Canonical(a) : std::fabs(a); };
      auto neg = [](T a) { return std::isnan(a) ? Canonical(a) : -a; };
      d.name() == "abs" ? d.Map(result, abs, s[0]) : d.Map(result, neg, s[0]);
    });
  });
}

void CopySign(Decoder& d) {
  const Type type = TakeFloat(d, 0);
  Elementwise(d, type, 2, [&](Row result, Sources s) {
    ByPrecision(type, [&]<typename T>(T) {
      d.Map(result, [](T sign, T magnitude) { return std::copysign(magnitude, sign); }, s[0], s[1]);
    });
  });
}

void Test(Decoder& d) {
  enum { kZeroValue = 1, kDenormal = 2, kNormal = 4, kInfinite = 8, kNan = 16 };
  static constexpr int kClasses[] = {kZeroValue | kDenormal | kNormal,
                                     kInfinite,
                                     ~kNan,
                                     kNan,
                                     kZeroValue | kNormal,
                                     kDenormal};  // Zero counts as normal.
  const int test =
      d.TakeOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = TakeFloat(d, 0);
  d.Require(test >= 0 && !type.paired);
  ByPrecision(type, [&]<typename T>(T) {
    auto is_among = [](T a, int32_t classes) -> bool {
      return classes & (std::isnan(a)      ? kNan
                        : std::isinf(a)    ? kInfinite
                        : a == 0           ? kZeroValue
                        : std::isnormal(a) ? kNormal
                                           : kDenormal);
    };
    d.MapOneByOne(d.Result(0, kPred), is_among, d.Source(1, type), d.Constant(kClasses[test]));
  });
}

// A relation is the set of outcomes in which it holds: its place in the list, plus one, has a bit
// for each of less, equal, greater and unordered.
void Compare(Decoder& d) {
  const int outcomes = 1 + d.TakeOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                                        "equ", "leu", "gtu", "neu", "geu"});
  const std::optional<Type> set_type =
      d.name() == "set" ? std::optional(d.TakeType()) : std::nullopt;
  const Type type = TakeFloat(d, 90);
  const bool flush = d.Take("ftz");
  d.Require(outcomes > 0);
  const Row holds[] = {ComparisonResult(d, set_type), type.paired ? d.Temporary() : kNoRow};
  for (int half = 0; half <= type.paired; ++half) {
    const Row a = Unpacked(d, 1, type, half, flush), b = Unpacked(d, 2, type, half, flush);
    ByPrecision(type, [&]<typename T>(T) {
      auto compare = [](T a, T b, int32_t outcomes) -> bool {
        return outcomes & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
      };
      d.Map(holds[half], compare, a, b, d.Constant(outcomes));
    });
  }
  FinishComparison(d, holds[0], set_type, holds[1]);
}

}  // namespace

std::span<const Opcode> FloatOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"add", Arithmetic},
      {"sub", Arithmetic},
      {"mul", Arithmetic},
      {"fma", MultiplyAdd},
      {"mad", MultiplyAdd},
      {"div", Divide},
      {"rcp", RootOrReciprocal},
      {"sqrt", RootOrReciprocal},
      {"rsqrt", RootOrReciprocal},
      {"sin", Approximate<sinf>},
      {"cos", Approximate<cosf>},
      {"lg2", Approximate<log2f>},
      {"ex2", Approximate<exp2f, 90>},
      {"tanh", Approximate<tanhf, 90>},
      {"min", MinOrMax},
      {"max", MinOrMax},
      {"abs", AbsOrNegate},
      {"neg", AbsOrNegate},
      {"copysign", CopySign},
      {"testp", Test},
      {"setp", Compare},
      {"set", Compare},
  };
  return kOpcodes;
}

}  // namespace hlocc::sim
