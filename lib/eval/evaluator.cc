// The walk over a computation. A value is handed to its last user rather than copied, which frees
// it in time and lets an update in a loop write in place.
#include "lib/eval/evaluator.h"

#include <cfenv>

#include "lib/eval/evaluation.h"
#include "lib/eval/runnable.h"
#include "lib/ir/rewrite.h"

namespace hlocc {
namespace eval {
namespace {

absl::Status CheckEvaluable(const Instruction& inst) {
  HLOCC_RETURN_IF_ERROR(CheckRunnable(inst));
  if (inst.shape().is_static()) return absl::OkStatus();
  return UnsupportedErrorAt(inst.location(),
                            "{} has the dynamic shape {}; run the pad-dynamic pass first",
                            inst.name(), inst.shape());
}

}  // namespace

absl::StatusOr<const Evaluation::Plan*> Evaluation::PlanFor(const Computation& computation) {
  if (auto found = plans_.find(&computation); found != plans_.end()) return &found->second;
  Plan plan;
  plan.uses.resize(computation.instructions().size());
  ++plan.uses[computation.root()->position()];
  const Users users(computation);
  for (const Instruction* inst : computation.instructions()) {
    HLOCC_RETURN_IF_ERROR(CheckEvaluable(*inst));
    for (const Instruction* operand : inst->operands()) ++plan.uses[operand->position()];
    if (inst->Is(Opcode::kGetTupleElement)) continue;
    // A tuple is taken apart at once, so that it does not keep its elements shared.
    size_t next = plan.order.size();
    for (plan.order.push_back(inst); next < plan.order.size(); ++next) {
      for (const Instruction* user : users.Of(plan.order[next])) {
        if (user->Is(Opcode::kGetTupleElement)) plan.order.push_back(user);
      }
    }
  }
  return &(plans_[&computation] = std::move(plan));
}

absl::StatusOr<Literal> Evaluation::Run(const Computation& computation, Values arguments) {
  HLOCC_ASSIGN_OR_RETURN(const Plan* plan, PlanFor(computation));
  std::vector<int32_t> uses_left = plan->uses;
  std::vector<Literal> values(uses_left.size());
  std::vector<Literal> operands;
  for (const Instruction* inst : plan->order) {
    HLOCC_RETURN_IF_ERROR(Count(1, /*scalar=*/false));
    Literal& value = values[inst->position()];
    if (inst->Is(Opcode::kParameter)) {
      value = std::move(arguments[inst->Get(attr::kParameterNumber)]);
    } else if (inst->Is(Opcode::kGetTupleElement)) {
      const int64_t tuple = inst->operand(0)->position();
      value = values[tuple].elements()[inst->Get(attr::kIndex)];
      if (--uses_left[tuple] == 0) values[tuple] = Literal();
    } else {
      for (const Instruction* operand : inst->operands()) {
        Literal& source = values[operand->position()];
        operands.push_back(--uses_left[operand->position()] == 0 ? std::move(source) : source);
      }
      absl::StatusOr<Literal> result = Run(*inst, operands);
      if (!result.ok()) return Locate(result.status(), inst->location());
      value = *std::move(result);
      operands.clear();
    }
    if (observing_ && options_.observer) HLOCC_RETURN_IF_ERROR(options_.observer(*inst, value));
    if (uses_left[inst->position()] == 0) value = Literal();
  }
  return std::move(values[computation.root()->position()]);
}

absl::StatusOr<Literal> Evaluation::RunUnobserved(const Computation& computation,
                                                  Values arguments) {
  const bool was_observing = std::exchange(observing_, false);
  absl::StatusOr<Literal> result = Run(computation, arguments);
  observing_ = was_observing;
  return result;
}

absl::Status Evaluation::Count(int64_t instructions, bool scalar) {
  constexpr int64_t kScalarsBetweenChecks = 4096;
  instructions_ += instructions;
  if (options_.max_instructions && instructions_ > *options_.max_instructions) {
    return absl::DeadlineExceededError(
        Format("the evaluation did not end within {} instructions", *options_.max_instructions));
  }
  if (!options_.deadline || (scalar && instructions_ < next_clock_check_)) return absl::OkStatus();
  next_clock_check_ = instructions_ + kScalarsBetweenChecks;
  if (std::chrono::steady_clock::now() < *options_.deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("the evaluation did not end in time");
}

}  // namespace eval

namespace {

// While it lives, the thread keeps denormals and rounds to nearest, whatever its caller has set.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    fegetmode(&saved_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { fesetmode(&saved_); }

 private:
  femode_t saved_;
};

absl::Status CheckValues(std::string_view owner, std::span<Instruction* const> wanted,
                         std::span<const Literal> values) {
  if (values.size() != wanted.size()) {
    return Error("{} takes {} value(s), but was given {}", owner, wanted.size(), values.size());
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    HLOCC_RETURN_IF_ERROR(eval::CheckEvaluable(*wanted[i]));
    if (values[i].shape() != wanted[i]->shape() || values[i].is_elided()) {
      return ErrorAt(wanted[i]->location(), "{} is {}, but was given {}{}", wanted[i]->name(),
                     wanted[i]->shape(), values[i].is_elided() ? "an elided " : "",
                     values[i].shape());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Literal> Evaluate(const Module& module, std::span<const Literal> arguments,
                                 const EvalOptions& options) {
  return Evaluate(*module.entry(), arguments, options);
}

absl::StatusOr<Literal> Evaluate(const Computation& computation, std::span<const Literal> arguments,
                                 const EvalOptions& options) {
  HLOCC_RETURN_IF_ERROR(CheckValues(computation.name(), computation.Parameters(), arguments));
  std::vector<Literal> copies(arguments.begin(), arguments.end());
  const DefaultFloatMode mode;
  return eval::Evaluation(options).Run(computation, copies);
}

absl::StatusOr<Literal> EvaluateInstruction(const Instruction& inst,
                                            std::span<const Literal> operands,
                                            const EvalOptions& options) {
  HLOCC_RETURN_IF_ERROR(eval::CheckEvaluable(inst));
  HLOCC_RETURN_IF_ERROR(CheckValues(inst.name(), inst.operands(), operands));
  std::vector<Literal> copies(operands.begin(), operands.end());
  const DefaultFloatMode mode;
  absl::StatusOr<Literal> result = eval::Evaluation(options).Run(inst, copies);
  if (!result.ok()) return Locate(result.status(), inst.location());
  return result;
}

}  // namespace hlocc
