#include "lib/analysis/reducer.h"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "lib/analysis/kernel.h"

namespace hlocc {
namespace {

Operands Results(const Computation& reducer) {
  Instruction* root = reducer.root();
  return root->Is(Opcode::kTuple) ? root->operands() : Operands{root};
}

// Whether `a` and `b` are parameters i and count + i, in either order.
bool AreOwnParameters(const Instruction* a, const Instruction* b, int64_t i, int64_t count) {
  if (!a->Is(Opcode::kParameter) || !b->Is(Opcode::kParameter)) return false;
  const auto [first, second] =
      std::minmax(a->Get(attr::kParameterNumber), b->Get(attr::kParameterNumber));
  return first == i && second == count + i;
}

// Whether `array` counts up along `dimension`, without wrapping around.
bool IsPosition(const Instruction* array, int64_t dimension) {
  if (array->Is(Opcode::kBroadcast)) {
    const int64_t source = IndexOf(array->Get(attr::kDimensions), dimension);
    return source >= 0 && IsPosition(array->operand(0), source);
  }
  if (array->Is(Opcode::kSlice)) return IsPosition(array->operand(0), dimension);
  if (array->Is(Opcode::kReshape) && dimension > 0) {  // As the inner part of a cut dimension.
    Dims whole = array->dims();
    whole[dimension - 1] *= whole[dimension];
    whole.erase(whole.begin() + dimension);
    return whole == array->operand(0)->dims() && IsPosition(array->operand(0), dimension - 1);
  }
  return array->Is(Opcode::kIota) && array->Get(attr::kIotaDimension) == dimension &&
         IsInteger(array->type()) && BitWidth(array->type()) >= 32 &&
         array->dims()[dimension] <= INT32_MAX;
}

// The terms that a value may be a signed sum of, through any choice. A term is a bit, by its hash,
// so two may be taken for one.
struct Terms {
  static constexpr size_t kBits = 1024;

  static Terms One(size_t hash) { return {.added = std::bitset<kBits>().set(hash % kBits)}; }
  Terms operator-() const { return {subtracted, added, is_rounded}; }
  Terms operator|(const Terms& other) const {
    return {added | other.added, subtracted | other.subtracted, is_rounded || other.is_rounded};
  }
  Terms Rounded() const { return {added, subtracted, true}; }
  // Whether adding `other` takes a term out of a rounded sum.
  bool Cancels(const Terms& other) const {
    return (is_rounded || other.is_rounded) &&
           ((added & other.subtracted) | (subtracted & other.added)).any();
  }

  std::bitset<kBits> added, subtracted;
  bool is_rounded = false;
};

// Whether the reducer measures an error of its own, as `(a + b) - a` or `fma(a, b, -(a * b))` do.
// In a wider type it would find none, and what the last rounding takes would be lost.
bool ObservesRounding(const Computation& reducer) {
  using enum Opcode;
  std::vector<Terms> all;
  auto of = [&](const Instruction* inst) { return all[inst->position()]; };
  auto product = [&](const Instruction* x, const Instruction* y) {
    if (x->Is(kSqrt) && x == y) return of(x->operand(0)).Rounded();
    if (x->Is(kDivide) && x->operand(1) == y) return of(x->operand(0)).Rounded();
    if (y->Is(kDivide) && y->operand(1) == x) return of(y->operand(0)).Rounded();
    const auto [low, high] = std::minmax({x->position(), y->position()});
    return Terms::One(Terms::kBits - 1 - low - high * (high + 1) / 2);
  };
  bool observes = false;
  auto sum = [&](const Terms& a, const Terms& b) {
    observes |= a.Cancels(b);
    return (a | b).Rounded();
  };
  auto terms_of = [&](const Instruction& inst) -> Terms {
    const Operands& x = inst.operands();
    if (inst.Is(kCompare) && x[0] != x[1]) sum(of(x[0]), -of(x[1]));
    if (!IsFloat(ComponentType(inst.type()))) return {};
    if (inst.Is(kAdd)) return sum(of(x[0]), of(x[1]));
    if (inst.Is(kSubtract)) return sum(of(x[0]), -of(x[1]));
    if (inst.Is(kNegate)) return -of(x[0]);
    if (inst.Is(kMultiply)) return product(x[0], x[1]);
    if (inst.Is(kMultiplyAdd)) return sum(product(x[0], x[1]).Rounded(), of(x[2]));
    if (inst.Is(kSelect)) return of(x[1]) | of(x[2]);
    if (inst.Is(kMaximum) || inst.Is(kMinimum)) return of(x[0]) | of(x[1]);
    if (inst.Is(kConvert) && IsFloat(ComponentType(x[0]->type()))) {
      return BitWidth(inst.type()) > BitWidth(x[0]->type()) ? of(x[0]) : of(x[0]).Rounded();
    }
    if (!inst.Is(kConstant) || inst.literal().is_elided()) return Terms::One(inst.position());
    const double value = inst.literal().GetDouble(0);
    if (value == 0 || !std::isfinite(value)) return {};
    const Terms size = Terms::One(std::hash<double>()(std::abs(value)));
    return value > 0 ? size : -size;
  };
  for (const Instruction* inst : reducer.instructions()) {
    all.push_back(inst->shape().is_scalar() ? terms_of(*inst) : Terms());
  }
  return observes;
}

}  // namespace

std::optional<std::vector<Opcode>> SimpleReducerOps(const Computation& reducer) {
  const Operands results = Results(reducer);
  std::vector<Opcode> ops;
  for (const Instruction* result : results) {
    // A complex product has no identity for infinities, and complex numbers have no least one.
    const bool has_identity = !IsComplex(result->type()) || result->Is(Opcode::kAdd);
    if (!result->HasTrait(kCommutative) || result->Is(Opcode::kMulhi) || !has_identity ||
        !AreOwnParameters(result->operand(0), result->operand(1), std::ssize(ops),
                          std::ssize(results))) {
      return std::nullopt;
    }
    ops.push_back(result->opcode());
  }
  return ops;
}

Literal IdentityOf(Opcode opcode, ElementType type) {
  if (IsComplex(type)) {
    Literal zero{Shape(type)};
    zero.SetComplex(0, {-0.0, -0.0});
    return zero;
  }
  const bool lowest = opcode == Opcode::kMaximum;
  if (opcode == Opcode::kMultiply) return Literal::FromInt(type, 1);
  if (IsFloat(type)) {
    if (opcode == Opcode::kAdd) return Literal::FromDouble(type, -0.0);
    return Literal::FromDouble(type, lowest ? -HUGE_VAL : HUGE_VAL);
  }
  Literal identity{Shape(type)};
  const uint64_t sign = IsSigned(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0;
  if (lowest) identity.SetBits(0, sign);
  if (opcode == Opcode::kMinimum) identity.SetBits(0, ~sign);
  if (opcode == Opcode::kAnd) identity.SetBits(0, ~uint64_t{0});
  return identity;
}

bool RoundsTotals(const Computation& reducer) {
  constexpr Opcode kOnBits[] = {Opcode::kBitcastConvert, Opcode::kReducePrecision,
                                Opcode::kStochasticConvert};
  constexpr Opcode kChoices[] = {Opcode::kSelect, Opcode::kMaximum, Opcode::kMinimum,
                                 Opcode::kClamp, Opcode::kTuple};
  std::vector<bool> rounded;
  for (const Instruction* inst : reducer.instructions()) {
    if (Contains(kOnBits, inst->opcode())) return false;
    auto is_rounded = [&](const Instruction* operand) { return rounded[operand->position()]; };
    rounded.push_back(Contains(kChoices, inst->opcode())
                          ? std::ranges::any_of(inst->operands(), is_rounded)
                          : inst->operand_count() > 0 && IsFloat(ComponentType(inst->type())));
  }
  return rounded[reducer.root()->position()] && !ObservesRounding(reducer);
}

bool IsTypeOfTotal(const Computation& reducer, ElementType type) {
  return IsFloat(ComponentType(type)) &&
         std::ranges::any_of(Results(reducer), [&](const Instruction* result) {
           return ComponentType(result->type()) == ComponentType(type);
         });
}

std::optional<int64_t> PositionInput(const Instruction& reduce) {
  if (!reduce.Is(Opcode::kReduce) || reduce.Get(attr::kDimensions).size() != 1) return std::nullopt;
  const Operands results = Results(*reduce.Get(attr::kToApply));
  const int64_t count = std::ssize(results);
  std::optional<int64_t> position;
  for (int64_t i = 0; i < count; ++i) {
    if (!results[i]->Is(Opcode::kSelect) ||
        !AreOwnParameters(results[i]->operand(1), results[i]->operand(2), i, count)) {
      return std::nullopt;
    }
    if (IsPosition(reduce.operand(i), reduce.Get(attr::kDimensions)[0])) position = i;
  }
  return position;
}

bool CanFoldAcrossLanes(const Instruction& fold) {
  const Computation* reducer = fold.Get(attr::kToApply);
  return reducer == nullptr || SimpleReducerOps(*reducer) || PositionInput(fold);
}

std::optional<Cumulative> MatchCumulative(const Instruction& inst) {
  if (!inst.Is(Opcode::kReduceWindow) || !IsLongFold(inst)) {
    return std::nullopt;
  }
  std::optional<Cumulative> found;
  for (int64_t i = 0; i < inst.operand(0)->rank(); ++i) {
    const WindowDim& window = inst.Get(attr::kWindow)[i];
    if (window == WindowDim{}) continue;
    const int64_t size = inst.operand(0)->dims()[i];
    const bool reversed = window == WindowDim{.size = size, .pad_high = size - 1};
    if (found || (!reversed && window != WindowDim{.size = size, .pad_low = size - 1})) {
      return std::nullopt;
    }
    found = {i, reversed};
  }
  return found;
}

ElementType AccumulatorType(const Instruction& product) {
  const ElementType type = product.type();
  if (IsInteger(type) && BitWidth(type) < 32) return IntegerType(32, IsSigned(type));
  if (!IsFloat(type)) return type;
  const bool wide = type == ElementType::kF64 || product.operand(0)->type() == ElementType::kF64 ||
                    product.operand(1)->type() == ElementType::kF64;
  return wide ? ElementType::kF64 : ElementType::kF32;
}

std::vector<ElementType> TotalTypes(const Instruction& fold) {
  if (!fold.Has(attr::kToApply)) return {AccumulatorType(fold)};
  const bool is_simple = SimpleReducerOps(*fold.Get(attr::kToApply)).has_value();
  std::vector<ElementType> types;
  for (const Shape& leaf : fold.shape().Leaves()) {
    types.push_back(is_simple && IsNarrowFloat(leaf.type()) ? ElementType::kF32 : leaf.type());
  }
  return types;
}

bool Drifts(const Instruction& fold) {
  const std::vector<ElementType> types = TotalTypes(fold);
  if (!fold.Has(attr::kToApply)) return IsFloat(ComponentType(types[0]));
  const std::optional<std::vector<Opcode>> ops = SimpleReducerOps(*fold.Get(attr::kToApply));
  for (size_t i = 0; ops && i < ops->size(); ++i) {
    if ((*ops)[i] == Opcode::kAdd && IsFloat(ComponentType(types[i]))) return true;
  }
  return false;
}

}  // namespace hlocc
