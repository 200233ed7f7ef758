// Shape rules of elementwise ops. Nothing broadcasts or converts implicitly.
#include "lib/ir/shape_rules.h"

namespace hlocc::shape_rules {
namespace {

struct TypeClass {
  OpTrait trait;
  std::string_view name;
};
constexpr TypeClass kTypeClasses[] = {{kOnPred, "pred"},
                                      {kOnIntegers, "integer"},
                                      {kOnFloats, "floating-point"},
                                      {kOnComplex, "complex"}};

OpTrait ClassOf(ElementType type) {
  if (IsFloat(type)) return kOnFloats;
  return IsInteger(type) ? kOnIntegers : IsComplex(type) ? kOnComplex : kOnPred;
}

absl::Status CheckAcceptedType(const Instruction& inst) {
  if (inst.HasTrait(ClassOf(In(inst, 0).type()))) return absl::OkStatus();
  std::vector<std::string_view> accepted;
  for (const TypeClass& type_class : kTypeClasses) {
    if (inst.HasTrait(type_class.trait)) accepted.push_back(type_class.name);
  }
  return Error("takes {} operands, but '{}' is {}", fmt::join(accepted, " or "),
               inst.operand(0)->name(), In(inst, 0));
}

absl::Status CheckSameType(const Instruction& inst, int64_t i, int64_t j) {
  HLOCC_REQUIRE(In(inst, i).type() == In(inst, j).type(),
                "needs operands of one type, but '{}' is {} and '{}' is {}; HLO needs an explicit "
                "convert",
                inst.operand(i)->name(), In(inst, i), inst.operand(j)->name(), In(inst, j));
  return absl::OkStatus();
}

// The predicate of a select and the bounds of a clamp may be scalars.
absl::Status CheckScalarOrSameSizes(const Instruction& inst, int64_t i) {
  return In(inst, i).is_scalar() ? absl::OkStatus()
                                 : CheckSameSizes(inst, std::min<int64_t>(i, 1), 2);
}

}  // namespace

Result InferElementwise(const Instruction& inst) {
  for (int64_t i = 1; i < inst.operand_count(); ++i) {
    HLOCC_RETURN_IF_ERROR(CheckSameType(inst, 0, i));
  }
  HLOCC_RETURN_IF_ERROR(CheckSameSizes(inst, 0, inst.operand_count()));
  HLOCC_RETURN_IF_ERROR(CheckAcceptedType(inst));
  return In(inst, 0);
}

Result InferRealPart(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape shape, InferElementwise(inst));
  return shape.WithType(ComponentType(shape.type()));
}

Result InferPredicate(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape shape, InferElementwise(inst));
  return shape.WithType(ElementType::kPred);
}

Result InferComplex(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape shape, InferElementwise(inst));
  HLOCC_REQUIRE(!IsNarrowFloat(shape.type()), "takes f32 or f64 operands, not {}", shape);
  return shape.WithType(shape.type() == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128);
}

// The parser has written every valid `order` but WEAK as a `type`, or dropped it.
Result InferCompare(const Instruction& inst) {
  const ElementType type = In(inst, 0).type();
  if (inst.Has(attr::kComparisonOrder)) {
    const ComparisonOrder order = inst.Get(attr::kComparisonOrder);
    HLOCC_REQUIRE(!inst.Has(attr::kComparisonType), "has both 'type' and 'order'; give one");
    HLOCC_REQUIRE(order == ComparisonOrder::kWeak && IsFloat(type), "of {} cannot have order={}",
                  type, order);
  }
  if (inst.Has(attr::kComparisonType)) {
    const ComparisonType given = inst.Get(attr::kComparisonType);
    const ComparisonType usual = IsFloat(type) || IsComplex(type) ? ComparisonType::kFloat
                                 : IsSigned(type)                 ? ComparisonType::kSigned
                                                                  : ComparisonType::kUnsigned;
    HLOCC_REQUIRE(given == usual || (IsFloat(type) && given == ComparisonType::kTotalOrder),
                  "of {} needs type={}{}, but has type={}", type, usual,
                  IsFloat(type) ? " or TOTALORDER" : "", given);
  }
  return InferPredicate(inst);
}

Result InferSelect(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(
      CheckOperand(inst, 0, "condition", In(inst, 0).WithType(ElementType::kPred)));
  HLOCC_RETURN_IF_ERROR(CheckSameType(inst, 1, 2));
  HLOCC_RETURN_IF_ERROR(CheckSameSizes(inst, 1, 2));
  HLOCC_RETURN_IF_ERROR(CheckScalarOrSameSizes(inst, 0));
  return In(inst, 1);
}

Result InferClamp(const Instruction& inst) {
  for (int64_t bound : {0, 2}) {
    HLOCC_RETURN_IF_ERROR(CheckSameType(inst, bound, 1));
    HLOCC_RETURN_IF_ERROR(CheckScalarOrSameSizes(inst, bound));
  }
  return In(inst, 1);
}

Result InferConvert(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const Shape declared, WithDeclaredType(inst, {}));
  return In(inst, 0).WithType(declared.type());
}

Result InferStochasticConvert(const Instruction& inst) {
  const Shape& x = In(inst, 0);
  HLOCC_REQUIRE(IsFloat(x.type()), "takes floating-point values, not {}", x);
  HLOCC_RETURN_IF_ERROR(CheckSameSizes(inst, 0, 2));
  HLOCC_REQUIRE(
      IsUnsigned(In(inst, 1).type()) && BitWidth(In(inst, 1).type()) == BitWidth(x.type()),
      "of {} needs unsigned random numbers of {} bits, not {}", x, BitWidth(x.type()), In(inst, 1));
  return InferConvert(inst);
}

Result InferReducePrecision(const Instruction& inst) {
  const int64_t exponent = inst.Get(attr::kExponentBits);
  const int64_t mantissa = inst.Get(attr::kMantissaBits);
  HLOCC_REQUIRE(
      exponent >= 1 && mantissa >= 0,
      "needs exponent_bits of 1 or more and mantissa_bits of 0 or more, but has {} and {}",
      exponent, mantissa);
  return InferElementwise(inst);
}

// Between types of different widths, the narrower side has one more dimension, for the pieces.
Result InferBitcastConvert(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(Shape same_sizes, InferConvert(inst));
  const Shape& x = In(inst, 0);
  HLOCC_REQUIRE(IsComplex(x.type()) == IsComplex(inst.type()),
                "cannot change between real and complex types, as from {} to {}", x, inst.shape());
  const auto width = [](ElementType type) {
    return type == ElementType::kPred ? 8 : BitWidth(type);
  };
  const int from = width(x.type());
  const int to = width(inst.type());
  if (from == to) return same_sizes;
  HLOCC_REQUIRE(from % to == 0 || to % from == 0,
                "needs one width to be a multiple of the other, but {} has {} bits and {} has {}",
                x.type(), from, inst.type(), to);
  Dims dims = x.dims();
  if (from > to) {
    dims.push_back(from / to);
  } else {
    HLOCC_REQUIRE(!dims.empty() && dims.back() == to / from,
                  "to {} needs an operand whose last dimension is {}, not {}", inst.type(),
                  to / from, x);
    dims.pop_back();
  }
  return Shape(inst.type(), std::move(dims));
}

}  // namespace hlocc::shape_rules
