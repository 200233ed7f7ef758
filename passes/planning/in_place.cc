#include "passes/planning/in_place.h"

#include "lib/analysis/while_loop.h"
#include "lib/ir/lapack_call.h"
#include "lib/ir/rewrite.h"
#include "passes/planning/tile_map.h"
#include "passes/planning/tiling.h"

namespace hlocc {
namespace {

// A smaller array is quickly filled. A GPU may also copy it, whole, into shared memory.
constexpr int64_t kMinUnfilledBytes = 256 << 10;
constexpr int kMaxDepthOfIndex = 8;
constexpr int64_t kMaxCopiedOrder = 64;

// Whether a kernel reads each operand only at the place that it is about to write.
std::vector<bool> ReadsWhereItWrites(const Instruction& inst) {
  std::vector<bool> safe(inst.operand_count(), false);
  const Kernel kernel(inst);
  const Dims& sizes = ResultDims(inst);
  if (PlanOf(inst).kind != KernelKind::kLoop || Product(sizes) == 0) return safe;
  safe.flip();
  if (Product(sizes) == 1) return safe;  // All loads come before the one store.
  IndexContext context;
  const Index index = context.Variables(sizes);
  for (const Footprint::Load& load : Trace(context, kernel, kernel.OutputsAt(index)).loads) {
    const int64_t number = kernel.InputNumber(load.source);
    if (number >= 0 && (load.Address() != Linearize(index, sizes) ||
                        load.source->shape().element_count() != Product(sizes))) {
      safe[number] = false;
    }
  }
  return safe;
}

// A blocked routine (targets/cpu/routines/blocked_problem.h) works in its first result, which may
// start as its last operand. Code for small matrices has `loops`, and a GPU's kernels take none so
// large.
bool FactorsInPlace(const Instruction& inst) {
  using enum LapackRoutine;
  if (PlanOf(inst).kind != KernelKind::kMatrix || PlanOf(inst).loops) return false;
  const LapackCall call = AsLapackCall(inst);
  return std::min(call.m, call.n) > kMaxCopiedOrder &&
         Contains(std::array{kPotrf, kGetrf, kTrsm, kGeqrf, kOrmqr}, call.routine);
}

// An output can have the memory of an input that is cut in the same way, if no two tiles overlap.
std::vector<std::vector<bool>> TilesReadBeforeWriting(const Instruction& fusion) {
  const Kernel whole(fusion);
  const Tiling tiling = Tiling::Of(fusion).value();
  const std::vector<TileArray> arrays = TileArrays(fusion, tiling);
  std::vector<std::vector<bool>> safe;
  for (const Element& output : whole.OutputsAt({})) {
    const TileArray& written =
        *std::ranges::find(arrays, LeafOf(output.inst, output.leaf), &TileArray::leaf);
    const Instruction& writer = *written.leaf.first;
    safe.emplace_back(fusion.operand_count(), false);
    if (tiling.Overlaps(written.cut) || UpdatedOperand(writer) != nullptr) continue;
    const std::vector<bool> by_writer = ReadsWhereItWrites(writer);
    for (const TileArray& read : arrays) {
      if (!read.is_input || !read.is_read_by_tiles || read.cut != written.cut) continue;
      bool is_done = read.block.last <= writer.position();
      for (int64_t i = 0; i < writer.operand_count(); ++i)
        is_done &= writer.operand(i) != read.leaf.first || by_writer[i];
      safe.back()[whole.InputNumber(read.leaf.first)] = is_done;
    }
  }
  return safe;
}

// Whether an update reads `member` only for the element of its own that it is about to write.
bool ReadsWhatItReplaces(const Kernel& kernel, const Instruction& member) {
  if (!ReadsUpdatedWindow(member, kernel.root())) return false;
  IndexContext context;
  const Index point = context.Variables(member.dims());
  const std::vector<Element> needed = UpdateElements(kernel.root(), point);
  return std::ranges::all_of(
      Trace(context, kernel, needed, &member).loads, [&](const Footprint::Load& load) {
        return load.source != &member || load.Address() == Linearize(point, member.dims());
      });
}

// A scalar of a loop's body that is first + trip * step, and never leaves 32 bits.
struct Progression {
  WideInt first = 0;
  WideInt step = 0;
};

// `fusions` are those that `inst` lies in, outermost first.
std::optional<Progression> ProgressionOf(const Instruction* inst,
                                         std::vector<const Instruction*> fusions,
                                         const WhileLoopFacts& facts, int depth = 0) {
  while (inst->Is(Opcode::kParameter) && !fusions.empty()) {
    inst = fusions.back()->operand(inst->Get(attr::kParameterNumber));
    fusions.pop_back();
  }
  if (depth > kMaxDepthOfIndex || !inst->shape().is_scalar() || !IsSigned(inst->type()) ||
      BitWidth(inst->type()) < 32)
    return std::nullopt;
  auto operand = [&](int64_t i) {
    return ProgressionOf(inst->operand(i), fusions, facts, depth + 1);
  };
  std::optional<Progression> result;
  if (inst->Is(Opcode::kConstant)) {
    result = {inst->literal().GetInt(0)};
  } else if (inst->Is(Opcode::kGetTupleElement) && inst->operand(0)->Is(Opcode::kParameter)) {
    const auto counter =
        std::ranges::find(facts.counters, inst->Get(attr::kIndex), &InductionVariable::index);
    if (counter != facts.counters.end()) result = {counter->start, counter->step};
  } else if (inst->Is(Opcode::kFusion)) {
    fusions.push_back(inst);
    result = ProgressionOf(inst->Get(attr::kCalls)->root(), fusions, facts, depth + 1);
  } else if (inst->Is(Opcode::kConvert)) {
    result = operand(0);
  } else if (inst->Is(Opcode::kAdd) || inst->Is(Opcode::kSubtract)) {
    const int sign = inst->Is(Opcode::kAdd) ? 1 : -1;
    if (const auto a = operand(0), b = operand(1); a && b)
      result = {a->first + sign * b->first, a->step + sign * b->step};
  }
  auto fits = [](WideInt value) { return INT32_MIN <= value && value <= INT32_MAX; };
  const bool is_small = result && fits(result->first) && fits(result->step) &&
                        fits(result->first + result->step * (*facts.trip_count - 1));
  return is_small ? result : std::nullopt;
}

// Whether the trips of a loop, by this leaf of a kernel, write each slice of `array` and read none.
bool WritesEachSlice(const Instruction& inst, int64_t leaf, const Instruction* array,
                     const WhileLoopFacts& facts) {
  if (!IsKernel(inst) || OverwrittenOperand(inst, leaf) != array ||
      std::ranges::count(inst.operands(), array) > 1)
    return false;
  std::vector<const Instruction*> fusions;
  const Instruction* update = &inst;
  for (; update->Is(Opcode::kFusion); leaf = 0) {
    fusions.push_back(update);
    array = update->Get(attr::kCalls)->Parameters()[IndexOf(update->operands(), array)];
    if (Users(*array->parent()).Of(array).size() != 1) return false;
    update = Kernel(*update).OutputsAt({})[leaf].inst;
    if (std::ranges::count(update->operands(), array) != 1) return false;
  }
  if (!update->Is(Opcode::kDynamicUpdateSlice)) return false;
  const Dims& window = update->operand(1)->dims();
  const int64_t dim = std::ranges::mismatch(window, array->dims()).in1 - window.begin();
  const int64_t trips = *facts.trip_count;
  if (dim == array->rank() || window[dim] * trips != array->dims()[dim] ||
      Product(window) * trips != array->shape().element_count()) {
    return false;
  }
  const std::optional<Progression> start = ProgressionOf(update->operand(2 + dim), fusions, facts);
  return start &&
         ((start->first == 0 && start->step == window[dim]) ||
          (start->first == array->dims()[dim] - window[dim] && start->step == -window[dim]));
}

// The instructions that take element `i` of a computation's parameter. Nothing if it is used whole.
std::optional<Operands> ReadsOfElement(const Computation& computation, const Users& users,
                                       int64_t i) {
  Operands reads;
  for (Instruction* user : users.Of(computation.Parameters()[0])) {
    if (!user->Is(Opcode::kGetTupleElement)) return std::nullopt;
    if (user->Get(attr::kIndex) == i) reads.push_back(user);
  }
  return reads;
}

}  // namespace

const Instruction* OverwrittenOperand(const Instruction& inst, size_t leaf) {
  const std::optional<KernelKind> kind = PlanOf(inst).kind;
  if (kind != KernelKind::kUpdate && kind != KernelKind::kScatter && kind != KernelKind::kTiles)
    return nullptr;
  const Kernel kernel(inst);
  const Instruction* array = kind == KernelKind::kTiles
                                 ? UpdatedOperand(*kernel.OutputsAt({})[leaf].inst)
                                 : kernel.root().operand(leaf);
  return array == nullptr ? nullptr : inst.operand(kernel.InputNumber(array));
}

bool HidesOverwriting(const Instruction& inst, absl::FunctionRef<bool(const Instruction*)> is_it) {
  const Kernel kernel(inst);
  const bool is_update = PlanOf(inst).kind == KernelKind::kUpdate;
  if (is_update && Product(kernel.root().operand(1)->dims()) == 1) return true;  // It stores last.
  int64_t reads = 0;
  for (const Instruction* member : kernel.body()) {
    if (is_update && ReadsWhatItReplaces(kernel, *member)) continue;
    for (const Instruction* operand : member->operands()) {
      const int64_t number = kernel.InputNumber(operand);
      reads += number >= 0 && is_it(inst.operand(number));
    }
  }
  return reads == 1;
}

std::vector<std::vector<bool>> ReadsBeforeWriting(const Instruction& inst) {
  // A GPU's block does not wait for all its loads before it stores.
  if (PlanOf(inst).kind == KernelKind::kTiles && !PlanOf(inst).threads)
    return TilesReadBeforeWriting(inst);
  std::vector safe(inst.shape().leaf_count(), ReadsWhereItWrites(inst));
  if (FactorsInPlace(inst)) safe[0].back() = true;
  return safe;
}

std::vector<bool> FilledByLoop(const Instruction& loop) {
  const std::span<const Shape> state = loop.shape().elements();
  std::vector<bool> filled(loop.shape().leaf_count(), false);
  const Computation& body = *loop.Get(attr::kBody);
  const Computation& condition = *loop.Get(attr::kCondition);
  auto is_large = [](const Shape& shape) { return shape.byte_size() >= kMinUnfilledBytes; };
  if (!body.root()->Is(Opcode::kTuple) || std::ranges::any_of(state, &Shape::is_tuple) ||
      std::ranges::none_of(state, is_large))
    return filled;
  const WhileLoopFacts facts = AnalyzeWhileLoop(loop);
  if (!facts.trip_count || *facts.trip_count > INT32_MAX) return filled;
  const Users users(body);
  const Users in_condition(condition);
  for (int64_t i = 0; i < std::ssize(state); ++i) {
    if (!is_large(state[i]) || ReadsOfElement(condition, in_condition, i) != Operands{}) continue;
    const Instruction* next = body.root()->operand(i);
    const std::optional<Operands> reads = ReadsOfElement(body, users, i);
    const auto [writer, leaf] = LeafOf(next);
    auto is_same_leaf = [&](const Instruction* user) {
      return !user->Is(Opcode::kGetTupleElement) || LeafOf(user) == LeafOf(next);
    };
    filled[i] = reads && reads->size() == 1 && users.Of(reads->front()).size() == 1 &&
                users.Of(next).size() == 1 &&
                std::ranges::count(body.root()->operands(), next) == 1 &&
                std::ranges::count_if(users.Of(writer), is_same_leaf) == 1 &&
                WritesEachSlice(*writer, leaf, reads->front(), facts);
  }
  return filled;
}

}  // namespace hlocc
