// The language in which the factorizations of small matrices are written.
//
// An algorithm is written once, for one matrix, and the builder makes of it any of the forms in
// targets/cpu/planning/small_matrix_plan.h. This subtracts a multiple of column k from column j:
//
//   code.ForRows(k + 1, a.rows, [&](const Rows& r) {
//     a.Set(r, j, SubtractProduct(a(r, j), a(r, k), x));
//   });
//
// With a matrix in each lane, `r` is one row and every number is a vector. With the lanes inside a
// matrix, `r` is a vector of rows, `x` is a scalar, and the store leaves rows before k + 1 alone.
//
// An algorithm must not let one lane's result depend on another's values.
#pragma once

#include "targets/cpu/kernels/matrix_numbers.h"

namespace hlocc::small_matrix {

class MatrixBuilder;

// Addresses that are a multiple of this apart compete for a few sets of the first-level cache.
inline constexpr int64_t kAliasingBytes = 1024;

// A number that changes. LLVM keeps it in registers.
class Variable {
 public:
  explicit Variable(const Number& initial);
  Number Get() const;
  Lanes operator*() const { return Get().re; }
  void Set(const Number& x) const;

 private:
  Number slots_;
  llvm::Type* type_;
};

// A vector of neighbouring rows, or one row.
struct Rows {
  Lanes first;
  std::optional<Lanes> numbers;  // Of the rows, as positions (see MatrixBuilder::Position).
  std::optional<Lanes> mask;     // Those that count, if not all.
};

// A matrix in memory, or a list as its one column. Steps count the scalars of its parts.
struct Matrix {
  const MatrixBuilder* code;
  llvm::Value* data;
  llvm::Type* part;  // The type of a real or imaginary part of one element.
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  int64_t imaginary_step;  // Zero if it is real.
  int lanes = 1;           // Of an element.
  // Whether each part of a column is whole vectors of rows, which end in zeros.
  bool is_padded = false;

  int parts() const { return imaginary_step == 0 ? 1 : 2; }
  llvm::Value* Address(Term i, Term j) const;

  Number operator()(Term i, Term j = 0) const;
  Number operator()(const Rows& r, Term j) const;
  Lanes operator[](Term i) const { return (*this)(i).re; }
  void Set(Term i, Term j, const Number& x) const;
  void Set(Term i, const Number& x) const { Set(i, 0, x); }
  void Set(const Rows& r, Term j, const Number& x) const;

  // Views of the same memory, for single elements. Their stores are plain ones, which a vector of
  // rows should not be loaded soon after.
  Matrix Elements() const;
  Matrix Transposed(bool wanted = true) const;
  Matrix From(Term i, Term j) const;  // It keeps the sizes of the whole.
  Matrix Reversed(bool rows_too, bool columns_too) const;
};

class MatrixBuilder {
 public:
  struct Form {
    ElementType type;
    int lanes = 1;      // That each hold a problem of their own.
    int row_lanes = 1;  // One of the two is 1.
    bool is_unrolled = false;
  };

  MatrixBuilder(const lanes::Context& context, Form form, llvm::Value* scratch,
                int64_t scratch_bytes);

  const Form& form() const { return form_; }
  llvm::IRBuilder<>& b() const { return context_.b; }
  llvm::Type* real_type() const;
  bool is_single() const { return ComponentType(form_.type) == ElementType::kF32; }

  // Constants, with a lane for each problem.
  Lanes Real(double x) const;
  Number Zero() const;  // Of the matrices' type.
  Lanes Int32(int32_t x) const;

  // An index is the same in all lanes, and as wide as a pointer.
  Lanes Index(Term i) const;
  // A position is an index that each problem chooses for itself, such as a pivot.
  Lanes Position(Term i) const { return PositionIn(i, form_.lanes); }
  // Indices that bound the positions of all lanes. Unrolled code makes do with `known`.
  Lanes Least(Lanes positions, int64_t known) const;
  Lanes Most(Lanes positions, int64_t known) const;
  Lanes Any(Lanes mask) const;

  using Body = absl::FunctionRef<void(Lanes)>;
  void For(Term begin, Term end, Body body) const;
  void ForDown(Term begin, Term end, Body body) const;  // From end - 1 to begin.
  // A loop even in unrolled code, unless it runs just once.
  void Loop(Term begin, Term end, Body body) const;
  void If(Lanes condition, absl::FunctionRef<void()> body) const;
  void While(absl::FunctionRef<Lanes()> condition, absl::FunctionRef<void()> body) const;
  // Runs `body` for each index in [begin, end) that some lane's position may be, with the mask of
  // those lanes.
  void ForChosen(Lanes position, Term begin, Term end,
                 absl::FunctionRef<void(Lanes index, Lanes mask)> body) const;

  // `end` is the last row of the matrices that the body uses.
  void ForRows(Term begin, int64_t end, absl::FunctionRef<void(const Rows&)> body) const;
  Lanes IsBefore(const Rows& r, Term row) const;
  // Folds those rows, from a `zero` that is neutral. `merge` joins the totals of two lanes.
  using Step = absl::FunctionRef<Number(const Number& total, const Rows&)>;
  Number FoldRows(Term begin, int64_t end, const Number& zero, Step step,
                  absl::FunctionRef<Lanes(Lanes, Lanes)> merge) const;
  Number SumRows(Term begin, int64_t end, const Number& zero, Step step) const;
  // See LargestBits.
  Lanes LargestInRows(Term begin, int64_t end,
                      absl::FunctionRef<Lanes(Lanes largest, const Rows&)> step) const;

  // Room for the problems of all lanes. A list is never read in vectors of rows.
  Matrix NewMatrix(int64_t rows, int64_t columns, ElementType type);
  Matrix NewList(int64_t count, ElementType type);
  // Memory that lies by columns, as one operand or result does.
  Matrix View(llvm::Value* data, int64_t rows, int64_t columns, ElementType type) const;
  // Null if the kernel is inline, and has its matrices on the stack. So does unrolled code, which
  // may use the scratch as it likes.
  llvm::Value* scratch() const { return scratch_; }

  // Lets other code use the stack that the matrices took.
  void Release();

  // Zeros, with `diagonal` on the diagonal.
  void Fill(const Matrix& a, double diagonal) const;
  // Element by element.
  void Copy(const Matrix& to, const Matrix& from) const;

 private:
  Lanes PositionIn(Term i, int count) const;
  llvm::Value* OnStack(int64_t bytes);
  llvm::Value* InScratch(int64_t bytes);
  Matrix New(int64_t rows, int64_t columns, ElementType type, int row_lanes);
  int64_t Alignment() const;

  const lanes::Context& context_;
  Form form_;
  llvm::Value* scratch_;
  int64_t scratch_bytes_;
  int64_t used_bytes_ = 0;
  std::vector<llvm::Value*> on_stack_;
};

// The number that `i` is known to be.
std::optional<int64_t> Known(Lanes i);

}  // namespace hlocc::small_matrix
