// The `hlocc_context` of one call of compiled code in this process.
#pragma once

#include "lib/compiler/executable.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {

// It has the callbacks and the seed of `run`, and room for an error message, but no pool or stream.
class CallContext : public hlocc_context {
 public:
  CallContext();
  explicit CallContext(const RunContext& run);
  CallContext(const CallContext&) = delete;

  // After the call, for what it returned.
  absl::Status StatusOf(int code);

 private:
  template <absl::Status (CallContext::*Transfer)(const hlocc_call&)>
  static int Callback(const hlocc_call* call);
  absl::Status Infeed(const hlocc_call& call);
  absl::Status Outfeed(const hlocc_call& call);
  absl::Status Python(const hlocc_call& call);

  const RunContext* run_ = nullptr;
  uint64_t seed_ = 0;
  absl::Status callback_status_;
  char message_[1024] = {};
};

// The kind of error that one of the HLOCC_ERROR_ values is.
absl::StatusCode StatusCodeOf(int code);

}  // namespace hlocc
