// Random sorts, top-k and arg-max, with the comparators that the targets recognize and with others.

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

// Either many ties, or every kind of value. Those are new, since a NaN that was computed has no
// certain place in the total order.
Value SomeKeys(Generator& g, Value like) {
  const ElementType type = g.Type();
  return g.OneIn(2) || IsComplex(type) ? g.Keys(like) : g.Wild(type, like->dims());
}

// The reducer that JAX writes.
Value ArgMax(Generator& g) {
  const Value x = g.Keys(g.AnyOfRank(1));
  const int64_t dim = g.Between(0, x->rank() - 1);
  const Shape key(x->type());
  const Shape index(g.Choose({kS32, kS64}));
  const bool largest = g.OneIn(2);
  const Direction earlier = g.OneIn(5) ? Direction::kGt : Direction::kLt;
  Computation* reducer = g.Nest("arg_max", [&] {
    Builder& b = g.b();
    const Operands p = {b.Parameter(0, key), b.Parameter(1, index), b.Parameter(2, key),
                        b.Parameter(3, index)};
    Instruction* wins = b.Op(kOr, {b.Compare(largest ? Direction::kGt : Direction::kLt, p[0], p[2]),
                                   b.Compare(Direction::kNe, p[0], p[0])});
    Instruction* first =
        b.Op(kAnd, {b.Compare(Direction::kEq, p[0], p[2]), b.Compare(earlier, p[1], p[3])});
    return b.Tuple({b.Select(wins, p[0], p[2]), b.Select(b.Op(kOr, {wins, first}), p[1], p[3])});
  });
  Builder& b = g.b();
  const double worst = IsFloat(x->type()) ? kUnbounded : 100;
  const Shape positions = x->shape().WithType(index.type());
  Instruction* both =
      b.Op(kReduce,
           {x.inst, g.OneIn(5) ? g.Obtain(index.type(), x->dims()).inst : b.Iota(positions, dim),
            b.Splat(key, largest ? -worst : worst), b.Splat(index, 0)},
           {attr::kDimensions({dim}), attr::kToApply(reducer)});
  if (g.OneIn(2)) g.Keep({b.Element(both, 0), kUnbounded});
  return {b.Element(both, 1)};
}

Value TopK(Generator& g) {
  const Value x = SomeKeys(g, g.AnyOfRank(1));
  const int64_t length = x->dims().back();
  const int64_t k = std::min(length, g.Choose<int64_t>({1, g.Between(0, 9), g.Between(0, length)}));
  Instruction* top = g.b().Op(kTopk, {x.inst}, {attr::kK(k), attr::kLargest(!g.OneIn(4))});
  if (g.OneIn(2)) g.Keep({g.b().Element(top, 1)});
  return {g.b().Element(top, g.Between(0, 1)), x.bound};
}

// Compares two keys. Plain comparison is no order if there may be a NaN.
class KeyOrder {
 public:
  KeyOrder(Generator& g, Value keys)
      : total_(IsFloat(keys->type()) && (keys.bound == kUnbounded || g.OneIn(2))),
        // As JAX has it: both zeros are equal, and so are all NaNs.
        canonical_(total_ && BitWidth(keys->type()) >= 16 && g.OneIn(2)),
        by_magnitude_(IsSigned(keys->type()) && g.OneIn(4)) {}

  Instruction* Compare(Builder& b, Direction direction, Instruction* x, Instruction* y) const {
    Instruction* first = KeyOf(b, x);
    Instruction* result = b.Compare(direction, first, KeyOf(b, y));
    if (total_) result->Set(attr::kComparisonType(ComparisonType::kTotalOrder));
    return result;
  }

 private:
  Instruction* KeyOf(Builder& b, Instruction* x) const {
    if (by_magnitude_) return b.Op(kAbs, {x});
    if (!canonical_) return x;
    Instruction* zero = b.Splat(x->shape(), 0);
    Instruction* nan = b.Splat(x->shape(), std::numeric_limits<double>::quiet_NaN());
    Instruction* number = b.Select(b.Compare(Direction::kEq, x, zero), zero, x);
    return b.Select(b.Compare(Direction::kNe, x, x), nan, number);
  }

  bool total_;
  bool canonical_;
  bool by_magnitude_;
};

Value Sort(Generator& g) {
  const Value like = g.AnyOfRank(1);
  Values arrays = {SomeKeys(g, like)};
  const bool two_keys = g.OneIn(4);
  if (two_keys) arrays.push_back(SomeKeys(g, g.Obtain(kS32, like->dims())));
  const KeyOrder major(g, arrays[0]);
  const KeyOrder minor(g, arrays.back());
  for (int64_t more = g.Choose({0, 1, 1, 2}); more > 0; --more) {
    arrays.push_back(g.Obtain(g.Type(), like->dims()));
  }
  Computation* comparator = g.Nest("before", [&] {
    Builder& b = g.b();
    Operands p;
    for (size_t i = 0; i < 2 * arrays.size(); ++i)
      p.push_back(b.Parameter(i, Shape(arrays[i / 2]->type())));
    // The same order, but not in a form that is recognized.
    Instruction* before =
        g.OneIn(5) ? b.Op(kNot, {major.Compare(b, Direction::kGe, p[0], p[1])})
                   : major.Compare(b, g.Choose({Direction::kLt, Direction::kGt}), p[0], p[1]);
    if (!two_keys) return before;
    Instruction* tie = major.Compare(b, Direction::kEq, p[0], p[1]);
    Instruction* next = minor.Compare(b, g.Choose({Direction::kLt, Direction::kGt}), p[2], p[3]);
    return b.Op(kOr, {before, b.Op(kAnd, {tie, next})});
  });
  Operands operands;
  for (const Value& array : arrays) operands.push_back(array.inst);
  Instruction* sorted = g.b().Op(kSort, operands,
                                 {attr::kDimensions({g.Between(0, like->rank() - 1)}),
                                  attr::kIsStable(true), attr::kToApply(comparator)});
  if (arrays.size() == 1) return {sorted, arrays[0].bound};
  if (g.OneIn(2)) g.Keep({g.b().Element(sorted, 0), arrays[0].bound});
  return {g.b().Element(sorted, std::ssize(arrays) - 1), arrays.back().bound};
}

Value SortOrTopK(Generator& g) { return g.OneIn(3) ? TopK(g) : Sort(g); }

constexpr OpMaker kMakers[] = {{1, ArgMax}, {2, SortOrTopK}};

}  // namespace

std::span<const OpMaker> OrderMakers() { return kMakers; }

}  // namespace hlocc::generation
