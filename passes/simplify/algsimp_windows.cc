// Windows that take more steps than they need. The back ends run one form of running total in
// linear time (MatchCumulative), so every window that only ever holds a prefix or a suffix of its
// line is brought to that form, and no rule leads away from it.

#include "lib/analysis/kernel.h"
#include "lib/analysis/reducer.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

// A step of a running total takes about as long as this many of a window, which run in vectors.
constexpr double kStepsForRunningStep = 16;

// Whether more copies of the initial value leave the result as it is.
bool IgnoresMoreOfInit(const Instruction* inst) {
  const Instruction* root = inst->Get(attr::kToApply)->root();
  if (root->operand_count() != 2 || !root->operand(0)->Is(Opcode::kParameter) ||
      !root->operand(1)->Is(Opcode::kParameter) || root->operand(0) == root->operand(1)) {
    return false;
  }
  if (root->Is(Opcode::kAdd)) return IsSplatOf(inst->operand(1), 0.0);
  if (root->Is(Opcode::kMultiply)) return IsSplatOf(inst->operand(1), 1);
  constexpr Opcode kIdempotent[] = {Opcode::kMaximum, Opcode::kMinimum, Opcode::kAnd, Opcode::kOr};
  return Contains(kIdempotent, root->opcode()) && !IsComplex(root->type());
}

Instruction* FoldPad(RuleBuilder& b, Instruction* inst) {
  const Instruction* pad = inst->operand(0);
  if (inst->shape().is_tuple() || !pad->Is(Opcode::kPad) || MatchCumulative(*inst) ||
      !SameSplat(pad->operand(1), inst->operand(1)) || !IgnoresMoreOfInit(inst)) {
    return nullptr;
  }
  auto window = WindowWithPad(inst->Get(attr::kWindow), Iota(inst->rank()), *pad);
  if (!window) return nullptr;
  Instruction* folded = b.Clone(*inst, {pad->operand(0), inst->operand(1)});
  folded->Set(attr::kWindow(*std::move(window)));
  return folded;
}

// Drops the steps at either end that are padding in every window.
Instruction* Trim(RuleBuilder& b, Instruction* inst) {
  std::vector<WindowDim> window = inst->Get(attr::kWindow);
  const Dims& sizes = inst->operand(0)->dims();
  if (Product(sizes) == 0 || Product(ResultDims(*inst)) == 0) return nullptr;
  for (size_t i = 0; i < window.size(); ++i) {
    WindowDim& w = window[i];
    auto drop = [&](int64_t steps, int64_t& padding) {
      steps = std::clamp<int64_t>(steps, 0, w.size - 1);
      w.size -= steps;
      padding -= steps * w.window_dilation;
    };
    const int64_t last_start = (ResultDims(*inst)[i] - 1) * w.stride - w.pad_low;
    drop(CeilDiv(-last_start, w.window_dilation), w.pad_low);
    const int64_t last_element = (sizes[i] - 1) * w.base_dilation + w.pad_low;
    drop(w.size - 1 - FloorDiv(last_element, w.window_dilation), w.pad_high);
  }
  if (window == inst->Get(attr::kWindow)) return nullptr;
  Instruction* trimmed = b.Clone(*inst, inst->operands());
  trimmed->Set(attr::kWindow(std::move(window)));
  return trimmed;
}

// The one dimension along which `inst` has a window, if that is plain; otherwise -1.
int64_t WindowedDimension(const Instruction& inst) {
  const std::vector<WindowDim>& window = inst.Get(attr::kWindow);
  auto is_windowed = [](const WindowDim& w) { return w != WindowDim{}; };
  if (std::ranges::count_if(window, is_windowed) != 1) return -1;
  const auto w = std::ranges::find_if(window, is_windowed);
  return w->base_dilation == 1 && w->window_dilation == 1 && !w->reversed ? w - window.begin() : -1;
}

// For each result of `inst`, the running totals of its line at `positions`. A position before the
// first step gives the initial value, and one after the last gives the last total.
Operands RunningTotalsAt(Builder& b, const Instruction& inst, int64_t dim, bool reversed,
                         SliceDim positions) {
  const Dims& sizes = inst.operand(0)->dims();
  const int64_t n = sizes[dim];
  std::vector<WindowDim> window(sizes.size());
  window[dim] = {.size = n, .pad_low = reversed ? 0 : n - 1, .pad_high = reversed ? n - 1 : 0};
  std::vector<Shape> shapes;
  for (const Shape& leaf : inst.shape().Leaves()) shapes.emplace_back(leaf.type(), sizes);
  Instruction* running = b.Clone(inst, inst.operands());
  running->Set(attr::kWindow(std::move(window)));
  running->set_shape(inst.shape().is_tuple() ? Shape::Tuple(shapes) : shapes[0]);

  const int64_t before = std::max<int64_t>(-positions.start, 0);
  const int64_t after = std::max<int64_t>(positions.limit - n, 0);
  const Dims others = OtherDims(std::ssize(sizes), {dim});
  Operands results;
  for (int64_t i = 0; i < std::ssize(shapes); ++i) {
    Instruction* totals = inst.shape().is_tuple() ? b.Element(running, i) : running;
    Instruction* initial = b.Convert(inst.operand(std::ssize(shapes) + i), totals->type());
    const int64_t end = reversed ? 0 : n - 1;
    Instruction* whole = b.Reshape(b.SliceInDim(totals, dim, end, end + 1), Pick(sizes, others));
    auto repeat = [&](bool is_whole, int64_t count) {
      Dims repeated = sizes;
      repeated[dim] = count;
      return is_whole ? b.Broadcast(whole, repeated, others) : b.Broadcast(initial, repeated);
    };
    Instruction* line =
        b.Concatenate({repeat(reversed, before), totals, repeat(!reversed, after)}, dim);
    std::vector<SliceDim> slice;
    for (int64_t size : sizes) slice.push_back({0, size, 1});
    slice[dim] = {positions.start + before, positions.limit + before, positions.stride};
    results.push_back(b.Slice(line, slice));
  }
  return results;
}

Instruction* AsRunningTotals(RuleBuilder& b, Instruction* inst) {
  const int64_t dim = WindowedDimension(*inst);
  if (dim < 0 || MatchCumulative(*inst)) return nullptr;
  const WindowDim& w = inst->Get(attr::kWindow)[dim];
  const int64_t n = inst->operand(0)->dims()[dim];
  const int64_t count = ResultDims(*inst)[dim];
  const double steps = static_cast<double>(count) * static_cast<double>(w.size);
  if (n <= kMaxUnrolledFold || steps < kStepsForRunningStep * static_cast<double>(n + count)) {
    return nullptr;
  }
  auto start = [&](int64_t i) { return i * w.stride - w.pad_low; };
  auto reaches_end = [&](int64_t i) { return start(i) + w.size >= n; };
  // The first windows may be prefixes, and the rest must be suffixes. Those are folded backwards.
  int64_t prefixes = std::clamp<int64_t>(FloorDiv(w.pad_low, w.stride) + 1, 0, count);
  if (prefixes < count) {
    if (!reaches_end(prefixes) || !SimpleReducerOps(*inst->Get(attr::kToApply))) return nullptr;
    if (reaches_end(0)) prefixes = 0;
  }
  std::vector<Operands> parts(inst->shape().leaf_count());
  auto append = [&](bool reversed, int64_t first, int64_t end, int64_t offset) {
    if (first == end) return;
    const SliceDim positions{start(first) + offset, start(end - 1) + offset + 1, w.stride};
    const Operands totals = RunningTotalsAt(b, *inst, dim, reversed, positions);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(totals[i]);
  };
  append(/*reversed=*/false, 0, prefixes, w.size - 1);
  append(/*reversed=*/true, prefixes, count, 0);
  Operands results;
  for (const Operands& pieces : parts) results.push_back(b.Concatenate(pieces, dim));
  return inst->shape().is_tuple() ? b.Tuple(std::move(results)) : results[0];
}

}  // namespace

Rules WindowRules() {
  return {
      Rule("reduce-window-trim", Opcode::kReduceWindow, Trim),
      Rule("reduce-window-running", Opcode::kReduceWindow, AsRunningTotals),
      Rule("reduce-window-pad", Opcode::kReduceWindow, FoldPad),
  };
}

}  // namespace hlocc
