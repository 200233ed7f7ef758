// The text of a collective lists ids, and its other attributes say what those count. The rules are
// XLA's (GetParticipatingDevices). The StableHLO specification differs in one: where a group holds
// whole replicas, it lists them for one partition and then for the next.
#include "passes/lower/device_groups.h"

#include <algorithm>

#include "lib/ir/collective_call.h"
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

// The product, or 0 after failing the lexer.
int64_t CountPlaces(Lexer& lexer, const Dims& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 1 || size > kMaxDevices / count) {
      lexer.Fail(Error("a grid holds from 1 to {} devices", kMaxDevices));
      return 0;
    }
    count *= size;
  }
  return count;
}

// `1,0,3,2`, or `[2,2]T(1,0)`: a count from 0 in that shape, transposed and flattened.
Dims ParseIds(Lexer& lexer) {
  Dims ids;
  if (lexer.Peek() != '[') {
    do ids.push_back(lexer.Int());
    while (lexer.Accept(','));
    return ids;
  }
  const Dims sizes = ParseIntList(lexer, '[', ']');
  const Dims identity = Iota(std::ssize(sizes));
  const Dims order = lexer.Accept('T') ? ParseIntList(lexer, '(', ')') : identity;
  if (!std::ranges::is_permutation(order, identity)) lexer.Fail(Error("T needs a permutation"));
  if (CountPlaces(lexer, sizes) == 0 || !lexer.ok()) return {};
  const Dims strides = RowMajorStrides(sizes);
  ids = {0};
  for (const int64_t dim : order) {
    for (const int64_t start : std::exchange(ids, {})) {
      for (int64_t i = 0; i < sizes[dim]; ++i) ids.push_back(start + i * strides[dim]);
    }
  }
  return ids;
}

// `[groups,size]<=IDS`.
Groups ParseGrid(Lexer& lexer) {
  const Dims sizes = ParseIntList(lexer, '[', ']');
  lexer.Accept("<=");
  const Dims ids = ParseIds(lexer);
  if (sizes.size() != 2 || CountPlaces(lexer, sizes) != std::ssize(ids)) {
    lexer.Fail(Error("a grid is [groups,size], with an id for each place"));
  }
  Groups groups;
  for (const int64_t* id = ids.begin(); lexer.ok() && id != ids.end(); id += sizes[1]) {
    groups.emplace_back(id, id + sizes[1]);
  }
  return groups;
}

std::string ParseAxisName(Lexer& lexer) {
  if (lexer.Peek() != '\'') return std::string(lexer.Word("an axis"));
  const size_t end = lexer.Rest().find('\'', 1);
  if (end == std::string_view::npos) lexer.Expected("an axis");
  return lexer.ok() ? std::string(lexer.Take(end + 1).substr(1, end - 1)) : "";
}

// `['a'=2,'b'=4], device_ids=(IDS) {'a','b':(2)2}`. The members of a group differ only along the
// listed axes. `'b':(m)n` is the middle part of an axis that is split into m, n and the rest.
Groups ParseMesh(Lexer& lexer) {
  std::vector<std::string> names;
  Dims sizes;
  lexer.List('[', ']', [&] {
    names.push_back(ParseAxisName(lexer));
    lexer.Expect('=');
    sizes.push_back(lexer.Int());
  });
  const int64_t count = CountPlaces(lexer, sizes);
  Dims ids = Iota(count);
  if (lexer.Accept(',') && lexer.AcceptWord("device_ids") && lexer.Accept('=')) {
    lexer.Expect('(');
    ids = ParseIds(lexer);
    lexer.Expect(')');
    if (std::ssize(ids) != count) lexer.Fail(Error("the mesh needs {} device ids", count));
  }
  if (!lexer.ok()) return {};

  Dims offsets = {0};  // From the first member of a group to each.
  lexer.List('{', '}', [&] {
    const int64_t axis = IndexOf(names, ParseAxisName(lexer));
    if (axis < 0) return lexer.Fail(Error("the mesh lacks one of the axes"));
    Dims split = {1, sizes[axis]};
    if (lexer.Accept(':')) {
      split = ParseIntList(lexer, '(', ')');
      split.push_back(lexer.Int());
    }
    const int64_t parts = CountPlaces(lexer, split);
    if (split.size() != 2 || parts == 0 || sizes[axis] % parts != 0 ||
        std::ssize(offsets) * split[1] > count) {
      return lexer.Fail(Error("the axes do not divide the mesh"));
    }
    const int64_t stride = RowMajorStrides(sizes)[axis] * (sizes[axis] / parts);
    for (const int64_t start : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < split[1]; ++i) offsets.push_back(start + i * stride);
    }
  });
  Groups groups;
  std::vector<bool> taken(count);
  for (int64_t first = 0; first < count && lexer.ok(); ++first) {
    if (taken[first]) continue;
    Dims& group = groups.emplace_back();
    for (const int64_t offset : offsets) {
      if (first + offset >= count || taken[first + offset]) {
        lexer.Fail(Error("the axes overlap"));
        break;
      }
      taken[first + offset] = true;
      group.push_back(ids[first + offset]);
    }
  }
  return groups;
}

absl::StatusOr<Groups> ParseGroups(const std::string& text, std::string_view attribute) {
  Lexer lexer(text);
  Groups groups;
  if (lexer.Peek() == '[') {
    groups = ParseGrid(lexer);
  } else if (lexer.AcceptWord("mesh")) {
    groups = ParseMesh(lexer);
  } else if (!lexer.AtEnd()) {
    lexer.List('{', '}', [&] { groups.push_back(ParseIntList(lexer)); });
  }
  if (!lexer.ok()) return Error("cannot read {}: {}", attribute, MessageOf(lexer.status()));
  return groups;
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
        return Error("{} names {} {}, but there {} {}; see --replicas and --partitions",
                     inst.opcode(), noun, id, count == 1 ? "is" : "are", count);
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
  if (start != std::string::npos) return ParseGroups(attributes.substr(start), kKey);
  return Error("{} needs its pairs of devices, as in frontend_attributes={{{}={{{{0,1}}}}}}",
               inst.opcode(), kKey);
}

}  // namespace

absl::StatusOr<Groups> DeviceGroups(const Instruction& inst) {
  HLOCC_ASSIGN_OR_RETURN(Groups lists,
                         ParseGroups(inst.Get(attr::kReplicaGroups), "replica_groups"));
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
