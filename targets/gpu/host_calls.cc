#include "targets/gpu/host_calls.h"

#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

#include "lib/ir/builder.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/program_builder.h"

namespace hlocc {
namespace {

// A module that applies `inst` to its parameters. It needs only a plan, since `inst` has had the
// other passes.
std::unique_ptr<Module> ModuleAround(const Instruction& inst) {
  auto module = std::make_unique<Module>("host");
  // A Python callback is told its place.
  module->header.source = inst.parent()->parent()->header.source;
  module->header.stack_tables = inst.parent()->parent()->header.stack_tables;
  Computation* entry = module->AddComputation("main");
  Builder b(entry, &inst);
  Operands operands;
  for (const Instruction* operand : inst.operands())
    operands.push_back(b.Parameter(std::ssize(operands), operand->shape()));
  Instruction* call = b.Clone(inst, std::move(operands));
  // A custom call may name computations, which its function cannot see.
  call->Erase(attr::kCalledComputations);
  call->Erase(attr::kToApply);
  call->set_location(inst.location());
  entry->set_root(call);
  module->set_entry(entry);
  return module;
}

void AddMissing(std::vector<std::string>& list, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!Contains(list, name)) list.push_back(name);
  }
}

}  // namespace

std::string HostCallSymbol(const LaunchPlan& plan, size_t number) {
  return Format("{}.host.{}", plan.signature.symbol, number);
}

absl::StatusOr<HostIr> BuildHostCalls(const LaunchPlan& plan,
                                      std::span<const MachineOptions> machines, FpMode fp,
                                      llvm::LLVMContext& context) {
  std::vector<LoweredModule> versions;
  for (const MachineOptions& options : machines) {
    HLOCC_ASSIGN_OR_RETURN(versions.emplace_back().machine, ResolveMachine(options));
  }
  HostIr host{.target = InterfaceTarget(versions[0].machine)};
  host.ir = NewIrModule(host.target, plan.signature.symbol, context);
  for (size_t i = 0; i < plan.host_calls.size(); ++i) {
    const std::unique_ptr<Module> module = ModuleAround(*plan.host_calls[i]);
    HLOCC_RETURN_IF_ERROR(PlanCpuKernels(*module, versions[0].machine.features, fp).status());
    for (LoweredModule& version : versions) version.module = module.get();
    ConstantPool pool("");
    HLOCC_ASSIGN_OR_RETURN(ProgramIr program, BuildProgram(versions, {.fp = fp},
                                                           HostCallSymbol(plan, i), pool, context));
    HLOCC_CHECK(pool.data().empty());
    HLOCC_CHECK(!llvm::Linker::linkModules(*host.ir, std::move(program.ir)));
    AddMissing(host.custom_calls, program.interface.custom_calls);
    AddMissing(host.libraries, program.interface.libraries);
  }
  return host;
}

}  // namespace hlocc
