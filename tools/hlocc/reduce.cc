// hlocc reduce: shrinks a module while it still fails, and writes it out with its inputs.
#include <unistd.h>

#include <cstring>

#include "lib/debug/shrinker.h"
#include "lib/io/npz.h"
#include "lib/support/log.h"
#include "lib/support/temporary_folder.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/installed_gpu.h"
#include "tools/hlocc/runner.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "reduce", "FILE",
    "Shrinks a module while it differs from the interpreter, crashes hlocc, or fails a script.",
    "  hlocc reduce model.hlo --input in.npz -o small.hlo\n"
    "  hlocc reduce model.hlo --script ./works.sh -o small.hlo\n"};

constexpr double kDefaultSeconds = 60;

// Asks a user's program about candidates, which it finds at `path`.
class Script {
 public:
  Script(std::string program, std::string path, double seconds)
      : program_(std::move(program)), path_(std::move(path)), seconds_(seconds) {}

  // Whether the script ends in time with a status other than 0.
  absl::StatusOr<bool> Fails(const TestCase& test) const {
    std::remove(ArgumentsPath(path_).c_str());  // The script may have rewritten it.
    HLOCC_RETURN_IF_ERROR(Save(test, path_));
    const auto run = [&] {
      setpgid(0, 0);
      execl(program_.c_str(), program_.c_str(), path_.c_str(), nullptr);
      execlp(program_.c_str(), program_.c_str(), path_.c_str(), nullptr);
      return Outcome{Outcome::kRefused, std::strerror(errno)};
    };
    const Outcome outcome = Isolate(run, seconds_);
    if (outcome.kind == Outcome::kRefused) {
      return Error("cannot run '{}': {}", program_, outcome.message);
    }
    return outcome.kind != Outcome::kPassed && outcome.kind != Outcome::kTimedOut;
  }

 private:
  std::string program_;
  std::string path_;
  double seconds_;
};

absl::StatusOr<TestCase> ReduceByScript(TestCase test, const std::string& program, double seconds,
                                        const PassRegistry& passes) {
  HLOCC_ASSIGN_OR_RETURN(const auto folder, TemporaryFolder::Create());
  const Script script(program, folder->PathOf("candidate.hlo"), seconds);
  HLOCC_ASSIGN_OR_RETURN(const bool fails, script.Fails(test));
  if (!fails) return Error("nothing to reduce: the script must end, with a status other than 0");
  return Shrink(std::move(test), passes,
                [&](const TestCase& candidate) { return script.Fails(candidate).value_or(false); });
}

absl::StatusOr<TestCase> ReduceByResult(TestCase test, const Configuration& how,
                                        const Tolerance& tolerance, double seconds) {
  HLOCC_ASSIGN_OR_RETURN(const Literal want, ExpectedResult(test, seconds));
  const Outcome outcome = Check(test, how, want, tolerance, seconds);
  if (outcome.kind == Outcome::kPassed) {
    return Error("nothing to reduce: the results match the interpreter's");
  }
  Report(Error("reducing this failure: {}", outcome.message), nullptr, Severity::kNote);
  return ShrinkFailure(std::move(test), outcome, how, tolerance, seconds);
}

// Ends the process for a fault of the flags or of this machine, which every candidate would have.
void SettleMachine(Driver& driver) {
  if (driver.compiler().name() == "gpu") {
    const std::string installed = driver.ValueOrExit(AskChildForGpuArchitecture());
    std::string& gpu_arch = driver.options().machine.gpu_arch;
    if (gpu_arch.empty()) gpu_arch = installed;
  }
  driver.ValueOrExit(driver.compiler().WholePipeline(driver.options()));
}

}  // namespace

void ReduceCommand(Arguments arguments) {
  Driver driver(kHelp, "cpu");
  std::string output;
  std::string script;
  std::optional<double> timeout;
  FlagSet& flags = driver.flags();
  flags.Add("-o,--output", "OUT.hlo", "Write the small module here, and its inputs to OUT.npz",
            Store(output));
  flags.Add("--script", "PROGRAM", "Run PROGRAM CANDIDATE.hlo; a status other than 0 is the fault",
            Store(script));
  flags.Add("--timeout", "S", "Give up on one candidate after S seconds (default: 60)",
            Store(timeout));
  Runner runner(driver, Runner::kOnlyInputs);
  driver.Start(arguments);
  if (output.empty()) flags.ExitWithError("give -o and a file for the result");
  SettleMachine(driver);
  runner.Start();
  if (!runner.Judges().empty() && runner.Judges() != "interpreter") {
    flags.ExitWithError("the reference is the interpreter; compare with another through --script");
  }
  runner.CheckOutput(output);
  if (const absl::Status status = CheckIsNotAnInput(output, {&script, 1}); !status.ok())
    flags.ExitWithError(MessageOf(status));
  if (!IsStream(output)) {
    runner.CheckOutput(ArgumentsPath(output));
    if (!driver.Check(CheckMayReplaceArguments(ArgumentsPath(output)))) driver.Finish();
  }

  const Unit unit = driver.ReadOnlyUnit();
  Trial trial = driver.ValueOrExit(runner.Load(unit), &unit);
  driver.FinishLoading();
  TestCase test = {std::move(trial.job.module), std::move(trial.arguments), Promise::kEvaluated,
                   driver.seed()};
  const int64_t before = CountInstructions(*test.module);
  const double seconds = timeout.value_or(kDefaultSeconds);
  const Configuration how = {&driver.compiler(), driver.options(), runner.threads()};
  absl::StatusOr<TestCase> reduced =
      script.empty() ? ReduceByResult(std::move(test), how, runner.tolerance(), seconds)
                     : ReduceByScript(std::move(test), script, seconds, how.compiler->passes());
  const TestCase small = driver.ValueOrExit(std::move(reduced), &unit);
  if (driver.Check(Save(small, output))) {
    PrintTo(stderr, Printable(Format("reduced {} instructions to {} in {}\n", before,
                                     CountInstructions(*small.module), output)));
    if (IsStream(output) && !small.arguments.empty()) {
      Report(Error("its inputs are not saved: there is no place beside '{}'", output), nullptr,
             Severity::kWarning);
    }
  }
  driver.Finish();
}

}  // namespace hlocc
