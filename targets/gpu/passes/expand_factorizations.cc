// One thread block factors a small matrix, or a narrow panel, well. Everything else is said in HLO,
// where nearly all the work is in matrix products and so uses the whole device.
//
// A large matrix is cut in two, again and again. For Cholesky, L11 is the factor of A11,
// L21 = A21 L11^-H, and L22 is the factor of A22 - L21 L21^H. Solves, LU and QR go the same way.
// A product of reflections is applied all at once, as I - V T V^H.
//
// What is left is `triangular-solve` and the calls potrf, getrf, geqrf and
// cu_lu_pivots_to_permutation. Matrices here are as LAPACK sees them: [batch, columns, rows].
#include <cmath>

#include "lib/ir/lapack_call.h"
#include "passes/common/expansion.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using R = LapackRoutine;

using gpu_tuning::kPanelColumns;

constexpr int64_t kRowDim = 2;
constexpr int64_t kColumnDim = 1;

// The order of the largest matrix that a block takes whole. It has at most 32 KiB.
int64_t MaxOrder(ElementType type) { return ByteWidth(type) <= 8 ? 64 : 32; }

bool FitsBlock(ElementType type, int64_t rows, int64_t columns) {
  return columns <= kPanelColumns || std::max(rows, columns) <= MaxOrder(type);
}

int64_t Half(int64_t n) { return RoundUp(n / 2, kPanelColumns); }
int64_t Rows(Expr a) { return a->dims()[kRowDim]; }
int64_t Columns(Expr a) { return a->dims()[kColumnDim]; }

// op(a) x = b, or x op(a) = b. An op is LAPACK's letter: N, T or C.
struct SolveForm {
  bool left;
  bool lower;
  bool unit_diagonal = false;
  char op = 'N';
};

// Builds the operations on a batch of matrices of one type. Results are in LAPACK's order.
class Blocker {
 public:
  Blocker(Builder& b, ElementType type, int64_t batch) : b_(b), type_(type), batch_(batch) {}

  Expr Solve(const SolveForm& form, Expr a, Expr b) {
    const int64_t n = Rows(a);
    if (n <= MaxOrder(type_)) {
      const Transposition op = form.op == 'N'   ? Transposition::kNone
                               : form.op == 'T' ? Transposition::kTranspose
                                                : Transposition::kAdjoint;
      return {b_, b_.Op(Opcode::kTriangularSolve, {a, b},
                        {attr::kLeftSide(!form.left), attr::kLower(!form.lower),
                         attr::kUnitDiagonal(form.unit_diagonal), attr::kTransposeA(op)})};
    }
    const int64_t h = Half(n);
    const int64_t dim = form.left ? kRowDim : kColumnDim;
    const bool backward = form.left != (form.lower == (form.op == 'N'));
    const Expr early_a = Quarter(a, h, backward, backward);
    const Expr early = Solve(form, early_a, Part(b, dim, h, backward));
    const Expr link = Quarter(a, h, form.lower, !form.lower);
    const Expr known =
        form.left ? Multiply(link, form.op, early, 'N') : Multiply(early, 'N', link, form.op);
    const Expr late_a = Quarter(a, h, !backward, !backward);
    const Expr late = Solve(form, late_a, Part(b, dim, h, !backward) - known);
    return backward ? Join(late, early, dim) : Join(early, late, dim);
  }

  Exprs Potrf(Expr a, bool lower) {
    if (Rows(a) <= MaxOrder(type_)) {
      return Call("potrf", a, {Ints({})}, {attr::kLower(lower)});
    }
    const int64_t h = Half(Rows(a));
    const Exprs first = Potrf(Quarter(a, h, false, false), lower);
    const Expr side =
        Solve({.left = !lower, .lower = lower, .op = 'C'}, first[0], Quarter(a, h, lower, !lower));
    const Expr rest = Quarter(a, h, true, true);
    const Expr reduced = rest - Multiply(side, lower ? 'N' : 'C', side, lower ? 'C' : 'N');
    const Exprs second =
        Potrf(Entries(rest, lower ? Direction::kGe : Direction::kLe).Select(reduced, rest), lower);
    const Expr unused = Quarter(a, h, !lower, lower);
    const Expr left = Join(first[0], lower ? side : unused, kRowDim);
    const Expr right = Join(lower ? unused : side, second[0], kRowDim);
    return {Join(left, right, kColumnDim), FirstFailure(first[1], second[1], h)};
  }

  // The other triangle is zero. A matrix that is not positive definite gives NaN throughout.
  Expr Cholesky(Expr a, bool lower) {
    const Exprs results = Potrf(a, lower);
    const Expr factor =
        Entries(a, lower ? Direction::kGe : Direction::kLe).Select(results[0], a.Real(0));
    const Expr succeeded = results[1].Compare(Direction::kEq, results[1].Int(0));
    return succeeded.Broadcast(a->dims(), {0}).Select(factor, Nan());
  }

  Exprs Getrf(Expr a) {
    const int64_t m = Rows(a);
    const int64_t n = Columns(a);
    if (FitsBlock(type_, m, n)) return Call("getrf", a, {Ints({std::min(m, n)}), Ints({})});
    const int64_t h = std::min(Half(n), m);
    const Exprs first = Getrf(Part(a, kColumnDim, h, false));
    const Expr right = Exchange(Part(a, kColumnDim, h, true), first[1]);
    const Expr corner = Part(first[0], kRowDim, h, false);
    const Expr u = Solve({.left = true, .lower = true, .unit_diagonal = true}, corner,
                         Part(right, kRowDim, h, false));
    const Expr top = Join(corner, u, kColumnDim);
    if (h == m) return {top, first[1], first[2]};
    const Expr l = Part(first[0], kRowDim, h, true);
    const Expr known = Multiply(l, 'N', u, 'N');
    const Exprs second = Getrf(Part(right, kRowDim, h, true) - known);
    const Expr bottom = Join(Exchange(l, second[1]), second[0], kColumnDim);
    return {Join(top, bottom, kRowDim), Join(first[1], second[1] + h, 1),
            FirstFailure(first[2], second[2], h)};
  }

  Exprs Geqrf(Expr a) {
    const int64_t m = Rows(a);
    const int64_t n = Columns(a);
    if (FitsBlock(type_, m, n)) return Call("geqrf", a, {Shape(type_, {batch_, std::min(m, n)})});
    const int64_t h = std::min(Half(n), m);
    const Exprs first = Geqrf(Part(a, kColumnDim, h, false));
    const Expr right =
        Reflect(first[0], first[1], /*left=*/true, /*adjoint=*/true, Part(a, kColumnDim, h, true));
    if (h == m) return {Join(first[0], right, kColumnDim), first[1]};
    const Exprs second = Geqrf(Part(right, kRowDim, h, true));
    const Expr done = Join(Part(right, kRowDim, h, false), second[0], kRowDim);
    return {Join(first[0], done, kColumnDim), Join(first[1], second[1], 1)};
  }

  // Multiplies c by Q = I - V T V^H. With D the diagonal of tau and S the part of V^H V above its
  // diagonal, T = (I + D S)^-1 D, which holds even where tau is zero. Z is V T^H.
  Expr Reflect(Expr reflectors, Expr tau, bool left, bool adjoint, Expr c) {
    const int64_t count = tau->dims()[1];
    if (count == 0) return c;
    Expr v = Part(reflectors, kColumnDim, count, false);
    const Expr ones = Identity(v);
    v = Entries(v, Direction::kGt).Select(v, ones);
    Expr inner = Multiply(v, 'C', v, 'N');
    inner = inner * tau.Broadcast(inner->dims(), {0, kRowDim});
    const Expr z = Solve({.left = false, .lower = false, .unit_diagonal = true, .op = 'C'}, inner,
                         v * Conjugate(tau).Broadcast(v->dims(), {0, kColumnDim}));
    const Expr p = adjoint ? z : v;
    const Expr q = adjoint ? v : z;
    return c - (left ? Multiply(p, 'N', Multiply(q, 'C', c, 'N'), 'N')
                     : Multiply(Multiply(c, 'N', p, 'N'), 'N', q, 'C'));
  }

  // The products would spread a NaN in one reflection over all of Q, although the columns before
  // its own do not depend on it. So it is left out, and the other columns become NaN afterwards.
  Expr Orgqr(Expr reflectors, Expr tau) {
    const int64_t count = tau->dims()[1];
    if (count == 0) return Identity(reflectors);
    const Expr is_number = tau.Compare(Direction::kEq, tau);
    const Expr v = Part(reflectors, kColumnDim, count, false);
    const Expr q = Reflect(is_number.Broadcast(v->dims(), {0, kColumnDim}).Select(v, v.Real(0)),
                           is_number.Select(tau, tau.Real(0)), /*left=*/true, /*adjoint=*/false,
                           Identity(reflectors));
    const Expr none = IndexConstant(b_, Columns(q));
    const Expr first_nan(
        b_, b_.Op(Opcode::kReduce, {is_number.Select(none, IndexIota(b_, tau->dims(), 1)), none},
                  {attr::kDimensions({1}),
                   attr::kToApply(b_.Reducer(Opcode::kMinimum, ElementType::kS64))}));
    const Expr column = IndexIota(b_, q->dims(), kColumnDim);
    return (column < first_nan.Broadcast(q->dims(), {0})).Select(q, Nan());
  }

 private:
  Expr Identity(Expr like) { return Entries(like, Direction::kEq).As(type_); }

  Expr Nan() {
    const Expr nan(b_, b_.Splat(Shape(ComponentType(type_)), NAN));
    return IsComplex(type_) ? nan.Apply(Opcode::kComplex, {nan}) : nan;
  }

  Shape Ints(const Dims& sizes) const { return Shape(ElementType::kS32, Concat({batch_}, sizes)); }

  // A routine whose first result is like its operand.
  Exprs Call(std::string_view routine, Expr a, std::vector<Shape> others,
             std::vector<Attribute> attributes = {}) {
    others.insert(others.begin(), a->shape());
    attributes.push_back(
        attr::kCustomCallTarget(Format("lapack_{}{}_ffi", LapackPrefix(type_), routine)));
    return ElementsOf(b_, b_.Op(Opcode::kCustomCall, Shape::Tuple(std::move(others)), {a},
                                std::move(attributes)));
  }

  // What lies before `cut` along a dimension, or from there on.
  Expr Part(Expr a, int64_t dim, int64_t cut, bool second) {
    return {b_, b_.SliceInDim(a, dim, second ? cut : 0, second ? a->dims()[dim] : cut)};
  }
  Expr Quarter(Expr a, int64_t cut, bool bottom, bool right) {
    return Part(Part(a, kRowDim, cut, bottom), kColumnDim, cut, right);
  }
  Expr Join(Expr first, Expr second, int64_t dim) {
    return {b_, b_.Concatenate({first, second}, dim)};
  }

  // Compares the row of each entry with its column.
  Expr Entries(Expr a, Direction direction) {
    const Shape shape(ElementType::kS32, a->dims());
    const Expr row(b_, b_.Iota(shape, kRowDim));
    return row.Compare(direction, b_.Iota(shape, kColumnDim));
  }

  Expr Conjugate(Expr z) {
    if (!IsComplex(type_)) return z;
    const Expr real = z.Apply(Opcode::kReal);
    return real.Apply(Opcode::kComplex, {z.Apply(Opcode::kImag).Apply(Opcode::kNegate)});
  }

  Expr Multiply(Expr a, char op_a, Expr b, char op_b) {
    if (op_a == 'C') a = Conjugate(a);
    if (op_b == 'C') b = Conjugate(b);
    return {b_, b_.Op(Opcode::kDot, {b, a},
                      {attr::kLhsBatchDims({0}), attr::kRhsBatchDims({0}),
                       attr::kLhsContractingDims({op_b == 'N' ? kRowDim : kColumnDim}),
                       attr::kRhsContractingDims({op_a == 'N' ? kColumnDim : kRowDim}),
                       attr::kOperandPrecision({Precision::kHighest, Precision::kHighest})})};
  }

  // Exchanges rows as getrf's pivots say.
  Expr Exchange(Expr a, Expr pivots) {
    Instruction* order = b_.Op(Opcode::kCustomCall, Ints({Rows(a)}), {pivots - 1},
                               {attr::kCustomCallTarget("cu_lu_pivots_to_permutation")});
    return {b_, b_.Op(Opcode::kGather, a->shape(), {a, order},
                      {attr::kOffsetDims({kColumnDim}), attr::kCollapsedSliceDims({kRowDim}),
                       attr::kStartIndexMap({kRowDim}), attr::kOperandBatchingDims({0}),
                       attr::kStartIndicesBatchingDims({0}), attr::kIndexVectorDim(2),
                       attr::kSliceSizes({1, Columns(a), 1})})};
  }

  // The `info` of two parts, of which the second starts at `offset`.
  static Expr FirstFailure(Expr first, Expr second, int64_t offset) {
    const Expr moved = second + offset;
    const Expr later = (second >= 1).Select(moved, second);
    return (first >= 1).Select(first, later);
  }

  Builder& b_;
  ElementType type_;
  int64_t batch_;
};

bool NeedsExpansion(const Instruction& inst) {
  if (inst.Is(Opcode::kCholesky)) return !IsNarrowFloat(inst.type());
  if (inst.Is(Opcode::kTriangularSolve)) {
    return inst.operand(0)->dims().back() > MaxOrder(inst.type());
  }
  if (!inst.Is(Opcode::kCustomCall) || !IsDeviceKernel(inst)) return false;
  const LapackCall call = AsLapackCall(inst);
  if (!call.is_transposed || call.routine == R::kPivotsToPermutation) return false;
  const bool has_kernel = Contains(std::array{R::kPotrf, R::kGetrf, R::kGeqrf}, call.routine);
  return !has_kernel || call.m * call.n == 0 || !FitsBlock(call.type, call.m, call.n);
}

Exprs Compute(Blocker& blocker, const LapackCall& call, bool is_op, const Exprs& x) {
  const bool left = call.side == 'L';
  const bool lower = call.uplo == 'L';
  switch (call.routine) {
    case R::kPotrf:
      return is_op ? Exprs{blocker.Cholesky(x[0], lower)} : blocker.Potrf(x[0], lower);
    case R::kTrsm:
      return {blocker.Solve({left, lower, call.diag == 'U', call.trans}, x[0], x[1])};
    case R::kGetrf:
      return blocker.Getrf(x[0]);
    case R::kGeqrf:
      return blocker.Geqrf(x[0]);
    case R::kOrgqr:
      return {blocker.Orgqr(x[0], x[1])};
    default:
      return {blocker.Reflect(x[0], x[1], left, call.trans != 'N', x[2])};
  }
}

absl::StatusOr<Instruction*> Expand(Builder& b, Instruction* inst) {
  const std::vector<Shape> shapes = inst->shape().Leaves();
  if (shapes[0].element_count() == 0) return Zeros(b, inst->shape());
  const LapackCall call = AsLapackCall(*inst);
  Exprs operands = OperandsOf(b, *inst);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Dims& sizes = operands[i]->dims();
    const Dims own(sizes.end() - (call.operand_is_matrix[i] ? 2 : 1), sizes.end());
    operands[i] = operands[i].Reshape(Concat({call.batch}, own));
  }
  Blocker blocker(b, call.type, call.batch);
  Exprs results = Compute(blocker, call, !inst->Is(Opcode::kCustomCall), operands);
  for (size_t i = 0; i < results.size(); ++i) results[i] = results[i].Reshape(shapes[i].dims());
  return FromLeaves(b, inst->shape(), results);
}

}  // namespace

absl::StatusOr<bool> ExpandFactorizations(Module& module) {
  return ExpandIf(module, NeedsExpansion, Expand);
}

}  // namespace hlocc
