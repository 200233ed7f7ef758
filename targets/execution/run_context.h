// The `hlocc_context` of a run in this process.
#pragma once

#include "lib/compiler/executable.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {

// Its callbacks are those of the options, and it has room for an error message. It has no pool.
class RunContext : public hlocc_context {
 public:
  explicit RunContext(RunOptions options);
  RunContext(const RunContext&) = delete;

  const RunOptions& options() const { return options_; }

  // Before a call of compiled code, and after it, with what it returned.
  void Clear() {
    message_[0] = '\0';
    seed_ = options_.seed.value_or(0);
  }
  absl::Status StatusOf(int code);

 private:
  template <absl::Status (RunContext::*Transfer)(const hlocc_call&)>
  static int Callback(const hlocc_call* call);
  absl::Status Infeed(const hlocc_call& call);
  absl::Status Outfeed(const hlocc_call& call);

  RunOptions options_;
  uint64_t seed_ = 0;
  absl::Status callback_status_;
  char message_[1024] = {};
};

}  // namespace hlocc
