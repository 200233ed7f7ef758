// With a matrix in each lane, a transfer is a transpose. It takes a few neighbouring scalars of
// each matrix at a time, as many as fill 16 bytes, since that needs only loads into parts of a
// register and the shuffles that stay within those parts. But where the matrices fall into the same
// sets of the cache, a line would be gone before its next piece is read, so it takes whole vectors.
#include "targets/cpu/kernels/matrix_transfers.h"

#include <llvm/Analysis/VectorUtils.h>

#include "targets/codegen/arithmetic/vectors.h"

namespace hlocc::small_matrix {
namespace {

constexpr int64_t kPieceBytes = 16;

int64_t PartBytes(const Matrix& a) { return a.part->getScalarSizeInBits() / 8; }
int64_t Scalars(const Matrix& a) { return a.rows * a.columns * a.parts(); }

// Transposes each square of neighbouring lanes in the vectors: first its blocks of `piece` lanes,
// and then each of those.
void TransposeSquares(llvm::IRBuilder<>& b, Values& vectors, int piece) {
  const int count = LanesOf(vectors[0]);
  const int side = static_cast<int>(vectors.size());
  for (int block = side / 2; block >= piece; block /= 2) {
    for (int k = 0; k < side; ++k) {
      if ((k & block) == 0) ExchangeBlocks(b, vectors[k], vectors[k + block], block);
    }
  }
  for (int round = 1; round < piece; round *= 2) {
    const Values old = vectors;
    for (int k = 0; k < side; ++k) {
      const int first = k - k % piece + k % piece / 2;
      vectors[k] = Shuffle(b, old[first], old[first + piece / 2], count, [&](int i) {
        return i % 2 * count + i - i % piece + (k % 2 * piece + i % piece) / 2;
      });
    }
  }
}

// Between the problems of a group and `a`, which has a vector for each of their scalars.
class Transposer {
 public:
  Transposer(const Matrix& a, Problems problems)
      : code_(*a.code), b_(code_.b()), a_(a), problems_(problems), alignment_(PartBytes(a)) {
    const bool has_gaps = a.column_step != a.rows * a.row_step;
    runs_ = has_gaps ? a.columns : 1;
    length_ = Scalars(a) / runs_;
    const int64_t most = PowerOfTwoBelow(std::min<int64_t>(length_, a.lanes));
    piece_ = static_cast<int>(std::min(most, kPieceBytes / PartBytes(a)));
    side_ = Scalars(a) * PartBytes(a) % kAliasingBytes == 0 ? static_cast<int>(most) : piece_;
  }

  void Pack() const {
    ForEachSquare([&](llvm::Value* array, llvm::Value* packed) {
      llvm::Type* type = llvm::FixedVectorType::get(a_.part, side_);
      Values vectors;
      for (int k = 0; k < side_; ++k) {
        Values pieces;
        for (int lane = k; lane < a_.lanes; lane += side_)
          pieces.push_back(b_.CreateAlignedLoad(type, OfLane(array, lane), alignment_));
        vectors.push_back(pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(b_, pieces));
      }
      TransposeSquares(b_, vectors, piece_);
      for (int k = 0; k < side_; ++k)
        b_.CreateAlignedStore(vectors[k], At(packed, k * a_.lanes), alignment_);
    });
  }

  void Unpack() const {
    ForEachSquare([&](llvm::Value* array, llvm::Value* packed) {
      llvm::Type* type = llvm::FixedVectorType::get(a_.part, a_.lanes);
      Values vectors;
      for (int k = 0; k < side_; ++k)
        vectors.push_back(b_.CreateAlignedLoad(type, At(packed, k * a_.lanes), alignment_));
      TransposeSquares(b_, vectors, piece_);
      for (int lane = 0; lane < std::min<int64_t>(a_.lanes, problems_.count); ++lane) {
        llvm::Value* piece = SliceLanes(b_, vectors[lane % side_], lane - lane % side_, side_);
        b_.CreateAlignedStore(piece, OfLane(array, lane), alignment_);
      }
    });
  }

 private:
  // The last square of a run moves back, to end with it.
  void ForEachSquare(absl::FunctionRef<void(llvm::Value* array, llvm::Value* packed)> body) const {
    code_.For(0, runs_, [&](Lanes run) {
      llvm::Value* array = At(problems_.data, run * length_);
      llvm::Value* packed = At(a_.data, run * a_.column_step);
      auto square = [&](Lanes i) {
        const Lanes start = length_ % side_ == 0 ? i * side_ : AtMost(i * side_, length_ - side_);
        llvm::Value* in_array = At(array, start);
        body(in_array, At(packed, start * a_.lanes));
      };
      const int64_t squares = CeilDiv(length_, side_);
      code_.scratch() != nullptr ? code_.Loop(0, squares, square) : code_.For(0, squares, square);
    });
  }

  llvm::Value* At(llvm::Value* base, Term offset) const {
    return b_.CreateGEP(a_.part, base, code_.Index(offset).value());
  }
  llvm::Value* OfLane(llvm::Value* first, int64_t lane) const {
    return At(first, std::min(lane, problems_.count - 1) * Scalars(a_));
  }

  const MatrixBuilder& code_;
  llvm::IRBuilder<>& b_;
  Matrix a_;
  Problems problems_;
  llvm::Align alignment_;
  int64_t runs_;    // Of scalars that are neighbours on both sides,
  int64_t length_;  // and of each.
  int piece_;
  int side_;
};

// A matrix that is to stay in registers cannot be indexed by a transposer's loop.
Matrix Staging(const MatrixBuilder& code, const Matrix& a) {
  Matrix staging = a;
  if (code.form().is_unrolled && code.scratch() != nullptr) staging.data = code.scratch();
  return staging;
}

// Whether the workspace holds the same bytes as the array.
bool IsPlain(const Matrix& a, Problems problems) {
  return a.lanes == 1 ? !a.is_padded : Scalars(a) == 1 && problems.count >= a.lanes;
}

// As `a` lies in one problem of an array.
Matrix ViewLike(const Matrix& a, Problems problems, bool by_rows) {
  Matrix view = a.Elements().Transposed(by_rows);
  view.data = problems.data;
  view.row_step = a.parts();
  view.column_step = a.parts() * view.rows;
  view.imaginary_step = a.parts() - 1;
  return view.Transposed(by_rows);
}

void CopyPlain(const MatrixBuilder& code, const Matrix& a, llvm::Value* to, llvm::Value* from) {
  if (!code.form().is_unrolled) {
    const llvm::Align alignment(PartBytes(a));
    code.b().CreateMemCpy(to, alignment, from, alignment,
                          code.Index(Scalars(a) * a.lanes * PartBytes(a)).value());
    return;
  }
  Matrix source = a;
  Matrix target = a;
  source.data = from;
  target.data = to;
  code.Copy(target, source);
}

// Calls `move` for each vector of rows, with the number of those that the matrix has.
void ForEachRun(const MatrixBuilder& code, const Matrix& a,
                absl::FunctionRef<void(const Rows&, Lanes j, int64_t count)> move) {
  const int lanes = code.form().row_lanes;
  const int64_t whole = a.rows / lanes;
  code.For(0, a.columns, [&](Lanes j) {
    code.ForRows(0, whole * lanes, [&](const Rows& r) { move(r, j, lanes); });
    if (a.rows % lanes != 0) move({.first = code.Index(whole * lanes)}, j, a.rows % lanes);
  });
}

}  // namespace

Matrix NewLike(MatrixBuilder& code, int64_t rows, int64_t columns, ElementType type, bool by_rows) {
  if (!by_rows || code.form().row_lanes > 1) return code.NewMatrix(rows, columns, type);
  const auto [stored_rows, stored_columns] = std::pair(columns, rows);
  return code.NewMatrix(stored_rows, stored_columns, type).Transposed();
}

void Read(const MatrixBuilder& code, const Matrix& a, Problems from, bool by_rows) {
  if (IsPlain(a, from)) return CopyPlain(code, a, a.data, from.data);
  if (a.lanes > 1) {
    const Matrix staging = Staging(code, a);
    Transposer(staging.Transposed(by_rows), from).Pack();
    if (staging.data != a.data) code.Copy(a, staging);
    return;
  }
  const Matrix view = ViewLike(a, from, by_rows);
  if (by_rows) {
    code.Fill(a, 0);
    return code.Copy(a, view);
  }
  ForEachRun(code, a, [&](const Rows& r, Lanes j, int64_t count) {
    a.Set(r, j, ReadRun(view, r.first, j, count, code.form().row_lanes));
  });
}

void Write(const MatrixBuilder& code, const Matrix& a, Problems to, bool by_rows) {
  if (IsPlain(a, to)) return CopyPlain(code, a, to.data, a.data);
  if (a.lanes > 1) {
    const Matrix staging = Staging(code, a);
    if (staging.data != a.data) code.Copy(staging, a);
    return Transposer(staging.Transposed(by_rows), to).Unpack();
  }
  const Matrix view = ViewLike(a, to, by_rows);
  if (by_rows) return code.Copy(view, a);
  ForEachRun(code, a, [&](const Rows& r, Lanes j, int64_t count) {
    WriteRun(view, r.first, j, count, a(r, j));
  });
}

Number ReadRun(const Matrix& view, Term i, Term j, int64_t count, int lanes) {
  if (lanes == 1) return view(i, j);
  llvm::IRBuilder<>& b = view.code->b();
  const int scalars = static_cast<int>(count) * view.parts();
  llvm::Type* type = llvm::FixedVectorType::get(view.part, scalars);
  llvm::Value* run = b.CreateAlignedLoad(type, view.Address(i, j), llvm::Align(PartBytes(view)));
  auto part = [&](int number) {
    llvm::SmallVector<int> mask(lanes, scalars);
    for (int lane = 0; lane < count; ++lane) mask[lane] = lane * view.parts() + number;
    return view.code->Index(0).With(
        b.CreateShuffleVector(run, llvm::Constant::getNullValue(type), mask));
  };
  const Lanes re = part(0);
  return view.parts() == 1 ? Number(re) : Number(re, part(1));
}

void WriteRun(const Matrix& view, Term i, Term j, int64_t count, const Number& x) {
  if (x.re.count() == 1) return view.Set(i, j, x);
  llvm::IRBuilder<>& b = view.code->b();
  llvm::SmallVector<int> mask;
  for (int k = 0; k < count * view.parts(); ++k)
    mask.push_back(k % view.parts() * x.re.count() + k / view.parts());
  llvm::Value* run = b.CreateShuffleVector(x.re.value(), x.ImOrZero().value(), mask);
  b.CreateAlignedStore(run, view.Address(i, j), llvm::Align(PartBytes(view)));
}

}  // namespace hlocc::small_matrix
