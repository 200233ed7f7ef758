// Each sweep chases a bulge down the last block of the band that has not split off yet, with a
// shift from that block's end. Every lane has a block of its own, and the sweep covers them all. It
// needs no masks: outside a lane's block the bulge is zero, so its rotations are the identity, and
// exactly so. A matrix thus gets the same values whatever its neighbours are, but for signs of
// zero.
#include "targets/cpu/kernels/qr_iteration.h"

#include <llvm/IR/MDBuilder.h>

namespace hlocc::small_matrix {
namespace {

// The gap between 1 and the next number.
double Epsilon(const MatrixBuilder& code) { return code.is_single() ? 0x1p-23 : 0x1p-52; }

// Selects, whose hint makes scalar code branch, so that it need not wait for the condition.
Lanes Hinted(Lanes condition, Term if_true, Term if_false, bool is_likely) {
  const Lanes result = Select(condition, if_true, if_false);
  auto* select = llvm::dyn_cast<llvm::SelectInst>(result.value());
  if (select != nullptr && condition.count() == 1) {
    llvm::MDBuilder hints(select->getContext());
    select->setMetadata(llvm::LLVMContext::MD_prof, is_likely
                                                        ? hints.createLikelyBranchWeights()
                                                        : hints.createUnlikelyBranchWeights());
  }
  return result;
}
Lanes Usually(Lanes condition, Term x, Term y) { return Hinted(condition, x, y, true); }
Lanes Seldom(Lanes condition, Term x, Term y) { return Hinted(condition, x, y, false); }

// Takes (f, g) to (length, 0).
struct Rotation {
  Lanes c;
  Lanes s;
  Lanes length;

  std::pair<Lanes, Lanes> Apply(Lanes x, Lanes y) const {
    const Lanes first = AddProduct(Number(s) * y, c, x).re;
    return {first, SubtractProduct(Number(c) * y, s, x).re};
  }

  void ApplyToColumns(const std::optional<Matrix>& z, Lanes k) const {
    if (!z) return;
    const Lanes next = k + 1;
    z->code->ForRows(0, z->rows, [&](const Rows& r) {
      const auto [x, y] = Apply((*z)(r, k).re, (*z)(r, next).re);
      z->Set(r, k, x);
      z->Set(r, next, y);
    });
  }
};

// Numbers whose squares lose digits are far below the rounding errors of the matrix, so such a `g`
// is dropped. A tiny angle must have a cosine of exactly 1, since it may come back in every sweep.
Rotation Rotate(const MatrixBuilder& code, Lanes f, Lanes g) {
  const Lanes square = MulAdd(f, f, g * g);
  const Lanes counts = square > (code.is_single() ? 0x1p-102 : 0x1p-968);
  const Lanes is_steep = counts & (square > f * f);
  const Lanes length = Usually(is_steep, Sqrt(square), f);
  // Each rotation waits for the last, so the divisions must not wait for the root.
  const Lanes c = Usually(is_steep, f / square * length, 1);
  return {c, Usually(counts, g / square * length, 0), length};
}

// The last unreduced block of each lane, from row `first` to row `last`. In a lane that has none,
// `first` is past the matrix and `last` is zero.
struct Block {
  Lanes first;
  Lanes last;
  Lanes top;       // The first diagonal entry,
  Lanes above;     // the last but one,
  Lanes bottom;    // and the last.
  Lanes coupling;  // The entry between the last two.
};

// Whether the entry `e` between two diagonal ones still counts beside them.
using Matters = absl::FunctionRef<Lanes(Lanes e, Lanes above, Lanes below)>;

// Clears the entries that no longer count, in the rows up to `end`.
Block FindBlock(const MatrixBuilder& code, const Band& band, Lanes end, Lanes floor,
                Matters matters) {
  const Matrix& d = band.diagonal;
  const Variable start(code.Position(0));  // Of the block that the search is in.
  const Variable start_entry(d[0]);
  const Variable first(code.Position(d.rows));
  const Variable last(code.Position(0));
  const Lanes zero = code.Real(0);
  const Variable top(zero), above(zero), bottom(zero), coupling(zero);
  code.For(0, end, [&](Lanes k) {
    const Lanes next = k + 1;
    const Lanes e = band.beside[next];
    const Lanes upper = d[k];
    const Lanes lower = d[next];
    const Lanes is_large = Abs(e) > floor;
    const Lanes counts = is_large & matters(e, upper, lower);
    band.beside.Set(next, Usually(counts, e, 0));
    auto note = [&](const Variable& variable, Lanes x) {
      variable.Set(Usually(counts, x, *variable));
    };
    note(first, *start);
    note(last, code.Position(next));
    note(top, *start_entry);
    note(above, upper);
    note(bottom, lower);
    note(coupling, e);
    start.Set(Usually(counts, *start, code.Position(next)));
    start_entry.Set(Usually(counts, *start_entry, lower));
  });
  return {*first, *last, *top, *above, *bottom, *coupling};
}

// Sweeps until the band is diagonal. `sweep` gets the blocks, and rows that bound them all.
//
// At first an entry is judged by its neighbours, which keeps the small values of a graded matrix.
// That may stall, so after twice the usual number of sweeps it is judged by the whole matrix too,
// which is all that backward stability asks for.
Lanes Iterate(const MatrixBuilder& code, const Band& band, Matters matters,
              absl::FunctionRef<void(const Block&, Lanes begin, Lanes end)> sweep) {
  const int64_t n = band.diagonal.rows;
  const Variable sweeps(code.Index(0));
  const Variable end(code.Index(n - 1));
  std::optional<Block> block;
  code.While(
      [&] {
        const Lanes early = code.Real(code.is_single() ? 0x1p-70 : 0x1p-800);
        const Lanes floor = band.norm * Select(*sweeps < 4 * n + 8, early, 4 * Epsilon(code));
        block = FindBlock(code, band, code.form().is_unrolled ? code.Index(n - 1) : *end, floor,
                          matters);
        const Lanes goes_on = code.Any(block->last > 0);
        return goes_on & (*sweeps < 30 * n + 30);
      },
      [&] {
        const Lanes begin = code.Least(block->first, 0);
        const Lanes last = code.Most(block->last, n - 1);
        sweep(*block, begin, last);
        end.Set(last);
        sweeps.Set(*sweeps + 1);
      });
  return block->last > 0;
}

// The eigenvalue of the block's last two rows that is nearer to its last entry.
Lanes WilkinsonShift(const Block& block) {
  const Lanes half = (block.above - block.bottom) * 0.5;
  const Lanes square = block.coupling * block.coupling;
  const Lanes root = Sqrt(MulAdd(half, half, square));
  return block.bottom - square / (half + Select(half < 0, -root, root));
}

// The smaller singular value of those rows.
Lanes SingularShift(const Block& block) {
  const Lanes f = Abs(block.above);
  const Lanes h = Abs(block.bottom);
  const Lanes square = block.coupling * block.coupling;
  auto length = [&](Lanes x) { return Sqrt(MulAdd(x, x, square)); };
  const Lanes outer = length(f + h);
  return f * h * 2 / (outer + length(f - h));
}

// Whether a diagonal entry of the block is as good as zero. A shift cannot pass such an entry,
// while a sweep without one moves it to the end and splits it off.
Lanes IsNearlySingular(const MatrixBuilder& code, const Band& band, const Block& block, Lanes begin,
                       Lanes end) {
  const Variable least(Abs(block.bottom));
  const Variable most(Abs(block.bottom));
  code.For(begin, end, [&](Lanes k) {
    const Lanes row = code.Position(k);
    const Lanes is_after = row >= block.first;
    const Lanes is_inside = is_after & (row < block.last);
    const Lanes entry = Abs(band.diagonal[k]);
    const Lanes larger = AtLeast(entry, Abs(band.beside[k + 1]));
    least.Set(Select(is_inside, AtMost(*least, entry), *least));
    most.Set(Select(is_inside, AtLeast(*most, larger), *most));
  });
  return *least <= *most * Epsilon(code);
}

}  // namespace

Lanes DiagonalizeSymmetric(const MatrixBuilder& code, const Band& band) {
  const Matrix& d = band.diagonal;
  const Matrix& e = band.beside;
  auto matters = [&](Lanes entry, Lanes above, Lanes below) {
    const Lanes bound = Abs(above * below) * (Epsilon(code) * Epsilon(code) / 4);
    return entry * entry > bound;
  };
  return Iterate(code, band, matters, [&](const Block& block, Lanes begin, Lanes end) {
    const Lanes shifted = block.top - WilkinsonShift(block);
    const Variable lead(e[begin]);
    const Variable bulge(code.Real(0));
    code.For(begin, end, [&](Lanes k) {
      const Lanes starts = Equal(code.Position(k), block.first);
      const Lanes coupling = e[k + 1];
      const Lanes f = Seldom(starts, shifted, *lead);
      const Rotation turn = Rotate(code, f, Seldom(starts, coupling, *bulge));
      e.Set(k, Seldom(starts, 0, turn.length));
      const Lanes upper = d[k];
      const Lanes lower = d[k + 1];
      const Lanes skew = turn.s * (lower - upper);
      const Lanes t = MulAdd(turn.c, coupling + coupling, skew);
      d.Set(k, MulAdd(turn.s, t, upper));
      d.Set(k + 1, MulAdd(-turn.s, t, lower));
      lead.Set(MulAdd(turn.c, t, -coupling));
      const Lanes next = e[k + 2];
      bulge.Set(turn.s * next);
      e.Set(k + 2, turn.c * next);
      turn.ApplyToColumns(band.right, k);
    });
    e.Set(end, *lead);
  });
}

Lanes DiagonalizeBidiagonal(const MatrixBuilder& code, const Band& band) {
  const Matrix& d = band.diagonal;
  const Matrix& e = band.beside;
  auto matters = [&](Lanes entry, Lanes above, Lanes below) {
    const Lanes upper = Abs(above);
    const Lanes bound = (upper + Abs(below)) * Epsilon(code);
    return Abs(entry) > bound;
  };
  return Iterate(code, band, matters, [&](const Block& block, Lanes begin, Lanes end) {
    // The first rotation is that of (top^2 - shift^2, top e), in a scale that cannot overflow.
    const Lanes is_unshifted = IsNearlySingular(code, band, block, begin, end);
    const Lanes shift = SingularShift(block);
    const Lanes top = Abs(block.top);
    const Lanes scale = AtLeast(top, shift);
    const Lanes ratio = (top + shift) / scale;
    const Lanes shifted = Seldom(is_unshifted, block.top, (top - shift) * ratio);
    const Lanes weight = Seldom(is_unshifted, 1, block.top / scale);
    const Variable lead(e[begin]);
    const Variable bulge(code.Real(0));
    code.For(begin, end, [&](Lanes k) {
      const Lanes starts = Equal(code.Position(k), block.first);
      const Lanes coupling = e[k + 1];
      const Lanes f = Seldom(starts, shifted, *lead);
      const Lanes g = *bulge;
      const Rotation right = Rotate(code, f, Seldom(starts, weight * coupling, g));
      e.Set(k, Seldom(starts, 0, right.length));
      const auto [upper, between] = right.Apply(d[k], coupling);
      const Lanes lower = d[k + 1];
      const Rotation left = Rotate(code, upper, right.s * lower);
      d.Set(k, left.length);
      const auto [new_lead, new_lower] = left.Apply(between, right.c * lower);
      lead.Set(new_lead);
      d.Set(k + 1, new_lower);
      const Lanes next = e[k + 2];
      bulge.Set(left.s * next);
      e.Set(k + 2, left.c * next);
      right.ApplyToColumns(band.right, k);
      left.ApplyToColumns(band.left, k);
    });
    e.Set(end, *lead);
  });
}

}  // namespace hlocc::small_matrix
