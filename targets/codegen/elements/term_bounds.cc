#include "targets/codegen/elements/term_bounds.h"

#include <cmath>

#include "lib/analysis/interval.h"

namespace hlocc {
namespace {

using enum ElementType;

constexpr WideInt kMaxExactInteger = (1 << 24) - 1;
// More than all the roundings of a dot, and of its operands, can add to its magnitude.
constexpr double kDotSlack = 1.01;
constexpr double kHiddenScore = -1000;       // Models mask with -10,000 or less.
constexpr double kVanishingExponent = -105;  // Whose exponential is zero in f32.

bool HasBounds(ElementType type) {
  return IsIntegerOrPred(type) || type == kF32 || type == kF16 || type == kBF16;
}

// Those of `e`, while each of the variables lies within its own.
Ends EndsOf(IndexContext& context, const IndexExpr& e, const Index& variables,
            std::span<const Ends> ranges) {
  Ends sum = {e.constant(), e.constant()};
  for (auto [atom, coefficient] : e.terms()) {
    Ends ends = {IndexExpr(atom), IndexExpr(atom)};
    if (const int64_t number = IndexOf(variables, IndexExpr(atom)); number >= 0) {
      ends = ranges[number];
    } else if (atom->kind == Atom::kFloorDiv) {
      ends = EndsOf(context, atom->operand, variables, ranges);
      ends = {context.FloorDiv(ends.lo, atom->divisor), context.FloorDiv(ends.hi, atom->divisor)};
    }
    if (coefficient < 0) std::swap(ends.lo, ends.hi);
    sum = {sum.lo + ends.lo * coefficient, sum.hi + ends.hi * coefficient};
  }
  return sum;
}

}  // namespace

Bounds Union(llvm::IRBuilder<>& b, Bounds x, Bounds y) {
  return {b.CreateMinimum(x.lo, y.lo), b.CreateMaximum(x.hi, y.hi)};
}

Ends EndsOfPart(IndexContext& context, const IndexExpr& number, int64_t length, int64_t size) {
  return {number * length, context.Clamp((number + 1) * length - 1, {0, size - 1})};
}

TermBounds::TermBounds(const AttentionForm& form, ElementEmitter& emitter, Tile tile)
    : form_(form),
      emitter_(emitter),
      b_(emitter.loops().ir()),
      arithmetic_(emitter.arithmetic()),
      tile_(std::move(tile)) {}

llvm::Value* TermBounds::Real(double value) {
  return llvm::ConstantFP::get(b_.getFloatTy(), value);
}

Bounds TermBounds::Unknown(ElementType type) {
  return type == kPred ? Bounds{Real(0), Real(1)} : Bounds{Real(NAN), Real(NAN)};
}

Bounds TermBounds::Choose(llvm::Value* condition, Bounds on_true, Bounds on_false) {
  return {b_.CreateSelect(condition, on_true.lo, on_false.lo),
          b_.CreateSelect(condition, on_true.hi, on_false.hi)};
}

Bounds TermBounds::Of(const Instruction* inst) {
  if (const auto found = known_.find(inst); found != known_.end()) return found->second;
  auto has_bounds = [](const Instruction* x) { return HasBounds(x->type()); };
  Bounds bounds = Unknown(inst->type());
  if (has_bounds(inst) && std::ranges::all_of(inst->operands(), has_bounds)) {
    bounds = Compute(*inst);
    // Bounds that span everything may hide a NaN between them, such as zero times infinity.
    llvm::Value* is_known = b_.CreateOr(b_.CreateFCmpOGT(bounds.lo, Real(-HUGE_VAL)),
                                        b_.CreateFCmpOLT(bounds.hi, Real(HUGE_VAL)));
    bounds = Choose(b_.CreateAnd(is_known, b_.CreateFCmpORD(bounds.lo, bounds.hi)), bounds,
                    Unknown(inst->type()));
  }
  return known_[inst] = bounds;
}

llvm::Value* TermBounds::IsHidden() {
  Values conditions;
  for (const AttentionForm::Fold& fold : form_.folds) {
    if (fold.op == Opcode::kMaximum) {
      conditions.push_back(b_.CreateFCmpOLE(Of(fold.terms()).hi, Real(kHiddenScore)));
    } else if (fold.maximum < 0) {
      conditions.push_back(b_.CreateFCmpOEQ(Of(fold.terms()).lo, Real(0)));
      conditions.push_back(b_.CreateFCmpOEQ(Of(fold.terms()).hi, Real(0)));
    }
    if (fold.values() != nullptr)
      conditions.push_back(b_.CreateFCmpOLT(Magnitude(fold.values(), kKeyMatrix), Real(HUGE_VAL)));
  }
  return b_.CreateAnd(conditions);
}

llvm::Value* TermBounds::IsOpen() {
  llvm::Value* is_open = b_.getTrue();
  for (const Instruction* mask : form_.masks) {
    const Bounds condition = Of(mask->operand(0));
    is_open =
        b_.CreateAnd(is_open, form_.ShownBy(mask) == 1 ? b_.CreateFCmpOEQ(condition.lo, Real(1))
                                                       : b_.CreateFCmpOEQ(condition.hi, Real(0)));
  }
  return is_open;
}

llvm::Value* TermBounds::Magnitude(const Instruction* matrix, Directions directions) {
  const Bounds bounds = Surveyed(matrix, directions);
  return b_.CreateMaximum(b_.CreateFNeg(bounds.lo), bounds.hi);
}

// A float is rounded. An integer that would wrap is unknown.
Bounds TermBounds::Converted(Bounds bounds, ElementType type) {
  if (IsFloat(type))
    return {arithmetic_.Convert(bounds.lo, kF32, type), arithmetic_.Convert(bounds.hi, kF32, type)};
  const Interval range = Interval::Of(type);
  auto limit = [&](WideInt end) {
    return Real(static_cast<double>(std::clamp(end, -kMaxExactInteger, kMaxExactInteger)));
  };
  return Choose(b_.CreateAnd(b_.CreateFCmpOGE(bounds.lo, limit(range.min)),
                             b_.CreateFCmpOLE(bounds.hi, limit(range.max))),
                bounds, Unknown(type));
}

Bounds TermBounds::OfGiven(const Instruction& given) {
  const Directions directions = DirectionsOf(&given);
  if (directions == Directions{}) {
    llvm::Value* value = emitter_.Emit({&given, {tile_.batch, 0, 0}}).value;
    value = arithmetic_.Convert(value, given.type(), kF32);
    return Converted({value, value}, given.type());
  }
  if (!SourceOf(&given)->Is(Opcode::kIota))
    return Converted(Surveyed(&given, directions), given.type());
  IndexContext& indices = emitter_.loops().indices();
  const Index variables = indices.Variables({form_.rows, form_.keys});
  const IndexExpr position =
      SourceAddress(indices, &given, {tile_.batch, variables[0], variables[1]});
  if (position.MayWrap()) return Unknown(given.type());
  const Ends ends = EndsOf(indices, position, variables, tile_.sides);
  auto real = [&](const IndexExpr& e) {
    return b_.CreateSIToFP(emitter_.loops().Evaluate(e).value, b_.getFloatTy());
  };
  return Converted(Converted({real(ends.lo), real(ends.hi)}, kS32), given.type());
}

Bounds TermBounds::OfComparison(const Instruction& compare, Bounds x, Bounds y) {
  if (IsFloat(compare.operand(0)->type()) &&
      (compare.Get(attr::kComparisonType) == ComparisonType::kTotalOrder ||
       compare.Get(attr::kComparisonOrder) != ComparisonOrder::kPartial)) {
    return Unknown(kPred);
  }
  const Direction direction = compare.Get(attr::kDirection);
  if (direction == Direction::kGt || direction == Direction::kLe) std::swap(x, y);
  llvm::Value* always = b_.CreateFCmpOLT(x.hi, y.lo);
  llvm::Value* never = b_.CreateFCmpOGE(x.lo, y.hi);
  if (direction == Direction::kEq || direction == Direction::kNe) {
    always = b_.CreateOr(always, b_.CreateFCmpOLT(y.hi, x.lo));
    never = b_.CreateAnd(never, b_.CreateFCmpOGE(y.lo, x.hi));
  }
  // So far it was less, or unequal.
  if (direction == Direction::kEq || direction == Direction::kLe || direction == Direction::kGe)
    std::swap(always, never);
  return {b_.CreateSelect(always, Real(1), Real(0)), b_.CreateSelect(never, Real(0), Real(1))};
}

// For an operation that is monotonic in each operand while the others stay as they are.
Bounds TermBounds::AtCorners(const std::vector<Bounds>& operands, Operation operation) {
  Bounds bounds;
  for (unsigned corner = 0; corner < 1U << operands.size(); ++corner) {
    Values values;
    for (size_t i = 0; i < operands.size(); ++i)
      values.push_back((corner >> i & 1) != 0 ? operands[i].hi : operands[i].lo);
    llvm::Value* result = operation(values);
    bounds = corner == 0 ? Bounds{result, result} : Union(b_, bounds, {result, result});
  }
  return bounds;
}

Bounds TermBounds::OfArithmetic(const Instruction& inst, const std::vector<Bounds>& operands) {
  if (IsFloat(inst.type()))
    return AtCorners(operands, [&](const Values& x) { return arithmetic_.Emit(inst, x); });
  return Converted(
      AtCorners(operands,
                [&](const Values& x) { return arithmetic_.Emit(inst.opcode(), kF32, x); }),
      inst.type());
}

Bounds TermBounds::Compute(const Instruction& inst) {
  const ElementType type = inst.type();
  if (inst.Is(Opcode::kDot)) {
    llvm::Value* most = b_.CreateFMul(Magnitude(inst.operand(0), kRowMatrix),
                                      Magnitude(inst.operand(1), kKeyMatrix));
    most =
        b_.CreateFAdd(most, Real(std::numeric_limits<float>::min()));  // It may have underflowed.
    most = b_.CreateFMul(most, Real(kDotSlack * static_cast<double>(inst.operand(0)->dims()[2])));
    return Converted({b_.CreateFNeg(most), most}, type);
  }
  if (!inst.IsElementwise()) return OfGiven(inst);
  std::vector<Bounds> x;
  for (const Instruction* operand : inst.operands()) x.push_back(Of(operand));
  switch (inst.opcode()) {
    case Opcode::kCompare:
      return OfComparison(inst, x[0], x[1]);
    case Opcode::kSelect:
      return Choose(b_.CreateFCmpOEQ(x[0].lo, Real(1)), x[1],
                    Choose(b_.CreateFCmpOEQ(x[0].hi, Real(0)), x[2], Union(b_, x[1], x[2])));
    case Opcode::kConvert:
      if (IsFloat(inst.operand(0)->type()) && !IsFloat(type)) break;
      return Converted(x[0], type);
    case Opcode::kNot:
      if (type != kPred) break;
      return {b_.CreateFSub(Real(1), x[0].hi), b_.CreateFSub(Real(1), x[0].lo)};
    case Opcode::kAnd:
      if (type != kPred) break;
      return {b_.CreateMinimum(x[0].lo, x[1].lo), b_.CreateMinimum(x[0].hi, x[1].hi)};
    case Opcode::kOr:
      if (type != kPred) break;
      return {b_.CreateMaximum(x[0].lo, x[1].lo), b_.CreateMaximum(x[0].hi, x[1].hi)};
    case Opcode::kAbs: {
      llvm::Value* least = b_.CreateMaximum(x[0].lo, b_.CreateFNeg(x[0].hi));
      return Converted(
          {b_.CreateMaximum(least, Real(0)), b_.CreateMaximum(b_.CreateFNeg(x[0].lo), x[0].hi)},
          type);
    }
    case Opcode::kDivide:
      if (!IsFloat(type)) break;
      return Choose(
          b_.CreateOr(b_.CreateFCmpOGT(x[1].lo, Real(0)), b_.CreateFCmpOLT(x[1].hi, Real(0))),
          OfArithmetic(inst, x), Unknown());
    case Opcode::kAdd:
    case Opcode::kSubtract:
    case Opcode::kMultiply:
    case Opcode::kMultiplyAdd:
    case Opcode::kNegate:
    case Opcode::kMaximum:
    case Opcode::kMinimum:
    case Opcode::kExponential:
    case Opcode::kTanh:
    case Opcode::kReducePrecision:
      return OfArithmetic(inst, x);
    default:
      break;
  }
  return Unknown(type);
}

llvm::Value* ShiftFor(llvm::IRBuilder<>& b, llvm::Value* maximum) {
  llvm::Type* type = maximum->getType();
  return b.CreateSelect(b.CreateFCmpOEQ(maximum, llvm::ConstantFP::get(type, -HUGE_VAL)),
                        llvm::ConstantFP::get(type, 0), maximum);
}

llvm::Value* IsOutweighed(llvm::IRBuilder<>& b, llvm::Value* bound, llvm::Value* maximum,
                          bool rescales) {
  bound = Splat(b, bound, LanesOf(maximum));
  llvm::Value* is_below = b.CreateFCmpOLE(bound, maximum);
  if (!rescales) return is_below;
  llvm::Value* exponent = b.CreateFSub(bound, ShiftFor(b, maximum));
  return b.CreateAnd(
      is_below,
      b.CreateFCmpOLE(exponent, llvm::ConstantFP::get(exponent->getType(), kVanishingExponent)));
}

}  // namespace hlocc
