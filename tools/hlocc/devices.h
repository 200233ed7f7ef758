// The flags for running on several devices, and the MPI job that they may ask for.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "lib/compiler/executable.h"
#include "tools/hlocc/flags.h"

namespace hlocc {

class Devices {
 public:
  void AddTimeoutFlag(FlagSet& flags);
  void AddEngineFlag(FlagSet& flags);
  // After the flags are read. Joins the MPI job if they ask for that.
  absl::Status Start();
  // Leaves the job, once every rank has its results.
  absl::Status Finish();

  bool uses_mpi() const { return uses_mpi_; }
  // Whether this process prints and saves the results. In a job, only rank 0 does.
  bool reports() const { return rank_ == 0; }

  // How many devices run `module`. One that was never partitioned becomes a module for one.
  absl::StatusOr<int64_t> CountFor(Module& module) const;
  // `arguments` has those of each device in turn. The execution's result is stacked.
  absl::StatusOr<std::unique_ptr<Execution>> Prepare(
      const std::shared_ptr<const Executable>& executable, std::span<const Literal> arguments,
      const RunOptions& options) const;

 private:
  double timeout() const;

  std::optional<double> timeout_;
  bool uses_mpi_ = false;
  int rank_ = 0;
  hlocc_collectives* job_ = nullptr;
  int (*finish_job_)(hlocc_collectives*) = nullptr;
};

}  // namespace hlocc
