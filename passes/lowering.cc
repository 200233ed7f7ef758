#include "passes/lowering.h"

#include "lib/eval/runnable.h"
#include "passes/registry.h"

namespace hlocc {

void AddLoweringPasses(Pipeline& pipeline) {
  pipeline.Add("expand-collectives");  // Leaves the program of one device.
  pipeline.Add("check-runnable");
  pipeline.Add("normalize-layouts");  // Before any rewrite gives a bitcast another operand.
  pipeline.Add("remove-markers");     // Turns asynchronous computations into calls.
  pipeline.Add("inline");
  pipeline.Add("expand-shorthands,expand-gamma");
  pipeline.Add("pad-dynamic");  // The other expansions assume static shapes.
  pipeline.Add("expand-batch-norm,expand-dots,expand-precision,expand-scan,expand-applied");
  pipeline.Add("inline");      // The fusions in which an expansion has just made a loop.
  pipeline.Add("expand-rng");  // Last, since its state is threaded through those loops.
}

absl::StatusOr<bool> Lower(Module& module, const CompileOptions& options) {
  Pipeline pipeline(CommonPasses());
  AddLoweringPasses(pipeline);
  return pipeline.Run(module, options);
}

bool RunsOnOneDevice(const Module& module) {
  return std::ranges::all_of(module.Computations(), [](const Computation* computation) {
    return std::ranges::all_of(computation->instructions(), [](const Instruction* inst) {
      return inst->Is(Opcode::kConstant) || CheckRunnable(*inst).ok();
    });
  });
}

absl::StatusOr<bool> CheckModuleRuns(Module& module) {
  const bool changed = module.RemoveUnusedComputations();
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      // An elided constant stops only code generation, which looks for them itself.
      if (!inst->Is(Opcode::kConstant)) HLOCC_RETURN_IF_ERROR(CheckRunnable(*inst));
    }
  }
  return changed;
}

}  // namespace hlocc
