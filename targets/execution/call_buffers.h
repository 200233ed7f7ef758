// The memory of one call of compiled code: its arguments, results and scratch.
//
// In tests, which ask for it with HLOCC_GUARD, the call gets no more than the C interface promises.
// Each array is between guard pages and aligned only as its size implies, arguments are read-only,
// and results and scratch start every run full of poison. With the guard after the arrays, a
// donated argument is passed as its own result, and is put back there before each run.
#pragma once

#include <memory>
#include <vector>

#include "lib/ir/literal.h"
#include "lib/support/guarded_buffer.h"
#include "targets/host/signature.h"

namespace hlocc {

class CallBuffers {
 public:
  // `scratch_bytes` is what the code asks for, including the room to align it.
  static absl::StatusOr<CallBuffers> Allocate(std::vector<Literal> arguments, const Shape& result,
                                              const Signature& signature, int64_t scratch_bytes);

  const void* const* arguments() const { return argument_data_.data(); }
  void* const* results() const { return result_data_.data(); }
  std::byte* scratch() const { return scratch_.get(); }  // Aligned.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  const Literal& result() const { return result_; }

  // The first `kept_bytes` of scratch outlast a run.
  void BeforeRun(int64_t kept_bytes) const;
  void AfterRun() const;

 private:
  struct Donation {
    std::span<const std::byte> argument;
    void* result;
  };

  absl::Status Guard(GuardSide side, int64_t used_scratch_bytes);
  void Donate(const Signature& signature);

  Literal arguments_;  // A tuple.
  Literal result_;
  std::shared_ptr<std::byte> scratch_;
  int64_t scratch_bytes_ = 0;
  std::vector<const void*> argument_data_;
  std::vector<void*> result_data_;
  std::vector<Donation> donations_;
  std::vector<GuardedBuffer> guarded_results_;
  std::optional<GuardedBuffer> guarded_scratch_;
};

}  // namespace hlocc
