#include "targets/cpu/kernels/attention_skipping.h"

#include <cmath>

#include "targets/codegen/elements/term_bounds.h"

namespace hlocc {
namespace {

using enum ElementType;
using Combiner = absl::FunctionRef<llvm::Value*(llvm::Value*, llvm::Value*)>;

llvm::Value* AcrossLanes(llvm::IRBuilder<>& b, llvm::Value* vector, Combiner combine) {
  for (int half = LanesOf(vector) / 2; half > 0; half /= 2) {
    llvm::Value* low = SliceLanes(b, vector, 0, half);
    vector = combine(low, SliceLanes(b, vector, half, half));
  }
  return vector;
}

// Hands `visit` whole vectors that hold each element of a part of an array, as floats.
void Scan(SweepTask& task, const Instruction* inst, const TermBounds::Tile& part, Values& carried,
          absl::FunctionRef<void(llvm::Value*)> visit) {
  const int minor = RunsDownColumns(inst) ? 0 : 1;
  const Ends& lines = part.sides[1 - minor];
  const Ends& along = part.sides[minor];
  const IndexRange range = {0, inst->dims()[2 - minor] - 1};
  task.loops.For(lines.lo, lines.hi + 1, range, carried, [&](const IndexExpr& line) {
    auto scan_run = [&](const IndexExpr& start, int length) {
      Index index = {part.batch, line, line};
      index[1 + minor] = start + task.indices.Lane(length);
      visit(Shuffle(task.b, task.AsFloat(inst, index), nullptr, task.lanes,
                    [&](int i) { return std::min(i, length - 1); }));
    };
    task.ForEachRun(along.lo, along.hi - along.lo + 1, inst->dims()[1 + minor], carried, scan_run);
  });
}

}  // namespace

class ChunkSkipper::Surveyor : public TermBounds {
 public:
  Surveyor(const ChunkSkipper& skipper, Tile tile)
      : TermBounds(skipper.task_.form, skipper.task_.emitter, std::move(tile)),
        skipper_(skipper),
        task_(skipper.task_) {}

 private:
  Bounds Surveyed(const Instruction* inst, Directions directions) override {
    if (!Contains(skipper_.sources_.arrays, MaskSources::Array{inst, directions})) return Unknown();
    if (directions[1] == Along::kWidth) {
      llvm::Value* magnitude = skipper_.magnitudes_.at(inst);
      return {task_.b.CreateFNeg(magnitude), magnitude};
    }
    Tile part = tile();
    for (int i : {0, 1}) {
      if (directions[i] == Along::kNothing) part.sides[i] = {0, 0};
    }
    auto least = [&](llvm::Value* x, llvm::Value* y) {
      return task_.arithmetic.Emit(Opcode::kMinimum, kF32, {{x, y}});
    };
    auto most = [&](llvm::Value* x, llvm::Value* y) {
      return task_.arithmetic.Emit(Opcode::kMaximum, kF32, {{x, y}});
    };
    Values ends = {task_.Real(HUGE_VAL, task_.lanes), task_.Real(-HUGE_VAL, task_.lanes)};
    Scan(task_, inst, part, ends,
         [&](llvm::Value* x) { ends = {least(ends[0], x), most(ends[1], x)}; });
    return {AcrossLanes(task_.b, ends[0], least), AcrossLanes(task_.b, ends[1], most)};
  }

  const ChunkSkipper& skipper_;
  SweepTask& task_;
};

ChunkSkipper::ChunkSkipper(SweepTask& task, const IndexExpr& batch)
    : task_(task), sources_(MaskSources::Of(task.form)) {
  for (const auto& [inst, directions] : sources_.arrays) {
    if (directions[1] == Along::kWidth) magnitudes_[inst] = Magnitude(inst, batch);
  }
}

// Without their signs, floats are in the order of their bits, and NaN comes last.
llvm::Value* ChunkSkipper::Magnitude(const Instruction* matrix, const IndexExpr& batch) {
  llvm::IRBuilder<>& b = task_.b;
  llvm::Type* type = RegisterType(b.getContext(), kS32, task_.lanes);
  auto greater = [&](llvm::Value* x, llvm::Value* y) {
    return b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, x, y);
  };
  Values most = {llvm::Constant::getNullValue(type)};
  const TermBounds::Tile whole = {batch,
                                  {{{0, matrix->dims()[1] - 1}, {0, matrix->dims()[2] - 1}}}};
  Scan(task_, matrix, whole, most, [&](llvm::Value* x) {
    most[0] = greater(most[0], b.CreateAnd(b.CreateBitCast(x, type), INT32_MAX));
  });
  return b.CreateBitCast(AcrossLanes(b, most[0], greater), b.getFloatTy());
}

bool ChunkSkipper::may_reconsider() const {
  return std::ranges::count(task_.form.folds, Opcode::kMaximum, &AttentionForm::Fold::op) > 0;
}

void ChunkSkipper::Clear(const SweepPanel& panel) {
  for (size_t i = 0; i < task_.form.folds.size(); ++i) {
    if (task_.form.folds[i].op == Opcode::kMaximum)
      task_.Write(task_.layout.folds[i].hidden, {panel.slot}, task_.Real(-HUGE_VAL));
  }
}

llvm::Value* ChunkSkipper::IsHidden(const SweepPanel& panel, const IndexExpr& chunk) {
  const AttentionForm& form = task_.form;
  const SweepLayout& layout = task_.layout;
  Surveyor bounds(*this, {panel.batch,
                          {EndsOfPart(task_.indices, panel.number, layout.panel_rows(), form.rows),
                           EndsOfPart(task_.indices, chunk, layout.keys, form.keys)}});
  llvm::Value* is_hidden = bounds.IsHidden();
  for (size_t i = 0; i < form.folds.size(); ++i) {
    if (form.folds[i].op != Opcode::kMaximum) continue;
    llvm::Value* before = task_.Read(layout.folds[i].hidden, {panel.slot});
    llvm::Value* bound = bounds.Of(form.folds[i].terms()).hi;
    llvm::Value* rises = task_.b.CreateAnd(is_hidden, task_.b.CreateFCmpOGT(bound, before));
    task_.Write(layout.folds[i].hidden, {panel.slot}, task_.b.CreateSelect(rises, bound, before));
  }
  return is_hidden;
}

llvm::Value* ChunkSkipper::NeedsHidden(const SweepPanel& panel) {
  llvm::IRBuilder<>& b = task_.b;
  const std::vector<AttentionForm::Fold>& folds = task_.form.folds;
  Values conditions;
  for (int64_t i = 0; i < std::ssize(folds); ++i) {
    if (folds[i].op != Opcode::kMaximum) continue;
    const SweepLayout::Fold& arrays = task_.layout.folds[i];
    const bool rescales = std::ranges::count(folds, i, &AttentionForm::Fold::maximum) > 0;
    llvm::Value* bound = task_.Read(arrays.hidden, {panel.slot});
    for (int64_t j = 0; j < task_.layout.vectors; ++j) {
      llvm::Value* maximum = task_.Read(arrays.totals, {panel.slot, 0, task_.Vector(j)});
      conditions.push_back(IsOutweighed(b, bound, maximum, rescales));
    }
  }
  llvm::Value* lanes =
      b.CreateBitCast(b.CreateNot(b.CreateAnd(conditions)), b.getIntNTy(task_.lanes));
  return b.CreateIsNotNull(lanes);
}

}  // namespace hlocc
