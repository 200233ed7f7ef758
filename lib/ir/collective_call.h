// The custom calls through which a device reaches the others. There is one for each function of
// `hlocc_collectives` (targets/runtime/hlocc_runtime.h), with that function's operands.
#pragma once

#include <optional>
#include <string>

#include "lib/ir/module.h"

namespace hlocc {

inline constexpr int64_t kMaxDevices = 65535;

// In the order of the table.
enum class Primitive : uint8_t {
  kDeviceId,
  kAllReduce,
  kAllGather,
  kAllToAll,
  kBroadcast,
  kSend,
  kRecv
};
inline constexpr int kPrimitiveCount = 7;

// Such as "hlocc.collectives.all_reduce".
std::string TargetOf(Primitive primitive);
std::optional<Primitive> PrimitiveOf(const Instruction& inst);
// Whether a custom call of this family has the shapes that its function reads and writes.
absl::Status CheckPrimitiveCall(const Instruction& call);

// Whether its meaning depends on other devices: a collective, a transfer or a device's number.
bool InvolvesDevices(const Instruction& inst);

inline bool HasOneDevice(const Module& module) {
  return module.header.replica_count == 1 && module.header.num_partitions == 1;
}
// Replicas times partitions. An error if that exceeds kMaxDevices.
absl::StatusOr<int64_t> CountDevices(const Module& module);

}  // namespace hlocc
