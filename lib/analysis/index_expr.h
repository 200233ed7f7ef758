// Symbolic array indices.
//
// An index is a constant plus a sum of atoms with integer coefficients. An atom is a variable with
// a known range, the number of a vector lane, or a floor division or clamp of another index.
// There is no remainder: `e mod c` is `e - c * (e floordiv c)`, so that taking a position apart and
// putting it together again, which is what reshapes do, cancels by plain addition.
//
// With i in [0, 95] and a lane in [0, 7], (8 * i + lane) floordiv 64 simplifies to i floordiv 8.
// The lane then stands only in the linear part, whose coefficient tells a plain vector load from a
// splat or a gather.
//
// The price of that cancelling is terms far larger than their sum. Transposing [n, 2] takes
// position p to n * p - (2 * n - 1) * (p floordiv 2), and each further transpose multiplies by n
// again. So coefficients are numbers modulo 2^64, here and in the generated code. The value of an
// index still comes out exactly, since no array has more than 2^56 elements. While its terms are
// large enough to wrap, nothing is known of its range, and a division of it is not simplified.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <tuple>

#include "lib/ir/shape.h"

namespace hlocc {

struct Atom;

// Both ends are included.
struct IndexRange {
  int64_t lo = 0;
  int64_t hi = 0;

  bool Contains(IndexRange other) const { return lo <= other.lo && other.hi <= hi; }
  bool Meets(IndexRange other) const { return std::max(lo, other.lo) <= std::min(hi, other.hi); }
};

// Holds every index, with room to add two of them.
inline constexpr IndexRange kAnyIndex = {-(int64_t{1} << 61), int64_t{1} << 61};

class IndexExpr {
 public:
  struct Term {
    const Atom* atom;
    int64_t coefficient;
    bool operator==(const Term&) const = default;
  };

  IndexExpr(int64_t constant = 0) : constant_(constant) {}
  explicit IndexExpr(const Atom* atom) : terms_{{atom, 1}} {}

  std::span<const Term> terms() const { return terms_; }  // In the atoms' order of creation.
  int64_t constant() const { return constant_; }
  bool is_constant() const { return terms_.empty(); }
  // The atom, if the expression is nothing else.
  const Atom* AsAtom() const;

  IndexRange Range() const;
  // Whether a term, or a sum of some of them, may be too large for 64 bits.
  bool MayWrap() const;
  int lanes() const;  // 1 if all lanes have the same value.
  int level() const;  // The deepest of its atoms.
  int64_t CoefficientOf(const Atom* atom) const;
  // The first atom that `matches`, among its terms and those inside them, or null.
  const Atom* FindAtom(absl::FunctionRef<bool(const Atom&)> matches) const;
  bool DependsOn(const Atom* variable) const;
  // With the operands of its clamps in their place. For the index of a read, that is the same
  // wherever the guards hold.
  IndexExpr WithoutClamps() const;

  friend IndexExpr operator+(const IndexExpr& a, const IndexExpr& b);
  friend IndexExpr operator*(IndexExpr a, int64_t factor);
  friend IndexExpr operator-(const IndexExpr& a, const IndexExpr& b) { return a + b * -1; }
  bool operator==(const IndexExpr&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const IndexExpr& e) {
    for (const Term& term : e.terms_) {
      state = H::combine(std::move(state), term.atom, term.coefficient);
    }
    return H::combine(std::move(state), e.constant_, e.terms_.size());
  }

 private:
  absl::InlinedVector<Term, 2> terms_;
  int64_t constant_ = 0;
};

struct Atom {
  enum Kind : uint8_t { kVariable, kLane, kFloorDiv, kClamp };

  Kind kind;
  int id = 0;
  IndexRange range;
  int lanes = 1;
  int level = 0;  // The depth of the innermost loop in which it changes.
  // What is divided or clamped. A variable that is read from an array has its position here.
  IndexExpr operand;
  int64_t divisor = 1;
  int divisions = 0;    // The most that lie one inside another, with this atom.
  IndexExpr unclamped;  // For a clamp, operand.WithoutClamps().
};

// One expression for each dimension of an array.
using Index = absl::InlinedVector<IndexExpr, 2>;

int LanesOf(const Index& index);
int LevelOf(const Index& index);
int NestedDivisions(std::span<const IndexExpr> index);
IndexExpr Linearize(const Index& index, const Dims& sizes);

// Owns atoms, and makes equal divisions and clamps the same atom.
class IndexContext {
 public:
  IndexContext() = default;
  IndexContext(const IndexContext&) = delete;

  IndexExpr Variable(IndexRange range, int level = 0, int lanes = 1, IndexExpr read_at = 0);
  // A variable over each dimension, or 0 where the size is 1.
  Index Variables(const Dims& sizes, int level = 0);
  IndexExpr Lane(int lanes);

  IndexExpr FloorDiv(const IndexExpr& e, int64_t divisor);
  IndexExpr Mod(const IndexExpr& e, int64_t divisor) { return e - FloorDiv(e, divisor) * divisor; }
  IndexExpr Clamp(const IndexExpr& e, IndexRange bounds);

  // `e` with `lane` for the number of the lane. Nothing if a variable in it differs among lanes.
  std::optional<IndexExpr> AtLane(const IndexExpr& e, const IndexExpr& lane);
  std::optional<Index> AtLane(const Index& index, const IndexExpr& lane);

  // The index of row-major position `position`, which must lie in the array.
  Index Delinearize(const IndexExpr& position, const Dims& sizes);
  Index Reshape(const Index& index, const Dims& from, const Dims& to);

 private:
  using Replacements = absl::flat_hash_map<const Atom*, IndexExpr>;

  IndexExpr ReplaceLane(const IndexExpr& e, const IndexExpr& lane, Replacements& done);
  const Atom* Add(Atom atom);
  const Atom* Intern(Atom::Kind kind, const IndexExpr& operand, int64_t divisor, IndexRange range);

  std::deque<Atom> atoms_;
  absl::flat_hash_map<std::tuple<Atom::Kind, IndexExpr, int64_t, int64_t, int64_t>, const Atom*>
      interned_;
};

// An offset whose lanes lie `stride` elements apart.
struct StridedOffset {
  IndexExpr first;
  int64_t stride;
};
std::optional<StridedOffset> AsStrided(const IndexExpr& offset);

// The largest power of two, up to `limit`, that every value of `e` is sure to be a multiple of.
int64_t KnownMultiple(const IndexExpr& e, int64_t limit);

}  // namespace hlocc
