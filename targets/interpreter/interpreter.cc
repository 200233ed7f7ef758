#include "targets/interpreter/interpreter.h"

#include <chrono>

#include "lib/analysis/interval.h"
#include "lib/eval/evaluator.h"
#include "lib/ir/custom_call.h"
#include "lib/support/containment.h"
#include "lib/text/provenance.h"
#include "passes/lower/lowering.h"
#include "passes/pipelines.h"
#include "passes/registry.h"
#include "targets/execution/call_context.h"
#include "targets/execution/host_device.h"
#include "targets/interpreter/user_call.h"
#include "targets/interpreter/working_memory.h"
#include "targets/runtime/rng_stream.h"

namespace hlocc {
namespace {

using Clock = std::chrono::steady_clock;

absl::StatusOr<Literal> Infeed(const RunContext& run, const Shape& shape) {
  std::vector<Literal> leaves;
  for (const Shape& leaf : shape.Leaves()) {
    HLOCC_ASSIGN_OR_RETURN(leaves.emplace_back(),
                           leaf.is_array() ? run.infeed(leaf) : Literal(leaf));
  }
  return Literal::FromLeaves(shape, leaves);
}

// The callback may keep what it gets, which could otherwise be a view of an argument.
absl::Status Outfeed(const RunContext& run, const Literal& value) {
  for (const Literal& leaf : value.Leaves()) {
    if (leaf.shape().is_array()) HLOCC_RETURN_IF_ERROR(run.outfeed(leaf.Clone()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Literal> CallPython(const RunContext& run, const Instruction& inst,
                                   std::span<const Literal> operands) {
  const std::string line = SourceLineOf(inst);
  if (!run.python_callback) return Error("{}", NoPythonMessage(line));
  Literal result(inst.shape());
  PythonCall call{inst.Get(attr::kBackendConfig), line,
                  ArraysIn(Literal::Tuple({operands.begin(), operands.end()})), ArraysIn(result)};
  HLOCC_RETURN_IF_ERROR(run.python_callback(call));
  return result;
}

// Charges an instruction with the time since the one before it finished.
decltype(EvalOptions::observer) TimeInto(Measurements& measurements) {
  return [&measurements, last = Clock::now()](const Instruction& inst, const Literal&) mutable {
    const Clock::time_point now = Clock::now();
    measurements.Add({&inst, 1, std::chrono::duration<double>(now - last).count()});
    last = now;
    return absl::OkStatus();
  };
}

// Views that count their users, so that the evaluator sees them shared and does not write to them.
std::vector<Literal> ArgumentsIn(const CallFrame& frame, const Computation& entry) {
  std::vector<Literal> arguments;
  auto next = frame.arguments.begin();
  for (const Instruction* parameter : entry.Parameters()) {
    std::vector<Literal> leaves;
    for (const Shape& leaf : parameter->shape().Leaves()) {
      if (leaf.is_array()) {
        auto* const data = static_cast<std::byte*>(const_cast<void*>(*next++));
        leaves.push_back(Literal::Wrap(leaf, {data, [](std::byte*) {}}));
      } else {
        leaves.emplace_back(leaf);
      }
    }
    arguments.push_back(Literal::FromLeaves(parameter->shape(), leaves));
  }
  return arguments;
}

// The result is made before it is copied out, and once more if it may lie in a donated argument.
int64_t WorkingBytes(const Module& module) {
  const WideInt copies = module.header.aliases.empty() ? 1 : 2;
  const WideInt bytes =
      EstimateWorkingMemory(module) + copies * module.entry()->root()->shape().byte_size();
  return static_cast<int64_t>(std::min<WideInt>(bytes, INT64_MAX / 2));
}

class InterpreterExecutable : public Executable {
 public:
  InterpreterExecutable(std::unique_ptr<Module> module, EvalOptions hooks, bool profile)
      : Executable(std::move(module), MemoryKind::kHost),
        hooks_(std::move(hooks)),
        profile_(profile) {}

  int64_t ScratchBytes(int) const override { return WorkingBytes(module()); }

 private:
  absl::StatusOr<std::unique_ptr<Device>> NewDevice(const DeviceOptions&) const override {
    return HostDevice::Create({.threads = 1});
  }

  // The evaluator allocates as it goes.
  int64_t FrameScratchBytes(int) const override { return 0; }

  absl::Status Call(Device&, const CallFrame& frame, const RunContext& run) const override {
    return Contain([&]() -> absl::Status {
      HLOCC_ASSIGN_OR_RETURN(
          Literal result, Evaluate(module(), ArgumentsIn(frame, *module().entry()), HooksFor(run)));
      // One result may be a view of the argument that is donated to another.
      if (!module().header.aliases.empty()) result = result.Clone();
      auto next = frame.results.begin();
      for (const Literal& leaf : result.Leaves()) {
        if (leaf.shape().is_array())
          std::copy_n(leaf.data(), leaf.shape().byte_size(), static_cast<std::byte*>(*next++));
      }
      return absl::OkStatus();
    });
  }

  EvalOptions HooksFor(const RunContext& run) const {
    EvalOptions hooks = hooks_;
    if (run.infeed) hooks.infeed = std::bind_front(Infeed, std::cref(run));
    if (run.outfeed) hooks.outfeed = std::bind_front(Outfeed, std::cref(run));
    hooks.custom_call = [&run,
                         others = BindCollectives(std::move(hooks.custom_call), run.collectives)](
                            const Instruction& inst, std::span<const Literal> operands) {
      return IsCustomCall(inst, CustomCallKind::kPythonCallback) ? CallPython(run, inst, operands)
                                                                 : others(inst, operands);
    };
    const CallContext context(run);
    hooks.rng_stream = hlocc_next_rng_stream(&context);
    if (profile_ && run.measurements != nullptr) hooks.observer = TimeInto(*run.measurements);
    return hooks;
  }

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
    pipeline.Add("barrier-removal,tuple-simplifier,dce");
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
    return WorkingBytes(module);
  }
};

}  // namespace

std::unique_ptr<Compiler> CreateInterpreter() { return std::make_unique<Interpreter>(); }

}  // namespace hlocc
