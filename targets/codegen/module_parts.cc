#include "targets/codegen/module_parts.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "targets/codegen/llvm_failures.h"

namespace hlocc {
namespace {

// Costs are in IR instructions.
constexpr int64_t kCostOfFunction = 15;
constexpr int64_t kCostWorthSplitting = 200;  // Below it, a second thread saves less than it costs.
constexpr int64_t kCostOfPart = 1500;
constexpr int64_t kMaxParts = 32;

int64_t CostOf(const llvm::Function& function) {
  if (function.isDeclaration() || function.hasOptNone()) return 0;
  return kCostOfFunction + function.getInstructionCount();
}

// A power of two, which divides evenly among the cores of most machines.
int64_t CountParts(const std::vector<int64_t>& costs) {
  const int64_t total = std::reduce(costs.begin(), costs.end());
  if (total < kCostWorthSplitting) return 1;
  const int64_t by_size = std::clamp<int64_t>(total / kCostOfPart, 2, kMaxParts);
  const int64_t functions = std::ranges::count_if(costs, [](int64_t cost) { return cost > 0; });
  return std::bit_floor<uint64_t>(std::min(by_size, functions));
}

// Largest first, each to the part that has least so far.
std::vector<int> Balance(const std::vector<int64_t>& costs, int parts) {
  std::vector<int> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-costs[i], i); });
  std::vector<int64_t> loads(parts);
  std::vector<int> owners(costs.size());
  for (int function : order) {
    owners[function] = std::ranges::min_element(loads) - loads.begin();
    loads[owners[function]] += costs[function];
  }
  return owners;
}

}  // namespace

ModuleParts::ModuleParts(llvm::Module& module) : module_(module) {
  std::vector<int64_t> costs;
  for (const llvm::Function& function : module) costs.push_back(CostOf(function));
  optimized_count_ = CountParts(costs);
  owners_ = Balance(costs, optimized_count_);
  for (auto [function, owner] : llvm::zip(module, owners_)) {
    if (function.hasOptNone()) owner = optimized_count_;
  }

  for (llvm::GlobalObject& global : module.global_objects()) {
    if (!global.hasLocalLinkage()) continue;
    if (!global.hasName()) global.setName("hlocc.unnamed");
    global.setLinkage(llvm::GlobalValue::ExternalLinkage);
    global.setVisibility(llvm::GlobalValue::HiddenVisibility);
  }
  llvm::SmallString<0> buffer;
  llvm::BitcodeWriter writer(buffer);
  writer.writeModule(module);
  writer.writeStrtab();
  bitcode_ = buffer.str();
}

void ModuleParts::KeepOnly(int part, llvm::Module& module) const {
  for (auto [function, owner] : llvm::zip(module, owners_)) {
    if (owner != part && !function.isDeclaration()) function.deleteBody();
  }
  if (part == 0) return;
  // The first part holds the data. The others may still fold loads of it.
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!variable.isDeclaration()) variable.setLinkage(variable.AvailableExternallyLinkage);
  }
}

absl::StatusOr<std::string> ModuleParts::Compile(int part, CompilePart compile) {
  if (part == 0) {
    KeepOnly(part, module_);
    return compile(module_);
  }
  auto context = std::make_unique<llvm::LLVMContext>();
  context->setDiscardValueNames(true);
  CatchLlvmErrorsIn(*context);
  std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::getLazyBitcodeModule(llvm::MemoryBufferRef(bitcode_, "part"), *context));
  const LeakOnFailure leak(context, module);
  KeepOnly(part, *module);
  llvm::cantFail(module->materializeAll());
  return compile(*module);
}

}  // namespace hlocc
