// Follows the schedule and the buffer plan, as the CPU's entry function does. The scratch is the
// arena, then what the CPU would keep on its stack, and then one workspace for all kernels.
#include "targets/gpu/launch_plan.h"

#include "lib/analysis/arena.h"
#include "lib/analysis/while_loop.h"
#include "lib/ir/collective_call.h"
#include "lib/ir/custom_call.h"
#include "lib/ir/rewrite.h"
#include "passes/planning/buffer_plan.h"
#include "passes/planning/fingerprint.h"
#include "passes/planning/kernel_kind.h"
#include "targets/gpu/launches.h"
#include "targets/gpu/passes/gpu_pipeline.h"
#include "targets/gpu/planning/idle_counters.h"
#include "targets/gpu/rng_kernel.h"

namespace hlocc {
namespace {

using Arrays = std::vector<DeviceArray>;

constexpr int64_t kSectorBytes = 32;

// One computation, as it is being planned.
struct Frame {
  const ComputationPlan& plan;
  Arrays parameters;
  Arrays results;
  int64_t arena = 0;
  absl::flat_hash_map<int, int64_t> stack;
  PlanSteps steps;
  std::optional<Users> users;
};

// The leaves of `shape`, where `buffer` numbers only the arrays.
Arrays NumberLeaves(const Shape& shape, DeviceArray::Buffer buffer) {
  Arrays leaves;
  int64_t index = 0;
  for (const Shape& leaf : shape.Leaves()) {
    leaves.push_back(leaf.is_array() ? DeviceArray{buffer, index++} : DeviceArray{});
  }
  return leaves;
}

// Returns the most that a launch needs.
int64_t MoveWorkspace(PlanSteps& steps, int64_t offset) {
  int64_t bytes = 0;
  for (PlanStep& step : steps) {
    for (DeviceArray& array : step.arrays) {
      if (array.buffer != DeviceArray::kWorkspace) continue;
      bytes = std::max(bytes, array.offset + array.bytes);
      array = {DeviceArray::kScratch, 0, offset + array.offset, array.bytes};
    }
    for (PlanSteps& inner : step.inner) bytes = std::max(bytes, MoveWorkspace(inner, offset));
  }
  return bytes;
}

class PlanBuilder {
 public:
  PlanBuilder(const Module& module, GpuKernelTable& kernels)
      : module_(module), kernels_(kernels), buffers_(module), effects_(module) {}

  absl::StatusOr<LaunchPlan> Build(const DumpHooks& dump) && {
    const Computation& entry = *module_.entry();
    std::vector<Shape> parameters;
    for (const Instruction* parameter : entry.Parameters())
      parameters.push_back(parameter->shape());
    plan_.scratch_bytes = buffers_.entry().arena_bytes;
    HLOCC_ASSIGN_OR_RETURN(
        plan_.steps, StepsOf(entry, {buffers_.entry(),
                                     NumberLeaves(Shape::Tuple(parameters), DeviceArray::kArgument),
                                     NumberLeaves(entry.root()->shape(), DeviceArray::kResult)}));
    const int64_t workspace = RoundUp(plan_.scratch_bytes, kArenaAlignment);
    plan_.steps = EmitLaunches(std::move(plan_.steps), kernels_);
    HLOCC_RETURN_IF_ERROR(kernels_.status());
    if (rng_launch_) plan_.steps.insert(plan_.steps.begin(), *std::move(rng_launch_));
    plan_.scratch_bytes = workspace + MoveWorkspace(plan_.steps, workspace);
    if (dump.on_artifact) dump.on_artifact("buffer-assignment.txt", buffers_.ToString());
    return std::move(plan_);
  }

 private:
  int64_t ReserveScratch(int64_t bytes) {
    const int64_t offset = RoundUp(plan_.scratch_bytes, kSectorBytes);
    plan_.scratch_bytes = offset + bytes;
    return offset;
  }

  int64_t OffsetOfConstant(const Instruction& constant) {
    std::string& all = plan_.constants;
    const std::string_view bytes(reinterpret_cast<const char*>(constant.literal().data()),
                                 constant.shape().byte_size());
    auto place = constant_offsets_.find(&constant);
    if (place != constant_offsets_.end()) return place->second;
    const int64_t alignment =
        std::ssize(bytes) > kGpuVectorBytes ? kArenaAlignment : kGpuVectorBytes;
    const int64_t offset = RoundUp(std::ssize(all), alignment);
    all.resize(offset);
    all += bytes;
    return constant_offsets_[&constant] = offset;
  }

  DeviceArray ArrayOf(Frame& frame, int number) {
    const Slot& slot = frame.plan.slots[number];
    DeviceArray array;
    if (slot.kind == Slot::kParameter) {
      array = frame.parameters[slot.place];
    } else if (slot.kind == Slot::kResult) {
      array = frame.results[slot.place];
    } else if (slot.kind == Slot::kArena) {
      array.offset = frame.arena + slot.place;
    } else if (slot.kind == Slot::kStack) {
      const auto [place, is_new] = frame.stack.try_emplace(number);
      if (is_new) place->second = ReserveScratch(slot.bytes);
      array.offset = place->second;
    } else if (slot.bytes > 0) {
      array = {DeviceArray::kConstants, 0, OffsetOfConstant(*slot.source)};
    }
    array.bytes = slot.bytes;
    return array;
  }

  Arrays LeavesOf(Frame& frame, const Instruction& inst) {
    Arrays leaves;
    for (int slot : frame.plan.steps[inst.position()].leaves)
      leaves.push_back(ArrayOf(frame, slot));
    return leaves;
  }

  // The arrays of the operands, and then of the result.
  Arrays ArraysAround(Frame& frame, const Instruction& inst) {
    Arrays arrays;
    auto add = [&](const Instruction& value) {
      const std::vector<Shape> shapes = value.shape().Leaves();
      const Arrays leaves = LeavesOf(frame, value);
      for (size_t i = 0; i < shapes.size(); ++i) {
        if (shapes[i].is_array()) arrays.push_back(leaves[i]);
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
      AddCopies(frame, frame.plan.steps[inst->position()].copies);
      HLOCC_RETURN_IF_ERROR(AddInstruction(frame, *inst));
    }
    AddCopies(frame, frame.plan.last_copies);
    return std::move(frame.steps);
  }

  absl::Status AddInstruction(Frame& frame, const Instruction& inst) {
    if (PrimitiveOf(inst)) {
      return ErrorAt(inst.location(),
                     "the GPU target runs on one device and has no collectives; use --target=cpu");
    }
    if (IsView(inst)) return absl::OkStatus();
    if (IsKernel(inst) && inst.shape().byte_size() == 0) return absl::OkStatus();
    if (IsCustomCall(inst, CustomCallKind::kRngStream)) {
      AddRngStream(frame, inst);
      return absl::OkStatus();
    }
    if (RunsOnHost(inst)) {
      AddHostCall(frame, inst);
      return absl::OkStatus();
    }
    if (IsKernel(inst)) {
      frame.steps.push_back({PlanStep::kKernel, &inst, ArraysAround(frame, inst)});
      return absl::OkStatus();
    }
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
      default:
        return ErrorAt(inst.location(), "the GPU target cannot compile {}", inst.opcode());
    }
  }

  // One launch at the start of the plan picks the stream for the whole run.
  void AddRngStream(Frame& frame, const Instruction& call) {
    const DeviceArray result = LeavesOf(frame, call)[0];
    if (!rng_launch_) {
      const DeviceArray stream{DeviceArray::kScratch, 0, ReserveScratch(result.bytes),
                               result.bytes};
      rng_launch_ = EmitRngKernel(call, stream, kernels_.module());
    }
    frame.steps.push_back({PlanStep::kCopy, nullptr, {rng_launch_->arrays[0], result}});
  }

  void AddHostCall(Frame& frame, const Instruction& inst) {
    const auto [call, is_new] = host_calls_.try_emplace(Fingerprint(inst), host_calls_.size());
    if (is_new) plan_.host_calls.push_back(&inst);
    frame.steps.push_back({.kind = PlanStep::kHost,
                           .instruction = &inst,
                           .arrays = ArraysAround(frame, inst),
                           .host_call = call->second});
  }

  absl::StatusOr<PlanSteps> StepsOfCallee(Frame& frame, const Instruction& caller,
                                          const Computation& callee, ComputationPlan::Role role,
                                          Arrays parameters, Arrays results) {
    const int64_t arena = ArrayOf(frame, frame.plan.steps[caller.position()].nested_arena).offset;
    return StepsOf(callee,
                   {buffers_.Of(callee, role), std::move(parameters), std::move(results), arena});
  }

  absl::Status AddLoop(Frame& frame, const Instruction& loop) {
    PlanStep step{.kind = PlanStep::kLoop, .instruction = &loop, .inner = {{}, {}}};
    const std::vector<int>& spares = frame.plan.steps[loop.position()].spares;
    Arrays current = LeavesOf(frame, loop);
    Arrays next = step.state = current;
    for (size_t i = 0; i < spares.size(); ++i) {
      if (spares[i] < 0) continue;
      const int64_t index = plan_.alternating_arrays++;
      step.alternations.push_back({index, current[i], ArrayOf(frame, spares[i])});
      current[i] = {DeviceArray::kCurrent, index};
      next[i] = {DeviceArray::kNext, index};
    }
    const Computation& condition = *loop.Get(attr::kCondition);
    if (!effects_.Has(condition)) step.trip_count = TripCount(loop);
    if (!step.trip_count) {
      step.arrays = {{DeviceArray::kScratch, 0, ReserveScratch(1), 1}};
      HLOCC_ASSIGN_OR_RETURN(
          step.inner[0],
          StepsOfCallee(frame, loop, condition, ComputationPlan::kReadOnly, current, step.arrays));
    }
    HLOCC_ASSIGN_OR_RETURN(step.inner[1], StepsOfCallee(frame, loop, *loop.Get(attr::kBody),
                                                        ComputationPlan::kLoopBody, current, next));
    if (step.trip_count) {
      if (!frame.users) frame.users.emplace(*loop.parent());
      const std::vector<const Instruction*> idle = IdleCounters(loop, *frame.users);
      // One that is not computed in place would leave its result unwritten.
      std::erase_if(step.inner[1], [&](const PlanStep& inner) {
        return Contains(idle, inner.instruction) && Contains(step.state, inner.arrays.back());
      });
    }
    frame.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  absl::Status AddBranch(Frame& frame, const Instruction& conditional) {
    PlanStep step{PlanStep::kBranch, &conditional, LeavesOf(frame, *conditional.operand(0))};
    for (const Computation* branch : conditional.Branches()) {
      const Instruction& operand = *conditional.operand(std::ssize(step.inner) + 1);
      HLOCC_ASSIGN_OR_RETURN(step.inner.emplace_back(),
                             StepsOfCallee(frame, conditional, *branch, ComputationPlan::kReadOnly,
                                           LeavesOf(frame, operand), LeavesOf(frame, conditional)));
    }
    frame.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  const Module& module_;
  GpuKernelTable& kernels_;
  BufferPlan buffers_;
  SideEffects effects_;
  LaunchPlan plan_;
  std::optional<PlanStep> rng_launch_;
  absl::flat_hash_map<const Instruction*, int64_t> constant_offsets_;
  absl::flat_hash_map<std::string, int64_t> host_calls_;  // By fingerprint.
};

}  // namespace

absl::StatusOr<LaunchPlan> BuildLaunchPlan(const Module& module, Signature signature, int sm,
                                           GpuKernelTable& kernels, const DumpHooks& dump) {
  HLOCC_ASSIGN_OR_RETURN(LaunchPlan plan, PlanBuilder(module, kernels).Build(dump));
  plan.signature = std::move(signature);
  plan.sm = sm;
  return plan;
}

}  // namespace hlocc
