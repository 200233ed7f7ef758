#include "lib/text/xla_text.h"

#include "lib/ir/kernel_plan.h"
#include "lib/ir/rewrite.h"
#include "lib/text/header_parser.h"
#include "lib/text/plan_text.h"
#include "lib/text/printer.h"

namespace hlocc {

std::string PrintForXla(const Module& module) {
  const std::unique_ptr<Module> copy = module.Clone();
  ModuleHeader& header = copy->header;
  header.is_partitioned = IsNamedAsPartitioned(*copy->entry());
  header.has_whole_arrays = false;
  header.result_names.clear();
  header.planned_for.clear();
  const auto translate = [](Builder& b, Instruction* inst) -> absl::StatusOr<Instruction*> {
    Instruction* result = inst;
    if (inst->HasTrait(kExtension) || (inst->Is(Opcode::kFft) && inst->Has(attr::kDimensions))) {
      result = b.Op(Opcode::kCustomCall, inst->shape(), inst->operands(),
                    {attr::kCustomCallTarget(Format("hlocc.{}", inst->opcode()))});
    }
    if (inst->Has(attr::kPlan) && !inst->Has(attr::kBackendConfig)) {
      std::string plan = "plan=";
      AppendPlan(plan, PlanOf(*inst));
      result->Set(attr::kBackendConfig(plan));
    }
    result->Erase(attr::kPlan);
    result->Erase(attr::kLabel);
    return result;
  };
  HLOCC_CHECK(Rewrite(*copy, translate).ok());
  return PrintModule(*copy);
}

}  // namespace hlocc
