#include "targets/gpu/event_profile.h"

namespace hlocc {

EventProfile::EventProfile(StreamDevice& stream, const PlanTables& tables)
    : device_(stream.gpu()),
      tables_(tables),
      stream_(stream.stream()),
      turn_(stream.events().mutex),
      events_(stream.events().all),
      steps_(tables.steps.size()) {
  observer_.user_data = this;
  observer_.notify = [](void* user_data, int64_t step, int is_after) {
    auto& self = *static_cast<EventProfile*>(user_data);
    if (self.status_.ok()) self.status_ = self.Record(step, is_after != 0);
  };
}

absl::Status EventProfile::Record(int64_t step, bool is_after) {
  constexpr size_t kMaxEvents = 4096;
  if (!is_after && recorded_.size() >= kMaxEvents) HLOCC_RETURN_IF_ERROR(Collect());
  if (recorded_.size() == events_.size()) {
    hlocc_cu_event event = nullptr;
    HLOCC_RETURN_IF_ERROR(HLOCC_CUDA_CALL(device_, cuEventCreate, &event, HLOCC_CU_EVENT_DEFAULT));
    events_.push_back(event);
  }
  recorded_.push_back(step);
  return HLOCC_CUDA_CALL(device_, cuEventRecord, events_[recorded_.size() - 1], stream_);
}

absl::Status EventProfile::Collect() {
  const std::vector<int64_t> recorded = std::exchange(recorded_, {});
  HLOCC_RETURN_IF_ERROR(std::exchange(status_, absl::OkStatus()));
  HLOCC_RETURN_IF_ERROR(HLOCC_CUDA_CALL(device_, cuStreamSynchronize, stream_));
  for (size_t i = 0; i + 1 < recorded.size(); i += 2) {
    float milliseconds = 0;
    HLOCC_RETURN_IF_ERROR(
        HLOCC_CUDA_CALL(device_, cuEventElapsedTime, &milliseconds, events_[i], events_[i + 1]));
    ++steps_[recorded[i]].calls;
    steps_[recorded[i]].seconds += 1e-3 * milliseconds;
  }
  return absl::OkStatus();
}

// The launches of one kernel follow each other, and count as one call.
std::vector<KernelProfile> EventProfile::Totals() const {
  std::vector<KernelProfile> kernels;
  absl::flat_hash_map<const Instruction*, size_t> rows;
  const Instruction* previous = nullptr;
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].calls == 0) continue;
    const Instruction* inst = tables_.instructions[i];
    const auto [row, is_new] = rows.try_emplace(inst, kernels.size());
    if (is_new) kernels.push_back({inst});
    if (std::exchange(previous, inst) != inst) kernels[row->second].calls += steps_[i].calls;
    kernels[row->second].seconds += steps_[i].seconds;
  }
  return kernels;
}

}  // namespace hlocc
