#include "passes/planning/sort_keys.h"

#include <optional>

#include "lib/ir/kernel_plan.h"

namespace hlocc {
namespace {

bool SameOp(const Instruction& a, const Instruction& b) {
  if (a.opcode() != b.opcode() || a.shape() != b.shape()) return false;
  return std::ranges::all_of(GetOpInfo(a.opcode()).attributes, [&](const AttrSpec& spec) {
    return a.GetValue(spec.id) == b.GetValue(spec.id);
  });
}

// Whether `first` is a function of parameters 0, 2, ..., and `second` the same one of 1, 3, ....
bool Mirrors(const Instruction* first, const Instruction* second) {
  using Pair = std::pair<const Instruction*, const Instruction*>;
  absl::flat_hash_set<Pair> seen;
  std::vector<Pair> pending = {{first, second}};
  while (!pending.empty()) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if (!seen.insert({a, b}).second) continue;
    if (a->Is(Opcode::kParameter) && b->Is(Opcode::kParameter)) {
      const int64_t number = a->Get(attr::kParameterNumber);
      if (number % 2 != 0 || b->Get(attr::kParameterNumber) != number + 1) return false;
    } else if (!(a->IsElementwise() || a->Is(Opcode::kConstant)) || !SameOp(*a, *b)) {
      return false;
    }
    for (int64_t i = 0; i < a->operand_count(); ++i) {
      pending.emplace_back(a->operand(i), b->operand(i));
    }
  }
  return true;
}

bool IsCompare(const Instruction* inst, Direction direction) {
  return inst->Is(Opcode::kCompare) && inst->Get(attr::kDirection) == direction;
}

std::optional<SortKey> MatchLess(const Instruction* less) {
  const bool greater = IsCompare(less, Direction::kGt);
  if (!greater && !IsCompare(less, Direction::kLt)) return std::nullopt;
  const Instruction* a = less->operand(0);
  const Instruction* b = less->operand(1);
  const bool total_order = less->Get(attr::kComparisonType) == ComparisonType::kTotalOrder;
  if (Mirrors(a, b)) return SortKey{a, greater, total_order};
  if (Mirrors(b, a)) return SortKey{b, !greater, total_order};
  return std::nullopt;
}

// For `tie` of the form `f(a) == f(b) and rest`, where f is the key: `rest`.
const Instruction* MatchTie(const Instruction* tie, const SortKey& key) {
  if (!tie->Is(Opcode::kAnd)) return nullptr;
  for (int i : {0, 1}) {
    const Instruction* equal = tie->operand(i);
    if (!IsCompare(equal, Direction::kEq) ||
        (equal->Get(attr::kComparisonType) == ComparisonType::kTotalOrder) != key.total_order) {
      continue;
    }
    for (int j : {0, 1}) {
      if (Mirrors(key.value, equal->operand(j)) &&
          Mirrors(equal->operand(1 - j), equal->operand(j))) {
        return tie->operand(1 - i);
      }
    }
  }
  return nullptr;
}

}  // namespace

std::vector<SortKey> FindSortKeys(const Computation& comparator) {
  std::vector<SortKey> keys;
  const Instruction* rest = comparator.root();
  while (rest->Is(Opcode::kOr)) {
    const int less = rest->operand(0)->Is(Opcode::kCompare) ? 0 : 1;
    const std::optional<SortKey> key = MatchLess(rest->operand(less));
    rest = key ? MatchTie(rest->operand(1 - less), *key) : nullptr;
    if (rest == nullptr) return {};
    keys.push_back(*key);
  }
  const std::optional<SortKey> last = MatchLess(rest);
  if (!last) return {};
  keys.push_back(*last);
  return keys;
}

int KeyBits(ElementType type) {
  if (!IsNarrowFloat(type)) return BitWidth(type);
  // A float's sign and exponent, and enough of its mantissa even for the denormal 2^-127.
  return 9 + std::max(GetTypeInfo(type).format.mantissa_bits, 1);
}

}  // namespace hlocc
