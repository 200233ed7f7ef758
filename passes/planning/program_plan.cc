#include "passes/planning/program_plan.h"

#include "lib/ir/custom_call.h"
#include "passes/planning/buffer_plan.h"
#include "passes/planning/kernel_kind.h"

namespace hlocc {
namespace {

using Arrays = std::vector<PlanArray>;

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
    if (IsView(inst) || (IsKernel(inst) && inst.shape().byte_size() == 0)) return absl::OkStatus();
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
    Frame inner{*call.callees[step.inner.size()], std::move(parameters), std::move(results),
                ArrayOf(frame, call.nested_arena).offset};
    HLOCC_ASSIGN_OR_RETURN(step.inner.emplace_back(), StepsOf(callee, std::move(inner)));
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

  ProgramPlan program_;
  absl::flat_hash_map<const Instruction*, int64_t> constants_;
};

}  // namespace

absl::StatusOr<ProgramPlan> PlanProgram(const Module& module, const DumpHooks& dump) {
  const BufferPlan buffers(module);
  if (dump.on_artifact) dump.on_artifact("buffer-assignment.txt", buffers.ToString());
  return ProgramPlanner().Plan(*module.entry(), buffers.entry());
}

}  // namespace hlocc
