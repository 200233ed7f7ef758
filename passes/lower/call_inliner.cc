// Inlining works from the top down: only the computations that will remain are rewritten, each call
// in them being expanded all the way. Working from the bottom up would copy the innermost body of
// a chain of n calls n times.
#include "passes/lower/call_inliner.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "passes/lower/lowering.h"

namespace hlocc {
namespace {

// How many instructions inlining may add. Each takes a few hundred bytes.
constexpr int64_t kMaxGrowth = 4'000'000;

Computation* Callee(const Instruction& inst) {
  if (inst.Is(Opcode::kCall)) return inst.Get(attr::kToApply);
  return inst.Is(Opcode::kFusion) ? inst.Get(attr::kCalls) : nullptr;
}

Instruction* Copy(Builder& b, const Computation& callee, const Operands& arguments,
                  InstructionTest inlines) {
  std::vector<Instruction*> copies;
  copies.reserve(callee.instructions().size());
  for (const Instruction* inst : callee.instructions()) {
    Operands operands;
    for (const Instruction* operand : inst->operands())
      operands.push_back(copies[operand->position()]);
    if (inst->Is(Opcode::kParameter)) {
      copies.push_back(arguments[inst->Get(attr::kParameterNumber)]);
    } else if (inlines(*inst)) {
      copies.push_back(Copy(b, *Callee(*inst), operands, inlines));
    } else {
      copies.push_back(b.Clone(*inst, std::move(operands)));
      if (!inst->Is(Opcode::kFusion)) continue;
      copies.back()->Set(attr::kCalls(b.module()->CloneComputation(*Callee(*inst))));
    }
  }
  return copies[callee.root()->position()];
}

// The computations that something other than an inlined call will still refer to, callees first.
std::vector<Computation*> Remaining(const Module& module, InstructionTest inlines) {
  std::vector<Computation*> computations = module.Computations();
  absl::flat_hash_set<const Computation*> remaining = {module.entry()};
  for (const Computation* computation : computations) {
    for (const Instruction* inst : computation->instructions()) {
      if (inlines(*inst)) continue;
      for (const Computation* callee : inst->CalledComputations()) remaining.insert(callee);
    }
  }
  std::erase_if(computations, [&](const Computation* c) { return !remaining.contains(c); });
  return computations;
}

absl::Status CheckGrowth(const Module& module, std::span<Computation* const> remaining,
                         InstructionTest inlines) {
  const std::vector<Computation*> all = module.Computations();
  int64_t budget = kMaxGrowth;
  for (const Computation* computation : all) budget += std::ssize(computation->instructions());
  absl::flat_hash_map<const Computation*, int64_t> copied;  // The size of a copy; it saturates.
  for (const Computation* computation : all) {
    int64_t size = 0;
    for (const Instruction* inst : computation->instructions()) {
      size =
          std::min(size + 1 + (Callee(*inst) != nullptr ? copied[Callee(*inst)] : 0), budget + 1);
    }
    copied[computation] = size;
  }
  for (const Computation* computation : remaining) {
    for (const Instruction* inst : computation->instructions()) {
      if (!inlines(*inst) || (budget -= copied[Callee(*inst)]) >= 0) continue;
      return LimitErrorAt(
          inst->location(),
          "inlining {} would add more than {} instructions to the module; write the "
          "repetition as a loop",
          Callee(*inst)->name(), kMaxGrowth);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> InlineIf(Module& module, InstructionTest matches) {
  auto inlines = [&](const Instruction& inst) { return Callee(inst) != nullptr && matches(inst); };
  auto has_work = [&](const Computation* computation) {
    return std::ranges::any_of(computation->instructions(), [&](auto* i) { return inlines(*i); });
  };
  std::vector<Computation*> remaining = Remaining(module, inlines);
  std::erase_if(remaining, std::not_fn(has_work));
  if (remaining.empty()) return false;
  HLOCC_RETURN_IF_ERROR(CheckGrowth(module, remaining, inlines));
  for (Computation* computation : remaining) {
    HLOCC_RETURN_IF_ERROR(Rewrite(*computation, [&](Builder& b, Instruction* inst) {
                            return inlines(*inst)
                                       ? Copy(b, *Callee(*inst), inst->operands(), inlines)
                                       : nullptr;
                          }).status());
  }
  module.RemoveUnusedComputations();
  return true;
}

Instruction* InlineBody(Builder& b, const Computation& callee, const Exprs& arguments) {
  return Copy(b, callee, Operands(arguments.begin(), arguments.end()),
              [](const Instruction&) { return false; });
}

absl::StatusOr<bool> InlineCalls(Module& module) {
  const SideEffects effects(module);
  absl::flat_hash_set<const Computation*> unfusible;
  for (const Computation* computation : module.Computations()) {
    auto branches = [&](const Instruction* inst) {
      const Computation* callee = Callee(*inst);
      return callee != nullptr ? unfusible.contains(callee) : inst->HasTrait(kControlFlow);
    };
    if (effects.Has(*computation) || std::ranges::any_of(computation->instructions(), branches)) {
      unfusible.insert(computation);
    }
  }
  return InlineIf(module, [&](const Instruction& inst) {
    return inst.Is(Opcode::kCall) || unfusible.contains(Callee(inst));
  });
}

}  // namespace hlocc
