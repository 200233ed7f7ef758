// Counter-based random numbers: Threefry-2x32-20 and Philox-4x32-10, from Salmon et al., "Parallel
// random numbers: as easy as 1, 2, 3". Words fill an array in the order that XLA gives them.
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "lib/eval/ops.h"
#include "lib/eval/scalar.h"
#include "lib/eval/strided.h"
#include "lib/ir/op_forms.h"

namespace hlocc::eval {
namespace {

uint32_t Low(uint64_t x) { return static_cast<uint32_t>(x); }
uint32_t High(uint64_t x) { return static_cast<uint32_t>(x >> 32); }
uint64_t Join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

uint64_t Threefry(uint64_t key, uint64_t counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[] = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1BD11BDA};
  uint32_t x = Low(counter) + keys[0];
  uint32_t y = High(counter) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    x += y;
    y = std::rotl(y, kRotations[(round - 1) % 8]) ^ x;
    if (round % 4 != 0) continue;
    x += keys[round / 4 % 3];
    y += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return Join(x, y);
}

std::array<uint64_t, 2> Philox(uint64_t key, __uint128_t counter) {
  std::array<uint64_t, 2> x = {static_cast<uint64_t>(counter),
                               static_cast<uint64_t>(counter >> 64)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * Low(x[0]);
    const uint64_t second = uint64_t{0xCD9E8D57} * Low(x[1]);
    x = {Join(High(second) ^ High(x[0]) ^ (Low(key) + round * 0x9E3779B9), Low(second)),
         Join(High(first) ^ High(x[1]) ^ (High(key) + round * 0xBB67AE85), Low(first))};
  }
  return x;
}

// Each of these fills `bits` and returns how many counts it used. Narrow types take a whole word.
int64_t FillWithThreefry(uint64_t key, uint64_t counter, Literal& bits) {
  const int64_t count = bits.shape().element_count();
  if (BitWidth(bits.type()) == 64 || bits.shape().rank() == 0) {
    for (int64_t i = 0; i < count; ++i) bits.SetBits(i, Threefry(key, counter + i));
    return count;
  }
  Dims pairs = bits.shape().dims();
  const int64_t dim = ThreefryPairDim(pairs);
  pairs[dim] = CeilDiv(pairs[dim], 2);
  const View pair_view = {0, RowMajorStrides(pairs)};
  for (Odometer at(bits.shape().dims()); !at.done(); at.Next()) {
    Dims pair = at.index();
    pair[dim] /= 2;
    const uint64_t words = Threefry(key, counter + pair_view.At(pair));
    bits.SetBits(at.count(), at.index()[dim] % 2 == 0 ? Low(words) : High(words));
  }
  return Product(pairs);
}

int64_t FillWithPhilox(uint64_t key, __uint128_t counter, Literal& bits) {
  const int64_t count = bits.shape().element_count();
  const int words = BitWidth(bits.type()) == 64 ? 2 : 1;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t word = i * words;
    bits.SetBits(i, Philox(key, counter + word / 4)[word / 2 % 2] >> (word % 2 * 32));
  }
  return CeilDiv(count * words, 4);
}

double UnitInterval(uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

}  // namespace

// The state is the key and then the counter. With no room for the high half of Philox's counter,
// the key serves as that too.
Literal RngBitGenerator(const Instruction& inst, const Literal& state) {
  const uint64_t key = state.GetBits(0);
  const uint64_t low = state.GetBits(1);
  Literal next = state.Clone();
  Literal bits(inst.shape().element(1));
  if (inst.Get(attr::kRngAlgorithm) == RngAlgorithm::kThreeFry) {
    next.SetBits(1, low + FillWithThreefry(key, low, bits));
  } else {
    const bool has_high = state.shape().dim(0) == 3;
    __uint128_t counter = __uint128_t{state.GetBits(has_high ? 2 : 0)} << 64 | low;
    counter += FillWithPhilox(key, counter, bits);
    next.SetBits(1, static_cast<uint64_t>(counter));
    if (has_high) next.SetBits(2, static_cast<uint64_t>(counter >> 64));
  }
  return Literal::Tuple({next, bits});
}

Literal Rng(const Instruction& inst, Values operands, uint64_t stream, uint64_t& counter) {
  const ScalarType type(inst.type());
  const Scalar a = ScalarType(operands[0].type()).Load(operands[0], 0);
  const Scalar b = ScalarType(operands[1].type()).Load(operands[1], 0);
  const bool normal = inst.Get(attr::kDistribution) == Distribution::kNormal;
  Literal result(inst.shape());
  for (int64_t i = 0, count = inst.shape().element_count(); i < count; ++i) {
    const auto [first, second] = Philox(kRngKey, __uint128_t{stream} << 64 | counter++);
    const double u = UnitInterval(first);
    Scalar value = a;
    if (type.is_integral()) {
      const auto low = static_cast<uint64_t>(a.integer);
      if (b.integer != a.integer)
        value.integer = static_cast<int64_t>(low + first % (b.integer - low));
    } else if (normal) {  // Box and Muller's transform.
      const double angle = 2 * std::numbers::pi * UnitInterval(second);
      value.real += b.real * (std::sqrt(-2 * std::log(1 - u)) * std::cos(angle));
    } else {  // Rounding may reach the upper end, which the interval leaves out.
      const Scalar drawn = type.Round({.real = a.real + (b.real - a.real) * u});
      if (drawn.real < b.real) value = drawn;
    }
    type.Store(result, i, value);
  }
  return result;
}

}  // namespace hlocc::eval
