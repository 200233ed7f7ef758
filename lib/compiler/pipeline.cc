#include "lib/compiler/pipeline.h"

#include "lib/ir/verifier.h"
#include "lib/support/containment.h"
#include "lib/support/log.h"

namespace hlocc {
namespace {

using Step = Pipeline::Step;
using Steps = std::vector<Step>;

// Passes that undo each other would never settle. Stopping early loses only optimization.
constexpr int kMaxRounds = 25;

const Pass* FindIn(const Steps& steps, std::string_view name) {
  for (const Step& step : steps) {
    const Pass* pass = step.pass ? &*step.pass : FindIn(step.group, name);
    if (pass != nullptr && pass->name == name) return pass;
  }
  return nullptr;
}

void RemoveFrom(Steps& steps, std::string_view name) {
  for (Step& step : steps) RemoveFrom(step.group, name);
  std::erase_if(steps, [&](const Step& step) {
    return step.pass ? step.pass->name == name : step.group.empty();
  });
}

// Appends to `kept` what runs up to the first run of the pass. Of a group that has the pass, that
// is part of the first round.
void KeepThrough(const Steps& steps, std::string_view name, Steps& kept) {
  for (const Step& step : steps) {
    if (FindIn(step.group, name) != nullptr) return KeepThrough(step.group, name, kept);
    kept.push_back(step);
    if (step.pass && step.pass->name == name) return;
  }
}

absl::StatusOr<bool> RunPass(const Pass& pass, Module& module, const CompileOptions& options) {
  Stage stage{Stage::kAfterPass, pass.name};
  {
    const Activity activity("pass " + pass.name, Verbosity::kDetails);
    HLOCC_ASSIGN_OR_RETURN(stage.changed, pass.run(module, {options, pass.options}));
    stage.seconds = activity.seconds();
  }
  if (options.dump.on_hlo) options.dump.on_hlo(module, stage);
  // A pass that changed nothing cannot have broken the module.
  if (options.pipeline.verify_each && stage.changed) {
    if (const absl::Status status = Verify(module); !status.ok()) {
      return Locate(InternalError("the module is invalid after the pass '{}': {}", pass.name,
                                  MessageOf(status)),
                    LocationOf(status));
    }
  }
  return stage.changed;
}

absl::StatusOr<bool> RunStep(const Step& step, Module& module, const CompileOptions& options) {
  if (step.pass) return RunPass(*step.pass, module, options);
  // The group has settled once each member has seen the module as it now is.
  const int64_t size = std::ssize(step.group);
  bool changed = false;
  for (int64_t i = 0, idle = 0; idle < size && i < kMaxRounds * size; ++i) {
    HLOCC_ASSIGN_OR_RETURN(const bool member_changed,
                           RunStep(step.group[i % size], module, options));
    idle = member_changed ? 0 : idle + 1;
    changed |= member_changed;
  }
  return changed;
}

}  // namespace

void Pipeline::Add(std::string_view text) {
  if (const absl::Status status = Parse(text); !status.ok()) HLOCC_FAIL("{}", MessageOf(status));
}

void Pipeline::Add(Pass pass) { steps_.push_back({std::move(pass)}); }

void Pipeline::AddUntilStable(const std::vector<std::string_view>& passes) {
  Add(Format("fixpoint({})", fmt::join(passes, ",")));
}

const Pass* Pipeline::Find(std::string_view name) const { return FindIn(steps_, name); }

absl::Status Pipeline::Customize(const PipelineOptions& options) {
  if (options.passes) {
    steps_.clear();
    HLOCC_RETURN_IF_ERROR(Parse(*options.passes));
  }
  for (const std::string& name : options.disabled_passes) {
    if (Find(name) == nullptr) HLOCC_RETURN_IF_ERROR(FindPass(*registry_, name).status());
    RemoveFrom(steps_, name);
  }
  if (const std::string& last = options.stop_after; !last.empty()) {
    if (Find(last) == nullptr) {
      HLOCC_RETURN_IF_ERROR(FindPass(*registry_, last).status());
      return Error("cannot stop after '{}', which is not in the pipeline: {}", last, ToString());
    }
    KeepThrough(std::exchange(steps_, {}), last, steps_);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Pipeline::Run(Module& module, const CompileOptions& options) const {
  return Contain([&]() -> absl::StatusOr<bool> {
    // No pass is to blame for this.
    if (options.pipeline.verify_each) HLOCC_RETURN_IF_ERROR(Verify(module));
    bool changed = false;
    for (const Step& step : steps_) {
      HLOCC_ASSIGN_OR_RETURN(const bool step_changed, RunStep(step, module, options));
      changed |= step_changed;
    }
    return changed;
  });
}

}  // namespace hlocc
