// The checks of StableHLO's self-checking programs, as ops and as custom calls. Each compares what
// a program got with what it wants, and ends the run if they differ.
#include "lib/ir/custom_call.h"
#include "lib/stablehlo/ops.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

// Where a check does not say. The custom calls have always been looser than the ops.
constexpr double kToleranceOfOp = 1e-4, kToleranceOfCall = 1e-3;
constexpr int64_t kUlpsOfOp = 1, kUlpsOfCall = 3;

bool IsCall(const Site& site) { return site.op().name == "stablehlo.custom_call"; }

Expr IsNan(Expr x) { return x.Compare(Direction::kNe, x); }
Expr Equal(Expr x, Expr y) { return x.Compare(Direction::kEq, y); }

// A complex number agrees if both parts do.
Operands Check(Site& site, absl::FunctionRef<Expr(Expr got, Expr want)> agree) {
  if (const Attr* value = site.Find("value")) site.operands.push_back(site.Dense(*value));
  site.ExpectOperands(2);
  if (site.Array(0)->shape() != site.Array(1)->shape())
    site.Fail("compares {} with {}", site.Array(0)->shape(), site.Array(1)->shape());
  const Expr got = site.Formula(site.Array(0)), want = site.Formula(site.Array(1));
  const Expr holds = IsComplex(got->type()) ? agree(got.Apply(kReal), want.Apply(kReal)) &
                                                  agree(got.Apply(kImag), want.Apply(kImag))
                                            : agree(got, want);
  Assert(
      site, holds,
      Format("{} does not hold", IsCall(site) ? site.String("call_target_name") : site.op().name));
  return {};
}

Operands ExpectEq(Site& site) { return Check(site, Equal); }

Operands ExpectAlmostEq(Site& site) {
  const Attr* given = site.Find("tolerance");
  const double tolerance = given != nullptr ? site.RealOf(*given)
                           : IsCall(site)   ? kToleranceOfCall
                                            : kToleranceOfOp;
  return Check(site, [&](Expr narrow_got, Expr narrow_want) {
    const Expr got = narrow_got.As(ElementType::kF64), want = narrow_want.As(ElementType::kF64);
    return Equal(got, want) | (IsNan(got) & IsNan(want)) |
           (got.Real(tolerance) >= (got - want).Apply(kAbs));
  });
}

Operands ExpectClose(Site& site) {
  const int64_t most = site.Int("max_ulp_difference", IsCall(site) ? kUlpsOfCall : kUlpsOfOp);
  const int64_t least = site.Int("min_ulp_difference", 0);
  return Check(site, [&](Expr got, Expr want) {
    const int bits = BitWidth(got->type());
    if (!IsFloat(got->type()) || bits < 8 || got->type() == ElementType::kF8E8M0FNU)
      site.Unsupported("cannot count the units in the last place of {}", got->type());
    // Floats in order, with both zeros in the middle of the range.
    const auto position = [&](Expr x) {
      const Expr word = x.BitsAs(IntegerType(bits, false)).As(ElementType::kU64);
      const Expr magnitude = word & static_cast<int64_t>(~uint64_t{0} >> (65 - bits));
      const Expr middle = word.Int(INT64_MIN);
      return Equal(word, magnitude).Select(middle + magnitude, middle - magnitude);
    };
    const Expr a = position(got), b = position(want);
    const Expr are_same = Equal(got, want) | (IsNan(got) & IsNan(want));
    const Expr are_finite = got.Apply(kIsFinite) & want.Apply(kIsFinite);
    const Expr distance =
        are_same.Select(a.Int(0), are_finite.Select(a.Max(b) - a.Min(b), a.Int(-1)));
    return (distance >= least) & (a.Int(most) >= distance);
  });
}

constexpr OpRule kRules[] = {
    {"check.expect_almost_eq", ExpectAlmostEq}, {"check.expect_almost_eq_const", ExpectAlmostEq},
    {"check.expect_close", ExpectClose},        {"check.expect_eq", ExpectEq},
    {"check.expect_eq_const", ExpectEq},
};

}  // namespace

std::span<const OpRule> CheckOps() { return kRules; }

void Assert(Site& site, Instruction* holds, std::string_view message) {
  Instruction* all =
      site.Emit(kReduce, {holds, site.Constant(Literal::FromInt(ElementType::kPred, 1))},
                {attr::kDimensions(Iota(holds->rank())),
                 attr::kToApply(site.builder().Reducer(kAnd, ElementType::kPred))});
  const std::string text = Format("{} at {}", message, SourceLineOf(*all));
  Importer& importer = site.importer();
  Computation* pass =
      importer.Define("holds", site.op().location, [&] { return site.Parameter(0, Shape()); });
  Computation* fail = importer.Define("fails", site.op().location, [&] {
    site.Parameter(0, Shape());
    return site.Emit(kCustomCall, {},
                     {attr::kCustomCallTarget(kFailureTarget), attr::kCustomCallHasSideEffect(true),
                      attr::kBackendConfig(text)});
  });
  Instruction* nothing = site.Tuple({});
  site.Emit(kConditional, {all, nothing, nothing},
            {attr::kTrueComputation(pass), attr::kFalseComputation(fail)});
}

}  // namespace hlocc::stablehlo
