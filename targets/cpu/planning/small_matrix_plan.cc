#include "targets/cpu/planning/small_matrix_plan.h"

#include <bit>

#include "lib/ir/custom_call.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;
using R = LapackRoutine;

bool IsSmall(const SmallMatrices& x) {
  const auto [shorter, longer] = std::minmax(x.call.m, x.call.n);
  if (shorter == 0 || x.call.batch == 0) return false;
  switch (x.call.routine) {
    case R::kPotrf:
    case R::kGetrf:
      return longer <= t::kMaxSmallOrder;
    case R::kTrsm:
      return x.order() <= t::kMaxSmallSolveOrder;
    case R::kOrgqr:
    case R::kOrmqr:
      if (x.reflectors == 0 || x.reflector_columns > t::kMaxSmallOrder) return false;
      [[fallthrough]];
    case R::kGeqrf:
      return shorter <= t::kMaxSmallOrder && longer <= t::kMaxSmallLength &&
             shorter * longer <= t::kMaxSmallElements;
    default:
      return x.call.has_small_spectrum();
  }
}

int64_t PartBytes(const SmallMatrices& x) { return ByteWidth(ComponentType(x.call.type)); }

// The scalar instructions of one problem, were they all written out, with each iteration once.
double Work(const SmallMatrices& x) {
  const auto elements = static_cast<double>(x.call.m * x.call.n);
  const auto steps = static_cast<double>(std::min(x.call.m, x.call.n));
  const double parts = IsComplex(x.call.type) ? 3 : 1;
  switch (x.call.routine) {
    case R::kPotrf:
      return parts * elements * (1.5 + steps / 6);
    case R::kGetrf:
      return parts * elements * (3 + steps * 1.5);
    case R::kTrsm:
      return parts * elements * (3 + static_cast<double>(x.order()));
    case R::kGeqrf:
      return parts * (elements * (4 + steps) + 30 * steps);
    case R::kOrgqr:
    case R::kOrmqr:
      return parts * elements * (3 + 2 * static_cast<double>(x.reflectors));
    default:
      return parts * (elements * (10 + steps * (x.call.mode == 'N' ? 2 : 4)) + 40 * steps) *
             (x.is_svd() ? 1.5 : 1);
  }
}

// The lanes of a vector that `count` things fill.
int LanesFor(const SmallMatrices& x, const CpuFeatures& features, int64_t count) {
  const auto lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
  return static_cast<int>(std::min(features.Lanes(PartBytes(x)), lanes));
}

// The most that the emitter takes.
int64_t WorkspaceBytes(const SmallMatrices& x, int64_t batch_lanes, int64_t inner_lanes) {
  auto matrix = [&](int64_t rows, int64_t columns, bool is_real = false) {
    // With a matrix in each lane, its columns or its rows may be kept one element apart.
    const int64_t elements = batch_lanes > 1 ? (rows + 1) * (columns + 1) * batch_lanes
                                             : RoundUp(rows, inner_lanes) * columns;
    return RoundUp(elements * (is_real ? PartBytes(x) : ByteWidth(x.call.type)),
                   std::min<int64_t>(64, batch_lanes * inner_lanes * 8));
  };
  const auto [m, n] = std::pair(x.call.m, x.call.n);
  const auto [k, longer] = std::minmax(m, n);
  if (x.is_solve()) {
    return batch_lanes > 1 ? matrix(m, n) + matrix(x.order(), x.order())
                           : matrix(x.order() * inner_lanes, 1);
  }
  if (x.reflectors > 0)
    return matrix(m, n) + matrix(x.order(), x.reflector_columns) + matrix(x.reflectors, 1);
  if (!x.call.finds_spectrum()) return matrix(m, n) + matrix(k, 1);
  // Each side of the band has reflectors and their taus, and may have rotations and vectors.
  auto side = [&](int64_t rows) {
    const int64_t vectors = matrix(k, k, true) + matrix(rows, x.call.mode == 'A' ? rows : k);
    return matrix(rows, k) + matrix(k, 1) + (x.call.mode == 'N' ? 0 : vectors);
  };
  return 2 * matrix(k + 1, 1, true) + side(longer) + (x.is_svd() ? side(k) : 0);
}

LoopNest Nest(const SmallMatrices& x, int64_t batch_lanes, int64_t inner_lanes, bool unrolled) {
  return {{x.call.batch, x.length()},
          {{.dims = {0}, .extent = x.call.batch, .step = batch_lanes, .vector = batch_lanes > 1},
           {.dims = {1},
            .extent = x.length(),
            .step = inner_lanes,
            .vector = inner_lanes > 1,
            .unrolled = unrolled}}};
}

// Of the code, if it is unrolled.
double UnrolledSize(const SmallMatrices& x, int64_t inner_lanes) {
  const auto length = static_cast<double>(x.length());
  const auto vectors = static_cast<double>(CeilDiv(x.length(), inner_lanes));
  // A vector of rows needs a mask, a splat, or a sum across its lanes.
  const double overhead = inner_lanes == 1 || x.is_solve() ? 1 : 4;
  return Work(x) * vectors / length * overhead;
}

// A group of matrices in lanes takes about as long as one matrix in scalar code. That must beat
// taking them in turn with the lanes inside each, which gains more the longer the second loop is.
bool PrefersBatchLanes(const SmallMatrices& x, const CpuFeatures& features) {
  const int lanes = LanesFor(x, features, x.call.batch);
  if (lanes == 1 || WorkspaceBytes(x, lanes, 1) > features.l2_bytes) return false;
  const int64_t filled = std::min<int64_t>(x.call.batch, lanes);
  if (x.is_solve()) return x.length() < std::min<int64_t>(filled, t::kSidesToFillLanes);
  const int64_t width = features.Lanes(PartBytes(x));
  // Long columns fill the lanes well enough, unless most of the time is spent waiting for roots.
  if (x.length() >= width * t::kMinVectorsToPair * (x.call.finds_spectrum() ? 2 : 1)) return false;
  return filled > std::min(x.length() / t::kRowsForLane, width / 2);
}

LoopNest ChooseLoops(const SmallMatrices& x, const CpuFeatures& features, bool is_inline) {
  const bool is_hot = is_inline || x.call.batch >= t::kMinHotBatch;
  double most = is_hot ? t::kMaxHotMatrixSize : t::kMaxUnrolledMatrixSize;
  if (features.wants_small_code) most = t::kMaxUnrolledMatrixSize;
  const bool unrolls = UnrolledSize(x, 1) <= most;
  if (PrefersBatchLanes(x, features))
    return Nest(x, LanesFor(x, features, x.call.batch), 1, unrolls);
  if (x.is_solve() ? unrolls && x.length() <= t::kMaxScalarSides : x.length() <= t::kMaxScalarRows)
    return Nest(x, 1, 1, unrolls);
  int lanes = LanesFor(x, features, x.length());
  if (!x.is_solve() && lanes > 1 && x.length() >= lanes * t::kMinVectorsToPair) lanes *= 2;
  return Nest(x, 1, lanes, UnrolledSize(x, lanes) <= most);
}

absl::Status CheckLoops(const SmallMatrices& x, const LoopNest& nest, bool is_inline) {
  auto lanes = [&](size_t i) { return nest.loops[i].vector ? nest.loops[i].step : 1; };
  if (nest.loops.size() != 2 || nest != Nest(x, lanes(0), lanes(1), nest.loops[1].unrolled)) {
    return Error(
        "its loops must be [{},{}]{{0, 1}}, of which one may have 'lanes', and the last "
        "be 'unrolled'",
        x.call.batch, x.length());
  }
  if (nest.loops[1].unrolled && UnrolledSize(x, lanes(1)) > t::kMaxCopiesOfGivenPlan)
    return Error("its matrices are too large to be 'unrolled'");
  if ((is_inline || nest.loops[1].unrolled) &&
      WorkspaceBytes(x, lanes(0), lanes(1)) > t::kMaxMatrixStackBytes) {
    return Error(
        "its matrices are too large for the stack, where 'inline' or 'unrolled' puts them");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<SmallMatrices> SmallMatrices::Match(const Instruction& inst) {
  SmallMatrices x;
  if (inst.Is(Opcode::kCholesky) || inst.Is(Opcode::kTriangularSolve)) {
    x.call = AsLapackCall(inst);
  } else if (IsCustomCall(inst, CustomCallKind::kLapack)) {
    absl::StatusOr<LapackCall> call = ParseLapackCall(inst);
    if (!call.ok() || !call->is_transposed) return std::nullopt;
    x.call = *std::move(call);
  } else {
    return std::nullopt;
  }
  if (x.call.routine == R::kOrgqr || x.call.routine == R::kOrmqr) {
    x.reflectors = inst.operand(1)->dims().back();
    x.reflector_columns = inst.operand(0)->dims()[inst.operand(0)->rank() - 2];
  }
  return IsSmall(x) ? std::optional(std::move(x)) : std::nullopt;
}

SmallMatrixPlan PlanSmallMatrices(const SmallMatrices& matrices, const KernelPlan& plan) {
  const LoopNest nest = plan.loops && CheckLoops(matrices, *plan.loops, false).ok()
                            ? *plan.loops
                            : ChooseLoops(matrices, {}, false);
  SmallMatrixPlan result;
  result.batch_lanes = static_cast<int>(nest.loops[0].step);
  result.inner_lanes = static_cast<int>(nest.loops[1].step);
  result.is_unrolled = nest.loops[1].unrolled;
  const int64_t groups = nest.loops[0].Iterations();
  const bool splits_sides = matrices.is_solve() && result.batch_lanes == 1;
  result.problems = groups * (splits_sides ? nest.loops[1].Iterations() : 1);
  result.cycles = static_cast<double>(groups) * UnrolledSize(matrices, result.inner_lanes) *
                  (matrices.call.has_small_spectrum() ? t::kCyclesOfSpectrumWork : 1);
  if (!plan.is_inline)
    result.Reserve(WorkspaceBytes(matrices, result.batch_lanes, result.inner_lanes));
  return result;
}

std::optional<int64_t> InlineSize(const SmallMatrices& matrices) {
  const int64_t longest = std::max({matrices.call.m, matrices.call.n, matrices.reflector_columns});
  if (matrices.call.batch > 1 || longest > t::kMaxInlineOrder) return std::nullopt;
  const double work = Work(matrices);
  // An iteration takes far longer than a call, and its code is large.
  if (matrices.call.has_small_spectrum() && work > t::kMaxHotMatrixSize) return std::nullopt;
  return static_cast<int64_t>(std::min(work, t::kMaxHotMatrixSize) / t::kSizeOfInlinedInstruction);
}

absl::Status PlanSmallMatrixKernel(const CpuRequest& request, const SmallMatrices& matrices,
                                   KernelPlan& plan) {
  plan.loops = request.given.loops;
  if (!plan.loops) plan.loops = ChooseLoops(matrices, request.features, plan.is_inline);
  HLOCC_RETURN_IF_ERROR(CheckLoops(matrices, *plan.loops, plan.is_inline));
  plan.scratch_bytes = PlanSmallMatrices(matrices, plan).scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
