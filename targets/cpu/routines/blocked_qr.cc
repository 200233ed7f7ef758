// QR by Householder's reflections, and products with its Q, in LAPACK's form.
//
// A block of reflections is applied all at once, as I - V T V^H, which is three matrix products.
// geqrf takes its steps as LU does, and factors a block by the same method on narrower ones. orgqr
// and ormqr first find every T, and then each part takes its own columns through all the blocks.
// For a few columns T would cost more than it saves, so the `narrow` routines reflect one by one.
//
// shared: a buffer of kNarrowColumns; then the joined blocks, of which geqrf keeps two.
// own: two buffers for V^H C; then a narrow joined block, and room to pack.
#include "targets/cpu/routines/panels.h"

namespace hlocc::routines {
namespace {

// C = (I - tau v v^H) C in a buffer, where v is zero above row `first`.
template <typename T, int kBytes>
HLOCC_INLINE void Reflect(const T* v, T tau, View<T> c, int64_t first, int64_t rows,
                          int64_t columns) {
  using P = Panels<T, kBytes>;
  if (Size(tau) == 0) return;
  T weights[kNarrowColumns];
  P::Dot(weights, v, c.data, c.column_step, first, rows, columns);
  for (int64_t j = 0; j < columns; ++j) weights[j] = weights[j] * tau;
  P::SubtractOuter(c, v, ByColumns(weights, 1), first, rows, columns);
}

template <typename T, int kBytes>
HLOCC_INLINE RealOf<T> SumOfSquares(const T* x, int64_t begin, int64_t end) {
  T sums[kNarrowColumns];
  Panels<T, kBytes>::Dot(sums, x, x, 0, begin, end, 1);
  return Re(sums[0]);
}

// Moves the top of column j of a buffer to the result, down to its diagonal, and leaves zeros.
template <typename T>
HLOCC_INLINE void MoveTop(View<T> result, View<T> a, int64_t j, int64_t rows) {
  for (int64_t i = 0; i < Min(j + 1, rows); ++i) {
    result(i, j) = a(i, j);
    a(i, j) = T{};
  }
}

// The adjoint of a reflection takes a column to a real multiple of e_j. Its v is 1 in row j, and
// below that the column over `lead`. There is none if tau is zero.
template <typename T>
struct Reflector {
  T tau;
  T lead;
};

// For column x of a buffer, which is zero down to row j and has that sum of squares, and the entry
// `beta` that belongs in row j, which becomes the multiple. It may scale the column.
template <typename T, int kBytes>
HLOCC_INLINE Reflector<T> FindReflector(T* x, int64_t j, int64_t rows, RealOf<T> squares, T& beta) {
  using P = Panels<T, kBytes>;
  using R = RealOf<T>;
  constexpr R kLargest = sizeof(R) == 4 ? __FLT_MAX__ : __DBL_MAX__;
  constexpr R kSafe = sizeof(R) == 4 ? 0x1p60 : 0x1p500;  // For a sum of squares, either way.
  T alpha = beta;
  R scale = 1;
  if (!(squares > 1 / kSafe && squares + Size(alpha) * Size(alpha) < kSafe)) {
    bool is_needed = Im(alpha) != 0;
    scale = Size(alpha);
    for (int64_t i = j + 1; i < rows; ++i) {
      is_needed |= Size(x[i]) != 0;
      scale = Max(Size(x[i]), scale);
    }
    if (!is_needed) return {};
    // A NaN or an infinity reaches the norm through the sum, so the scale must be finite.
    scale = Min(scale, kLargest);
    const T divisor = Number<T>(scale);
    alpha = DivideByReal(alpha, scale);
    P::DivideColumn(x, j, rows, &divisor);
    squares = SumOfSquares<T, kBytes>(x, j, rows);
  }
  const R norm = __builtin_elementwise_sqrt(squares + Re(alpha * Conj(alpha)));
  const R scaled_beta = -__builtin_elementwise_copysign(norm, Re(alpha));
  const T lead = alpha - Number<T>(scaled_beta);
  beta = Number<T>(scaled_beta * scale);
  return {DivideByReal(-lead, scaled_beta), lead};
}

// Factors at most kNarrowColumns, from one matrix into another with the same pitch.
template <typename T, int kBytes>
[[gnu::noinline]] void FactorNarrow(const T* from, T* to, int64_t pitch, T* tau, int64_t rows,
                                    int64_t columns, char* buffer) {
  using P = Panels<T, kBytes>;
  const View<T> a = BufferAt<T>(buffer, rows);
  const View<T> result = ByColumns(to, pitch);
  P::Pack(a, ByColumns(from, pitch), rows, columns);
  for (int64_t j = 0; j < columns; ++j) {
    MoveTop(result, a, j, rows);
    if (j >= rows) continue;
    T* x = &a(0, j);
    const Reflector<T> found =
        FindReflector<T, kBytes>(x, j, rows, SumOfSquares<T, kBytes>(x, j, rows), result(j, j));
    tau[j] = found.tau;
    if (Size(found.tau) != 0) P::DivideColumn(x, j, rows, &found.lead);
    x[j] = Number<T>(1);
    Reflect<T, kBytes>(x, Conj(tau[j]), a.From(0, j + 1), j, rows, columns - j - 1);
    Copy(&result(j + 1, j), &a(j + 1, j), rows - j - 1);
  }
}

// The same for long columns, of which each part has a chunk of rows. A column takes three steps:
//
//   0  Parts apply the last reflection, or at first pack the operand, and sum the column's squares.
//   1  Part 0 finds the reflector.
//   2  Parts make v, and its products with the columns on the right.
//
// shared: the buffer; then a row of kThinColumns for `lead`, and two for the sums of each part.
template <typename T, int kBytes>
HLOCC_INLINE void ThinGeqrf(const T* operand, T* factors, T* tau, const BlockedProblem& p,
                            char* shared, int64_t step, int64_t part) {
  using P = Panels<T, kBytes>;
  const int64_t j = static_cast<uint32_t>(step) / 3;
  const View<T> a = BufferAt<T>(shared, p.m);
  const View<T> result = ByColumns(factors, p.m);
  T* lead = reinterpret_cast<T*>(shared + p.shared_offset);
  const View<T> squares = ByColumns(lead + kThinColumns, 2 * kThinColumns);
  const View<T> products = squares.From(kThinColumns, 0);
  auto total = [&](View<T> sums, int64_t k) {
    T sum = {};
    for (int64_t i = 0; i < p.parts; ++i) sum = sum + sums(k, i);
    return sum;
  };
  const int64_t top = part * p.chunk;
  const int64_t bottom = part + 1 == p.parts ? p.m : top + p.chunk;
  T* x = &a(0, j);
  if (step == 3 * j) {
    if (j == 0) {
      P::Pack(a.From(top, 0), ByColumns(operand, p.m).From(top, 0), bottom - top, p.n);
    } else if (Size(tau[j - 1]) != 0) {
      T weights[kThinColumns];
      for (int64_t k = 0; k < p.n - j; ++k) weights[k] = total(products, k) * Conj(tau[j - 1]);
      P::SubtractOuter(a.From(0, j), &a(0, j - 1), ByColumns(weights, 1), Max(top, j - 1), bottom,
                       p.n - j);
    }
    if (part == 0) MoveTop(result, a, j, p.m);
    squares(0, part) = Number<T>(SumOfSquares<T, kBytes>(x, top, bottom));
  } else if (step == 3 * j + 2) {
    if (Size(tau[j]) != 0) P::DivideColumn(x, Max(top, j), bottom, lead);
    if (part == 0) x[j] = Number<T>(1);
    P::Dot(&products(0, part), x, x + a.column_step, a.column_step, Max(top, j), bottom,
           p.n - j - 1);
    const int64_t below = Max(top, j + 1);
    Copy(&result(below, j), x + below, bottom - below);
  } else if (part == 0) {
    const Reflector<T> found =
        FindReflector<T, kBytes>(x, j, p.m, Re(total(squares, 0)), result(j, j));
    tau[j] = found.tau;
    *lead = found.lead;
  }
}

// `count` reflections as one. Its memory has two square buffers: the top of V, with the ones and
// zeros that LAPACK leaves out, and T.
template <typename T>
struct Joined {
  HLOCC_INLINE Joined(char* memory, int64_t count)
      : top(BufferAt<T>(memory, count)), t(top.From(0, count)) {}

  View<T> top;
  View<T> t;
};

// y = -V^H C, or -V^T C, where C comes as its first `count` rows and the rest. A very long sum is
// taken in runs, by way of `spare`, so that it does not drift.
template <typename T, int kBytes>
HLOCC_INLINE void NegatedProjection(View<T> y, View<T> top, View<T> v, int64_t count, View<T> c_top,
                                    View<T> c, int64_t rows, int64_t columns, Flags flags,
                                    View<T> spare, char* room) {
  using P = Panels<T, kBytes>;
  constexpr int64_t kRun = 256 * kPackedDepth;
  const int64_t size = y.column_step * columns;
  Clear(y.data, size);
  P::Subtract(y, top.Transposed(), c_top, count, columns, count, flags, room);
  for (int64_t i = count; i < rows; i += kRun) {
    const bool is_first = i == count;
    if (!is_first) Clear(spare.data, size);
    P::Subtract(is_first ? y : spare, v.From(i, 0).Transposed(), c.From(i, 0), count, columns,
                Min(kRun, rows - i), flags, room);
    for (int64_t at = 0; !is_first && at < size; ++at) y.data[at] = y.data[at] + spare.data[at];
  }
}

template <typename T>
HLOCC_INLINE char* RoomToPack(const BlockedProblem& p, char* own) {
  return own + p.own_offset + JoinedBytes(kNarrowColumns, sizeof(T));
}

// With D the diagonal of tau and S the part of V^H V above its diagonal, T (I + S D) = D, which
// holds even where tau is zero.
template <typename T, int kBytes>
[[gnu::noinline]] void Join(char* memory, const T* reflectors, int64_t pitch, const T* tau,
                            int64_t rows, int64_t count, const BlockedProblem& p, char* own) {
  const auto [top, t] = Joined<T>(memory, count);
  const View<T> v = ByColumns(reflectors, pitch);
  const View<T> s = BufferAt<T>(own, count);
  Clear(top.data, 2 * top.column_step * count);
  for (int64_t j = 0; j < count; ++j) {
    top(j, j) = Number<T>(1);
    Copy(&top(j + 1, j), &v(j + 1, j), count - j - 1);
    t(j, j) = tau[j];
  }
  NegatedProjection<T, kBytes>(s, top, v, count, top, v, rows, count, kConjugateA, s.From(0, count),
                               RoomToPack<T>(p, own));
  for (int64_t j = 0; j < count; ++j) {
    for (int64_t k = j + 1; k < count; ++k) s(j, k) = -(s(j, k) * tau[k]);
    Panels<T, kBytes>::SubtractOuter(t.From(0, j + 1), &t(0, j), s.From(j, j + 1), 0, j + 1,
                                     count - j - 1);
  }
}

// C = Q C, or with the adjoint of Q, or for `right` with the transpose of either. Past its first
// `filled` rows, C is zero.
template <typename T, int kBytes>
[[gnu::noinline]] void Apply(char* memory, const T* reflectors, int64_t pitch, int64_t count,
                             T* matrix, int64_t matrix_pitch, int64_t rows, int64_t filled,
                             int64_t columns, bool adjoint, bool right, const BlockedProblem& p,
                             char* own) {
  using P = Panels<T, kBytes>;
  const auto [top, t] = Joined<T>(memory, count);
  const View<T> v = ByColumns(reflectors, pitch);
  const View<T> c = ByColumns(matrix, matrix_pitch).Transposed(right);
  const View<T> y = BufferAt<T>(own, count);
  const View<T> z = y.From(0, columns);
  char* room = RoomToPack<T>(p, own);
  NegatedProjection<T, kBytes>(y, top, v, count, c, c, filled, columns, right ? 0 : kConjugateA, z,
                               room);
  Clear(z.data, z.column_step * columns);
  P::Subtract(z, t.Transposed(adjoint != right), y, count, columns, count,
              adjoint ? kConjugateA : 0, room);
  const Flags flags = right ? kConjugateA : 0;
  P::Subtract(c, top, z, count, columns, count, flags, room);
  P::Subtract(c.From(count, 0), v.From(count, 0), z, rows - count, columns, count, flags, room);
}

template <typename T, int kBytes>
[[gnu::noinline]] void FactorBlock(T* block, int64_t pitch, T* tau, int64_t rows, int64_t columns,
                                   char* buffer, const BlockedProblem& p, char* own) {
  const View<T> a = ByColumns(block, pitch);
  for (int64_t j = 0; j < columns; j += kNarrowColumns) {
    const int64_t rest = columns - j - kNarrowColumns;
    FactorNarrow<T, kBytes>(&a(j, j), &a(j, j), pitch, tau + j, rows - j,
                            Min(kNarrowColumns, columns - j), buffer);
    if (rest <= 0) break;
    char* joined = own + p.own_offset;
    Join<T, kBytes>(joined, &a(j, j), pitch, tau + j, rows - j, kNarrowColumns, p, own);
    Apply<T, kBytes>(joined, &a(j, j), pitch, kNarrowColumns, &a(j, j + kNarrowColumns), pitch,
                     rows - j, rows - j, rest, /*adjoint=*/true, /*right=*/false, p, own);
  }
}

template <typename T>
HLOCC_INLINE char* JoinedAt(const BlockedProblem& p, char* shared, int64_t number) {
  return shared + p.shared_offset + number * JoinedBytes(p.block, sizeof(T));
}

template <typename T, int kBytes>
HLOCC_INLINE void Geqrf(const T* operand, T* result, T* tau, HLOCC_PART_PARAMETERS) {
  const int64_t m = p->m;
  const int64_t order = Min(m, p->n);
  const View<T> a = ByColumns(result, m);
  const int64_t done = Min(step * p->block, order);
  const auto [first, count] = ColumnsOfPart(*p, done, order, part);
  if (count == 0) return;
  if (step == 0) {
    if (operand != result) Copy(&a(0, first), operand + first * m, count * m);
  } else {
    const int64_t top = (step - 1) * p->block;
    Apply<T, kBytes>(JoinedAt<T>(*p, shared, (step - 1) & 1), &a(top, top), m, done - top,
                     &a(top, first), m, m - top, m - top, count, /*adjoint=*/true, /*right=*/false,
                     *p, own);
  }
  if (part > 0) return;
  FactorBlock<T, kBytes>(&a(first, first), m, tau + first, m - first, count, shared, *p, own);
  if (first + count < p->n) {
    Join<T, kBytes>(JoinedAt<T>(*p, shared, step & 1), &a(first, first), m, tau + first, m - first,
                    count, *p, own);
  }
}

// The reflections before the first NaN. The columns of Q before it do not depend on the rest, but a
// product would spread it over them.
template <typename T>
HLOCC_INLINE int64_t CountNumbers(const T* tau, int64_t count) {
  int64_t j = 0;
  while (j < count && !__builtin_isnan(Size(tau[j]))) ++j;
  return j;
}

// A block of a tall matrix would pass through memory many times, on one thread. So its rows below
// the top square are cut into chunks that fit the cache, and it takes four steps:
//
//   0  Each chunk is factored, as Q_i R_i.
//   1  So is the stack of the top square and all R_i. It differs from the block by a change of
//      basis below the square, so it has the same R, tau and T, and in place of R_i it gets W_i.
//   2  Each chunk becomes its part of V, which is Q_i W_i.
//   3  The columns on the right are brought up to date.
//
// shared: the stack, with a column more for the tau of each chunk; then the joined block.
// own: after the rest, a joined block and a buffer for a chunk or a narrow piece of the stack.
template <typename T, int kBytes>
HLOCC_INLINE void TallGeqrf(const T* operand, T* result, T* tau, HLOCC_PART_PARAMETERS) {
  using P = Panels<T, kBytes>;
  const int64_t m = p->m;
  const int64_t first = (step >> 2) * p->block;
  const int64_t count = Min(p->block, p->n - first);
  const View<T> a = ByColumns(result, m).From(0, first);
  const View<T> source = first == 0 ? ByColumns(operand, m) : a;
  const View<T> stack = BufferAt<T>(shared, (p->chunks + 1) * p->block);
  char* joined = JoinedAt<T>(*p, shared, 0);
  char* own_joined = RoomToPack<T>(*p, own) + kPanelBytes * kPackedDepth;
  char* buffer = own_joined + JoinedBytes(p->block, sizeof(T));

  if ((step & 3) == 1 && part == 0) {
    const int64_t rows = (p->chunks + 1) * count;
    P::Copy(stack, source.From(first, 0), count, count);
    FactorBlock<T, kBytes>(stack.data, stack.column_step, tau + first, rows, count, buffer, *p,
                           own);
    P::Copy(a.From(first, 0), stack, count, count);
    if (first + count < p->n)
      Join<T, kBytes>(joined, stack.data, stack.column_step, tau + first, rows, count, *p, own);
  } else if ((step & 3) == 3) {
    const int64_t j = count + part * p->grain;
    const int64_t columns = Min(p->grain, p->n - first - j);
    if (columns <= 0) return;
    if (source.data != a.data) Copy(&a(0, j), &source(0, j), columns * m);
    Apply<T, kBytes>(joined, &a(first, 0), m, count, &a(first, j), m, m - first, m - first, columns,
                     /*adjoint=*/true, /*right=*/false, *p, own);
  }
  if ((step & 1) == 1 || part >= p->chunks) return;

  const int64_t top = part == 0 ? first + count : p->n + part * p->chunk;
  const int64_t rows = (part + 1 == p->chunks ? m : p->n + (part + 1) * p->chunk) - top;
  const View<T> chunk = a.From(top, 0);
  const View<T> square = stack.From((part + 1) * count, 0);
  T* chunk_tau = &square(0, p->block);
  if ((step & 3) == 0) {
    P::Copy(chunk, source.From(top, 0), rows, count);
    FactorBlock<T, kBytes>(chunk.data, m, chunk_tau, rows, count, buffer, *p, own);
    for (int64_t j = 0; j < count; ++j) {
      Copy(&square(0, j), &chunk(0, j), j + 1);
      Clear(&square(j + 1, j), count - j - 1);
    }
    return;
  }
  const View<T> v = BufferAt<T>(buffer, rows);
  P::Copy(v, chunk, rows, count);
  for (int64_t j = 0; j < count; ++j) {
    Copy(&chunk(0, j), &square(0, j), count);
    Clear(&chunk(count, j), rows - count);
  }
  const int64_t used = CountNumbers(chunk_tau, count);  // W_i is upper triangular.
  Join<T, kBytes>(own_joined, v.data, v.column_step, chunk_tau, rows, used, *p, own);
  Apply<T, kBytes>(own_joined, v.data, v.column_step, used, chunk.data, m, rows, count, count,
                   /*adjoint=*/false, /*right=*/false, *p, own);
}

// What orgqr and ormqr share. orgqr has no `operand`: it starts with columns of the identity, which
// the reflections after their own leave as they are.
template <typename T, int kBytes>
HLOCC_INLINE void MultiplyByQ(const T* reflectors, const T* tau, const T* operand, T* result,
                              HLOCC_PART_PARAMETERS) {
  const bool forms_q = operand == nullptr;
  const bool right = p->side == 'R';
  const bool adjoint = p->trans != 'N';
  const int64_t order = right ? p->n : p->m;
  const int64_t used = forms_q ? CountNumbers(tau, p->reflectors) : p->reflectors;
  const View<T> v = ByColumns(reflectors, order);
  if (step == 0) {
    const int64_t j = part * p->block;
    if (j >= used) return;
    return Join<T, kBytes>(JoinedAt<T>(*p, shared, part), &v(j, j), order, tau + j, order - j,
                           Min(p->block, used - j), *p, own);
  }
  // The last columns of Q are the most work, so they come first.
  const int64_t first = (p->parts - 1 - part) * p->grain;
  const int64_t end = Min(first + p->grain, right ? p->m : p->n);
  if (first >= end) return;
  const View<T> c = ByColumns(result, p->m).Transposed(right);
  if (forms_q) {
    Clear(&c(0, first), (end - first) * order);
    for (int64_t j = first; j < end; ++j)
      c(j, j) = Number<T>(j >= used && used < p->reflectors ? __builtin_nanf("") : 1);
  } else {
    Panels<T, kBytes>::Copy(c.From(0, first),
                            ByColumns(operand, p->m).Transposed(right).From(0, first), order,
                            end - first);
  }
  int64_t filled = forms_q ? end : order;
  for (int64_t i = 0; i < p->blocks; ++i) {
    const int64_t block = right != adjoint ? i : p->blocks - 1 - i;
    const int64_t j = block * p->block;
    const int64_t begin = forms_q ? Max(first, j) : first;
    if (j >= used || begin >= end) continue;
    Apply<T, kBytes>(JoinedAt<T>(*p, shared, block), &v(j, j), order, Min(p->block, used - j),
                     &c(j, begin), p->m, order - j, filled - j, end - begin, adjoint, right, *p,
                     own);
    filled = order;
  }
}

// The same for at most kNarrowColumns, on the left. The buffer has a column more, for v.
template <typename T, int kBytes>
HLOCC_INLINE void MultiplyNarrowByQ(const T* reflectors, const T* tau, const T* operand, T* result,
                                    const BlockedProblem& p, char* shared) {
  using P = Panels<T, kBytes>;
  const bool adjoint = p.trans != 'N';
  const View<T> c = BufferAt<T>(shared, p.m);
  T* v = &c(0, p.n);
  Clear(c.data, c.column_step * (p.n + 1));
  if (operand != nullptr) P::Copy(c, ByColumns(operand, p.m), p.m, p.n);
  for (int64_t j = 0; operand == nullptr && j < p.n; ++j) c(j, j) = Number<T>(1);
  for (int64_t i = 0; i < p.reflectors; ++i) {
    const int64_t j = adjoint ? i : p.reflectors - 1 - i;
    const int64_t first = operand == nullptr ? j : 0;
    Copy(v + j, reflectors + j * p.m + j, p.m - j);
    v[j] = Number<T>(1);
    Reflect<T, kBytes>(v, Conj(tau[j], adjoint), c.From(0, first), j, p.m, p.n - first);
    v[j] = T{};
  }
  P::Copy(ByColumns(result, p.m), c, p.m, p.n);
}

}  // namespace

#define HLOCC_QR(prefix, T, bytes)                                                                \
  HLOCC_ROUTINE(void, prefix##geqrf##bytes)                                                       \
  (const T* a, T* reflectors, T* tau, HLOCC_PART_PARAMETERS) {                                    \
    Geqrf<T, bytes>(a, reflectors, tau, p, shared, own, step, part);                              \
  }                                                                                               \
  HLOCC_ROUTINE(void, prefix##tall_geqrf##bytes)                                                  \
  (const T* a, T* reflectors, T* tau, HLOCC_PART_PARAMETERS) {                                    \
    TallGeqrf<T, bytes>(a, reflectors, tau, p, shared, own, step, part);                          \
  }                                                                                               \
  HLOCC_ROUTINE(void, prefix##thin_geqrf##bytes)                                                  \
  (const T* a, T* reflectors, T* tau, const BlockedProblem* p, char* shared, char*, int64_t step, \
   int64_t part) {                                                                                \
    ThinGeqrf<T, bytes>(a, reflectors, tau, *p, shared, step, part);                              \
  }                                                                                               \
  HLOCC_ROUTINE(void, prefix##narrow_geqrf##bytes)                                                \
  (const T* a, T* reflectors, T* tau, const BlockedProblem* p, char* shared, char*, int64_t,      \
   int64_t) {                                                                                     \
    FactorNarrow<T, bytes>(a, reflectors, p->m, tau, p->m, p->n, shared);                         \
  }                                                                                               \
  HLOCC_ROUTINE(void, prefix##ormqr##bytes)                                                       \
  (const T* reflectors, const T* tau, const T* c, T* product, HLOCC_PART_PARAMETERS) {            \
    MultiplyByQ<T, bytes>(reflectors, tau, c, product, p, shared, own, step, part);               \
  }                                                                                               \
  HLOCC_ROUTINE(void, prefix##narrow_ormqr##bytes)                                                \
  (const T* reflectors, const T* tau, const T* c, T* product, const BlockedProblem* p,            \
   char* shared, char*, int64_t, int64_t) {                                                       \
    MultiplyNarrowByQ<T, bytes>(reflectors, tau, c, product, *p, shared);                         \
  }
HLOCC_FOR_VERSIONS(HLOCC_QR)

}  // namespace hlocc::routines
