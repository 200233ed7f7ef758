// Compiled code cannot be interrupted, so a time limit ends the whole process.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "lib/ir/module.h"

namespace hlocc {

// Unless it is destroyed within `seconds`, reports an error at a loop of `module` that may be
// endless, and exits. Without a limit it does nothing.
class Watchdog {
 public:
  Watchdog(std::optional<double> seconds, const Module& module);
  ~Watchdog();

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool finished_ = false;
  std::jthread thread_;
};

}  // namespace hlocc
