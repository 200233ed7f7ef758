// A code generator has one way to do each op: it multiplies operands as they are, sums in f32 or in
// the wider of their types, and has one method for each math function. What asks for more is said
// here in conversions, so that it means the same on every target. With
// algorithm=dot_bf16_bf16_f32_x3, an f32 product becomes three of bf16 parts:
//
//   a b = (a_high + a_low) (b_high + b_low) ~ a_high b_high + (a_high b_low + a_low b_high)
#include "lib/ir/product_precision.h"
#include "lib/ir/result_accuracy.h"
#include "passes/common/expansion.h"
#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

using enum ElementType;

// No element type says that values are tf32, so a product whose operands have been rounded has this
// for its frontend attributes. It keeps its algorithm, which lets a GPU use tensor cores.
constexpr char kHasRoundedOperands[] = R"({hlocc_rounded_operands="true"})";

// The type in which a code generator is given an operand.
ElementType OperandType(ElementType type, const DotAlgorithmInfo* algorithm) {
  if (algorithm != nullptr && (algorithm->operand_type != kF32 || !IsNarrowFloat(type))) {
    return algorithm->operand_type;
  }
  return type == kF8E8M0FNU ? kF32 : type;  // It has no zero to pad with.
}

ElementType ResultType(const Instruction& product, const DotAlgorithmInfo* algorithm) {
  if (algorithm == nullptr) {
    return ProductType(product.operand(0)->type(), product.operand(1)->type(), product.type());
  }
  if (algorithm->operand_type == kF64) return kF64;
  return algorithm->parts == 1 && IsNarrowFloat(product.type()) ? product.type() : kF32;
}

// A real root is correctly rounded in any type. It keeps its request, so that no rule trades it for
// an rsqrt.
bool NeedsExpansion(const Instruction& inst) {
  if (inst.Has(attr::kResultAccuracy)) return !inst.Is(Opcode::kSqrt) || IsComplex(inst.type());
  if (!inst.Is(Opcode::kDot) && !inst.Is(Opcode::kConvolution)) return false;
  const DotAlgorithmInfo* algorithm = AlgorithmOf(inst);
  auto changes = [&](const Instruction* x) {
    return OperandType(x->type(), algorithm) != x->type();
  };
  if (ResultType(inst, algorithm) != inst.type() || std::ranges::any_of(inst.operands(), changes)) {
    return true;
  }
  return algorithm != nullptr &&
         (algorithm->parts > 1 ||
          (algorithm->is_tf32 && inst.Get(attr::kFrontendAttributes) != kHasRoundedOperands));
}

Expr Rounded(Expr x, const DotAlgorithmInfo* algorithm) {
  x = x.As(OperandType(x->type(), algorithm));
  if (algorithm == nullptr || !algorithm->is_tf32 || x->type() != kF32) return x;
  return x.Apply(Opcode::kReducePrecision, {},
                 {attr::kExponentBits(8), attr::kMantissaBits(kTf32MantissaBits)});
}

// The largest first. Cutting bits off, unlike rounding, cannot overflow.
Exprs Parts(Expr x, const DotAlgorithmInfo* algorithm) {
  Exprs parts;
  while (algorithm != nullptr && std::ssize(parts) + 1 < algorithm->parts) {
    x = x.As(kF32);
    const Expr cut = (x.BitsAs(kU32) & algorithm->part_mask()).BitsAs(kF32);
    parts.push_back(x.Apply(Opcode::kIsFinite).Select(cut, x).As(algorithm->operand_type));
    x = x - cut;
  }
  parts.push_back(Rounded(x, algorithm));
  return parts;
}

Instruction* ExpandProduct(Builder& b, const Instruction& product) {
  const DotAlgorithmInfo* algorithm = AlgorithmOf(product);
  const Exprs lhs = Parts({b, product.operand(0)}, algorithm);
  const Exprs rhs = Parts({b, product.operand(1)}, algorithm);
  auto multiply = [&](int i, int j) {
    Instruction* term = b.Clone(product, {lhs[i], rhs[j]});
    term->set_shape(product.shape().WithType(ResultType(product, algorithm)));
    if (algorithm == nullptr) return Expr(b, term);
    term->Set(attr::kDotAlgorithm(algorithm->name_for_parts));
    if (algorithm->is_tf32) term->Set(attr::kFrontendAttributes(kHasRoundedOperands));
    return Expr(b, term);
  };
  std::optional<Expr> small;  // The sum of all terms but the largest, from the smallest up.
  for (int i = static_cast<int>(lhs.size()) - 1; i >= 0; --i) {
    for (int j = static_cast<int>(rhs.size()) - 1; j >= 0; --j) {
      if (i + j == 0 || !algorithm->Multiplies(i, j)) continue;
      small = small ? *small + multiply(i, j) : multiply(i, j);
    }
  }
  const Expr large = multiply(0, 0);
  if (!small) return large.As(product.type());
  // An infinity has no small parts, and the large term alone has the right limit.
  const Expr correction = small->Apply(Opcode::kIsFinite).Select(*small, small->Int(0));
  return (large + correction).As(product.type());
}

absl::StatusOr<Instruction*> Expand(Builder& b, Instruction* inst) {
  if (!inst->Has(attr::kResultAccuracy)) return ExpandProduct(b, *inst);
  HLOCC_ASSIGN_OR_RETURN(const ElementType type, TypeForAccuracy(*inst));
  return Expr(b, inst->operand(0)).As(type).Apply(inst->opcode()).As(inst->type());
}

}  // namespace

absl::StatusOr<bool> ExpandPrecision(Module& module) {
  return ExpandIf(module, NeedsExpansion, Expand);
}

}  // namespace hlocc
