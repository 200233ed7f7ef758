// hlocc fuzz: checks the targets against the evaluator on random modules, and shrinks what fails.
//
// Starting a process and LLVM costs more than a small module does, so one child goes through many
// seeds. It notes in shared memory where it is, and stops at a failure or dies of it. The parent
// then makes that module again to shrink it, and starts another child at the next seed.
#include <sys/mman.h>

#include <filesystem>

#include "lib/analysis/cost.h"
#include "lib/debug/generator.h"
#include "lib/debug/shrinker.h"
#include "lib/debug/variants.h"
#include "lib/ir/verifier.h"
#include "lib/support/guarded_buffer.h"
#include "lib/support/log.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"
#include "targets/registry.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/driver.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "fuzz", "",
    "Checks hlocc against its evaluator on random modules, and shrinks those that fail.",
    "  hlocc fuzz --seconds 60\n"
    "  hlocc fuzz --target=gpu-sim --seed 5000 --count 1000 --save failures\n"
    "  hlocc fuzz --seed 17 --count 1 --print\n"};

constexpr double kSecondsForOneRun = 60;
constexpr Tolerance kExact = {0, 0};

constexpr int64_t kSeedsForOneChild = 1000;

// Targets that interpret leave out the largest modules, which would take most of their time.
bool IsWorthRunning(const Module& module, const Compiler& compiler) {
  constexpr double kMaxInterpretedWork = 4e6;
  if (compiler.name() != "interpreter" && compiler.name() != "gpu-sim") return true;
  const Cost cost = CostOf(*module.entry());
  return cost.flops + cost.bytes() <= kMaxInterpretedWork;
}

GuardSide GuardFor(uint64_t seed) { return seed % 4 == 3 ? GuardSide::kBefore : GuardSide::kAfter; }

struct Progress {
  static constexpr int kMaxTargets = 8;
  static constexpr int kMaxKinds = 16;
  static constexpr int64_t kNoTarget = -1;

  int64_t done = 0;
  int64_t target = kNoTarget;  // The one that is being checked.
  struct Tally {
    int64_t modules = 0;
    int64_t kinds[kMaxKinds] = {};
  } tallies[kMaxTargets];
};

Progress& NewSharedProgress() {
  void* memory =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) Progress;
}

// The targets get the module as it was read back, and the evaluator as it was made. So whatever the
// text loses shows in the results.
absl::StatusOr<Literal> EvaluateAndReread(TestCase& test) {
  HLOCC_RETURN_IF_ERROR(Verify(*test.module));
  HLOCC_ASSIGN_OR_RETURN(Literal want, ExpectedResult(test, kSecondsForOneRun));
  const std::string text = PrintModule(*test.module);
  HLOCC_ASSIGN_OR_RETURN(test.module, ParseModule(text));
  if (PrintModule(*test.module) != text) return Error("parsing changes the printed module");
  return want;
}

class FuzzSession {
 public:
  [[noreturn]] void Main(Arguments arguments) {
    ReadFlags(arguments);
    HLOCC_CHECK(compilers_.size() <= Progress::kMaxTargets &&
                VariantKinds().size() <= Progress::kMaxKinds);
    for (; print_ && HasMore(); ++progress_.done) {
      PrintTo(stdout, PrintModule(*GenerateTestCase(seed()).module) + "\n// -----\n\n");
    }
    if (print_) Exit(kDone);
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
    flags.Add("--seed", "N", "The seed of the first module (default: 0)",
              Store(seed_, 0, INT64_MAX));
    flags.Add("--count", "N", "How many modules (default: 100, or no limit with --seconds)",
              Store(count_, 1, INT64_MAX));
    flags.Add("--seconds", "S", "Start no module after this long", Store(seconds_));
    flags.Add("--save", "DIR", "Shrink each failure, and write it into DIR", Store(directory_));
    flags.AddSwitch("--print", "Print the modules rather than run them", Store(print_));
    if (!flags.Parse(arguments).empty()) flags.ExitWithError("this command takes no file");
    if (count_ == 0) count_ = seconds_ ? INT64_MAX : 100;
    if (targets.empty()) targets = {"cpu", "interpreter"};  // The others need the CUDA Toolkit.
    for (const std::string& name : targets) {
      auto compiler = CreateCompiler(CanonicalTargetName(name));
      if (!compiler.ok()) ExitWithUsageError(MessageOf(compiler.status()));
      const auto is_same = [&](auto& other) { return other->name() == (*compiler)->name(); };
      if (std::ranges::none_of(compilers_, is_same)) compilers_.push_back(*std::move(compiler));
    }
  }

  uint64_t seed() const { return static_cast<uint64_t>(seed_) + progress_.done; }
  bool HasMore() const {
    return progress_.done < count_ && (!seconds_ || clock_.seconds() < *seconds_);
  }

  // In the child.
  Outcome TrySeeds() {
    for (int64_t i = 0; i < kSeedsForOneChild && HasMore(); ++i, ++progress_.done) {
      progress_.target = Progress::kNoTarget;
      RestartTimeLimit(kSecondsForOneRun);
      RequestGuard(GuardFor(seed()));
      TestCase test = GenerateTestCase(seed());
      const auto takes_it = [&](auto& compiler) { return IsWorthRunning(*test.module, *compiler); };
      if (std::ranges::none_of(compilers_, takes_it)) continue;
      const absl::StatusOr<Literal> want = EvaluateAndReread(test);
      if (!want.ok()) return {Outcome::kRefused, MessageOf(want.status())};
      for (size_t target = 0; target < compilers_.size(); ++target) {
        if (!takes_it(compilers_[target])) continue;
        const Variant variant = DrawVariant(*compilers_[target], seed());
        progress_.target = static_cast<int64_t>(target);
        ++progress_.tallies[target].modules;
        for (int kind : variant.kinds) ++progress_.tallies[target].kinds[kind];
        RestartTimeLimit(kSecondsForOneRun);
        Outcome outcome = CheckInProcess(test, variant, *want, kExact);
        if (outcome.kind != Outcome::kPassed) return outcome;
      }
    }
    return {};
  }

  absl::Status ReportFailure(const Outcome& outcome) const {
    if (progress_.target == Progress::kNoTarget) {
      PrintTo(stdout,
              Printable(Format("seed {}: before compiling: {}\n", seed(), outcome.message)));
      return absl::OkStatus();
    }
    const Variant variant = DrawVariant(*compilers_[progress_.target], seed());
    PrintTo(stdout,
            Printable(Format("seed {}: {}: {}\n", seed(), variant.Flags(), outcome.message)));
    return directory_.empty() ? absl::OkStatus() : Keep(GenerateTestCase(seed()), variant, outcome);
  }

  absl::Status Keep(TestCase test, const Variant& variant, const Outcome& outcome) const {
    std::error_code ignored;  // Writing the file reports it.
    std::filesystem::create_directories(directory_, ignored);
    const std::string name = test.module->name();
    RequestGuard(GuardFor(seed()));
    test = ShrinkFailure(std::move(test), outcome, variant, kExact, kSecondsForOneRun);
    const std::string command =
        Format("HLOCC_GUARD={} hlocc run {}.hlo{} {} --reference=interpreter --rtol=0 --atol=0",
               GuardFor(seed()) == GuardSide::kBefore ? "before" : "after", name,
               test.arguments.empty() ? "" : Format(" --input {}.npz", name), variant.Flags());
    const std::string path = Format("{}/{}.hlo", directory_, name);
    HLOCC_RETURN_IF_ERROR(Save(test, path, command));
    PrintTo(stdout,
            Printable(Format("  {} instructions in {}\n", CountInstructions(*test.module), path)));
    return absl::OkStatus();
  }

  void PrintSummary() const {
    std::string text = Format("{} modules, {} failed\n", progress_.done, failed_);
    for (size_t target = 0; target < compilers_.size(); ++target) {
      const Progress::Tally& tally = progress_.tallies[target];
      text += Format("{:8} on {}\n", tally.modules, compilers_[target]->name());
      for (size_t kind = 0; kind < VariantKinds().size(); ++kind) {
        if (tally.kinds[kind] == 0) continue;
        text += Format("{:8}   with {}\n", tally.kinds[kind], VariantKinds()[kind]);
      }
    }
    PrintTo(stdout, text);
  }

  std::vector<std::unique_ptr<Compiler>> compilers_;
  int64_t seed_ = 0;
  int64_t count_ = 0;
  std::optional<double> seconds_;
  std::string directory_;
  bool print_ = false;
  Stopwatch clock_;
  Progress& progress_ = NewSharedProgress();
  int64_t failed_ = 0;
};

}  // namespace

void FuzzCommand(Arguments arguments) { FuzzSession().Main(arguments); }

}  // namespace hlocc
