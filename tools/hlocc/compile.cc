// hlocc compile: writes modules as native code, with a C header.
#include <filesystem>
#include <set>

#include "lib/io/side_file.h"
#include "lib/support/output_file.h"
#include "targets/host/c_names.h"
#include "targets/host/custom_calls.h"
#include "targets/side_files.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/depfile.h"
#include "tools/hlocc/driver.h"
#include "tools/hlocc/response_file.h"

namespace hlocc {
namespace {

namespace fs = std::filesystem;

constexpr CommandHelp kHelp = {
    "compile", "FILE... -o OUT",
    "Compiles modules to code that needs only libc and libm, and writes their C header.",
    "  hlocc compile mlp.hlo -o mlp.o --cpu=x86-64,x86-64-v3 && cc main.c mlp.o -lm\n"
    "  hlocc compile encode.hlo decode.hlo -o libmodel.a --triple=aarch64-linux-gnu\n"
    "  hlocc compile lm.mlir --dim length=16,64 --bind lm.npz -o lm.o --weights-file lm.weights\n"
    "  hlocc compile mlp.hlo --target=gpu --gpu-arch=sm_90 -o mlp.ptx\n"};

OutputKind KindOfSuffix(const std::string& suffix) {
  if (suffix == ".a" || suffix == ".lib") return OutputKind::kStaticLibrary;
  if (suffix == ".so" || suffix == ".dylib" || suffix == ".dll") return OutputKind::kSharedLibrary;
  if (suffix == ".s") return OutputKind::kAssembly;
  if (suffix == ".ll") return OutputKind::kLlvmIr;
  if (suffix == ".ptx") return OutputKind::kPtx;
  if (suffix == ".cubin") return OutputKind::kCubin;
  if (suffix == ".fatbin") return OutputKind::kFatbin;
  return OutputKind::kObject;
}

// Empty, which leaves the module's own name, if the path has none to give.
std::string SymbolOfPath(const std::string& path) {
  return IsStream(path) ? "" : SafeSymbol(fs::path(path).stem().string());
}

class Compilation {
 public:
  explicit Compilation(Arguments arguments) : driver_(kHelp, "cpu") {
    FlagSet& flags = driver_.flags();
    flags.Add("-o,--output", "OUT", "The file to write", Store(output_));
    flags.Add("--emit", "KIND",
              "obj, static, shared, asm, llvm, ptx, cubin, fatbin (default: by suffix)",
              StoreChoice<std::optional<OutputKind>>(kind_, {{"obj", OutputKind::kObject},
                                                             {"static", OutputKind::kStaticLibrary},
                                                             {"shared", OutputKind::kSharedLibrary},
                                                             {"asm", OutputKind::kAssembly},
                                                             {"llvm", OutputKind::kLlvmIr},
                                                             {"ptx", OutputKind::kPtx},
                                                             {"cubin", OutputKind::kCubin},
                                                             {"fatbin", OutputKind::kFatbin}}));
    flags
        .Add("--name", "SYMBOL", "The function's name (default: OUT's stem, or each FILE's)",
             Store(symbol_))
        .Alias("--entry_point");
    flags.Add("--header", "OUT.h", "Where the header goes (default: beside OUT)", Store(header_))
        .Alias("--out_header");
    driver_.AddWeightFlags();
    flags.Add("--weights-file", "OUT", "Pack large constants into a file that the program maps",
              Store(weights_file_));
    driver_.AllowSizeLists();
    flags
        .Add("--depfile", "OUT.d", "Write the files that were read as a rule for Make or Ninja",
             Store(depfile_))
        .Advanced();
    driver_.AddMachineFlags(/*advanced=*/false);
    driver_.Start(arguments);
  }

  [[noreturn]] void Run() {
    SettleOutputs();
    size_t culprit = SIZE_MAX;
    const absl::StatusOr<std::vector<std::string>> libraries = CompileAndWrite(LoadJobs(), culprit);
    if (!driver_.Check(libraries.status(), culprit < units_.size() ? &units_[culprit] : nullptr))
      driver_.Finish();
    if (!user_calls_.empty()) {
      Report(Error("{} leaves these custom calls for your program to define: {}", output_,
                   fmt::join(user_calls_, ", ")),
             nullptr, Severity::kNote);
    }
    if (kind_ != OutputKind::kSharedLibrary) {
      for (const std::string& library : *libraries) {
        Report(Error("link {} with -l{}", output_, library), nullptr, Severity::kNote);
      }
    }
    driver_.Finish();
  }

 private:
  // Returns the libraries that the output needs.
  absl::StatusOr<std::vector<std::string>> CompileAndWrite(std::vector<Job<AotOptions>> jobs,
                                                           size_t& culprit) {
    OutputSet outputs;
    HLOCC_ASSIGN_OR_RETURN(OutputFile* const code, outputs.Add(output_));
    AotOptions options{driver_.options(), "", *kind_};
    if (weights_file_) {
      HLOCC_ASSIGN_OR_RETURN(OutputFile* const weights, outputs.Add(*weights_file_));
      options.write_weights = [weights](std::string_view bytes) { return weights->Write(bytes); };
    }
    HLOCC_ASSIGN_OR_RETURN(const AotResult result,
                           driver_.compiler().CompileTogether(std::move(jobs), options, &culprit));
    HLOCC_RETURN_IF_ERROR(code->Write(result.code));
    HLOCC_RETURN_IF_ERROR(CommitWithCompanions(result, outputs));
    return result.libraries;
  }

  absl::Status CommitWithCompanions(const AotResult& result, OutputSet& outputs) const {
    if (!header_.empty()) HLOCC_RETURN_IF_ERROR(outputs.Add(header_, result.header));
    if (!plan_.empty()) HLOCC_RETURN_IF_ERROR(outputs.Add(plan_, result.launch_plan));
    if (!constants_.empty() && !result.constants.empty())
      HLOCC_RETURN_IF_ERROR(outputs.Add(constants_, result.constants));
    if (!depfile_.empty()) HLOCC_RETURN_IF_ERROR(outputs.Add(depfile_, rule_));
    if (!plan_.empty())
      return outputs.Commit([&] { return ClaimPlanAndConstants(result.constants, outputs); });
    if (!header_is_beside_) return outputs.Commit();
    return outputs.Commit([&] {
      return CheckMayReplace(header_, IsGeneratedHeader, "name the header with --header");
    });
  }

  // Constants are bare bytes, so it is the old plan that vouches for the old constants.
  absl::Status ClaimPlanAndConstants(std::string_view constants, OutputSet& outputs) const {
    constexpr std::string_view kAdvice = "give -o another name";
    std::string old_plan;
    const auto is_plan = [&](std::string_view text) {
      if (IsLaunchPlan(text)) old_plan = text;
      return !old_plan.empty();
    };
    HLOCC_RETURN_IF_ERROR(CheckMayReplace(plan_, is_plan, kAdvice));
    const auto are_ours = [&](std::string_view bytes) {
      return !bytes.empty() && (bytes == constants || VouchesFor(old_plan, bytes));
    };
    if (!constants.empty()) return CheckMayReplace(constants_, are_ours, kAdvice);
    if (IsOurFile(constants_, are_ours)) outputs.Remove(constants_);
    return absl::OkStatus();
  }

  // Code for the host comes with a header, and a GPU's kernels with their plan and constants.
  void SettleCompanions() {
    const bool is_gpu = driver_.targets_gpu();
    const bool has_header = !IsDeviceCode(*kind_) && !(is_gpu && IsText(*kind_));
    if (IsDeviceCode(*kind_) && !is_gpu)
      driver_.flags().ExitWithError("ptx, cubin and fatbin need --target=gpu");
    if (!driver_.options().machine.gpu_arch.empty() && !is_gpu)
      driver_.flags().ExitWithError("--gpu-arch needs --target=gpu");
    if (!has_header && !header_.empty())
      driver_.flags().ExitWithError("a GPU's kernels alone have no header; write an object");
    if (IsStream(output_)) return;
    const auto beside = [&](const char* suffix) {
      return fs::path(output_).replace_extension(suffix);
    };
    header_is_beside_ = has_header && header_.empty();
    if (header_is_beside_) header_ = beside(".h");
    if (!IsDeviceCode(*kind_)) return;
    plan_ = beside(".json");
    constants_ = beside(".constants");
  }

  void SettleOutputs() {
    const FlagSet& flags = driver_.flags();
    if (output_.empty() && kind_ && IsText(*kind_)) output_ = "-";
    if (output_.empty()) flags.ExitWithError("say where the code goes, with -o");
    if (!kind_) kind_ = KindOfSuffix(fs::path(output_).extension());
    SettleCompanions();

    for (const std::string& path : {output_, header_, plan_, constants_, depfile_})
      driver_.CheckOutput(path);
    if (weights_file_) {
      if (weights_file_->empty()) flags.ExitWithError("--weights-file needs a value");
      if (*weights_file_ == output_) flags.ExitWithError("-o and --weights-file name one file");
      driver_.CheckOutput(*weights_file_);
    }
    if (depfile_.empty()) return;
    std::vector<std::string> inputs = driver_.files();
    std::ranges::move(driver_.weights().files(), std::back_inserter(inputs));
    inputs.insert(inputs.end(), ResponseFiles().begin(), ResponseFiles().end());
    rule_ = driver_.ValueOrExit(DepfileRule(output_, inputs));
  }

  // Also gives each job's unit, in `units_`.
  std::vector<Job<AotOptions>> LoadJobs() {
    std::vector<Unit> units;
    for (const std::string& file : driver_.files())
      std::ranges::move(driver_.Read(file), std::back_inserter(units));
    if (units.size() > 1 && !symbol_.empty())
      driver_.flags().ExitWithError("--name is for one module at a time");
    if (units.size() == 1 && symbol_.empty()) symbol_ = SymbolOfPath(output_);
    // The parts of a file have only their modules' names to tell them apart.
    const bool named_by_file = units.size() > 1 && units.size() == driver_.files().size();

    std::vector<Job<AotOptions>> jobs;
    for (size_t i = 0; i < units.size(); ++i) {
      for (auto& [module, sizes] : driver_.ValueOrExit(driver_.LoadEachSize(units[i]), &units[i])) {
        for (const Instruction* call : UserCalls(*module))
          user_calls_.insert(call->Get(attr::kCustomCallTarget));
        AotOptions options{driver_.OptionsFor(*module),
                           named_by_file ? SymbolOfPath(driver_.files()[i]) : symbol_};
        if (options.symbol.empty()) options.symbol = SafeSymbol(module->name());
        for (const auto& [name, size] : sizes)
          options.symbol += '_' + SafeParameterName(Format("{}_{}", name, size));
        jobs.push_back({std::move(module), std::move(options)});
        units_.push_back(units[i]);
      }
    }
    driver_.FinishLoading();
    if (jobs.size() > 1 && driver_.targets_gpu() && (IsText(*kind_) || IsDeviceCode(*kind_)))
      driver_.flags().ExitWithError("a GPU's kernels alone are for one module at a time");
    return jobs;
  }

  Driver driver_;
  std::string output_, symbol_, header_, plan_, constants_, depfile_, rule_;
  bool header_is_beside_ = false;  // Rather than where --header says.
  std::optional<std::string> weights_file_;
  std::optional<OutputKind> kind_;
  std::vector<Unit> units_;
  std::set<std::string> user_calls_;
};

}  // namespace

void CompileCommand(Arguments arguments) { Compilation(arguments).Run(); }

}  // namespace hlocc
