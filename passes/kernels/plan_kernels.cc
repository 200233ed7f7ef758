#include "passes/kernels/plan_kernels.h"

#include "lib/support/log.h"
#include "passes/planning/fingerprint.h"
#include "passes/planning/sequential.h"
#include "passes/planning/tiling.h"

namespace hlocc {
namespace {

class PlanPass {
 public:
  PlanPass(Module& module, const KernelPlanner& planner) : module_(module), planner_(planner) {}

  absl::StatusOr<bool> Run() {
    for (Computation* computation : SequentialComputations(module_)) {
      for (Instruction* inst : computation->instructions()) {
        if (planner_.runs(*inst)) HLOCC_RETURN_IF_ERROR(PlanWithMembers(*inst));
      }
    }
    for (Computation* computation : module_.Computations()) {
      for (Instruction* inst : computation->instructions()) {
        if (!inst->Has(attr::kPlan) || planned_.contains(inst)) continue;
        HLOCC_RETURN_IF_ERROR(RefuseIfBound(*inst, "it does not run as a kernel of its own"));
        changed_ |= SetPlan(*inst, {});
      }
    }
    const std::string machine = planned_.empty() ? "" : planner_.machine;
    return std::exchange(module_.header.planned_for, machine) != machine || changed_;
  }

 private:
  // The plan of a kernel, and then those of the kernels inside it.
  using Plans = std::vector<KernelPlan>;

  absl::Status PlanWithMembers(Instruction& inst) {
    // The members' plans depend on the fusion's, so each fusion needs a body of its own.
    if (IsTileFusion(inst) && !bodies_.insert(inst.Get(attr::kCalls)).second) {
      inst.Set(attr::kCalls(module_.CloneComputation(*inst.Get(attr::kCalls))));
      changed_ = true;
    }
    std::vector<Instruction*> kernels = TileMembers(inst);
    kernels.insert(kernels.begin(), &inst);
    // The layers of a network have the same kernels.
    Plans& plans = known_[{Fingerprint(inst), PlanOf(inst).location.known()}];
    if (plans.empty()) {
      HLOCC_ASSIGN_OR_RETURN(plans, PlanAll(kernels));
    }
    for (size_t i = 0; i < kernels.size(); ++i) {
      plans[i].location = PlanOf(*kernels[i]).location;
      changed_ |= SetPlan(*kernels[i], plans[i]);
      planned_.insert(kernels[i]);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Plans> PlanAll(std::span<Instruction* const> kernels) const {
    Plans plans(kernels.size());
    KernelPlan& whole = plans[0];
    HLOCC_ASSIGN_OR_RETURN(whole, Plan({Kernel(*kernels[0]), PlanOf(*kernels[0])}));
    if (kernels.size() == 1) return plans;
    // Those that carry sums keep their scratch, and the others take turns at theirs.
    const Tiling tiling = Tiling::Of(*kernels[0]).value();
    IndexContext context;
    const Index starts = tiling.Starts(context, context.Variables(tiling.Counts()));
    int64_t most = 0;
    for (size_t i = 1; i < kernels.size(); ++i) {
      const Tiling::Member& member = tiling.members()[i - 1];
      HLOCC_ASSIGN_OR_RETURN(plans[i],
                             Plan({Kernel(*kernels[i]), PlanOf(*kernels[i]), &whole,
                                   member.PointsAt(context, starts), member.IsCarried()}));
      if (member.IsCarried()) whole.scratch_bytes += plans[i].scratch_bytes;
      if (!member.IsCarried()) most = std::max(most, plans[i].scratch_bytes);
    }
    whole.scratch_bytes += most;
    return plans;
  }

  absl::StatusOr<KernelPlan> Plan(const PlanRequest& request) const {
    const Instruction& inst = request.kernel.instruction();
    const KernelPlan& given = request.given;
    absl::StatusOr<KernelPlan> plan = Complete(request);
    if (!plan.ok()) {
      HLOCC_RETURN_IF_ERROR(RefuseIfBound(inst, MessageOf(plan.status())));
      const KernelPlan least{.tile = given.tile, .tiled_dims = given.tiled_dims};
      return Complete({request.kernel, least, request.fusion, request.tile, request.is_carried});
    }
    if (!given.location.known()) return plan;
    const std::string_view unmet = FirstUnmetField(given, *plan);
    if (unmet.empty()) return plan;
    return RefuseIfBound(
        inst, Format("'{}' does not apply to this {} kernel on this target", unmet, *plan->kind));
  }

  absl::StatusOr<KernelPlan> Complete(const PlanRequest& request) const {
    const KernelPlan& given = request.given;
    KernelPlan plan{.kind = KindOf(request.kernel)};
    // A product is a loop like any other fold, but a tile is cut from the space of its own kind.
    const bool may_loop = plan.kind == KernelKind::kProduct && request.fusion == nullptr;
    if (given.kind == KernelKind::kLoop && may_loop) plan.kind = KernelKind::kLoop;
    if (given.kind && given.kind != plan.kind) {
      return Error("its kind is {}{}, not {}", *plan.kind, may_loop ? " or loop" : "", *given.kind);
    }
    if (request.kernel.instruction().shape().byte_size() == 0) return plan;  // It does not run.
    if (plan.kind == KernelKind::kTiles) plan.tile = given.tile;
    if (request.fusion != nullptr) plan.tiled_dims = given.tiled_dims;
    HLOCC_RETURN_IF_ERROR(planner_.plan(request, plan));
    return plan;
  }

  Module& module_;
  const KernelPlanner& planner_;
  bool changed_ = false;
  absl::flat_hash_set<const Instruction*> planned_;
  absl::flat_hash_set<const Computation*> bodies_;
  absl::flat_hash_map<std::pair<std::string, bool>, Plans> known_;
};

}  // namespace

absl::StatusOr<bool> PlanKernels(Module& module, const KernelPlanner& planner) {
  return PlanPass(module, planner).Run();
}

bool DropForeignPlans(Module& module, const std::string& machine) {
  std::string& planned_for = module.header.planned_for;
  if (planned_for.empty() || planned_for == machine) return false;
  Log(Verbosity::kQuiet, "the plans of '{}' are for {}, so new ones are made for {}", module.name(),
      std::exchange(planned_for, ""), machine);
  for (Computation* computation : module.Computations()) {
    for (Instruction* inst : computation->instructions()) {
      if (!inst->Has(attr::kPlan)) continue;
      const KernelPlan& plan = PlanOf(*inst);
      SetPlan(*inst, {.tile = plan.tile,
                      .tiled_dims = plan.tiled_dims,
                      .tasks = plan.tasks,
                      .resident = plan.resident});
    }
  }
  return true;
}

absl::Status RefuseIfBound(const Instruction& inst, std::string_view reason) {
  const Location location = PlanOf(inst).location;
  if (!location.known()) return absl::OkStatus();
  return ErrorAt(location, "'{}' cannot follow this plan: {}", inst.name(), reason);
}

}  // namespace hlocc
