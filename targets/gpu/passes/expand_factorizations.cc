// One thread block factors a small matrix, or a narrow panel, well. Everything else is said in HLO,
// where nearly all the work is in matrix products and so uses the whole device.
//
// A large matrix is factored by a loop over its panels, so the code does not grow with its order.
// For Cholesky, a step finds L11 from A11, then L21 = A21 L11^-H, and subtracts L21 L21^H from A22.
// Solves, LU and QR go the same way. A block of reflections is applied as I - V T V^H.
//
// Shapes are static, so the matrix is padded to whole panels, and each step's product covers all of
// it, of which a select keeps A22. A very large matrix wastes less in a few stages, each a loop on
// what the one before has left.
//
// What is left is `triangular-solve` and the calls potrf, getrf, geqrf and
// cu_lu_pivots_to_permutation.
#include "lib/ir/lapack_call.h"
#include "targets/gpu/passes/gpu_passes.h"
#include "targets/gpu/passes/matrix_exprs.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

using R = LapackRoutine;

using gpu_tuning::kPanelColumns;

// The order of the largest matrix that a block takes whole. It has at most 32 KiB.
int64_t MaxOrder(ElementType type) { return ByteWidth(type) <= 8 ? 64 : 32; }

bool FitsBlock(ElementType type, int64_t rows, int64_t columns) {
  return columns <= kPanelColumns || std::max(rows, columns) <= MaxOrder(type);
}

// Of an array with that many s32 for each matrix.
Shape Ints(Expr a, const Dims& sizes = {}) {
  return Shape(ElementType::kS32, Concat({a->dims()[0]}, sizes));
}

// The `info` of two parts, of which the second starts at `offset`.
Expr FirstFailure(Expr first, Expr second, Expr offset) {
  const Expr moved = second + offset;
  const Expr later = (second >= 1).Select(moved, second);
  return (first >= 1).Select(first, later);
}

// One step of a loop over panels. It brings the state up to date, whose first array is a matrix.
class Step : MatrixExprs {
 public:
  Step(Builder& b, Expr begin, int64_t width, Exprs& state)
      : MatrixExprs(b), begin_(begin), end_(begin + width), width_(width), state_(state) {}

  // The state is the right-hand sides.
  void Solve(const SolveForm& form, bool backward, Expr a) {
    Expr& b = state_[0];
    const int64_t dim = form.left ? kRowDim : kColumnDim;
    const Expr link = Panel(a, form.left == (form.op == 'N') ? kColumnDim : kRowDim);
    const Expr found = MatrixExprs::Solve(form, Corner(a), Panel(b, dim));
    const Expr known =
        form.left ? Multiply(link, form.op, found, 'N') : Multiply(found, 'N', link, form.op);
    const Expr is_later = backward ? Places(b, dim) < begin_ : Places(b, dim) >= end_;
    b = WithWindow(is_later.Select(b - known, b), dim, begin_, found);
  }

  // Then comes `info`.
  void Potrf(bool lower) {
    Expr& a = state_[0];
    const auto [across, along] =
        lower ? std::pair(kColumnDim, kRowDim) : std::pair(kRowDim, kColumnDim);
    const Exprs corner = Call("potrf", Corner(a), {Ints(a)}, {attr::kLower(lower)});
    const Expr panel = Panel(a, across);
    const Expr side =
        MatrixExprs::Solve({.left = !lower, .lower = lower, .op = 'C'}, corner[0], panel);
    const Expr reduced = a - Multiply(side, lower ? 'N' : 'C', side, lower ? 'C' : 'N');
    const Expr is_rest =
        Entries(a, lower ? Direction::kGe : Direction::kLe) & (Places(a, across) >= end_);
    a = WithWindow(is_rest.Select(reduced, a), across, begin_,
                   Stack(along, panel, corner[0], side));
    state_[1] = FirstFailure(state_[1], corner[1], begin_);
  }

  // Then come the pivots and `info`.
  void Getrf() {
    Expr& a = state_[0];
    const Exprs factored = Call("getrf", PanelAtTop(a), {Ints(a, {width_}), Ints(a)});
    const Expr order = Permutation(factored[1], Rows(a));
    const Expr rows = Places(order, 1);
    const Expr exchanged =
        Permute(a, (rows < begin_).Select(rows, ShiftDown(order, 1, begin_) + begin_));
    const Expr top = Permute(a, Part(order, 1, 0, width_) + begin_);
    const Expr u = MatrixExprs::Solve({.left = true, .lower = true, .unit_diagonal = true},
                                      Part(factored[0], kRowDim, 0, width_), top);
    const Expr l = PanelInPlace(a, factored[0]);
    const Expr is_rest = (Places(a, kRowDim) >= end_) & (Places(a, kColumnDim) >= end_);
    a = is_rest.Select(exchanged - Multiply(l, 'N', u, 'N'), exchanged);
    a = WithWindow(a, kRowDim, begin_, (Places(u, kColumnDim) >= end_).Select(u, top));
    a = WithWindow(a, kColumnDim, begin_, l);
    state_[1] = WithWindow(state_[1], 1, begin_, factored[1] + begin_);
    state_[2] = FirstFailure(state_[2], factored[2], begin_);
  }

  // Then comes tau.
  void Geqrf() {
    Expr& a = state_[0];
    const Exprs factored = Call("geqrf", PanelAtTop(a), {Shape(a->type(), {a->dims()[0], width_})});
    const Expr panel = PanelInPlace(a, factored[0]);
    // The panel has been read, so V may take its place.
    a = WithWindow(Reflect(panel, factored[1], /*adjoint=*/true, begin_), kColumnDim, begin_,
                   panel);
    state_[1] = WithWindow(state_[1], 1, begin_, factored[1]);
  }

  // The state is the matrix that Q multiplies from the left, after a spare panel.
  void Ormqr(Expr reflectors, Expr tau, bool adjoint) {
    state_[0] = Reflect(Panel(reflectors, kColumnDim), Panel(tau, 1), adjoint, Int(0));
  }

 private:
  Expr Panel(Expr a, int64_t dim) const { return Window(a, dim, begin_, width_); }
  Expr Corner(Expr a) const { return Panel(Panel(a, kColumnDim), kRowDim); }

  // The panel from its diagonal down, and then zeros; and the whole of it, once that is factored.
  Expr PanelAtTop(Expr a) const { return ShiftUp(Panel(a, kColumnDim), kRowDim, begin_); }
  Expr PanelInPlace(Expr a, Expr factored) const {
    const Expr old = Panel(a, kColumnDim);
    return (Places(old, kRowDim) < begin_).Select(old, ShiftDown(factored, kRowDim, begin_));
  }

  // A panel that is `before` up to the diagonal, then `corner`, and then `after`.
  Expr Stack(int64_t dim, Expr before, Expr corner, Expr after) const {
    const Expr places = Places(before, dim);
    const Expr rest =
        (places < end_).Select(ShiftDown(Resize(corner, before->dims()), dim, begin_), after);
    return (places < begin_).Select(before, rest);
  }

  // Applies a panel of reflections to the columns of the matrix after those at `spare`. V goes
  // there, so that one product gives both V^H V and V^H C. With D the diagonal of tau and S the
  // part of V^H V above its diagonal, T = (I + D S)^-1 D, which holds even where tau is zero.
  Expr Reflect(Expr panel, Expr tau, bool adjoint, Expr spare) const {
    const Expr below = Places(panel, kRowDim) - Places(panel, kColumnDim);
    const Expr v =
        (begin_ < below).Select(panel, below.Compare(Direction::kEq, begin_).As(panel->type()));
    const Expr c = WithWindow(state_[0], kColumnDim, spare, v);
    Expr w = Multiply(v, 'C', c, 'N');
    w = w * (adjoint ? Conjugate(tau) : tau).Broadcast(w->dims(), {0, kRowDim});
    const Expr y = MatrixExprs::Solve({.left = true, .lower = adjoint, .unit_diagonal = true},
                                      Window(w, kColumnDim, spare, width_), w);
    const Expr is_rest = (Places(c, kRowDim) >= begin_) & (Places(c, kColumnDim) >= spare + width_);
    return is_rest.Select(c - Multiply(v, 'N', y, 'N'), c);
  }

  const Expr begin_;
  const Expr end_;
  const int64_t width_;
  Exprs& state_;
};

// Builds the whole of each routine. Results are in LAPACK's order.
class Blocker : MatrixExprs {
 public:
  Blocker(Builder& b, const LapackCall& call, int64_t staged_order)
      : MatrixExprs(b), b_(b), call_(call), staged_order_(staged_order) {}

  Expr Solve(Expr a, Expr b) {
    const SolveForm form = {call_.side == 'L', call_.uplo == 'L', call_.diag == 'U', call_.trans};
    const int64_t width = MaxOrder(call_.type);
    if (Rows(a) <= width) return MatrixExprs::Solve(form, a, b);
    const int64_t order = RoundUp(Rows(a), width);
    const bool backward = form.left != (form.lower == (form.op == 'N'));
    const Exprs x =
        ForPanels(order, width, backward, {Extend(a, order)},
                  {Resize(b, form.left ? kRowDim : kColumnDim, order)},
                  [&](Step& step, const Exprs& inputs) { step.Solve(form, backward, inputs[0]); });
    return Resize(x[0], b->dims());
  }

  // potrf, getrf or geqrf.
  Exprs Factor(Expr a) {
    const bool is_cholesky = call_.routine == R::kPotrf;
    if (is_cholesky && Rows(a) <= MaxOrder(call_.type))
      return Call("potrf", a, {Ints(a)}, {attr::kLower(call_.uplo == 'L')});
    const int64_t k = std::min(Rows(a), Columns(a));
    const int64_t width = is_cholesky ? MaxOrder(call_.type) : std::min(k, kPanelColumns);
    const int64_t order = RoundUp(k, width);
    const Expr padded =
        is_cholesky
            ? Extend(a, order)
            : Resize(a, {call_.batch, std::max(Columns(a), order), std::max(Rows(a), order)});
    Exprs results = FactorInStages(padded, width, k > staged_order_ ? gpu_tuning::kStages : 1);
    results[0] = Resize(results[0], a->dims());
    if (!is_cholesky) results[1] = Resize(results[1], 1, k);
    if (call_.routine == R::kGetrf) results[2] = (results[2] < k + 1).Select(results[2], Int(0));
    return results;
  }

  // The other triangle is zero. A matrix that is not positive definite gives NaN throughout.
  Expr Cholesky(Expr a) {
    const Exprs results = Factor(a);
    const Expr factor = Entries(a, call_.uplo == 'L' ? Direction::kGe : Direction::kLe)
                            .Select(results[0], a.Real(0));
    const Expr succeeded = results[1].Compare(Direction::kEq, Int(0));
    return succeeded.Broadcast(a->dims(), {0}).Select(factor, Nan(call_.type));
  }

  // C Q is the adjoint of Q^H C^H.
  Expr Ormqr(Expr reflectors, Expr tau, Expr c) {
    const bool adjoint = call_.trans != 'N';
    return call_.side == 'L' ? MultiplyByQ(reflectors, tau, adjoint, c)
                             : Adjoint(MultiplyByQ(reflectors, tau, !adjoint, Adjoint(c)));
  }

  // The products would spread a NaN in one reflection over all of Q, although the columns before
  // its own do not depend on it. So it is left out, and the other columns become NaN afterwards.
  Expr Orgqr(Expr reflectors, Expr tau) {
    const Expr identity = Entries(reflectors, Direction::kEq).As(call_.type);
    if (call_.reflectors == 0) return identity;
    const Expr is_number = tau.Compare(Direction::kEq, tau);
    const Expr v = Part(reflectors, kColumnDim, 0, call_.reflectors);
    const Expr q = MultiplyByQ(is_number.Broadcast(v->dims(), {0, kColumnDim}).Select(v, v.Real(0)),
                               is_number.Select(tau, tau.Real(0)), /*adjoint=*/false, identity);
    const Expr none = Int(Columns(q));
    const Expr first_nan(b_,
                         b_.Op(Opcode::kReduce, {is_number.Select(none, Places(tau, 1)), none},
                               {attr::kDimensions({1}),
                                attr::kToApply(b_.Reducer(Opcode::kMinimum, ElementType::kS32))}));
    return (Places(q, kColumnDim) < first_nan.Broadcast(q->dims(), {0})).Select(q, Nan(call_.type));
  }

 private:
  using StepBody = absl::FunctionRef<void(Step&, const Exprs& inputs)>;

  // Takes the steps of the first `count` columns.
  Exprs ForPanels(int64_t count, int64_t width, bool backward, const Exprs& inputs, Exprs state,
                  StepBody body) {
    if (count == width) {
      Step only(b_, Int(0), width, state);
      body(only, inputs);
      return state;
    }
    return ForLoop(b_, count / width, inputs, std::move(state),
                   [&](Builder& b, Expr i, const Exprs& inner_inputs, Exprs& inner_state) {
                     const Expr done = i.As(ElementType::kS32) * width;
                     Step step(b, backward ? done.Int(count - width) - done : done, width,
                               inner_state);
                     body(step, inner_inputs);
                   });
  }

  // The shorter side of `a` is a multiple of `width`.
  Exprs FactorInStages(Expr a, int64_t width, int64_t stages) {
    const R routine = call_.routine;
    const int64_t order = std::min(Rows(a), Columns(a));
    const int64_t done = RoundUp(CeilDiv(order, stages), width);
    Exprs state = {a};
    if (routine != R::kPotrf)
      state.push_back(
          Zeros(routine == R::kGetrf ? ElementType::kS32 : call_.type, {call_.batch, done}));
    if (routine != R::kGeqrf) state.push_back(Zeros(ElementType::kS32, {call_.batch}));
    state = ForPanels(done, width, false, {}, state, [&](Step& step, const Exprs&) {
      if (routine == R::kPotrf) return step.Potrf(call_.uplo == 'L');
      routine == R::kGetrf ? step.Getrf() : step.Geqrf();
    });
    if (done == order) return state;

    const Expr bottom = Part(state[0], kRowDim, done, Rows(a));
    const Exprs rest =
        FactorInStages(Part(bottom, kColumnDim, done, Columns(a)), width, stages - 1);
    Expr corner = Part(bottom, kColumnDim, 0, done);
    if (routine == R::kGetrf) corner = Permute(corner, Permutation(rest[1], Rows(corner)));
    state[0] = Join(Part(state[0], kRowDim, 0, done), Join(corner, rest[0], kColumnDim), kRowDim);
    if (routine != R::kPotrf)
      state[1] = Join(state[1], routine == R::kGetrf ? rest[1] + done : rest[1], 1);
    if (routine != R::kGeqrf) state.back() = FirstFailure(state.back(), rest.back(), Int(done));
    return state;
  }

  Expr MultiplyByQ(Expr reflectors, Expr tau, bool adjoint, Expr c) {
    if (call_.reflectors == 0) return c;
    const int64_t width = std::min(call_.reflectors, MaxOrder(call_.type));
    const int64_t count = RoundUp(call_.reflectors, width);
    const Expr v = Resize(Part(reflectors, kColumnDim, 0, call_.reflectors), kColumnDim, count);
    const Expr spare = Zeros(call_.type, {call_.batch, width, Rows(c)});
    const Exprs product = ForPanels(
        count, width, !adjoint, {v, Resize(tau, 1, count)}, {Join(spare, c, kColumnDim)},
        [&](Step& step, const Exprs& inputs) { step.Ormqr(inputs[0], inputs[1], adjoint); });
    return Part(product[0], kColumnDim, width, width + Columns(c));
  }

  Builder& b_;
  const LapackCall& call_;
  int64_t staged_order_;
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

Exprs Compute(Blocker& blocker, const Instruction& inst, R routine, const Exprs& x) {
  if (inst.Is(Opcode::kCholesky)) return {blocker.Cholesky(x[0])};
  switch (routine) {
    case R::kTrsm:
      return {blocker.Solve(x[0], x[1])};
    case R::kOrgqr:
      return {blocker.Orgqr(x[0], x[1])};
    case R::kOrmqr:
      return {blocker.Ormqr(x[0], x[1], x[2])};
    default:
      return blocker.Factor(x[0]);
  }
}

absl::StatusOr<Instruction*> Expand(Builder& b, Instruction* inst, int64_t staged_order) {
  const std::vector<Shape> shapes = inst->shape().Leaves();
  if (shapes[0].element_count() == 0) return Zeros(b, inst->shape());
  const LapackCall call = AsLapackCall(*inst);
  Exprs operands = OperandsOf(b, *inst);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Dims& sizes = operands[i]->dims();
    const Dims own(sizes.end() - (call.operand_is_matrix[i] ? 2 : 1), sizes.end());
    operands[i] = operands[i].Reshape(Concat({call.batch}, own));
  }
  Blocker blocker(b, call, staged_order);
  Exprs results = Compute(blocker, *inst, call.routine, operands);
  for (size_t i = 0; i < results.size(); ++i) results[i] = results[i].Reshape(shapes[i].dims());
  return FromLeaves(b, inst->shape(), results);
}

}  // namespace

absl::StatusOr<bool> ExpandFactorizations(Module& module, int64_t staged_order) {
  return ExpandIf(module, NeedsExpansion,
                  [&](Builder& b, Instruction* inst) { return Expand(b, inst, staged_order); });
}

}  // namespace hlocc
