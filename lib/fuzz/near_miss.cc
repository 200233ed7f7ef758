#include "lib/fuzz/near_miss.h"

#include "lib/debug/edits.h"
#include "lib/fuzz/generation.h"
#include "lib/fuzz/mutations.h"
#include "lib/ir/rewrite.h"
#include "lib/ir/shape_inference.h"
#include "lib/ir/verifier.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"

namespace hlocc::generation {
namespace {

struct Site {
  size_t test;
  size_t computation;
  int64_t position;
};

// Every op gets its turn however rare it is, and more turns if there are more ways to write it.
Site ChooseSite(Chance& chance, const std::vector<TestCase>& tests) {
  struct Sites {
    int weight = 0;
    std::vector<Site> sites;
  };
  std::vector<Sites> by_opcode(AllOps().size());
  for (size_t t = 0; t < tests.size(); ++t) {
    const std::vector<Computation*> computations = tests[t].module->Computations();
    for (size_t c = 0; c < computations.size(); ++c) {
      for (const Instruction* inst : computations[c]->instructions()) {
        if (inst->Is(kParameter) || inst->Is(kConstant)) continue;
        Sites& same = by_opcode[static_cast<int>(inst->opcode())];
        const int weight = inst->IsElementwise() ? 1 : inst->shape().is_tuple() ? 6 : 3;
        same.weight = std::max(same.weight, weight);
        same.sites.push_back({t, c, inst->position()});
      }
    }
  }
  return chance.Choose(chance.ChooseByWeight(by_opcode).sites);
}

// Lets the shapes of the module follow a change, as far as its ops say what they are.
void InferShapes(const Module& module) {
  for (const Computation* computation : module.Computations()) {
    for (Instruction* inst : computation->instructions()) {
      const absl::StatusOr<Shape> inferred = InferShape(*inst);
      if (!inferred.ok()) return;
      if (*inferred != inst->shape()) inst->set_shape(*inferred);
    }
  }
}

void MutateOp(Chance& chance, const Mutation& mutation, TestCase& test, const Site& site) {
  Computation& computation = *test.module->Computations()[site.computation];
  const Instruction* target = computation.instructions()[site.position];
  if (IsApplied(computation)) test.promise = Promise::kNoValues;
  Instruction* changed = nullptr;
  Rewrite(computation, [&](Builder& b, Instruction* inst) -> Instruction* {
    if (inst != target) return nullptr;
    Instruction copy = *inst;
    return changed = mutation.apply({chance, b, test, copy});
  }).IgnoreError();
  // What follows an op is likely to refuse a new shape, or to hide a wrong value.
  if (&computation == test.module->entry() && !chance.OneIn(3)) computation.set_root(changed);
  RemoveDeadCode(*test.module);
}

// Returns whether the module verifies, if need be with other shapes and no donated arguments.
bool Repair(Chance& chance, TestCase& test) {
  // Shape rules may count on what the parser has checked.
  absl::StatusOr<std::unique_ptr<Module>> parsed = ParseModule(PrintModule(*test.module));
  if (!parsed.ok()) return false;
  test.module = *std::move(parsed);
  // The verifier lets a shape leave out a `<=`, or have one to spare.
  if (chance.OneIn(2) && Verify(*test.module).ok()) return true;
  InferShapes(*test.module);
  if (Verify(*test.module).ok()) return true;
  test.module->header.aliases.clear();
  return Verify(*test.module).ok();
}

// Alike but for their names, and for where their operands and callees are.
bool AreAlike(const Instruction& a, const Instruction& b) {
  const auto same_attribute = [](const Attribute& x, const Attribute& y) {
    return x == y || std::holds_alternative<Computation*>(x.value) ||
           std::holds_alternative<std::vector<Computation*>>(x.value);
  };
  return a.opcode() == b.opcode() && a.shape() == b.shape() &&
         a.shape().ToString(/*with_layout=*/true) == b.shape().ToString(/*with_layout=*/true) &&
         std::ranges::equal(a.operands(), b.operands(), {}, &Instruction::shape,
                            &Instruction::shape) &&
         std::ranges::equal(a.attributes(), b.attributes(), same_attribute);
}

// A change may find nothing to change, or be undone by the repair.
bool HasNews(const Module& changed, const Module& original) {
  if (changed.header.aliases.size() > original.header.aliases.size()) return true;
  std::vector<const Instruction*> known;
  for (const Computation* computation : original.Computations()) {
    known.insert(known.end(), computation->instructions().begin(),
                 computation->instructions().end());
  }
  for (const Computation* computation : changed.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (std::ranges::none_of(known, [&](auto* old) { return AreAlike(*inst, *old); }))
        return true;
    }
  }
  return false;
}

}  // namespace

TestCase NearMiss(uint64_t seed) {
  constexpr int kModules = 12;
  constexpr int kTriesAtOneSite = 4;
  constexpr int kTries = 16;
  Chance chance(seed);
  std::vector<TestCase> valid;
  valid.reserve(kModules);
  for (int i = 0; i < kModules; ++i) {
    valid.push_back(Generator(chance.Bits(), ModuleKind::kNearMiss).Run());
  }
  const Mutation& mutation = chance.ChooseByWeight(Mutations());
  const bool as_a_whole = chance.OneIn(6);
  Site site = {};
  for (int tries = 0;; ++tries) {
    if (tries % kTriesAtOneSite == 0) site = ChooseSite(chance, valid);
    TestCase test = valid[site.test].Clone();
    test.promise = Promise::kUnknown;
    as_a_whole ? MutateModule(chance, test) : MutateOp(chance, mutation, test, site);
    // The last is left as it is, most likely for the verifier to refuse.
    if (tries == kTries) return test;
    if (Repair(chance, test) && HasNews(*test.module, *valid[site.test].module)) return test;
  }
}

}  // namespace hlocc::generation
