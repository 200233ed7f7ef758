#include "lib/eval/applied.h"

#include "lib/analysis/reducer.h"
#include "lib/eval/runnable.h"

namespace hlocc::eval {

AppliedComputation::AppliedComputation(Evaluation& evaluation, const Computation& computation)
    : evaluation_(evaluation),
      computation_(computation),
      parameters_(computation.Parameters()),
      registers_(parameters_.size() + computation.instructions().size()),
      results_(computation.root()->shape().leaf_count()),
      compiled_(Compile()) {}

bool AppliedComputation::Compile() {
  auto register_of = [&](const Instruction* inst) -> size_t {
    if (inst->Is(Opcode::kParameter)) return inst->Get(attr::kParameterNumber);
    return parameters_.size() + inst->position();
  };
  const Instruction* root = computation_.root();
  for (const Instruction* inst : computation_.instructions()) {
    if (inst == root && inst->Is(Opcode::kTuple)) continue;
    if (!inst->shape().is_scalar() || !CheckRunnable(*inst).ok()) return false;
    if (inst->Is(Opcode::kConstant)) {
      registers_[register_of(inst)] = ScalarType(inst->type()).Load(inst->literal(), 0);
    } else if (inst->IsElementwise()) {
      Step& step = steps_.emplace_back(Step{ElementOp(*inst), {}, register_of(inst)});
      std::ranges::transform(inst->operands(), step.operands.begin(), register_of);
    } else if (!inst->Is(Opcode::kParameter)) {
      return false;
    }
  }
  if (!root->Is(Opcode::kTuple)) result_registers_.push_back(register_of(root));
  if (root->Is(Opcode::kTuple)) {
    for (const Instruction* element : root->operands())
      result_registers_.push_back(register_of(element));
  }
  return true;
}

bool AppliedComputation::AccumulateWide() {
  if (!compiled_ || !RoundsTotals(computation_)) return false;
  for (Step& step : steps_)
    step.rounds = !IsTypeOfTotal(computation_, step.op.result_type().type());
  return true;
}

void AppliedComputation::Apply() {
  if (!status_.ok()) return;
  if (!compiled_) {
    status_ = ApplyToLiterals();
    return;
  }
  for (const Step& step : steps_) {
    const auto [a, b, c] = step.operands;
    const Scalar value = step.op.Apply(registers_[a], registers_[b], registers_[c]);
    registers_[step.target] = step.rounds ? step.op.result_type().Round(value) : value;
  }
  for (size_t i = 0; i < results_.size(); ++i) results_[i] = registers_[result_registers_[i]];
  status_ = evaluation_.Count(std::ssize(computation_.instructions()), /*scalar=*/true);
}

absl::Status AppliedComputation::ApplyToLiterals() {
  std::vector<Literal> arguments;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const ElementType type = parameters_[i]->type();
    ScalarType(type).Store(arguments.emplace_back(Shape(type)), 0, registers_[i]);
  }
  HLOCC_ASSIGN_OR_RETURN(const Literal value, evaluation_.RunUnobserved(computation_, arguments));
  std::ranges::transform(value.Leaves(), results_.begin(),
                         [](const Literal& leaf) { return ScalarType(leaf.type()).Load(leaf, 0); });
  return absl::OkStatus();
}

std::vector<ScalarType> TypesOf(std::span<const Literal> arrays) {
  std::vector<ScalarType> types;
  for (const Literal& array : arrays) types.emplace_back(array.type());
  return types;
}

}  // namespace hlocc::eval
