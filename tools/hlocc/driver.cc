#include "tools/hlocc/driver.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "lib/debug/crash_report.h"
#include "lib/io/random_values.h"
#include "lib/ir/collective_call.h"
#include "lib/ir/elided.h"
#include "lib/ir/verifier.h"
#include "lib/support/log.h"
#include "lib/support/memory.h"
#include "lib/support/output_file.h"
#include "lib/text/markdown.h"
#include "targets/registry.h"
#include "tools/hlocc/response_file.h"

namespace hlocc {
namespace {

// Cuts `text`, a range of `whole`, at each line that starts with the marker. A part with only
// blanks is dropped.
void Split(const SourceFile& whole, std::string_view text, std::vector<Unit>& units) {
  constexpr std::string_view kMarker = "// -----";
  size_t start = 0;
  int64_t first_line = whole.PositionOf(text.data() - whole.text().data()).line;
  const auto add_part = [&](size_t end) {
    const std::string_view part = text.substr(start, end - start);
    if (part.find_first_not_of(" \t\r\n") == std::string_view::npos) return;
    units.push_back(
        {Format("{}:{}", whole.name(), first_line),
         std::make_shared<const SourceFile>(whole.name(), std::string(part), first_line)});
  };
  int64_t line = first_line;
  for (size_t begin = 0; begin < text.size(); ++line) {
    const size_t next = std::min(text.find('\n', begin), text.size() - 1) + 1;
    if (text.substr(begin).starts_with(kMarker)) {
      add_part(begin);
      start = next;
      first_line = line + 1;
    }
    begin = next;
  }
  add_part(text.size());
}

std::vector<Unit> Split(const SourceFile& whole) {
  std::vector<std::string_view> blocks = FencedModules(whole.text());
  if (blocks.empty()) blocks.push_back(whole.text());
  std::vector<Unit> units;
  for (std::string_view block : blocks) Split(whole, block, units);
  return units;
}

std::string ListPasses(const PassRegistry& passes) {
  std::string list;
  for (const Pass& pass : passes) {
    list += Format("{:26} {}\n", pass.name, pass.description);
    for (const PassOption& option : pass.options) {
      list +=
          Format("    {:22} {}\n", Format("{}={}", option.name, option.value), option.description);
    }
  }
  return list;
}

// The entry's, unless another computation has a larger one.
const Instruction& LargestArray(const Module& module) {
  const auto bytes = [](const Instruction* inst) {
    return inst->shape().is_array() ? inst->shape().byte_size() : 0;
  };
  const Instruction* largest = std::ranges::max(module.entry()->instructions(), {}, bytes);
  for (const Computation* computation : module.Computations()) {
    const Instruction* candidate = std::ranges::max(computation->instructions(), {}, bytes);
    if (bytes(candidate) > bytes(largest)) largest = candidate;
  }
  return *largest;
}

void ExitIfBadUsage(const absl::Status& status) {
  if (!status.ok()) ExitWithUsageError(MessageOf(WithHint(status)));
}

}  // namespace

std::string CanonicalTargetName(std::string name) {
  absl::AsciiStrToLower(&name);
  return name == "host" ? "cpu" : name == "cuda" ? "gpu" : name;
}

Driver::Driver(CommandHelp help, std::string default_target)
    : flags_(help), target_(std::move(default_target)) {
  flags_
      .Add("--target", "T",
           Format("One of {} (default: {})", fmt::join(TargetNames(), ", "),
                  target_.empty() ? "no target's own passes" : target_),
           Store(target_))
      .Alias("--platform");
}

void Driver::AddMachineFlags(bool advanced) {
  MachineOptions& machine = options_.machine;
  flags_
      .Add("--triple", "T", "The system to compile for (default: this one)", Store(machine.triple))
      .Alias("--target_triple")
      .is_advanced = advanced;
  flags_
      .Add("--cpu", "NAME", "An LLVM processor or native; compile takes a list", Store(machine.cpu))
      .Alias("--target_cpu")
      .is_advanced = advanced;
  flags_.Add("--features", "F", "Processor features, such as +avx2,-fma", Store(machine.features))
      .Alias("--target_features")
      .is_advanced = advanced;
  flags_
      .Add("-O", "GOAL", "On a CPU, -Os for small code, or -O2 for fast code (the default)",
           StoreChoice(machine.optimize_for_size, {{"s", true}, {"2", false}}))
      .is_advanced = advanced;
  flags_
      .Add("--gpu-arch", "SM", "The GPU, such as sm_90 (default: sm_80, or the one to run on)",
           Store(machine.gpu_arch))
      .is_advanced = advanced;
  flags_
      .Add("--cuda-path", "DIR", "The CUDA Toolkit (default: by CUDA_HOME, PATH, /usr/local/cuda)",
           Store(machine.cuda_path))
      .Advanced();
}

absl::Status Driver::SetSizes(const std::string& text) {
  const size_t equals = text.rfind('=');
  const absl::Status wrong =
      allows_size_lists_ ? Error("a name and its different sizes, such as batch=8 or length=16,64")
                         : Error("a name and one size, such as batch=8");
  if (equals == 0 || equals == text.npos) return wrong;
  SizeList list{text.substr(0, equals)};
  for (absl::string_view word : absl::StrSplit(text.c_str() + equals + 1, ',')) {
    int64_t size = -1;
    if (!absl::SimpleAtoi(word, &size) || size < 0 || Contains(list.sizes, size)) return wrong;
    list.sizes.push_back(size);
  }
  if (list.sizes.size() > 1 && !allows_size_lists_) return wrong;
  import_.symbolic.sizes[list.name] = list.sizes[0];
  std::erase_if(size_lists_, [&](const SizeList& earlier) { return earlier.name == list.name; });
  if (list.sizes.size() > 1) size_lists_.push_back(std::move(list));
  return absl::OkStatus();
}

void Driver::AddCommonFlags() {
  PipelineOptions& pipeline = options_.pipeline;
  flags_.Add("--dim", "NAME=N",
             allows_size_lists_
                 ? "A symbolic size of StableHLO; length=16,64 gives a function for each"
                 : "A symbolic size of StableHLO, such as batch=8; repeatable",
             [this](const std::string& text) { return SetSizes(text); });
  flags_.AddSwitch("--no-opt", "Run only the passes that code generation needs",
                   Store(options_.optimize, false));
  flags_.Add("--passes", "LIST", "Optimize with these passes: inline,fixpoint(algsimp,dce)",
             Store(pipeline.passes));
  flags_.Add("--fp", "MODE", "Floating-point freedom: strict, default or fast",
             StoreChoice(options_.fp, {{"strict", FpMode::kStrict},
                                       {"default", FpMode::kDefault},
                                       {"fast", FpMode::kFast}}));
  flags_
      .Add("--dump-to", "DIR", "Write each stage of the compilation into DIR",
           Store(dump_.directory))
      .Alias("--xla_dump_to");
  flags_.AddSwitch("-v,--verbose", "Log each step; with -vv, each pass",
                   [this](const std::string&) {
                     ++verbosity_;
                     return absl::OkStatus();
                   });

  const auto add = [&](std::string names, std::string placeholder, std::string help,
                       Flag::Setter set) -> Flag& {
    return flags_.Add(std::move(names), std::move(placeholder), std::move(help), std::move(set))
        .Advanced();
  };
  add("--disable-passes", "LIST", "Leave these passes out",
      StoreCommaSeparated(pipeline.disabled_passes))
      .Alias("--xla_disable_hlo_passes");
  add("--stop-after", "PASS", "End the pipeline after the first run of PASS",
      Store(pipeline.stop_after));
  add("--list-passes", "", "List the passes and their options, and exit", Store(list_passes_));
  add("--print-pipeline", "", "Print the pipeline as --passes takes it, and exit",
      Store(print_pipeline_));
  add("--verify-each", "", "Verify the module after each pass", Store(pipeline.verify_each));
  add("--time-passes", "", "Print the time that each pass took", Store(dump_.time_passes));
  add("--print-changed", "", "Print a diff for each pass that changes the module",
      Store(dump_.print_changed));
  add("--dump-passes", "RE", "Also dump after the passes whose names match RE", Store(dump_.passes))
      .Alias("--xla_dump_hlo_pass_re");
  add("--entry", "NAME", "The public function of StableHLO to take (default: main)",
      Store(import_.entry));
  add("--entry-layout", "L", "Order of arguments and results: row-major or module",
      StoreChoice(options_.module_entry_layout, {{"row-major", false}, {"module", true}}));
  add("--replicas", "N", "The number of replicas (default: the module's replica_count)",
      Store(replicas_, 1, kMaxDevices))
      .Alias("--num_replicas");
  add("--partitions", "N", "The number of partitions (default: the module's num_partitions)",
      Store(partitions_, 1, kMaxDevices))
      .Alias("--num_partitions");
  add("--split-input-file", "", "Read each part between '// -----' lines as a module",
      Store(split_input_));
  add("--fill-elided-constants", "", "Make up values for constants written {...}",
      Store(fill_elided_constants_));
  add("--seed", "N", "The seed of made-up data (default: 0), and of rng (default: none)",
      Store(seed_, 0, INT64_MAX));
  add("--max-memory", "SIZE", "Refuse to allocate more, such as 4G (default: the machine's)",
      [this](const std::string& text) {
        max_memory_ = ParseBytes(text);
        return max_memory_ ? absl::OkStatus() : Error("a size such as 512M or 4G");
      });
}

void Driver::CheckPipelineFlags() const {
  if (!options_.optimize && options_.pipeline.passes) {
    flags_.ExitWithError("--no-opt and --passes both choose the optimization passes; give one");
  }
  if (!dump_.passes.empty() && dump_.directory.empty() && !dump_.print_changed) {
    flags_.ExitWithError("--dump-passes needs --dump-to or --print-changed");
  }
  const PipelineOptions& pipeline = options_.pipeline;
  if (pipeline.passes || !pipeline.disabled_passes.empty() || !pipeline.stop_after.empty()) {
    ExitIfBadUsage(compiler_->WholePipeline(options_).status());
  }
}

void Driver::Start(Arguments arguments) {
  AddCommonFlags();
  files_ = flags_.Parse(arguments);
  SetVerbosity(static_cast<Verbosity>(std::min(verbosity_, static_cast<int>(Verbosity::kDetails))));
  EnableProgress();

  auto compiler = target_.empty() ? CreateTargetIndependentCompiler()
                                  : CreateCompiler(CanonicalTargetName(target_));
  ExitIfBadUsage(compiler.status());
  compiler_ = *std::move(compiler);
  CheckPipelineFlags();
  dump_.inputs = files_;
  auto dumper = Dumper::Create(dump_);
  ExitIfBadUsage(dumper.status());
  dumper_ = *std::move(dumper);

  if (list_passes_) PrintTo(stdout, ListPasses(compiler_->passes()));
  if (print_pipeline_)
    PrintTo(stdout, ValueOrExit(compiler_->WholePipeline(options_)).ToString() + '\n');
  if (list_passes_ || print_pipeline_) Exit(kDone);
  if (files_.empty()) flags_.ExitWithError("no input file; give - to read standard input");
  if (!Check(weights_.Open())) Finish();
}

std::vector<Unit> Driver::Read(const std::string& file) const {
  Unit whole{file, SourceFile::Load(file)};
  if (!whole.source.ok()) return {whole};
  KeepForReproducer(file, *whole.source);
  whole.name = (*whole.source)->name();
  std::vector<Unit> parts = split_input_ ? Split(**whole.source) : std::vector<Unit>();
  return parts.empty() ? std::vector{whole} : parts;
}

Unit Driver::ReadOnlyUnit() const {
  std::vector<Unit> units = Read(files_[0]);
  if (files_.size() > 1 || units.size() > 1) flags_.ExitWithError("this command takes one module");
  return units[0];
}

absl::StatusOr<std::unique_ptr<Module>> Driver::Load(const Unit& unit, bool verify, bool verbatim) {
  HLOCC_ASSIGN_OR_RETURN(ModuleFile file, LoadFor(unit, {}, verify, verbatim));
  return std::move(file.module);
}

absl::StatusOr<ModuleFile> Driver::LoadFor(const Unit& unit, std::span<const StoredArray> inputs,
                                           bool verify, bool verbatim) {
  HLOCC_RETURN_IF_ERROR(unit.source.status());
  const Activity activity("reading " + unit.name);
  ReadOptions options{{verbatim}, import_};
  options.stablehlo.symbolic.inputs = inputs;
  options.stablehlo.symbolic.bound = weights_.arrays();
  HLOCC_ASSIGN_OR_RETURN(ModuleFile file, ReadModule(*unit.source, options));
  Module* const module = file.module.get();
  if (replicas_ > 0) module->header.replica_count = replicas_;
  if (partitions_ > 0) module->header.num_partitions = partitions_;
  if (verify || fill_elided_constants_) HLOCC_RETURN_IF_ERROR(Verify(*module));
  if (fill_elided_constants_) HLOCC_RETURN_IF_ERROR(FillConstants(*module));
  HLOCC_RETURN_IF_ERROR(weights_.Bind(*module, file.arguments));
  return file;
}

absl::StatusOr<std::vector<SizedModule>> Driver::LoadEachSize(const Unit& unit) {
  constexpr int64_t kMaxCombinations = 1000;
  const absl::Cleanup restore = [this, before = import_] { import_ = before; };
  std::vector<std::string> names;
  import_.symbolic.names = &names;
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> first, Load(unit));

  std::vector<const SizeList*> lists;
  int64_t count = 1;
  for (SizeList& list : size_lists_) {
    if (!Contains(names, list.name)) continue;
    list.is_used = true;
    lists.push_back(&list);
    if ((count *= std::ssize(list.sizes)) > kMaxCombinations)
      return LimitError("the lists of --dim make more than {} functions", kMaxCombinations);
  }
  std::vector<SizedModule> modules(count);
  modules[0].module = std::move(first);
  for (int64_t i = 0; i < count; ++i) {
    int64_t stride = count;
    for (const SizeList* list : lists) {
      stride /= std::ssize(list->sizes);
      const int64_t size = list->sizes[i / stride % std::ssize(list->sizes)];
      modules[i].sizes.emplace_back(list->name, size);
      import_.symbolic.sizes[list->name] = size;
    }
    if (i == 0) continue;
    HLOCC_ASSIGN_OR_RETURN(modules[i].module, Load(unit));
  }
  return modules;
}

void Driver::FinishLoading() {
  // A module that could not be read may have been the one to take them.
  if (failed_) return;
  for (const SizeList& list : size_lists_) {
    if (!list.is_used) Check(Error("no module has a symbolic size named '{}'", list.name));
  }
  if (failed_ || !Check(weights_.Finish())) Finish();
}

absl::Status Driver::FillConstants(Module& module) const {
  const std::vector<Instruction*> constants = FillableConstants(module);
  if (constants.empty()) return absl::OkStatus();
  double bytes = 0;
  for (const Instruction* constant : constants)
    bytes += static_cast<double>(constant->shape().byte_size());
  HLOCC_RETURN_IF_ERROR(CheckMemory("the elided constants", bytes, module));
  FillElidedConstants(module, seed());
  Report(Error("elided constants ({}) got made-up values, so the results mean nothing",
               constants.size()),
         module.header.source.get(), Severity::kWarning);
  return absl::OkStatus();
}

CompileOptions Driver::OptionsFor(const Module& module) const {
  CompileOptions options = options_;
  options.dump = dumper_->HooksFor(module, compiler_->name());
  return options;
}

absl::Status Driver::CheckMemory(std::string_view what, double bytes, const Module& module) const {
  static const int64_t available = AvailableMemory();
  const auto limit = static_cast<double>(max_memory_.value_or(available));
  if (bytes <= limit) return absl::OkStatus();
  const Instruction& largest = LargestArray(module);
  return ErrorAt(largest.location(), "{} need {}, but {} is {}; the largest array is '{}', {}",
                 what, FormatBytes(bytes),
                 max_memory_ ? "--max-memory" : "the memory available (--max-memory)",
                 FormatBytes(limit), largest.name(), largest.shape());
}

void Driver::CheckOutput(const std::string& output, std::span<const std::string> other_inputs) {
  ExitIfBadUsage(CheckIsNotAnInput(output, files_));
  ExitIfBadUsage(CheckIsNotAnInput(output, ResponseFiles()));
  ExitIfBadUsage(CheckIsNotAnInput(output, weights_.files()));
  ExitIfBadUsage(CheckIsNotAnInput(output, other_inputs));
  const std::string destination = DestinationOf(output);
  if (destination.empty()) return;
  if (Contains(destinations_, destination))
    flags_.ExitWithError(Format("two of the outputs would both be '{}'", output));
  destinations_.push_back(destination);
}

bool Driver::Check(const absl::Status& status, const Unit* unit) {
  if (status.ok()) return true;
  Report(status, unit != nullptr && unit->source.ok() ? unit->source->get() : nullptr);
  if (absl::IsInternal(status)) std::abort();  // The handler says so, and saves a reproducer.
  failed_ = true;
  return false;
}

void Driver::Finish(ExitStatus status) {
  Check(dumper_->status());
  if (dump_.time_passes) PrintTo(stderr, dumper_->PassTimes());
  Exit(failed_ ? kBadInput : status);
}

}  // namespace hlocc
