// Hopper's copy engine: `cp.async.bulk`, by which one thread moves a run of bytes or a box of an
// array between global and shared memory, and `tensormap`, which describes such arrays.
//
// The bytes move at once. Those of a load count as in flight until its mbarrier's phase has been
// observed, and the source of a store as in use until its group has been waited for.
#include "targets/gpu/sim/bulk_ops.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "targets/gpu/sim/async_access.h"
#include "targets/gpu/sim/floats.h"
#include "targets/gpu/sim/mbarrier.h"
#include "targets/gpu/sim/tensor_map.h"

namespace hlocc::sim {
namespace {

// The rows of a copy. Each address is whole: generic, and with its offset.
enum { kSharedAddress, kGlobalAddress, kMbarrierAddress, kSize, kFirstCoordinate = kSize };

constexpr int kMaxRowBytes = 256 * 8;

uint64_t AddressIn(const Warp& warp, const Instruction& instruction, int row, int lane) {
  return GetLane<uint64_t>(warp.row(instruction.rows[row]), lane);
}

void RequireAligned(const Warp& warp, int lane, std::string_view what, uint64_t address,
                    int alignment) {
  if (address % alignment == 0) return;
  Trap(Code::kMisalignedAddress, lane, "{} needs an alignment of {}, but is at {}", what, alignment,
       DescribePlace(RegionNear(warp, address), address));
}

// The shared end of one lane's copy, which moves rows of whole chunks.
class SharedEnd {
 public:
  SharedEnd(Warp& warp, const Instruction& instruction, int lane, int alignment)
      : warp_(warp), lane_(lane), address_(AddressIn(warp, instruction, kSharedAddress, lane)) {
    const Region region = RegionNear(warp, address_);
    if (region.space != Space::kShared) {
      Trap(Code::kIllegalAddress, lane, "a bulk copy's tile is in no shared variable");
    }
    RequireAligned(warp, lane, "a bulk copy's tile", address_, alignment);
    if (instruction.rows[kMbarrierAddress] != kNoRow) {
      barrier_ = &MbarrierAt(warp, instruction.rows[kMbarrierAddress], lane);
      return;
    }
    warp.block->time.Tick();
    warp.bulk_store_lanes |= kLaneBits[lane];
    reader_.emplace(*warp.block, region, BulkStoresOf(warp), "bulk store", ViewOf(warp), lane);
  }

  bool loads() const { return barrier_ != nullptr; }

  // To `bytes` for a store, and from them for a load.
  void Move(uint32_t offset, uint8_t* bytes, uint32_t size, uint32_t swizzle) {
    for (uint32_t at = 0; at < size; at += kChunk) {
      const uint64_t address = Swizzled(address_ + offset + at, swizzle);
      if (reader_) {
        std::memcpy(bytes + at, reader_->Read(address), kChunk);
      } else {
        BulkAccess(warp_, lane_, address, kChunk)
            .Write(bytes + at, CopyStamp(*warp_.block, *barrier_));
      }
    }
    moved_ += size;
  }

  void Finish() {
    if (loads()) CompleteBytes(warp_, *barrier_, moved_, lane_);
  }

 private:
  Warp& warp_;
  const int lane_;
  const uint64_t address_;
  Mbarrier* barrier_ = nullptr;
  std::optional<AsyncReader> reader_;
  int64_t moved_ = 0;
};

void MoveGlobal(Warp& warp, int lane, bool loads, uint64_t address, uint8_t* bytes, uint32_t size) {
  if (size == 0) return;
  if (address < kGlobalWindow) {
    Trap(Code::kIllegalAddress, lane, "a bulk copy's address {:#x} is not in global memory",
         address);
  }
  BulkAccess access(warp, lane, address, size);
  loads ? access.Read(bytes) : access.Write(bytes, access.stamp());
}

void RunLinearCopy(Warp& warp, const Instruction& instruction, Mask mask) {
  for (int lane : LanesOf{mask}) {
    const uint64_t address = AddressIn(warp, instruction, kGlobalAddress, lane);
    const uint32_t size = warp.row(instruction.rows[kSize])[lane];
    if (size % kChunk != 0)
      Trap(Code::kLaunchFailed, lane, "a bulk copy cannot move {} bytes", size);
    RequireAligned(warp, lane, "a bulk copy", address, kChunk);
    SharedEnd tile(warp, instruction, lane, kChunk);
    for (uint32_t at = 0; at < size; at += kMaxRowBytes) {
      uint8_t bytes[kMaxRowBytes];
      const uint32_t count = std::min<uint32_t>(size - at, kMaxRowBytes);
      if (!tile.loads()) tile.Move(at, bytes, count, kChunk);
      MoveGlobal(warp, lane, tile.loads(), address + at, bytes, count);
      if (tile.loads()) tile.Move(at, bytes, count, kChunk);
    }
    tile.Finish();
  }
}

// The copy engine caches tensor maps, so one in global memory may be stale without its fences.
TensorMap ReadTensorMap(Warp& warp, int lane, uint64_t address, int rank) {
  RequireAligned(warp, lane, "a tensor map", address, 64);
  TensorMap map;
  BulkAccess access(warp, lane, address, sizeof map);
  const Stamp written = access.Peek(reinterpret_cast<uint8_t*>(&map));
  Block& block = *warp.block;
  if (access.space() == Space::kShared || access.space() == Space::kLocal) {
    Trap(Code::kIllegalAddress, lane,
         "a tensor map must be a parameter, a constant or in global memory");
  }
  if (written >= block.time.block_start && written >= block.tensor_map_release) {
    Trap(Code::kLaunchFailed, lane,
         "a tensor map is used with no tensormap.cp_fenceproxy or release fence after its last "
         "write");
  }
  if (access.space() == Space::kGlobal && written >= warp.clock[block.Agent(address)]) {
    Trap(Code::kLaunchFailed, lane,
         "a tensor map in global memory is used before a fence.proxy.tensormap acquires it");
  }
  if (const std::string flaw = map.Flaw(); !flaw.empty()) {
    Trap(Code::kLaunchFailed, lane, "invalid tensor map: {}", flaw);
  }
  if (map.last_axis + 1 != rank) {
    Trap(Code::kLaunchFailed, lane, "the copy has {} axes, and its tensor map {}", rank,
         map.last_axis + 1);
  }
  return map;
}

// What a load does to the elements that it has read.
void ConvertLoaded(TensorMap::Element element, uint8_t* bytes, uint32_t size) {
  if (element < TensorMap::kTf32) return;
  for (uint32_t at = 0; at < size; at += 4) {
    float value;
    std::memcpy(&value, bytes + at, 4);
    const uint32_t bits = Narrowed(value, {Type::kTf32, 32}, kNearestEven);
    std::memcpy(bytes + at, &bits, 4);
  }
}

void CopyBox(Warp& warp, const Instruction& instruction, int lane) {
  const int rank = instruction.variant;
  const TensorMap map =
      ReadTensorMap(warp, lane, AddressIn(warp, instruction, kGlobalAddress, lane), rank);
  SharedEnd tile(warp, instruction, lane, 128);
  int64_t corner[TensorMap::kMaxRank] = {}, counts[TensorMap::kMaxRank] = {}, rows = 1;
  for (int axis = 0; axis < rank; ++axis) {
    corner[axis] = GetLane<int32_t>(warp.row(instruction.rows[kFirstCoordinate + axis]), lane);
    if (corner[axis] < 0 && !tile.loads()) {
      Trap(Code::kLaunchFailed, lane, "a bulk store cannot start at {} on axis {}", corner[axis],
           axis);
    }
    if (axis > 0) rows *= counts[axis] = (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
  }
  // Within a row, in bytes: where it starts in the array, and its part that is in bounds.
  const int64_t size = map.ElementSize(), row_size = map.box[0] * size, start = corner[0] * size;
  const int64_t begin = std::clamp<int64_t>(-start, 0, row_size);
  const int64_t end = std::clamp<int64_t>(map.sizes[0] * size - start, begin, row_size);
  if (start % kChunk != 0) {
    Trap(Code::kMisalignedAddress, lane,
         "a box starts {} bytes into a row, and not a multiple of 16", start);
  }
  const uint32_t swizzle = kChunk << map.swizzle, pitch = std::max<uint32_t>(row_size, swizzle);
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t address = map.address + start + begin;
    bool inside = true;
    for (int64_t axis = 1, rest = row; axis < rank; rest /= counts[axis++]) {
      const int64_t index = corner[axis] + rest % counts[axis] * map.steps[axis];
      inside &= index >= 0 && index < map.sizes[axis];
      address += index * map.strides[axis - 1];
    }
    const uint32_t count = inside ? end - begin : 0;
    uint8_t bytes[kMaxRowBytes];
    if (!tile.loads()) {
      tile.Move(row * pitch, bytes, row_size, swizzle);
      // A card stores whole chunks, and so up to 15 bytes past the end of a row.
      MoveGlobal(warp, lane, /*loads=*/false, address, bytes, (count + kChunk - 1) & -kChunk);
      continue;
    }
    // Each half of the NaN is 0x7FF7, whatever the type.
    for (int at = 0; at < row_size; ++at) bytes[at] = map.fills_with_nan * (at % 2 ? 0x7F : 0xF7);
    MoveGlobal(warp, lane, /*loads=*/true, address, bytes + begin, count);
    ConvertLoaded(map.element, bytes + begin, count);
    tile.Move(row * pitch, bytes, row_size, swizzle);
  }
  tile.Finish();
}

void RunTensorCopy(Warp& warp, const Instruction& instruction, Mask mask) {
  for (int lane : LanesOf{mask}) CopyBox(warp, instruction, lane);
}

// The lanes of a warp that store share one queue.
void RunCommit(Warp& warp, const Instruction&, Mask mask) {
  if (mask & warp.bulk_store_lanes) warp.bulk_stores.Commit(warp.block->time.Tick());
}

void RunWait(Warp& warp, const Instruction& instruction, Mask mask) {
  if (!(mask & warp.bulk_store_lanes)) return;
  warp.clock.Advance(warp.block->Agent(BulkStoresOf(warp)),
                     warp.bulk_stores.Wait(instruction.variant));
}

// Emits the generic address of operand `index`, which is in `space`.
Row WholeAddress(Decoder& d, int index, Space space, Operand::Kind kind = Operand::kAddress) {
  Access access = {.space = space};
  const Row base = DecodeAddressIn(d, index, access, kind);
  const Row result = d.Temporary(), offset = d.Constant(access.offset);
  const Row window = d.Constant(WindowOf(access.space));
  if (access.wide_address) {
    return d.MapOneByOne(
        result, [](uint64_t a, uint64_t b, uint64_t c) { return a + b + c; }, base, offset, window);
  }
  return d.MapOneByOne(
      result, [](uint32_t a, uint32_t b, uint64_t c) { return a + b + c; }, base, offset, window);
}

void RunReplace(Warp& warp, const Instruction& instruction, Mask mask) {
  RegionAccess::Values values;
  for (int lane : LanesOf{mask}) {
    const uint32_t* row = warp.row(instruction.rows[1]);
    const uint64_t value = instruction.access.size == 8 ? GetLane<uint64_t>(row, lane) : row[lane];
    std::memcpy(values[lane], &value, sizeof value);
  }
  ForEachRegion(warp, instruction.access, instruction.rows[0], mask, RegionAccess::kStore,
                [&](RegionAccess& part) { part.Write(values); });
}

// A store to one field.
void Replace(Decoder& d) {
  struct Field {
    std::string_view name;
    int offset, size, count;
  };
  static constexpr Field kFields[] = {
      {"global_address", offsetof(TensorMap, address), 8, 1},
      {"global_stride", offsetof(TensorMap, strides), 8, TensorMap::kMaxRank - 1},
      {"global_dim", offsetof(TensorMap, sizes), 4, TensorMap::kMaxRank},
      {"box_dim", offsetof(TensorMap, box), 4, TensorMap::kMaxRank},
      {"element_stride", offsetof(TensorMap, steps), 4, TensorMap::kMaxRank},
      {"rank", offsetof(TensorMap, last_axis), 4, 1},
      {"elemtype", offsetof(TensorMap, element), 4, 1},
      {"interleave_layout", offsetof(TensorMap, interleave), 4, 1},
      {"swizzle_mode", offsetof(TensorMap, swizzle), 4, 1},
      {"fill_mode", offsetof(TensorMap, fills_with_nan), 4, 1},
  };
  d.RequireSpecificArchitecture(90);
  const Field* field = std::find_if(std::begin(kFields), std::end(kFields),
                                    [&](const Field& other) { return d.Take(other.name); });
  d.Require(field != std::end(kFields) && d.Take("tile") && d.Take("b1024"));
  const Type type = d.TakeType();
  d.Require(type == Type{Type::kBits, 8 * field->size});
  const bool indexed = field->count > 1;
  const int64_t axis = indexed ? d.Immediate(1) : 0;
  if (axis < 0 || axis >= field->count) Reject("a tensor map has no {} {}", field->name, axis);
  Access access = {.size = static_cast<uint8_t>(field->size)};
  const Row address = DecodeAddress(d, 0, access);
  access.offset += field->offset + axis * field->size;
  d.Emit(RunReplace, {address, d.Source(1 + indexed, type)}).access = access;
}

void RunRelease(Warp& warp, const Instruction&, Mask) {
  warp.block->tensor_map_release = warp.block->time.Tick();
}

void RunAcquire(Warp& warp, const Instruction& instruction, Mask mask) {
  for (int lane : LanesOf{mask}) {
    warp.clock.Advance(warp.block->Agent(AddressIn(warp, instruction, 0, lane)),
                       warp.block->time.Tick());
  }
}

// The warp copies one map from shared to global memory, and releases it.
void RunPublish(Warp& warp, const Instruction& instruction, Mask mask) {
  const int lane = std::countr_zero(mask);
  const uint64_t from = AddressIn(warp, instruction, kSharedAddress, lane);
  const uint64_t to = AddressIn(warp, instruction, kGlobalAddress, lane);
  for (uint64_t address : {from, to}) RequireAligned(warp, lane, "a tensor map", address, 128);
  uint8_t bytes[sizeof(TensorMap)];
  warp.after_writes.Record(mask, mask == warp.live, warp.block->time.Tick());
  BulkAccess(warp, lane, from, sizeof bytes).Read(bytes);
  MoveGlobal(warp, lane, /*loads=*/false, to, bytes, sizeof bytes);
  warp.after_writes.Record(mask, mask == warp.live, warp.block->time.Tick());
  RunRelease(warp, instruction, mask);
}

void TakeScope(Decoder& d) { d.Require(d.TakeOneOf({"cta", "cluster", "gpu", "sys"}) >= 0); }

void DecodeTensorMap(Decoder& d) {
  if (d.Take("replace")) return Replace(d);
  d.RequireArchitecture(90);
  d.Require(d.Take("cp_fenceproxy") && d.TakeSpace() == Space::kGlobal &&
            d.TakeSpace() == Space::kShared && d.Take("tensormap::generic") && d.Take("release") &&
            d.Take("sync") && d.Take("aligned") && d.Immediate(2) == sizeof(TensorMap));
  TakeScope(d);
  d.EmitForWarp([](Warp&, const Instruction&, Mask) {}, {}, d.Constant(kAllLanes));
  d.Emit(RunPublish, {WholeAddress(d, 1, Space::kShared), WholeAddress(d, 0, Space::kGlobal)});
}

}  // namespace

void DecodeBulkCopy(Decoder& d) {
  d.RequireArchitecture(90);
  d.function().traits.waits = true;
  if (d.Take("commit_group")) {
    d.Emit(RunCommit);
    return;
  }
  if (d.Take("wait_group")) {
    d.Take("read");
    d.Emit(RunWait).variant = d.Immediate(0);
    return;
  }
  const int rank = d.Take("tensor") ? 1 + d.TakeOneOf({"1d", "2d", "3d", "4d", "5d"}) : -1;
  d.Require(rank != 0);
  if (rank > 0) d.Take("tile");
  if (d.Take("prefetch")) {
    d.Require(d.Take("L2") && d.TakeSpace() == Space::kGlobal);
    if (rank < 0) d.Source(1, kB32);
    d.operand(0);
    return TakeCacheHints(d, rank < 0 ? 2 : 1);
  }
  const Space to = d.TakeSpace(), from = d.TakeSpace();
  const bool loads = to == Space::kShared;
  d.Require(loads ? from == Space::kGlobal && d.Take("mbarrier::complete_tx::bytes")
                  : to == Space::kGlobal && from == Space::kShared && d.Take("bulk_group"));
  const int global = loads ? 1 : 0;
  int next = 2;
  Instruction copy;
  copy.rows[kSharedAddress] = WholeAddress(d, 1 - global, Space::kShared);
  if (rank < 0) {
    copy.rows[kGlobalAddress] = WholeAddress(d, global, Space::kGlobal);
    copy.rows[kSize] = d.Source(next++, kB32);
  } else {
    copy.rows[kGlobalAddress] = WholeAddress(d, global, Space::kGeneric, Operand::kTensor);
    const std::vector<Operand>& corner = d.operand(global).elements[1].elements;
    if (corner.size() != rank) Reject("the copy needs {} coordinates", rank);
    for (int axis = 0; axis < rank; ++axis)
      copy.rows[kFirstCoordinate + axis] = d.Source(corner[axis], kB32);
  }
  if (loads) copy.rows[kMbarrierAddress] = WholeAddress(d, next++, Space::kShared);
  TakeCacheHints(d, next);
  Instruction& instruction = d.Emit(rank < 0 ? RunLinearCopy : RunTensorCopy);
  instruction.rows = copy.rows;
  instruction.variant = rank;
}

void DecodeTensorMapFence(Decoder& d) {
  TakeScope(d);
  if (d.Take("release")) {
    d.Emit(RunRelease);
    return;
  }
  d.Require(d.Take("acquire") && d.Immediate(1) == sizeof(TensorMap));
  d.Emit(RunAcquire, {WholeAddress(d, 0, Space::kGeneric)});
}

std::span<const Opcode> BulkOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"tensormap", DecodeTensorMap}};
  return kOpcodes;
}

}  // namespace hlocc::sim
