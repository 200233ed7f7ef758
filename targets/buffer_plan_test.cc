// Plays the plans of random modules through on paper. Each write puts a new value in a range of
// memory and destroys those that it overlaps; each read must find its value still there. The
// planner's own notion of what is live takes no part.
#include "passes/planning/buffer_plan.h"

#include "lib/fuzz/generator.h"
#include "lib/text/testing.h"
#include "passes/planning/kernel_kind.h"
#include "targets/registry.h"

namespace hlocc {
namespace {

class Playthrough {
 public:
  Playthrough(const ComputationPlan& plan, const Computation& computation) : plan_(plan) {
    for (const Instruction* inst : computation.instructions()) Play(*inst);
    for (int value : leaves_[computation.root()->position()]) Read(value);
  }

  int64_t faults() const { return faults_; }

 private:
  struct Value {
    int slot;
    bool intact = true;
  };

  bool Overlap(int first, int second) const {
    const Slot& a = plan_.slots[first];
    const Slot& b = plan_.slots[second];
    if (a.bytes == 0 || b.bytes == 0) return false;
    if (first == second) return true;
    if (a.kind == Slot::kArena && b.kind == Slot::kArena)
      return a.place < b.place + b.bytes && b.place < a.place + a.bytes;
    const auto is_leaf = [](const Slot& s) { return s.kind <= Slot::kResult; };
    if (!is_leaf(a) || !is_leaf(b)) return false;
    if (a.kind == b.kind) return a.place == b.place;
    const auto [parameter, result] =
        a.kind == Slot::kParameter ? std::pair(a.place, b.place) : std::pair(b.place, a.place);
    return plan_.partners[result] == parameter &&
           plan_.state[result] != ComputationPlan::kAlternating;
  }

  int Write(int slot) {
    for (Value& value : values_) value.intact &= !Overlap(value.slot, slot);
    values_.push_back({slot});
    return static_cast<int>(values_.size()) - 1;
  }

  void Read(int value) { faults_ += values_[value].intact ? 0 : 1; }

  void Play(const Instruction& inst) {
    const ComputationPlan::Step& step = plan_.steps[inst.position()];
    std::vector<int> read;
    for (const Instruction* operand : inst.operands()) {
      std::ranges::copy(leaves_[operand->position()], std::back_inserter(read));
    }
    std::vector<int>& leaves = leaves_.emplace_back();
    if (inst.Is(Opcode::kGetTupleElement)) {
      auto first = read.begin();
      for (int64_t i = 0; i < inst.Get(attr::kIndex); ++i) {
        first += inst.operand(0)->shape().element(i).leaf_count();
      }
      return leaves.assign(first, first + inst.shape().leaf_count());
    }
    if (IsView(inst) || inst.Is(Opcode::kTuple)) return leaves.assign(read.begin(), read.end());

    // These are written while the operands are still needed. Only a result may replace one.
    for (const SlotCopy& copy : step.copies) Write(copy.to);
    if (step.nested_arena >= 0) Write(step.nested_arena);
    for (int value : read) Read(value);
    const Computation* body = inst.Get(attr::kBody);
    for (size_t i = 0; i < step.leaves.size(); ++i) {
      const bool is_unchanged =
          body != nullptr && step.callees[1]->state[i] == ComputationPlan::kUnchanged;
      leaves.push_back(is_unchanged ? read[i] : Write(step.leaves[i]));
    }
    for (int spare : step.spares) {
      if (spare >= 0) Write(spare);
    }
    for (int value : leaves) Read(value);
    if (!inst.HasTrait(kControlFlow)) return;
    const std::vector<Computation*> callees =
        inst.Is(Opcode::kWhile) ? std::vector{inst.Get(attr::kCondition), inst.Get(attr::kBody)}
                                : inst.Branches();
    for (size_t i = 0; i < callees.size(); ++i)
      faults_ += Playthrough(*step.callees[i], *callees[i]).faults();
  }

  const ComputationPlan& plan_;
  std::vector<Value> values_;
  std::vector<std::vector<int>> leaves_;  // The values of each instruction.
  int64_t faults_ = 0;
};

TEST_CASE("no array is overwritten while it is still to be read") {
  const std::unique_ptr<Compiler> compiler = RequireOk(CreateCompiler("cpu"));
  for (uint64_t seed = 0; seed < 400; ++seed) {
    INFO("seed " << seed);
    const std::unique_ptr<Module> module = GenerateTestCase(seed).module;
    RequireOk(compiler->RunAllPasses(*module, {.optimize = seed % 2 == 0}));
    const BufferPlan plans(*module);
    REQUIRE(Playthrough(plans.entry(), *module->entry()).faults() == 0);
  }
}

}  // namespace
}  // namespace hlocc
