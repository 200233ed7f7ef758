#include "passes/planning/program_plan.h"

#include "lib/ir/custom_call.h"
#include "passes/planning/buffer_plan.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

using Arrays = std::vector<PlanArray>;

// Instructions, with those of what they call. A shorter computation is copied into each caller.
constexpr int64_t kMinSizeOfFunction = 64;
// What copies may add to a program that has no functions.
constexpr int64_t kMaxCopiedInstructions = 1'000'000;

// Chooses the computations that become functions, so that code grows only as the text does.
class Sharing {
 public:
  Sharing(const ComputationPlan& entry, bool has_functions) {
    CountCallers(entry);
    int64_t written = 0;
    for (const ComputationPlan* plan : callees_first_) {
      Node& node = nodes_[plan];
      written += node.size = std::ssize(plan->steps);
      ForEachCallee(*plan, [&](const ComputationPlan& callee) {
        node.size = SaturatingAdd(node.size, IsFunction(callee) ? 1 : nodes_.at(&callee).size);
      });
      node.is_function = has_functions && node.callers > 1 && node.size >= kMinSizeOfFunction;
    }
    copied_ = has_functions ? 0 : nodes_[&entry].size - written;
  }

  bool IsFunction(const ComputationPlan& plan) const { return nodes_.at(&plan).is_function; }
  int64_t copied() const { return copied_; }

 private:
  struct Node {
    int64_t callers = 0;
    int64_t size = 0;
    bool is_function = false;
  };

  static int64_t SaturatingAdd(int64_t a, int64_t b) { return std::min(a + b, INT64_MAX / 2); }

  static void ForEachCallee(const ComputationPlan& plan,
                            absl::FunctionRef<void(const ComputationPlan&)> visit) {
    for (const ComputationPlan::Step& step : plan.steps) {
      for (const ComputationPlan* callee : step.callees) visit(*callee);
    }
  }

  void CountCallers(const ComputationPlan& plan) {
    if (nodes_[&plan].callers++ > 0) return;
    ForEachCallee(plan, [&](const ComputationPlan& callee) { CountCallers(callee); });
    callees_first_.push_back(&plan);
  }

  absl::flat_hash_map<const ComputationPlan*, Node> nodes_;
  std::vector<const ComputationPlan*> callees_first_;
  int64_t copied_ = 0;
};

// One call of a computation, as it is being planned.
struct Frame {
  const ComputationPlan& plan;
  Arrays parameters;
  Arrays results;
  int64_t arena = 0;
  absl::flat_hash_map<int, PlanArray> stack;  // By slot.
  PlanSteps steps;

  const ComputationPlan::Step& StepOf(const Instruction& inst) const {
    return plan.steps[inst.position()];
  }
};

// The leaves of `shape`, where `buffer` numbers only the arrays.
Arrays NumberLeaves(const Shape& shape, PlanArray::Buffer buffer) {
  Arrays leaves;
  int64_t index = 0;
  for (const Shape& leaf : shape.Leaves()) {
    leaves.push_back(leaf.is_array() ? PlanArray{buffer, index++} : PlanArray{});
  }
  return leaves;
}

class ProgramPlanner {
 public:
  explicit ProgramPlanner(const Sharing& sharing) : sharing_(sharing) {}

  absl::StatusOr<ProgramPlan> Plan(const Computation& entry, const ComputationPlan& buffers) && {
    std::vector<Shape> parameters;
    for (const Instruction* parameter : entry.Parameters())
      parameters.push_back(parameter->shape());
    program_.arena_bytes = buffers.arena_bytes;
    HLOCC_ASSIGN_OR_RETURN(
        program_.steps,
        StepsOf(entry, {buffers, NumberLeaves(Shape::Tuple(parameters), PlanArray::kArgument),
                        NumberLeaves(entry.root()->shape(), PlanArray::kResult)}));
    return std::move(program_);
  }

 private:
  PlanArray NewOnStack(int64_t bytes) {
    program_.stack_bytes.push_back(bytes);
    return {PlanArray::kStack, std::ssize(program_.stack_bytes) - 1, 0, bytes};
  }

  PlanArray ArrayOf(Frame& frame, int number) {
    const Slot& slot = frame.plan.slots[number];
    PlanArray array;
    if (slot.kind == Slot::kParameter) {
      array = frame.parameters[slot.place];
    } else if (slot.kind == Slot::kResult) {
      array = frame.results[slot.place];
    } else if (slot.kind == Slot::kArena) {
      array.offset = frame.arena + slot.place;
    } else if (slot.kind == Slot::kStack) {
      const auto [place, is_new] = frame.stack.try_emplace(number);
      if (is_new) place->second = NewOnStack(slot.bytes);
      array = place->second;
    } else if (slot.bytes > 0) {
      const auto [place, is_new] = constants_.try_emplace(slot.source, constants_.size());
      if (is_new) program_.constants.push_back(slot.source);
      array = {PlanArray::kConstants, place->second};
    }
    array.bytes = slot.bytes;
    return array;
  }

  Arrays LeavesOf(Frame& frame, const Instruction& inst) {
    Arrays leaves;
    for (int slot : frame.StepOf(inst).leaves) leaves.push_back(ArrayOf(frame, slot));
    return leaves;
  }

  // The arrays of the operands, and then of the result.
  Arrays ArraysAround(Frame& frame, const Instruction& inst) {
    Arrays arrays;
    auto add = [&](const Instruction& value) {
      const std::vector<int>& slots = frame.StepOf(value).leaves;
      if (value.shape().is_array()) return arrays.push_back(ArrayOf(frame, slots[0]));
      const std::vector<Shape> shapes = value.shape().Leaves();
      for (size_t i = 0; i < shapes.size(); ++i) {
        if (shapes[i].is_array()) arrays.push_back(ArrayOf(frame, slots[i]));
      }
    };
    for (const Instruction* operand : inst.operands()) add(*operand);
    add(inst);
    return arrays;
  }

  void AddCopies(Frame& frame, const std::vector<SlotCopy>& copies) {
    for (auto [from, to] : copies) {
      const Arrays ends = {ArrayOf(frame, from), ArrayOf(frame, to)};
      if (ends[0].bytes > 0 && ends[0] != ends[1])
        frame.steps.push_back({PlanStep::kCopy, nullptr, ends});
    }
  }

  absl::StatusOr<PlanSteps> StepsOf(const Computation& computation, Frame frame) {
    AddCopies(frame, frame.plan.first_copies);
    for (const Instruction* inst : computation.instructions()) {
      AddCopies(frame, frame.StepOf(*inst).copies);
      HLOCC_RETURN_IF_ERROR(AddInstruction(frame, *inst));
    }
    AddCopies(frame, frame.plan.last_copies);
    return std::move(frame.steps);
  }

  absl::Status AddInstruction(Frame& frame, const Instruction& inst) {
    auto add = [&](PlanStep::Kind kind, Arrays arrays) {
      frame.steps.push_back({kind, &inst, std::move(arrays)});
      return absl::OkStatus();
    };
    if (IsView(inst) || frame.StepOf(inst).is_needless ||
        (IsKernel(inst) && inst.shape().byte_size() == 0))
      return absl::OkStatus();
    if (inst.Has(attr::kPlan)) return add(PlanStep::kKernel, ArraysAround(frame, inst));
    if (IsCustomCall(inst, CustomCallKind::kRngStream))
      return add(PlanStep::kRngStream, LeavesOf(frame, inst));
    switch (inst.opcode()) {
      case Opcode::kParameter:
      case Opcode::kConstant:
      case Opcode::kTuple:
      case Opcode::kGetTupleElement:
      case Opcode::kAfterAll:
        return absl::OkStatus();
      case Opcode::kWhile:
        return AddLoop(frame, inst);
      case Opcode::kConditional:
        return AddBranch(frame, inst);
      case Opcode::kCustomCall:
      case Opcode::kInfeed:
      case Opcode::kOutfeed:
        return add(PlanStep::kHost, ArraysAround(frame, inst));
      default:
        return UnsupportedErrorAt(inst.location(), "this target cannot compile {}", inst.opcode());
    }
  }

  // Appends the steps of the next computation that `step` calls.
  absl::Status AddCallee(Frame& frame, PlanStep& step, const Computation& callee, Arrays parameters,
                         Arrays results) {
    const ComputationPlan::Step& call = frame.StepOf(*step.instruction);
    const ComputationPlan& plan = *call.callees[step.inner.size()];
    const PlanArray arena = ArrayOf(frame, call.nested_arena);
    if (!sharing_.IsFunction(plan)) {
      HLOCC_ASSIGN_OR_RETURN(
          step.inner.emplace_back(),
          StepsOf(callee, {plan, std::move(parameters), std::move(results), arena.offset}));
      return absl::OkStatus();
    }
    if (!functions_.contains(&plan)) {
      Frame own{plan, parameters, results};
      for (int64_t i = 0; i < std::ssize(parameters); ++i)
        own.parameters[i] = {PlanArray::kArgument, i};
      for (int64_t i = 0; i < std::ssize(results); ++i) own.results[i] = {PlanArray::kResult, i};
      HLOCC_ASSIGN_OR_RETURN(PlanSteps steps, StepsOf(callee, std::move(own)));
      functions_[&plan] = std::ssize(program_.functions);
      program_.functions.push_back({std::move(steps), std::ssize(parameters)});
    }
    parameters.insert(parameters.end(), results.begin(), results.end());
    parameters.push_back(arena);
    step.inner.push_back({{.kind = PlanStep::kCall,
                           .instruction = step.instruction,
                           .arrays = std::move(parameters),
                           .number = functions_[&plan]}});
    return absl::OkStatus();
  }

  absl::Status AddLoop(Frame& frame, const Instruction& loop) {
    PlanStep step{PlanStep::kLoop, &loop, {NewOnStack(1)}};
    const std::vector<int>& spares = frame.StepOf(loop).spares;
    Arrays current = LeavesOf(frame, loop);
    Arrays next = step.state = current;
    for (size_t i = 0; i < spares.size(); ++i) {
      if (spares[i] < 0) continue;
      const int64_t index = program_.alternating_arrays++;
      step.alternations.push_back({index, current[i], ArrayOf(frame, spares[i])});
      current[i] = {PlanArray::kCurrent, index};
      next[i] = {PlanArray::kNext, index};
    }
    HLOCC_RETURN_IF_ERROR(
        AddCallee(frame, step, *loop.Get(attr::kCondition), current, step.arrays));
    HLOCC_RETURN_IF_ERROR(AddCallee(frame, step, *loop.Get(attr::kBody), current, next));
    frame.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  absl::Status AddBranch(Frame& frame, const Instruction& conditional) {
    PlanStep step{PlanStep::kBranch, &conditional, LeavesOf(frame, *conditional.operand(0))};
    for (const Computation* branch : conditional.Branches()) {
      const Instruction& operand = *conditional.operand(std::ssize(step.inner) + 1);
      HLOCC_RETURN_IF_ERROR(
          AddCallee(frame, step, *branch, LeavesOf(frame, operand), LeavesOf(frame, conditional)));
    }
    frame.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  const Sharing& sharing_;
  ProgramPlan program_;
  absl::flat_hash_map<const ComputationPlan*, int64_t> functions_;
  absl::flat_hash_map<const Instruction*, int64_t> constants_;
};

}  // namespace

absl::StatusOr<ProgramPlan> PlanProgram(const Module& module, const DumpHooks& dump,
                                        bool has_functions, StackLimits stack) {
  const BufferPlan buffers(module, stack);
  if (dump.on_artifact) dump.on_artifact("buffer-assignment.txt", buffers.ToString());
  const Sharing sharing(buffers.entry(), has_functions);
  if (sharing.copied() > kMaxCopiedInstructions) {
    return UnsupportedErrorAt(
        module.entry()->location,
        "this target copies a loop or branch into each place that runs it, which "
        "here would add over {} instructions",
        kMaxCopiedInstructions);
  }
  return ProgramPlanner(sharing).Plan(*module.entry(), buffers.entry());
}

}  // namespace hlocc
