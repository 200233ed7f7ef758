// Random choices that a seed fixes. The standard distributions differ between libraries, so they
// are not used.
#pragma once

#include <cstdint>
#include <random>
#include <span>

#include "lib/ir/shape.h"

namespace hlocc {

class Chance {
 public:
  explicit Chance(uint64_t seed) : random_(seed) {}

  uint64_t Bits() { return random_(); }
  int64_t Between(int64_t least, int64_t most) { return least + Bits() % (most - least + 1); }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }

  template <typename Range>
  auto Choose(const Range& range) {
    return *std::next(std::begin(range), Between(0, std::ssize(range) - 1));
  }
  template <typename T>
  T Choose(std::initializer_list<T> values) {
    return Choose(std::span(values));
  }
  // Each item is as likely as its member `weight` says. Some weight must be positive.
  template <typename Range>
  const auto& ChooseByWeight(const Range& items) {
    int64_t total = 0;
    for (const auto& item : items) total += item.weight;
    auto item = std::begin(items);
    for (int64_t left = Between(0, total - 1); left >= item->weight; ++item) left -= item->weight;
    return *item;
  }

  Dims Permutation(int64_t count) {
    Dims order = Iota(count);
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[Between(0, i)]);
    return order;
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace hlocc
