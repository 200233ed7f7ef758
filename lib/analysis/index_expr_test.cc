#include "lib/analysis/index_expr.h"

#include <random>

#include "lib/support/testing.h"

namespace hlocc {
namespace {

using Assignment = absl::flat_hash_map<const Atom*, int64_t>;

// Modulo 2^64, as the generated code does. Adds the atoms that it meets to `values`.
int64_t Evaluate(const IndexExpr& e, Assignment& values) {
  auto sum = static_cast<uint64_t>(e.constant());
  for (auto [atom, coefficient] : e.terms()) {
    if (!values.contains(atom)) {
      const int64_t operand = Evaluate(atom->operand, values);
      values[atom] = atom->kind == Atom::kFloorDiv
                         ? FloorDiv(operand, atom->divisor)
                         : std::clamp(operand, atom->range.lo, atom->range.hi);
    }
    sum += static_cast<uint64_t>(coefficient) * static_cast<uint64_t>(values[atom]);
  }
  return static_cast<int64_t>(sum);
}

TEST_CASE("simplified indices and their ranges agree with brute force") {
  std::mt19937 random(1);
  auto pick = [&](int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(random() % (hi - lo + 1));
  };
  constexpr int64_t kFactors[] = {1, 2, 3, 4, 6, 8, 12, 16, 24};
  int64_t wrong = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    IndexContext context;
    const Dims sizes = {pick(2, 9), pick(2, 8)};
    const Index variables = context.Variables(sizes);
    // Each expression, with its value at every point.
    std::vector<std::pair<IndexExpr, std::vector<int64_t>>> pool = {{variables[0], {}},
                                                                    {variables[1], {}}};
    for (int64_t point = 0; point < Product(sizes); ++point) {
      pool[0].second.push_back(point / sizes[1]);
      pool[1].second.push_back(point % sizes[1]);
    }
    for (int step = 0; step < 10; ++step) {
      auto [e, values] = pool[pick(0, std::ssize(pool) - 1)];
      const auto [other, other_values] = pool[pick(0, std::ssize(pool) - 1)];
      const int64_t factor = kFactors[pick(0, 8)];
      const int64_t offset = pick(-5, 5);
      const int64_t op = pick(0, 5);
      const int64_t scale = op == 0 ? -factor : factor;
      e = op <= 2   ? e * scale + other + offset
          : op == 3 ? context.FloorDiv(e, factor)
          : op == 4 ? context.Mod(e, factor)
                    : context.Clamp(e, {offset, offset + factor});
      for (int64_t point = 0; point < Product(sizes); ++point) {
        int64_t& v = values[point];
        v = op <= 2   ? v * scale + other_values[point] + offset
            : op == 3 ? FloorDiv(v, factor)
            : op == 4 ? FloorMod(v, factor)
                      : std::clamp(v, offset, offset + factor);
        Assignment at = {{variables[0].AsAtom(), point / sizes[1]},
                         {variables[1].AsAtom(), point % sizes[1]}};
        wrong += Evaluate(e, at) != v || !e.Range().Contains({v, v});
      }
      pool.emplace_back(e, values);
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a chain of transposes keeps its values and ranges when its coefficients wrap") {
  const Dims rows = GENERATE(Dims{2, 3, 5, 7}, Dims{2, 4, 256, 1 << 20}, Dims{9, 27, 81, 6561},
                             Dims{2, 3, 1000003, 1000033});
  const int64_t size = Product(rows);
  IndexContext context;
  const IndexExpr start = context.Variable({0, size - 1});
  IndexExpr position = start;
  Dims expected = {0, 1, size / 3, size / 2, size - 2, size - 1};
  const Dims starts = expected;
  bool wrapped = false;
  int64_t wrong = 0;
  for (int step = 0; step < 60; ++step) {
    const int64_t m = rows[step * step % 7 % 4];
    const Index at = context.Delinearize(position, {m, size / m});
    position = Linearize({at[1], at[0]}, {size / m, m});
    wrapped |= position.MayWrap();
    const IndexRange range = position.Range();
    for (size_t i = 0; i < starts.size(); ++i) {
      const int64_t value = expected[i] = expected[i] % (size / m) * m + expected[i] / (size / m);
      Assignment values = {{start.AsAtom(), starts[i]}};
      wrong += Evaluate(position, values) != value || !range.Contains({value, value});
    }
  }
  CHECK(wrapped);
  CHECK(wrong == 0);
  // As a tree, the expression has some 2^60 nodes.
  CHECK(position.DependsOn(start.AsAtom()));
  CHECK(!position.DependsOn(context.Variable({0, 1}).AsAtom()));
}

TEST_CASE("a reshape and its inverse cancel") {
  IndexContext context;
  const Dims from = {6, 1, 10, 4};
  const Dims to = {4, 15, 2, 2};
  const Index index = context.Variables(from);
  const Index reshaped = context.Reshape(index, from, to);
  CHECK(Linearize(reshaped, to) == Linearize(index, from));
  CHECK(context.Reshape(reshaped, to, from) == index);
}

TEST_CASE("lanes that stay inside a row leave a division") {
  IndexContext context;
  const IndexExpr i = context.Variable({0, 95});
  CHECK(context.FloorDiv(i * 8 + context.Lane(8), 64) == context.FloorDiv(i, 8));
  CHECK(context.FloorDiv(i * 8 + context.Lane(8), 60).lanes() == 8);
}

TEST_CASE("one lane of an index is the index of that point") {
  IndexContext context;
  const IndexExpr i = context.Variable({0, 95});
  auto at = [&](const IndexExpr& lane) {
    return context.Clamp(context.FloorDiv(i * 8 + lane, 60), {1, 9}) * 3 + lane;
  };
  for (int64_t lane = 0; lane < 8; ++lane) {
    const IndexExpr picked = context.AtLane(at(context.Lane(8)), lane).value();
    CHECK(picked == at(lane));
  }
}

}  // namespace
}  // namespace hlocc
