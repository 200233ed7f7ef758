#include "targets/interpreter/interpreter.h"

#include <absl/container/flat_hash_map.h>

#include <chrono>

#include "lib/eval/evaluator.h"
#include "passes/lower/lowering.h"
#include "passes/pipelines.h"
#include "passes/registry.h"
#include "targets/interpreter/user_call.h"
#include "targets/interpreter/working_memory.h"
#include "targets/runtime/rng_stream.h"

namespace hlocc {
namespace {

using Clock = std::chrono::steady_clock;

class InterpreterExecution : public Execution {
 public:
  InterpreterExecution(const Module& module, std::vector<Literal> arguments, RunOptions options,
                       EvalOptions hooks, bool profile)
      : module_(module),
        arguments_(std::move(arguments)),
        options_(std::move(options)),
        hooks_(std::move(hooks)) {
    if (options_.infeed) hooks_.infeed = std::bind_front(&InterpreterExecution::Infeed, this);
    if (options_.outfeed) hooks_.outfeed = std::bind_front(&InterpreterExecution::Outfeed, this);
    hooks_.custom_call = BindCollectives(std::move(hooks_.custom_call), options_.collectives);
    if (profile) hooks_.observer = std::bind_front(&InterpreterExecution::Record, this);
  }

  absl::Status Run() override {
    std::optional<uint64_t> seed = options_.seed;
    hlocc_context context = HLOCC_CONTEXT_INIT;
    context.collectives = options_.collectives;
    context.seed = seed ? &*seed : nullptr;
    hooks_.rng_stream = hlocc_next_rng_stream(&context);
    last_record_ = Clock::now();
    result_ = Evaluate(module_, arguments_, hooks_);
    return result_.status();
  }

  absl::StatusOr<Literal> Result() override { return result_; }
  std::vector<KernelProfile> Profile() const override { return profile_; }

 private:
  absl::StatusOr<Literal> Infeed(const Shape& shape) const {
    std::vector<Literal> leaves;
    for (const Shape& leaf : shape.Leaves()) {
      HLOCC_ASSIGN_OR_RETURN(leaves.emplace_back(),
                             leaf.is_array() ? options_.infeed(leaf) : Literal(leaf));
    }
    return Literal::FromLeaves(shape, leaves);
  }

  absl::Status Outfeed(const Literal& value) const {
    for (const Literal& leaf : value.Leaves()) {
      if (leaf.shape().is_array()) HLOCC_RETURN_IF_ERROR(options_.outfeed(leaf));
    }
    return absl::OkStatus();
  }

  // Charges an instruction with the time since the one before it finished.
  absl::Status Record(const Instruction& inst, const Literal&) {
    const auto [row, is_new] = rows_.try_emplace(&inst, profile_.size());
    if (is_new) profile_.push_back({&inst});
    const Clock::time_point now = Clock::now();
    ++profile_[row->second].calls;
    profile_[row->second].seconds += std::chrono::duration<double>(now - last_record_).count();
    last_record_ = now;
    return absl::OkStatus();
  }

  const Module& module_;
  std::vector<Literal> arguments_;
  RunOptions options_;
  EvalOptions hooks_;
  absl::StatusOr<Literal> result_ = Error("the module has not been run");
  std::vector<KernelProfile> profile_;
  absl::flat_hash_map<const Instruction*, size_t> rows_;
  Clock::time_point last_record_;
};

class InterpreterExecutable : public Executable {
 public:
  InterpreterExecutable(std::unique_ptr<Module> module, EvalOptions hooks, bool profile)
      : Executable(std::move(module)), hooks_(std::move(hooks)), profile_(profile) {}

  int64_t ScratchBytes(int) const override { return EstimateWorkingMemory(module()); }

 protected:
  absl::StatusOr<std::unique_ptr<Execution>> NewExecution(std::vector<Literal> arguments,
                                                          RunOptions options) const override {
    // An argument for a dynamic parameter has the size of its bound.
    for (Literal& argument : arguments) {
      if (argument.shape().is_static()) continue;
      std::vector<Literal> leaves = argument.Leaves();
      for (Literal& leaf : leaves) leaf = leaf.Reshaped(Shape(leaf.type(), leaf.shape().dims()));
      argument = Literal::FromLeaves(argument.shape(), leaves);
    }
    return std::make_unique<InterpreterExecution>(module(), std::move(arguments),
                                                  std::move(options), hooks_, profile_);
  }

 private:
  EvalOptions hooks_;
  bool profile_;
};

// The evaluator knows neither dynamic sizes nor arguments that are not row-major.
absl::StatusOr<bool> LowerIfNeeded(Module& module, const CompileOptions& options) {
  if (!options.module_entry_layout && !HasDynamicShapes(module)) return false;
  return Lower(module, options);
}

class Interpreter : public Compiler {
 public:
  std::string_view name() const override { return "interpreter"; }

  const PassRegistry& passes() const override {
    static const auto* const passes = new PassRegistry(CommonPassesAnd(
        {{"lower-if-needed", "Lowers a module that has dynamic shapes or keeps its entry layout",
          LowerIfNeeded, kRequired}}));
    return *passes;
  }

 protected:
  void AddOptimizationPasses(Pipeline& pipeline, const CompileOptions&) const override {
    AddTargetIndependentPasses(pipeline);
  }

  void AddBackendPasses(Pipeline& pipeline, const CompileOptions&) const override {
    pipeline.Add("expand-collectives,check-runnable,lower-if-needed");
  }

  absl::StatusOr<std::unique_ptr<Executable>> GenerateExecutable(
      std::unique_ptr<Module> module, const CompileOptions& options) const override {
    EvalOptions hooks;
    HLOCC_ASSIGN_OR_RETURN(hooks.custom_call, BindUserCalls(*module, options));
    return std::make_unique<InterpreterExecutable>(std::move(module), std::move(hooks),
                                                   options.profile);
  }

  absl::StatusOr<int64_t> ScratchBytesOf(const Module& module,
                                         const CompileOptions&) const override {
    return EstimateWorkingMemory(module);
  }
};

}  // namespace

std::unique_ptr<Compiler> CreateInterpreter() { return std::make_unique<Interpreter>(); }

}  // namespace hlocc
