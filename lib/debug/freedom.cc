#include "lib/debug/freedom.h"

#include <cmath>

#include "lib/analysis/reducer.h"
#include "lib/ir/custom_call.h"

namespace hlocc {
namespace {

using enum Opcode;

bool IsInexact(ElementType type) { return IsFloat(ComponentType(type)); }

// Up to this, the type has every whole number.
double WholeLimit(ElementType type) {
  if (BitWidth(type) <= 8) return 4;
  return std::ldexp(1.0, GetTypeInfo(ComponentType(type)).format.mantissa_bits + 1);
}

// Whether it holds of a real or an imaginary part in a float or a complex array.
bool AnyPart(const Literal& array, bool (*holds)(double)) {
  if (!IsInexact(array.type())) return false;
  for (int64_t i = 0, count = array.shape().element_count(); i < count; ++i) {
    const std::complex<double> z = array.GetComplex(i);
    if (holds(z.real()) || (IsComplex(array.type()) && holds(z.imag()))) return true;
  }
  return false;
}

bool HasNan(const Literal& array) {
  return AnyPart(array, [](double x) { return std::isnan(x); });
}

bool HasZero(const Literal& array) {
  return AnyPart(array, [](double x) { return x == 0; });
}

// At least 1, and at least the size of each element. Infinite unless they are all whole numbers.
double WholeBound(const Literal& array) {
  double bound = 1;
  for (int64_t i = 0, count = array.shape().element_count(); i < count; ++i) {
    const std::complex<double> z = array.GetComplex(i);
    if (z != std::complex(std::floor(z.real()), std::floor(z.imag()))) return HUGE_VAL;
    bound = std::max(bound, std::abs(z.real()) + std::abs(z.imag()));
  }
  return bound;
}

// Whether fusing a product with an addition could show. A quotient by a power of two counts, since
// it may become a product.
bool Rounds(const Instruction& inst, const Literal& x, const Literal& y, const Literal& result) {
  for (int64_t i = 0, count = result.shape().element_count(); i < count; ++i) {
    const double a = x.GetDouble(i);
    const double b = inst.Is(kDivide) ? 1 / y.GetDouble(i) : y.GetDouble(i);
    if (int exponent = 0; inst.Is(kDivide) && std::abs(std::frexp(b, &exponent)) != 0.5) continue;
    if (!std::isfinite(a) || !std::isfinite(b)) continue;
    const double product = result.GetDouble(i);
    const bool underflows = a != 0 && b != 0 && std::abs(product) < 0x1p-900;
    if (underflows || std::fma(a, b, -product) != 0) return true;
  }
  return false;
}

bool IsProduct(const Instruction& inst) {
  return inst.Is(kDot) || inst.Is(kConvolution) || inst.Is(kRaggedDot) || inst.Is(kScaledDot);
}

}  // namespace

void Freedom::Observe(const Instruction& inst, const Literal& value) {
  if (found_) return;
  values_[&inst] = value;
  found_ = IsFree(inst);
  has_loose_zeros_ |= (IsProduct(inst) || IsComplex(inst.type())) && HasZero(value);
}

bool Freedom::IsFree(const Instruction& inst) const {
  // The module may be wrong in what it says of its indices.
  if (inst.Get(attr::kUniqueIndices) || inst.Get(attr::kIndicesAreSorted)) return true;
  if (IsProduct(inst)) return IsFreeProduct(inst);
  switch (inst.opcode()) {
    case kReduce:
    case kReduceWindow:
    case kScatter:
    case kSelectAndScatter:
      return IsFreeFold(inst);
    case kBitcast:
    case kBitcastConvert:
    case kSort:
    case kTopk:
      return CouldTellBits(inst);
    case kMap:  // What it computes on the way is not seen.
    case kFft:
    case kCholesky:
    case kTriangularSolve:
    case kBatchNormTraining:
    case kBatchNormInference:
    case kBatchNormGrad:
      return true;
    case kRng:
      return IsInexact(inst.type());
    case kCustomCall:
      return !IsCustomCall(inst, CustomCallKind::kMarker);
    default:
      return inst.IsElementwise() && IsFreeElementwise(inst);
  }
}

bool Freedom::IsFreeElementwise(const Instruction& inst) const {
  const Literal& first = ValueOf(inst.operand(0));
  const Literal& last = ValueOf(inst.operands().back());
  const ElementType type = last.type();
  if (!IsInexact(type)) return false;
  if (inst.HasTrait(kMathFunction))
    return IsComplex(type) || !(inst.Is(kSqrt) || inst.Is(kRemainder));
  if (IsComplex(type)) {
    const auto is_infinite = [](double x) { return !std::isfinite(x); };
    return inst.Is(kAbs) || inst.Is(kSign) || inst.Is(kDivide) || AnyPart(first, is_infinite) ||
           AnyPart(last, is_infinite) ||
           (inst.Is(kMultiply) && WholeBound(first) * WholeBound(last) > WholeLimit(type));
  }
  if (inst.Is(kCompare)) {
    return (inst.Has(attr::kComparisonType) || inst.Has(attr::kComparisonOrder)) &&
           CouldTellBits(inst);
  }
  if (inst.Is(kDivide) && has_loose_zeros_ && HasZero(last)) return true;
  // A type without a NaN has only the sign of one to go by.
  if (IsFloat(inst.type()) && GetTypeInfo(inst.type()).format.non_finite == NonFinite::kNone) {
    if (inst.Is(kConvert) ? HasNan(first)
                          : HasZero(last) && (inst.Is(kDivide) || inst.Is(kRemainder))) {
      return true;
    }
  }
  return (inst.Is(kMultiply) || inst.Is(kDivide)) && !IsNarrowFloat(type) &&
         Rounds(inst, first, last, ValueOf(&inst));
}

bool Freedom::IsFreeFold(const Instruction& inst) const {
  const bool selects = inst.Is(kSelectAndScatter);
  const std::optional<std::vector<Opcode>> ops =
      SimpleReducerOps(*inst.Get(selects ? attr::kScatter : attr::kToApply));
  if (!ops) return CouldTellBits(inst);
  if (selects && HasNan(ValueOf(inst.operand(0)))) return true;
  const int64_t count = std::ssize(*ops);
  for (int64_t i = 0; i < count; ++i) {
    // A scatter's updates come last, and any other fold's initial values.
    const Literal* terms = &ValueOf(inst.operand(selects ? 1 : i));
    const Literal* start = &ValueOf(inst.operand(inst.operand_count() - count + i));
    if (inst.Is(kScatter)) std::swap(terms, start);
    const Opcode op = (*ops)[i];
    if (op == kMaximum || op == kMinimum || op == kAnd || op == kOr) continue;
    // An initial value may be taken any number of times.
    if (!inst.Is(kScatter) && start->GetComplex(0) != (op == kMultiply ? 1.0 : 0.0)) return true;
    if (!IsInexact(terms->type())) continue;
    const auto most = static_cast<double>(terms->shape().element_count());
    if (op != kAdd || WholeBound(*start) + most * WholeBound(*terms) > WholeLimit(terms->type())) {
      return true;
    }
  }
  return false;
}

bool Freedom::IsFreeProduct(const Instruction& inst) const {
  const auto is_inexact = [](const Instruction* x) { return IsInexact(x->type()); };
  // An algorithm multiplies integers as floats too.
  if (!inst.Has(attr::kDotAlgorithm) && !is_inexact(&inst) &&
      std::ranges::none_of(inst.operands(), is_inexact)) {
    return false;
  }
  // No sum has more terms than an operand has elements.
  auto bound = static_cast<double>(
      std::min(inst.operand(0)->shape().element_count(), inst.operand(1)->shape().element_count()) +
      1);
  for (const Instruction* factor : std::span(inst.operands()).first(inst.Is(kScaledDot) ? 4 : 2)) {
    bound *= WholeBound(ValueOf(factor));
  }
  // An algorithm may keep its sums in as little as bf16.
  return bound > WholeLimit(inst.Has(attr::kDotAlgorithm) ? ElementType::kBF16 : ElementType::kF32);
}

// The bits of a NaN are open, and so is the sign of a loose zero.
bool Freedom::CouldTellBits(const Instruction& inst) const {
  return std::ranges::any_of(inst.operands(), [&](const Instruction* operand) {
    return HasNan(ValueOf(operand)) || (has_loose_zeros_ && HasZero(ValueOf(operand)));
  });
}

}  // namespace hlocc
