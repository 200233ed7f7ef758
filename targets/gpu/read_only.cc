#include "targets/gpu/read_only.h"

#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

namespace hlocc {
namespace {

bool IsOnlyLoaded(const llvm::Argument& pointer) {
  llvm::SmallPtrSet<const llvm::Value*, 16> seen;
  std::vector<const llvm::Value*> pending = {&pointer};
  while (!pending.empty()) {
    const llvm::Value* address = pending.back();
    pending.pop_back();
    for (const llvm::Use& use : address->uses()) {
      const llvm::User* user = use.getUser();
      const auto* call = llvm::dyn_cast<llvm::CallInst>(user);
      const bool is_hint = call != nullptr && call->isInlineAsm() &&
                           call->paramHasAttr(use.getOperandNo(), llvm::Attribute::ReadOnly);
      if (is_hint || llvm::isa<llvm::LoadInst>(user)) continue;
      if (!llvm::isa<llvm::GetElementPtrInst, llvm::PHINode, llvm::SelectInst>(user)) return false;
      if (seen.insert(user).second) pending.push_back(user);
    }
  }
  return true;
}

bool Alternates(const PlanArray& array) {
  return array.buffer == PlanArray::kCurrent || array.buffer == PlanArray::kNext;
}

class Analysis {
 public:
  Analysis(llvm::Module& ir, const LaunchPlan& plan)
      : ir_(ir),
        signature_(plan.signature),
        launches_(plan.launches),
        alternations_(plan.alternating_arrays) {
    Visit(plan.steps);
  }

  void Mark() const {
    for (const auto& [function, parameters] : functions_) {
      for (auto [number, parameter] : llvm::enumerate(parameters)) {
        if (!parameter.is_only_loaded || parameter.is_overwritten) continue;
        function->addParamAttr(number, llvm::Attribute::NoAlias);
        function->addParamAttr(number, llvm::Attribute::ReadOnly);
      }
    }
  }

 private:
  struct Parameter {
    bool is_only_loaded;
    bool is_overwritten = false;
  };

  void Visit(const PlanSteps& steps) {
    for (const PlanStep& step : steps) {
      if (step.kind == PlanStep::kKernel) VisitLaunch(step);
      for (const Alternation& array : step.alternations) alternations_[array.index] = &array;
      for (const PlanSteps& inner : step.inner) Visit(inner);
    }
  }

  void VisitLaunch(const PlanStep& step) {
    llvm::Function* function = ir_.getFunction(launches_[step.number].function);
    std::vector<Parameter>& parameters = functions_[function];
    for (size_t i = parameters.size(); i < step.arrays.size(); ++i)
      parameters.push_back({IsOnlyLoaded(*function->getArg(i))});
    for (size_t written = 0; written < parameters.size(); ++written) {
      if (parameters[written].is_only_loaded) continue;
      for (size_t i = 0; i < parameters.size(); ++i)
        parameters[i].is_overwritten |= MayOverlap(step.arrays[i], step.arrays[written]);
    }
  }

  bool MayOverlap(const PlanArray& a, const PlanArray& b) const {
    // An inner loop's arrays have the higher numbers, and may be at home in an outer loop's.
    if (Alternates(b) && (!Alternates(a) || b.index > a.index)) return MayOverlap(b, a);
    if (Alternates(a)) {
      if (Alternates(b) && a.index == b.index) return a.buffer == b.buffer;
      const Alternation& pair = *alternations_[a.index];
      return MayOverlap(pair.home, b) || MayOverlap(pair.spare, b);
    }
    if (a.buffer > b.buffer) return MayOverlap(b, a);
    if (a.buffer == PlanArray::kArgument && b.buffer == PlanArray::kResult)
      return signature_.arguments[a.index].alias == b.index;
    return a.buffer == b.buffer && a.index == b.index && a.offset < b.offset + b.bytes &&
           b.offset < a.offset + a.bytes;
  }

  llvm::Module& ir_;
  const Signature& signature_;
  const std::vector<Launch>& launches_;
  std::vector<const Alternation*> alternations_;
  absl::flat_hash_map<llvm::Function*, std::vector<Parameter>> functions_;
};

}  // namespace

void MarkReadOnlyArrays(llvm::Module& ir, const LaunchPlan& plan) { Analysis(ir, plan).Mark(); }

}  // namespace hlocc
