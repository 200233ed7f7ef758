// The caller's scratch holds the arena, and then a part for each worker.
#pragma once

#include "passes/planning/program_plan.h"
#include "targets/host/cpu_features.h"

namespace hlocc {

absl::StatusOr<ProgramPlan> PlanCpuProgram(const Module& module, const DumpHooks& dump,
                                           const CpuFeatures& features);

struct ScratchPlan {
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;
};

ScratchPlan PlanScratch(const ProgramPlan& program);

}  // namespace hlocc
