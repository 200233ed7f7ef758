#include "tools/hlocc/devices.h"

#include <dlfcn.h>

#include <filesystem>

#include "targets/collectives/hlocc_mpi.h"
#include "targets/execution/several_devices.h"
#include "tools/hlocc/exit.h"

namespace hlocc {
namespace {

constexpr double kDefaultTimeout = 60;

// Beside the program in a build folder, in an installation's lib, or wherever the loader looks.
absl::StatusOr<void*> LoadMpiLibrary() {
  constexpr char kName[] = "libhlocc_mpi.so";
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  std::filesystem::path path = kName;
  for (const char* place : {"../lib64", "../lib", "."}) {
    if (!folder.empty() && exists(folder / place / kName, ignored)) path = folder / place / kName;
  }
  // Open MPI's own plug-ins look for its symbols in the global scope.
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
  return Error(
      "--collectives=mpi needs MPI and {}, which is built with hlocc where MPI is installed "
      "(Debian: libopenmpi-dev, openmpi-bin): {}",
      kName, dlerror());
}

}  // namespace

void Devices::AddTimeoutFlag(FlagSet& flags) {
  flags
      .Add("--collective-timeout", "S", "How long a device waits for another (default: 60)",
           Store(timeout_))
      .Advanced();
}

void Devices::AddEngineFlag(FlagSet& flags) {
  flags
      .Add("--collectives", "E", "Devices are threads (default), or the ranks of an mpi job",
           StoreChoice(uses_mpi_, {{"threads", false}, {"mpi", true}}))
      .Advanced();
}

double Devices::timeout() const {
  constexpr double kForever = 1e9;  // More would overflow the clock.
  return std::min(timeout_.value_or(kDefaultTimeout), kForever);
}

absl::Status Devices::Start() {
  if (!uses_mpi_) return absl::OkStatus();
  HLOCC_ASSIGN_OR_RETURN(void* const library, LoadMpiLibrary());
  const auto start =
      reinterpret_cast<decltype(&hlocc_mpi_start)>(dlsym(library, "hlocc_mpi_start"));
  finish_job_ = reinterpret_cast<decltype(&hlocc_mpi_finish)>(dlsym(library, "hlocc_mpi_finish"));
  if (start != nullptr && finish_job_ != nullptr) job_ = start(timeout());
  if (job_ == nullptr) return Error("MPI could not start");
  rank_ = job_->device;
  return absl::OkStatus();
}

absl::Status Devices::Finish() {
  hlocc_collectives* const job = std::exchange(job_, nullptr);
  if (job == nullptr || finish_job_(job) == 0) return absl::OkStatus();
  return Error("device {}: {}", rank_, job->error);
}

absl::StatusOr<int64_t> Devices::CountFor(Module& module) const {
  if (KeepWholeIfNotPartitioned(module)) {
    Report(Error("the module has sharding annotations but was not partitioned, so it runs whole on "
                 "one device"),
           module.header.source.get(), Severity::kNote);
  }
  return CountDevicesToRun(module, job_);
}

absl::StatusOr<std::unique_ptr<Execution>> Devices::Prepare(
    const std::shared_ptr<const Executable>& executable, std::span<const Literal> arguments,
    const RunOptions& options) const {
  return job_ != nullptr ? PrepareAsRank(*executable, arguments, options, *job_)
                         : PrepareOnThreads(executable, arguments, options, timeout());
}

}  // namespace hlocc
