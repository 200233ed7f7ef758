// hlocc compile: writes modules as native code, with a C header.
#include <filesystem>

#include "lib/io/array_file.h"
#include "lib/io/bind_constants.h"
#include "lib/support/output_file.h"
#include "targets/codegen/c_names.h"
#include "tools/hlocc/commands.h"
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

// Standard output, a device or a pipe: there is no place beside it, and its name means nothing.
bool IsStream(const std::string& path) {
  std::error_code ignored;
  return path == "-" || fs::is_other(path, ignored);
}

// Empty, which leaves the module's own name, if the path has none to give.
std::string SymbolOfPath(const std::string& path) {
  return IsStream(path) ? "" : SafeSymbol(fs::path(path).stem().string());
}

// Make has no way to write a line break in a path.
absl::StatusOr<std::string> MakeRule(const std::string& target,
                                     std::span<const std::string> prerequisites) {
  std::string rule;
  auto append = [&](const std::string& path) {
    for (char c : path) {
      if (c == ' ' || c == '\t' || c == '#' || c == ':') rule += '\\';
      rule.append(c == '$' ? 2 : 1, c);
    }
  };
  append(target);
  rule += ':';
  for (const std::string& path : prerequisites) {
    if (IsStream(path)) continue;
    rule += ' ';
    append(path);
  }
  if (Contains(rule, '\n')) return Error("a depfile cannot name a path that has a line break");
  return rule + '\n';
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
    flags.Add("--bind", "WEIGHTS", "Make constants of the parameters in a .safetensors or .npz",
              Store(weights_));
    flags
        .AddSwitch("--cast-inputs", "Convert bound weights to the module's element types",
                   Store(cast_weights_))
        .Advanced();
    flags
        .AddSwitch("--allow-unused-weights", "Say nothing of bound weights that no parameter takes",
                   Store(allow_unused_weights_))
        .Advanced();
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
    std::vector<FileContents> files = {{output_, result.code}};
    if (!header_.empty()) files.push_back({header_, result.header});
    if (!plan_.empty()) files.push_back({plan_, result.launch_plan});
    if (!constants_.empty() && !result.constants.empty())
      files.push_back({constants_, result.constants});
    std::string rule;
    if (!depfile_.empty()) {
      std::vector<std::string> inputs = driver_.files();
      inputs.insert(inputs.end(), weight_files_.begin(), weight_files_.end());
      inputs.insert(inputs.end(), ResponseFiles().begin(), ResponseFiles().end());
      rule = driver_.ValueOrExit(MakeRule(output_, inputs));
      files.push_back({depfile_, rule});
    }
    if (driver_.Check(WriteFiles(files)) && kind_ != OutputKind::kSharedLibrary) {
      for (const std::string& library : result.libraries) {
        Report(Error("link {} with -l{}", output_, library), nullptr, Severity::kNote);
      }
    }
    driver_.Finish();
  }

 private:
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
    if (has_header && header_.empty()) header_ = beside(".h");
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

    // A value of --bind is a file, a literal, or `KEY=` and either.
    std::error_code ignored;
    for (const std::string& value : weights_) {
      const std::string path =
          fs::exists(value, ignored) ? value : value.substr(value.find('=') + 1);
      if (fs::exists(path, ignored)) weight_files_.push_back(path);
    }
    std::vector<fs::path> taken;
    for (const std::string& path : {output_, header_, plan_, constants_, depfile_}) {
      if (path.empty() || IsStream(path)) continue;
      driver_.CheckOutput(path, weight_files_);
      const fs::path place = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
      if (!place.empty() && Contains(taken, place)) {
        flags.ExitWithError(Format("two of the outputs would both be '{}'", path));
      }
      taken.push_back(place);
    }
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

    const std::vector<StoredArray> weights = driver_.ValueOrExit(OpenArrays(weights_));
    if (weights.empty() && !weights_.empty()) {
      driver_.Check(Error("'{}' holds no arrays", weights_[0]));
      driver_.Finish();
    }
    ConstantBinder binder(weights, cast_weights_);
    std::vector<Job<AotOptions>> jobs;
    for (size_t i = 0; i < units_.size(); ++i) {
      std::unique_ptr<Module> module = driver_.ValueOrExit(driver_.Load(units_[i]), &units_[i]);
      if (!driver_.Check(binder.Bind(*module), &units_[i])) driver_.Finish();
      AotOptions options{driver_.OptionsFor(*module),
                         named_by_file ? SymbolOfPath(driver_.files()[i]) : symbol_,
                         alone ? *kind_ : OutputKind::kObject};
      jobs.push_back({std::move(module), std::move(options)});
    }
    const std::vector<std::string> unused = binder.UnusedKeys();
    if (!unused.empty() && !allow_unused_weights_) {
      const absl::Status status = Error("no parameter is named {}", ListKeys(unused));
      if (unused.size() == weights.size() && !driver_.Check(status)) driver_.Finish();
      Report(status, nullptr, Severity::kWarning);
    }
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
  std::string output_, symbol_, header_, plan_, constants_, depfile_;
  std::optional<OutputKind> kind_;
  std::vector<std::string> weights_, weight_files_;
  bool cast_weights_ = false, allow_unused_weights_ = false;
  std::vector<Unit> units_;
};

}  // namespace

void CompileCommand(Arguments arguments) { Compilation(arguments).Run(); }

}  // namespace hlocc
