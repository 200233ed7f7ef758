// The elementwise ops that HLO lacks, which are nearly all CHLO's.
#include <cmath>

#include "lib/ir/custom_call.h"
#include "lib/stablehlo/ops.h"
#include "lib/stablehlo/special_functions.h"
#include "lib/text/base_two.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;
constexpr ElementType kF32 = ElementType::kF32, kF64 = ElementType::kF64;

// The operands, which must be `count` arrays of floats of one shape.
Exprs Floats(Site& site, size_t count) {
  site.ExpectOperands(count);
  Exprs operands;
  for (size_t i = 0; i < count; ++i) {
    if (!IsFloat(site.Array(i)->type()) || site.Array(i)->shape() != site.Array(0)->shape())
      site.Fail("takes floating-point arrays of one shape, not {}",
                Shape::Tuple(ShapesOf(site.operands)));
    operands.push_back(site.Formula(site.Array(i)));
  }
  return operands;
}

Expr Equal(Expr x, Expr y) { return x.Compare(Direction::kEq, y); }

template <Expr (*Function)(Expr)>
Operands InF32OrF64(Site& site) {
  const Expr x = Floats(site, 1)[0];
  return {Function(x.As(x->type() == kF64 ? kF64 : kF32)).As(x->type())};
}

Expr BuiltIn(Site& site, const char* target, Expr x) {
  return site.Formula(site.Emit(kCustomCall, {x}, {attr::kCustomCallTarget(target)}, x->shape()));
}

Operands LogGamma(Site& site) { return {BuiltIn(site, kLogGammaTarget, Floats(site, 1)[0])}; }
Operands Digamma(Site& site) { return {BuiltIn(site, kDigammaTarget, Floats(site, 1)[0])}; }

Operands HurwitzZeta(Site& site) {
  const Exprs in = Floats(site, 2);
  return {Zeta(in[0].As(kF64), in[1].As(kF64)).As(in[0]->type())};
}

// (-1)^(n + 1) n! zeta(n + 1, x)
Operands Polygamma(Site& site) {
  const Exprs in = Floats(site, 2);
  const Expr n = in[0].As(kF64), x = in[1].As(kF64);
  const Expr factorial = BuiltIn(site, kLogGammaTarget, n + 1).Apply(kExponential);
  const Expr higher = ((n % 2) * 2 - 1) * factorial * Zeta(n + 1, x);
  const Expr value = Equal(n, n.Int(0)).Select(BuiltIn(site, kDigammaTarget, x), higher);
  return {(Equal(n, n.Apply(kFloor)) & (n >= 0)).Select(value, n.Real(NAN)).As(in[0]->type())};
}

// Neighbouring floats of one sign have neighbouring bits.
Operands NextAfter(Site& site) {
  const Exprs in = Floats(site, 2);
  const Expr x = in[0], y = in[1];
  const int width = BitWidth(x->type());
  if (GetTypeInfo(x->type()).format.non_finite != NonFinite::kIeee)
    site.Unsupported("is not supported on {}", x->type());
  const ElementType word = IntegerType(width, /*is_signed=*/false);
  const Expr bits = x.BitsAs(word);
  const Expr grows = Equal(x < y, x >= 0);
  const Expr smallest = (y.BitsAs(word) >> (width - 1) << (width - 1)) | 1;
  const Expr next = Equal(x, x.Int(0)).Select(smallest, grows.Select(bits + 1, bits - 1));
  const Expr are_ordered = Equal(x, x) & Equal(y, y);
  return {are_ordered.Select(Equal(x, y).Select(y, next.BitsAs(x->type())), x.Real(NAN))};
}

// atan(z) = -i atanh(i z)
Operands Atan(Site& site) {
  if (!IsComplex(site.Array(0)->type())) {
    const Expr x = Floats(site, 1)[0];
    return {x.Apply(kAtan2, {x.Int(1)})};
  }
  const Expr z = site.Formula(site.Array(0));
  const Expr w = z.Apply(kImag).Apply(kNegate).Apply(kComplex, {z.Apply(kReal)}).Apply(kAtanh);
  return {w.Apply(kImag).Apply(kComplex, {w.Apply(kReal).Apply(kNegate)})};
}

Operands Conj(Site& site) {
  const Expr z = site.Formula(site.Array(0));
  return {IsComplex(z->type()) ? z.Apply(kReal).Apply(kComplex, {z.Apply(kImag).Apply(kNegate)})
                               : z};
}

// As a product of a sum and a difference, the real part neither cancels nor overflows early.
Operands Square(Site& site) {
  const Expr z = site.Formula(site.Array(0));
  if (!IsComplex(z->type())) return {z * z};
  const Expr a = z.Apply(kReal), b = z.Apply(kImag);
  const Expr cancels = a.Apply(kIsFinite) & Equal(a.Apply(kAbs), b.Apply(kAbs));
  return {cancels.Select(a.Int(0), (a - b) * (a + b)).Apply(kComplex, {a * b * 2})};
}

template <int kSign>
Operands IsInfinite(Site& site) {
  const Expr given = Floats(site, 1)[0];
  const Expr x = given.As(given->type() == kF64 ? kF64 : kF32);  // Some floats have no infinity.
  return {Equal(kSign == 0 ? x.Apply(kAbs) : x, x.Real(kSign < 0 ? -HUGE_VAL : HUGE_VAL))};
}

// The natural function has the same operand and attribute, and is left unused.
Operands InBaseTwo(Site& site, std::string_view natural) {
  Importer& importer = site.importer();
  auto last = ValueOrRefuse(ToBaseTwo(*importer.computation(), *EmitRenamed(site, natural)));
  return {importer.Append(std::move(last), "convert")};
}

Operands ConstantLike(Site& site) {
  const Attr& given = site.Get("value");
  const Expr value = site.Formula(site.Constant(
      given.kind == Attr::kInteger
          ? Literal::FromInt(given.text == "ui64" ? ElementType::kU64 : ElementType::kS64,
                             given.integer)
          : Literal::FromDouble(kF64, site.RealOf(given))));
  if (!site.Declared().is_array()) site.Fail("gives an array");
  return {value.As(site.Declared().type()).Broadcast(site.Array(0)->dims())};
}

constexpr OpRule kRules[] = {
    {"chlo.atan", Atan},
    {"chlo.bessel_i1e", InF32OrF64<BesselI1e>},
    {"chlo.conj", Conj},
    {"chlo.constant_like", ConstantLike},
    {"chlo.digamma", Digamma},
    {"chlo.erf_inv", InF32OrF64<ErfInv>},
    {"chlo.erfc", InF32OrF64<Erfc>},
    {"chlo.is_inf", IsInfinite<0>},
    {"chlo.is_neg_inf", IsInfinite<-1>},
    {"chlo.is_pos_inf", IsInfinite<1>},
    {"chlo.lgamma", LogGamma},
    {"chlo.next_after", NextAfter},
    {"chlo.polygamma", Polygamma},
    {"chlo.square", Square},
    {"chlo.zeta", HurwitzZeta},
    {"stablehlo.exp2", [](Site& site) { return InBaseTwo(site, "stablehlo.exponential"); }},
    {"stablehlo.log2", [](Site& site) { return InBaseTwo(site, "stablehlo.log"); }},
};

}  // namespace

std::span<const OpRule> ChloOps() { return kRules; }

}  // namespace hlocc::stablehlo
