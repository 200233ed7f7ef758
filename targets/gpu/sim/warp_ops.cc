// Instructions by which the lanes of a warp exchange values. The scheduler has gathered the lanes.
#include <algorithm>

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {
namespace {

enum Direction { kUp, kDown, kButterfly, kIndex };

// Rows: the value and whether its lane was in range; the source, the lane and the range.
template <Direction kDirection>
void RunShuffle(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint32_t* source = warp.row(instruction.rows[2]);
  const uint32_t* lanes = warp.row(instruction.rows[3]);
  const uint32_t* ranges = warp.row(instruction.rows[4]);
  const uint32_t* members = warp.row(instruction.members);
  uint32_t from[kLanes], in_range[kLanes], values[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    const int b = lanes[lane] & 31, segment = ranges[lane] >> 8 & 31;
    const int bound = (lane & segment) | (ranges[lane] & 31 & ~segment);
    const int other = kDirection == kUp          ? lane - b
                      : kDirection == kDown      ? lane + b
                      : kDirection == kButterfly ? lane ^ b
                                                 : (lane & segment) | (b & ~segment);
    const bool valid = kDirection == kUp ? other >= bound : other <= bound;
    in_range[lane] = valid ? ~0u : 0;
    from[lane] = valid ? other : lane;
  }
  Mask absent = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = source[from[lane]];
    absent |= (~(mask & members[lane]) >> from[lane] & 1) << lane;
  }
  for (int lane : LanesOf{absent & mask}) {
    Trap(Code::kLaunchFailed, lane, "shuffle from lane {}, which is absent", from[lane]);
  }
  SetRow(warp.row(instruction.rows[0]), values, mask);
  SetRow(warp.row(instruction.rows[1]), in_range, mask);
}

void Shuffle(Decoder& d) {
  static constexpr Handler kHandlers[] = {RunShuffle<kUp>, RunShuffle<kDown>,
                                          RunShuffle<kButterfly>, RunShuffle<kIndex>};
  const int direction = d.TakeOneOf({"up", "down", "bfly", "idx"});
  d.Require(d.Take("sync") && direction >= 0 && d.TakeType() == kB32);
  const auto [value, in_range] = d.ResultPair(0, kB32);
  d.EmitForWarp(kHandlers[direction],
                {value, in_range, d.Source(1, kB32), d.Source(2, kB32), d.Source(3, kB32)},
                d.Source(4, kB32));
}

// Sets rows[0] to `f(lane, team)`, where the team is the lanes that it names and that are here.
template <typename F>
void ForEachMember(Warp& warp, const Instruction& instruction, Mask mask, F f) {
  uint32_t values[kLanes] = {};
  for (int lane : LanesOf{mask}) values[lane] = f(lane, warp.row(instruction.members)[lane] & mask);
  SetRow(warp.row(instruction.rows[0]), values, mask);
}

void RunVote(Warp& warp, const Instruction& instruction, Mask mask) {
  const Mask ayes = warp.Where(instruction.rows[1]) ^ -instruction.target;
  ForEachMember(warp, instruction, mask, [&](int, Mask team) {
    const Mask all = -((ayes & team) == team), any = -((ayes & team) != 0);
    const Mask results[] = {ayes & team, all, any, all | ~any};
    return results[instruction.variant];
  });
}

void Vote(Decoder& d) {
  const int kind = d.TakeOneOf({"ballot", "all", "any", "uni"});
  const Type type = d.TakeType();
  d.Require(d.Take("sync") && kind >= 0 && type == (kind == 0 ? kB32 : kPred));
  Operand predicate = d.operand(1);
  const bool negated = std::exchange(predicate.negated, false);
  Instruction& vote =
      d.EmitForWarp(RunVote, {d.Result(0, type), d.Source(predicate, kPred)}, d.Source(2, kB32));
  vote.variant = kind;
  vote.target = negated;
}

// Rows: the result, and the two words of the value. `variant` says whether all must match.
void RunMatch(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint32_t *low = warp.row(instruction.rows[1]), *high = warp.row(instruction.rows[2]);
  ForEachMember(warp, instruction, mask, [&](int lane, Mask team) {
    Mask equal = 0;
    for (int other : LanesOf{team}) {
      if (low[other] == low[lane] && high[other] == high[lane]) equal |= kLaneBits[other];
    }
    return instruction.variant && equal != team ? 0 : equal;
  });
}

void Match(Decoder& d) {
  const int all = d.TakeOneOf({"any", "all"});
  const Type type = d.TakeType();
  d.Require(d.Take("sync") && all >= 0 && (type == kB32 || type == kB64));
  const auto [result, matched] = d.ResultPair(0, kB32);
  const Row value = d.Source(1, type);
  d.EmitForWarp(RunMatch, {result, value, type == kB64 ? value + 1 : kZero}, d.Source(2, kB32))
      .variant = all;
  if (matched != kNoRow) d.Map(matched, [](uint32_t a) { return a != 0; }, result);
}

// `target` flips the sign bit, which makes a signed comparison of an unsigned one.
void RunReduction(Warp& warp, const Instruction& instruction, Mask mask) {
  const uint32_t* values = warp.row(instruction.rows[1]);
  const uint32_t flip = instruction.target;
  Mask last_team = 0;
  uint32_t a = 0;
  ForEachMember(warp, instruction, mask, [&](int, Mask team) {
    if (std::exchange(last_team, team) == team) return a;
    a = values[std::countr_zero(team)];
    for (int other : LanesOf{team & (team - 1)}) {
      const uint32_t b = values[other];
      const bool less = (a ^ flip) < (b ^ flip);
      const uint32_t results[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
      a = results[instruction.variant];
    }
    return a;
  });
}

void Reduce(Decoder& d) {
  const int kind = d.TakeOneOf({"add", "min", "max", "and", "or", "xor"});
  const Type type = d.TakeType();
  d.Require(d.Take("sync") && kind >= 0 && type.is_integer() && type.element().bits == 32);
  d.RequireArchitecture(80);
  Instruction& reduce =
      d.EmitForWarp(RunReduction, {d.Result(0, type), d.Source(1, type)}, d.Source(2, kB32));
  reduce.variant = kind;
  reduce.target = type.is_signed() ? INT32_MIN : 0;
}

// Rows: the lane that is chosen, which is the first, and whether this is that lane.
void RunElect(Warp& warp, const Instruction& instruction, Mask mask) {
  for (int lane : LanesOf{mask}) {
    const int leader = std::countr_zero(warp.row(instruction.members)[lane] & mask);
    SetLane(warp.row(instruction.rows[0]), lane, leader);
    SetLane(warp.row(instruction.rows[1]), lane, leader == lane);
  }
}

void Elect(Decoder& d) {
  d.Require(d.Take("sync") && d.operand(0).kind == Operand::kPair);
  d.RequireArchitecture(90);
  const auto [leader, is_leader] = d.ResultPair(0, kB32);
  d.EmitForWarp(RunElect, {leader, is_leader}, d.Source(1, kB32));
}

void ActiveMask(Decoder& d) {
  d.Require(d.TakeType() == kB32);
  auto run = [](Warp& warp, const Instruction& instruction, Mask mask) {
    for (int lane : LanesOf{mask}) warp.row(instruction.rows[0])[lane] = mask;
  };
  d.Emit(run, {d.Result(0, kB32)});
}

}  // namespace

std::span<const Opcode> WarpOpcodes() {
  static constexpr Opcode kOpcodes[] = {{"shfl", Shuffle}, {"vote", Vote},
                                        {"match", Match},  {"redux", Reduce},
                                        {"elect", Elect},  {"activemask", ActiveMask}};
  return kOpcodes;
}

}  // namespace hlocc::sim
