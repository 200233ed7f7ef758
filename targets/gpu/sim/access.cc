#include "targets/gpu/sim/access.h"

#include <algorithm>
#include <cstring>

#include "targets/gpu/sim/traffic.h"

namespace hlocc::sim {
namespace {

// An allocation or a variable.
struct Region {
  uint64_t address = 0, size = 0;
  uint8_t* data = nullptr;  // Null if there is none near the address.
  size_t lane_stride = 0;
  Buffer* buffer = nullptr;
  Space space = Space::kGeneric;
};

Region RegionNear(const Warp& warp, uint64_t address) {
  const Block& block = *warp.block;
  const uint64_t window = address >> kWindowBits << kWindowBits;
  Buffer* buffer = nullptr;
  if (window >= kGlobalWindow) {
    buffer = block.memory.Near(address);
  } else if (window == kSharedWindow) {
    const uint64_t index = (address - window) >> kSharedVariableBits;
    if (index < block.shared.size()) buffer = block.shared[index].get();
  } else if (window == kParamWindow) {
    return {window,
            block.parameters.size(),
            const_cast<uint8_t*>(block.parameters.data()),
            0,
            nullptr,
            Space::kParam};
  } else if (window == kLocalWindow) {
    const uint64_t index = (address - window) >> kLocalVariableBits;
    if (index >= block.program.local_variables.size()) return {};
    const LocalVariable variable = block.program.local_variables[index];
    if (variable.offset + variable.size > block.kernel.frame_size) return {};
    return {window + LocalAddress(index),
            static_cast<uint64_t>(variable.size),
            warp.frames + variable.offset,
            warp.frame_stride,
            nullptr,
            Space::kLocal};
  }
  if (buffer == nullptr) return {};
  return {buffer->address(), buffer->size(), buffer->data(), 0, buffer, buffer->space()};
}

std::string Describe(const Region& region) {
  if (region.space == Space::kParam) return Format("the {} bytes of parameters", region.size);
  if (region.space == Space::kLocal) return Format("a local variable of {} bytes", region.size);
  if (region.buffer->name().empty()) return Format("an allocation of {} bytes", region.size);
  return Format("{} ({} bytes{})", region.buffer->name(), region.size,
                region.space == Space::kShared ? ", shared" : "");
}

void CopyBytes(uint8_t* to, const uint8_t* from, int size) {
  if (size == 4) return std::memcpy(to, from, 4), void();
  if (size == 16) return std::memcpy(to, from, 16), void();
  std::memcpy(to, from, size);
}

}  // namespace

Row DecodeAddress(Decoder& d, int index, Access& access) {
  const Operand& address = d.operand(index);
  if (address.kind != Operand::kAddress) Reject("operand {} must be an address", index + 1);
  const Operand& base = address.elements[0];
  access.space = d.TakeSpace();
  access.offset = address.value;
  if (base.kind == Operand::kRegister) {
    access.wide_address = base.bits == 64;
    return d.Source(base, access.wide_address ? kB64 : kB32);
  }
  if (base.kind == Operand::kVariable) {
    // The parameters of calls are local variables.
    const bool of_call = access.space == Space::kParam && base.space == Space::kLocal;
    if (access.space == Space::kGeneric || of_call) access.space = base.space;
    if (access.space != base.space) Reject("the variable is in another state space");
  } else if (base.kind != Operand::kInteger) {
    Reject("operand {} must be an address", index + 1);
  }
  access.offset += static_cast<uint64_t>(base.value);
  return kZero;
}

void TakeCacheHints(Decoder& d, int policy_index) {
  d.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.TakeOneOf({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
               "L1::no_allocate"});
  d.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  if (d.Take("L2::cache_hint")) d.Source(policy_index, kB64);
}

bool TakeMemoryOrder(Decoder& d) {
  if (d.Take("weak")) return false;
  const int order = d.TakeOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel"});
  d.TakeOneOf({"cta", "cluster", "gpu", "sys"});
  if (order >= 3) EmitFence(d);
  return order >= 0;
}

void EmitFence(Decoder& d) {
  d.Emit([](Warp& warp, const Instruction&, Mask) {
    warp.block->time.fence = warp.block->time.Tick();
  });
}

WarpAccess::WarpAccess(Warp& warp, const Access& access, Row address, Mask mask, const char* verb,
                       const uint32_t* sizes)
    : warp_(warp),
      time_(warp.block->time),
      access_(access),
      verb_(verb),
      log_size_(std::countr_zero(access.size)),
      mask_(mask) {
  const uint32_t* base = warp.row(address);
  const uint64_t window = WindowOf(access.space), offset = access.offset;
  if (access.wide_address) {
    for (int lane = 0; lane < kLanes; ++lane) {
      addresses_[lane] = GetLane<uint64_t>(base, lane) + offset + window;
    }
  } else {
    for (int lane = 0; lane < kLanes; ++lane) {
      addresses_[lane] = static_cast<uint32_t>(base[lane] + offset) + window;
    }
  }
  Locate(sizes);
  Count();
}

void WarpAccess::Locate(const uint32_t* sizes) {
  partial_ = sizes != nullptr || access_.unused_bytes != 0;
  const uint32_t all_bytes = ~0u >> (32 - access_.size);
  const uint64_t extent = std::bit_width(all_bytes & ~access_.unused_bytes);
  Region region;
  Mask* lanes_of_space = nullptr;
  Mask of_parameters = 0;
  for (int lane : LanesOf{mask_}) {
    const uint64_t size = sizes ? sizes[lane] : extent;
    uint64_t offset = addresses_[lane] - region.address;
    if (offset >= region.size || offset + size > region.size) {
      region = RegionNear(warp_, addresses_[lane]);
      offset = addresses_[lane] - region.address;
      if (offset >= region.size || offset + size > region.size) {
        Refuse(Code::kIllegalAddress, lane, "out-of-bounds");
      }
      if (access_.space != Space::kGeneric && access_.space != region.space) {
        Refuse(Code::kIllegalAddress, lane, "wrong state space for the");
      }
      lanes_of_space = region.space == Space::kShared  ? &shared_
                       : region.space == Space::kLocal ? &local_
                       : region.buffer != nullptr      ? &global_
                                                       : &of_parameters;
    }
    if (addresses_[lane] & (access_.size - 1)) Refuse(Code::kMisalignedAddress, lane, "misaligned");
    *lanes_of_space |= kLaneBits[lane];
    data_[lane] = region.data + offset + lane * region.lane_stride;
    buffers_[lane] = region.buffer;
    if (partial_) unused_[lane] = access_.unused_bytes | (all_bytes & ~uint64_t{0} << size);
  }
}

void WarpAccess::Count() const {
  Counters& counters = warp_.block->counters;
  if (global_)
    CountGlobalAccess(addresses_, global_, access_.size, std::string_view(verb_) == "store",
                      warp_.block->cache, counters);
  if (shared_) CountSharedAccess(addresses_, shared_, access_.size, counters);
  counters.local_bytes += int64_t{std::popcount(local_)} * access_.size;
}

void WarpAccess::Refuse(Code code, int lane, std::string_view problem) const {
  const Region region = RegionNear(warp_, addresses_[lane]);
  const std::string place =
      region.space == Space::kGeneric
          ? Format("address {:#x}, which is in no allocation",
                   addresses_[lane] - WindowOf(access_.space))
          : Format("offset {} of {}", static_cast<int64_t>(addresses_[lane] - region.address),
                   Describe(region));
  Trap(code, lane, "{} {} of {} bytes at {}", problem, verb_, int{access_.size}, place);
}

void WarpAccess::Race(Stamp earlier, int lane, bool is_read) const {
  std::string other = warp_.block->ThreadName(earlier & kThreadBits);
  if (earlier & (kManyLanes | kManyWarps)) other = "other threads";
  if (earlier < time_.block_start) other += " of an earlier block";
  Refuse(Code::kLaunchFailed, lane,
         earlier & kInFlight
             ? Format("race: a cp.async by {} has not been waited for before the", other)
             : Format("race: nothing orders a {} by {} before the", is_read ? "read" : "write",
                      other));
}

bool WarpAccess::Initialized(const Cell& cell, int lane) const {
  return (cell.writer & ~kInFlight) >= (shared_ >> lane & 1 ? time_.block_start : kHostStamp);
}

// Whether an access that came earlier here must have done so on a card.
inline bool WarpAccess::Ordered(Stamp earlier, int lane, bool is_read) const {
  if (earlier < time_.published) return true;
  if ((earlier & ~kInFlight) < time_.block_start) return shared_ >> lane & 1;
  if (earlier < time_.barrier) return true;
  if (earlier < time_.partial_barrier && warp_.first_thread < time_.partial_threads &&
      (earlier & kThreadBits) < time_.partial_threads) {
    return true;
  }
  const uint64_t other = (earlier & kThreadBits) - warp_.first_thread;
  if (other >= kLanes || (earlier & (kManyWarps | kInFlight))) return false;
  if (other == lane && !(earlier & kManyLanes)) return true;
  return earlier < warp_.after_writes.Last(lane, other) ||
         (is_read && earlier < warp_.after_reads.Last(lane, other));
}

inline void WarpAccess::ReadPiece(Cell& cell, int lane, int shift) {
  if (!Initialized(cell, lane)) [[unlikely]] {
    // A compare-and-swap loop on a byte begins by reading the word around it.
    const bool part_of_word = warp_.block->kernel.traits.swaps && access_.size == 4 && shift < 2;
    if (!part_of_word) Refuse(Code::kLaunchFailed, lane, "uninitialized memory in the");
  } else if (access_.read_only && cell.writer >= time_.launch_start) [[unlikely]] {
    Refuse(Code::kLaunchFailed, lane, "this kernel writes what is read-only to the");
  } else if (!Ordered(cell.writer, lane, /*is_read=*/false)) [[unlikely]] {
    const bool meant = (cell.writer & kRepeated) || (access_.strong && (cell.writer & kStrong));
    if (!meant) Race(cell.writer, lane, /*is_read=*/false);
  }
  if (access_.strong) return;
  // One stamp stands for all readers: it must race with any write that one of them would.
  const Stamp earlier = cell.reader;
  if (Ordered(earlier, lane, /*is_read=*/true)) {
    cell.reader = StampOf(lane);
  } else if (earlier >= time_.block_start) {
    const bool this_warp = (earlier & kThreadBits) - warp_.first_thread < kLanes;
    cell.reader = StampOf(lane) | (this_warp ? (earlier & kManyWarps) | kManyLanes : kManyWarps);
  }
}

void WarpAccess::Read() {
  if (access_.strong) {
    time_.published = std::max(time_.published, time_.fence);
    ++warp_.block->idle_polls;
  }
  for (int lane : LanesOf{global_ | shared_}) {
    if (partial_ && unused_[lane] != 0) [[unlikely]] {
      for (int byte = 0; byte < access_.size; ++byte) {
        if (unused_[lane] >> byte & 1) continue;
        ReadPiece(*buffers_[lane]->PiecesAt(offset(lane) + byte, 0).cells, lane, 0);
      }
      continue;
    }
    const auto [cells, count, shift] = buffers_[lane]->PiecesAt(offset(lane), log_size_);
    for (int i = 0; i < count; ++i) ReadPiece(cells[i], lane, shift);
  }
}

void WarpAccess::CheckWritable(int lane) const {
  const bool writable =
      buffers_[lane] ? buffers_[lane]->space() != Space::kConst : local_ >> lane & 1;
  if (!writable) Refuse(Code::kIllegalAddress, lane, "read-only memory for the");
}

// Returns the flags for the new stamp.
inline Stamp WarpAccess::CheckWrite(const Cell& cell, int lane, bool same_value) const {
  Stamp flags = access_.strong ? kStrong : 0;
  if (!Ordered(cell.writer, lane, /*is_read=*/false) && !(cell.writer & flags)) {
    if (!same_value || (cell.writer & kInFlight)) Race(cell.writer, lane, /*is_read=*/false);
    flags |= kRepeated;
  }
  if (!Ordered(cell.reader, lane, /*is_read=*/true) && !(same_value && Initialized(cell, lane))) {
    Race(cell.reader, lane, /*is_read=*/true);
  }
  return flags;
}

void WarpAccess::Write(const Values& values, Stamp flags) {
  warp_.block->MemoryChanged();
  for (int lane : LanesOf{mask_}) {
    CheckWritable(lane);
    if (buffers_[lane] != nullptr) {
      const auto [cells, count, shift] = buffers_[lane]->PiecesAt(offset(lane), log_size_);
      for (int i = 0; i < count; ++i) {
        Cell& cell = cells[i];
        Stamp stamp = StampOf(lane) | flags;
        if (std::max(cell.writer, cell.reader) >= time_.published || access_.strong) {
          const bool quiet = Ordered(cell.writer, lane, false) && Ordered(cell.reader, lane, true);
          const int at = i << shift;
          stamp |= CheckWrite(
              cell, lane, !quiet && !std::memcmp(data_[lane] + at, values[lane] + at, 1 << shift));
        }
        cell.writer = stamp & kInFlight ? stamp & ~kRepeated : stamp;
      }
    }
    CopyBytes(data_[lane], values[lane], access_.size);
  }
}

void WarpAccess::Update(bool is_swap) {
  for (int lane : LanesOf{mask_ & ~(global_ | shared_)}) {
    Refuse(Code::kIllegalAddress, lane, "wrong state space for the");
  }
  Read();
  for (int lane : LanesOf{mask_}) {
    CheckWritable(lane);
    // A loop of swaps starts with a plain read, and does not mind if that is stale.
    if (is_swap) continue;
    const auto [cells, count, shift] = buffers_[lane]->PiecesAt(offset(lane), log_size_);
    for (int i = 0; i < count; ++i)
      cells[i].writer = StampOf(lane) | CheckWrite(cells[i], lane, false);
  }
}

}  // namespace hlocc::sim
