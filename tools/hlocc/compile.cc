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
    "  hlocc compile mlp.hlo -o mlp.o && cc main.c mlp.o -lm\n"
    "  hlocc compile mlp.hlo -o mlp.o --bind weights.safetensors --cpu=x86-64,x86-64-v3\n"
    "  hlocc compile encode.hlo decode.hlo -o libmodel.a --triple=aarch64-linux-gnu\n"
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
    flags
        .Add("--depfile", "OUT.d", "Write the files that were read as a rule for Make or Ninja",
             Store(depfile_))
        .Advanced();
    driver_.AddMachineFlags(/*advanced=*/false);
    driver_.Start(arguments);
  }

  [[noreturn]] void Run() {
    SettleOutputs();
    const AotResult result = Compile();
    if (!driver_.Check(Write(result))) driver_.Finish();
    if (!user_calls_.empty()) {
      Report(Error("{} leaves these custom calls for your program to define: {}", output_,
                   fmt::join(user_calls_, ", ")),
             nullptr, Severity::kNote);
    }
    if (kind_ != OutputKind::kSharedLibrary) {
      for (const std::string& library : result.libraries) {
        Report(Error("link {} with -l{}", output_, library), nullptr, Severity::kNote);
      }
    }
    driver_.Finish();
  }

 private:
  absl::Status Write(const AotResult& result) const {
    OutputSet outputs;
    HLOCC_RETURN_IF_ERROR(outputs.Add(output_, result.code));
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
    if (depfile_.empty()) return;
    std::vector<std::string> inputs = driver_.files();
    std::ranges::move(driver_.weights().files(), std::back_inserter(inputs));
    inputs.insert(inputs.end(), ResponseFiles().begin(), ResponseFiles().end());
    rule_ = driver_.ValueOrExit(DepfileRule(output_, inputs));
  }

  std::vector<Job<AotOptions>> LoadJobs() {
    for (const std::string& file : driver_.files()) {
      for (Unit& unit : driver_.Read(file)) units_.push_back(std::move(unit));
    }
    const bool alone = units_.size() == 1;
    if (!alone && (IsText(*kind_) || IsDeviceCode(*kind_) || !symbol_.empty())) {
      driver_.flags().ExitWithError(
          "--name, assembly, LLVM IR and a GPU's kernels alone are for one module at a time");
    }
    if (alone && symbol_.empty()) symbol_ = SymbolOfPath(output_);
    // The parts of a file have only their modules' names to tell them apart.
    const bool named_by_file = !alone && units_.size() == driver_.files().size();

    std::vector<Job<AotOptions>> jobs;
    for (size_t i = 0; i < units_.size(); ++i) {
      std::unique_ptr<Module> module = driver_.ValueOrExit(driver_.Load(units_[i]), &units_[i]);
      for (const Instruction* call : UserCalls(*module))
        user_calls_.insert(call->Get(attr::kCustomCallTarget));
      AotOptions options{driver_.OptionsFor(*module),
                         named_by_file ? SymbolOfPath(driver_.files()[i]) : symbol_,
                         alone ? *kind_ : OutputKind::kObject};
      jobs.push_back({std::move(module), std::move(options)});
    }
    driver_.FinishLoading();
    return jobs;
  }

  AotResult Compile() {
    auto results = driver_.compiler().CompileAheadOfTime(LoadJobs());
    std::vector<AotResult> objects;
    for (size_t i = 0; i < results.size(); ++i) {
      objects.push_back(driver_.ValueOrExit(std::move(results[i]), &units_[i]));
    }
    if (objects.size() == 1) return std::move(objects[0]);
    return driver_.ValueOrExit(
        driver_.compiler().Link(std::move(objects), {driver_.options(), "", *kind_}));
  }

  Driver driver_;
  std::string output_, symbol_, header_, plan_, constants_, depfile_, rule_;
  bool header_is_beside_ = false;  // Rather than where --header says.
  std::optional<OutputKind> kind_;
  std::vector<Unit> units_;
  std::set<std::string> user_calls_;
};

}  // namespace

void CompileCommand(Arguments arguments) { Compilation(arguments).Run(); }

}  // namespace hlocc
