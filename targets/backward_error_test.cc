// Judges each factorization as LAPACK's own suite does: not by its factors, which an
// ill-conditioned matrix leaves uncertain, but by how nearly they multiply back to the matrix.
//
// Each check takes a Case, and runs every kind of matrix at that size. The sizes are at the end.
#include "targets/matrix_testing.h"

namespace hlocc::matrix_testing {
namespace {

using enum ElementType;

constexpr ElementType kTypes[] = {kF32, kF64, kC64, kC128};

// Calls `check` with each kind, and the number of its problem.
void ForEachKind(const Case& test, std::string_view routine, auto check) {
  for (int i = 0; i < kKinds; ++i) {
    INFO(Format("{}, {}, kind {}", routine, test.ToString(), i));
    check(static_cast<Kind>(i), i);
  }
}

void CheckLu(const Case& test) {
  const auto [m, n] = std::pair(test.m, test.n);
  const int64_t k = std::min(m, n);
  Generator generator(test);
  const Matrices inputs = generator.EachKind(m, n);
  const Array matrix{test.type, {m, n}};
  const auto outputs = Call(test, "getrf", "", {{matrix, inputs}}, {matrix, {kS32, {k}}, {kS32}});
  ForEachKind(test, "getrf", [&](Kind kind, int i) {
    const Matrix& lu = outputs[i][0];
    const Matrix& pivots = outputs[i][1];
    const Matrix x = generator.Probe(inputs[i]);
    Matrix wanted = inputs[i] * x;
    int64_t first_zero = 0;
    for (int64_t j = 0; j < k; ++j) {
      const int64_t pivot = pivots.Integer(j) - 1;
      if (pivot < j || pivot >= m) FAIL("pivot " << j << " is " << pivot);
      std::swap(wanted(j), wanted(pivot));
      if (first_zero == 0 && lu(j, j) == 0.0) first_zero = j + 1;
    }
    CHECK(outputs[i][2].Integer() == first_zero);
    if (kind == Kind::kZeroColumn && n / 2 < k) CHECK(first_zero == n / 2 + 1);
    REQUIRE(IsFinite(lu) == IsFinite(kind));
    if (!IsFinite(kind)) return;
    const Matrix l = Triangle(lu, 'L', true, m, k);
    const Matrix u = Triangle(lu, 'U', false, k, n);
    CHECK(Norm(l) <= (IsComplex(test.type) ? 2.001 : 1.001));  // The pivots were the largest.
    const Matrix bounds = Abs(l) * (Abs(u) * Abs(x));
    CHECK(Ratio(test, wanted - l * (u * x), bounds) < kThreshold);
  });
}

// Hermitian, and positive definite if the kind is before kZeroColumn.
Matrix Hermitian(const Case& test, Generator& generator, Kind kind) {
  const int64_t n = test.n;
  const bool is_graded = kind == Kind::kGradedRows || kind == Kind::kGradedColumns;
  Matrix a = generator.Random(n, n);
  for (int64_t j = 0; j < n; ++j) a(j, j) = generator.Round(3 * std::sqrt(n) + a(j, j).real());
  if (kind == Kind::kLowRank) a(n - 1, n - 1) = -1;
  if (!is_graded && kind != Kind::kLowRank) a = generator.Distort(kind, a);
  auto scale = [&](int64_t i) {
    return is_graded ? generator.Grade(kind == Kind::kGradedRows ? i : n - 1 - i, n) : 1;
  };
  return Tabulate(n, n, [&](int64_t i, int64_t j) {
    return (i >= j ? a(i, j) : std::conj(a(j, i))) * scale(i) * scale(j);
  });
}

// A routine must not read the other triangle, or a unit diagonal.
Matrix PoisonRest(const Matrix& a, char uplo, bool unit_diagonal = false) {
  return Tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) {
    return (i == j ? unit_diagonal : (i > j) != (uplo == 'L')) ? NAN : a(i, j);
  });
}

// Of order n. `as_op` runs HLO's own op in place of potrf.
void CheckCholesky(const Case& test, char uplo, bool as_op = false) {
  const int64_t n = test.n;
  Generator generator(test);
  Matrices whole, inputs;
  for (int kind = 0; kind < kKinds; ++kind) {
    whole.push_back(Hermitian(test, generator, static_cast<Kind>(kind)));
    inputs.push_back(PoisonRest(whole.back(), uplo));
  }
  const Array matrix{test.type, {n, n}};
  const auto outputs =
      as_op ? Run(test, "cholesky", Format("lower={}", uplo == 'U'), {{matrix, inputs}}, {matrix})
            : Call(test, "potrf", Format("uplo = {}", int{uplo}), {{matrix, inputs}},
                   {matrix, {kS32}});
  ForEachKind(test, Format("{} {}", as_op ? "cholesky" : "potrf", uplo), [&](Kind kind, int i) {
    const Matrix& factor = outputs[i][0];
    // A matrix of one or two rows has its infinity on the diagonal, where it is positive.
    if (kind == Kind::kInfinity && n <= 2) {
      CHECK_FALSE(IsFinite(factor));
      return;
    }
    const int64_t info = kind < Kind::kZeroColumn    ? 0
                         : kind == Kind::kZeroColumn ? n / 2 + 1
                         : kind == Kind::kZero       ? 1
                                                     : n;
    if (!as_op) CHECK(outputs[i][1].Integer() == info);
    int64_t unexpected = 0;  // In the other triangle, or anywhere after the op has failed.
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t row = 0; row < n; ++row) {
        const bool is_other = row != j && (row > j) != (uplo == 'L');
        const bool is_nan = std::isnan(factor(row, j).real());
        unexpected +=
            as_op && info != 0 ? !is_nan : is_other && (as_op ? factor(row, j) != 0.0 : !is_nan);
      }
    }
    CHECK(unexpected == 0);
    if (!IsFinite(kind) || (as_op && info != 0)) return;
    // The columns before a failure are complete.
    const int64_t good = info == 0 ? n : info - 1;
    const Matrix l = Triangle(uplo == 'L' ? factor : Adjoint(factor), 'L', false, n, good);
    const Matrix top = Adjoint(Triangle(l, 'L', false, good, good));
    const Matrix a = Tabulate(n, good, whole[i]);
    const Matrix x = generator.Probe(a);
    CHECK(Ratio(test, a * x - l * (top * x), Abs(l) * (Abs(top) * Abs(x))) < kThreshold);
  });
}

struct SolveForm {
  char side;
  char uplo;
  char trans;
  char diag;
};

// The right-hand sides are m by n. The kind is the triangle's, and for kHuge and kTiny theirs too.
void CheckSolve(const Case& test, SolveForm form) {
  const bool left = form.side == 'L';
  const bool unit = form.diag == 'U';
  const int64_t order = left ? test.m : test.n;
  Generator generator(test);
  Matrices triangles, sides;
  for (int i = 0; i < kKinds; ++i) {
    auto kind = static_cast<Kind>(i);
    const bool is_scaled = kind == Kind::kTiny || kind == Kind::kHuge;
    sides.push_back(
        generator.Distort(is_scaled ? kind : Kind::kRandom, generator.Random(test.m, test.n)));
    if (kind == Kind::kLowRank || (unit && is_scaled)) kind = Kind::kRandom;
    const Matrix random = generator.Random(order, order);
    const Matrix a = generator.Distort(
        kind, Tabulate(order, order, [&](int64_t row, int64_t j) {
          return generator.Round(row == j ? random(j, j) + 2.0 : random(row, j) / std::sqrt(order));
        }));
    triangles.push_back(PoisonRest(form.uplo == 'L' ? a : Adjoint(a), form.uplo, unit));
  }
  const Array matrix{test.type, {test.m, test.n}};
  const std::string config = Format("side = {}, uplo = {}, trans_x = {}, diag = {}", int{form.side},
                                    int{form.uplo}, int{form.trans}, int{form.diag});
  const auto outputs = Call(test, "trsm", config,
                            {{{test.type, {order, order}}, triangles}, {matrix, sides}}, {matrix});
  ForEachKind(test, "trsm " + config, [&](Kind kind, int i) {
    const Matrix a = Apply(form.trans, Triangle(triangles[i], form.uplo, unit, order, order));
    const bool is_singular = !unit && (kind == Kind::kZeroColumn || kind == Kind::kZero);
    if (kind == Kind::kInfinity && order <= 2) return;  // It divides, and gives zero.
    REQUIRE(IsFinite(outputs[i][0]) == (IsFinite(a) && !is_singular));
    if (!IsFinite(outputs[i][0])) return;
    const char op = left ? 'N' : 'T';
    const Matrix t = Apply(op, a);
    const Matrix x = Apply(op, outputs[i][0]);
    const Matrix mix = generator.Random(x.columns, 1);
    CHECK(Ratio(test, Apply(op, sides[i]) * mix - t * (x * mix), Abs(t) * (Abs(x) * Abs(mix))) <
          kThreshold);
  });
}

// Q x, or Q^H x, for the Q that geqrf's results stand for.
Matrix Reflect(const Matrix& reflectors, const Matrix& tau, bool adjoint, Matrix x) {
  for (int64_t step = 0; step < tau.rows; ++step) {
    const int64_t j = adjoint ? step : tau.rows - 1 - step;
    Number weight = x(j);
    for (int64_t i = j + 1; i < x.rows; ++i) weight += std::conj(reflectors(i, j)) * x(i);
    weight *= adjoint ? std::conj(tau(j)) : tau(j);
    x(j) -= weight;
    for (int64_t i = j + 1; i < x.rows; ++i) x(i) -= reflectors(i, j) * weight;
  }
  return x;
}

struct Reflections {
  Operand reflectors;
  Operand tau;
};

Reflections CheckQr(const Case& test) {
  const auto [m, n] = std::pair(test.m, test.n);
  Generator generator(test);
  const Matrices inputs = generator.EachKind(m, n);
  Reflections q{{{test.type, {m, n}}}, {{test.type, {std::min(m, n)}}}};
  const auto outputs =
      Call(test, "geqrf", "", {{q.reflectors.array, inputs}}, {q.reflectors.array, q.tau.array});
  ForEachKind(test, "geqrf", [&](Kind kind, int i) {
    const Matrix& packed = q.reflectors.problems.emplace_back(outputs[i][0]);
    const Matrix& tau = q.tau.problems.emplace_back(outputs[i][1]);
    REQUIRE((IsFinite(packed) && IsFinite(tau)) == IsFinite(kind));
    if (!IsFinite(kind)) return;
    const Matrix r = Triangle(packed, 'U', false, m, n);
    CHECK(Norm(Tabulate(tau.rows, 1, [&](int64_t j, int64_t) { return r(j, j).imag(); })) == 0);
    const Matrix x = generator.Probe(inputs[i]);
    CHECK(Ratio(test, inputs[i] * x - Reflect(packed, tau, false, r * x), Norm(Abs(r) * Abs(x))) <
          kThreshold);
    const Matrix y = generator.Random(m, 1);
    CHECK(Ratio(test, y - Reflect(packed, tau, true, Reflect(packed, tau, false, y)), 4) <
          kThreshold);
  });
  return q;
}

// Forms `columns` of Q, which are at least as many as the reflections.
void CheckQ(const Case& test, const Reflections& q, int64_t columns) {
  Operand padded{{test.type, {test.m, columns}}};
  for (const Matrix& a : q.reflectors.problems) {
    padded.problems.push_back(Tabulate(test.m, columns, [&](int64_t i, int64_t j) {
      return j < a.columns && i > j ? a(i, j) : NAN;
    }));
  }
  const auto outputs = Call(test, "orgqr", "", {padded, q.tau}, {padded.array});
  Generator generator(test);
  ForEachKind(test, Format("orgqr of {} columns", columns), [&](Kind, int i) {
    // The columns before a NaN do not depend on it.
    const Matrix& all = q.tau.problems[i];
    const auto is_nan = [](Number x) { return std::isnan(Size(x)); };
    const int64_t count = std::ranges::find_if(all.values, is_nan) - all.values.begin();
    const int64_t good = count == all.rows ? columns : count;
    CHECK(IsFinite(outputs[i][0]) == (good == columns));
    const Matrix x = generator.Random(good, 1);
    const Matrix wanted =
        Reflect(q.reflectors.problems[i], Tabulate(count, 1, all), false,
                Tabulate(test.m, 1, [&](int64_t j, int64_t) { return j < good ? x(j) : 0; }));
    CHECK(Ratio(test, Tabulate(test.m, good, outputs[i][0]) * x - wanted, 4) < kThreshold);
  });
}

// Multiplies `count` columns by Q from the left, or rows from the right.
void CheckProduct(const Case& test, const Reflections& q, bool left, bool adjoint, int64_t count) {
  Generator generator(test);
  Operand c{{test.type, left ? Dims{test.m, count} : Dims{count, test.m}}};
  for (int i = 0; i < kKinds; ++i)
    c.problems.push_back(generator.Random(c.array.sizes[0], c.array.sizes[1]));
  const std::string config = Format("left = {}, transpose = {}", left, adjoint);
  const auto outputs = Call(test, "ormqr", config, {q.reflectors, q.tau, c}, {c.array});
  ForEachKind(test, Format("ormqr of {}, {}", count, config), [&](Kind, int i) {
    REQUIRE(IsFinite(outputs[i][0]) == IsFinite(q.tau.problems[i]));
    if (!IsFinite(outputs[i][0])) return;
    const char op = left ? 'N' : 'C';
    const Matrix x = generator.Random(count, 1);
    const Matrix wanted = Reflect(q.reflectors.problems[i], q.tau.problems[i], adjoint == left,
                                  Apply(op, c.problems[i]) * x);
    CHECK(Ratio(test, Apply(op, outputs[i][0]) * x - wanted, 4 * std::sqrt(count)) < kThreshold);
  });
}

// Every routine at one size. `variant` picks among their options, so that a list of sizes covers
// them all without running each at each size.
void CheckAll(const Case& test, int variant) {
  auto bit = [&](int number) { return (variant >> number & 1) != 0; };
  CheckLu(test);
  Case square = test;
  square.m = square.n = std::min(test.m, test.n);
  CheckCholesky(square, bit(0) ? 'U' : 'L', /*as_op=*/bit(1));
  const bool left = test.m > 4 * test.n ? false : test.n > 4 * test.m || bit(0);
  CheckSolve(test, {left ? 'L' : 'R', bit(1) ? 'U' : 'L', "NTC"[variant % 3], bit(2) ? 'U' : 'N'});
  const Reflections q = CheckQr(test);
  CheckQ(test, q, std::min(test.m, test.n + (bit(0) ? 7 : 0)));
  CheckProduct(test, q, bit(0), bit(1), variant % 3 == 0 ? 2 : 53);
}

// A batch of 1 has its lanes inside the matrix. Others fill the lanes partly, or once and a bit,
// and one of 256 or more may be unrolled.
TEST_CASE("Small matrices have small backward errors") {
  int variant = 0;
  for (const auto& [m, n, batch] : {std::tuple(1, 1, 17),
                                    {2, 3, 1},
                                    {3, 3, 257},
                                    {7, 5, 1},
                                    {9, 4, 3},
                                    {16, 16, 17},
                                    {17, 32, 1},
                                    {32, 32, 9},
                                    {33, 31, 1},
                                    {203, 6, 1}}) {
    for (const ElementType type : kTypes) CheckAll({type, m, n, batch}, variant++);
    ++variant;
  }
}

// Vectors hold 2 to 16 numbers, panels three vectors, and blocks 48, 96 or 192 columns. Each size
// has two of the types.
TEST_CASE("Blocked routines have small backward errors around each block's edge") {
  int variant = 0;
  for (const auto& [m, n] : {std::pair(47, 65),
                             {65, 49},
                             {64, 64},
                             {95, 97},
                             {96, 96},
                             {97, 129},
                             {145, 143},
                             {193, 66},
                             {50, 193},
                             {1100, 3},
                             {1030, 17}}) {
    CheckAll({kTypes[variant % 4], m, n}, variant);
    CheckAll({kTypes[3 - variant % 4], m, n}, variant + 5);
    ++variant;
  }
}

// A matrix is cut into parts for them only in a small batch, and with enough work in a step.
TEST_CASE("Threads that share a matrix change no bit, and leave a small backward error") {
  CheckAll({kC128, 241, 250, 1}, 0);
  CheckAll({kC128, 289, 240, 2}, 3);
}

// Vectors of 16, 32 and 64 bytes, which any x86-64 processor can run if it has no others.
TEST_CASE("Each version of the blocked routines has small backward errors") {
  int variant = 0;
  for (const MachineOptions& machine : {
#ifdef __x86_64__
           MachineOptions{.cpu = "x86-64"}, MachineOptions{.features = "-avx512f"},
#endif
           MachineOptions{.features = "+wide-vectors"},
           MachineOptions{.features = "+microcontroller"}}) {
    for (const ElementType type : kTypes) {
      Case test = {type, 101, 70, kKinds, "cpu", {.machine = machine}};
      CheckAll(test, variant++);
      test.m = 131;  // A smaller triangle has generated code.
      test.n = variant % 2 == 0 ? 1 : 19;
      CheckSolve(test, {'L', "LU"[variant / 2 % 2], "NTC"[variant % 3], 'N'});
    }
  }
}

// A block takes 32 or 64 columns.
TEST_CASE("A GPU's loops over panels have small backward errors") {
  int variant = 0;
  for (const auto& [type, m, n] :
       {std::tuple(kF32, 65, 70), {kF64, 75, 33}, {kC128, 33, 37}, {kC64, 5, 66}})
    CheckAll({type, m, n, kKinds, "gpu-sim"}, variant++);
}

TEST_CASE("Every form of solve has a small backward error, with one side and with several") {
  for (const ElementType type : {kF32, kC128}) {
    for (const char side : {'L', 'R'}) {
      for (const char uplo : {'L', 'U'}) {
        for (const char trans : {'N', 'T', 'C'}) {
          for (const int64_t sides : {1, 7}) {
            const auto [m, n] = side == 'L' ? std::pair(133L, sides) : std::pair(sides, 133L);
            CheckSolve({type, m, n}, {side, uplo, trans, trans == 'T' ? 'U' : 'N'});
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace hlocc::matrix_testing
