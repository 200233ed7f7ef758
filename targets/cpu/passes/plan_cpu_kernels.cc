// Completes the plan of each kernel, through the planner of its kind (targets/cpu/planning).

#include "passes/kernels/attention_fusion.h"
#include "passes/kernels/kernel_passes.h"
#include "passes/kernels/plan_kernels.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/addresses.h"
#include "targets/cpu/planning/attention_plan.h"
#include "targets/cpu/planning/cpu_request.h"
#include "targets/cpu/planning/small_matrix_plan.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

bool CanBeInline(const Instruction& inst, KernelKind kind, int64_t tasks) {
  return tasks == 1 &&
         (kind == KernelKind::kLoop || kind == KernelKind::kUpdate || SmallMatrices::Match(inst));
}

// Marks tiny kernels, in the order of the program, until the entry function is long enough.
class InlineChooser {
 public:
  InlineChooser(const Module& module, bool wants_small_code) {
    uses_[module.entry()].copies = 1;
    const std::vector<Computation*> callees_first = module.Computations();
    for (auto caller = callees_first.rbegin(); caller != callees_first.rend(); ++caller) {
      const Use around = uses_[*caller];
      for (const Instruction* inst : (*caller)->instructions()) {
        if (!inst->HasTrait(kControlFlow)) continue;
        for (const Computation* callee : inst->CalledComputations()) {
          Use& use = uses_[callee];
          use.copies = std::min(use.copies + around.copies, t::kMaxInlinedInstructions);
          use.is_in_loop |= around.is_in_loop || (inst->Is(Opcode::kWhile) && !wants_small_code);
        }
      }
    }
  }

  void Visit(const Computation& computation) {
    const Use use = std::exchange(uses_[&computation], {});
    if (use.copies == 0) return;
    for (Instruction* inst : computation.instructions()) {
      if (budget_ < 0) return;
      if (IsKernel(*inst)) Consider(*inst, use);
      if (!inst->HasTrait(kControlFlow)) continue;
      for (const Computation* callee : inst->CalledComputations()) Visit(*callee);
    }
  }

 private:
  struct Use {
    int64_t copies = 0;       // Of its code.
    bool is_in_loop = false;  // And so worth more code.
  };

  static std::optional<int64_t> SizeIfTiny(const Kernel& kernel, KernelKind kind, const Use& use) {
    if (const auto small = SmallMatrices::Match(kernel.instruction()))
      return use.is_in_loop ? InlineSize(*small) : std::nullopt;
    const Instruction& written =
        kind == KernelKind::kLoop ? kernel.root() : *kernel.root().operand(1);
    const int64_t most = use.is_in_loop ? t::kMaxInlineElementsInLoop : t::kMaxInlineElements;
    if (Product(ResultDims(written)) > most ||
        std::ranges::any_of(kernel.body(), [](auto* member) { return IsLongFold(*member); })) {
      return std::nullopt;
    }
    return std::ssize(kernel.body());
  }

  void Consider(Instruction& inst, const Use& use) {
    const KernelPlan& given = PlanOf(inst);
    if (given.kind || inst.shape().byte_size() == 0) return;  // A plan with a kind has decided.
    const Kernel kernel(inst);
    const KernelKind kind = KindOf(kernel);
    if (!CanBeInline(inst, kind, given.tasks)) return;
    const std::optional<int64_t> size = SizeIfTiny(kernel, kind, use);
    if (!size) return;
    budget_ -= use.copies * *size;
    KernelPlan plan = given;
    plan.is_inline = true;
    SetPlan(inst, std::move(plan));
  }

  absl::flat_hash_map<const Computation*, Use> uses_;
  int64_t budget_ = t::kMaxInlinedInstructions;
};

absl::Status PlanKernel(const CpuRequest& request, KernelPlan& plan) {
  if (request.fusion == nullptr) {
    plan.tasks = request.given.tasks;
    plan.is_inline = request.given.is_inline;
    if (plan.is_inline && !CanBeInline(request.kernel.instruction(), *plan.kind, plan.tasks))
      return Error("only a loop, an update or a small matrix of one task can be 'inline'");
  }
  const int64_t operands = request.kernel.instruction().operand_count();
  if (plan.kind != KernelKind::kTiles &&
      std::ranges::any_of(request.given.prefetch, [&](int64_t i) { return i >= operands; }))
    return Error("'prefetch' must number some of its {} operand(s)", operands);
#define HLOCC_KERNEL(Name, spelling) \
  if (plan.kind == KernelKind::k##Name) return Plan##Name##Kernel(request, plan);
#include "lib/ir/kernel_kinds.def"
  HLOCC_FAIL("{} has no planner", *plan.kind);
}

}  // namespace

absl::StatusOr<bool> PlanCpuKernels(Module& module, const CpuFeatures& features, FpMode fp) {
  const std::string machine = features.has_vectors
                                  ? Format("cpu with {} vectors of {} bytes",
                                           features.vector_registers, features.vector_bytes)
                                  : Format("cpu with {} scalars", features.vector_registers);
  const bool was_foreign = DropForeignPlans(module, machine);
  HLOCC_ASSIGN_OR_RETURN(const bool legalized, LegalizeFusions(module));
  auto runs_attention = [&](const Instruction& fusion) {
    return CheckAttention(AttentionForm::Of(Kernel(fusion)).value(), features, fp);
  };
  HLOCC_ASSIGN_OR_RETURN(const bool unfused, LegalizeAttention(module, runs_attention));
  InlineChooser(module, features.wants_small_code).Visit(*module.entry());
  absl::flat_hash_map<const Computation*, bool> reads_memory;
  auto plan_kernel = [&](const PlanRequest& request, KernelPlan& plan) {
    const auto [known, is_new] = reads_memory.try_emplace(request.kernel.instruction().parent());
    if (is_new) known->second = ReadsMemory(*known->first, features);
    return PlanKernel({request, features, known->second}, plan);
  };
  HLOCC_ASSIGN_OR_RETURN(const bool changed, PlanKernels(module, {machine, plan_kernel}));
  return changed || was_foreign || legalized || unfused;
}

}  // namespace hlocc
