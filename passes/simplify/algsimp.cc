// The algebraic simplifier applies local rules, which algsimp_*.cc hold by family. They lead
// towards one canonical form, with short chains of data movement and arithmetic on the smallest
// arrays that will do, so that later passes and the back ends have few cases to know.

#include "passes/simplify/optimization.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

const RuleSet* NewRuleSet(const Rules& more) {
  // Empty arrays go first, so that no other rule meets an empty result.
  return new RuleSet({EmptyArrayRules(), ArithmeticRules(), ConversionRules(), ShapeRules(),
                      SliceRules(), IndexingRules(), UpdateRules(), ReductionRules(), WindowRules(),
                      ProductRules(), UnitDimRules(), more});
}

}  // namespace

absl::StatusOr<bool> SimplifyAlgebra(Module& module, const CompileOptions& options) {
  if (options.fp == FpMode::kFast) {
    static const RuleSet* const fast = NewRuleSet(FastMathRules());
    return fast->Apply(module);
  }
  static const RuleSet* const exact = NewRuleSet({});
  return exact->Apply(module);
}

}  // namespace hlocc
