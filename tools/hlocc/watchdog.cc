#include "tools/hlocc/watchdog.h"

#include "lib/analysis/while_loop.h"
#include "lib/support/parallel.h"
#include "tools/hlocc/exit.h"

namespace hlocc {
namespace {

absl::Status TimeoutError(double seconds, const Module& module) {
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!inst->Is(Opcode::kWhile) || TripCount(*inst)) continue;
      return ErrorAt(inst->location(), "timed out after {:g} s; this loop may never end", seconds);
    }
  }
  return Error("timed out after {:g} s", seconds);
}

}  // namespace

Watchdog::Watchdog(std::optional<double> seconds, const Module& module) {
  if (!seconds) return;
  constexpr double kForever = 1e9;  // More would overflow the clock.
  const std::chrono::duration<double> limit(std::min(*seconds, kForever));
  absl::StatusOr<std::jthread> thread = StartThread(
      [this, limit, error = TimeoutError(*seconds, module), source = module.header.source] {
        std::unique_lock lock(mutex_);
        if (wake_.wait_for(lock, limit, [&] { return finished_; })) return;
        Report(error, source.get());
        Exit(kBadInput);
      });
  if (!thread.ok()) {
    Report(Error("--timeout {}", MessageOf(thread.status())));
    Exit(kBadInput);
  }
  thread_ = *std::move(thread);
}

Watchdog::~Watchdog() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

}  // namespace hlocc
