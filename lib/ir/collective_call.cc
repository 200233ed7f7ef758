#include "lib/ir/collective_call.h"

#include <array>
#include <string_view>

namespace hlocc {
namespace {

constexpr std::string_view kPrefix = "hlocc.collectives.";
constexpr std::array<std::string_view, kPrimitiveCount> kNames = {
    "device_id", "all_reduce", "all_gather", "all_to_all", "broadcast", "send", "recv"};

bool Fits(const Instruction& call, Primitive primitive) {
  const Shape number(ElementType::kS32);
  const Shape& result = call.shape();
  std::vector<Shape> operands;
  for (const Instruction* operand : call.operands()) operands.push_back(operand->shape());
  if (primitive == Primitive::kDeviceId) return operands == std::vector{number} && result == number;

  if (operands.size() != (primitive == Primitive::kRecv ? 2 : 3)) return false;
  const Shape& data = primitive == Primitive::kRecv ? result : operands[2];
  const int64_t members = operands[0].element_count();
  if (members < 1 || operands[0] != Shape(ElementType::kS32, {members}) || operands[1] != number ||
      !data.is_array() || !data.is_static()) {
    return false;
  }
  switch (primitive) {
    case Primitive::kAllGather:
      return result == Shape(data.type(), Concat({members}, data.dims()));
    case Primitive::kAllToAll:
      return result == data && data.rank() > 0 && data.dim(0) == members;
    case Primitive::kSend:
      return result == Shape();
    default:
      return result == data;
  }
}

}  // namespace

std::string TargetOf(Primitive primitive) {
  return Format("{}{}", kPrefix, kNames[static_cast<int>(primitive)]);
}

std::optional<Primitive> PrimitiveOf(const Instruction& inst) {
  if (!inst.Is(Opcode::kCustomCall)) return std::nullopt;
  const std::string_view target = inst.Get(attr::kCustomCallTarget);
  if (!target.starts_with(kPrefix)) return std::nullopt;
  const int64_t index = IndexOf(kNames, target.substr(kPrefix.size()));
  return index < 0 ? std::nullopt : std::optional(static_cast<Primitive>(index));
}

absl::Status CheckPrimitiveCall(const Instruction& call) {
  const std::optional<Primitive> primitive = PrimitiveOf(call);
  if (primitive && Fits(call, *primitive) && call.Get(attr::kCustomCallHasSideEffect)) {
    return absl::OkStatus();
  }
  return Error("this call of {} is not one that expand-collectives makes",
               call.Get(attr::kCustomCallTarget));
}

bool InvolvesDevices(const Instruction& inst) {
  using enum Opcode;
  if (inst.Is(kSend) || inst.Is(kRecv) || inst.Is(kSendDone) || inst.Is(kRecvDone)) {
    return !inst.Get(attr::kIsHostTransfer);
  }
  return inst.HasTrait(kCollective) || inst.Is(kReplicaId) || inst.Is(kPartitionId) ||
         PrimitiveOf(inst).has_value();
}

absl::StatusOr<int64_t> CountDevices(const Module& module) {
  const ModuleHeader& header = module.header;
  if (header.replica_count > kMaxDevices / header.num_partitions) {
    return LimitErrorAt(header.location, "{} replicas of {} partitions are more than {} devices",
                        header.replica_count, header.num_partitions, kMaxDevices);
  }
  return header.replica_count * header.num_partitions;
}

}  // namespace hlocc
