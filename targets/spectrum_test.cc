// Judges eigenvalues and the SVD as backward_error_test.cc does the other factorizations: the
// vectors must be orthonormal, and with the values they must multiply back to the matrix.
#include "targets/matrix_testing.h"

namespace hlocc::matrix_testing {
namespace {

using enum ElementType;

constexpr ElementType kTypes[] = {kF32, kF64, kC64, kC128};

bool IsBuiltIn(const Case& test) { return std::min(test.m, test.n) <= 32; }

// Each kind, and then matrices on which an iteration may stall or lose its shift.
Matrices AwkwardMatrices(const Case& test, bool is_hermitian) {
  Generator generator(test);
  Matrices all = generator.EachKind(test.m, test.n);
  const Matrix noise = generator.Random(test.m, test.n);
  // The entries beside the diagonal are above it for an SVD, so that it is a band already.
  auto add_band = [&](auto diagonal, auto beside) {
    all.push_back(Tabulate(test.m, test.n, [&](int64_t i, int64_t j) {
      const Number x = noise(i, j);
      if (i == j) return generator.Round(diagonal(i, x));
      return generator.Round((is_hermitian ? i - j : j - i) == 1 ? Number(beside(i, x)) : 0.0);
    }));
  };
  auto constant = [](double value) { return [=](int64_t, Number) { return value; }; };
  auto wild = [&](int64_t, Number x) {
    return std::ldexp(1, static_cast<int>(x.real() * test.extreme()));
  };
  auto rising = [&](int64_t i, Number x) { return x * generator.Grade(test.m - i, test.m); };
  add_band(constant(1), constant(0));
  add_band(constant(0), constant(1));
  add_band(constant(1), [&](int64_t, Number x) { return x * test.epsilon() * 20.0; });
  add_band([&](int64_t i, Number) { return std::abs(i - test.n / 2); }, constant(1));  // Wilkinson
  add_band([](int64_t i, Number x) { return i % 3 == 1 ? 0 : x; }, constant(0.5));
  add_band(rising, rising);
  add_band(wild, wild);
  all.push_back(Tabulate(test.m, test.n, [](int64_t, int64_t) { return 1; }));
  for (Matrix& a : all) {
    if (!is_hermitian) break;
    a = Tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) {
      return i == j ? a(i, i).real() : i > j ? a(i, j) : std::conj(a(j, i));
    });
  }
  return all;
}

Array Values(const Case& test) { return {ComponentType(test.type), {std::min(test.m, test.n)}}; }

// The other triangle, and the imaginary part of the diagonal, must not be read.
std::vector<Matrices> Eigh(const Case& test, Matrices inputs, char mode, char uplo) {
  for (Matrix& a : inputs) {
    a = Tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) {
      if (i == j) return Number(a(i, i).real(), 7);
      return (i > j) == (uplo == 'L') ? a(i, j) : NAN;
    });
  }
  const Array matrix{test.type, {test.n, test.n}};
  return Call(test, "syevd", Format("mode = {}, uplo = {}", int{mode}, int{uplo}),
              {{matrix, inputs}}, {matrix, Values(test), {kS32}});
}

std::vector<Matrices> Svd(const Case& test, const Matrices& inputs, char mode) {
  const auto [m, n] = std::pair(test.m, test.n);
  const Array matrix{test.type, {m, n}};
  const Array u{test.type, {m, mode == 'A' ? m : std::min(m, n)}};
  const Array vt{test.type, {mode == 'A' ? n : std::min(m, n), n}};
  return Call(test, "gesdd", Format("mode = {}", int{mode}), {{matrix, inputs}},
              {matrix, Values(test), u, vt, {kS32}});
}

bool IsAllNan(const Matrix& a) {
  return std::ranges::all_of(a.values, [](Number x) { return std::isnan(x.real()); });
}

void CheckOrthonormal(const Case& test, const Matrix& q) {
  const Matrix identity = Tabulate(q.columns, q.columns, std::equal_to());
  CHECK(Ratio(test, Adjoint(q) * q - identity, 3) < kThreshold);
}

// a = u diag(values) v^H, where u and v may have more columns.
void CheckDecomposition(const Case& test, const Matrix& a, const Matrix& u, const Matrix& values,
                        const Matrix& v, int64_t info) {
  REQUIRE(info == (IsFinite(a) ? 0 : -4));
  if (!IsFinite(a)) {
    if (IsBuiltIn(test)) CHECK((IsAllNan(u) && IsAllNan(values) && IsAllNan(v)));
    return;
  }
  CheckOrthonormal(test, u);
  CheckOrthonormal(test, v);
  const int64_t k = values.rows;
  const Matrix scaled =
      Tabulate(u.rows, k, [&](int64_t i, int64_t j) { return u(i, j) * values(j); });
  CHECK(Ratio(test, a - scaled * Adjoint(Tabulate(v.rows, k, v)), 3 * Norm(values)) < kThreshold);
  const Matrix& square = test.m < test.n ? u : v;
  auto starts_right = [](Number x) { return x.real() >= 0 && x.imag() == 0; };
  const Matrix starts = Tabulate(1, k, square);
  if (IsBuiltIn(test)) CHECK(std::ranges::all_of(starts.values, starts_right));
}

// What a call without vectors gives.
void CheckSameValues(const Case& test, const Matrices& alone, const Matrices& with_vectors) {
  CHECK(alone.back().Integer() == with_vectors.back().Integer());
  if (alone.back().Integer() != 0) return;
  CHECK(Ratio(test, alone[1] - with_vectors[1], 3 * Norm(alone[1])) < kThreshold);
}

double RealPart(Number x) { return x.real(); }

void CheckEigh(const Case& test, char uplo, bool without_vectors_too) {
  const Matrices inputs = AwkwardMatrices(test, /*is_hermitian=*/true);
  const auto outputs = Eigh(test, inputs, 'V', uplo);
  const auto alone = without_vectors_too ? Eigh(test, inputs, 'N', uplo) : outputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    INFO(Format("syevd {}, {}, matrix {}", uplo, test.ToString(), i));
    const Matrices& out = outputs[i];
    CheckDecomposition(test, inputs[i], out[0], out[1], out[0], out[2].Integer());
    CHECK(std::ranges::is_sorted(out[1].values, std::less(), RealPart));
    CheckSameValues(test, alone[i], out);
  }
}

void CheckSvd(const Case& test, char mode, bool without_vectors_too) {
  const Matrices inputs = AwkwardMatrices(test, /*is_hermitian=*/false);
  const auto outputs = Svd(test, inputs, mode);
  const auto alone = without_vectors_too ? Svd(test, inputs, 'N') : outputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    INFO(Format("gesdd {}, {}, matrix {}", mode, test.ToString(), i));
    const Matrices& out = outputs[i];
    CheckDecomposition(test, inputs[i], out[2], out[1], Adjoint(out[3]), out[4].Integer());
    CHECK(std::ranges::is_sorted(out[1].values, std::greater(), RealPart));
    CHECK_FALSE(std::signbit(out[1].values.back().real()));
    CheckSameValues(test, alone[i], out);
  }
}

// A batch of 1 has its lanes inside the matrix, and one of 256 or more may be unrolled.
TEST_CASE("Eigenvalues have small backward errors") {
  int variant = 0;
  for (const auto& [n, batch] :
       {std::pair(1, 17), {2, 1}, {3, 257}, {5, 3}, {9, 1}, {16, 17}, {17, 1}, {32, 9}, {32, 1}}) {
    // Each size takes a real and a complex type, and one of each precision.
    for (const int type : {variant % 2, 3 - variant % 2})
      CheckEigh({kTypes[type], n, n, batch}, "LU"[(variant / 2 + type) % 2], type == variant % 4);
    ++variant;
  }
  CheckEigh({kF32, 33, 33, 2}, 'L', false);
}

TEST_CASE("Singular values have small backward errors") {
  int variant = 0;
  for (const auto& [m, n, batch] : {std::tuple(1, 1, 1),
                                    {1, 9, 5},
                                    {3, 3, 257},
                                    {3, 2, 1},
                                    {4, 16, 17},
                                    {17, 8, 1},
                                    {9, 33, 1},
                                    {200, 3, 1},
                                    {32, 32, 9},
                                    {32, 32, 1}}) {
    for (const int type : {variant % 2, 3 - variant % 2}) {
      const char mode = m > 100 ? 'S' : "SA"[(variant / 2 + type) % 2];
      CheckSvd({kTypes[type], m, n, batch}, mode, type == variant % 4);
    }
    ++variant;
  }
  CheckSvd({kF32, 33, 33, 2}, 'S', false);
}

TEST_CASE("A matrix has the same results wherever it is in its batch") {
  auto check = [](const Matrices& inputs, auto run) {
    const std::vector<Matrices> forwards = run(inputs);
    const std::vector<Matrices> backwards = run(Matrices(inputs.rbegin(), inputs.rend()));
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (size_t result = 0; result < forwards[i].size(); ++result) {
        INFO(Format("matrix {}, result {}", i, result));
        const std::vector<Number>& x = forwards[i][result].values;
        const std::vector<Number>& y = backwards[inputs.size() - 1 - i][result].values;
        CHECK(std::ranges::equal(std::as_bytes(std::span(x)), std::as_bytes(std::span(y))));
      }
    }
  };
  const Case test{kF32, 6, 6, 7};
  check(AwkwardMatrices(test, true), [&](const Matrices& a) { return Eigh(test, a, 'V', 'L'); });
  check(AwkwardMatrices(test, false), [&](const Matrices& a) { return Svd(test, a, 'S'); });
}

TEST_CASE("The smallest numbers keep their eigenvalues") {
  const Case test{kF32, 2, 2, 1};
  const Matrix denormal = {2, 2, {0x3p-149, 0x1p-149, 0x1p-149, 0x3p-149}};
  const Matrix graded = {2, 2, {1, 0x1p-30, 0x1p-30, 0x1p-59}};
  const auto outputs = Eigh(test, {denormal, graded}, 'N', 'L');
  CHECK(outputs[0][1].values == std::vector<Number>{0x2p-149, 0x4p-149});
  CHECK(std::abs(outputs[1][1](0) * 0x1p60 - 1.0) < 1e-6);
}

}  // namespace
}  // namespace hlocc::matrix_testing
