// Collectives among the threads of one process, one for each device.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "lib/support/status.h"
#include "targets/collectives/request.h"

namespace hlocc {

class ThreadCollectives {
 public:
  using Seconds = std::chrono::duration<double>;

  // A device fails after it has waited `timeout` for another.
  ThreadCollectives(int devices, Seconds timeout);

  hlocc_collectives* TableOf(int device) { return &devices_[device]; }

  // Before each run, while no device is running.
  void Reset();
  // Each device's thread calls this last. A failure stops the others at their next collective.
  void Finish(int device, const absl::Status& status);
  // Waits until all devices have finished, or until `grace` after the first failure. Returns
  // whether they all have.
  bool Wait(Seconds grace);
  // The first failure of the run. A message that was never received is one.
  absl::Status status();

 private:
  struct Message {
    hlocc_label label;
    std::shared_ptr<const std::vector<char>> data;
  };
  using Source = std::pair<int, int>;  // A device and a tag.

  struct Device : hlocc_collectives {
    ThreadCollectives* owner = nullptr;
    std::map<Source, std::deque<Message>> inbox;  // No queue is empty.
    std::optional<Source> awaited;
    bool finished = false;
    std::condition_variable wake;
    char reason[HLOCC_REASON_BYTES] = {};
  };

  static int DeviceId(const hlocc_call* call);
  template <hlocc_kind kKind>
  static int Call(const hlocc_call* call);
  void NoteFailure(int device, const absl::Status& status);  // With the mutex held.
  absl::Status Serve(Device& self, const hlocc_request& request);
  void Post(const Device& self, int peer, int tag, Message message);
  absl::StatusOr<Message> Take(Device& self, Source source, const hlocc_label& label);
  // Why the wait of `self` can never end, if so. Needs the lock.
  absl::Status FindDeadlock(const Device& self, const hlocc_label& label) const;

  const Seconds timeout_;
  std::mutex mutex_;  // Guards all below, but for each device's table and reason.
  std::vector<Device> devices_;
  int running_ = 0;
  absl::Status failure_;
  int failed_device_ = 0;
  std::condition_variable progress_;
};

}  // namespace hlocc
