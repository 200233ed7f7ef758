// hlocc fuzz: checks the targets against the evaluator on random modules, and shrinks what fails.
//
// Starting a process and LLVM costs more than a small module does, so one child goes through many
// seeds. It notes in shared memory where it is, and stops at a failure or dies of it. The parent
// then makes that module again to shrink it, and starts another child at the next seed.
#include <sys/mman.h>

#include <filesystem>

#include "lib/analysis/cost.h"
#include "lib/analysis/reducer.h"
#include "lib/debug/shrinker.h"
#include "lib/fuzz/chance.h"
#include "lib/fuzz/generator.h"
#include "lib/fuzz/variants.h"
#include "lib/ir/verifier.h"
#include "lib/support/guarded_buffer.h"
#include "lib/support/log.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"
#include "targets/registry.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/driver.h"
#include "tools/hlocc/installed_gpu.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "fuzz", "",
    "Checks hlocc against its evaluator on random modules, and shrinks those that fail.",
    "  hlocc fuzz --seconds 60\n"
    "  hlocc fuzz --target=gpu-sim --seed 5000 --count 1000 --save failures\n"
    "  hlocc fuzz --kind near-miss --count 20000\n"
    "  hlocc fuzz --seed 17 --count 1 --print\n"};

constexpr double kSecondsForOneRun = 60;
constexpr Tolerance kExact = {0, 0};

constexpr int64_t kSeedsForOneChild = 1000;

struct KindInfo {
  ModuleKind kind;
  std::string_view name;
  int weight;
};

constexpr KindInfo kKinds[] = {{ModuleKind::kMixed, "mixed", 70},
                               {ModuleKind::kChain, "chain", 5},
                               {ModuleKind::kProduct, "product", 3},
                               {ModuleKind::kLongSum, "long-sum", 2},
                               {ModuleKind::kNearMiss, "near-miss", 20}};
constexpr uint64_t kSeedOfKinds = uint64_t{1} << 63;  // Not the numbers that make a module.

// Targets that interpret leave out the largest modules, which would take most of their time.
bool IsWorthRunning(const TestCase& test, const Compiler& compiler) {
  constexpr double kMaxInterpretedWork = 4e6;
  if (compiler.name() != "interpreter" && compiler.name() != "gpu-sim") return true;
  // The interpreter adds up each window of a running sum anew, which the cost does not count.
  const auto is_running_sum = [](auto* inst) { return MatchCumulative(*inst).has_value(); };
  if (compiler.name() == "interpreter" && test.promise == Promise::kBounded &&
      std::ranges::any_of(test.module->entry()->instructions(), is_running_sum)) {
    return false;
  }
  const Cost cost = CostOf(*test.module->entry());
  return cost.flops + cost.bytes() <= kMaxInterpretedWork;
}

GuardSide GuardFor(uint64_t seed) { return seed % 4 == 3 ? GuardSide::kBefore : GuardSide::kAfter; }

struct Progress {
  static constexpr int kMaxTargets = 8;
  static constexpr int kMaxKinds = 24;
  static constexpr int64_t kNoTarget = -1;

  int64_t done = 0;
  int64_t target = kNoTarget;  // The one that is being checked.
  char flags[8192] = "";       // And how.
  int64_t kinds[std::size(kKinds)] = {};
  int64_t valid_near_misses = 0;
  int64_t known_near_misses = 0;
  struct Tally {
    int64_t modules = 0;
    int64_t refused = 0;
    int64_t kinds[kMaxKinds] = {};
  } tallies[kMaxTargets];
};

Progress& NewSharedProgress() {
  void* memory =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) Progress;
}

// The module as a user would bring it: through its text.
absl::StatusOr<TestCase> Reread(const TestCase& test) {
  const std::string text = PrintModule(*test.module);
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> module, ParseModule(text));
  HLOCC_RETURN_IF_ERROR(Verify(*module));
  if (PrintModule(*module) != text) return Error("parsing changes the printed module");
  return TestCase{std::move(module), test.arguments, test.promise};
}

class FuzzSession {
 public:
  [[noreturn]] void Main(Arguments arguments) {
    ReadFlags(arguments);
    HLOCC_CHECK(compilers_.size() <= Progress::kMaxTargets &&
                VariantKinds().size() <= Progress::kMaxKinds);
    for (; print_ && HasMore(); ++progress_.done) {
      PrintTo(stdout, PrintModule(*Generate().module) + "\n// -----\n\n");
    }
    if (print_) Exit(kDone);
    FindInstalledGpu();
    while (HasMore()) {
      const Outcome outcome = Isolate([&] { return TrySeeds(); }, kSecondsForOneRun);
      if (outcome.kind == Outcome::kPassed) continue;
      if (const absl::Status status = ReportFailure(outcome); !status.ok()) {
        Report(Error("seed {}: {}", seed(), MessageOf(status)));
        Exit(kBadInput);
      }
      ++failed_;
      ++progress_.done;
    }
    PrintSummary();
    Exit(failed_ > 0 ? kResultsDiffer : kDone);
  }

 private:
  void ReadFlags(Arguments arguments) {
    FlagSet flags(kHelp);
    std::vector<std::string> targets;
    flags.Add("--target", "T", "A target to check; repeatable (default: cpu,interpreter)",
              StoreCommaSeparated(targets));
    std::vector<std::string> kinds;
    flags.Add("--kind", "K", "Only these: mixed, chain, product, long-sum, near-miss; repeatable",
              StoreCommaSeparated(kinds));
    flags.Add("--gpu-arch", "ARCH", "The one architecture of GPU targets (default: several)",
              Store(gpus_.only));
    flags.Add("--seed", "N", "The seed of the first module (default: 0)",
              Store(seed_, 0, INT64_MAX));
    flags.Add("--count", "N", "How many modules (default: 100, or no limit with --seconds)",
              Store(count_, 1, INT64_MAX));
    flags.Add("--seconds", "S", "Start no module after this long", Store(seconds_));
    flags.Add("--compile-seconds", "S", "Fail a module that takes longer to compile (default: 10)",
              Store(compile_seconds_));
    flags.Add("--save", "DIR", "Shrink each failure, and write it into DIR", Store(directory_));
    flags.AddSwitch("--print", "Print the modules rather than run them", Store(print_));
    if (!flags.Parse(arguments).empty()) flags.ExitWithError("this command takes no file");
    if (count_ == 0) count_ = seconds_ ? INT64_MAX : 100;
    std::vector<std::string_view> names;
    for (const KindInfo& info : kKinds) {
      names.push_back(info.name);
      if (kinds.empty() || Contains(kinds, info.name)) kinds_.push_back(info);
    }
    for (const std::string& name : kinds) {
      if (Contains(names, name)) continue;
      flags.ExitWithError(
          Format("'{}' is not a kind of module; the kinds are {}", name, fmt::join(names, ", ")));
    }
    if (targets.empty()) targets = {"cpu", "interpreter"};  // The others need the CUDA Toolkit.
    for (const std::string& name : targets) {
      auto compiler = CreateCompiler(CanonicalTargetName(name));
      if (!compiler.ok()) ExitWithUsageError(MessageOf(compiler.status()));
      CompileOptions options;
      if ((*compiler)->name().starts_with("gpu")) options.machine.gpu_arch = gpus_.only;
      if (const auto pipeline = (*compiler)->OptimizationPipeline(options); !pipeline.ok())
        ExitWithUsageError(MessageOf(pipeline.status()));
      const auto is_same = [&](auto& other) { return other->name() == (*compiler)->name(); };
      if (std::ranges::none_of(compilers_, is_same)) compilers_.push_back(*std::move(compiler));
    }
  }

  void FindInstalledGpu() {
    if (std::ranges::none_of(compilers_, [](auto& c) { return c->name() == "gpu"; })) return;
    const absl::StatusOr<std::string> architecture = AskChildForGpuArchitecture();
    if (!architecture.ok()) {
      Report(architecture.status());
      Exit(kBadInput);
    }
    gpus_.installed = *architecture;
  }

  uint64_t seed() const { return static_cast<uint64_t>(seed_) + progress_.done; }
  bool HasMore() const {
    return progress_.done < count_ && (!seconds_ || clock_.seconds() < *seconds_);
  }

  const KindInfo& kind() const { return Chance(seed() + kSeedOfKinds).ChooseByWeight(kinds_); }
  TestCase Generate() const { return GenerateTestCase(seed(), kind().kind); }

  Variant VariantFor(int64_t target, const TestCase& test) const {
    Variant variant = DrawVariant(*compilers_[target], seed(), test.promise, gpus_);
    variant.compile_seconds = compile_seconds_;
    return variant;
  }

  // In the child.
  Outcome TrySeeds() {
    for (int64_t i = 0; i < kSeedsForOneChild && HasMore(); ++i, ++progress_.done) {
      if (Outcome outcome = TrySeed(); outcome.kind != Outcome::kPassed) return outcome;
    }
    return {};
  }

  Outcome TrySeed() {
    progress_.target = Progress::kNoTarget;
    ++progress_.kinds[static_cast<int>(kind().kind)];
    RestartTimeLimit(kSecondsForOneRun);
    RequestGuard(GuardFor(seed()));
    const TestCase made = Generate();
    const absl::StatusOr<TestCase> test = Reread(made);
    if (!test.ok()) {
      return made.may_be_refused() ? Outcome{}
                                   : Outcome{Outcome::kRefused, MessageOf(test.status())};
    }
    progress_.valid_near_misses += made.may_be_refused() ? 1 : 0;
    const auto takes_it = [&](auto& compiler) { return IsWorthRunning(*test, *compiler); };
    if (std::ranges::none_of(compilers_, takes_it)) return {};
    // The reference gets a valid module as it was made. So whatever the text loses shows.
    const absl::StatusOr<Expectation> expected =
        Expect(made.may_be_refused() ? *test : made, kExact, kSecondsForOneRun);
    if (!expected.ok()) return {Outcome::kRefused, MessageOf(expected.status())};
    progress_.known_near_misses += made.may_be_refused() && expected->results ? 1 : 0;
    for (int64_t target = 0; target < std::ssize(compilers_); ++target) {
      if (!takes_it(compilers_[target])) continue;
      const Variant variant = VariantFor(target, *test);
      progress_.target = target;
      progress_.flags[variant.Flags().copy(progress_.flags, sizeof progress_.flags - 1)] = 0;
      Progress::Tally& tally = progress_.tallies[target];
      ++tally.modules;
      for (int kind : variant.kinds) ++tally.kinds[kind];
      RestartTimeLimit(kSecondsForOneRun);
      Outcome outcome = CheckInProcess(*test, variant, *expected);
      if (outcome.kind == Outcome::kRefused && test->may_be_refused()) {
        ++tally.refused;
      } else if (outcome.kind != Outcome::kPassed) {
        return outcome;
      }
    }
    return {};
  }

  absl::Status ReportFailure(const Outcome& outcome) const {
    const bool has_target = progress_.target != Progress::kNoTarget;
    PrintTo(stdout,
            Printable(Format("seed {} ({}): {}: {}\n", seed(), kind().name,
                             has_target ? progress_.flags : "before compiling", outcome.message)));
    if (directory_.empty() || (!has_target && outcome.kind == Outcome::kRefused))
      return absl::OkStatus();
    // The fault may lie in the parser or the verifier, which making the module needs.
    const auto make = [&] {
      return Outcome{Reread(Generate()).ok() ? Outcome::kPassed : Outcome::kRefused};
    };
    if (Isolate(make, kSecondsForOneRun).kind != Outcome::kPassed) return absl::OkStatus();
    HLOCC_ASSIGN_OR_RETURN(TestCase test, Reread(Generate()));
    const Variant variant = VariantFor(has_target ? progress_.target : 0, test);
    RequestGuard(GuardFor(seed()));
    return Keep(ShrinkFailure(std::move(test), outcome, variant, kExact, kSecondsForOneRun),
                variant);
  }

  absl::Status Keep(const TestCase& test, const Variant& variant) const {
    std::error_code ignored;  // Writing the file reports it.
    std::filesystem::create_directories(directory_, ignored);
    const std::string& name = test.module->name();
    std::string judge = "--reference=interpreter --rtol=0";
    if (test.promise == Promise::kBounded) {
      HLOCC_ASSIGN_OR_RETURN(const Expectation sums, Expect(test, kExact, kSecondsForOneRun));
      HLOCC_RETURN_IF_ERROR(
          SaveResults(sums.results.value_or(Literal()), Format("{}/{}.out.npz", directory_, name)));
      judge = Format("--expect {}.out.npz --rtol={}", name, sums.tolerance.relative.value_or(0));
    }
    const std::string command = Format(
        "HLOCC_GUARD={} hlocc run {}.hlo{} {} {} --atol=0",
        GuardFor(seed()) == GuardSide::kBefore ? "before" : "after", name,
        test.arguments.empty() ? "" : Format(" --input {}.npz", name), variant.Flags(), judge);
    const std::string path = Format("{}/{}.hlo", directory_, name);
    HLOCC_RETURN_IF_ERROR(Save(test, path, command));
    PrintTo(stdout,
            Printable(Format("  {} instructions in {}\n", CountInstructions(*test.module), path)));
    return absl::OkStatus();
  }

  void PrintSummary() const {
    std::string text = Format("{} modules, {} failed\n", progress_.done, failed_);
    const auto row = [&](int64_t count, std::string_view what) {
      if (count > 0) text += Format("{:8} {}\n", count, what);
    };
    for (const KindInfo& info : kKinds) {
      row(progress_.kinds[static_cast<int>(info.kind)], Format("of the kind {}", info.name));
    }
    row(progress_.valid_near_misses, "  that verify");
    row(progress_.known_near_misses, "  with one right result");
    for (size_t target = 0; target < compilers_.size(); ++target) {
      const Progress::Tally& tally = progress_.tallies[target];
      text += Format("{:8} on {}\n", tally.modules, compilers_[target]->name());
      row(tally.refused, "  near misses that it refused");
      for (size_t kind = 0; kind < VariantKinds().size(); ++kind) {
        row(tally.kinds[kind], Format("  with {}", VariantKinds()[kind]));
      }
    }
    PrintTo(stdout, text);
  }

  std::vector<std::unique_ptr<Compiler>> compilers_;
  std::vector<KindInfo> kinds_;
  int64_t seed_ = 0;
  int64_t count_ = 0;
  std::optional<double> seconds_;
  std::optional<double> compile_seconds_ = 10;
  std::string directory_;
  GpuArchitectures gpus_;
  bool print_ = false;
  Stopwatch clock_;
  Progress& progress_ = NewSharedProgress();
  int64_t failed_ = 0;
};

}  // namespace

void FuzzCommand(Arguments arguments) { FuzzSession().Main(arguments); }

}  // namespace hlocc
