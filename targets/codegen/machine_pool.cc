#include "targets/codegen/machine_pool.h"

#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "lib/support/parallel.h"

namespace hlocc {
namespace {

// Makes LLVM build the tables that it would otherwise build in the middle of the first function.
std::unique_ptr<llvm::TargetMachine> NewWarmMachine(const LlvmTarget& target,
                                                    const LlvmTarget& function_target) {
  std::unique_ptr<llvm::TargetMachine> machine = NewTargetMachine(target);
  llvm::LLVMContext context;
  llvm::Module module("", context);
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), false),
                             llvm::Function::ExternalLinkage, "", module);
  SetFunctionTarget(*function, function_target);
  machine->getSubtargetImpl(*function)->getInstrInfo()->getOpcodeAfterMemoryUnfold(0, true, false);
  return machine;
}

}  // namespace

MachinePool::~MachinePool() = default;

std::deque<MachinePool::Pending>& MachinePool::IdleFor(const LlvmTarget& target, bool optimizes) {
  return idle_[Format("{} {} {} {} {}", target.triple.str(), target.cpu, target.features,
                      target.abi, optimizes)];
}

void MachinePool::Prepare(const LlvmTarget& target, const LlvmTarget& function_target) {
  std::lock_guard lock(mutex_);
  std::deque<Pending>& idle = IdleFor(target, /*optimizes=*/true);
  if (!idle.empty() || AvailableCores() == 1) return;
  idle.push_back(std::async(std::launch::async | std::launch::deferred, NewWarmMachine, target,
                            function_target));
}

std::unique_ptr<llvm::TargetMachine> MachinePool::Take(const LlvmTarget& target, bool optimizes) {
  Pending pending;
  {
    std::lock_guard lock(mutex_);
    if (std::deque<Pending>& idle = IdleFor(target, optimizes); !idle.empty()) {
      pending = std::move(idle.front());
      idle.pop_front();
    }
  }
  if (pending.valid()) return pending.get();
  std::unique_ptr<llvm::TargetMachine> machine = NewTargetMachine(target);
  if (!optimizes) machine->setOptLevel(llvm::CodeGenOptLevel::None);
  return machine;
}

void MachinePool::GiveBack(const LlvmTarget& target, std::unique_ptr<llvm::TargetMachine> machine) {
  const bool optimizes = machine->getOptLevel() != llvm::CodeGenOptLevel::None;
  std::promise<std::unique_ptr<llvm::TargetMachine>> ready;
  ready.set_value(std::move(machine));
  std::lock_guard lock(mutex_);
  IdleFor(target, optimizes).push_back(ready.get_future());
}

}  // namespace hlocc
