#include "targets/gpu/planning/idle_counters.h"

namespace hlocc {
namespace {

// The users that take each element of a tuple. Nothing if it is also used whole.
std::optional<std::vector<Operands>> ElementsOf(const Instruction& tuple, const Users& users) {
  if (!tuple.shape().is_tuple() || &tuple == tuple.parent()->root()) return std::nullopt;
  std::vector<Operands> elements(tuple.shape().elements().size());
  for (Instruction* user : users.Of(&tuple)) {
    if (!user->Is(Opcode::kGetTupleElement)) return std::nullopt;
    elements[user->Get(attr::kIndex)].push_back(user);
  }
  return elements;
}

}  // namespace

std::vector<const Instruction*> IdleCounters(const Instruction& loop, const Users& users) {
  const Computation& body = *loop.Get(attr::kBody);
  const Instruction* root = body.root();
  const Users inside(body);
  const auto after = ElementsOf(loop, users);
  const auto before = ElementsOf(*body.Parameters()[0], inside);
  std::vector<const Instruction*> idle;
  if (!after || !before || !root->Is(Opcode::kTuple)) return idle;
  for (int64_t i = 0; i < root->operand_count(); ++i) {
    const Instruction* next = root->operand(i);
    auto feeds_only_next = [&](const Instruction* element) {
      return inside.Of(element).size() == 1 && inside.Of(element)[0] == next;
    };
    if (next->IsElementwise() && (*after)[i].empty() && inside.Of(next).size() == 1 &&
        std::ranges::count(root->operands(), next) == 1 &&
        std::ranges::all_of((*before)[i], feeds_only_next)) {
      idle.push_back(next);
    }
  }
  return idle;
}

}  // namespace hlocc
