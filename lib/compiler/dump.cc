#include "lib/compiler/dump.h"

#include <absl/strings/ascii.h>
#include <regex.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "lib/support/diagnostic.h"
#include "lib/support/diff.h"
#include "lib/support/log.h"
#include "lib/support/output_file.h"
#include "lib/text/printer.h"

namespace hlocc {
namespace {

constexpr PrintOptions kForDiffs = {.max_constant_elements = 16, .metadata = false};

// Has no separator and no great length, so it names a file in the dump's directory.
std::string FileNamePart(std::string_view name) {
  constexpr size_t kMaxLength = 80;
  std::string part(name.substr(0, kMaxLength));
  std::ranges::replace_if(
      part, [](char c) { return !absl::ascii_isalnum(c) && c != '-' && c != '.'; }, '_');
  return part;
}

struct PassTime {
  double seconds = 0;
  int64_t runs = 0;
  int64_t changes = 0;
};

}  // namespace

struct Dumper::State {
  DumpOptions options;
  std::shared_ptr<regex_t> passes;  // Null if none were named.

  std::mutex mutex;  // For what follows.
  int64_t module_count = 0;
  absl::Status status;
  std::map<std::string, PassTime> times;
};

class Dumper::ModuleDumper {
 public:
  ModuleDumper(State& state, std::string file_prefix, std::string_view target)
      : state_(state), file_prefix_(std::move(file_prefix)), target_(target) {}

  void OnHlo(const Module& module, const Stage& stage) {
    switch (stage.kind) {
      case Stage::kBeforeOptimizations:
        if (state_.options.print_changed) previous_text_ = PrintModule(module, kForDiffs);
        return WriteHlo("before_optimizations", module);
      case Stage::kAfterPass:
        return OnPass(module, stage);
      case Stage::kAfterOptimizations:
        return WriteHlo(target_ + (target_.empty() ? "" : "_") + "after_optimizations", module);
    }
  }

  void Write(std::string_view name, std::string_view text) {
    const std::filesystem::path directory = state_.options.directory;
    std::error_code error;
    std::filesystem::create_directories(directory, error);
    const std::string path = directory / Format("{}.{}", file_prefix_, name);
    absl::Status status =
        error ? Error("cannot create the directory '{}': {}", directory.string(), error.message())
              : CheckIsNotAnInput(path, state_.options.inputs);
    if (status.ok()) status = WriteFile(path, text);
    const std::lock_guard lock(state_.mutex);
    state_.status.Update(status);
  }

 private:
  void WriteHlo(std::string_view stage, const Module& module) {
    if (!state_.options.directory.empty()) Write(Format("{}.txt", stage), PrintModule(module));
  }

  void OnPass(const Module& module, const Stage& stage) {
    const std::string pass(stage.pass);
    {
      const std::lock_guard lock(state_.mutex);
      PassTime& time = state_.times[pass];
      time = {time.seconds + stage.seconds, time.runs + 1, time.changes + (stage.changed ? 1 : 0)};
    }
    if (!stage.changed) return;
    const int64_t step = change_count_++;
    const bool matches =
        state_.passes && regexec(&*state_.passes, pass.c_str(), 0, nullptr, 0) == 0;
    if (matches) WriteHlo(Format("{:04}.after_{}", step, FileNamePart(pass)), module);
    if (!state_.options.print_changed) return;
    std::string text = PrintModule(module, kForDiffs);
    if (matches || !state_.passes) {
      PrintTo(stderr, Format("*** {} changed {} ***\n{}", pass, Printable(module.name()),
                             UnifiedDiff(previous_text_, text, ShouldUseColor(stderr))));
    }
    previous_text_ = std::move(text);
  }

  State& state_;
  std::string file_prefix_;
  std::string target_;
  int64_t change_count_ = 0;
  std::string previous_text_;
};

Dumper::Dumper(std::unique_ptr<State> state) : state_(std::move(state)) {}
Dumper::~Dumper() = default;

absl::StatusOr<std::unique_ptr<Dumper>> Dumper::Create(DumpOptions options) {
  auto state = std::make_unique<State>();
  if (!options.passes.empty()) {
    auto regex = std::make_unique<regex_t>();
    if (const int code = regcomp(regex.get(), options.passes.c_str(), REG_EXTENDED | REG_NOSUB)) {
      char reason[200];
      regerror(code, regex.get(), reason, sizeof reason);
      return Error("'{}' is not a regular expression: {}", options.passes, reason);
    }
    state->passes.reset(regex.release(), [](regex_t* compiled) {
      regfree(compiled);
      delete compiled;
    });
  }
  state->options = std::move(options);
  return std::unique_ptr<Dumper>(new Dumper(std::move(state)));
}

DumpHooks Dumper::HooksFor(const Module& module, std::string_view target) {
  const DumpOptions& options = state_->options;
  if (options.directory.empty() && !options.print_changed && !options.time_passes) return {};
  const std::lock_guard lock(state_->mutex);
  const auto dumper = std::make_shared<ModuleDumper>(
      *state_, Format("module_{:04}.{}", state_->module_count++, FileNamePart(module.name())),
      target);
  DumpHooks hooks{std::bind_front(&ModuleDumper::OnHlo, dumper)};
  if (!options.directory.empty()) hooks.on_artifact = std::bind_front(&ModuleDumper::Write, dumper);
  return hooks;
}

absl::Status Dumper::status() const {
  const std::lock_guard lock(state_->mutex);
  return state_->status;
}

std::string Dumper::PassTimes() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<std::pair<std::string, PassTime>> rows(state_->times.begin(), state_->times.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.seconds; });
  PassTime total;
  for (const auto& [name, time] : rows) {
    total = {total.seconds + time.seconds, total.runs + time.runs, total.changes + time.changes};
  }
  rows.emplace_back("total", total);
  std::string table = "       ms   share   runs  changed  pass\n";
  for (const auto& [name, time] : rows) {
    table += Format("{:9.2f}  {:5.1f}%  {:5}  {:7}  {}\n", time.seconds * 1e3,
                    total.seconds > 0 ? 100 * time.seconds / total.seconds : 0.0, time.runs,
                    time.changes, name);
  }
  return table;
}

}  // namespace hlocc
