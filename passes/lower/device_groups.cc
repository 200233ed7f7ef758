// A collective lists ids, and its other attributes say what those count. The rules are
// XLA's (GetParticipatingDevices). The StableHLO specification differs in one: where a group holds
// whole replicas, it lists them for one partition and then for the next.
#include "passes/lower/device_groups.h"

#include <algorithm>

#include "lib/ir/collective_call.h"
#include "lib/support/remedy.h"
#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

using enum CollectiveMode;
using enum Opcode;
using Groups = std::vector<Dims>;

// What the ids count. Across replicas there is a group for each partition, and across partitions
// one for each replica. Across both there is one, with all the partitions of each replica in turn.
CollectiveMode ModeOf(const Instruction& inst) {
  if (const CollectiveMode mode = inst.Get(attr::kMode); mode != kImplied) return mode;
  if (inst.Get(attr::kUseGlobalDeviceIds)) return kFlattenedId;
  if (!inst.Has(attr::kChannelId)) return kCrossReplica;
  if (inst.Is(kSend) || inst.Is(kRecv)) {  // These have a channel whichever they count.
    return inst.parent()->parent()->header.num_partitions > 1 ? kCrossPartition : kCrossReplica;
  }
  const bool may_be_global = std::ranges::count(GetOpInfo(inst.opcode()).attributes,
                                                AttrId::kUseGlobalDeviceIds, &AttrSpec::id) > 0;
  return may_be_global ? kCrossReplicaAndPartition : kCrossPartition;
}

// Lists of ids as lists of devices. With `all_if_empty`, no lists stand for one of every id.
absl::StatusOr<Groups> ToDevices(const Instruction& inst, Groups lists, bool all_if_empty) {
  const ModuleHeader& header = inst.parent()->parent()->header;
  const int64_t replicas = header.replica_count;
  const int64_t partitions = header.num_partitions;
  const CollectiveMode mode = ModeOf(inst);
  const auto [noun, count] = mode == kFlattenedId      ? std::pair("device", replicas * partitions)
                             : mode == kCrossPartition ? std::pair("partition", partitions)
                                                       : std::pair("replica", replicas);
  // Id i in copy c is device i * id_stride + c * copy_stride.
  const int64_t copies = replicas * partitions / count;
  const bool counts_replicas = mode == kCrossReplica || mode == kCrossReplicaAndPartition;
  const int64_t id_stride = counts_replicas ? partitions : 1;
  const int64_t copy_stride = counts_replicas ? 1 : partitions;

  std::erase(lists, Dims());
  if (lists.empty() && all_if_empty) lists = {Iota(count)};
  Groups groups;
  for (const Dims& list : lists) {
    const size_t first = groups.size();
    const bool is_one_group = mode == kCrossReplicaAndPartition;
    groups.resize(first + (is_one_group ? 1 : copies));
    for (const int64_t id : list) {
      if (id < 0 || id >= count) {
        return WithRemedy(Remedy::kSetDeviceCount,
                          Error("{} names {} {}, but there {} {}", inst.opcode(), noun, id,
                                count == 1 ? "is" : "are", count));
      }
      for (int64_t copy = 0; copy < copies; ++copy) {
        groups[first + (is_one_group ? 0 : copy)].push_back(id * id_stride + copy * copy_stride);
      }
    }
  }
  return groups;
}

absl::StatusOr<Groups> PairsOf(const Instruction& inst) {
  if (inst.Has(attr::kSourceTargetPairs)) return inst.Get(attr::kSourceTargetPairs);
  constexpr std::string_view kKey = "_xla_send_recv_source_target_pairs";
  const std::string& attributes = inst.Get(attr::kFrontendAttributes);
  const size_t start = attributes.find('{', attributes.find(kKey));
  if (start != std::string::npos) {
    Lexer lexer(attributes, static_cast<int64_t>(start));
    Groups pairs;
    lexer.List('{', '}', [&] { pairs.push_back(ParseIntList(lexer)); });
    if (!lexer.ok()) return Error("cannot read {}: {}", kKey, MessageOf(lexer.status()));
    return pairs;
  }
  return Error("{} needs its pairs of devices, as in frontend_attributes={{{}={{{{0,1}}}}}}",
               inst.opcode(), kKey);
}

}  // namespace

absl::StatusOr<Groups> GroupsOf(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(Groups lists, inst.Get(attr::kReplicaGroups)->Lists(kMaxDevices));
  absl::flat_hash_set<int64_t> seen;
  for (const Dims& list : lists) {
    for (const int64_t id : list) {
      if (!seen.insert(id).second) return Error("replica_groups has {} twice", id);
    }
  }
  return ToDevices(inst, std::move(lists), /*all_if_empty=*/true);
}

absl::StatusOr<Peers> DevicePeers(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(const int64_t devices, CountDevices(*inst.parent()->parent()));
  HLOCC_ASSIGN_OR_RETURN(Groups pairs, PairsOf(inst));
  HLOCC_ASSIGN_OR_RETURN(pairs, ToDevices(inst, std::move(pairs), /*all_if_empty=*/false));
  Peers peers = {Dims(devices, -1), Dims(devices, -1)};
  for (const Dims& pair : pairs) {
    if (pair.size() != 2 || std::exchange(peers.targets[pair[0]], pair[1]) >= 0 ||
        std::exchange(peers.sources[pair[1]], pair[0]) >= 0) {
      return Error("{} needs pairs in which no source or target is repeated", inst.opcode());
    }
  }
  return peers;
}

}  // namespace hlocc
