#include "lib/debug/isolation.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <set>

#include "lib/debug/crash_report.h"

namespace hlocc {
namespace {

// Added to the kind to make an exit status that a sanitizer or a stray exit() would not give.
constexpr int kFirstStatus = 110;

[[noreturn]] void RunChild(absl::FunctionRef<Outcome()> work, double seconds, int output) {
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  StopReportingCrashes();
  RestartTimeLimit(seconds);
  const Outcome outcome = work();
  std::fputs(outcome.message.c_str(), stderr);
  _exit(outcome.kind == Outcome::kPassed ? 0 : kFirstStatus + outcome.kind);
}

// When the timer runs out, its signal ends the process. Without `seconds` it stops.
void SetTimer(decltype(ITIMER_REAL) which, std::optional<double> seconds) {
  const auto microseconds =
      seconds ? static_cast<int64_t>(std::clamp(*seconds * 1e6, 1.0, 1e14)) : 0;
  itimerval timer = {};
  timer.it_value.tv_sec = microseconds / 1'000'000;
  timer.it_value.tv_usec = static_cast<suseconds_t>(microseconds % 1'000'000);
  setitimer(which, &timer, nullptr);
}

}  // namespace

void RestartTimeLimit(double seconds) { SetTimer(ITIMER_REAL, seconds); }

Outcome Isolate(absl::FunctionRef<Outcome()> work, double seconds) {
  std::fflush(nullptr);
  // A file rather than a pipe, which a process that the child leaves running would hold open.
  std::FILE* output = std::tmpfile();
  const pid_t child = output == nullptr ? -1 : fork();
  if (child < 0) HLOCC_FAIL("cannot start a process: {}", std::strerror(errno));
  if (child == 0) RunChild(work, seconds, fileno(output));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  char line[512] = "";
  std::rewind(output);
  Outcome outcome = {Outcome::kCrashed, std::fgets(line, sizeof line, output) ? line : ""};
  std::fclose(output);
  if (outcome.message.ends_with('\n')) outcome.message.pop_back();

  const int kind = WIFEXITED(status) ? WEXITSTATUS(status) - kFirstStatus : -1;
  if (status == 0) {
    outcome.kind = Outcome::kPassed;
  } else if (kind == Outcome::kDiffers || kind == Outcome::kRefused) {
    outcome.kind = static_cast<Outcome::Kind>(kind);
  } else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
    kill(-child, SIGKILL);  // If the child led a process group, the rest of it.
    outcome = {Outcome::kTimedOut, Format("no result after {:g} s", seconds)};
  } else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF) {
    outcome = {Outcome::kTimedOut, "compiling takes too long"};
  } else if (WIFSIGNALED(status) && outcome.message.empty()) {
    outcome.message = strsignal(WTERMSIG(status));
  }
  return outcome;
}

absl::StatusOr<Literal> CompileAndRun(const TestCase& test, const Configuration& how) {
  HLOCC_ASSIGN_OR_RETURN(const auto executable,
                         how.compiler->Compile(test.module->Clone(), how.options));
  return executable->Run(test.arguments, {.threads = how.threads, .seed = test.rng_seed});
}

Outcome CheckInProcess(const TestCase& test, const Configuration& how,
                       const Expectation& expected) {
  SetTimer(ITIMER_PROF, how.compile_seconds);
  const auto executable = how.compiler->Compile(test.module->Clone(), how.options);
  SetTimer(ITIMER_PROF, std::nullopt);
  if (!executable.ok()) return {Outcome::kRefused, MessageOf(executable.status())};
  if (!expected.ends) return {};
  const Literal before = Literal::Tuple(test.arguments).Clone();
  for (int threads : std::set{1, how.threads}) {
    const absl::StatusOr<Literal> got =
        (*executable)->Run(test.arguments, {.threads = threads, .seed = test.rng_seed});
    if (!got.ok()) return {Outcome::kRefused, MessageOf(got.status())};
    if (Literal::Tuple(test.arguments) != before) return {Outcome::kDiffers, "an argument changed"};
    if (!expected.results) continue;
    if (const auto difference = FirstDifference(*got, *expected.results, expected.tolerance)) {
      return {Outcome::kDiffers,
              threads > 1 ? "only on several threads, " + *difference : *difference};
    }
  }
  return {};
}

Outcome Check(const TestCase& test, const Configuration& how, const Literal& want,
              const Tolerance& tolerance, double seconds) {
  return Isolate([&] { return CheckInProcess(test, how, {want, tolerance}); }, seconds);
}

}  // namespace hlocc
