// Cholesky's factorization, a block of columns at a time. An upper factor is found as the lower
// one of the transposed matrix. Each block takes two steps:
//
//   solve    Parts take some of the rows below its diagonal, solve them, and leave them packed.
//   update   Parts subtract the product of those panels from some of the columns on the right.
//            Part 0 has the next diagonal block, and factors it at once.
//
// Before those, step 0 copies the operand and factors the first diagonal block. After a failure,
// the columns before it are still completed.
//
// shared: a line with `info`, and a buffer for the diagonal block; then the panels.
#include "targets/cpu/routines/panels.h"

namespace hlocc::routines {
namespace {

// Returns the number of columns that were positive. Leaves the upper triangle as it is.
template <typename T, int kBytes>
[[gnu::noinline]] int64_t FactorBlock(T* buffer, int64_t pitch, int64_t n) {
  using P = Panels<T, kBytes>;
  const View<T> a = ByColumns(buffer, pitch);
  for (int64_t begin = 0; begin < n; begin += kNarrowColumns) {
    const int64_t end = Min(begin + kNarrowColumns, n);
    P::SubtractPacked(a.From(0, begin), a, a.From(begin, 0).Transposed(), n, end - begin, begin,
                      kConjugateB | kOnlyLower, begin);
    for (int64_t j = begin; j < end; ++j) {
      const RealOf<T> square = Re(a(j, j));
      if (!(square > 0)) return j;
      const T root = Number<T>(__builtin_elementwise_sqrt(square));
      P::DivideColumn(&a(0, j), j + 1, n, &root);
      P::SubtractOuter(a.From(0, j + 1), &a(0, j), a.From(j + 1, j).Transposed(), j + 1, n,
                       end - j - 1, kConjugateB | kOnlyLower);
      a(j, j) = root;
    }
  }
  return n;
}

template <typename T, int kBytes>
class Cholesky {
 public:
  HLOCC_INLINE Cholesky(T* factor, const BlockedProblem& p, char* shared)
      : p_(p),
        is_upper_(p.uplo == 'U'),
        stored_(ByColumns(factor, p.n)),
        l_(stored_.Transposed(is_upper_)),
        info_(reinterpret_cast<int32_t*>(shared)),
        diagonal_(BufferAt<T>(shared + kWidestVectorBytes, p.block)),
        panels_(reinterpret_cast<T*>(shared + p.shared_offset)) {}

  // The other triangle keeps the operand's values, or becomes zero if `clears`.
  HLOCC_INLINE void Run(const T* operand, bool clears, int64_t step, int64_t part) const {
    const int64_t done = (step + 1) / 2 * p_.block;  // With the block of this step.
    if (step == 0) {
      if (part == 0) SetInfo(0);
      Copy(operand, clears, ColumnsOfPart(p_, 0, p_.n, part));
    } else if (done >= p_.n) {
      return;
    } else if (step % 2 == 1) {
      return Solve(done, part);
    } else if (const int32_t failed = info(); failed != 0 && failed <= done) {
      return;  // A later failure may be found at this very moment, so it must change nothing.
    } else {
      Update(done, part);
    }
    if (part == 0) FactorDiagonal(done);
  }

  HLOCC_INLINE int32_t info() const { return __atomic_load_n(info_, __ATOMIC_RELAXED); }

 private:
  using P = Panels<T, kBytes>;

  HLOCC_INLINE void SetInfo(int64_t value) const {
    __atomic_store_n(info_, static_cast<int32_t>(value), __ATOMIC_RELAXED);
  }

  // The one that starts with that row of those below the diagonal block.
  HLOCC_INLINE View<T> Panel(int64_t row) const {
    return ByColumns(panels_ + row * p_.block, P::kRows);
  }

  HLOCC_INLINE void Copy(const T* operand, bool clears, Span columns) const {
    for (int64_t j = columns.first; j < columns.first + columns.count; ++j) {
      const int64_t begin = clears && !is_upper_ ? j : 0;
      const int64_t end = clears && is_upper_ ? j + 1 : p_.n;
      if (operand != stored_.data)
        routines::Copy(&stored_(begin, j), operand + j * p_.n + begin, end - begin);
      if (clears) Clear(&stored_(is_upper_ ? end : 0, j), p_.n - (end - begin));
    }
  }

  HLOCC_INLINE void FactorDiagonal(int64_t first) const {
    const int64_t n = Min(p_.block, p_.n - first);
    P::Pack(diagonal_, l_.From(first, first), n, n);
    const int64_t good = FactorBlock<T, kBytes>(diagonal_.data, diagonal_.column_step, n);
    P::Copy(l_.From(first, first), diagonal_, n, n);
    if (good < n) SetInfo(first + good + 1);
  }

  HLOCC_INLINE void Solve(int64_t done, int64_t part) const {
    const int64_t first = done - p_.block;
    const int64_t good = info() == 0 ? p_.block : info() - 1 - first;
    const int64_t end = good > 0 ? Min((part + 1) * p_.grain, p_.n - done) : 0;
    for (int64_t row = part * p_.grain; row < end; row += P::kRows) {
      const int64_t rows = Min(P::kRows, end - row);
      P::Pack(Panel(row), l_.From(done + row, first), rows, good);
      P::Solve(Panel(row), diagonal_.Transposed(), rows, good, kConjugateB);
      P::Copy(l_.From(done + row, first), Panel(row), rows, good);
    }
  }

  // Rows and columns are counted from `done`, as they are stored. The longest columns come first.
  HLOCC_INLINE void Update(int64_t done, int64_t part) const {
    const int64_t n = p_.n - done;
    const int64_t next = Min(p_.block, n);
    const int64_t left = part == 0 ? 0 : (is_upper_ ? p_.parts - 1 - part : part - 1) * p_.grain;
    const int64_t right = part == 0 ? next : Min(left + p_.grain, n);
    if (left >= right || (part > 0 && is_upper_ && left < next)) return;
    const int64_t top = part == 0 || is_upper_ ? 0 : Max(left, p_.block);
    const int64_t bottom = part == 0 || is_upper_ ? right : n;
    const Flags flags = is_upper_ ? kConjugateA | kOnlyUpper : kConjugateB | kOnlyLower;
    for (int64_t i = top; i < bottom; i += P::kRows) {
      for (int64_t j = left; j < right; j += P::kRows) {
        P::SubtractPacked(stored_.From(done + i, done + j), Panel(i), Panel(j).Transposed(),
                          Min(P::kRows, bottom - i), Min(P::kRows, right - j), p_.block, flags,
                          j - i);
      }
    }
  }

  const BlockedProblem& p_;
  const bool is_upper_;
  const View<T> stored_;
  const View<T> l_;
  int32_t* const info_;
  const View<T> diagonal_;
  T* const panels_;
};

// potrf has an `info`. HLO's op has none, and gives NaN throughout instead.
template <typename T, int kBytes>
HLOCC_INLINE void Potrf(const T* operand, T* factor, int32_t* info, const BlockedProblem& p,
                        char* shared, int64_t step, int64_t part) {
  const Cholesky<T, kBytes> cholesky(factor, p, shared);
  cholesky.Run(operand, /*clears=*/info == nullptr, step, part);
  if (part > 0 || step != 2 * p.blocks - 1) return;
  if (info != nullptr) {
    *info = cholesky.info();
  } else if (cholesky.info() != 0) {
    for (int64_t i = 0; i < p.n * p.n; ++i)
      factor[i] = Number<T>(__builtin_nanf(""), __builtin_nanf(""));
  }
}

}  // namespace

#define HLOCC_CHOLESKY(prefix, T, bytes)                                               \
  HLOCC_ROUTINE(void, prefix##potrf##bytes)                                            \
  (const T* a, T* factor, int32_t* info, const BlockedProblem* p, char* shared, char*, \
   int64_t step, int64_t part) {                                                       \
    Potrf<T, bytes>(a, factor, info, *p, shared, step, part);                          \
  }
HLOCC_FOR_VERSIONS(HLOCC_CHOLESKY)

}  // namespace hlocc::routines
