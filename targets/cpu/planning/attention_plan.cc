#include "targets/cpu/planning/attention_plan.h"

#include <algorithm>

#include "passes/planning/sum_blocks.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;
using enum ElementType;

constexpr int64_t kFloatsInLine = t::kCacheLineBytes / sizeof(float);

int64_t Width(const Instruction* matrix) { return matrix->dims()[2]; }

// Whether the columns of a product are neighbours in its output.
bool EndsInRows(const AttentionForm::Fold& fold) {
  IndexContext context;
  const Index point = context.Variables(fold.inst->dims());
  Index index = point;
  for (const Instruction* inst : fold.epilogue) index = ForwardIndex(context, *inst, index).value();
  const Instruction* output = fold.epilogue.empty() ? fold.inst : fold.epilogue.back();
  return Linearize(index, output->dims()).CoefficientOf(point[2].AsAtom()) == 1;
}

// The tile in registers that takes the fewest cycles for all the rows.
SweepPlan ChooseTile(const AttentionForm& form, const CpuFeatures& features) {
  const int64_t lanes = std::min(features.Lanes(sizeof(float)), PowerOfTwoAbove(form.rows));
  SweepPlan best;
  double least = HUGE_VAL;
  for (int64_t vectors = t::kMaxTileVectors; vectors > 0; --vectors) {
    // One register is left for what is broadcast.
    const int64_t steps =
        std::min((features.vector_registers - 1) / vectors - 1, t::kMaxSweepSteps);
    if (steps < 1) continue;
    const auto sums = static_cast<double>(std::max(vectors * steps, t::kSumsToHideLatency));
    const double step = sums + t::kCostOfSweepLoad * static_cast<double>(vectors + steps);
    const double cycles = static_cast<double>(CeilDiv(form.rows, vectors * lanes)) * step /
                          static_cast<double>(steps);
    if (cycles >= least) continue;
    least = cycles;
    best = {.lanes = lanes, .vectors = vectors, .steps = steps};
  }
  return best;
}

SweepPlan Choose(const AttentionForm& form, const CpuFeatures& features, int64_t tasks) {
  SweepPlan plan = ChooseTile(form, features);
  plan.skips = form.keys >= t::kMinKeysToSkip && MaskSources::Of(form).has_mask;
  // Chunks that line up with the panels leave the least of a mask's diagonal.
  plan.keys =
      plan.skips ? t::kKeysInMaskedChunk : CeilDiv(form.keys, CeilDiv(form.keys, t::kKeysInChunk));
  const SweepLayout one(form, plan);
  int64_t bytes = 0;
  for (const auto& matrix : one.row_matrices) bytes += matrix.array.shape.byte_size();
  for (const auto& fold : one.folds) bytes += fold.totals.shape.byte_size();
  const int64_t most =
      std::clamp<int64_t>(features.l2_bytes / t::kBlockShareOfL2 / bytes, 1, t::kMaxSweepPanels);
  const int64_t own = std::min(CeilDiv(form.batches * one.batch_panels, tasks), one.batch_panels);
  plan.panels = CeilDiv(own, CeilDiv(own, most));
  return plan;
}

}  // namespace

SweepLayout::SweepLayout(const AttentionForm& form, const SweepPlan& plan)
    : SweepPlan(plan),
      batch_panels(CeilDiv(form.rows, panel_rows())),
      chunks(CeilDiv(form.keys, keys)) {
  const int64_t rows = panel_rows();
  auto add = [&](std::vector<Packed>& list, const Instruction* inst, Shape shape) {
    if (std::ranges::count(list, inst, &Packed::inst) == 0)
      list.push_back({inst, Reserve(std::move(shape))});
  };
  // With an odd number of the cache's lines for each key, a column falls into all of its sets.
  auto add_keys = [&](const Instruction* matrix) {
    const int64_t pitch = (CeilDiv(Width(matrix), kFloatsInLine) | 1) * kFloatsInLine;
    add(key_matrices, matrix, Shape(kF32, {keys, pitch}));
  };
  const Shape tile(kF32, {keys, rows});
  for (const Instruction* dot : form.scores) {
    add(row_matrices, dot->operand(0), Shape(kF32, {panels, Width(dot->operand(0)), rows}));
    add_keys(dot->operand(1));
    add(scores, dot, tile);
  }
  for (const Instruction* given : form.givens) {
    if (DirectionsOf(given)[0] == Along::kRows && !RunsDownColumns(given) &&
        !SourceOf(given)->Is(Opcode::kIota)) {
      add(turned_givens, given, Shape(given->type(), {lanes + RoundUp(keys, lanes), rows}));
    }
  }

  int64_t widest = 0;
  for (const AttentionForm::Fold& fold : form.folds) {
    const bool is_product = fold.values() != nullptr;
    const int64_t columns = is_product ? Width(fold.inst) : 1;
    // Each chunk is summed from zero, and long sums of those must not drift.
    const bool is_long = fold.op == Opcode::kAdd &&
                         chunks > (is_product ? kTileSumLimits.terms : kReductionLimits.above);
    folds.push_back({.totals = Reserve(Shape(is_long ? kF64 : kF32, {panels, columns, rows})),
                     .hidden = Reserve(Shape(kF32, {fold.op == Opcode::kMaximum ? panels : 0})),
                     .writes_rows = !is_product || !EndsInRows(fold)});
    if (is_product) add_keys(fold.values());
    if (!folds.back().writes_rows) widest = std::max(widest, columns);
  }
  // Terms take the place of the scores, and weights that of the terms of their maximum.
  size_t spent = 0;
  auto take_tile = [&] { return spent < scores.size() ? scores[spent++].array : Reserve(tile); };
  for (size_t i = 0; i < folds.size(); ++i) {
    const AttentionForm::Fold& fold = form.folds[i];
    const bool is_first = fold.maximum >= 0 && !folds[fold.maximum].terms;
    if (fold.values() != nullptr) folds[i].terms = take_tile();
    if (is_first && fold.values() != nullptr) folds[fold.maximum].terms = folds[i].terms;
  }
  for (const AttentionForm::Fold& fold : form.folds) {
    if (fold.maximum >= 0 && !folds[fold.maximum].terms) folds[fold.maximum].terms = take_tile();
  }
  results = Reserve(Shape(kF32, {lanes, widest}));
  is_pending = Reserve(Shape(kPred, {panels}));
}

int64_t LimitAttentionTasks(const Kernel& kernel, int64_t wanted) {
  const AttentionForm form = AttentionForm::Of(kernel).value();
  auto parts = [&](int64_t rows) { return form.batches * std::max<int64_t>(form.rows / rows, 1); };
  const int64_t most = std::max(parts(t::kSweptRowsInTask),
                                std::min(parts(t::kMinSweptRowsInTask), t::kWantedTiles));
  return std::min(wanted, PowerOfTwoAbove(most));
}

absl::Status CheckAttention(const AttentionForm& form, const CpuFeatures& features, FpMode fp) {
  if (!CanSweep(features)) return Error("so small a processor has no attention kernel");
  if (form.rescales_roundings && fp != FpMode::kFast)
    return Error("only --fp=fast allows rounded terms to be rescaled");
  auto is_too_wide = [](const Instruction* dot) {
    return Width(dot->operand(0)) > t::kMaxSweptWidth;
  };
  if (std::ranges::any_of(form.scores, is_too_wide))
    return Error("a score is a sum of over {} terms", t::kMaxSweptWidth);
  return absl::OkStatus();
}

absl::Status PlanAttentionKernel(const CpuRequest& request, KernelPlan& plan) {
  const AttentionForm form = AttentionForm::Of(request.kernel).value();
  plan.sweep =
      request.given.sweep ? *request.given.sweep : Choose(form, request.features, plan.tasks);
  if (plan.sweep->keys > 2 * kReductionLimits.terms)
    return Error("a sum of over {} 'keys' would drift", 2 * kReductionLimits.terms);
  plan.scratch_bytes = SweepLayout(form, *plan.sweep).scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
