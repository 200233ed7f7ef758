// hlocc run: compiles modules in memory, runs them, and prints, saves or checks their results.
#include "lib/debug/diagnosis.h"
#include "lib/support/log.h"
#include "lib/support/parallel.h"
#include "lib/text/printer.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/runner.h"
#include "tools/hlocc/watchdog.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "run", "FILE...",
    "Compiles modules in memory, runs them, and prints, saves or checks their results.",
    "  hlocc run add.hlo --input 'f32[2] {1, 2}' --input y.npy\n"
    "  hlocc run model.hlo --input weights.safetensors --input x=x.npy --output out.npz\n"
    "  hlocc run tests/*.hlo --reference=interpreter\n"};

constexpr int64_t kMaxPrintedElements = 1000;

class RunSession {
 public:
  RunSession() : driver_(kHelp, "cpu"), runner_(driver_) {
    driver_.flags().AddSwitch("--full", "Print large results in full", Store(full_));
    FlagSet& flags = driver_.flags();
    flags.AddSwitch("--check-nan", "Stop at the first instruction that makes a NaN",
                    Store(check_.nan));
    flags.AddSwitch("--check-inf", "As --check-nan, for an infinity", Store(check_.infinity))
        .Advanced();
    flags
        .AddSwitch("--bisect", "Name the pass after which results differ from the interpreter's",
                   Store(bisect_))
        .Advanced();
    flags.Add("--timeout", "S", "Give up on a run after S seconds", Store(timeout_)).Advanced();
    runner_.AddSuffixFlags();
    runner_.devices().AddEngineFlag(flags);
  }

  [[noreturn]] void Main(Arguments arguments) {
    driver_.Start(arguments);
    runner_.Start();
    std::vector<Unit> units;
    for (const std::string& file : driver_.files())
      std::ranges::move(driver_.Read(file), std::back_inserter(units));
    several_ = units.size() > 1;
    if (several_ && (runner_.saves_results() || runner_.saves_outfeed())) {
      driver_.flags().ExitWithError("--output and --outfeed take one module");
    }
    if (bisect_ && (several_ || runner_.saves_results() || runner_.saves_outfeed())) {
      driver_.flags().ExitWithError("--bisect takes one module, and saves no results");
    }
    if (runner_.devices().uses_mpi() && (several_ || runner_.has_reference())) {
      driver_.flags().ExitWithError("--collectives=mpi takes one module, and no --reference");
    }
    if (bisect_) RunBisection(units[0]);
    // Groups keep the cores busy without holding every module's data at once.
    for (std::span<const Unit> rest = units; !rest.empty();) {
      const size_t count = std::min<size_t>(rest.size(), AvailableCores());
      RunGroup(rest.first(count), /*is_last=*/count == rest.size());
      rest = rest.subspan(count);
    }
    if (several_) {
      PrintTo(runner_.Judges().empty() ? stderr : stdout,
              Format("{} modules: {} ok, {} with different results, {} with errors\n", units.size(),
                     std::ssize(units) - differing_ - failed_, differing_, failed_));
    }
    driver_.Finish(differing_ > 0 ? kResultsDiffer : kDone);
  }

 private:
  TestCase TestOf(const Trial& trial) const {
    return {trial.job.module->Clone(), trial.arguments, Promise::kEvaluated, driver_.seed()};
  }

  absl::StatusOr<Trial> Load(const Unit& unit) const {
    HLOCC_ASSIGN_OR_RETURN(Trial trial, runner_.Load(unit));
    if (trial.devices > 1 && (check_.nan || check_.infinity || bisect_)) {
      return Error("--check-nan, --check-inf and --bisect take a module for one device");
    }
    if (check_.nan || check_.infinity) {
      const Watchdog watchdog(timeout_, *trial.job.module);
      HLOCC_RETURN_IF_ERROR(CheckFinite(TestOf(trial), check_));
      trial.seed = driver_.seed();  // The run draws the numbers that were checked.
    }
    return trial;
  }

  [[noreturn]] void RunBisection(const Unit& unit) {
    const Trial trial = driver_.ValueOrExit(Load(unit), &unit);
    driver_.FinishLoading();
    const TestCase test = TestOf(trial);
    const Configuration how = {&driver_.compiler(), trial.job.options, runner_.threads()};
    const Watchdog watchdog(timeout_, *test.module);
    const auto culprit = driver_.ValueOrExit(Bisect(test, how, runner_.tolerance()), &unit);
    PrintLine(unit, culprit.value_or("ok, matches interpreter"));
    driver_.Finish(culprit ? kResultsDiffer : kDone);
  }

  void RunGroup(std::span<const Unit> units, bool is_last) {
    std::vector<absl::StatusOr<Trial>> trials;
    Compiler::Group jobs;
    for (const Unit& unit : units) {
      trials.push_back(Load(unit));
      if (trials.back().ok()) jobs.push_back(std::move(trials.back()->job));
    }
    if (is_last && jobs.size() == units.size()) driver_.FinishLoading();
    auto executables = driver_.compiler().Compile(std::move(jobs));
    auto next = executables.begin();
    for (size_t i = 0; i < units.size(); ++i) {
      absl::Status status = trials[i].status();
      if (status.ok()) {
        auto& executable = *next++;
        status = executable.ok()
                     ? Run(units[i], std::shared_ptr<const Executable>(executable->release()),
                           *trials[i])
                     : executable.status();
      }
      if (driver_.Check(status, &units[i])) continue;
      ++failed_;
      if (several_ && !runner_.Judges().empty()) PrintLine(units[i], "error");
    }
  }

  absl::Status Run(const Unit& unit, const std::shared_ptr<const Executable>& executable,
                   Trial& trial) {
    std::optional<Watchdog> watchdog(std::in_place, timeout_, executable->module());
    HLOCC_ASSIGN_OR_RETURN(const auto execution, runner_.Prepare(executable, trial));
    {
      const Activity activity("running " + unit.name);
      HLOCC_RETURN_IF_ERROR(execution->Run());
    }
    HLOCC_ASSIGN_OR_RETURN(const Literal result, Runner::ResultOf(*execution, trial));
    watchdog.reset();
    HLOCC_RETURN_IF_ERROR(runner_.devices().Finish());
    if (!runner_.devices().reports()) return absl::OkStatus();
    HLOCC_RETURN_IF_ERROR(runner_.Save(result, trial));
    if (runner_.Judges().empty()) {
      PrintResults(unit, result, trial);
      return absl::OkStatus();
    }
    watchdog.emplace(timeout_, executable->module());  // For the reference's run.
    HLOCC_ASSIGN_OR_RETURN(const auto differences, runner_.Compare(result, trial));
    if (differences.empty()) {
      PrintLine(unit, "ok, matches " + runner_.Judges());
    } else {
      ++differing_;
      PrintLine(unit,
                Format("results differ{}{}", several_ ? ": " : "\n  ",
                       several_ ? differences[0] : Format("{}", fmt::join(differences, "\n  "))));
    }
    return absl::OkStatus();
  }

  void PrintResults(const Unit& unit, const Literal& result, const Trial& trial) const {
    const int64_t limit = full_ ? kAllElements : kMaxPrintedElements;
    if (several_) PrintTo(stdout, Format("// {}\n", Printable(unit.name)));
    if (!runner_.saves_outfeed()) {
      for (const NamedArray& sent : trial.outfeed)
        PrintTo(stdout, Format("outfeed: {}\n", PrintLiteral(sent.value, limit)));
    }
    if (!trial.output.empty()) return;
    if (std::ranges::all_of(trial.results, &std::string::empty, &ArraySlot::name))
      return PrintTo(stdout, PrintLiteral(result, limit) + '\n');
    const std::vector<Literal> arrays = ArraysIn(result);
    for (size_t i = 0; i < arrays.size(); ++i) {
      const ArraySlot& slot = trial.results[i];
      PrintTo(stdout, Format("{} = {}\n", slot.name.empty() ? slot.key : Printable(slot.name),
                             PrintLiteral(arrays[i], limit)));
    }
  }

  static void PrintLine(const Unit& unit, std::string_view verdict) {
    PrintTo(stdout, Printable(Format("{}: {}\n", unit.name, verdict)));
  }

  Driver driver_;
  Runner runner_;
  bool full_ = false;
  bool bisect_ = false;
  NonFiniteCheck check_;
  std::optional<double> timeout_;
  bool several_ = false;
  int64_t differing_ = 0;
  int64_t failed_ = 0;
};

}  // namespace

void RunCommand(Arguments arguments) { RunSession().Main(arguments); }

}  // namespace hlocc
