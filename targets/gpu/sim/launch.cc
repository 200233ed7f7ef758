// The scheduler. Blocks run in turn, and so do the warps of a block, each until it must wait.
//
// The lanes of a warp form groups, one for each instruction that some lane is at. The group that is
// furthest behind runs, and groups that meet merge (see linker.h). That only decides how soon lanes
// rejoin. What a kernel computes rests, as on a card, on the instructions that name their lanes: a
// group waits at one of those until the others have come.
#include "targets/gpu/sim/launch.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstring>
#include <memory>

#include "targets/gpu/sim/register_watch.h"

namespace hlocc::sim {
namespace {

struct Group {
  enum State : uint8_t { kReady, kYielded, kAtWarpSync, kAtWarpGroup, kAtBarrier };
  int32_t pc;
  Mask lanes;
  State state;
};

Dim3 Unflatten(uint32_t index, const Dim3& shape) {
  return {index % shape[0], index / shape[0] % shape[1], index / shape[0] / shape[1]};
}

std::string_view LineOf(std::string_view text, int line) {
  while (--line > 0) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find('\n'));
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

class WarpRunner {
 public:
  explicit WarpRunner(Warp warp)
      : warp_(std::move(warp)), code_(warp_.block->program.code.data()) {}

  Warp& warp() { return warp_; }
  std::span<Group> groups() { return groups_; }

  void Start(Mask lanes) {
    warp_.live = lanes;
    warp_.copies.clear();
    warp_.tracked_copies.clear();
    warp_.clock.Clear();
    warp_.products = warp_.bulk_stores = {};
    warp_.bulk_store_lanes = 0;
    warp_.product_fence = kNever;
    std::fill(warp_.register_states.begin(), warp_.register_states.end(), RegisterState{});
    groups_.assign(1, {warp_.block->kernel.entry, lanes, Group::kReady});
  }

  // Runs until no lane is ready. Returns whether some only yielded, and so want another turn.
  bool Run() {
    try {
      for (auto group = FirstReady(); group != groups_.end(); group = FirstReady()) {
        const Group taken = *group;
        groups_.erase(group);
        RunGroup(taken.pc, taken.lanes);
      }
    } catch (const Fault& fault) {
      Report(fault, current_ - code_);
    }
    return Wake(Group::kYielded);
  }

  // Whether it has lanes left, and all of them are in this state.
  bool AllAre(Group::State state) const {
    return !groups_.empty() && std::all_of(groups_.begin(), groups_.end(), [&](const Group& group) {
      return group.state == state;
    });
  }

  // The number of the barrier at which a group waits, and how many threads that is for.
  std::pair<uint32_t, uint32_t> BarrierOf(const Group& group) const {
    const int lane = std::countr_zero(group.lanes);
    const uint32_t id = warp_.row(code_[group.pc].rows[2])[lane];
    const uint32_t threads = warp_.row(code_[group.pc].rows[3])[lane];
    if (id >= kBarriers) Report(group, Format("there is no barrier {}", id));
    if (threads % kLanes != 0) Report(group, "a barrier is for whole warps");
    return {id, threads};
  }

  // All of its warp group has come to the instruction at which this warp waits.
  void PassWarpGroup() {
    Group& group = groups_[0];
    try {
      if (warp_.index() % kGroupWarps == 0) code_[group.pc].run(warp_, code_[group.pc], kAllLanes);
    } catch (const Fault& fault) {
      Report(fault, group.pc);
    }
    ++group.pc;
    group.state = Group::kReady;
  }

  // Enough threads have come to the barriers at which this warp's groups wait.
  void PassBarrier() {
    for (Group& group : groups_) {
      const Instruction& barrier = code_[group.pc++];
      if (barrier.run != nullptr) barrier.run(warp_, barrier, group.lanes);
      group.state = Group::kReady;
    }
  }

  // Nothing in the block can run, so such lanes would wait for ever.
  void CheckNoneWaitsForLanes() const {
    for (const Group& group : groups_) {
      if (group.state == Group::kAtWarpGroup) {
        Report(group, "divergent warp group: not all of its 128 threads come");
      }
      if (group.state != Group::kAtWarpSync) continue;
      const Mask members = warp_.row(code_[group.pc].members)[std::countr_zero(group.lanes)];
      Report(group, Format("divergent warp: lanes {:#010x} of the member mask never come",
                           members & warp_.live & ~group.lanes));
    }
  }

  [[noreturn]] void Report(const Group& group, std::string message) const {
    Report({Code::kLaunchFailed, std::countr_zero(group.lanes), std::move(message)}, group.pc);
  }

 private:
  [[noreturn]] void Report(const Fault& fault, int pc) const {
    const Block& block = *warp_.block;
    Fail(fault.code, "{}\n  in kernel {}, block ({}, {}, {}), {}\n  at line {} of the PTX: {}",
         fault.message, std::string_view(block.kernel.name), block.index[0], block.index[1],
         block.index[2], block.ThreadName(warp_.first_thread + fault.lane), code_[pc].line,
         LineOf(block.program.text, code_[pc].line));
  }

  std::vector<Group>::iterator FirstReady() {
    return std::find_if(groups_.begin(), groups_.end(),
                        [](const Group& group) { return group.state == Group::kReady; });
  }

  bool Wake(Group::State state) {
    bool any = false;
    for (Group& group : groups_) {
      if (group.state != state) continue;
      group.state = Group::kReady;
      any = true;
    }
    return any;
  }

  // Keeps the groups in the order of the code.
  void Park(int32_t pc, Mask lanes, Group::State state = Group::kReady) {
    if (lanes == 0) return;
    auto place = groups_.begin();
    while (place != groups_.end() && place->pc < pc) ++place;
    if (place == groups_.end() || place->pc != pc) {
      groups_.insert(place, {pc, lanes, state});
    } else {
      *place = {pc, place->lanes | lanes, Group::kReady};  // Together they may get further.
    }
  }

  // Runs `lanes` from `pc` until they part, wait, or catch up with another group.
  void RunGroup(int32_t pc, Mask lanes) {
    const auto ahead = FirstReady();
    const int32_t limit = ahead == groups_.end() ? INT32_MAX : ahead->pc;
    Block& block = *warp_.block;
    Mask mask = lanes;
    while (pc < limit) {
      const Instruction& instruction = code_[pc];
      current_ = &instruction;
      block.counters.instructions += instruction.first;
      if (instruction.first) mask = lanes;
      if (instruction.guard != kNoRow) {
        mask = lanes & (warp_.Where(instruction.guard) ^ -Mask{instruction.guard_negated});
      }
      if (instruction.register_use >= 0 && mask != 0) [[unlikely]] {
        CheckRegisters(warp_, block.program.register_uses[instruction.register_use], mask);
      }
      if (instruction.flow == Flow::kNext) [[likely]] {
        if (mask != 0) instruction.run(warp_, instruction, mask);
        ++pc;
        continue;
      }
      if (instruction.flow == Flow::kBranch) {
        if (instruction.guard == kNoRow) mask = lanes;
        if (mask != 0 && mask != lanes) {
          Park(pc + 1, lanes & ~mask);
          return Park(instruction.target, mask);
        }
        pc = mask == 0 ? pc + 1 : instruction.target;
        if (block.idle_polls >= block.next_yield && mask != 0) return Yield(pc, lanes);
        mask = lanes;
      } else if (mask == 0) {
        pc = NextStatement(pc);
      } else if (instruction.flow == Flow::kWarpSync && AllHaveCome(instruction, mask)) {
        instruction.run(warp_, instruction, mask);
        ++pc;
      } else {
        if (mask != lanes) Park(NextStatement(pc), lanes & ~mask);
        return Leave(instruction, pc, mask);
      }
    }
    Park(pc, lanes);
  }

  int32_t NextStatement(int32_t pc) const {
    do {
      ++pc;
    } while (!code_[pc].first && code_[pc].flow == Flow::kNext);
    return pc;
  }

  void Yield(int32_t pc, Mask lanes) {
    const int64_t polls = warp_.block->idle_polls;
    if (polls > kMaxIdlePolls) {
      Trap(Code::kLaunchTimeout, std::countr_zero(lanes),
           "deadlock: the block polls memory that none of its threads changes");
    }
    warp_.block->next_yield = polls + kPollsPerTurn;
    Park(pc, lanes, Group::kYielded);
  }

  // Checks the member masks of a warp-wide instruction, which may split the warp into teams.
  bool AllHaveCome(const Instruction& instruction, Mask mask) {
    const uint32_t* members = warp_.row(instruction.members);
    Mask any = 0, all = kAllLanes;
    for (int lane = 0; lane < kLanes; ++lane) {
      any |= mask & kLaneBits[lane] ? members[lane] : 0;
      all &= mask & kLaneBits[lane] ? members[lane] : kAllLanes;
    }
    if (any != all || (mask & ~all) != 0) {
      for (int lane : LanesOf{mask}) {
        if (members[lane] >> lane & 1) continue;
        Trap(Code::kLaunchFailed, lane, "lane {} is not in its own member mask {:#010x}", lane,
             members[lane]);
      }
    }
    if ((any & warp_.live & ~mask) != 0) return false;
    warp_.after_reads.Record(mask, mask == warp_.live, warp_.block->time.Tick());
    return true;
  }

  void Leave(const Instruction& instruction, int32_t pc, Mask mask) {
    uint32_t* way_back = warp_.row(instruction.rows[0]);
    switch (instruction.flow) {
      case Flow::kCall:
        for (int lane : LanesOf{mask}) way_back[lane] = pc + 1;
        return Park(instruction.target, mask);
      case Flow::kReturn:
        for (int lane : LanesOf{mask}) Park(way_back[lane], kLaneBits[lane]);
        return;
      case Flow::kExit:
        warp_.live &= ~mask;
        Wake(Group::kAtWarpSync);
        return;
      case Flow::kWarpSync:
        warp_.block->counters.instructions -= instruction.first;  // It will be tried again.
        return Park(pc, mask, Group::kAtWarpSync);
      case Flow::kWarpGroup:
        return Park(pc, mask, Group::kAtWarpGroup);
      default:
        return Park(pc, mask, Group::kAtBarrier);
    }
  }

  Warp warp_;
  const Instruction* code_;
  const Instruction* current_ = nullptr;
  std::vector<Group> groups_;
};

// A kernel sees IEEE arithmetic, whatever its caller has set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

// One of a block's numbered barriers.
struct Barrier {
  uint32_t threads = 0;  // How many it is for; 0 for the whole block.
  uint32_t arrived = 0;  // Those that have come and gone on.
  Clock clock;

  void Reset() {
    threads = arrived = 0;
    clock.Clear();
  }
};

class GridRunner {
 public:
  GridRunner(const Program& program, const Function& kernel, const Launch& launch,
             DeviceMemory& memory, Counters& counters)
      : launch_(launch),
        block_{program, kernel, memory, counters, launch.parameters, launch.block},
        threads_(launch.block[0] * launch.block[1] * launch.block[2]) {
    block_.time.now = memory.clock;
    block_.time.launch_start = block_.time.published = block_.time.Tick();
    AllocateSharedMemory();
    AllocateWarps();
    for (int thread = 0; thread < threads_; ++thread) {
      const Dim3 index = Unflatten(thread, launch.block);
      for (int axis = 0; axis < 3; ++axis) thread_ids_[axis][thread] = index[axis];
    }
  }
  ~GridRunner() { block_.memory.clock = block_.time.Tick(); }

  void Run() {
    auto& [x, y, z] = block_.index;
    for (z = 0; z < launch_.grid[2]; ++z) {
      for (y = 0; y < launch_.grid[1]; ++y) {
        for (x = 0; x < launch_.grid[0]; ++x) RunBlock();
      }
    }
  }

 private:
  void AllocateSharedMemory() {
    for (int index : block_.kernel.shared_variables) {
      const SharedVariable& variable = block_.program.shared_variables[index];
      block_.shared.resize(index + 1);
      block_.shared[index] =
          std::make_unique<Buffer>(variable.name, Space::kShared, kSharedWindow + variable.address,
                                   variable.size < 0 ? launch_.dynamic_shared_size : variable.size);
    }
  }

  // Warps that never wait for each other take turns in one set of registers, which stays in cache.
  void AllocateWarps() {
    const Program& program = block_.program;
    const Function& kernel = block_.kernel;
    const size_t count = kernel.traits.waits ? (threads_ + kLanes - 1) / kLanes : 1;
    const size_t rows = kernel.end_row - program.lowest_row;
    const size_t frame = kernel.frame_size - program.lowest_frame_offset;
    // One row more, to start at the start of a cache line.
    registers_.assign((count * rows + 1) * kLanes, kPoison * 0x01010101u);
    uint32_t* first = registers_.data() + -reinterpret_cast<uintptr_t>(registers_.data()) % 64 / 4;
    frames_.assign(count * kLanes * frame, kPoison);
    const uint64_t nanoseconds =
        std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
    for (size_t i = 0; i < count; ++i) {
      const Warp warp = {
          .block = &block_,
          .registers = first + (i * rows - program.lowest_row) * kLanes,
          .frames = frames_.data() + i * kLanes * frame - program.lowest_frame_offset,
          .frame_stride = frame};
      auto fill = [&](Row row, uint32_t value) { std::fill_n(warp.row(row), kLanes, value); };
      for (const auto& [row, value] : kernel.constants) fill(row, value);
      fill(kZero, 0);
      fill(kZero + 1, 0);
      fill(kDynamicSharedSize, launch_.dynamic_shared_size);
      fill(kGlobalTimer, static_cast<uint32_t>(nanoseconds));
      fill(kGlobalTimer + 1, static_cast<uint32_t>(nanoseconds >> 32));
      for (int axis = 0; axis < 3; ++axis) {
        fill(kNtid + axis, launch_.block[axis]);
        fill(kNctaid + axis, launch_.grid[axis]);
      }
      for (int lane = 0; lane < kLanes; ++lane) warp.row(kLaneId)[lane] = lane;
      warps_.emplace_back(warp);
    }
    for (WarpRunner& runner : warps_) {
      block_.warps.push_back(&runner.warp());
      if (!program.group_products.empty()) runner.warp().register_states.resize(rows);
    }
  }

  void StartWarp(WarpRunner& runner, int first_thread) {
    Warp& warp = runner.warp();
    warp.first_thread = first_thread;
    for (int axis = 0; axis < 3; ++axis) {
      std::copy_n(&thread_ids_[axis][first_thread], kLanes, warp.row(kTid + axis));
      std::fill_n(warp.row(kCtaid + axis), kLanes, block_.index[axis]);
    }
    std::fill_n(warp.row(kWarpId), kLanes, first_thread / kLanes);
    runner.Start(kAllLanes >> std::max(0, first_thread + kLanes - threads_));
  }

  void RunBlock() {
    Timeline& time = block_.time;
    time.block_start = time.barrier = time.any_barrier = time.Tick();
    block_.MemoryChanged();
    block_.agents.clear();
    block_.mbarriers.clear();
    block_.agent_reads.clear();
    for (Barrier& barrier : barriers_) barrier.Reset();
    for (int thread = 0; thread < threads_;) {
      for (WarpRunner& warp : warps_) StartWarp(warp, std::exchange(thread, thread + kLanes));
      for (;;) {
        bool again = false;
        Mask running = 0;
        for (size_t i = 0; i < warps_.size(); ++i) {
          again |= warps_[i].Run();
          if (!warps_[i].groups().empty()) running |= kLaneBits[i];
        }
        if (running == 0) break;
        again |= PassWarpGroups();
        again |= PassBarriers(running);
        if (!again) ReportStandstill(running);
      }
    }
  }

  // These two return whether any warp can go on.
  bool PassWarpGroups() {
    bool any = false;
    for (size_t first = 0; first + kGroupWarps <= warps_.size(); first += kGroupWarps) {
      const std::span<WarpRunner> team(&warps_[first], kGroupWarps);
      auto has_come = [&](WarpRunner& warp) {
        return warp.AllAre(Group::kAtWarpGroup) && warp.groups()[0].lanes == kAllLanes &&
               warp.groups()[0].pc == team[0].groups()[0].pc;
      };
      if (!std::all_of(team.begin(), team.end(), has_come)) continue;
      for (WarpRunner& warp : team) warp.PassWarpGroup();
      any = true;
    }
    return any;
  }

  bool PassBarriers(Mask running) {
    bool any = false;
    // A warp counts as being where its first group is. CheckArrivals() looks at the rest.
    std::array<Mask, kBarriers> warps_at = {};
    for (int index : LanesOf{running}) {
      WarpRunner& warp = warps_[index];
      if (!warp.AllAre(Group::kAtBarrier)) continue;
      const Group first = warp.groups()[0];
      const auto [id, threads] = warp.BarrierOf(first);
      Barrier& barrier = barriers_[id];
      if (barrier.arrived != 0 && barrier.threads != threads) {
        warp.Report(first, Format("divergent barrier: other threads say that it is for {}",
                                  barrier.threads));
      }
      barrier.threads = threads;
      if (block_.program.code[first.pc].flow == Flow::kBarrier) {
        warps_at[id] |= kLaneBits[index];
        continue;
      }
      barrier.arrived += kLanes;
      warp.warp().Release(barrier.clock);
      warp.PassBarrier();
      any = true;
    }
    for (int id = 0; id < kBarriers; ++id) {
      Barrier& barrier = barriers_[id];
      const Mask team = warps_at[id];
      const uint32_t come = barrier.arrived + kLanes * std::popcount(team);
      if (barrier.threads == 0 ? team != running : come < barrier.threads) continue;
      if (team != 0) CheckArrivals(team);
      for (int warp : LanesOf{team}) warps_[warp].warp().Release(barrier.clock);
      for (int warp : LanesOf{team}) warps_[warp].warp().Acquire(barrier.clock);
      if (barrier.threads == 0 || std::popcount(team) == warps_.size()) {
        block_.time.barrier = block_.time.now;
      }
      for (int warp : LanesOf{team}) warps_[warp].PassBarrier();
      barrier.Reset();
      any |= team != 0;
    }
    return any;
  }

  // No thread can go on, so those that have not exited would wait for ever.
  [[noreturn]] void ReportStandstill(Mask running) {
    for (WarpRunner& warp : warps_) warp.CheckNoneWaitsForLanes();
    CheckArrivals(running);
    WarpRunner& first = warps_[std::countr_zero(running)];
    first.Report(first.groups()[0], "divergent barrier: its other threads never come");
  }

  // Faults unless these warps are all at one barrier, and are all that it waits for.
  void CheckArrivals(Mask team) {
    const Instruction* code = block_.program.code.data();
    WarpRunner& first_warp = warps_[std::countr_zero(team)];
    const Group first = first_warp.groups()[0];
    const Instruction& there = code[first.pc];
    const auto [id, threads] = first_warp.BarrierOf(first);
    block_.votes = block_.voters = 0;
    for (int index : LanesOf{team}) {
      WarpRunner& warp = warps_[index];
      // With a count, warps that have different jobs may meet from different places.
      const int32_t aligned_pc = threads == 0 ? first.pc : warp.groups()[0].pc;
      for (const Group& group : warp.groups()) {
        const Instruction& here = code[group.pc];
        if (warp.BarrierOf(group) != std::pair(id, threads) ||
            (group.pc != aligned_pc && (here.aligned || code[aligned_pc].aligned))) {
          warp.Report(group,
                      Format("divergent barrier: other threads wait at line {}", there.line));
        }
        block_.voters += std::popcount(group.lanes);
        if (here.run != nullptr) {
          block_.votes += std::popcount(group.lanes & warp.warp().Where(here.rows[1]));
        }
      }
    }
    const uint32_t come = barriers_[id].arrived + kLanes * std::popcount(team);
    if (threads != 0 && come != threads) {
      first_warp.Report(
          first, Format("divergent barrier: it is for {} threads, and {} come", threads, come));
    }
    if (threads == 0 && there.aligned && block_.voters != threads_) {
      first_warp.Report(first,
                        Format("divergent barrier: {} of the block's {} threads exited without it",
                               threads_ - block_.voters, threads_));
    }
  }

  const Launch& launch_;
  Block block_;
  int threads_;
  uint32_t thread_ids_[3][1024] = {};
  std::vector<uint32_t> registers_;
  std::vector<uint8_t> frames_;
  std::vector<WarpRunner> warps_;
  std::array<Barrier, kBarriers> barriers_;
};

}  // namespace

std::string Block::ThreadName(int thread) const {
  const Dim3 at = Unflatten(thread, shape);
  return Format("thread ({}, {}, {})", at[0], at[1], at[2]);
}

void RunKernel(const Program& program, const Function& kernel, const Launch& launch,
               DeviceMemory& memory, Counters& counters) {
  const DefaultFloatEnvironment environment;
  ++counters.launches;
  GridRunner(program, kernel, launch, memory, counters).Run();
}

}  // namespace hlocc::sim
