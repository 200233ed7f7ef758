// Many quantized networks are exported as float networks that dequantize both operands of each
// product. Every term of a sum then shares the two scales, so they may be applied to the sum. What
// is left is a sum of integers, which s32 holds exactly if it cannot overflow:
//
//   dot((f32(x) - z) * s, f32(w) * t)  ->  f32(dot(s32(x) - z, s32(w))) * (s * t)
//
// That changes only roundings if the scales are positive and nothing overflows, which constants
// show. With other scales, 0 * inf could hide in a sum or a zero change its sign, so those need
// --fp=fast. Narrow floats are left alone, since they round each dequantized value visibly.

#include <cfloat>

#include "lib/analysis/integer_ranges.h"
#include "lib/analysis/reducer.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/passes/moved_constants.h"
#include "targets/cpu/passes/shared_values.h"

namespace hlocc {
namespace {

constexpr Interval kExactInFloat = {-(1 << FLT_MANT_DIG), 1 << FLT_MANT_DIG};
// Two scales and a sum of 31 bits stay far from the ends of f32.
constexpr double kLeastScale = 0x1p-45;
constexpr double kMostScale = 0x1p45;

bool IsFloatProduct(const Instruction* inst) {
  return (inst->Is(Opcode::kDot) || inst->Is(Opcode::kConvolution)) && IsFloat(inst->type()) &&
         !IsNarrowFloat(inst->type()) && !inst->Has(attr::kDotAlgorithm) &&
         inst->shape().element_count() > 0 &&
         std::ranges::all_of(inst->operands(), [&](const Instruction* x) {
           return x->type() == inst->type() && x->shape().element_count() > 0;
         });
}

bool IsConstantOf(const Instruction& x, absl::FunctionRef<bool(double)> holds) {
  if (!IsKnownConstant(&x)) return false;
  for (int64_t i = 0; i < x.shape().element_count(); ++i) {
    if (!holds(x.literal().GetDouble(i))) return false;
  }
  return true;
}

// Codes, or the difference of those and a zero point, as s32. Null unless `x` is exactly that.
Instruction* AsIntegers(Builder& b, Instruction* x, IntegerRanges& ranges, bool is_term = false) {
  auto is_whole = [](double value) { return value == std::trunc(value) && std::abs(value) < 1e7; };
  Instruction* result = nullptr;
  if (x->Is(Opcode::kConvert) && IsIntegerOrPred(x->operand(0)->type())) {
    if (!kExactInFloat.Holds(ranges.Of(x->operand(0)))) return nullptr;
    result = b.Convert(x->operand(0), ElementType::kS32);
  } else if (is_term && IsConstantOf(*x, is_whole)) {
    result = Folded(b, b.Convert(x, ElementType::kS32));
  } else {
    const bool adds = !is_term && (x->Is(Opcode::kSubtract) || x->Is(Opcode::kAdd));
    if (!adds && !IsMove(*x) && !x->Is(Opcode::kBroadcast)) return nullptr;
    Operands operands = x->operands();
    for (int i = 0; i < (adds ? 2 : 1); ++i) {
      operands[i] = AsIntegers(b, operands[i], ranges, is_term || adds);
      if (operands[i] == nullptr) return nullptr;
    }
    result = b.Clone(*x, operands);
    result->set_shape(x->shape().WithType(ElementType::kS32));
  }
  return kExactInFloat.Holds(ranges.Add(result)) ? result : nullptr;
}

struct Dequantized {
  Instruction* integers;
  std::optional<SharedValue> scale;
};

class SumScaler {
 public:
  SumScaler(Builder& b, const Instruction& product, IntegerRanges& ranges, FpMode fp)
      : b_(b), product_(product), ranges_(ranges), fp_(fp) {}

  Instruction* Run(const CpuFeatures& features) {
    const std::optional<Dequantized> x = Find(0);
    const std::optional<Dequantized> y = x ? Find(1) : std::nullopt;
    if (!y || Largest(*x) * Largest(*y) * Product(FoldSizes(product_)) > INT32_MAX) return nullptr;
    Instruction* sums = b_.Clone(product_, {x->integers, y->integers});
    sums->set_shape(product_.shape().WithType(ElementType::kS32));
    sums = NarrowProduct(b_, sums, ranges_, features);
    if (sums == nullptr) return nullptr;
    const Expr result = Expr(b_, sums).As(product_.type());
    if (!x->scale && !y->scale) return result;
    const Expr s = Scale(*x, 0);
    const Expr t = Scale(*y, 1);
    if (s->rank() == 0) return result * ForResults(b_, product_, 1, t * s);
    if (t->rank() == 0) return result * ForResults(b_, product_, 0, s * t);
    return result * ForResults(b_, product_, 0, s) * ForResults(b_, product_, 1, t);
  }

 private:
  std::optional<Dequantized> Find(int side) {
    std::vector<const Instruction*> moves;
    Instruction* x = product_.operand(side);
    for (; IsMove(*x); x = x->operand(0)) moves.push_back(x);
    std::optional<SharedValue> scale;
    if (x->Is(Opcode::kMultiply)) {
      const int which = x->operand(0)->Is(Opcode::kBroadcast) ? 0 : 1;
      scale = SharedValue::Find(product_, side, *x->operand(which), moves);
      auto is_safe = [](double value) { return value >= kLeastScale && value <= kMostScale; };
      if (!scale || (fp_ != FpMode::kFast && !IsConstantOf(*scale->broadcast->operand(0), is_safe)))
        return std::nullopt;
      x = x->operand(1 - which);
    }
    x = AsIntegers(b_, x, ranges_);
    if (x == nullptr) return std::nullopt;
    for (auto move = moves.rbegin(); move != moves.rend(); ++move)
      ranges_.Add(x = Moved(b_, x, {{*move}}));
    return Dequantized{x, std::move(scale)};
  }

  WideInt Largest(const Dequantized& x) const {
    const Interval range = ranges_.Of(x.integers);
    return std::max(-range.min, range.max);
  }

  Expr Scale(const Dequantized& x, int side) {
    if (!x.scale) return {b_, b_.Splat(Shape(product_.type()), 1)};
    return x.scale->Along(b_, {b_, x.scale->broadcast->operand(0)}, KeptDims(product_, side));
  }

  Builder& b_;
  const Instruction& product_;
  IntegerRanges& ranges_;
  FpMode fp_;
};

}  // namespace

absl::StatusOr<bool> ScaleSums(Module& module, const CpuFeatures& features, FpMode fp) {
  if (fp == FpMode::kStrict || features.multiply_instructions == 0) return false;
  auto is_widened = [](const Instruction* inst) {
    return inst->Is(Opcode::kConvert) && IsIntegerOrPred(inst->operand(0)->type());
  };
  bool has_tried = false;
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    if (std::ranges::none_of(computation->instructions(), IsFloatProduct) ||
        std::ranges::none_of(computation->instructions(), is_widened))
      continue;
    IntegerRanges ranges;
    auto scale = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (IsFloatProduct(inst)) return SumScaler(b, *inst, ranges, fp).Run(features);
      if (inst->shape().is_array() && IsIntegerOrPred(inst->type())) ranges.Add(inst);
      return nullptr;
    };
    HLOCC_ASSIGN_OR_RETURN(const bool scaled, Rewrite(*computation, scale));
    has_tried = true;
    changed |= scaled;
  }
  return (has_tried && RemoveDeadCode(module)) || changed;
}

}  // namespace hlocc
