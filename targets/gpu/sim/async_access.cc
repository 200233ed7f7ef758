#include "targets/gpu/sim/async_access.h"

#include <algorithm>
#include <cstring>

namespace hlocc::sim {

Clock ViewOf(const Warp& warp) {
  Clock view = warp.clock;
  view.Advance(warp.index(), Clock::kAccesses, warp.block->time.now + kTick);
  return view;
}

AsyncReader::AsyncReader(Block& block, const Region& region, uint64_t agent_key,
                         const char* instruction, Clock view, int lane)
    : block_(block),
      region_(region),
      instruction_(instruction),
      view_(std::move(view)),
      lane_(lane) {
  if (region.address % kChunk != 0) Refuse(Code::kMisalignedAddress, "misaligned", region.address);
  const int agent = block.Agent(agent_key);
  std::vector<AgentReads>& all = block.agent_reads;
  auto reads = std::find_if(all.begin(), all.end(), [&](const AgentReads& other) {
    return other.agent == agent && other.buffer == region.buffer;
  });
  if (reads == all.end()) {
    reads = all.insert(reads, {agent, instruction, region.buffer,
                               std::vector<Stamp>(region.size / kChunk + 1, kNever)});
  }
  times_ = reads->times.data();
}

void AsyncReader::CheckWriter(Stamp writer, uint64_t address) {
  const Stamp time = writer & ~kInFlight, thread = writer & kThreadBits;
  if (time < block_.time.block_start)
    Refuse(Code::kLaunchFailed, "uninitialized memory in the", address);
  const bool ordered = writer & kInFlight ? (writer & kByAgent) && time < view_[thread]
                                          : time < view_.Of(thread / kLanes, Clock::kAccesses);
  if (!ordered)
    Refuse(Code::kLaunchFailed, DescribeRace(block_, writer, /*is_read=*/false), address);
  // By the manual a `cp.async` needs the fence too, but Triton and CUTLASS do without.
  if (!(writer & (kInFlight | kCopied)) && time >= view_.Of(thread / kLanes, Clock::kFenced)) {
    // CUTLASS clears the end of a tile among its `cp.async`s, with no fence either.
    const uint8_t* bytes = region_.data + (address - region_.address);
    const bool copies = !block_.warps[thread / kLanes]->tracked_copies.empty();
    if (copies && std::count(bytes, bytes + kChunk, 0) == kChunk) return;
    Refuse(Code::kLaunchFailed,
           Format("no fence.proxy.async comes between a store by {} and the",
                  block_.ThreadName(thread)),
           address);
  }
  visible_ = writer;
}

void AsyncReader::Refuse(Code code, std::string_view problem, uint64_t address) const {
  Trap(code, lane_, "{} read by a {} at {}", problem, instruction_,
       DescribePlace(region_, address));
}

BulkAccess::BulkAccess(Warp& warp, int lane, uint64_t address, uint32_t size)
    : warp_(warp),
      lane_(lane),
      region_(RegionNear(warp, address)),
      offset_(address - region_.address),
      size_(size),
      log_piece_(std::countr_zero(size | offset_ | kChunk)),
      shared_(region_.space == Space::kShared) {
  if (offset_ >= region_.size || offset_ + size > region_.size) {
    Refuse(Code::kIllegalAddress, "out-of-bounds");
  }
}

template <typename Visit>
void BulkAccess::ForEachCell(Visit visit) {
  for (uint32_t at = 0; at < size_ && region_.buffer != nullptr; at += 1 << log_piece_) {
    const Buffer::Pieces pieces = region_.buffer->PiecesAt(offset_ + at, log_piece_);
    for (Cell& cell : std::span(pieces.cells, pieces.count)) visit(cell);
  }
}

Stamp BulkAccess::Peek(uint8_t* to) {
  const Block& block = *warp_.block;
  Stamp last = kNever;
  ForEachCell([&](Cell& cell) {
    if ((cell.writer & ~kInFlight) < (shared_ ? block.time.block_start : kHostStamp)) {
      Refuse(Code::kLaunchFailed, "uninitialized memory in the");
    }
    if (!Ordered(warp_, lane_, cell.writer, /*is_read=*/false, shared_)) {
      Refuse(Code::kLaunchFailed, DescribeRace(block, cell.writer, /*is_read=*/false));
    }
    RecordRead(warp_, lane_, cell, shared_);
    last = std::max(last, cell.writer);
  });
  std::memcpy(to, region_.data + offset_, size_);
  return last;
}

void BulkAccess::Read(uint8_t* to) {
  Peek(to);
  CountTraffic(/*is_store=*/false);
}

void BulkAccess::Write(const uint8_t* from, Stamp writer) {
  Block& block = *warp_.block;
  if (region_.space == Space::kConst) Refuse(Code::kIllegalAddress, "read-only memory for the");
  for (uint32_t at = 0; at < size_ && shared_; at += kChunk) {
    if (const char* reader = PendingReader(warp_, region_.buffer, offset_ + at)) {
      Refuse(Code::kLaunchFailed, Format("race: a {} may still read the bytes of the", reader));
    }
  }
  // In CUTLASS, all lanes of a warp store the same box.
  const bool repeats = !shared_ && std::equal(from, from + size_, region_.data + offset_);
  ForEachCell([&](Cell& cell) {
    for (const bool is_read : {false, true}) {
      const Stamp earlier = is_read ? cell.reader : cell.writer;
      if (repeats || Ordered(warp_, lane_, earlier, is_read, shared_)) continue;
      Refuse(Code::kLaunchFailed, DescribeRace(block, earlier, is_read));
    }
    cell.writer = writer;
  });
  std::memcpy(region_.data + offset_, from, size_);
  block.MemoryChanged();
  CountTraffic(/*is_store=*/true);
}

// As if warps moved the pieces.
void BulkAccess::CountTraffic(bool is_store) {
  Block& block = *warp_.block;
  for (uint32_t at = 0; at < size_ && !shared_;) {
    Offsets offsets = {};
    Mask lanes = 0;
    for (int lane = 0; lane < kLanes && at < size_; ++lane, at += 1 << log_piece_) {
      offsets[lane] = offset_ + at;
      lanes |= kLaneBits[lane];
    }
    block.traffic.Count(region_.address, offsets, lanes, 1 << log_piece_, is_store, block.counters);
  }
}

void BulkAccess::Refuse(Code code, std::string_view problem) const {
  Trap(code, lane_, "{} bulk copy of {} bytes at {}", problem, size_,
       DescribePlace(region_, region_.address + offset_));
}

}  // namespace hlocc::sim
