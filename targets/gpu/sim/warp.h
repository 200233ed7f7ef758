// The state of a running kernel, as instructions see it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "targets/gpu/sim/error.h"
#include "targets/gpu/sim/memory.h"
#include "targets/gpu/sim/ordering.h"
#include "targets/gpu/sim/program.h"
#include "targets/gpu/sim/simulator.h"
#include "targets/gpu/sim/traffic.h"

namespace hlocc::sim {

using Dim3 = std::array<uint32_t, 3>;

// `for (int lane : LanesOf(mask))`.
struct LanesOf {
  Mask rest;
  LanesOf begin() const { return *this; }
  LanesOf end() const { return {0}; }
  bool operator==(const LanesOf&) const = default;
  int operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
};

// Lanes that poll memory this often while nothing changes let the others have a turn.
inline constexpr int64_t kPollsPerTurn = 64;
// A block that polls this often while nothing changes is deadlocked.
inline constexpr int64_t kMaxIdlePolls = 1 << 22;

struct Mbarrier {
  Stamp initialized;       // The stamp that its bytes keep while it is one.
  int agent;               // Of the copies that it tracks.
  int64_t count, pending;  // Arrivals: of each phase, and those that this one still lacks.
  int64_t pending_bytes = 0;
  uint64_t phase = 0;
  Clock arrived, completed;  // What all arrivals have released, and those of complete phases.
};

// When an agent last read each 16 bytes of a shared variable.
struct AgentReads {
  int agent;
  const char* instruction;
  const Buffer* buffer;
  std::vector<Stamp> times;
};

// The block that is running. Blocks run one after another.
struct Block {
  const Program& program;
  const Function& kernel;
  DeviceMemory& memory;
  Counters& counters;
  std::span<const uint8_t> parameters;
  Dim3 shape;
  Dim3 index = {};
  std::vector<std::unique_ptr<Buffer>> shared;  // By variable; null if the kernel does not name it.
  Timeline time;
  GlobalTraffic traffic;   // Of the whole launch.
  int64_t idle_polls = 0;  // Strong reads since memory last changed.
  int64_t next_yield = kPollsPerTurn;
  int votes = 0;  // At a barrier: the threads whose predicate holds, and all that came.
  int voters = 0;
  std::vector<Warp*> warps;
  std::unordered_map<uint64_t, int> agents;
  std::unordered_map<uint64_t, Mbarrier> mbarriers;  // By generic address.
  std::vector<AgentReads> agent_reads;
  Stamp tensor_map_release = kNever;  // The last.

  // The index in a Clock of the agent that `key` names: an address, or a small number.
  int Agent(uint64_t key) {
    return agents.try_emplace(key, Clock::kEntriesPerWarp * warps.size() + agents.size())
        .first->second;
  }
  void MemoryChanged() { idle_polls = 0, next_yield = kPollsPerTurn; }
  std::string ThreadName(int thread) const;
};

// A `cp.async` that has not been waited for.
struct Copy {
  Buffer* buffer;
  uint32_t offset;
  uint8_t log_size;
  uint8_t lane;
  uint32_t group;
};

// The last `cp.async`s that a warp left to one mbarrier.
struct TrackedCopies {
  int agent;
  Stamp time;  // After them.
  uint32_t group;
};

// Work that is committed in groups, which complete in order.
class CommitQueue {
 public:
  void Commit(Stamp now) { open_.push_back(last_commit_ = now); }
  // Completes all but the last `count` groups, and returns completed().
  Stamp Wait(size_t count) {
    for (; open_.size() > count; open_.erase(open_.begin())) completed_ = open_.front();
    return completed_;
  }
  Stamp completed() const { return completed_; }  // What was issued before this is done.
  Stamp last_commit() const { return last_commit_; }

 private:
  std::vector<Stamp> open_;
  Stamp completed_ = kNever, last_commit_ = kNever;
};

// What `wgmma`s have to do with a register.
struct RegisterState {
  Stamp issued = kNever;  // The last that had it.
  bool is_sum = false;    // For that one. Otherwise it was part of A.
  bool touched = false;   // By another instruction since.
};

struct Warp {
  Block* block;
  uint32_t* registers;  // Row 0.
  uint8_t* frames;      // The origin of lane 0's.
  size_t frame_stride;
  int first_thread;
  Mask live = 0;  // Lanes that exist and have not exited.

  // Any warp-wide instruction orders the reads before it. Only `bar.warp.sync` orders writes.
  Meetings after_reads, after_writes;
  std::vector<Copy> copies;
  std::vector<TrackedCopies> tracked_copies;
  std::array<uint32_t, kLanes> committed_groups = {};
  Clock clock;
  CommitQueue products, bulk_stores;
  Mask bulk_store_lanes = 0;
  Stamp product_fence = kNever;
  std::vector<RegisterState> register_states;  // From the program's lowest row, if it has `wgmma`.

  int index() const { return first_thread / kLanes; }
  RegisterState& state(Row row) { return register_states[row - block->program.lowest_row]; }
  // The two halves of a synchronization. Both count for all lanes, whichever take part.
  void Release(Clock& to) const {
    to.Join(clock);
    to.Advance(index(), Clock::kAccesses, block->time.any_barrier = block->time.Tick());
  }
  void Acquire(const Clock& from) {
    clock.Join(from);
    clock.Advance(index(), Clock::kAccesses, block->time.any_barrier = block->time.Tick());
  }
  uint32_t* row(Row row) const { return registers + static_cast<ptrdiff_t>(row) * kLanes; }
  // The lanes in which a predicate holds.
  Mask Where(Row predicate) const;
};

inline constexpr std::array<Mask, kLanes> kLaneBits = [] {
  std::array<Mask, kLanes> bits;
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline Mask Warp::Where(Row predicate) const {
  const uint32_t* values = row(predicate);
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= values[lane] & kLaneBits[lane];
  return mask;
}

// Stops the launch. The scheduler adds the kernel, the block and the line.
struct Fault {
  Code code;
  int lane;
  std::string message;
};

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void Trap(Code code, int lane, std::string_view format,
                                                 Args... args) {
  throw Fault{code, lane, Format(format, args...)};
}

}  // namespace hlocc::sim
