#include "tools/hlocc/runner.h"

#include <cfenv>
#include <filesystem>

#include "lib/io/array_file.h"
#include "lib/io/random_values.h"
#include "lib/ir/custom_call.h"
#include "lib/support/log.h"
#include "lib/support/parallel.h"
#include "lib/support/shared_library.h"
#include "lib/text/printer.h"
#include "lib/text/provenance.h"
#include "targets/execution/several_devices.h"
#include "targets/gpu/gpu_compiler.h"
#include "targets/registry.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxThreads = 1024;

Literal OfFirstDevice(const Literal& stacked) {
  const Shape& shape = stacked.shape();
  if (shape.is_array())
    return PartOfDevice(stacked, 0,
                        Shape(shape.type(), Dims(shape.dims().begin() + 1, shape.dims().end())));
  if (!shape.is_tuple()) return stacked;
  std::vector<Literal> elements;
  for (const Literal& element : stacked.elements()) elements.push_back(OfFirstDevice(element));
  return Literal::Tuple(std::move(elements));
}

std::string PathBeside(const Unit& unit, const std::string& suffix) {
  return std::filesystem::path(unit.name).replace_extension().string() + suffix;
}

Location LocationOfCallback(const Module& module, const PythonCall& call) {
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (IsCustomCall(*inst, CustomCallKind::kPythonCallback) &&
          inst->Get(attr::kBackendConfig) == call.backend_config &&
          SourceLineOf(*inst) == call.source_line) {
        return inst->location();
      }
    }
  }
  return {};
}

// A callback without results can only show something, so its operands are shown.
absl::Status StandInForPython(const Module& module, const PythonCall& call) {
  constexpr int64_t kMaxShownElements = 1000;
  if (!call.results.empty()) {
    return ErrorAt(LocationOfCallback(module, call), "{}, and needs its results",
                   NoPythonMessage(call.source_line));
  }
  std::string line = Format("callback at {}:", Printable(call.source_line));
  for (const Literal& operand : call.operands)
    line += ' ' + PrintLiteral(operand, kMaxShownElements);
  PrintTo(stdout, line + '\n');
  return absl::OkStatus();
}

}  // namespace

Runner::Runner(Driver& driver, Flags which) : driver_(driver), threads_(AvailableCores()) {
  FlagSet& flags = driver.flags();
  flags.Add("--input", "X", "A .npy, .npz, .safetensors or literal; repeatable (default: random)",
            Store(inputs_));
  if (which == kAllFlags) {
    flags.Add("--output", "OUT.npz", "Save the results, as out0, out1, ...", Store(output_));
    flags.Add("--expect", "WANT.npz", "Compare the results with these", Store(expectations_));
  }
  flags.Add("--reference", "T", "Compare the results with those of target T", Store(reference_))
      .Alias("--reference_platform");
  flags
      .Add("--rtol", "R", "Relative error allowed (default: by type; 1e-4 for f32)",
           Store(tolerance_.relative))
      .Alias("--rel_error_bound");
  flags.Add("--atol", "A", "Absolute error allowed (default: the same)", Store(tolerance_.absolute))
      .Alias("--abs_error_bound");
  flags.Add("--threads", "N", "Threads to run on (default: all cores)",
            Store(threads_, 1, kMaxThreads));
  driver.AddWeightFlags();
  if (which == kAllFlags) {
    flags.Add("--infeed", "X", "Arrays that infeed takes in order; repeatable", Store(infeeds_))
        .Advanced();
    flags.Add("--outfeed", "OUT.npz", "Save the arrays that outfeed sends", Store(outfeed_))
        .Advanced();
  }
  flags.Add("--load", "LIB.so", "Find custom calls in this library; repeatable", Store(libraries_))
      .Advanced();
  devices_.AddTimeoutFlag(flags);
  driver.AddMachineFlags(/*advanced=*/true);
  driver.options().machine.cpu = "native";
}

void Runner::AddSuffixFlags() {
  FlagSet& flags = driver_.flags();
  flags
      .Add("--input-suffix", ".X", "Each NAME.hlo takes its arguments from NAME.X, if there is one",
           Store(input_suffix_))
      .Advanced();
  flags
      .Add("--output-suffix", ".X", "Each NAME.hlo saves its results in NAME.X",
           Store(output_suffix_))
      .Advanced();
}

void Runner::CheckOutput(const std::string& output) const {
  std::vector<std::string> read_files = libraries_;
  for (const auto* values : {&inputs_, &expectations_, &infeeds_})
    std::ranges::move(FilesNamedBy(*values), std::back_inserter(read_files));
  driver_.CheckOutput(output, read_files);
}

void Runner::Start() {
  if (!driver_.Check(devices_.Start())) driver_.Finish();
  if (!reference_.empty()) {
    auto compiler = CreateCompiler(CanonicalTargetName(reference_));
    if (!compiler.ok()) ExitWithUsageError(MessageOf(compiler.status()));
    reference_compiler_ = *std::move(compiler);
  }
  std::string& gpu_arch = driver_.options().machine.gpu_arch;
  const auto is_gpu = [](const Compiler* target) { return target && target->name() == "gpu"; };
  if (gpu_arch.empty() && (is_gpu(&driver_.compiler()) || is_gpu(reference_compiler_.get())))
    gpu_arch = driver_.ValueOrExit(InstalledGpuArchitecture());
  if (saves_results() && output_ == outfeed_)
    ExitWithUsageError("--output and --outfeed name one file");
  if (!input_suffix_.empty() && !inputs_.empty())
    ExitWithUsageError("give --input or --input-suffix, not both");
  if (!output_suffix_.empty() && saves_results())
    ExitWithUsageError("give --output or --output-suffix, not both");
  if (!output_suffix_.empty() && output_suffix_ == input_suffix_)
    ExitWithUsageError("--input-suffix and --output-suffix name the same files");
  CheckOutput(output_);
  CheckOutput(outfeed_);

  input_arrays_ = driver_.ValueOrExit(OpenArrays(inputs_));
  expected_arrays_ = driver_.ValueOrExit(OpenArrays(expectations_));
  infeed_arrays_ = driver_.ValueOrExit(OpenArrays(infeeds_));

  std::vector<SharedLibrary> libraries;
  for (const std::string& path : libraries_)
    libraries.push_back(driver_.ValueOrExit(SharedLibrary::Load(path)));
  std::fesetenv(FE_DFL_ENV);  // A library built with -ffast-math may flush denormals as it loads.
  driver_.options().find_custom_call = [libraries](const std::string& target) -> void* {
    for (const SharedLibrary& library : libraries) {
      if (void* function = library.Find(target)) return function;
    }
    return nullptr;
  };
}

std::string Runner::Judges() const {
  std::vector<std::string> judges = expectations_;
  if (reference_compiler_) judges.emplace_back(reference_compiler_->name());
  return Format("{}", fmt::join(judges, " and "));
}

absl::StatusOr<std::vector<Literal>> Runner::ReadArrays(const Module& module,
                                                        std::span<const ArraySlot> slots,
                                                        std::span<const StoredArray> arrays) const {
  const Activity activity("reading data for " + module.name());
  HLOCC_ASSIGN_OR_RETURN(Binding binding, Bind(slots, arrays, driver_.weights().casts()));
  if (!binding.unused_keys.empty()) {
    Report(Error("ignoring keys that match nothing: {}", ListKeys(binding.unused_keys)),
           module.header.source.get(), Severity::kWarning);
  }
  return std::move(binding.values);
}

absl::StatusOr<std::vector<Literal>> Runner::MakeArguments(const Module& module,
                                                           std::span<const ArraySlot> slots,
                                                           std::span<const StoredArray> recorded,
                                                           int64_t devices) const {
  std::vector<Literal> arguments;
  if (inputs_.empty() && recorded.empty()) {
    if (!slots.empty() && devices_.reports()) {
      Report(Error("no --input, so the arguments are random (--seed {})", driver_.seed()),
             module.header.source.get(), Severity::kNote);
    }
    const Activity activity("making arguments for " + module.name());
    for (int64_t device = 0; device < devices; ++device) {
      std::ranges::move(
          RandomArguments(module, driver_.seed() + (module.header.has_whole_arrays ? 0 : device)),
          std::back_inserter(arguments));
    }
    return arguments;
  }
  HLOCC_ASSIGN_OR_RETURN(const auto values,
                         ReadArrays(module, slots, inputs_.empty() ? recorded : input_arrays_));
  for (int64_t device = 0; device < devices; ++device) {
    std::vector<Literal> own = values;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (own[i].shape().rank() > slots[i].shape.rank())
        own[i] = PartOfDevice(values[i], device, slots[i].shape);
    }
    std::ranges::move(AssembleArguments(module, own), std::back_inserter(arguments));
  }
  return arguments;
}

absl::StatusOr<Trial> Runner::Load(const Unit& unit) const {
  std::vector<StoredArray> beside;
  std::error_code is_unreadable;
  if (const std::string path = PathBeside(unit, input_suffix_);
      !input_suffix_.empty() && std::filesystem::exists(path, is_unreadable)) {
    HLOCC_ASSIGN_OR_RETURN(beside, OpenArrayFile(path));
  }
  HLOCC_ASSIGN_OR_RETURN(ModuleFile file,
                         driver_.LoadFor(unit, beside.empty() ? input_arrays_ : beside));
  if (!beside.empty()) file.arguments = std::move(beside);
  std::unique_ptr<Module> module = std::move(file.module);
  const bool is_whole = module->header.has_whole_arrays;
  HLOCC_RETURN_IF_ERROR(CheckNoElidedConstants(*module));
  HLOCC_ASSIGN_OR_RETURN(const int64_t devices, devices_.CountFor(*module));
  std::vector<ArraySlot> parameters = ParameterSlots(*module);
  std::vector<ArraySlot> results = ResultSlots(*module);
  for (auto* slots : {&parameters, &results}) {
    for (ArraySlot& slot : *slots) slot.devices = is_whole ? 1 : devices;
  }
  Trial trial{(TotalBytes(parameters) + TotalBytes(results)) * static_cast<double>(devices),
              devices, is_whole, results};
  HLOCC_RETURN_IF_ERROR(
      driver_.CheckMemory("the arguments and results", trial.argument_and_result_bytes, *module));

  HLOCC_ASSIGN_OR_RETURN(trial.arguments,
                         MakeArguments(*module, parameters, file.arguments, devices));
  if (!expectations_.empty()) {
    HLOCC_ASSIGN_OR_RETURN(trial.expected, ReadArrays(*module, results, expected_arrays_));
    for (size_t i = 0; i < results.size(); ++i) {
      Literal& array = (*trial.expected)[i];
      if (results[i].devices > 1 && array.shape().rank() == results[i].shape.rank())
        array = StackDevices(std::vector(devices, array));
    }
  }
  if (reference_compiler_) trial.reference = module->Clone();
  // A reference must draw the same numbers.
  if (driver_.has_seed() || has_reference()) trial.seed = driver_.seed();
  trial.output = output_suffix_.empty() ? output_ : PathBeside(unit, output_suffix_);
  if (!output_suffix_.empty()) CheckOutput(trial.output);
  trial.job.options = driver_.OptionsFor(*module);
  trial.job.module = std::move(module);
  return trial;
}

absl::StatusOr<std::unique_ptr<Execution>> Runner::Prepare(
    const std::shared_ptr<const Executable>& executable, Trial& trial) const {
  const int64_t here = devices_.uses_mpi() ? 1 : trial.devices;
  const int workers = static_cast<int>(std::max<int64_t>(threads_ / here, 1));
  const double bytes =
      trial.argument_and_result_bytes +
      static_cast<double>(executable->ScratchBytes(workers)) * static_cast<double>(here);
  HLOCC_RETURN_IF_ERROR(driver_.CheckMemory("the arguments, results and intermediate values", bytes,
                                            executable->module()));
  RunOptions options{workers};
  options.seed = trial.seed;
  options.python_callback = [executable](const PythonCall& call) {
    return StandInForPython(executable->module(), call);
  };
  if (trial.devices > 1) return devices_.Prepare(executable, trial.arguments, options);
  options.infeed = [this, &trial](const Shape& shape) -> absl::StatusOr<Literal> {
    const size_t next = trial.infeeds_taken++;
    if (next >= infeed_arrays_.size()) {
      return Error("infeed needs another array, {}, after the {} that --infeed gave", shape, next);
    }
    return ReadInto({.shape = shape, .description = "the infeed"}, infeed_arrays_[next],
                    driver_.weights().casts());
  };
  options.outfeed = [&trial](const Literal& array) {
    trial.outfeed.push_back({Format("out{}", trial.outfeed.size()), array.Clone()});
    return absl::OkStatus();
  };
  return executable->Prepare(trial.arguments, std::move(options));
}

absl::StatusOr<Literal> Runner::ResultOf(Execution& execution, const Trial& trial) {
  HLOCC_ASSIGN_OR_RETURN(const Literal result, execution.Result());
  return trial.has_whole_arrays && trial.devices > 1 ? OfFirstDevice(result) : result;
}

absl::Status Runner::Save(const Literal& result, const Trial& trial) const {
  OutputSet outputs;
  if (saves_outfeed()) HLOCC_RETURN_IF_ERROR(AddArrayFile(outputs, outfeed_, trial.outfeed));
  if (!trial.output.empty())
    HLOCC_RETURN_IF_ERROR(AddArrayFile(outputs, trial.output, NumberArrays(result, "out")));
  return outputs.Commit();
}

// The reference is not optimized, or it would share the optimizer's mistakes.
absl::StatusOr<std::vector<Literal>> Runner::RunReference(Trial& trial) const {
  const Activity activity(
      Format("running {} on {}", trial.reference->name(), reference_compiler_->name()));
  CompileOptions options = driver_.options();
  options.pipeline = {};
  HLOCC_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                         reference_compiler_->RunBackend(std::move(trial.reference), options));
  trial.Rewind();
  HLOCC_ASSIGN_OR_RETURN(const auto execution, Prepare(executable, trial));
  HLOCC_RETURN_IF_ERROR(execution->Run());
  HLOCC_ASSIGN_OR_RETURN(const Literal result, ResultOf(*execution, trial));
  return ArraysIn(result);
}

absl::StatusOr<std::vector<std::string>> Runner::Compare(const Literal& result,
                                                         Trial& trial) const {
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, const std::vector<Literal>& got,
                           const std::vector<Literal>& want, std::string_view judge) {
    if (got.size() != want.size()) {
      differences.push_back(
          Format("{}: {} arrays, but {} from {}", what, got.size(), want.size(), judge));
      return;
    }
    for (size_t i = 0; i < got.size(); ++i) {
      if (const auto mismatch = DescribeMismatch(got[i], want[i], tolerance_)) {
        const std::string name = what == "out" ? trial.results[i].name : "";
        differences.push_back(Format("{}{}{}{} {} against {}: {}", what, i, name.empty() ? "" : " ",
                                     name, got[i].shape(), judge, *mismatch));
      }
    }
  };
  const auto outfeed = [&] {
    std::vector<Literal> arrays;
    for (const NamedArray& array : trial.outfeed) arrays.push_back(array.value);
    return arrays;
  };
  if (trial.expected) compare("out", ArraysIn(result), *trial.expected, "--expect");
  if (reference_compiler_) {
    const std::vector<Literal> sent = outfeed();
    HLOCC_ASSIGN_OR_RETURN(const std::vector<Literal> want, RunReference(trial));
    compare("out", ArraysIn(result), want, reference_compiler_->name());
    compare("outfeed", sent, outfeed(), reference_compiler_->name());
  }
  return differences;
}

}  // namespace hlocc
