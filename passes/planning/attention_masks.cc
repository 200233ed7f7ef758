#include "passes/planning/attention_masks.h"

namespace hlocc {
namespace {

class Search {
 public:
  explicit Search(const AttentionForm& form) : form_(form) {}

  MaskSources Run() {
    for (const AttentionForm::Fold& fold : form_.folds) {
      if (fold.maximum < 0) Visit(fold.terms());
      if (fold.values() != nullptr) Add({fold.values(), kKeyMatrix});
    }
    for (const Instruction* mask : form_.masks) Visit(mask->operand(0));
    return std::move(sources_);
  }

 private:
  void Add(const MaskSources::Array& array) {
    if (!Contains(sources_.arrays, array)) sources_.arrays.push_back(array);
  }

  void Visit(const Instruction* inst) {
    if (!seen_.insert(inst).second) return;
    if (inst->Is(Opcode::kDot)) {
      Add({inst->operand(0), kRowMatrix});
      return Add({inst->operand(1), kKeyMatrix});
    }
    if (!inst->IsElementwise()) {
      const Directions directions = DirectionsOf(inst);
      sources_.has_mask |= !Contains(directions, Along::kNothing);
      if (directions != Directions{} && !SourceOf(inst)->Is(Opcode::kIota)) Add({inst, directions});
      return;
    }
    sources_.has_mask |= inst->Is(Opcode::kSelect) && !form_.DependsOnScores(inst->operand(0));
    for (const Instruction* operand : inst->operands()) {
      // A bias for each key may hide padding.
      sources_.has_mask |= inst->Is(Opcode::kAdd) && !form_.DependsOnScores(operand) &&
                           !operand->IsElementwise() && DirectionsOf(operand) != Directions{};
      if (form_.ShownBy(inst) == 0 || !form_.DependsOnScores(operand)) Visit(operand);
    }
  }

  const AttentionForm& form_;
  MaskSources sources_;
  absl::flat_hash_set<const Instruction*> seen_;
};

}  // namespace

IndexExpr SourceAddress(IndexContext& context, const Instruction* inst, const Index& index) {
  const Element source = SourceOf(context, {inst, index});
  return source.inst->Is(Opcode::kIota) ? source.index[source.inst->Get(attr::kIotaDimension)]
                                        : Linearize(source.index, source.inst->dims());
}

Directions DirectionsOf(const Instruction* given) {
  IndexContext context;
  const Index index = context.Variables(given->dims());
  const Index address = {SourceAddress(context, given, index)};
  return {DependsOn(address, index[1]) ? Along::kRows : Along::kNothing,
          DependsOn(address, index[2]) ? Along::kKeys : Along::kNothing};
}

bool RunsDownColumns(const Instruction* inst) {
  IndexContext context;
  const Index index = context.Variables(inst->dims());
  const IndexExpr address = SourceAddress(context, inst, index);
  return !DependsOn({address}, index[2]) || address.CoefficientOf(index[1].AsAtom()) == 1;
}

MaskSources MaskSources::Of(const AttentionForm& form) { return Search(form).Run(); }

}  // namespace hlocc
