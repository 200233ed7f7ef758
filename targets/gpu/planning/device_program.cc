#include "targets/gpu/planning/device_program.h"

#include "lib/analysis/arena.h"
#include "lib/analysis/while_loop.h"
#include "lib/ir/collective_call.h"
#include "lib/ir/kernel_plan.h"
#include "lib/ir/rewrite.h"
#include "lib/support/remedy.h"
#include "passes/planning/fingerprint.h"
#include "targets/gpu/planning/gpu_device.h"
#include "targets/gpu/planning/idle_counters.h"
#include "targets/gpu/planning/resident_plan.h"

namespace hlocc {
namespace {

int64_t WorkspaceBytes(const PlanSteps& steps) {
  int64_t bytes = 0;
  for (const Series& series : SplitIntoSeries(steps)) {
    const PlanStep& first = series.steps[0];
    if (series.is_resident) {
      bytes = std::max(bytes, ResidentLayout(series.steps).workspace_bytes);
    } else if (first.kind == PlanStep::kKernel) {
      bytes = std::max(bytes, PlanOf(*first.instruction).scratch_bytes);
    } else {
      for (const PlanSteps& inner : first.inner) bytes = std::max(bytes, WorkspaceBytes(inner));
    }
  }
  return bytes;
}

class DevicePlanner {
 public:
  DevicePlanner(const Module& module, ProgramPlan plan) : effects_(module), plan_(std::move(plan)) {
    program_.steps = std::move(plan_.steps);
    program_.scratch_bytes = plan_.arena_bytes;
    program_.alternating_arrays = plan_.alternating_arrays;
  }

  absl::StatusOr<DeviceProgram> Plan() && {
    absl::Status status;
    ForEachStep(program_.steps, [&](PlanStep& step) {
      if (step.kind == PlanStep::kLoop) CountTrips(step);
      if (step.kind == PlanStep::kHost) status.Update(NumberHostCall(step));
      for (PlanArray& array : step.arrays) Place(array);
      for (PlanArray& array : step.state) Place(array);
      for (Alternation& array : step.alternations) {
        Place(array.home);
        Place(array.spare);
      }
      if (step.kind == PlanStep::kRngStream) CopyRngStream(step);
    });
    HLOCC_RETURN_IF_ERROR(status);
    program_.workspace_offset = RoundUp(program_.scratch_bytes, kArenaAlignment);
    program_.scratch_bytes = program_.workspace_offset + WorkspaceBytes(program_.steps);
    return std::move(program_);
  }

 private:
  void CountTrips(PlanStep& step) {
    const Instruction& loop = *step.instruction;
    if (!effects_.Has(*loop.Get(attr::kCondition))) step.trip_count = TripCount(loop);
    if (!step.trip_count) return;
    step.arrays.clear();
    step.inner[0].clear();
    const Users& users = users_.try_emplace(loop.parent(), *loop.parent()).first->second;
    const std::vector<const Instruction*> idle = IdleCounters(loop, users);
    // One that is not computed in place would leave its result unwritten.
    std::erase_if(step.inner[1], [&](const PlanStep& inner) {
      return Contains(idle, inner.instruction) && Contains(step.state, inner.arrays.back());
    });
  }

  absl::Status NumberHostCall(PlanStep& step) {
    const Instruction& inst = *step.instruction;
    if (PrimitiveOf(inst)) {
      return WithRemedy(
          Remedy::kTargetCpu,
          UnsupportedErrorAt(inst.location(),
                             "the GPU target runs on one device and has no collectives"));
    }
    const auto [call, is_new] = host_calls_.try_emplace(Fingerprint(inst), host_calls_.size());
    if (is_new) program_.host_calls.push_back(&inst);
    step.number = call->second;
    return absl::OkStatus();
  }

  void CopyRngStream(PlanStep& step) {
    const PlanArray result = step.arrays[0];
    if (!program_.rng_stream) {
      program_.rng_stream = step;
      program_.rng_stream->arrays = {
          {PlanArray::kScratch, 0, ReserveScratch(result.bytes), result.bytes}};
    }
    step = {PlanStep::kCopy, nullptr, {program_.rng_stream->arrays[0], result}};
  }

  int64_t ReserveScratch(int64_t bytes) {
    const int64_t offset = RoundUp(program_.scratch_bytes, kSectorBytes);
    program_.scratch_bytes = offset + bytes;
    return offset;
  }

  int64_t ReserveConstant(const Instruction* constant) {
    const int64_t bytes = constant->shape().byte_size();
    const int64_t offset =
        RoundUp(constant_bytes_, bytes > kGpuVectorBytes ? kArenaAlignment : kGpuVectorBytes);
    program_.constants.emplace_back(constant, offset);
    constant_bytes_ = offset + bytes;
    return offset;
  }

  void Place(PlanArray& array) {
    const bool is_constant = array.buffer == PlanArray::kConstants;
    if (!is_constant && array.buffer != PlanArray::kStack) return;
    const auto [offset, is_new] = offsets_.try_emplace({is_constant, array.index});
    if (is_new) {
      offset->second = is_constant ? ReserveConstant(plan_.constants[array.index])
                                   : ReserveScratch(plan_.stack_bytes[array.index]);
    }
    array = {is_constant ? PlanArray::kConstants : PlanArray::kScratch, 0, offset->second,
             array.bytes};
  }

  SideEffects effects_;
  ProgramPlan plan_;
  DeviceProgram program_;
  int64_t constant_bytes_ = 0;
  absl::flat_hash_map<std::pair<bool, int64_t>, int64_t> offsets_;
  absl::flat_hash_map<std::string, int64_t> host_calls_;  // By fingerprint.
  std::map<const Computation*, Users> users_;
};

}  // namespace

absl::StatusOr<DeviceProgram> PlanDeviceProgram(const Module& module, const DumpHooks& dump) {
  HLOCC_ASSIGN_OR_RETURN(ProgramPlan plan, PlanProgram(module, dump, /*has_functions=*/false));
  return DevicePlanner(module, std::move(plan)).Plan();
}

}  // namespace hlocc
