// An mbarrier is 8 bytes of shared memory that count arrivals, and bytes that copies bring. When
// both counts reach zero its phase completes, and whoever then waits for that learns what the
// arrivals released. Its state is kept beside the memory, whose history shows whether it is valid.
#include <algorithm>

#include "targets/gpu/sim/access.h"
#include "targets/gpu/sim/mbarrier.h"

namespace hlocc::sim {
namespace {

constexpr int64_t kMaxCount = (1 << 20) - 1;

enum Flags { kRelaxed = 1, kDrops = 2, kMustNotComplete = 4, kByParity = 8 };

Stamp& WriterOf(const RegionAccess& part, int lane) {
  if (part.region().space != Space::kShared) {
    Trap(Code::kIllegalAddress, lane, "an mbarrier must be in shared memory");
  }
  return part.region().buffer->PiecesAt(part.offset(lane), 3).cells->writer;
}

// Calls `visit(Mbarrier&, lane, address)` for each lane.
template <typename Visit>
void ForEachMbarrier(Warp& warp, const Access& access, Row address, Mask mask, Visit visit) {
  ForEachRegion(warp, access, address, mask, RegionAccess::kLoad, [&](RegionAccess& part) {
    Mbarrier* barriers[kLanes];
    for (int lane : LanesOf{part.lanes()}) {
      const uint64_t place = part.region().address + part.offset(lane);
      const auto found = warp.block->mbarriers.find(place);
      if (const Stamp writer = WriterOf(part, lane);
          found == warp.block->mbarriers.end() || found->second.initialized != writer) {
        Trap(Code::kLaunchFailed, lane, "there is no initialized mbarrier at {}",
             DescribePlace(part.region(), place));
      }
      barriers[lane] = &found->second;
    }
    part.Read();
    for (int lane : LanesOf{part.lanes()}) {
      visit(*barriers[lane], lane, part.region().address + part.offset(lane));
    }
  });
}

// Counts arrivals, and bytes: those that are expected, or less those that have come.
void Count(Block& block, Mbarrier& barrier, int64_t arrivals, int64_t bytes, int lane) {
  if (arrivals > barrier.pending) {
    Trap(Code::kLaunchFailed, lane, "{} arrivals at an mbarrier whose phase lacks only {}",
         arrivals, barrier.pending);
  }
  barrier.pending -= arrivals;
  barrier.pending_bytes += bytes;
  if (std::abs(barrier.pending_bytes) > kMaxCount) {
    Trap(Code::kLaunchFailed, lane, "an mbarrier cannot count {} bytes", barrier.pending_bytes);
  }
  block.MemoryChanged();
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  barrier.arrived.Advance(barrier.agent, block.time.Tick());
  barrier.completed = barrier.arrived;
  barrier.pending = barrier.count;
  ++barrier.phase;
}

// The end of a copy says nothing of its thread's other writes.
void ReleaseReads(const Warp& warp, Mbarrier& barrier) {
  Timeline& time = warp.block->time;
  barrier.arrived.Advance(warp.index(), Clock::kReads, time.any_barrier = time.Tick());
}

// Rows: the address and the count.
void RunInit(Warp& warp, const Instruction& instruction, Mask mask) {
  Block& block = *warp.block;
  auto init = [&](RegionAccess& part) {
    RegionAccess::Values opaque;
    std::memset(opaque, kPoison, sizeof opaque);
    part.Write(opaque);
    for (int lane : LanesOf{part.lanes()}) {
      const int64_t count = warp.row(instruction.rows[1])[lane];
      if (count < 1 || count > kMaxCount) {
        Trap(Code::kLaunchFailed, lane, "an mbarrier cannot count {} arrivals", count);
      }
      const uint64_t address = part.region().address + part.offset(lane);
      if (block.Agent(address) > kThreadBits) {
        Trap(Code::kLaunchFailed, lane, "the simulator cannot follow so many mbarriers");
      }
      block.mbarriers[address] = {WriterOf(part, lane), block.Agent(address), count, count};
    }
  };
  ForEachRegion(warp, instruction.access, instruction.rows[0], mask, RegionAccess::kStore, init);
  block.time.Tick();  // So that a later store has another stamp.
}

void RunInvalidate(Warp& warp, const Instruction& instruction, Mask mask) {
  ForEachMbarrier(warp, instruction.access, instruction.rows[0], mask,
                  [](Mbarrier& barrier, int, uint64_t) { barrier.initialized = kNever; });
}

// Rows: the address, the state, the arrivals and the bytes. `target` is the sign of those.
void RunArrive(Warp& warp, const Instruction& instruction, Mask mask) {
  const Mbarrier* released = nullptr;
  auto arrive = [&](Mbarrier& barrier, int lane, uint64_t) {
    const int64_t arrivals = warp.row(instruction.rows[2])[lane];
    const int64_t bytes = warp.row(instruction.rows[3])[lane];
    const uint64_t phase = barrier.phase;
    if (!(instruction.variant & kRelaxed) && std::exchange(released, &barrier) != &barrier) {
      warp.Release(barrier.arrived);
    }
    if (instruction.variant & kDrops) barrier.count -= arrivals;
    Count(*warp.block, barrier, arrivals, instruction.target * bytes, lane);
    if ((instruction.variant & kMustNotComplete) && barrier.phase != phase) {
      Trap(Code::kLaunchFailed, lane, "a .noComplete arrival completes its phase");
    }
    SetLane(warp.row(instruction.rows[1]), lane, phase);
  };
  ForEachMbarrier(warp, instruction.access, instruction.rows[0], mask, arrive);
}

// Rows: the address, the result, and the state or the parity. One that fails ends the warp's turn
// at its next branch.
void RunWait(Warp& warp, const Instruction& instruction, Mask mask) {
  const Mbarrier* last = nullptr;
  auto wait = [&](Mbarrier& barrier, int lane, uint64_t address) {
    const uint32_t phase = warp.row(instruction.rows[2])[lane];
    const uint32_t age = static_cast<uint32_t>(barrier.phase) - phase;
    if (!(instruction.variant & kByParity) && age > 1) {
      Trap(Code::kLaunchFailed, lane, "the state is not of the mbarrier's last two phases");
    }
    const bool complete = age & 1;
    SetLane(warp.row(instruction.rows[1]), lane, complete);
    if (complete) {
      if (instruction.variant & kRelaxed || std::exchange(last, &barrier) == &barrier) return;
      return warp.Acquire(barrier.completed);
    }
    if (lane != std::countr_zero(mask)) return;
    if ((warp.block->idle_polls += kPollsPerTurn) <= kMaxIdlePolls) return;
    Trap(Code::kLaunchTimeout, lane,
         "deadlock: phase {} of the mbarrier at {} lacks {} of its {} arrivals and {} bytes",
         barrier.phase, DescribePlace(RegionNear(warp, address), address), barrier.pending,
         barrier.count, barrier.pending_bytes);
  };
  ForEachMbarrier(warp, instruction.access, instruction.rows[0], mask, wait);
}

// Leaves each lane's `cp.async`s to the mbarrier. `variant` is how many arrivals that makes.
void RunCopyArrival(Warp& warp, const Instruction& instruction, Mask mask) {
  Block& block = *warp.block;
  Stamp stamps[kLanes];
  auto arrive = [&](Mbarrier& barrier, int lane, uint64_t) {
    stamps[lane] = CopyStamp(block, barrier);
    ReleaseReads(warp, barrier);
    std::erase_if(warp.tracked_copies,
                  [&](const TrackedCopies& copies) { return copies.agent == barrier.agent; });
    for (const TrackedCopies& earlier : warp.tracked_copies) {
      barrier.arrived.Advance(earlier.agent, earlier.time);
    }
    warp.tracked_copies.push_back({barrier.agent, block.time.now, warp.committed_groups[lane]});
    Count(block, barrier, instruction.variant, 0, lane);
  };
  ForEachMbarrier(warp, instruction.access, instruction.rows[0], mask, arrive);
  std::erase_if(warp.copies, [&](const Copy& copy) {
    if (!(mask >> copy.lane & 1)) return false;
    const Buffer::Pieces pieces = copy.buffer->PiecesAt(copy.offset, copy.log_size);
    for (Cell& cell : std::span(pieces.cells, pieces.count)) cell.writer = stamps[copy.lane];
    return true;
  });
}

// The address is operand `index`, and becomes the first row.
Instruction& EmitForMbarrier(Decoder& d, Handler run, int index, std::initializer_list<Row> rest) {
  Access access = {.size = 8};
  const Row address = DecodeAddress(d, index, access);
  d.Require(d.TakeType() == kB64 &&
            (access.space == Space::kShared || access.space == Space::kGeneric));
  Instruction& instruction = d.Emit(run, {address});
  std::copy(rest.begin(), rest.end(), instruction.rows.begin() + 1);
  instruction.access = access;
  d.function().traits.waits = true;
  return instruction;
}

// Takes the memory order, which can only be `usual` or relaxed, and the scope.
int TakeOrder(Decoder& d, std::string_view usual) {
  d.TakeOneOf({"cta", "cluster"});
  return d.TakeOneOf({usual, "relaxed"}) == 1 ? kRelaxed : 0;
}

void Arrive(Decoder& d, bool drops) {
  const bool expects = d.Take("expect_tx"), incomplete = d.Take("noComplete");
  const bool counted = !expects && (incomplete || d.operand_count() > 2);
  if (expects || (counted && !incomplete)) d.RequireArchitecture(90);
  Instruction& arrive =
      EmitForMbarrier(d, RunArrive, 1,
                      {d.Result(0, kB64), counted ? d.Source(2, kB32) : d.Constant(1),
                       expects ? d.Source(2, kB32) : kZero});
  arrive.target = 1;
  arrive.variant =
      TakeOrder(d, "release") | (drops ? kDrops : 0) | (incomplete ? kMustNotComplete : 0);
}

void Wait(Decoder& d, bool may_suspend) {
  if (may_suspend) d.RequireArchitecture(90);
  if (may_suspend && d.operand_count() > 3) d.Source(3, kB32);  // For how long.
  const bool by_parity = d.Take("parity");
  EmitForMbarrier(d, RunWait, 1, {d.Result(0, kPred), d.Source(2, by_parity ? kB32 : kB64)})
      .variant = TakeOrder(d, "acquire") | (by_parity ? kByParity : 0);
}

void DecodeMbarrier(Decoder& d) {
  d.RequireArchitecture(80);
  const std::string_view verb = d.TakeFirst();
  if (verb == "arrive" || verb == "arrive_drop") return Arrive(d, verb == "arrive_drop");
  if (verb == "test_wait" || verb == "try_wait") return Wait(d, verb == "try_wait");
  if (verb == "init") {
    EmitForMbarrier(d, RunInit, 0, {d.Source(1, kB32)});
  } else if (verb == "inval") {
    EmitForMbarrier(d, RunInvalidate, 0, {});
  } else {
    d.Require(verb == "expect_tx" || verb == "complete_tx");
    d.RequireArchitecture(90);
    TakeOrder(d, "relaxed");
    Instruction& count = EmitForMbarrier(d, RunArrive, 0, {kNoRow, kZero, d.Source(1, kB32)});
    count.target = verb == "expect_tx" ? 1 : -1;
    count.variant = kRelaxed;
  }
}

}  // namespace

Mbarrier& MbarrierAt(Warp& warp, Row address, int lane) {
  const Access access = {.size = 8};
  Mbarrier* found = nullptr;
  ForEachMbarrier(warp, access, address, kLaneBits[lane],
                  [&](Mbarrier& barrier, int, uint64_t) { found = &barrier; });
  return *found;
}

Stamp CopyStamp(const Block& block, const Mbarrier& barrier) {
  return kInFlight | block.time.now | kByAgent | barrier.agent;
}

void CompleteBytes(Warp& warp, Mbarrier& barrier, int64_t bytes, int lane) {
  ReleaseReads(warp, barrier);
  Count(*warp.block, barrier, 0, -bytes, lane);
}

void DecodeCopyArrival(Decoder& d) {
  d.Require(d.Take("arrive"));
  EmitForMbarrier(d, RunCopyArrival, 0, {}).variant = d.Take("noinc");
}

std::span<const Opcode> MbarrierOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"mbarrier", DecodeMbarrier}};
  return kOpcodes;
}

}  // namespace hlocc::sim
