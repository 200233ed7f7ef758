// Times each kernel on the device, by an event before and after its launch.
#pragma once

#include <vector>

#include "lib/compiler/executable.h"
#include "targets/gpu/cuda_device.h"
#include "targets/gpu/plan_tables.h"

namespace hlocc {

// All methods but Totals need the device's context to be current.
class EventProfile {
 public:
  EventProfile(const CudaDevice& device, const PlanTables& tables, hlocc_cu_stream stream);
  EventProfile(const EventProfile&) = delete;
  ~EventProfile();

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
  std::vector<hlocc_cu_event> events_;
  std::vector<int64_t> recorded_;  // The step of each event that is in use.
  std::vector<KernelProfile> steps_;
  absl::Status status_;
};

}  // namespace hlocc
