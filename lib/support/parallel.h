// Spreads coarse work, such as modules to compile, over the processor's cores.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <functional>
#include <thread>

#include "lib/support/status.h"

namespace hlocc {

// How many cores the process may use: those of its affinity mask, up to its container's quota.
int AvailableCores();

// An error if the system has no more threads to give.
absl::StatusOr<std::jthread> StartThread(std::function<void()> work);

// Calls `work` for each index below `count`, on the calling thread and others, and waits for all.
// The first exception on any of them ends the work, and is thrown again here.
void ParallelForEach(int64_t count, absl::FunctionRef<void(int64_t)> work);

}  // namespace hlocc
