#include "passes/kernels/outline.h"

#include <absl/container/flat_hash_map.h>

#include "lib/ir/builder.h"

namespace hlocc {
namespace {

using Mapping = absl::flat_hash_map<const Instruction*, Instruction*>;

// The instruction whose source line best stands for the group.
const Instruction* Principal(const FusionGroup& group) {
  for (const Instruction* member : group.members) {
    if (member->Is(Opcode::kDot) || member->Is(Opcode::kConvolution)) return member;
  }
  return group.members.back();
}

}  // namespace

Instruction* AddFusion(Computation& computation, const FusionGroup& group) {
  const Instruction* principal = Principal(group);
  Computation* body = computation.parent()->AddComputation("fused_" + principal->name());
  Builder inside(body, principal);
  Mapping copies;
  Operands operands;
  for (const Instruction* member : group.members) {
    Operands inputs;
    for (Instruction* operand : member->operands()) {
      Instruction*& copy = copies[operand];
      if (copy == nullptr && operand->Is(Opcode::kConstant) && operand->rank() == 0) {
        copy = inside.Clone(*operand, {});
      } else if (copy == nullptr) {
        copy = Builder(body).Parameter(std::ssize(operands), operand->shape());
        operands.push_back(operand);
      }
      inputs.push_back(copy);
    }
    copies[member] = inside.Clone(*member, std::move(inputs));
  }
  Operands outputs;
  for (const Instruction* output : group.outputs) outputs.push_back(copies.at(output));
  body->set_root(outputs.size() == 1 ? outputs[0] : Builder(body).Tuple(outputs));

  Instruction fusion(Opcode::kFusion, body->root()->shape(), std::move(operands),
                     {attr::kFusionKind(group.kind), attr::kCalls(body)});
  fusion.set_location(principal->location());
  if (principal->Has(attr::kMetadata)) fusion.Set(attr::kMetadata(principal->Get(attr::kMetadata)));
  SetPlan(fusion, group.plan);
  return computation.Add(fusion, Format("{}_fusion", principal->opcode()));
}

void OutlineFusions(Computation& computation, const std::vector<FusionGroup>& groups) {
  absl::flat_hash_map<const Instruction*, const FusionGroup*> ending_at;
  for (const FusionGroup& group : groups) ending_at[group.members.back()] = &group;
  Mapping replacements;
  for (Instruction* inst : computation.TakeInstructions()) {
    computation.Append(inst);
    auto found = ending_at.find(inst);
    if (found == ending_at.end()) continue;
    const std::vector<Instruction*>& outputs = found->second->outputs;
    Instruction* fusion = AddFusion(computation, *found->second);
    for (size_t i = 0; i < outputs.size(); ++i) {
      replacements[outputs[i]] =
          outputs.size() == 1 ? fusion : Builder(&computation, outputs[i]).Element(fusion, i);
    }
  }
  auto replace = [&](Instruction* used, int64_t position) {
    auto found = replacements.find(used);
    return found != replacements.end() && found->second->position() < position ? found->second
                                                                               : used;
  };
  for (Instruction* inst : computation.instructions()) {
    for (Instruction*& operand : inst->mutable_operands()) {
      operand = replace(operand, inst->position());
    }
  }
  computation.set_root(replace(computation.root(), INT64_MAX));
}

}  // namespace hlocc
