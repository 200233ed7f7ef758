#include "targets/gpu/sim/access.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace hlocc::sim {
namespace {

std::string Describe(const Region& region) {
  if (region.space == Space::kParam) return Format("the {} bytes of parameters", region.size);
  if (region.space == Space::kLocal) return Format("a local variable of {} bytes", region.size);
  if (region.buffer->name().empty()) return Format("an allocation of {} bytes", region.size);
  return Format("{} ({} bytes{})", region.buffer->name(), region.size,
                region.space == Space::kShared ? ", shared" : "");
}

// The usual sizes need no call.
void CopyBytes(uint8_t* to, const uint8_t* from, int size) {
  if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 16) {
    std::memcpy(to, from, 16);
  } else {
    std::memcpy(to, from, size);
  }
}

}  // namespace

Row DecodeAddress(Decoder& d, int index, Access& access) {
  access.space = d.TakeSpace();
  return DecodeAddressIn(d, index, access, Operand::kAddress);
}

Row DecodeAddressIn(Decoder& d, int index, Access& access, Operand::Kind kind) {
  const Operand& address = d.operand(index);
  if (address.kind != kind) Reject("operand {} must be an address", index + 1);
  const Operand& base = address.elements[0];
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
    return {Space::kParam, window, block.parameters.size(), nullptr,
            const_cast<uint8_t*>(block.parameters.data())};
  } else if (window == kLocalWindow) {
    const uint64_t index = (address - window) >> kLocalVariableBits;
    if (index >= block.program.local_variables.size()) return {};
    const LocalVariable variable = block.program.local_variables[index];
    if (variable.offset + variable.size > block.kernel.frame_size) return {};
    return {Space::kLocal, window + LocalAddress(index),  static_cast<uint64_t>(variable.size),
            nullptr,       warp.frames + variable.offset, warp.frame_stride};
  }
  if (buffer == nullptr) return {};
  return {buffer->space(), buffer->address(), buffer->size(), buffer, buffer->data()};
}

std::string DescribePlace(const Region& region, uint64_t address) {
  if (region.space == Space::kGeneric) {
    return Format("address {:#x}, which is in no allocation", address);
  }
  return Format("offset {} of {}", static_cast<int64_t>(address - region.address),
                Describe(region));
}

bool Ordered(const Warp& warp, int lane, Stamp earlier, bool is_read, bool in_shared) {
  const Timeline& time = warp.block->time;
  if (earlier < time.published) return true;
  if ((earlier & ~kInFlight) < time.block_start) return in_shared;
  if (earlier < time.barrier) return true;
  const Stamp thread = earlier & kThreadBits;
  if (earlier & kInFlight)
    return (earlier & kByAgent) && (earlier & ~kInFlight) < warp.clock[thread];
  const uint64_t other = thread - warp.first_thread;
  if (other < kLanes && !(earlier & kManyWarps)) {
    if (other == lane && !(earlier & kManyLanes)) return true;
    if (earlier < warp.after_writes.Last(lane, other)) return true;
    if (is_read && earlier < warp.after_reads.Last(lane, other)) return true;
  }
  return earlier < warp.clock.Of(thread / kLanes, Clock::kAccesses) ||
         (is_read && earlier < warp.clock.Of(thread / kLanes, Clock::kReads));
}

// One stamp stands for all readers: it must race with any write that one of them would.
void RecordRead(const Warp& warp, int lane, Cell& cell, bool in_shared) {
  const Stamp earlier = cell.reader, stamp = warp.block->time.now + warp.first_thread + lane;
  if (Ordered(warp, lane, earlier, /*is_read=*/true, in_shared)) {
    cell.reader = stamp;
  } else if (earlier >= warp.block->time.block_start) {
    const bool this_warp = (earlier & kThreadBits) - warp.first_thread < kLanes;
    cell.reader = stamp | (this_warp ? (earlier & kManyWarps) | kManyLanes : kManyWarps);
  }
}

std::string DescribeRace(const Block& block, Stamp earlier, bool is_read) {
  if (earlier & kByAgent) return "race: a copy's mbarrier phase has not been observed before the";
  std::string other = block.ThreadName(earlier & kThreadBits);
  if (earlier & (kManyLanes | kManyWarps)) other = "other threads";
  if (earlier < block.time.block_start) other += " of an earlier block";
  return earlier & kInFlight
             ? Format("race: a cp.async by {} has not been waited for before the", other)
             : Format("race: nothing orders a {} by {} before the", is_read ? "read" : "write",
                      other);
}

const char* PendingReader(const Warp& warp, const Buffer* buffer, uint32_t offset) {
  for (const AgentReads& reads : warp.block->agent_reads) {
    if (reads.buffer != buffer) continue;
    const Stamp time = reads.times[offset / 16];
    if (time != kNever && time >= warp.clock[reads.agent]) return reads.instruction;
  }
  return nullptr;
}

RegionAccess::RegionAccess(Warp& warp, const Access& access, Row address, Mask lanes, Kind kind,
                           const uint32_t* used)
    : warp_(warp),
      time_(warp.block->time),
      access_(access),
      base_(warp.row(address)),
      kind_(kind),
      used_(used),
      log_size_(std::countr_zero(access.size)),
      region_(RegionNear(warp, AddressOf(std::countr_zero(lanes)))),
      shared_(region_.space == Space::kShared) {
  Locate(lanes);
  Counters& counters = warp.block->counters;
  if (shared_) {
    CountSharedAccess(offsets_, lanes_, access.size, counters);
  } else if (region_.buffer != nullptr) {
    warp.block->traffic.Count(region_.address, offsets_, lanes_, access.size, kind == kStore,
                              counters);
  } else if (region_.space == Space::kLocal) {
    counters.local_bytes += int64_t{std::popcount(lanes_)} * access.size;
  }
}

// As a generic address.
uint64_t RegionAccess::AddressOf(int lane) const {
  return WindowOf(access_.space) + (access_.wide_address
                                        ? GetLane<uint64_t>(base_, lane) + access_.offset
                                        : static_cast<uint32_t>(base_[lane] + access_.offset));
}

void RegionAccess::Locate(Mask lanes) {
  // In words, since a region is smaller than 4 GiB: the upper one must cancel.
  const uint64_t bias = WindowOf(access_.space) + access_.offset - region_.address;
  const uint32_t bias_low = bias, bias_high = bias >> 32, wide = access_.wide_address ? ~0u : 0;
  const uint32_t last = region_.size - access_.size, misaligned = access_.size - 1;
  const uint32_t start = region_.address;
  const uint32_t* high = access_.wide_address ? base_ + kLanes : base_;
  Mask doubtful = region_.size < access_.size ? kAllLanes : 0;
  Offsets offsets;
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t offset = offsets[lane] = base_[lane] + bias_low;
    const uint32_t upper = (high[lane] + bias_high + (offset < bias_low)) & wide;
    const bool good = (offset <= last) & ((upper | ((start + offset) & misaligned)) == 0);
    doubtful |= good ? 0 : kLaneBits[lane];
  }
  offsets_ = offsets;

  lanes_ = lanes;
  const int first = std::countr_zero(lanes);
  for (int lane : LanesOf{lanes & doubtful}) {
    const uint64_t offset = AddressOf(lane) - region_.address;
    const uint64_t size = used_ ? std::bit_width(used_[lane]) : access_.size;
    if (offset >= region_.size || offset + size > region_.size) {
      if (lane == first) Refuse(Code::kIllegalAddress, lane, "out-of-bounds");
      lanes_ &= ~kLaneBits[lane];
    } else if (AddressOf(lane) & misaligned) {
      Refuse(Code::kMisalignedAddress, lane, "misaligned");
    }
  }
  if (access_.space != Space::kGeneric && access_.space != region_.space) {
    Refuse(Code::kIllegalAddress, first, "wrong state space for the");
  }
}

void RegionAccess::Refuse(Code code, int lane, std::string_view problem) const {
  static constexpr const char* kVerbs[] = {"load", "store", "atomic update"};
  const uint64_t address = AddressOf(lane);
  const std::string place = DescribePlace(
      region_, region_.space == Space::kGeneric ? address - WindowOf(access_.space) : address);
  Trap(code, lane, "{} {} of {} bytes at {}", problem, kVerbs[kind_], int{access_.size}, place);
}

void RegionAccess::Race(Stamp earlier, int lane, bool is_read) const {
  Refuse(Code::kLaunchFailed, lane, DescribeRace(*warp_.block, earlier, is_read));
}

bool RegionAccess::Initialized(const Cell& cell) const {
  return (cell.writer & ~kInFlight) >= (shared_ ? time_.block_start : kHostStamp);
}

void RegionAccess::ReadPiece(Cell& cell, int lane, int shift) {
  if (!Initialized(cell)) {
    // A compare-and-swap loop on a byte begins by reading the word around it.
    const bool part_of_word = warp_.block->kernel.traits.swaps && access_.size == 4 && shift < 2;
    if (!part_of_word) Refuse(Code::kLaunchFailed, lane, "uninitialized memory in the");
  } else if (access_.read_only && cell.writer >= time_.launch_start) {
    Refuse(Code::kLaunchFailed, lane, "this kernel writes what is read-only to the");
  } else if (!Ordered(cell.writer, lane, /*is_read=*/false)) {
    const bool meant = (cell.writer & kRepeated) || (access_.strong && (cell.writer & kStrong));
    if (!meant) Race(cell.writer, lane, /*is_read=*/false);
  }
  if (access_.strong) return;
  RecordRead(warp_, lane, cell, shared_);
}

void RegionAccess::Read() {
  Buffer* const buffer = region_.buffer;
  if (buffer == nullptr) return;
  if (access_.strong) {
    time_.published = std::max(time_.published, time_.fence);
    ++warp_.block->idle_polls;
  }
  Mask whole = lanes_;
  for (int lane : LanesOf{used_ ? lanes_ : 0}) {
    if (std::popcount(used_[lane]) == access_.size) continue;
    whole &= ~kLaneBits[lane];
    for (int byte : LanesOf{used_[lane]}) {
      ReadPiece(*buffer->PiecesAt(offsets_[lane] + byte, 0).cells, lane, 0);
    }
  }

  // Most reads are of what was written long ago. These are the cases of ReadPiece() for those.
  const Stamp settled = Settled(), barrier = time_.any_barrier, block_start = time_.block_start;
  const Stamp oldest = shared_ ? block_start : kHostStamp;
  const Stamp span =
      access_.strong ? 0 : (access_.read_only ? time_.launch_start : settled) - oldest;
  const Stamp first_stamp = StampOf(0), first_thread = warp_.first_thread;
  const int log_size = log_size_;
  for (int lane : LanesOf{whole}) {
    const auto [cells, count, shift] = buffer->PiecesAt(offsets_[lane], log_size);
    for (Cell& cell : std::span(cells, count)) {
      const Stamp reader = cell.reader;
      if (cell.writer - oldest < span) [[likely]] {
        if (reader < settled) {
          cell.reader = first_stamp + lane;
          continue;
        }
        if (reader < block_start || (reader >= barrier && (reader & kManyWarps))) continue;
        if (reader >= barrier && (reader & kThreadBits) - first_thread >= kLanes) {
          cell.reader = reader | kManyWarps;
          continue;
        }
        if ((reader & ~kManyLanes) - first_stamp < lane) {
          cell.reader = reader | kManyLanes;
          continue;
        }
      }
      ReadPiece(cell, lane, shift);
    }
  }
}

void RegionAccess::CheckWritable() const {
  for (int lane : LanesOf{shared_ && !warp_.block->agent_reads.empty() ? lanes_ : 0}) {
    if (const char* reader = PendingReader(warp_, region_.buffer, offsets_[lane])) {
      Refuse(Code::kLaunchFailed, lane,
             Format("race: a {} may still read the bytes of the", reader));
    }
  }
  if (region_.space != Space::kConst && region_.space != Space::kParam) return;
  Refuse(Code::kIllegalAddress, std::countr_zero(lanes_), "read-only memory for the");
}

// Returns the flags for the new stamp.
Stamp RegionAccess::CheckWrite(const Cell& cell, int lane, bool same_value) const {
  Stamp flags = access_.strong ? kStrong : 0;
  if (!Ordered(cell.writer, lane, /*is_read=*/false) && !(cell.writer & flags)) {
    if (!same_value || (cell.writer & kInFlight)) Race(cell.writer, lane, /*is_read=*/false);
    flags |= kRepeated;
  }
  if (!Ordered(cell.reader, lane, /*is_read=*/true) && !(same_value && Initialized(cell))) {
    Race(cell.reader, lane, /*is_read=*/true);
  }
  return flags;
}

void RegionAccess::Write(const Values& values, Stamp flags) {
  CheckWritable();
  Buffer* const buffer = region_.buffer;
  if (buffer != nullptr) warp_.block->MemoryChanged();
  const Stamp settled = access_.strong ? kNever : Settled(), first_stamp = StampOf(0) | flags;
  const int log_size = log_size_;
  for (int lane : LanesOf{lanes_}) {
    uint8_t* bytes = data(lane);
    const auto [cells, count, shift] =
        buffer ? buffer->PiecesAt(offsets_[lane], log_size) : Buffer::Pieces{};
    for (int i = 0; i < count; ++i) {
      Stamp stamp = first_stamp + lane;
      if (std::max(cells[i].writer, cells[i].reader) >= settled) {
        const int at = i << shift;
        const bool same =
            std::equal(bytes + at, bytes + at + (1 << shift), values[lane] + at, std::equal_to());
        stamp |= CheckWrite(cells[i], lane, same && !(flags & kInFlight));
      }
      cells[i].writer = stamp;
    }
    CopyBytes(bytes, values[lane], 1 << log_size);
  }
}

void RegionAccess::Update(bool is_swap) {
  CheckWritable();
  if (region_.buffer == nullptr) {
    Refuse(Code::kIllegalAddress, std::countr_zero(lanes_), "wrong state space for the");
  }
  Read();
  // A loop of swaps starts with a plain read, and does not mind if that is stale.
  for (int lane : LanesOf{is_swap ? 0 : lanes_}) {
    const Buffer::Pieces pieces = region_.buffer->PiecesAt(offsets_[lane], log_size_);
    for (Cell& cell : std::span(pieces.cells, pieces.count)) {
      cell.writer = StampOf(lane) | CheckWrite(cell, lane, /*same_value=*/false);
    }
  }
}

}  // namespace hlocc::sim
