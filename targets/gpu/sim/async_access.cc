#include "targets/gpu/sim/async_access.h"

#include <algorithm>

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

}  // namespace hlocc::sim
