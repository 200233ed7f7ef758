#include "targets/gpu/passes/matrix_exprs.h"

#include <cmath>

#include "lib/ir/lapack_call.h"

namespace hlocc {

Expr MatrixExprs::Zeros(ElementType type, Dims sizes) const {
  return {b_, hlocc::Zeros(b_, Shape(type, std::move(sizes)))};
}

Expr MatrixExprs::Nan(ElementType type) const {
  const Expr nan(b_, b_.Splat(Shape(ComponentType(type)), NAN));
  return IsComplex(type) ? nan.Apply(Opcode::kComplex, {nan}) : nan;
}

Expr MatrixExprs::Places(Expr like, int64_t dim) const {
  return {b_, b_.Iota(Shape(ElementType::kS32, like->dims()), dim)};
}

Expr MatrixExprs::Entries(Expr like, Direction direction) const {
  return Places(like, kRowDim).Compare(direction, Places(like, kColumnDim));
}

Expr MatrixExprs::Part(Expr a, int64_t dim, int64_t begin, int64_t end) const {
  return end - begin == a->dims()[dim] ? a : Expr(b_, b_.SliceInDim(a, dim, begin, end));
}

Expr MatrixExprs::Join(Expr first, Expr second, int64_t dim) const {
  return {b_, b_.Concatenate({first, second}, dim)};
}

Expr MatrixExprs::Pad(Expr a, int64_t dim, int64_t before, int64_t after) const {
  std::vector<PadDim> padding(a->rank());
  padding[dim] = {before, after};
  return {b_, b_.Op(Opcode::kPad, {a, a.Real(0)}, {attr::kPadding(padding)})};
}

Expr MatrixExprs::Resize(Expr a, int64_t dim, int64_t size) const {
  const int64_t more = size - a->dims()[dim];
  return more > 0 ? Pad(a, dim, 0, more) : Part(a, dim, 0, size);
}

Expr MatrixExprs::Resize(Expr a, const Dims& sizes) const {
  for (int64_t dim = 0; dim < a->rank(); ++dim) a = Resize(a, dim, sizes[dim]);
  return a;
}

Expr MatrixExprs::Extend(Expr a, int64_t order) const {
  if (order == Rows(a)) return a;
  const Expr grown = Resize(a, {a->dims()[0], order, order});
  const Expr is_added = Places(grown, kRowDim) >= Rows(a);
  return (is_added & Entries(grown, Direction::kEq)).Select(a.Real(1), grown);
}

Operands MatrixExprs::Starts(Expr a, int64_t dim, Expr begin) const {
  Operands starts(a->rank(), Int(0));
  starts[dim] = begin;
  return starts;
}

Expr MatrixExprs::Window(Expr a, int64_t dim, Expr begin, int64_t size) const {
  if (size == a->dims()[dim]) return a;
  Operands operands = Starts(a, dim, begin);
  operands.insert(operands.begin(), a);
  Dims sizes = a->dims();
  sizes[dim] = size;
  return {b_, b_.Op(Opcode::kDynamicSlice, operands, {attr::kDynamicSliceSizes(sizes)})};
}

Expr MatrixExprs::WithWindow(Expr a, int64_t dim, Expr begin, Expr window) const {
  if (window->dims() == a->dims()) return window;
  Operands operands = Starts(a, dim, begin);
  operands.insert(operands.begin(), {a, window});
  return {b_, b_.Op(Opcode::kDynamicUpdateSlice, operands)};
}

Expr MatrixExprs::ShiftUp(Expr a, int64_t dim, Expr distance) const {
  const int64_t size = a->dims()[dim];
  return Window(Pad(a, dim, 0, size), dim, distance, size);
}

Expr MatrixExprs::ShiftDown(Expr a, int64_t dim, Expr distance) const {
  const int64_t size = a->dims()[dim];
  return Window(Pad(a, dim, size, 0), dim, Int(size) - distance, size);
}

Expr MatrixExprs::Conjugate(Expr z) const {
  if (!IsComplex(z->type())) return z;
  const Expr real = z.Apply(Opcode::kReal);
  return real.Apply(Opcode::kComplex, {z.Apply(Opcode::kImag).Apply(Opcode::kNegate)});
}

Expr MatrixExprs::Adjoint(Expr a) const {
  return Conjugate({b_, b_.Transpose(a, {0, kRowDim, kColumnDim})});
}

Expr MatrixExprs::Multiply(Expr a, char op_a, Expr b, char op_b) const {
  if (IsComplex(a->type())) return MultiplyComplex(a, op_a, b, op_b);
  return {b_, b_.Op(Opcode::kDot, {b, a},
                    {attr::kLhsBatchDims({0}), attr::kRhsBatchDims({0}),
                     attr::kLhsContractingDims({op_b == 'N' ? kRowDim : kColumnDim}),
                     attr::kRhsContractingDims({op_a == 'N' ? kColumnDim : kRowDim}),
                     attr::kOperandPrecision({Precision::kHighest, Precision::kHighest})})};
}

// Two real products of twice the size, rather than four. What is doubled is never the large matrix
// that a panel meets: it is the depth if that is a panel's, and otherwise the rows of `a`.
Expr MatrixExprs::MultiplyComplex(Expr a, char op_a, Expr b, char op_b) const {
  auto parts = [](Expr z) { return std::pair(z.Apply(Opcode::kReal), z.Apply(Opcode::kImag)); };
  const auto [a_re, a_im] = parts(op_a == 'C' ? Conjugate(a) : a);
  const auto [b_re, b_im] = parts(op_b == 'C' ? Conjugate(b) : b);
  const int64_t row_dim = op_a == 'N' ? kRowDim : kColumnDim;
  const int64_t depth_dim = op_a == 'N' ? kColumnDim : kRowDim;
  const int64_t rows = a->dims()[row_dim];
  if (a->dims()[depth_dim] <= rows) {
    const Expr both = Join(b_re, b_im, op_b == 'N' ? kRowDim : kColumnDim);
    const Expr re = Multiply(Join(a_re, a_im.Apply(Opcode::kNegate), depth_dim), op_a, both, op_b);
    return re.Apply(Opcode::kComplex, {Multiply(Join(a_im, a_re, depth_dim), op_a, both, op_b)});
  }
  const Expr both = Join(a_re, a_im, row_dim);
  const Expr by_re = Multiply(both, op_a, b_re, op_b);
  const Expr by_im = Multiply(both, op_a, b_im, op_b);
  auto half = [&](Expr x, int64_t i) { return Part(x, kRowDim, i * rows, (i + 1) * rows); };
  const Expr re = half(by_re, 0) - half(by_im, 1);
  return re.Apply(Opcode::kComplex, {half(by_re, 1) + half(by_im, 0)});
}

Expr MatrixExprs::Solve(const SolveForm& form, Expr a, Expr b) const {
  const Transposition op = form.op == 'N'   ? Transposition::kNone
                           : form.op == 'T' ? Transposition::kTranspose
                                            : Transposition::kAdjoint;
  return {b_, b_.Op(Opcode::kTriangularSolve, {a, b},
                    {attr::kLeftSide(!form.left), attr::kLower(!form.lower),
                     attr::kUnitDiagonal(form.unit_diagonal), attr::kTransposeA(op)})};
}

Exprs MatrixExprs::Call(std::string_view routine, Expr a, std::vector<Shape> others,
                        std::vector<Attribute> attributes) const {
  others.insert(others.begin(), a->shape());
  attributes.push_back(
      attr::kCustomCallTarget(Format("lapack_{}{}_ffi", LapackPrefix(a->type()), routine)));
  return ElementsOf(
      b_, b_.Op(Opcode::kCustomCall, Shape::Tuple(std::move(others)), {a}, std::move(attributes)));
}

Expr MatrixExprs::Permutation(Expr pivots, int64_t rows) const {
  return {b_, b_.Op(Opcode::kCustomCall, Shape(ElementType::kS32, {pivots->dims()[0], rows}),
                    {pivots - 1}, {attr::kCustomCallTarget("cu_lu_pivots_to_permutation")})};
}

Expr MatrixExprs::Permute(Expr a, Expr order) const {
  return {b_, b_.Op(Opcode::kGather, Shape(a->type(), {a->dims()[0], Columns(a), order->dims()[1]}),
                    {a, order},
                    {attr::kOffsetDims({kColumnDim}), attr::kCollapsedSliceDims({kRowDim}),
                     attr::kStartIndexMap({kRowDim}), attr::kOperandBatchingDims({0}),
                     attr::kStartIndicesBatchingDims({0}), attr::kIndexVectorDim(2),
                     attr::kSliceSizes({1, Columns(a), 1})})};
}

}  // namespace hlocc
