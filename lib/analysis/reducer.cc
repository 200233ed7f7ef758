#include "lib/analysis/reducer.h"

#include <algorithm>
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
  return array->Is(Opcode::kIota) && array->Get(attr::kIotaDimension) == dimension &&
         IsInteger(array->type()) && BitWidth(array->type()) >= 32 &&
         array->dims()[dimension] <= INT32_MAX;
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
  return rounded[reducer.root()->position()];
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

}  // namespace hlocc
