// Times each kernel on the device, by an event before and after its launch.
#pragma once

#include <vector>

#include "lib/compiler/executable.h"
#include "targets/gpu/plan_tables.h"
#include "targets/gpu/stream_device.h"

namespace hlocc {

// For one run. All methods but Totals need the device's context to be current.
class EventProfile {
 public:
  EventProfile(StreamDevice& stream, const PlanTables& tables);
  EventProfile(const EventProfile&) = delete;

  const hlocc_gpu_observer* observer() const { return &observer_; }
  // Waits for the stream, and adds up the events so far. Returns any failure since the last call.
  absl::Status Collect();
  std::vector<KernelProfile> Totals() const;

 private:
  absl::Status Record(int64_t step, bool is_after);

  const CudaDevice& device_;
  const PlanTables& tables_;
  hlocc_cu_stream stream_;
  hlocc_gpu_observer observer_;
  std::lock_guard<std::mutex> turn_;
  std::vector<hlocc_cu_event>& events_;
  std::vector<int64_t> recorded_;  // The step of each event that is in use.
  std::vector<KernelProfile> steps_;
  absl::Status status_;
};

}  // namespace hlocc
