// Measures how fast hlocc reads and verifies HLO text: `parse_benchmark FILE`.
//
// The file is loaded once, then parsed and verified several times. The figure is the processor time
// of the median run. No module is freed before the last run, so each one pays for fresh memory, as
// a command does.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <vector>

#include "lib/ir/verifier.h"
#include "lib/read/read_module.h"
#include "lib/text/provenance.h"

namespace hlocc {
namespace {

constexpr size_t kMaxRuns = 9;
constexpr double kMaxSeconds = 1;

absl::Status Measure(const std::shared_ptr<const SourceFile>& source) {
  std::vector<double> runs;
  std::vector<std::unique_ptr<Module>> modules;
  for (double total = 0; total < kMaxSeconds && runs.size() < kMaxRuns; total += runs.back()) {
    const std::clock_t start = std::clock();
    HLOCC_ASSIGN_OR_RETURN(ModuleFile file, ReadModule(source));
    modules.push_back(std::move(file.module));
    HLOCC_RETURN_IF_ERROR(Verify(*modules.back()));
    runs.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  std::ranges::sort(runs);
  const double seconds = runs[runs.size() / 2];
  const double megabytes = static_cast<double>(source->text().size()) / 1e6;
  std::printf("%8.1f MB %9.1f ms %7.1f MB/s  %s\n", megabytes, seconds * 1e3, megabytes / seconds,
              source->name().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace hlocc

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: parse_benchmark FILE\n", stderr);
    return 2;
  }
  const auto source = hlocc::SourceFile::Load(argv[1]);
  const absl::Status status = source.ok() ? hlocc::Measure(*source) : source.status();
  if (status.ok()) return 0;
  std::fputs(hlocc::ExplainError(status, source.ok() ? source->get() : nullptr).c_str(), stderr);
  return 1;
}
