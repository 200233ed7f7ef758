// The algebraic simplifier applies local rules, which algsimp_*.cc hold by family. They lead
// towards one canonical form, with short chains of data movement and arithmetic on the smallest
// arrays that will do, so that later passes and the back ends have few cases to know.

#include "passes/simplify/optimization.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

const RuleSet* NewRuleSet(FpMode fp) {
  // Empty arrays go first, so that no other rule meets an empty result.
  return new RuleSet({EmptyArrayRules(), ArithmeticRules(), ConversionRules(), ShapeRules(),
                      SliceRules(), IndexingRules(), UpdateRules(), ReductionRules(), WindowRules(),
                      ProductRules(), fp == FpMode::kStrict ? Rules{} : RegroupingRules(),
                      UnitDimRules(), fp == FpMode::kFast ? FastMathRules() : Rules{}});
}

template <FpMode Mode>
const RuleSet& RulesFor() {
  static const RuleSet* const rules = NewRuleSet(Mode);
  return *rules;
}

}  // namespace

absl::StatusOr<bool> SimplifyAlgebra(Module& module, const CompileOptions& options) {
  using enum FpMode;
  if (options.fp == kStrict) return RulesFor<kStrict>().Apply(module);
  return (options.fp == kFast ? RulesFor<kFast>() : RulesFor<kDefault>()).Apply(module);
}

}  // namespace hlocc
