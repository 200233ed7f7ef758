// Everything is a message in the receiver's inbox. In a collective each member posts one copy of
// its data, which the others share, and then takes theirs in the order of the group. Since all
// waits are known, a deadlock is seen when it forms, without waiting for the time-out.
#include "targets/collectives/threads.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "lib/support/containment.h"

namespace hlocc {
namespace {

constexpr int kGroupTag = -1;

// total[i] = op(total[i], next[i]). Integers wrap.
template <typename T>
void Combine(int op, char* total, std::span<const char> next) {
  const auto each = [&](auto combine) {
    for (size_t at = 0; at < next.size(); at += sizeof(T)) {
      T a, b;
      std::memcpy(&a, total + at, sizeof(T));
      std::memcpy(&b, next.data() + at, sizeof(T));
      a = static_cast<T>(combine(a, b));
      std::memcpy(total + at, &a, sizeof(T));
    }
  };
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Number = std::conditional_t<std::is_integral_v<T>, Bits, T>;
  if (op == HLOCC_SUM) each(std::plus<Number>());
  if (op == HLOCC_PRODUCT) each(std::multiplies<Number>());
  if constexpr (std::is_integral_v<T>) {
    if (op == HLOCC_MIN) each(std::ranges::min);
    if (op == HLOCC_MAX) each(std::ranges::max);
    if (op == HLOCC_AND) each(std::bit_and());
    if (op == HLOCC_OR) each(std::bit_or());
    if (op == HLOCC_XOR) each(std::bit_xor());
  }
}

auto CombinerFor(int type) {
  if (type == HLOCC_F32) return &Combine<float>;
  if (type == HLOCC_F64) return &Combine<double>;
  if (type == HLOCC_S32) return &Combine<int32_t>;
  if (type == HLOCC_U32) return &Combine<uint32_t>;
  return type == HLOCC_S64 ? &Combine<int64_t> : &Combine<uint64_t>;
}

// Adds what member `i` posted to the result.
void Accept(const hlocc_request& r, int64_t i, std::span<const char> data) {
  if (r.kind == HLOCC_ALL_REDUCE && i > 0) return CombinerFor(r.type)(r.argument, r.output, data);
  if (r.kind == HLOCC_ALL_TO_ALL) data = data.subspan(r.position * r.bytes, r.bytes);
  const bool has_rows = r.kind == HLOCC_ALL_GATHER || r.kind == HLOCC_ALL_TO_ALL;
  std::ranges::copy(data, r.output + (has_rows ? i * r.bytes : 0));
}

// How much of its input a device posts.
int64_t PostedBytes(const hlocc_request& r) {
  if (r.kind == HLOCC_BROADCAST && r.position != r.argument) return 0;
  return r.kind == HLOCC_ALL_TO_ALL ? r.bytes * r.size : r.bytes;
}

}  // namespace

ThreadCollectives::ThreadCollectives(int devices, Seconds timeout)
    : timeout_(timeout), devices_(devices) {
  for (int i = 0; i < devices; ++i) {
    *TableOf(i) = {DeviceId,
                   Call<HLOCC_ALL_REDUCE>,
                   Call<HLOCC_ALL_GATHER>,
                   Call<HLOCC_ALL_TO_ALL>,
                   Call<HLOCC_BROADCAST>,
                   Call<HLOCC_SEND>,
                   Call<HLOCC_RECV>,
                   i,
                   devices,
                   nullptr};
    devices_[i].owner = this;
  }
  Reset();
}

void ThreadCollectives::Reset() {
  for (Device& device : devices_) {
    device.inbox.clear();
    device.finished = false;
    device.error = nullptr;
  }
  running_ = static_cast<int>(devices_.size());
  failure_ = absl::OkStatus();
}

// This allocates nothing, since memory may be what has run out.
void ThreadCollectives::NoteFailure(int device, const absl::Status& status) {
  if (!failure_.ok()) return;
  failure_ = status;
  failed_device_ = device;
}

void ThreadCollectives::Finish(int device, const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  NoteFailure(device, status);
  devices_[device].finished = true;
  --running_;
  for (Device& other : devices_) other.wake.notify_one();
  progress_.notify_one();
}

bool ThreadCollectives::Wait(Seconds grace) {
  std::unique_lock lock(mutex_);
  progress_.wait(lock, [&] { return running_ == 0 || !failure_.ok(); });
  return progress_.wait_for(lock, grace, [&] { return running_ == 0; });
}

absl::Status ThreadCollectives::status() {
  const std::lock_guard lock(mutex_);
  if (!failure_.ok()) return Prefixed(Format("device {}: ", failed_device_), failure_);
  for (const Device& device : devices_) {
    if (device.inbox.empty()) continue;
    const auto& [source, queue] = *device.inbox.begin();
    return Error("mismatched collectives: device {} never received the {} from device {}",
                 device.device, queue.front().label.text, source.first);
  }
  return absl::OkStatus();
}

int ThreadCollectives::DeviceId(const hlocc_call* call) {
  auto& self = static_cast<Device&>(*call->context->collectives);
  if (hlocc_answer_device_id(call, self.reason) == 0) return 0;
  self.error = self.reason;
  return 1;
}

template <hlocc_kind kKind>
int ThreadCollectives::Call(const hlocc_call* call) {
  auto& self = static_cast<Device&>(*call->context->collectives);
  hlocc_request request;
  if (hlocc_read_request(call, kKind, &request, self.reason) == 0) {
    const absl::Status status = CatchFailures([&] { return self.owner->Serve(self, request); });
    if (status.ok()) return 0;
    if (absl::IsResourceExhausted(status)) {  // Only its text would pass through the C interface.
      const std::lock_guard lock(self.owner->mutex_);
      self.owner->NoteFailure(self.device, status);
    }
    std::snprintf(self.reason, sizeof(self.reason), "%s", MessageOf(status).c_str());
  }
  self.error = self.reason;
  return 1;
}

absl::Status ThreadCollectives::Serve(Device& self, const hlocc_request& r) {
  const int tag = r.kind == HLOCC_SEND || r.kind == HLOCC_RECV ? r.argument : kGroupTag;
  if (r.kind == HLOCC_RECV) {
    if (r.size == 0) std::fill_n(r.output, r.bytes, 0);
  } else if (r.size > 0) {
    const Message message = {
        r.label, std::make_shared<const std::vector<char>>(r.input, r.input + PostedBytes(r))};
    for (int i = 0; i < r.size; ++i) Post(self, r.members[i], tag, message);
  }
  for (int i = 0; i < r.size && r.kind != HLOCC_SEND; ++i) {
    HLOCC_ASSIGN_OR_RETURN(const Message message, Take(self, {r.members[i], tag}, r.label));
    if (hlocc_compare_labels(self.device, &r.label, r.members[i], &message.label, self.reason))
      return Error("{}", self.reason);
    Accept(r, i, *message.data);
  }
  return absl::OkStatus();
}

void ThreadCollectives::Post(const Device& self, int peer, int tag, Message message) {
  const std::lock_guard lock(mutex_);
  const Source source = {self.device, tag};
  devices_[peer].inbox[source].push_back(std::move(message));
  if (devices_[peer].awaited == source) devices_[peer].wake.notify_one();
}

absl::Status ThreadCollectives::FindDeadlock(const Device& self, const hlocc_label& label) const {
  const int peer = self.awaited->first;
  if (devices_[peer].finished) {
    return Error("mismatched collectives: device {} finished without reaching this {}", peer,
                 label.text);
  }
  const Device* next = &devices_[peer];
  for (size_t steps = 0; steps < devices_.size(); ++steps) {
    if (next == &self) {
      return Error("mismatched collectives: this {} waits for device {}, which waits for it",
                   label.text, peer);
    }
    if (!next->awaited || next->inbox.contains(*next->awaited)) break;
    next = &devices_[next->awaited->first];
  }
  return absl::OkStatus();
}

absl::StatusOr<ThreadCollectives::Message> ThreadCollectives::Take(Device& self, Source source,
                                                                   const hlocc_label& label) {
  const auto deadline = std::chrono::steady_clock::now() + timeout_;
  std::unique_lock lock(mutex_);
  self.awaited = source;
  absl::Status status = failure_;
  while (status.ok() && !self.inbox.contains(source)) {
    status = FindDeadlock(self, label);
    if (status.ok() && self.wake.wait_until(lock, deadline) == std::cv_status::timeout) {
      status = Error("timed out after {:g} s waiting for device {} at {}", timeout_.count(),
                     source.first, label.text);
    }
    status.Update(failure_);
  }
  self.awaited.reset();
  HLOCC_RETURN_IF_ERROR(status);
  std::deque<Message>& queue = self.inbox[source];
  Message message = std::move(queue.front());
  queue.pop_front();
  if (queue.empty()) self.inbox.erase(source);
  return message;
}

}  // namespace hlocc
