#include "lib/analysis/index_expr.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <numeric>

#include "lib/analysis/interval.h"

namespace hlocc {
namespace {

// Half of kAnyIndex, which so also holds what FloorDiv makes of an index within this bound.
constexpr int64_t kMaxMagnitude = kAnyIndex.hi / 2;

int64_t WrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t WrappingMultiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

// The range of a sum of terms that vary apart. It is unknown once they could wrap.
class RangeSum {
 public:
  explicit RangeSum(const IndexExpr& e) {
    Add({1, 1}, e.constant());
    for (auto [atom, coefficient] : e.terms()) Add(atom->range, coefficient);
  }

  RangeSum& Add(IndexRange range, int64_t factor) {
    if (!known()) return *this;
    const auto [lo, hi] = std::minmax({WideInt{range.lo} * factor, WideInt{range.hi} * factor});
    lo_ += lo;
    hi_ += hi;
    magnitude_ += std::max(-lo, hi);
    return *this;
  }

  bool known() const { return magnitude_ <= kMaxMagnitude; }
  IndexRange range() const {
    return known() ? IndexRange{static_cast<int64_t>(lo_), static_cast<int64_t>(hi_)} : kAnyIndex;
  }

 private:
  WideInt lo_ = 0;
  WideInt hi_ = 0;
  WideInt magnitude_ = 0;
};

// Atoms are shared, so a walk that did not remember them could take exponential time.
const Atom* FindUnseen(const IndexExpr& e, absl::FunctionRef<bool(const Atom&)> matches,
                       absl::flat_hash_set<const Atom*>& seen) {
  for (auto [atom, coefficient] : e.terms()) {
    if (matches(*atom)) return atom;
    if (atom->operand.is_constant() || !seen.insert(atom).second) continue;
    if (const Atom* found = FindUnseen(atom->operand, matches, seen)) return found;
  }
  return nullptr;
}

// Returns q and r with e == factor * q + r, where r has the terms that `factor` does not divide.
std::pair<IndexExpr, IndexExpr> SplitMultiples(const IndexExpr& e, int64_t factor) {
  IndexExpr quotient = FloorDiv(e.constant(), factor);
  for (auto [atom, coefficient] : e.terms()) {
    if (coefficient % factor == 0) quotient = quotient + IndexExpr(atom) * (coefficient / factor);
  }
  return {quotient, e - quotient * factor};
}

}  // namespace

const Atom* IndexExpr::AsAtom() const {
  const bool bare = terms_.size() == 1 && terms_[0].coefficient == 1 && constant_ == 0;
  return bare ? terms_[0].atom : nullptr;
}

IndexRange IndexExpr::Range() const {
  IndexRange range = RangeSum(*this).range();
  // The two terms of a remainder move together, which their separate ranges do not show.
  for (auto [atom, coefficient] : terms_) {
    if (atom->kind != Atom::kFloorDiv || coefficient % atom->divisor != 0) continue;
    const int64_t count = -(coefficient / atom->divisor);
    const IndexExpr rest = *this - (atom->operand - IndexExpr(atom) * atom->divisor) * count;
    const IndexRange other = RangeSum(rest).Add({0, atom->divisor - 1}, count).range();
    range = {std::max(range.lo, other.lo), std::min(range.hi, other.hi)};
  }
  return range;
}

bool IndexExpr::MayWrap() const { return !RangeSum(*this).known(); }

int IndexExpr::lanes() const {
  int lanes = 1;
  for (const Term& term : terms_) lanes = std::max(lanes, term.atom->lanes);
  return lanes;
}

int IndexExpr::level() const {
  int level = 0;
  for (const Term& term : terms_) level = std::max(level, term.atom->level);
  return level;
}

int64_t IndexExpr::CoefficientOf(const Atom* atom) const {
  auto found = std::ranges::find(terms_, atom, &Term::atom);
  return found == terms_.end() ? 0 : found->coefficient;
}

const Atom* IndexExpr::FindAtom(absl::FunctionRef<bool(const Atom&)> matches) const {
  absl::flat_hash_set<const Atom*> seen;
  return FindUnseen(*this, matches, seen);
}

bool IndexExpr::DependsOn(const Atom* variable) const {
  return FindAtom([&](const Atom& atom) { return &atom == variable; }) != nullptr;
}

IndexExpr IndexExpr::WithoutClamps() const {
  IndexExpr result = constant_;
  for (auto [atom, coefficient] : terms_) {
    result =
        result + (atom->kind == Atom::kClamp ? atom->unclamped : IndexExpr(atom)) * coefficient;
  }
  return result;
}

IndexExpr operator+(const IndexExpr& a, const IndexExpr& b) {
  IndexExpr sum(WrappingAdd(a.constant_, b.constant_));
  auto x = a.terms_.begin();
  auto y = b.terms_.begin();
  while (x != a.terms_.end() || y != b.terms_.end()) {
    if (y == b.terms_.end() || (x != a.terms_.end() && x->atom->id < y->atom->id)) {
      sum.terms_.push_back(*x++);
    } else if (x == a.terms_.end() || y->atom->id < x->atom->id) {
      sum.terms_.push_back(*y++);
    } else {
      const int64_t coefficient = WrappingAdd(x->coefficient, y->coefficient);
      if (coefficient != 0) sum.terms_.push_back({x->atom, coefficient});
      ++x;
      ++y;
    }
  }
  return sum;
}

IndexExpr operator*(IndexExpr a, int64_t factor) {
  a.constant_ = WrappingMultiply(a.constant_, factor);
  for (IndexExpr::Term& term : a.terms_)
    term.coefficient = WrappingMultiply(term.coefficient, factor);
  a.terms_.erase(std::ranges::remove(a.terms_, 0, &IndexExpr::Term::coefficient).begin(),
                 a.terms_.end());
  return a;
}

int LanesOf(const Index& index) {
  int lanes = 1;
  for (const IndexExpr& e : index) lanes = std::max(lanes, e.lanes());
  return lanes;
}

int LevelOf(const Index& index) {
  int level = 0;
  for (const IndexExpr& e : index) level = std::max(level, e.level());
  return level;
}

int NestedDivisions(std::span<const IndexExpr> index) {
  int most = 0;
  for (const IndexExpr& e : index) {
    for (const IndexExpr::Term& term : e.terms()) most = std::max(most, term.atom->divisions);
  }
  return most;
}

IndexExpr Linearize(const Index& index, const Dims& sizes) {
  IndexExpr position;
  for (size_t i = 0; i < index.size(); ++i) position = position * sizes[i] + index[i];
  return position;
}

const Atom* IndexContext::Add(Atom atom) {
  atom.id = static_cast<int>(atoms_.size());
  return &atoms_.emplace_back(std::move(atom));
}

const Atom* IndexContext::Intern(Atom::Kind kind, const IndexExpr& operand, int64_t divisor,
                                 IndexRange range) {
  const Atom*& atom = interned_[{kind, operand, divisor, range.lo, range.hi}];
  if (atom == nullptr) {
    atom = Add({.kind = kind,
                .range = range,
                .lanes = kind == Atom::kLane ? static_cast<int>(range.hi + 1) : operand.lanes(),
                .level = operand.level(),
                .operand = operand,
                .divisor = divisor,
                .divisions = NestedDivisions({&operand, 1}) + (kind == Atom::kFloorDiv ? 1 : 0),
                .unclamped = kind == Atom::kClamp ? operand.WithoutClamps() : 0});
  }
  return atom;
}

IndexExpr IndexContext::Variable(IndexRange range, int level, int lanes, IndexExpr read_at) {
  return IndexExpr(Add({.kind = Atom::kVariable,
                        .range = range,
                        .lanes = lanes,
                        .level = level,
                        .operand = std::move(read_at)}));
}

Index IndexContext::Variables(const Dims& sizes, int level) {
  Index index;
  for (int64_t size : sizes) index.push_back(size <= 1 ? 0 : Variable({0, size - 1}, level));
  return index;
}

IndexExpr IndexContext::Lane(int lanes) {
  return lanes == 1 ? IndexExpr() : IndexExpr(Intern(Atom::kLane, 0, 1, {0, lanes - 1}));
}

IndexExpr IndexContext::FloorDiv(const IndexExpr& e, int64_t divisor) {
  if (divisor == 1) return e;
  // That a coefficient is a multiple of something means nothing once it has wrapped.
  const bool wraps = e.MayWrap();
  const auto [whole, rest] = wraps ? std::pair(IndexExpr(), e) : SplitMultiples(e, divisor);
  const IndexRange range = rest.Range();
  const IndexRange quotient{hlocc::FloorDiv(range.lo, divisor), hlocc::FloorDiv(range.hi, divisor)};
  if (quotient.lo == quotient.hi) return whole + quotient.lo;
  if (wraps) return IndexExpr(Intern(Atom::kFloorDiv, e, divisor, quotient));

  // (g * a + b) / (g * c) == a / c if b stays in [0, g).
  for (const IndexExpr::Term& term : rest.terms()) {
    const int64_t g = std::gcd(term.coefficient, divisor);
    if (g == 1) continue;
    const auto [a, b] = SplitMultiples(rest, g);
    const IndexRange small = b.Range();
    const int64_t carry = hlocc::FloorDiv(small.lo, g);
    if (carry == hlocc::FloorDiv(small.hi, g)) return whole + FloorDiv(a + carry, divisor / g);
  }
  // (a / b + k) / c == (a + b * k) / (b * c).
  const Atom* inner = (rest - rest.constant()).AsAtom();
  if (inner != nullptr && inner->kind == Atom::kFloorDiv &&
      inner->divisor <= kMaxMagnitude / divisor) {
    return whole +
           FloorDiv(inner->operand + rest.constant() * inner->divisor, inner->divisor * divisor);
  }
  return whole + IndexExpr(Intern(Atom::kFloorDiv, rest, divisor, quotient));
}

IndexExpr IndexContext::Clamp(const IndexExpr& e, IndexRange bounds) {
  const IndexRange range = e.Range();
  if (bounds.Contains(range)) return e;
  const IndexRange clamped{std::clamp(range.lo, bounds.lo, bounds.hi),
                           std::clamp(range.hi, bounds.lo, bounds.hi)};
  if (clamped.lo == clamped.hi) return clamped.lo;
  return IndexExpr(Intern(Atom::kClamp, e, 1, clamped));
}

IndexExpr IndexContext::ReplaceLane(const IndexExpr& e, const IndexExpr& lane, Replacements& done) {
  IndexExpr result = e.constant();
  for (auto [atom, coefficient] : e.terms()) {
    IndexExpr value = atom->kind == Atom::kLane ? lane : IndexExpr(atom);
    if (auto found = done.find(atom); found != done.end()) {
      value = found->second;
    } else if (atom->lanes > 1 && atom->kind != Atom::kLane) {
      const IndexExpr operand = ReplaceLane(atom->operand, lane, done);
      done[atom] = value = atom->kind == Atom::kClamp ? Clamp(operand, atom->range)
                                                      : FloorDiv(operand, atom->divisor);
    }
    result = result + value * coefficient;
  }
  return result;
}

std::optional<IndexExpr> IndexContext::AtLane(const IndexExpr& e, const IndexExpr& lane) {
  auto is_opaque = [](const Atom& atom) { return atom.kind == Atom::kVariable && atom.lanes > 1; };
  if (e.FindAtom(is_opaque) != nullptr) return std::nullopt;
  Replacements done;
  return ReplaceLane(e, lane, done);
}

std::optional<Index> IndexContext::AtLane(const Index& index, const IndexExpr& lane) {
  Index result;
  for (const IndexExpr& e : index) {
    const std::optional<IndexExpr> one = AtLane(e, lane);
    if (!one) return std::nullopt;
    result.push_back(*one);
  }
  return result;
}

Index IndexContext::Delinearize(const IndexExpr& position, const Dims& sizes) {
  Index index;
  if (Product(sizes) == 0) return Index(sizes.size());
  const Dims strides = RowMajorStrides(sizes);
  IndexExpr above;  // The position among the dimensions before this one.
  for (size_t i = 0; i < sizes.size(); ++i) {
    const IndexExpr through = sizes[i] == 1 ? above : FloorDiv(position, strides[i]);
    index.push_back(through - above * sizes[i]);
    above = through;
  }
  return index;
}

Index IndexContext::Reshape(const Index& index, const Dims& from, const Dims& to) {
  if (Product(from) == 0) return Index(to.size());
  // Runs of dimensions with equal products map to each other, whatever the rest of the index is.
  Index result;
  size_t i = 0;
  while (result.size() < to.size()) {
    IndexExpr position;
    int64_t taken = 1;
    Dims sizes = {to[result.size()]};
    for (int64_t wanted = sizes[0]; taken != wanted;) {
      if (taken < wanted) {
        position = position * from[i] + (from[i] == 1 ? 0 : index[i]);
        taken *= from[i++];
      } else {
        sizes.push_back(to[result.size() + sizes.size()]);
        wanted *= sizes.back();
      }
    }
    for (IndexExpr& e : Delinearize(position, sizes)) result.push_back(std::move(e));
  }
  return result;
}

std::optional<StridedOffset> AsStrided(const IndexExpr& offset) {
  StridedOffset strided{offset, 1};
  for (auto [atom, coefficient] : offset.terms()) {
    if (atom->lanes == 1) continue;
    if (atom->kind != Atom::kLane) return std::nullopt;
    strided = {offset - IndexExpr(atom) * coefficient, coefficient};
  }
  return strided;
}

int64_t KnownMultiple(const IndexExpr& e, int64_t limit) {
  int64_t bits = e.constant() | limit;
  for (const IndexExpr::Term& term : e.terms()) bits |= term.coefficient;
  return bits & -bits;
}

}  // namespace hlocc
