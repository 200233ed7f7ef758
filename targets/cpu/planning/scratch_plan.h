// The caller's scratch holds the arena, and then a part for each worker.
#pragma once

#include "passes/planning/program_plan.h"

namespace hlocc {

struct ScratchPlan {
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;
};

ScratchPlan PlanScratch(const ProgramPlan& program);

}  // namespace hlocc
