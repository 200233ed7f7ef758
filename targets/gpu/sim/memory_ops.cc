// Loads, stores and asynchronous copies. The rows of a load or store are its address and then its
// data, a row for each word or for each element that is narrower.
#include <algorithm>
#include <cstring>

#include "targets/gpu/sim/access.h"
#include "targets/gpu/sim/bulk_ops.h"
#include "targets/gpu/sim/mbarrier.h"

namespace hlocc::sim {
namespace {

// Sets the rows from the bytes that `bytes_of(lane)` points to.
template <typename T, typename Bytes>
void Distribute(Warp& warp, const Instruction& instruction, Mask mask, Bytes bytes_of) {
  const uint8_t* sources[kLanes];
  for (int lane : LanesOf{mask}) sources[lane] = bytes_of(lane);
  for (size_t i = 0; i < instruction.access.size / sizeof(T); ++i) {
    uint32_t* row = warp.row(instruction.rows[1 + i]);
    for (int lane : LanesOf{mask}) {
      T value;
      std::memcpy(&value, sources[lane] + i * sizeof(T), sizeof(T));
      SetLane(row, lane, value);
    }
  }
}

// Reads only the bytes that have a bit in `used[lane]`, and leaves the rest of `values` alone.
void ReadSomeBytes(Warp& warp, const Access& access, Row address, Mask mask, const uint32_t* used,
                   RegionAccess::Values& values) {
  auto read = [&](RegionAccess& part) {
    part.Read();
    for (int lane : LanesOf{part.lanes()}) {
      const int run = std::countr_one(used[lane]);
      std::memcpy(values[lane], part.data(lane), run);
      for (int byte : LanesOf{used[lane] & (used[lane] + 1)})
        values[lane][byte] = part.data(lane)[byte];
    }
  };
  ForEachRegion(warp, access, address, mask, RegionAccess::kLoad, read, used);
}

template <typename T>
void RunLoad(Warp& warp, const Instruction& instruction, Mask mask) {
  const Access& access = instruction.access;
  if (access.used_bytes != 0) [[unlikely]] {
    uint32_t used[kLanes];
    std::fill_n(used, kLanes, access.used_bytes);
    RegionAccess::Values values;
    std::memset(values, kPoison, sizeof values);
    ReadSomeBytes(warp, access, instruction.rows[0], mask, used, values);
    return Distribute<T>(warp, instruction, mask, [&](int lane) { return values[lane]; });
  }
  ForEachRegion(
      warp, access, instruction.rows[0], mask, RegionAccess::kLoad, [&](RegionAccess& part) {
        part.Read();
        Distribute<T>(warp, instruction, part.lanes(), [&](int lane) { return part.data(lane); });
      });
}

// Of a kernel's parameter by name, which the decoder has checked.
void RunLoadParameter(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint8_t* bytes = warp.block->parameters.data() + instruction.access.offset;
  for (size_t i = 0; i < instruction.access.size / 4; ++i) {
    uint32_t word, values[kLanes];
    std::memcpy(&word, bytes + 4 * i, 4);
    std::fill_n(values, kLanes, word);
    SetRow(warp.row(instruction.rows[1 + i]), values, mask);
  }
}

template <typename T>
void RunStore(Warp& warp, const Instruction& instruction, Mask mask) {
  RegionAccess::Values values;
  for (size_t i = 0; i < instruction.access.size / sizeof(T); ++i) {
    const uint32_t* row = warp.row(instruction.rows[1 + i]);
    for (int lane = 0; lane < kLanes; ++lane) {
      const T value = row[lane];
      std::memcpy(&values[lane][i * sizeof(T)], &value, sizeof(T));
    }
  }
  ForEachRegion(warp, instruction.access, instruction.rows[0], mask, RegionAccess::kStore,
                [&](RegionAccess& part) { part.Write(values); });
}

// What loads and stores share. Returns the type and the operands that are data.
std::pair<Type, std::span<const Operand>> DecodeTransfer(Decoder& d, bool is_load,
                                                         Instruction& transfer) {
  Access& access = transfer.access;
  const int count = 1 << (d.TakeOneOf({"v2", "v4", "v8"}) + 1);
  const Type type = d.TakeType();
  const int size = count * type.bits / 8;
  d.Require(type != kPred && size <= kMaxAccessSize && (count < 8 || size == kMaxAccessSize));
  if (size == kMaxAccessSize) d.RequireArchitecture(100);
  access.size = size;
  transfer.rows[0] = DecodeAddress(d, is_load ? 1 : 0, access);
  access.strong = TakeMemoryOrder(d);
  TakeCacheHints(d, 2);

  const std::span<const Operand> elements = d.Elements(is_load ? 0 : 1, count);
  Row* next = &transfer.rows[1];
  for (const Operand& element : elements) {
    const Row row = is_load ? d.Result(element, type, /*may_be_wider=*/true)
                            : d.Source(element, type, /*may_be_wider=*/true);
    for (int word = 0; word * 32 < type.bits; ++word) *next++ = row + word;
  }
  return {type, elements};
}

void Emit(Decoder& d, Handler run, const Instruction& transfer) {
  Instruction& instruction = d.Emit(run);
  instruction.rows = transfer.rows;
  instruction.access = transfer.access;
}

void Load(Decoder& d) {
  Instruction load;
  const auto [type, elements] = DecodeTransfer(d, /*is_load=*/true, load);
  Access& access = load.access;
  access.read_only = d.Take("nc") || d.name() == "ldu";
  const uint32_t all_bytes = ~0u >> (32 - access.size);
  if (all_bytes & ~d.statement().used_bytes)
    access.used_bytes = all_bytes & d.statement().used_bytes;
  d.function().traits.waits |= access.strong;
  const bool named_parameter = access.space == Space::kParam && load.rows[0] == kZero &&
                               access.offset >= 0 && access.offset % access.size == 0 &&
                               d.function().parameter_size - access.size >= access.offset;
  Emit(d,
       type.bits == 8    ? (type.is_signed() ? RunLoad<int8_t> : RunLoad<uint8_t>)
       : type.bits == 16 ? (type.is_signed() ? RunLoad<int16_t> : RunLoad<uint16_t>)
       : named_parameter ? RunLoadParameter
                         : RunLoad<uint32_t>,
       load);
  for (const Operand& element : elements) {
    if (element.bits != 64 || type.bits == 64) continue;
    d.Extend(element.row, element.row, {type.kind, 32}, 64);
  }
}

void Store(Decoder& d) {
  Instruction store;
  const Type type = DecodeTransfer(d, /*is_load=*/false, store).first;
  Emit(d,
       type.bits == 8    ? RunStore<uint8_t>
       : type.bits == 16 ? RunStore<uint16_t>
                         : RunStore<uint32_t>,
       store);
}

// The bytes arrive at once, but are marked so that touching them before the wait is a race.
// Rows: the shared address; the global address, its offset, and how many bytes to take from it.
void RunCopy(Warp& warp, const Instruction& instruction, Mask mask) {
  const Access& to = instruction.access;
  const uint32_t* sizes = warp.row(instruction.rows[3]);
  Mask reading = 0;
  uint32_t used[kLanes];
  for (int lane : LanesOf{mask}) {
    if (sizes[lane] > to.size)
      Trap(Code::kLaunchFailed, lane, "the source size exceeds the copy's");
    if (sizes[lane] != 0) reading |= kLaneBits[lane];
    used[lane] = (1 << sizes[lane]) - 1;
  }
  const Access from = {.offset = GetLane<int64_t>(warp.row(instruction.rows[2]), 0),
                       .space = Space::kGlobal,
                       .size = to.size};
  RegionAccess::Values values = {};
  ReadSomeBytes(warp, from, instruction.rows[1], reading, used, values);
  ForEachRegion(warp, to, instruction.rows[0], mask, RegionAccess::kStore, [&](RegionAccess& part) {
    part.Write(values, kInFlight);
    for (int lane : LanesOf{part.lanes()}) {
      warp.copies.push_back({part.region().buffer, part.offset(lane),
                             static_cast<uint8_t>(std::countr_zero(to.size)),
                             static_cast<uint8_t>(lane), warp.committed_groups[lane]});
    }
  });
}

void RunCommit(Warp& warp, const Instruction&, Mask mask) {
  for (int lane : LanesOf{mask}) ++warp.committed_groups[lane];
}

// Completes all but the last `variant` groups.
void RunWait(Warp& warp, const Instruction& instruction, Mask mask) {
  for (const TrackedCopies& copies : warp.tracked_copies) {
    const uint32_t age = warp.committed_groups[std::countr_zero(mask)] - copies.group;
    if (age > static_cast<uint32_t>(instruction.variant))
      warp.clock.Advance(copies.agent, copies.time);
  }
  std::erase_if(warp.copies, [&](const Copy& copy) {
    const uint32_t age = warp.committed_groups[copy.lane] - copy.group;
    if (!(mask >> copy.lane & 1) || age <= static_cast<uint32_t>(instruction.variant)) return false;
    const Buffer::Pieces pieces = copy.buffer->PiecesAt(copy.offset, copy.log_size);
    for (Cell& cell : std::span(pieces.cells, pieces.count)) {
      cell.writer = warp.block->time.now + kCopied + warp.first_thread + copy.lane;
    }
    return true;
  });
}

void AsyncCopy(Decoder& d) {
  d.Require(d.Take("async"));
  d.RequireArchitecture(80);
  if (d.Take("bulk")) return DecodeBulkCopy(d);
  if (d.Take("mbarrier")) return DecodeCopyArrival(d);
  if (const int kind = d.TakeOneOf({"commit_group", "wait_all", "wait_group"}); kind >= 0) {
    if (kind < 2) d.Emit(RunCommit);
    if (kind > 0) d.Emit(RunWait).variant = kind == 2 ? d.Immediate(0) : 0;
    return;
  }
  Instruction copy;
  Access from;
  copy.rows = {DecodeAddress(d, 0, copy.access), DecodeAddress(d, 1, from),
               d.Constant(from.offset)};
  const int cache = d.TakeOneOf({"cg", "ca"});
  const int64_t size = d.Immediate(2);
  d.Require(cache >= 0 && copy.access.space == Space::kShared && from.space == Space::kGlobal);
  if (size != 16 && (cache == 0 || (size != 4 && size != 8))) Reject("cannot copy {} bytes", size);
  if (!from.wide_address) Reject("a global address has 64 bits");
  copy.access.size = size;
  copy.rows[3] = d.Constant(size);
  const bool has_policy = d.statement().opcode.find("cache_hint") != std::string_view::npos;
  if (d.operand_count() - has_policy > 3 && d.operand(3).bits == 1) {
    auto unless = [](bool ignore, uint32_t size) { return ignore ? 0 : size; };
    copy.rows[3] = d.MapOneByOne(d.Temporary(), unless, d.Source(3, kPred), copy.rows[3]);
  } else if (d.operand_count() - has_policy > 3) {
    copy.rows[3] = d.Source(3, kB32);
  }
  TakeCacheHints(d, d.operand_count() - 1);
  Emit(d, RunCopy, copy);
}

void Prefetch(Decoder& d) {
  Access ignored;
  DecodeAddress(d, 0, ignored);
  if (d.Take("tensormap")) return d.RequireArchitecture(90);
  d.Require(d.TakeOneOf({"L1", "L2", "L2::evict_last", "L2::evict_normal"}) >= 0);
}

}  // namespace

std::span<const Opcode> MemoryOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"ld", Load}, {"ldu", Load}, {"st", Store}, {"cp", AsyncCopy}, {"prefetch", Prefetch}};
  return kOpcodes;
}

}  // namespace hlocc::sim
