// hlocc bench: times whole runs of a module on buffers that are allocated once.
#include "lib/analysis/cost.h"
#include "lib/support/json.h"
#include "lib/support/log.h"
#include "lib/support/memory.h"
#include "lib/support/source_file.h"
#include "lib/text/provenance.h"
#include "tools/hlocc/commands.h"
#include "tools/hlocc/runner.h"

namespace hlocc {
namespace {

constexpr CommandHelp kHelp = {
    "bench", "FILE", "Times a module: every iteration is a whole run, on buffers allocated once.",
    "  hlocc bench model.hlo --threads 1 --seconds 3\n"
    "  hlocc bench model.hlo --input in.npz --json\n"
    "  hlocc bench model.hlo --bind weights.safetensors --profile\n"};

constexpr size_t kMinIterations = 3;
constexpr size_t kMaxIterations = 2'000'000;
constexpr size_t kKernelsShown = 30;

struct Measurement {
  std::vector<double> times;  // Seconds for each iteration, in ascending order.
  std::vector<KernelProfile> profile;
};

// One run before those that count warms the caches, and pays for the first touch of each page.
absl::StatusOr<Measurement> Measure(Execution& execution, Trial& trial, double seconds) {
  HLOCC_RETURN_IF_ERROR(execution.Run());
  absl::flat_hash_map<const Instruction*, KernelProfile> first;
  for (const KernelProfile& kernel : execution.Profile()) first[kernel.instruction] = kernel;
  const Activity activity("timing");
  std::vector<double> times;
  while (times.size() < kMinIterations ||
         (activity.seconds() < seconds && times.size() < kMaxIterations)) {
    trial.Rewind();
    const Stopwatch stopwatch;
    HLOCC_RETURN_IF_ERROR(execution.Run());
    times.push_back(stopwatch.seconds());
  }
  std::ranges::sort(times);
  std::vector<KernelProfile> profile = execution.Profile();
  for (KernelProfile& kernel : profile) {
    kernel.calls -= first[kernel.instruction].calls;
    kernel.seconds -= first[kernel.instruction].seconds;
  }
  return Measurement{std::move(times), std::move(profile)};
}

std::string FormatSeconds(double seconds) {
  if (seconds < 1e-3) return Format("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? Format("{:.2f} ms", seconds * 1e3) : Format("{:.2f} s", seconds);
}

// Figures are for one run of the module.
struct KernelRow {
  const Instruction* instruction;
  double calls;
  double seconds;
  double gflops;
  double gigabytes_per_second;
};

std::vector<KernelRow> SlowestFirst(const std::vector<KernelProfile>& profile, size_t runs) {
  CostAnalysis costs;
  std::vector<KernelRow> rows;
  for (const KernelProfile& kernel : profile) {
    if (kernel.calls == 0) continue;
    const auto calls = static_cast<double>(kernel.calls);
    const Cost cost = costs.Of(*kernel.instruction) * calls;
    const double nanoseconds = std::max(kernel.seconds * 1e9, 1.0);
    rows.push_back({kernel.instruction, calls / static_cast<double>(runs),
                    kernel.seconds / static_cast<double>(runs),
                    (cost.flops + cost.transcendentals) / nanoseconds, cost.bytes() / nanoseconds});
  }
  std::ranges::stable_sort(rows, std::greater(), &KernelRow::seconds);
  return rows;
}

std::string KernelTable(const std::vector<KernelRow>& rows) {
  double total = 1e-12;
  for (const KernelRow& row : rows) total += row.seconds;
  std::string table = Format("\n{:>10} {:>6} {:>6} {:>8} {:>7}  kernel\n", "time", "share", "calls",
                             "GFLOP/s", "GB/s");
  for (const KernelRow& row : std::span(rows).first(std::min(rows.size(), kKernelsShown))) {
    const Instruction& inst = *row.instruction;
    table += Format("{:>10} {:5.1f}% {:6.0f} {:8.1f} {:7.1f}  {} {:.60} {}\n",
                    FormatSeconds(row.seconds), 100 * row.seconds / total, row.calls, row.gflops,
                    row.gigabytes_per_second, inst.name(), inst.shape(), SourceLineOf(inst));
  }
  if (rows.size() > kKernelsShown)
    table += Format("and {} more; --json lists all\n", rows.size() - kKernelsShown);
  return Printable(table);
}

std::vector<JsonObject> KernelObjects(const std::vector<KernelRow>& rows) {
  std::vector<JsonObject> objects;
  for (const KernelRow& row : rows) {
    objects.emplace_back()
        .Add("name", row.instruction->name())
        .Add("shape", row.instruction->shape().ToString())
        .Add("calls", row.calls)
        .Add("time_us", row.seconds * 1e6)
        .Add("gflops_per_s", row.gflops)
        .Add("gb_per_s", row.gigabytes_per_second)
        .Add("source", SourceLineOf(*row.instruction));
  }
  return objects;
}

JsonObject CounterObject(const std::vector<Counter>& counters) {
  JsonObject object;
  for (const Counter& counter : counters) object.Add(counter.name, counter.value);
  return object;
}

std::string CounterLines(const std::vector<Counter>& counters) {
  std::string lines = counters.empty() ? "" : "\n";
  for (const Counter& counter : counters)
    lines += Format("{:20} {:>12}\n", counter.name, counter.value);
  return lines;
}

}  // namespace

void BenchCommand(Arguments arguments) {
  Driver driver(kHelp, "cpu");
  std::optional<double> seconds;
  bool json = false;
  FlagSet& flags = driver.flags();
  flags.Add("--seconds", "S", "How long to keep running (default: 1)", Store(seconds));
  flags.AddSwitch("--json", "Print the figures as one JSON object", Store(json));
  flags.AddSwitch("--profile", "Also time each kernel, which slows small ones",
                  Store(driver.options().profile));
  Runner runner(driver);
  driver.Start(arguments);
  runner.Start();

  const Unit unit = driver.ReadOnlyUnit();
  Trial trial = driver.ValueOrExit(runner.Load(unit), &unit);
  driver.FinishLoading();
  // A file's bytes are not aligned as a caller's own buffers would be.
  for (Literal& argument : trial.arguments) argument = argument.Clone();
  const Stopwatch compilation;
  const std::shared_ptr<const Executable> executable = driver.ValueOrExit(
      driver.compiler().Compile(std::move(trial.job.module), trial.job.options), &unit);
  const double compile_seconds = compilation.seconds();
  const auto execution = driver.ValueOrExit(runner.Prepare(executable, trial), &unit);
  const auto [times, kernel_times] =
      driver.ValueOrExit(Measure(*execution, trial, seconds.value_or(1)), &unit);
  const Literal result = driver.ValueOrExit(Runner::ResultOf(*execution, trial), &unit);
  if (!driver.Check(runner.Save(result, trial), &unit)) driver.Finish();

  const double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  const int64_t scratch = executable->ScratchBytes(runner.threads());
  const bool profile = driver.options().profile;
  const std::vector<KernelRow> kernels = SlowestFirst(kernel_times, times.size());
  const std::vector<Counter> counters = execution->Counters();
  if (json) {
    JsonObject report;
    report.Add("file", unit.name)
        .Add("target", driver.compiler().name())
        .Add("threads", runner.threads())
        .Add("median_us", median * 1e6)
        .Add("min_us", times.front() * 1e6)
        .Add("max_us", times.back() * 1e6)
        .Add("iterations", std::ssize(times))
        .Add("compile_ms", compile_seconds * 1e3)
        .Add("scratch_bytes", scratch);
    if (!counters.empty()) report.Add("counters", CounterObject(counters));
    if (profile) report.Add("kernels", KernelObjects(kernels));
    PrintTo(stdout, report.ToString() + '\n');
  } else {
    PrintTo(stdout, Format("run      {} median, {} least, of {} iterations\nthreads  {}\ncompile  "
                           "{}\nscratch  {}\n{}{}",
                           FormatSeconds(median), FormatSeconds(times.front()), times.size(),
                           runner.threads(), FormatSeconds(compile_seconds),
                           FormatBytes(static_cast<double>(scratch)), CounterLines(counters),
                           profile ? KernelTable(kernels) : ""));
  }

  const std::vector<std::string> differences =
      driver.ValueOrExit(runner.Compare(result, trial), &unit);
  for (const std::string& difference : differences)
    Report(Error("{}", difference), unit.source->get());
  driver.Finish(differences.empty() ? kDone : kResultsDiffer);
}

}  // namespace hlocc
