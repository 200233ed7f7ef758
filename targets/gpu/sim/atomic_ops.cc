// `atom`, `red` and fences. The lanes of a warp make their updates in order.
#include <algorithm>
#include <cstring>

#include "targets/gpu/sim/access.h"
#include "targets/gpu/sim/bulk_ops.h"
#include "targets/gpu/sim/floats.h"

namespace hlocc::sim {
namespace {

// In the order of their names in Atomic().
enum Operation { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange, kSwap, kIncrement, kDecrement };

uint64_t AddFloats(Type type, uint64_t a, uint64_t b, bool in_shared) {
  if (type == kF64) {
    return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
  }
  if (type == kF32) {  // Only in global memory does this flush denormals.
    const float x = FloatOf(a), y = FloatOf(b);
    return BitsOf(Canonical(in_shared ? x + y : Flushed(Flushed(x) + Flushed(y))));
  }
  const auto widen = type.kind == Type::kBfloat ? Bf16ToFloat : F16ToFloat;
  uint64_t sum = 0;
  for (int at = 0; at < type.bits; at += 16) {
    sum |= Narrowed(widen(a >> at) + widen(b >> at), type.element(), kNearestEven) << at;
  }
  return sum;
}

uint64_t Updated(Operation operation, Type type, uint64_t old, uint64_t b, uint64_t c) {
  const uint64_t flip = type.is_signed() ? uint64_t{1} << (type.bits - 1) : 0;
  switch (operation) {
    case kAdd:
      return old + b;
    case kMin:
      return std::min(old ^ flip, b ^ flip) ^ flip;
    case kMax:
      return std::max(old ^ flip, b ^ flip) ^ flip;
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kExchange:
      return b;
    case kSwap:
      return old == b ? c : old;
    case kIncrement:
      return old >= b ? 0 : old + 1;
    case kDecrement:
      return old == 0 || old > b ? b : old - 1;
  }
  return old;
}

// Rows: the address, the result, and two operands. `target` is the kind of the type.
void RunAtomic(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto operation = static_cast<Operation>(instruction.variant);
  const int size = instruction.access.size;
  const Type type = {static_cast<Type::Kind>(instruction.target / 2), 8 * size,
                     instruction.target % 2 != 0};
  ++warp.block->counters.atomics;
  auto operand = [&](int index, int lane) -> uint64_t {
    const uint32_t* row = warp.row(instruction.rows[index]);
    return size == 8 ? GetLane<uint64_t>(row, lane) : row[lane] & ~0u >> (32 - type.bits);
  };
  auto update = [&](RegionAccess& part) {
    part.Update(operation == kSwap);
    for (int lane : LanesOf{part.lanes()}) {
      uint64_t old = 0;
      std::memcpy(&old, part.data(lane), size);
      const uint64_t value =
          type.is_float()
              ? AddFloats(type, old, operand(2, lane), part.region().space == Space::kShared)
              : Updated(operation, type, old, operand(2, lane), operand(3, lane));
      std::memcpy(part.data(lane), &value, size);
      if (value != old) warp.block->MemoryChanged();
      uint32_t* result = warp.row(instruction.rows[1]);
      size == 8 ? SetLane(result, lane, old) : SetLane<uint32_t>(result, lane, old);
    }
  };
  ForEachRegion(warp, instruction.access, instruction.rows[0], mask, RegionAccess::kUpdate, update);
}

void Atomic(Decoder& d) {
  const int first = d.name() == "atom";  // The operand that is the address.
  const int operation =
      d.TakeOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  const Type type = d.TakeType();
  d.Require(operation >= 0 && type.bits >= 16 && type.bits <= 64);
  if (type.is_float()) {
    d.Require(operation == kAdd && type.kind <= Type::kBfloat);
    d.Require(type.element().bits == 16 ? d.Take("noftz") : !type.paired);
    if (type.kind == Type::kBfloat) d.RequireArchitecture(90);
  } else {
    d.Require(!type.paired && (type.bits > 16 || operation == kSwap));
  }
  Access access = {.size = static_cast<uint8_t>(type.bits / 8), .strong = true};
  const Row address = DecodeAddress(d, first, access);
  TakeMemoryOrder(d);
  TakeCacheHints(d, first + 2);
  Instruction& atomic =
      d.Emit(RunAtomic, {address, first ? d.Result(0, type) : kNoRow, d.Source(first + 1, type),
                         operation == kSwap ? d.Source(first + 2, type) : kZero});
  atomic.access = access;
  atomic.variant = operation;
  atomic.target = 2 * type.kind + type.paired;
  d.function().traits.waits |= first;
  d.function().traits.swaps |= operation == kSwap;
}

// Shows to `wgmma` and bulk copies the ordinary stores that the warp knows of.
void RunAsyncProxyFence(Warp& warp, const Instruction&, Mask) {
  for (size_t other = 0; other < warp.block->warps.size(); ++other) {
    warp.clock.Advance(other, Clock::kFenced, warp.clock.Of(other, Clock::kAccesses));
  }
  warp.clock.Advance(warp.index(), Clock::kFenced, warp.block->time.Tick());
}

void ProxyFence(Decoder& d) {
  d.RequireArchitecture(90);
  if (d.Take("tensormap::generic")) return DecodeTensorMapFence(d);
  d.Require(d.Take("async"));
  if (d.TakeSpace() != Space::kGlobal) d.Emit(RunAsyncProxyFence);
}

void Fence(Decoder& d) {
  if (d.Take("proxy")) return ProxyFence(d);
  if (d.Take("mbarrier_init")) {  // It matters only to other blocks of a cluster.
    d.Require(d.Take("release") && d.Take("cluster"));
    return d.RequireArchitecture(90);
  }
  d.TakeOneOf({"sc", "acq_rel", "acquire", "release"});
  d.Require(d.TakeOneOf({"cta", "cluster", "gl", "gpu", "sys"}) >= 0);
  EmitFence(d);
}

}  // namespace

std::span<const Opcode> AtomicOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"atom", Atomic}, {"red", Atomic}, {"membar", Fence}, {"fence", Fence}};
  return kOpcodes;
}

}  // namespace hlocc::sim
