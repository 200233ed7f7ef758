// For tests of linear algebra: awkward matrices, a way to run a routine on them, and the arithmetic
// to judge what comes back.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <random>
#include <string>
#include <vector>

#include "lib/text/testing.h"
#include "targets/registry.h"

namespace hlocc::matrix_testing {

using Number = std::complex<double>;

// Stored by columns. A vector is one column, and a scalar has one row too.
struct Matrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Number> values = std::vector<Number>(rows * columns);

  Number& operator()(int64_t i, int64_t j = 0) { return values[j * rows + i]; }
  const Number& operator()(int64_t i, int64_t j = 0) const { return values[j * rows + i]; }
  int64_t Integer(int64_t i = 0) const { return static_cast<int64_t>(values[i].real()); }
};
using Matrices = std::vector<Matrix>;

inline Matrix Tabulate(int64_t rows, int64_t columns, auto entry) {
  Matrix a{rows, columns};
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i) a(i, j) = entry(i, j);
  }
  return a;
}

inline Matrix operator*(const Matrix& a, const Matrix& b) {
  REQUIRE(a.columns == b.rows);
  Matrix product{a.rows, b.columns};
  // In parts, because tests are compiled without optimization.
  const auto* x = reinterpret_cast<const double*>(a.values.data());
  for (int64_t j = 0; j < b.columns && a.rows > 0; ++j) {
    auto* sum = reinterpret_cast<double*>(&product(0, j));
    for (int64_t k = 0; k < a.columns; ++k) {
      const double re = b(k, j).real();
      const double im = b(k, j).imag();
      const double* column = x + 2 * k * a.rows;
      for (int64_t i = 0; i < 2 * a.rows; i += 2) {
        sum[i] += column[i] * re - column[i + 1] * im;
        sum[i + 1] += column[i] * im + column[i + 1] * re;
      }
    }
  }
  return product;
}

inline Matrix operator-(const Matrix& a, const Matrix& b) {
  return Tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) { return a(i, j) - b(i, j); });
}

// `op` is LAPACK's letter: N, T or C.
inline Matrix Apply(char op, const Matrix& a) {
  if (op == 'N') return a;
  return Tabulate(a.columns, a.rows,
                  [&](int64_t i, int64_t j) { return op == 'C' ? std::conj(a(j, i)) : a(j, i); });
}
inline Matrix Adjoint(const Matrix& a) { return Apply('C', a); }

inline double Size(Number x) { return std::abs(x.real()) + std::abs(x.imag()); }
inline Matrix Abs(const Matrix& a) {
  return Tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) { return Size(a(i, j)); });
}

// The leading `rows` by `columns` of one triangle, 'L' or 'U'.
inline Matrix Triangle(const Matrix& a, char uplo, bool unit_diagonal, int64_t rows,
                       int64_t columns) {
  return Tabulate(rows, columns, [&](int64_t i, int64_t j) {
    if (i == j) return unit_diagonal ? 1 : a(i, j);
    return (i > j) == (uplo == 'L') ? a(i, j) : 0;
  });
}

inline bool IsFinite(const Matrix& a) {
  return std::ranges::all_of(a.values, [](Number x) { return std::isfinite(Size(x)); });
}

// The largest entry, or infinity if one is a NaN.
inline double Norm(const Matrix& a) {
  double norm = IsFinite(a) ? 0 : HUGE_VAL;
  for (const Number x : a.values) norm = std::max(norm, Size(x));
  return norm;
}

// The kinds of matrix that every routine is given.
enum class Kind : uint8_t {
  kRandom,
  kGradedRows,     // The scale falls by 1 / epsilon^2 from the first to the last,
  kGradedColumns,  // or rises so.
  kTiny,           // Squares underflow,
  kHuge,           // or overflow.
  kZeroColumn,
  kLowRank,
  kZero,
  kNan,  // In one entry.
  kInfinity,
};
inline constexpr int kKinds = static_cast<int>(Kind::kInfinity) + 1;
inline bool IsFinite(Kind kind) { return kind < Kind::kNan; }

// A size of problem, and where it runs.
struct Case {
  ElementType type;
  int64_t m;
  int64_t n;
  int64_t batch = kKinds;  // Of one call. The kinds are dealt out over as many calls as it takes.
  std::string target = "cpu";
  CompileOptions options = {};

  bool is_single() const { return ComponentType(type) == ElementType::kF32; }
  double epsilon() const { return is_single() ? 0x1p-24 : 0x1p-53; }
  // The power of two by which kHuge is scaled.
  int extreme() const { return is_single() ? 100 : 900; }

  std::string ToString() const {
    return Format("{} of {}[{},{}] on {} {} {}", batch, type, m, n, target, options.machine.cpu,
                  options.machine.features);
  }
  // The target of a call, by the name of its real form.
  std::string Target(std::string routine) const {
    if (IsComplex(type) && routine.starts_with("or")) routine.replace(0, 2, "un");
    if (IsComplex(type) && routine.starts_with("sy")) routine.replace(0, 2, "he");
    const char prefix = IsComplex(type) ? (is_single() ? 'c' : 'z') : (is_single() ? 's' : 'd');
    return Format("lapack_{}{}_ffi", prefix, routine);
  }
};

// Makes matrices whose entries the type of a case holds exactly.
class Generator {
 public:
  explicit Generator(const Case& test) : test_(test) {}

  Number Round(Number x) const {
    if (test_.is_single()) x = std::complex<float>(x);
    return IsComplex(test_.type) ? x : x.real();
  }

  // Its parts lie between -1 and 1.
  Matrix Random(int64_t rows, int64_t columns) {
    auto part = [&] { return static_cast<double>(engine_()) * 0x1p-30 - 1; };
    return Tabulate(rows, columns, [&](int64_t, int64_t) { return Round({part(), part()}); });
  }

  // The power of two at `place` of `count` in a graded matrix.
  double Grade(int64_t place, int64_t count) const {
    return std::ldexp(1, static_cast<int>(2 * std::ilogb(test_.epsilon()) * place / count));
  }

  // Turns a random matrix into one of that kind. What is singular or not finite is in column
  // `columns / 2`, and in the last row.
  Matrix Distort(Kind kind, const Matrix& a) const {
    const int64_t marked = a.columns / 2;
    return Tabulate(a.rows, a.columns, [&](int64_t i, int64_t j) -> Number {
      const bool is_marked = i == a.rows - 1 && j == marked;
      switch (kind) {
        case Kind::kGradedRows:
          return a(i, j) * Grade(i, a.rows);
        case Kind::kGradedColumns:
          return a(i, j) * Grade(a.columns - 1 - j, a.columns);
        case Kind::kTiny:
          return Round(a(i, j) * std::ldexp(1, -test_.extreme()));
        case Kind::kHuge:
          return a(i, j) * std::ldexp(1, test_.extreme());
        case Kind::kZeroColumn:
          return j == marked ? 0 : a(i, j);
        case Kind::kLowRank:
          return Round(a(i, 0) * a(0, j) + a(i, marked) * a(a.rows / 2, j));
        case Kind::kZero:
          return 0;
        case Kind::kNan:
          return is_marked ? NAN : a(i, j);
        case Kind::kInfinity:
          return is_marked ? INFINITY : a(i, j);
        default:
          return a(i, j);
      }
    });
  }

  // One matrix of each kind.
  Matrices EachKind(int64_t rows, int64_t columns) {
    Matrices all;
    for (int kind = 0; kind < kKinds; ++kind)
      all.push_back(Distort(static_cast<Kind>(kind), Random(rows, columns)));
    return all;
  }

  // A residual is checked by its product with this vector, which takes n^2 steps rather than n^3.
  // Each column of `a` counts alike in it.
  Matrix Probe(const Matrix& a) {
    Matrix x = Random(a.columns, 1);
    for (int64_t j = 0; j < a.columns; ++j) {
      double largest = 0;
      for (int64_t i = 0; i < a.rows; ++i) largest = std::max(largest, Size(a(i, j)));
      x(j) = (x(j) + (x(j).real() < 0 ? -1.0 : 1.0)) / (largest == 0 ? 1 : largest);
    }
    return x;
  }

 private:
  const Case& test_;
  std::minstd_rand engine_;
};

// An operand or a result of one problem. The sizes are the rows and then the columns.
struct Array {
  ElementType type;
  Dims sizes;

  // In the form that layout normalization leaves.
  Shape ShapeIn(int64_t batch) const {
    return Shape(type, Concat({batch}, Dims(sizes.rbegin(), sizes.rend())));
  }
  Matrix Zeros() const { return {sizes.empty() ? 1 : sizes[0], sizes.size() < 2 ? 1 : sizes[1]}; }
};

struct Operand {
  Array array;
  Matrices problems;
};

// Runs `opcode(operands), attributes` on each problem, and returns [problem][result]. On a CPU, the
// bits must not depend on the threads.
inline std::vector<Matrices> Run(const Case& test, std::string_view opcode,
                                 std::string_view attributes, const std::vector<Operand>& operands,
                                 const std::vector<Array>& results) {
  std::string text = "HloModule matrices\nENTRY main {\n";
  std::vector<std::string> names;
  for (const Operand& operand : operands) {
    text +=
        Format("  x{0} = {1} parameter({0})\n", names.size(), operand.array.ShapeIn(test.batch));
    names.push_back(Format("x{}", names.size()));
  }
  std::vector<Shape> shapes;
  for (const Array& result : results) shapes.push_back(result.ShapeIn(test.batch));
  text +=
      Format("  ROOT y = {} {}({}), {}\n}}", shapes.size() == 1 ? shapes[0] : Shape::Tuple(shapes),
             opcode, fmt::join(names, ", "), attributes);
  const auto executable = RequireOk(
      RequireOk(CreateCompiler(test.target))->Compile(ParseAndVerify(text), test.options));

  const int64_t count = std::ssize(operands[0].problems);
  std::vector<Matrices> outputs(count);
  for (int64_t first = 0; first < count; first += test.batch) {
    std::vector<Literal> arguments;
    for (const Operand& operand : operands) {
      Literal& literal = arguments.emplace_back(operand.array.ShapeIn(test.batch));
      for (int64_t problem = first, i = 0; problem < first + test.batch; ++problem) {
        for (const Number x : operand.problems[problem % count].values)
          IsComplex(literal.type()) ? literal.SetComplex(i++, x) : literal.SetDouble(i++, x.real());
      }
    }
    const Literal result = RequireOk(executable->Run(arguments, {.threads = 2}));
    if (test.target == "cpu") CHECK((result == RequireOk(executable->Run(arguments))));
    const std::vector<Literal> leaves = result.Leaves();
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      const int64_t end = std::min(first + test.batch, count);
      for (int64_t problem = first, i = 0; problem < end; ++problem) {
        for (Number& x : outputs[problem].emplace_back(results[leaf].Zeros()).values)
          x = leaves[leaf].GetComplex(i++);
      }
    }
  }
  return outputs;
}

// The same for a LAPACK routine. `config` is as in "uplo = 76".
inline std::vector<Matrices> Call(const Case& test, const std::string& routine,
                                  std::string_view config, const std::vector<Operand>& operands,
                                  const std::vector<Array>& results) {
  return Run(test, "custom-call",
             Format("custom_call_target=\"{}\", api_version=API_VERSION_TYPED_FFI, "
                    "backend_config={{{}}}",
                    test.Target(routine), config),
             operands, results);
}

// As in LAPACK's tests, a residual is measured in units of the rounding that a stable method may
// make, and this many are allowed. Its unit grows with the order, and ours with the square root.
inline constexpr double kThreshold = 8;

// Of a residual, to a bound on the whole.
inline double Ratio(const Case& test, const Matrix& residual, double bound) {
  const double order = static_cast<double>(std::max(test.m, test.n));
  const double norm = Norm(residual);
  return norm == 0 ? 0 : norm / bound / (std::sqrt(order) * test.epsilon());
}

// The same with a bound for each entry, which small rows of a graded matrix must meet too.
inline double Ratio(const Case& test, const Matrix& residual, const Matrix& bounds) {
  const Matrix relative = Tabulate(residual.rows, residual.columns, [&](int64_t i, int64_t j) {
    return residual(i, j) == 0.0 ? 0 : Size(residual(i, j)) / Size(bounds(i, j));
  });
  return Ratio(test, relative, 1);
}

}  // namespace hlocc::matrix_testing
