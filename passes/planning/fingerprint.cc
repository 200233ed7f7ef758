#include "passes/planning/fingerprint.h"

#include "lib/analysis/reducer.h"
#include "lib/text/printer.h"

namespace hlocc {
namespace {

// Everything but the operands.
void AppendOperation(const Instruction& inst, std::string& text) {
  std::vector<Attribute> attributes;
  for (const Attribute& attribute : inst.attributes()) {
    const bool is_note = IsCommonAttribute(attribute.id) && attribute.id != attr::kBackendConfig &&
                         attribute.id != attr::kPlan;
    if (is_note || std::holds_alternative<Computation*>(attribute.value)) continue;
    attributes.push_back(attribute);
  }
  if (attributes.empty()) {
    inst.shape().AppendTo(text, false);
    text += OpName(inst.opcode());
  } else {
    text += PrintInstruction(Instruction(inst.opcode(), inst.shape(), {}, std::move(attributes)));
  }
  for (const Computation* callee : inst.CalledComputations()) {
    text += '{';
    for (const Instruction* member : callee->instructions()) {
      AppendOperation(*member, text);
      for (const Instruction* operand : member->operands()) {
        text += ' ' + std::to_string(operand->position());
      }
      text += member == callee->root() ? '!' : ';';
    }
    text += '}';
  }
}

}  // namespace

std::string Fingerprint(const Instruction& inst) {
  std::string text;
  AppendOperation(inst, text);
  // Code for a lone instruction may rely on what it can see of its operands.
  for (const Instruction* operand : inst.operands()) {
    operand->shape().AppendTo(text, false);
    if (inst.Is(Opcode::kFusion)) continue;
    text += std::to_string(IndexOf(inst.operands(), operand));
    if (operand->Is(Opcode::kConstant) && operand->rank() == 0) AppendOperation(*operand, text);
  }
  return text + std::to_string(PositionInput(inst).value_or(-1));
}

}  // namespace hlocc
