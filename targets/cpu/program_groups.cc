#include "targets/cpu/program_groups.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>

namespace hlocc {
namespace {

// Unrelated functions have smaller ones in common by chance.
constexpr uint64_t kMinSharedBytes = 256;

// The value of a constant that is in the IR, or null. Equal values have the same address.
const llvm::Constant* PlainValueOf(const llvm::GlobalVariable& variable) {
  if (!variable.isConstant() || !variable.hasLocalLinkage()) return nullptr;
  return llvm::dyn_cast<llvm::ConstantData>(variable.getInitializer());
}

void MergeEqualConstants(llvm::Module& ir) {
  absl::flat_hash_map<const llvm::Constant*, llvm::GlobalVariable*> first_with;
  for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(ir.globals())) {
    const llvm::Constant* value = PlainValueOf(variable);
    if (value == nullptr) continue;
    llvm::GlobalVariable* first = first_with.try_emplace(value, &variable).first->second;
    if (first == &variable) continue;
    const llvm::DataLayout& layout = ir.getDataLayout();
    first->setAlignment(
        std::max(layout.getPreferredAlign(first), layout.getPreferredAlign(&variable)));
    variable.replaceAllUsesWith(first);
    variable.eraseFromParent();
  }
}

}  // namespace

std::vector<ProgramGroup> GroupByConstants(std::span<ProgramIr> programs,
                                           const ConstantPool& pool) {
  llvm::IntEqClasses classes(programs.size());
  absl::flat_hash_map<const void*, unsigned> first_user;
  for (unsigned i = 0; i < programs.size(); ++i) {
    const llvm::Module& ir = *programs[i].ir;
    const auto use = [&](const void* constant, uint64_t bytes) {
      if (bytes >= kMinSharedBytes)
        classes.join(i, first_user.try_emplace(constant, i).first->second);
    };
    for (const DataBlock& block : pool.data()) {
      if (ir.getNamedGlobal(block.symbol) != nullptr) use(&block, block.bytes.size());
    }
    for (const llvm::GlobalVariable& variable : ir.globals()) {
      if (const llvm::Constant* value = PlainValueOf(variable))
        use(value, ir.getDataLayout().getTypeAllocSize(value->getType()));
    }
  }
  classes.compress();
  std::vector<ProgramGroup> groups(classes.getNumClasses());
  for (unsigned i = 0; i < programs.size(); ++i) groups[classes[i]].push_back(&programs[i]);
  return groups;
}

std::vector<DataBlock> JoinPrograms(const ProgramGroup& group, const ConstantPool& pool) {
  llvm::Module& ir = *group[0]->ir;
  if (group.size() > 1) {
    llvm::Linker linker(ir);
    for (ProgramIr* other : std::span(group).subspan(1))
      HLOCC_CHECK(!linker.linkInModule(std::move(other->ir)));
    MergeEqualConstants(ir);
  }
  std::vector<DataBlock> data;
  for (const DataBlock& block : pool.data()) {
    if (ir.getNamedGlobal(block.symbol) != nullptr) data.push_back(block);
  }
  return data;
}

}  // namespace hlocc
