#include "targets/gpu/planning/attention_plan.h"

#include <algorithm>

#include "targets/gpu/planning/group_plan.h"
#include "targets/gpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = gpu_tuning;

constexpr int64_t kMmaRows = 16;
constexpr int64_t kMmaColumns = 8;
constexpr AttentionPlan kLeastPlan = {.warps = 1, .rows = kMmaRows, .keys = 16, .stages = 2};
// Warps, rows, keys and stages, the best first.
constexpr AttentionPlan kPlans[] = {{4, 16, 64, 2}, {4, 16, 32, 2}, {4, 16, 16, 2}, {2, 16, 16, 2}};
constexpr AttentionPlan kTallPlan = {8, 16, 64, 2};

// Whether an array changes with the low, or else the high, part of a batch that is cut at `low`.
bool VariesWithPart(const Instruction* inst, int64_t low, bool is_low) {
  IndexContext context;
  const Index parts = context.Variables({inst->dims()[0] / low, low});
  Index index = context.Variables(inst->dims());
  index[0] = parts[0] * low + parts[1];
  return DependsOn({SourceAddress(context, inst, index)}, parts[is_low ? 1 : 0]);
}

void AddOnce(std::vector<const Instruction*>& list, const Instruction* inst) {
  if (!Contains(list, inst)) list.push_back(inst);
}

void PlanSurveys(const AttentionForm& form, AttentionLayout& layout) {
  WorkspaceLayout workspace;
  const MaskSources sources = MaskSources::Of(form);
  for (const auto& [inst, directions] : sources.arrays) {
    Survey survey{inst, directions, form.batches};
    while (form.batches % survey.batch_stride != 0 ||
           VariesWithPart(inst, survey.batch_stride, /*is_low=*/true)) {
      --survey.batch_stride;
    }
    int64_t period = survey.batch_stride;
    while (form.batches % period != 0 || VariesWithPart(inst, period, /*is_low=*/false))
      period += survey.batch_stride;
    survey.cells = {period / survey.batch_stride};
    for (int i : {0, 1}) {
      const int64_t size = inst->dims()[1 + i];
      survey.tile.push_back(directions[i] == Along::kRows    ? layout.tile_rows()
                            : directions[i] == Along::kKeys  ? layout.keys
                            : directions[i] == Along::kWidth ? size
                                                             : 1);
      survey.cells.push_back(directions[i] == Along::kNothing ? 1 : CeilDiv(size, survey.tile[i]));
    }
    if (directions == Directions{Along::kRows, Along::kKeys} &&
        survey.cells[0] * ByteWidth(inst->type()) > t::kMaxSurveyedBytes * form.batches) {
      continue;
    }
    if (RunsDownColumns(inst)) survey.minor = 0;
    survey.table = workspace.Reserve(Shape(ElementType::kF32, Concat(survey.cells, {2})));
    layout.surveys.push_back(std::move(survey));
  }
  layout.scratch_bytes = workspace.scratch_bytes;
}

// Three bf16 hold an f32, and two hold more of it than tf32 does.
int64_t WeightParts(const AttentionForm::Fold& fold, FpMode fp) {
  if (fold.values() == nullptr) return 0;
  if (fold.terms()->type() == fold.values()->type()) return 1;
  return Allows(*fold.inst, fp, DotAlgorithm::kTf32Tf32F32) ? 2 : 3;
}

// A thread's, by our estimate.
int64_t Registers(const AttentionForm& form, const AttentionLayout& layout) {
  // For each row. Scores need a quarter more while they are worked on.
  int64_t words = layout.keys * std::ssize(form.scores) * 5 / 4;
  if (layout.uses_groups) words += layout.keys * (std::ranges::max(layout.weight_parts) / 2) / 2;
  int64_t others = t::kSweepOverheadRegisters;
  for (const Instruction* given : form.givens) {
    const Directions directions = DirectionsOf(given);
    if (directions[1] == Along::kNothing || SourceOf(given)->Is(Opcode::kIota)) continue;
    if (directions[0] == Along::kNothing) others += layout.keys / 4;
    if (directions[0] == Along::kRows) words += layout.keys / 2;
  }
  for (const AttentionForm::Fold& fold : form.folds) {
    if (fold.values() != nullptr) words += fold.inst->dims()[2];
  }
  for (const Instruction* matrix : layout.row_matrices) {
    if (layout.holds_rows) words += PaddedLineBytes(matrix) / 4;
  }
  return others + layout.rows * words / kWarpSize;
}

int64_t SharedBytes(const AttentionLayout& layout) {
  int64_t bytes = 0;
  for (const Instruction* matrix : layout.row_matrices)
    bytes += layout.tile_rows() * layout.Pitch(matrix);
  for (const Instruction* matrix : layout.key_matrices)
    bytes += layout.stages * layout.keys * layout.Pitch(matrix);
  return bytes;
}

// Whether so many blocks fit on a multiprocessor.
bool Fits(const AttentionForm& form, const GpuDevice& device, FpMode fp, const AttentionPlan& plan,
          int64_t blocks) {
  const absl::StatusOr<AttentionLayout> layout = LayOutAttention(form, device, fp, plan);
  return layout.ok() && Registers(form, *layout) <= t::kMaxRegisters &&
         layout->resident_blocks >= blocks;
}

bool GainsBySkipping(const AttentionForm& form) {
  return MaskSources::Of(form).has_mask && form.keys >= t::kMinKeysToSkip;
}

// The largest tiles that fit, with room for a second block if that can be had.
AttentionPlan Choose(const AttentionForm& form, const GpuDevice& device, FpMode fp) {
  const bool skips = GainsBySkipping(form);
  auto fitted = [&](AttentionPlan plan) {
    const int64_t team = device.has_warp_groups() ? kGroupWarps : 1;
    plan.warps = std::min(plan.warps, RoundUp(CeilDiv(form.rows, plan.rows), team));
    plan.keys = std::clamp(PowerOfTwoAbove(form.keys), kLeastPlan.keys, plan.keys);
    plan.skips = skips;
    return plan;
  };
  const int64_t tall_tiles = form.rows / (kTallPlan.warps * kTallPlan.rows);
  if (device.has_warp_groups() && tall_tiles >= t::kMinTallTiles &&
      form.batches * tall_tiles >= t::kMaxSweepBlocks * device.multiprocessors &&
      Fits(form, device, fp, fitted(kTallPlan), 2)) {
    return fitted(kTallPlan);
  }
  for (int64_t blocks : {2, 1}) {
    for (const AttentionPlan& plan : kPlans) {
      if (blocks > 1 && plan.warps * plan.keys < t::kMinWarpsTimesKeys) break;
      if (Fits(form, device, fp, fitted(plan), blocks)) return fitted(plan);
    }
  }
  return kLeastPlan;
}

}  // namespace

int64_t PaddedLineBytes(const Instruction* matrix) {
  return RoundUp(matrix->dims()[2] * ByteWidth(matrix->type()), kMmaStepBytes);
}

// One more vector puts any eight lines in different banks.
int64_t AttentionLayout::Pitch(const Instruction* matrix) const {
  return uses_groups ? RoundUp(PaddedLineBytes(matrix), kSwizzleBytes)
                     : PaddedLineBytes(matrix) + kGpuVectorBytes;
}

absl::StatusOr<AttentionLayout> LayOutAttention(const AttentionForm& form, const GpuDevice& device,
                                                FpMode fp, const AttentionPlan& plan) {
  if (plan.stages < 2) return Error("'stages' must be at least 2");
  AttentionLayout layout{plan};
  for (const Instruction* dot : form.scores) {
    AddOnce(layout.row_matrices, dot->operand(0));
    AddOnce(layout.key_matrices, dot->operand(1));
  }
  for (const AttentionForm::Fold& fold : form.folds) {
    if (fold.values() != nullptr) AddOnce(layout.key_matrices, fold.values());
    layout.weight_parts.push_back(WeightParts(fold, fp));
  }
  layout.uses_groups = device.has_warp_groups() && plan.warps % kGroupWarps == 0 &&
                       std::ranges::all_of(layout.key_matrices, [](const Instruction* matrix) {
                         return IsNarrowFloat(matrix->type());
                       });
  if (SharedBytes(layout) > device.shared_bytes)
    return Error("such tiles do not fit the shared memory of a block");
  const int64_t most = std::min(t::kMaxRegisters, t::kRegisterFile / layout.threads());
  // Other registers can spill, but not the sums of wgmma.
  if (Registers(form, layout) > (layout.uses_groups ? most : 2 * most))
    return Error("such tiles do not fit the registers of a block");
  layout.holds_rows = !layout.uses_groups;
  if (Registers(form, layout) > most) layout.holds_rows = false;
  layout.tiles = CeilDiv(form.rows, layout.tile_rows());
  layout.slabs = CeilDiv(form.keys, layout.keys);
  layout.resident_blocks =
      std::clamp(std::min(t::kRegisterFile / layout.threads() / Registers(form, layout),
                          device.multiprocessor_shared_bytes / SharedBytes(layout)),
                 int64_t{1}, t::kMaxSweepBlocks);
  if (!plan.skips) return layout;
  const int64_t wave = CeilDiv(t::kMaxSweepBlocks * device.multiprocessors, layout.tiles);
  layout.band = CeilDiv(form.batches, std::max<int64_t>(form.batches / wave, 1));
  PlanSurveys(form, layout);
  return layout;
}

AttentionLayout LayOutSecondTry(const AttentionForm& form, AttentionLayout layout) {
  layout.keys = kLeastPlan.keys;
  layout.slabs = CeilDiv(form.keys, layout.keys);
  layout.skips = layout.holds_rows = false;
  std::ranges::replace_if(layout.weight_parts, [](int64_t parts) { return parts > 1; }, 0);
  return layout;
}

bool CanMultiplyInSweep(const Instruction& dot, ElementType type, int64_t width,
                        const GpuDevice& device, FpMode fp) {
  const bool has_type = type == ElementType::kBF16 || type == ElementType::kF16 ||
                        (type == ElementType::kF32 && Allows(dot, fp, DotAlgorithm::kTf32Tf32F32));
  return device.sm >= 80 && has_type && width * ByteWidth(type) <= t::kMaxSweptLineBytes;
}

absl::Status CheckAttention(const AttentionForm& form, const GpuDevice& device, FpMode fp) {
  std::vector<const Instruction*> dots = form.scores;
  for (const AttentionForm::Fold& fold : form.folds) {
    if (fold.values() != nullptr) dots.push_back(fold.inst);
  }
  for (const Instruction* dot : dots) {
    const Instruction* keys = dot->operand(1);
    const bool is_cut = form.DependsOnScores(dot->operand(0)) && fp != FpMode::kStrict &&
                        dot->operand(0)->type() == ElementType::kF32 &&
                        keys->type() == ElementType::kBF16;
    if ((dot->operand(0)->type() != keys->type() && !is_cut) ||
        !CanMultiplyInSweep(*dot, keys->type(), keys->dims()[2], device, fp))
      return Error("tensor cores cannot take the type or the width of '{}' here", dot->name());
    for (const Instruction* matrix : dot->operands()) {
      if (form.DependsOnScores(matrix) ||
          (matrix->dims()[2] % kMmaColumns == 0 &&
           HasAlignedRuns(matrix, kGpuVectorBytes / ByteWidth(matrix->type())))) {
        continue;
      }
      return Error("the lines of '{}' are not aligned vectors of {}", matrix->name(), kMmaColumns);
    }
  }
  if (form.rescales_roundings && fp != FpMode::kFast)
    return Error("only --fp=fast allows rounded terms to be rescaled");
  if (form.keys > t::kMaxSweptKeys) return Error("a row has over {} keys", t::kMaxSweptKeys);
  return LayOutAttention(form, device, fp, kLeastPlan).status();
}

absl::Status PlanAttentionKernel(const GpuRequest& request, KernelPlan& plan) {
  if (plan.resident) return Error("attention cannot be resident");
  const AttentionForm form = AttentionForm::Of(request.kernel).value();
  plan.attention =
      request.given.attention ? *request.given.attention : Choose(form, request.device, request.fp);
  HLOCC_ASSIGN_OR_RETURN(const AttentionLayout layout,
                         LayOutAttention(form, request.device, request.fp, *plan.attention));
  plan.scratch_bytes = layout.scratch_bytes;
  return absl::OkStatus();
}

}  // namespace hlocc
