#include "targets/execution/call_buffers.h"

#include <sys/mman.h>

#include <cstdlib>

#include "lib/support/math.h"
#include "targets/host/c_interface.h"

namespace hlocc {
namespace {

constexpr int64_t kAlignment = CInterface::kScratchAlignment;

// Null if there is not enough. Huge pages spare a large arena most of its TLB misses.
std::shared_ptr<std::byte> AllocateScratch(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t alignment = bytes < kHugePage / 2 ? kAlignment : kHugePage;
  const int64_t rounded = RoundUp(bytes, alignment);
  void* memory = std::aligned_alloc(alignment, rounded);
#ifdef MADV_HUGEPAGE
  if (memory != nullptr && alignment == kHugePage) madvise(memory, rounded, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), [](std::byte* start) { std::free(start); }};
}

// Copies each array of `value` into a buffer of its own, and makes `value` refer to those.
absl::StatusOr<std::vector<GuardedBuffer>> MoveBetweenGuards(Literal& value, GuardSide side) {
  std::vector<GuardedBuffer> buffers;
  std::vector<Literal> leaves = value.Leaves();
  for (Literal& leaf : leaves) {
    if (!leaf.shape().is_array()) continue;
    const int64_t bytes = leaf.shape().byte_size();
    HLOCC_ASSIGN_OR_RETURN(buffers.emplace_back(), GuardedBuffer::Allocate(bytes, side));
    std::copy_n(leaf.data(), bytes, buffers.back().data().get());
    leaf = Literal::Wrap(leaf.shape(), buffers.back().data());
  }
  value = Literal::FromLeaves(value.shape(), leaves);
  return buffers;
}

}  // namespace

absl::StatusOr<CallBuffers> CallBuffers::Allocate(std::vector<Literal> arguments,
                                                  const Shape& result, const Signature& signature,
                                                  int64_t scratch_bytes) {
  CallBuffers buffers;
  buffers.arguments_ = Literal::Tuple(std::move(arguments));
  buffers.result_ = Literal(result);
  buffers.scratch_bytes_ = scratch_bytes;
  if (const std::optional<GuardSide> side = RequestedGuard()) {
    HLOCC_RETURN_IF_ERROR(buffers.Guard(*side, RoundUp(scratch_bytes - kAlignment, kAlignment)));
  } else {
    buffers.scratch_ = AllocateScratch(scratch_bytes);
  }
  if (buffers.scratch_ == nullptr)
    return Error("cannot allocate {} bytes of scratch", scratch_bytes);
  for (const Literal& leaf : buffers.arguments_.Leaves()) {
    if (leaf.shape().is_array()) buffers.argument_data_.push_back(leaf.data());
  }
  for (Literal& leaf : buffers.result_.Leaves()) {
    if (leaf.shape().is_array()) buffers.result_data_.push_back(leaf.mutable_data());
  }
  if (RequestedGuard() == GuardSide::kAfter) buffers.Donate(signature);
  return buffers;
}

void CallBuffers::Donate(const Signature& signature) {
  for (size_t i = 0; i < signature.arguments.size(); ++i) {
    const SignatureArray& argument = signature.arguments[i];
    if (argument.alias < 0) continue;
    const int64_t bytes = argument.shape.byte_size();
    void* result = result_data_[argument.alias];
    const void* values = std::exchange(argument_data_[i], result);
    donations_.push_back(
        {{static_cast<const std::byte*>(values), static_cast<size_t>(bytes)}, result});
  }
}

absl::Status CallBuffers::Guard(GuardSide side, int64_t used_scratch_bytes) {
  HLOCC_ASSIGN_OR_RETURN(const auto arguments, MoveBetweenGuards(arguments_, side));
  for (const GuardedBuffer& buffer : arguments) buffer.MakeReadOnly();
  HLOCC_ASSIGN_OR_RETURN(guarded_results_, MoveBetweenGuards(result_, side));
  HLOCC_ASSIGN_OR_RETURN(guarded_scratch_, GuardedBuffer::Allocate(used_scratch_bytes, side));
  scratch_ = guarded_scratch_->data();
  return absl::OkStatus();
}

void CallBuffers::BeforeRun(int64_t kept_bytes) const {
  if (!guarded_scratch_) return;
  guarded_scratch_->Poison(kept_bytes);
  for (const GuardedBuffer& buffer : guarded_results_) buffer.Poison();
  for (const auto& [argument, result] : donations_) {
    std::ranges::copy(argument, static_cast<std::byte*>(result));
  }
}

void CallBuffers::AfterRun() const {
  if (!guarded_scratch_) return;
  if (!guarded_scratch_->IsMarginIntact() ||
      !std::ranges::all_of(guarded_results_, &GuardedBuffer::IsMarginIntact)) {
    HLOCC_FAIL("the compiled code wrote outside its buffers");
  }
}

}  // namespace hlocc
