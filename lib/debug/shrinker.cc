// The method is delta debugging: try an edit, keep it if the module is smaller and still fails, and
// stop when no edit helps. Edits of a run of instructions start with half of them and go down to
// one, so a large module loses most of its size in the first few tries. The first edits keep the
// values that the rest of the module sees, since a fault may depend on them.

#include "lib/debug/shrinker.h"

#include <absl/container/flat_hash_map.h>

#include <array>
#include <set>

#include "lib/compiler/pipeline.h"
#include "lib/debug/edits.h"
#include "lib/eval/evaluator.h"
#include "lib/ir/rewrite.h"
#include "lib/ir/verifier.h"
#include "lib/support/log.h"

namespace hlocc {
namespace {

constexpr double kSecondsForOwnWork = 20;

// Compared in order. Each edit that is kept lowers it, so shrinking ends.
std::array<int64_t, 5> SizeOf(const Module& module) {
  std::array<int64_t, 5> size = {};
  auto& [control_flow, ops, instructions, operands, bytes] = size;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      control_flow += inst->HasTrait(kControlFlow) ? 1 : 0;
      ops += inst->operands().empty() ? 0 : 1;
      instructions += 1;
      operands += inst->operand_count();
      bytes += inst->shape().is_array() ? inst->shape().byte_size() : 0;
    }
  }
  return size;
}

// Drops what an edit left unused, parameters too.
void CleanUp(TestCase& test) {
  RemoveDeadCode(*test.module);
  Computation& entry = *test.module->entry();
  const Users users(entry);
  const auto is_unused = [&](const Instruction* inst) {
    return inst->Is(Opcode::kParameter) && users.Of(inst).empty() && inst != entry.root();
  };
  std::vector<Literal> arguments;
  Dims new_numbers;
  for (Instruction* parameter : entry.Parameters()) {
    new_numbers.push_back(is_unused(parameter) ? -1 : std::ssize(arguments));
    if (is_unused(parameter)) continue;
    arguments.push_back(test.arguments[parameter->Get(attr::kParameterNumber)]);
    parameter->Set(attr::kParameterNumber(new_numbers.back()));
  }
  std::vector<Instruction*> order = entry.instructions();
  std::erase_if(order, is_unused);
  entry.SetInstructions(std::move(order));
  test.arguments = std::move(arguments);

  ModuleHeader& header = test.module->header;
  header.entry_layout.reset();
  header.other_attributes.clear();
  for (InputOutputAlias& alias : header.aliases) alias.parameter = new_numbers[alias.parameter];
  std::erase_if(header.aliases, [](const InputOutputAlias& alias) { return alias.parameter < 0; });
  if (!header.aliases.empty() && !Verify(*test.module).ok()) header.aliases.clear();
}

// Replaces the instructions at positions [begin, end). Returns whether any was.
bool RewriteRange(Computation& computation, int64_t begin, int64_t end,
                  absl::FunctionRef<Instruction*(Builder&, Instruction*)> replace) {
  int64_t position = -1;
  return *Rewrite(computation, [&](Builder& b, Instruction* inst) {
    ++position;
    return position < begin || position >= end ? nullptr : replace(b, inst);
  });
}

class Shrinker {
 public:
  Shrinker(TestCase test, const PassRegistry& passes,
           absl::FunctionRef<bool(const TestCase&)> still_fails)
      : best_(std::move(test)), passes_(passes), still_fails_(still_fails) {}

  TestCase Run() {
    Try([](TestCase&) { return true; });
    do {
      progress_ = false;
      KeepPrefix();
      DropResults();
      // The evaluator is too slow for long sums, and their terms are too many to save.
      if (best_.promise != Promise::kBounded) MakeParameters();
      RunPasses();
      for (size_t i = 0; i < best_.module->Computations().size(); ++i) EditComputation(i);
      ShrinkSizes();
    } while (progress_);
    return std::move(best_);
  }

 private:
  // An edit changes a copy, and says whether it found anything to change.
  bool Try(absl::FunctionRef<bool(TestCase&)> edit) {
    TestCase candidate = best_.Clone();
    if (!edit(candidate)) return false;
    CleanUp(candidate);
    if (SizeOf(*candidate.module) >= SizeOf(*best_.module) || !Verify(*candidate.module).ok() ||
        !still_fails_(candidate)) {
      return false;
    }
    best_ = std::move(candidate);
    values_.reset();
    Log(Verbosity::kSteps, "shrunk to {} instructions", CountInstructions(*best_.module));
    return progress_ = true;
  }

  // Tries an edit on ever shorter runs of `count()` items, from the last item backwards.
  void TryRanges(absl::FunctionRef<int64_t()> count,
                 absl::FunctionRef<bool(TestCase&, int64_t begin, int64_t end)> edit) {
    for (int64_t length = CeilDiv(count(), 2); length > 0; length /= 2) {
      for (int64_t end = count(); end > 0; end = std::min(end - length, count())) {
        Try([&](TestCase& test) { return edit(test, std::max<int64_t>(end - length, 0), end); });
      }
    }
  }

  int64_t EntrySize() const { return std::ssize(best_.module->entry()->instructions()); }

  // Ends the entry early. Its results are then the values that the rest would have read.
  void KeepPrefix() {
    for (int64_t cut = EntrySize() / 2; cut > 0; cut = std::min(cut / 2, EntrySize() / 2)) {
      while (cut < EntrySize() && Try([&](TestCase& test) { return CutEnd(test, cut); })) {
      }
    }
  }

  static bool CutEnd(TestCase& test, int64_t count) {
    Computation& entry = *test.module->entry();
    const int64_t end = std::ssize(entry.instructions()) - count;
    const Users users(entry);
    Operands results;
    for (Instruction* inst : std::span(entry.instructions()).first(end)) {
      const std::span<Instruction* const> readers = users.Of(inst);
      if (inst->operands().empty() || readers.empty() || readers.back()->position() < end) continue;
      results.push_back(inst);
    }
    if (results.empty()) return false;
    entry.set_root(results.size() == 1 ? results[0] : Builder(&entry).Tuple(results));
    return true;
  }

  void DropResults() {
    const auto count = [&] {
      const Instruction* root = best_.module->entry()->root();
      return root->Is(Opcode::kTuple) ? root->operand_count() : 0;
    };
    TryRanges(count, [](TestCase& test, int64_t begin, int64_t end) {
      Computation& entry = *test.module->entry();
      Operands results = entry.root()->operands();
      if (results.size() > 1) results.erase(results.begin() + begin, results.begin() + end);
      if (results.empty()) return false;
      entry.set_root(results.size() == 1 ? results[0] : Builder(&entry).Tuple(results));
      return true;
    });
    // A result's operand in its place.
    for (int64_t i = 0; i < best_.module->entry()->root()->operand_count(); ++i) {
      const bool moved = Try([&](TestCase& test) {
        test.module->entry()->set_root(test.module->entry()->root()->operand(i));
        return true;
      });
      if (moved) i = -1;
    }
  }

  // The arrays that the entry computes, by name. They are missing if the evaluator does not get
  // through.
  const absl::flat_hash_map<std::string, Literal>& Values() {
    if (values_) return *values_;
    values_.emplace();
    EvalOptions options = {.rng_stream = best_.rng_seed};
    options.observer = [&](const Instruction& inst, const Literal& value) {
      if (inst.parent() == best_.module->entry()) (*values_)[inst.name()] = value;
      return absl::OkStatus();
    };
    const auto evaluate = [&] {
      Evaluate(*best_.module, best_.arguments, options).IgnoreError();
      return Outcome{};
    };
    // The evaluator may be the very thing that crashes.
    if (Isolate(evaluate, kSecondsForOwnWork).kind == Outcome::kPassed) evaluate();
    return *values_;
  }

  // Turns instructions of the entry into parameters that have the same values.
  void MakeParameters() {
    TryRanges([&] { return EntrySize(); },
              [&](TestCase& test, int64_t begin, int64_t end) {
                const auto replace = [&](Builder& b, Instruction* inst) -> Instruction* {
                  if (!inst->shape().is_array() || inst->operands().empty()) return nullptr;
                  const auto value = Values().find(inst->name());
                  test.arguments.push_back(value != Values().end() ? value->second
                                                                   : Literal(inst->shape()));
                  return b.Parameter(std::ssize(test.arguments) - 1, inst->shape());
                };
                return RewriteRange(*test.module->entry(), begin, end, replace);
              });
  }

  // A pass may be the very thing that crashes, so it runs in isolation first.
  void RunPasses() {
    for (const char* passes : {"inline,tuple-simplifier", "tuple-simplifier", "cse",
                               "simplify-while-loops", "simplify-conditional"}) {
      Pipeline pipeline(passes_);
      pipeline.Add(passes);
      Try([&](TestCase& test) {
        const auto run = [&] { return pipeline.Run(*test.module).value_or(false); };
        const auto probe = [&] { return Outcome{run() ? Outcome::kPassed : Outcome::kRefused}; };
        return Isolate(probe, kSecondsForOwnWork).kind == Outcome::kPassed && run();
      });
    }
  }

  // These edits change values, and apply to any computation.
  void EditComputation(size_t index) {
    // Only the evaluator's own promise holds for just any reducer.
    if (best_.promise != Promise::kEvaluated && IsApplied(*best_.module->Computations()[index])) {
      return;
    }
    const auto count = [&] {
      const std::vector<Computation*> all = best_.module->Computations();
      return index < all.size() ? std::ssize(all[index]->instructions()) : 0;
    };
    const auto each = [&](absl::FunctionRef<Instruction*(Builder&, Instruction*)> replace) {
      TryRanges(count, [&](TestCase& test, int64_t begin, int64_t end) {
        return RewriteRange(*test.module->Computations()[index], begin, end, replace);
      });
    };
    // One trip of a loop, or one branch of a conditional.
    for (size_t choice : {0, 1}) {
      each([&](Builder& b, Instruction* inst) -> Instruction* {
        const std::span<Instruction* const> operands = inst->operands();
        if (inst->Is(Opcode::kWhile) && choice == 0)
          return b.Inline(*inst->Get(attr::kBody), operands);
        if (!inst->Is(Opcode::kConditional) || choice + 1 >= operands.size()) return nullptr;
        return b.Inline(*inst->Branches()[choice], operands.subspan(choice + 1, 1));
      });
    }
    // An operand in place of the result.
    for (int64_t i : {0, 1, 2}) {
      each([&](Builder&, Instruction* inst) {
        const bool fits = i < inst->operand_count() && inst->operand(i)->shape() == inst->shape();
        return fits ? inst->operand(i) : nullptr;
      });
    }
    each([](Builder& b, Instruction* inst) {
      const bool applies = inst->shape().is_array() && !inst->operands().empty() &&
                           b.computation() != b.module()->entry();
      return applies ? b.Splat(inst->shape(), 1) : nullptr;
    });
  }

  void ShrinkSizes() {
    std::set<int64_t, std::greater<>> sizes;
    for (const Computation* computation : best_.module->Computations()) {
      for (const Instruction* inst : computation->instructions()) {
        sizes.insert(inst->dims().begin(), inst->dims().end());
      }
    }
    for (int64_t from : sizes) {
      for (int64_t to : std::set<int64_t>{1, 2, from / 2, from - 1}) {
        const auto resize = [&](TestCase& test) { return Resize(test, from, to), true; };
        if (to > 0 && to < from && Try(resize)) break;
      }
    }
  }

  TestCase best_;
  const PassRegistry& passes_;
  absl::FunctionRef<bool(const TestCase&)> still_fails_;
  std::optional<absl::flat_hash_map<std::string, Literal>> values_;
  bool progress_ = false;
};

// A message without the numbers, names and shapes that shrinking changes.
std::string_view Gist(std::string_view message) {
  constexpr size_t kLength = 40;
  return message.substr(0, std::min(message.find_first_of("0123456789%["), kLength));
}

}  // namespace

int64_t CountInstructions(const Module& module) { return SizeOf(module)[2]; }

TestCase Shrink(TestCase test, const PassRegistry& passes,
                absl::FunctionRef<bool(const TestCase&)> still_fails) {
  return Shrinker(std::move(test), passes, still_fails).Run();
}

TestCase ShrinkFailure(TestCase test, const Outcome& failure, const Configuration& how,
                       const Tolerance& tolerance, double seconds) {
  // An edit may make a loop endless, which must not cost the whole time limit.
  const Stopwatch first_run;
  Isolate([&] { return Expect(test, tolerance, seconds).IgnoreError(), Outcome{}; }, seconds);
  const double patience = std::min(seconds, 0.1 + 4 * first_run.seconds());
  return Shrink(std::move(test), how.compiler->passes(), [&](const TestCase& candidate) {
    const auto check = [&] {
      const absl::StatusOr<Expectation> expected = Expect(candidate, tolerance, patience);
      RestartTimeLimit(seconds);
      return expected.ok() ? CheckInProcess(candidate, how, *expected) : Outcome{};
    };
    const Outcome outcome = Isolate(check, seconds);
    return outcome.kind == failure.kind &&
           (failure.kind == Outcome::kDiffers || Gist(outcome.message) == Gist(failure.message));
  });
}

}  // namespace hlocc
