// Running a module on several devices: as threads of this process, or as one rank of a job.
#pragma once

#include <memory>
#include <span>

#include "lib/compiler/executable.h"

namespace hlocc {

// The values of all devices, as one in which each array has a new first dimension.
Literal StackDevices(std::span<const Literal> values);
// The reverse, for one array. It shares the bytes.
Literal PartOfDevice(const Literal& stacked, int64_t device, const Shape& shape);

// A module that only says how its work might be shared out describes the whole of it, and so
// becomes one for a single device. Returns whether it is such a module. Call it before compiling.
bool KeepWholeIfNotPartitioned(Module& module);

// The number of the module's devices, if they can run as the ranks of `job`, or as threads if that
// is null.
absl::StatusOr<int64_t> CountDevicesToRun(const Module& module, const hlocc_collectives* job);

// Calls `run` for each of `count` devices at once, on a thread of its own, with that device's way
// to the others. A failure stops the rest at their next collective. Returns when all have ended.
absl::Status RunOnThreads(int count,
                          absl::FunctionRef<absl::Status(int device, hlocc_collectives&)> run);

// Both take the arguments of each device in turn, and their executions' results are stacked.
// `options.threads` is for each device.

// A device fails after it has waited `timeout_seconds` for another, and any failure stops the rest
// at their next collective. One that does not get there soon is left behind: Run returns the
// failure, and that device's thread keeps the executable until it ends.
absl::StatusOr<std::unique_ptr<Execution>> PrepareOnThreads(
    std::shared_ptr<const Executable> executable, std::span<const Literal> arguments,
    const RunOptions& options, double timeout_seconds);

// Runs the device that `job` says this process is. Rank 0 collects the results, and the others get
// an empty tuple.
absl::StatusOr<std::unique_ptr<Execution>> PrepareAsRank(const Executable& executable,
                                                         std::span<const Literal> arguments,
                                                         const RunOptions& options,
                                                         hlocc_collectives& job);

}  // namespace hlocc
