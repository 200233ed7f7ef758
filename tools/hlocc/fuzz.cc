// hlocc fuzz: checks the targets against the evaluator on random modules, and shrinks what fails.
#include <filesystem>
#include <random>

#include "lib/debug/generator.h"
#include "lib/debug/shrinker.h"
#include "lib/ir/verifier.h"
#include "lib/support/guarded_buffer.h"
#include "lib/support/log.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"
#include "passes/registry.h"
#include "targets/registry.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/driver.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "fuzz", "",
    "Checks hlocc against its evaluator on random modules, and shrinks those that fail.",
    "  hlocc fuzz --seconds 60\n"
    "  hlocc fuzz --target=cpu --seed 5000 --count 1000 --save failures\n"
    "  hlocc fuzz --seed 17 --count 1 --print\n"};

constexpr double kSecondsForOneRun = 60;
constexpr Tolerance kExact = {0, 0};

// A configuration, with the flags of `hlocc run` that give it.
struct Variant : Configuration {
  std::string flags;
};

std::string RandomPasses(std::mt19937_64& random) {
  const PassRegistry& passes = CommonPasses();
  std::vector<std::string_view> names;
  for (uint64_t count = 1 + random() % 16; count > 0;) {
    const Pass& pass = passes[random() % passes.size()];
    if (pass.need == kRequired && pass.name != "inline") continue;
    names.push_back(pass.name);
    --count;
  }
  return Format("{}", fmt::join(names, ","));
}

// The default way to compile for a target, and a few of the others.
std::vector<Variant> VariantsFor(const Compiler& compiler, uint64_t seed) {
  std::mt19937_64 random(seed);
  const bool native = compiler.name() != "interpreter";
  std::vector<Variant> variants(native ? 3 : 2);
  for (size_t i = 0; i < variants.size(); ++i) {
    Variant& variant = variants[i];
    CompileOptions& options = variant.options;
    variant.compiler = &compiler;
    variant.threads = i == 0 ? 3 : static_cast<int>(1 + random() % 2);
    options.pipeline.verify_each = true;
    options.machine.cpu = "native";
#ifdef __x86_64__
    if (native && i > 0 && random() % 2 == 0) options.machine.cpu = i == 1 ? "x86-64-v2" : "x86-64";
#endif
    variant.flags = Format("--target={} --verify-each", compiler.name());
    if (native)
      variant.flags += Format(" --threads={} --cpu={}", variant.threads, options.machine.cpu);
    if (i == 1 && native && random() % 3 != 0) {
      options.optimize = false;
      variant.flags += " --no-opt";
    } else if (i == 1) {
      options.pipeline.passes = RandomPasses(random);
      variant.flags += " --passes=" + *options.pipeline.passes;
    }
  }
  return variants;
}

class FuzzSession {
 public:
  [[noreturn]] void Main(Arguments arguments) {
    ReadFlags(arguments);
    const Stopwatch clock;
    int64_t done = 0;
    for (; done < count_ && (!seconds_ || clock.seconds() < *seconds_); ++done) {
      const uint64_t seed = static_cast<uint64_t>(seed_) + done;
      const Activity activity(Format("fuzzing with seed {}", seed));
      RequestGuard(seed % 4 == 3 ? GuardSide::kBefore : GuardSide::kAfter);
      if (const absl::Status status = Try(seed); !status.ok()) {
        Report(Error("seed {}: {}", seed, MessageOf(status)));
        Exit(kBadInput);
      }
    }
    if (!print_) PrintTo(stdout, Format("{} modules, {} failed\n", done, failed_));
    Exit(failed_ > 0 ? kResultsDiffer : kDone);
  }

 private:
  void ReadFlags(Arguments arguments) {
    FlagSet flags(kHelp);
    std::vector<std::string> targets;
    flags.Add("--target", "T", "Check only this target; repeatable", StoreCommaSeparated(targets));
    flags.Add("--seed", "N", "The seed of the first module (default: 0)",
              Store(seed_, 0, INT64_MAX));
    flags.Add("--count", "N", "How many modules (default: 100, or no limit with --seconds)",
              Store(count_, 1, INT64_MAX));
    flags.Add("--seconds", "S", "Start no module after this long", Store(seconds_));
    flags.Add("--save", "DIR", "Shrink each failure, and write it into DIR", Store(directory_));
    flags.AddSwitch("--print", "Print the modules rather than run them", Store(print_));
    if (!flags.Parse(arguments).empty()) flags.ExitWithError("this command takes no file");
    if (count_ == 0) count_ = seconds_ ? INT64_MAX : 100;
    if (targets.empty()) {
      for (std::string_view name : TargetNames()) targets.emplace_back(name);
    }
    for (const std::string& name : targets) {
      auto compiler = CreateCompiler(CanonicalTargetName(name));
      if (!compiler.ok()) ExitWithUsageError(MessageOf(compiler.status()));
      compilers_.push_back(*std::move(compiler));
    }
    EnableProgress();
  }

  absl::Status Try(uint64_t seed) {
    TestCase test = GenerateTestCase(seed);
    const std::string text = PrintModule(*test.module);
    if (print_) {
      PrintTo(stdout, text + "\n// -----\n\n");
      return absl::OkStatus();
    }
    HLOCC_ASSIGN_OR_RETURN(test.module, ParseModule(text));
    HLOCC_RETURN_IF_ERROR(Verify(*test.module));
    if (PrintModule(*test.module) != text) return Error("parsing changes the printed module");
    HLOCC_ASSIGN_OR_RETURN(const Literal want, ExpectedResult(test, kSecondsForOneRun));
    for (const auto& compiler : compilers_) {
      for (const Variant& variant : VariantsFor(*compiler, seed)) {
        const Outcome outcome = Check(test, variant, want, kExact, kSecondsForOneRun);
        if (outcome.kind == Outcome::kPassed) continue;
        ++failed_;
        PrintTo(stdout,
                Printable(Format("seed {}: {}: {}\n", seed, variant.flags, outcome.message)));
        return directory_.empty() ? absl::OkStatus() : Keep(std::move(test), variant, outcome);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Keep(TestCase test, const Variant& variant, const Outcome& outcome) const {
    std::error_code ignored;  // Writing the file reports it.
    std::filesystem::create_directories(directory_, ignored);
    const std::string name = test.module->name();
    test = ShrinkFailure(std::move(test), outcome, variant, kExact, kSecondsForOneRun);
    const std::string command =
        Format("hlocc run {}.hlo{} {} --reference=interpreter --rtol=0 --atol=0", name,
               test.arguments.empty() ? "" : Format(" --input {}.npz", name), variant.flags);
    const std::string path = Format("{}/{}.hlo", directory_, name);
    HLOCC_RETURN_IF_ERROR(Save(test, path, command));
    PrintTo(stdout,
            Printable(Format("  {} instructions in {}\n", CountInstructions(*test.module), path)));
    return absl::OkStatus();
  }

  std::vector<std::unique_ptr<Compiler>> compilers_;
  int64_t seed_ = 0;
  int64_t count_ = 0;
  std::optional<double> seconds_;
  std::string directory_;
  bool print_ = false;
  int64_t failed_ = 0;
};

}  // namespace

void FuzzCommand(Arguments arguments) { FuzzSession().Main(arguments); }

}  // namespace hlocc
