// Arithmetic on complex numbers, as vector formulas on the two parts.
#include <cmath>

#include "targets/codegen/arithmetic/elementwise_ops.h"

namespace hlocc::lanes {
namespace {

// Nothing is fused, so that z * conj(z) is real and z * w equals w * z.
Lanes Multiply(Lanes z, Lanes w) {
  const Lanes a = Real(z), b = Imag(z), c = Real(w), d = Imag(w);
  const Lanes real = a * c - b * d;
  return MakeComplex(real, a * d + b * c);
}

Lanes ScaleOf(Lanes z) { return ByRange(z, 0x1p-2, std::ldexp(1, RangeOf(z).lift), 1); }
Lanes InverseScaleOf(Lanes z) { return ByRange(z, 0x1p2, std::ldexp(1, -RangeOf(z).lift), 1); }

// Smith's method, which does not square the divisor, and then C's limits where that gives NaN.
Lanes Divide(std::span<const Lanes> z) {
  const Lanes top = ScaleIntoRange(z[0]), bottom = ScaleIntoRange(z[1]);
  const Lanes a = Real(top), b = Imag(top), c = Real(bottom), d = Imag(bottom);
  const Lanes undo = ScaleOf(z[1]) * InverseScaleOf(z[0]);
  const Lanes steep = Abs(c) < Abs(d);
  const Lanes large = Select(steep, d, c);
  const Lanes small = Select(steep, c, d);
  const Lanes ratio = small / large;
  const Lanes denominator = large + small * ratio;
  const Lanes real = Select(steep, a * ratio + b, a + b * ratio) / denominator * undo;
  const Lanes imag = Select(steep, b * ratio - a, b - a * ratio) / denominator * undo;

  auto finite = [](Lanes x, Lanes y) { return (Abs(x) < HUGE_VAL) & (Abs(y) < HUGE_VAL); };
  auto direction = [](Lanes x) { return CopySign(Select(IsInfinite(x), Term(1).Like(x), 0), x); };
  // The quotient's direction, times `size`.
  auto limit = [&](Lanes p, Lanes q, Lanes r, Lanes s, double size) {
    return MapParts(Multiply(MakeComplex(p, q), MakeComplex(r, -s)),
                    [&](Lanes part) { return part * size; });
  };
  const Lanes undefined = IsNan(real) & IsNan(imag);
  Lanes result = MakeComplex(real, imag);
  result = SelectComplex(undefined & (IsInfinite(c) | IsInfinite(d)) & finite(a, b),
                         limit(a, b, direction(c), direction(d), 0), result);
  result = SelectComplex(undefined & (IsInfinite(a) | IsInfinite(b)) & finite(c, d),
                         limit(direction(a), direction(b), c, d, HUGE_VAL), result);
  const Lanes infinity = CopySign(HUGE_VAL, c);
  return SelectComplex(IsZero(z[1]), MapParts(z[0], [&](Lanes part) { return part * infinity; }),
                       result);
}

Lanes Quotient(Lanes z, Lanes w) { return Outline("divide", {{z, w}}, Divide); }

// The top two bits of the larger exponent pick a power of two that keeps the squares in range.
Lanes Magnitude(Lanes z) {
  const Lanes a = Real(z), b = Imag(z);
  const int bits = a.bits();
  const int64_t top = int64_t{3} << (bits - 3);
  const Lanes range = FromBits(Bits(a) & top);
  const Lanes up = Bits(AtLeast(range, FromBits(Bits(b) & top))) | int64_t{1} << (bits - 4);
  const Lanes down = FromBits((Bits(Term(1).Like(a)) << 1) - up);
  const Lanes x = a * down, y = b * down;
  const Lanes size = Sqrt(MulAdd(x, x, y * y)) * FromBits(up);
  return Select(IsInfinite(a) | IsInfinite(b), HUGE_VAL, size);
}

Lanes Part(Lanes z, unsigned index) {
  // Looks through MakeComplex, so that a chain of ops builds no structs for LLVM to take apart.
  llvm::Value* pair = z.value();
  while (auto* insert = llvm::dyn_cast<llvm::InsertValueInst>(pair)) {
    if (insert->getIndices()[0] == index) return z.With(insert->getInsertedValueOperand());
    pair = insert->getAggregateOperand();
  }
  return z.With(z.b().CreateExtractValue(z.value(), index));
}

}  // namespace

Lanes MakeComplex(Lanes real, Lanes imag) {
  llvm::IRBuilder<>& b = real.b();
  llvm::Value* pair = llvm::PoisonValue::get(llvm::StructType::get(real.type(), imag.type()));
  return real.With(
      b.CreateInsertValue(b.CreateInsertValue(pair, real.value(), 0), imag.value(), 1));
}

Lanes Real(Lanes z) { return Part(z, 0); }
Lanes Imag(Lanes z) { return Part(z, 1); }

Lanes IsZero(Lanes z) { return Equal(Real(z), 0) & Equal(Imag(z), 0); }

Lanes MapParts(Lanes z, absl::FunctionRef<Lanes(Lanes)> function) {
  const Lanes real = function(Real(z));
  return MakeComplex(real, function(Imag(z)));
}

Lanes SelectComplex(Lanes condition, Lanes if_true, Lanes if_false) {
  const Lanes real = Select(condition, Real(if_true), Real(if_false));
  return MakeComplex(real, Select(condition, Imag(if_true), Imag(if_false)));
}

Range RangeOf(Lanes z) { return Real(z).bits() == 64 ? Range{1000, 108, 100} : Range{100, 50, 50}; }

Lanes ByRange(Lanes z, double large, double small, double other) {
  const Lanes size = AtLeast(Abs(Real(z)), Abs(Imag(z)));
  const double extreme = std::ldexp(1, RangeOf(z).extreme);
  const Lanes unless_large = Select(size < 1 / extreme, Term(small).Like(size), other);
  return Select(size > extreme, large, unless_large);
}

Lanes ScaleIntoRange(Lanes z) {
  const Lanes scale = ScaleOf(z);
  return MapParts(z, [&](Lanes part) { return part * scale; });
}

Lanes ComplexLess(Lanes z, Lanes w) {
  return (Real(z) < Real(w)) | (Equal(Real(z), Real(w)) & (Imag(z) < Imag(w)));
}

Lanes EmitComplexOp(Opcode opcode, std::span<const Lanes> z) {
  switch (opcode) {
    case Opcode::kReal:
      return Real(z[0]);
    case Opcode::kImag:
      return Imag(z[0]);
    case Opcode::kAbs:
      return Magnitude(z[0]);
    case Opcode::kNegate:
      return MapParts(z[0], [](Lanes part) { return -part; });
    case Opcode::kSign: {
      const Lanes scaled = ScaleIntoRange(z[0]);
      const Lanes size = Magnitude(scaled);
      return MapParts(scaled,
                      [&](Lanes part) { return Select(Equal(size, 0), part, part / size); });
    }
    case Opcode::kAdd:
      return MakeComplex(Real(z[0]) + Real(z[1]), Imag(z[0]) + Imag(z[1]));
    case Opcode::kSubtract:
      return MakeComplex(Real(z[0]) - Real(z[1]), Imag(z[0]) - Imag(z[1]));
    case Opcode::kMultiply:
      return Multiply(z[0], z[1]);
    case Opcode::kDivide:
      return Quotient(z[0], z[1]);
    case Opcode::kMaximum:
    case Opcode::kMinimum: {
      auto has_nan = [](Lanes w) { return IsNan(Real(w)) | IsNan(Imag(w)); };
      const Lanes beats =
          opcode == Opcode::kMaximum ? ComplexLess(z[0], z[1]) : ComplexLess(z[1], z[0]);
      return SelectComplex((beats | has_nan(z[1])) & ~has_nan(z[0]), z[1], z[0]);
    }
    default:
      return EmitComplexFunction(opcode, z);
  }
}

}  // namespace hlocc::lanes
