#include "lib/debug/diagnosis.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cmath>

#include "lib/eval/evaluator.h"
#include "lib/text/printer.h"

namespace hlocc {
namespace {

struct Snapshot {
  std::string pass;
  int64_t run;  // Of that pass, counted from 1.
  std::unique_ptr<Module> module;
};

// Follows one kind of value, NaN or infinity, through an evaluation.
class Tracker {
 public:
  explicit Tracker(bool nan) : nan_(nan) {}

  absl::Status Observe(const Instruction& inst, const Literal& value, std::string_view context) {
    tainted_.erase(&inst);
    // Whatever is in a tuple that only passes values on has been seen already.
    const bool passes_on = inst.Is(Opcode::kTuple) || inst.HasTrait(kControlFlow) ||
                           (inst.Is(Opcode::kParameter) && !IsInEntry(inst));
    if (passes_on && value.shape().is_tuple()) return absl::OkStatus();
    for (const Literal& leaf : value.Leaves()) {
      const int64_t first = Find(leaf, 0);
      if (first < 0) continue;
      tainted_[&inst] = leaf;
      if (passes_on || std::ranges::any_of(inst.operands(), IsTuple)) continue;
      if (inst.operands().empty()) {
        if (source_.ok())
          source_ = Describe(inst, leaf, first, "holds", ", which reaches the result");
      } else if (const int64_t made = FindMade(inst, leaf, first); made >= 0) {
        return Describe(inst, leaf, made, "makes", context);
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckResult(const Literal& result) const {
    const auto has_one = [&](const Literal& leaf) { return Find(leaf, 0) >= 0; };
    return std::ranges::any_of(result.Leaves(), has_one) ? source_ : absl::OkStatus();
  }

 private:
  static bool IsTuple(const Instruction* inst) { return inst->shape().is_tuple(); }
  static bool IsInEntry(const Instruction& inst) {
    return inst.parent() == inst.parent()->parent()->entry();
  }

  bool Matches(const Literal& array, int64_t i) const {
    const std::complex<double> z = array.GetComplex(i);
    return nan_ ? std::isnan(z.real()) || std::isnan(z.imag())
                : std::isinf(z.real()) || std::isinf(z.imag());
  }

  int64_t Find(const Literal& array, int64_t from) const {
    if (!IsFloat(ComponentType(array.type()))) return -1;
    for (int64_t i = from, count = array.shape().element_count(); i < count; ++i) {
      if (Matches(array, i)) return i;
    }
    return -1;
  }

  // The first such element that no operand explains, or -1.
  int64_t FindMade(const Instruction& inst, const Literal& value, int64_t first) const {
    std::vector<const Literal*> sources;
    for (const Instruction* operand : inst.operands()) {
      const auto found = tainted_.find(operand);
      if (found != tainted_.end()) sources.push_back(&found->second);
    }
    if (!inst.IsElementwise()) return sources.empty() ? first : -1;
    for (int64_t i = first; i >= 0; i = Find(value, i + 1)) {
      const auto explains = [&](const Literal* x) {
        return Matches(*x, x->shape().rank() ? i : 0);
      };
      if (std::ranges::none_of(sources, explains)) return i;
    }
    return -1;
  }

  absl::Status Describe(const Instruction& inst, const Literal& array, int64_t element,
                        std::string_view verb, std::string_view context) const {
    Dims index = RowMajorStrides(array.shape().dims());
    for (int64_t d = 0; d < std::ssize(index); ++d) {
      index[d] = element / index[d] % array.shape().dim(d);
    }
    return ErrorAt(inst.location(), "{} {} {} {}{}{}", inst.opcode(), inst.name(), verb,
                   PrintElement(array, element),
                   index.empty() ? "" : Format(" at [{}]", fmt::join(index, ",")), context);
  }

  bool nan_;
  // The latest value of each instruction in which there is one.
  absl::flat_hash_map<const Instruction*, Literal> tainted_;
  absl::Status source_;
};

// Knows which iteration each running loop is in.
class LoopTracker {
 public:
  explicit LoopTracker(const Module& module) {
    for (const Computation* computation : module.Computations()) {
      for (const Instruction* inst : computation->instructions()) {
        if (inst->Is(Opcode::kWhile)) bodies_.insert(inst->Get(attr::kBody));
      }
    }
  }

  void Observe(const Instruction& inst) {
    const Computation* innermost = running_.empty() ? nullptr : running_.back().first;
    if (inst.position() == 0 && bodies_.contains(inst.parent())) {
      if (innermost != inst.parent()) running_.emplace_back(inst.parent(), -1);
      ++running_.back().second;
    } else if (inst.Is(Opcode::kWhile) && innermost == inst.Get(attr::kBody)) {
      running_.pop_back();
    } else {
      return;
    }
    context_.clear();
    for (auto it = running_.rbegin(); it != running_.rend(); ++it) {
      context_ += Format(", in iteration {} of {}", it->second, it->first->name());
    }
  }

  const std::string& context() const { return context_; }

 private:
  absl::flat_hash_set<const Computation*> bodies_;
  std::vector<std::pair<const Computation*, int64_t>> running_;
  std::string context_;
};

}  // namespace

absl::StatusOr<std::optional<std::string>> Bisect(const TestCase& test, Configuration how,
                                                  const Tolerance& tolerance) {
  std::vector<Snapshot> snapshots;
  absl::flat_hash_map<std::string, int64_t> runs;
  how.options.dump.on_hlo = [&, dump = how.options.dump.on_hlo](const Module& module,
                                                                const Stage& stage) {
    if (dump) dump(module, stage);
    if (stage.kind != Stage::kAfterPass) return;
    const int64_t run = ++runs[std::string(stage.pass)];
    if (stage.changed) snapshots.push_back({std::string(stage.pass), run, module.Clone()});
  };
  const EvalOptions options = {.rng_stream = test.rng_seed};
  HLOCC_ASSIGN_OR_RETURN(const Literal want, Evaluate(*test.module, test.arguments, options));
  HLOCC_ASSIGN_OR_RETURN(const Literal got, CompileAndRun(test, how));
  const std::optional<std::string> final_difference = FirstDifference(got, want, tolerance);
  if (!final_difference) return std::nullopt;

  const auto difference = [&](const Snapshot& snapshot) -> std::optional<std::string> {
    const absl::StatusOr<Literal> value = Evaluate(*snapshot.module, test.arguments, options);
    return value.ok() ? FirstDifference(*value, want, tolerance) : MessageOf(value.status());
  };
  if (snapshots.empty() || !difference(snapshots.back())) {
    return Format("results change in the {} back end, after all passes\n  {}", how.compiler->name(),
                  *final_difference);
  }
  const Snapshot& first = *std::ranges::partition_point(
      snapshots, [&](const Snapshot& snapshot) { return !difference(snapshot); });
  return Format("results change after the pass '{}' (its run {})\n  {}", first.pass, first.run,
                *difference(first));
}

absl::Status CheckFinite(const TestCase& test, const NonFiniteCheck& check) {
  std::vector<Tracker> trackers;
  if (check.nan) trackers.emplace_back(true);
  if (check.infinity) trackers.emplace_back(false);
  LoopTracker loops(*test.module);
  EvalOptions options = {.rng_stream = test.rng_seed};
  options.observer = [&](const Instruction& inst, const Literal& value) {
    loops.Observe(inst);
    for (Tracker& tracker : trackers) {
      HLOCC_RETURN_IF_ERROR(tracker.Observe(inst, value, loops.context()));
    }
    return absl::OkStatus();
  };
  HLOCC_ASSIGN_OR_RETURN(const Literal result, Evaluate(*test.module, test.arguments, options));
  for (const Tracker& tracker : trackers) HLOCC_RETURN_IF_ERROR(tracker.CheckResult(result));
  return absl::OkStatus();
}

}  // namespace hlocc
