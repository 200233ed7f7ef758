#include "targets/cpu/kernels/attention_folds.h"

#include <cmath>

#include "targets/codegen/arithmetic/math_formulas.h"
#include "targets/codegen/elements/term_bounds.h"

namespace hlocc {
namespace {

using enum ElementType;

double Neutral(Opcode op) { return op == Opcode::kAdd ? 0 : -HUGE_VAL; }

}  // namespace

PanelFolds::PanelFolds(SweepTask& task, SweepPanel panel)
    : task_(task),
      form_(task.form),
      layout_(task.layout),
      loops_(task.loops),
      indices_(task.indices),
      arithmetic_(task.arithmetic),
      panel_(std::move(panel)) {}

void PanelFolds::Clear() {
  for (size_t number = 0; number < form_.folds.size(); ++number) {
    const ScratchArray& totals = layout_.folds[number].totals;
    llvm::Value* neutral =
        arithmetic_.Convert(task_.Real(Neutral(form_.folds[number].op)), kF32, totals.shape.type());
    loops_.For(totals.shape.dims()[1], [&](const IndexExpr& column) {
      for (int64_t j = 0; j < layout_.vectors; ++j)
        task_.Write(totals, {panel_.slot, column, task_.Vector(j)}, neutral);
    });
  }
}

// Cuts `size` points into tiles whose lengths differ by at most one, and visits those that begin
// before `count`.
void PanelFolds::ForEachTile(int64_t size, const IndexExpr& count,
                             absl::FunctionRef<void(const IndexExpr&, int64_t)> body) {
  auto walk = [&](int64_t start, int64_t tiles, int64_t steps) {
    if (tiles == 0) return;
    const IndexExpr needed = indices_.FloorDiv(count + (steps - 1 - start), steps);
    loops_.For(0, indices_.Clamp(needed, {0, tiles}), {0, tiles - 1},
               [&](const IndexExpr& tile) { body(tile * steps + start, steps); });
  };
  const int64_t tiles = CeilDiv(size, layout_.steps);
  const int64_t least = size / tiles;
  const int64_t longer = size % tiles;
  walk(0, longer, least + 1);
  walk(longer * (least + 1), tiles - longer, least);
}

// The sums of a tile in registers, with the vectors of each step together.
Values PanelFolds::Multiply(const IndexExpr& depth, int64_t steps,
                            absl::FunctionRef<llvm::Value*(const IndexExpr&, int64_t)> rows,
                            absl::FunctionRef<llvm::Value*(const IndexExpr&, int64_t)> element) {
  Values sums(steps * layout_.vectors, task_.Real(0, task_.lanes));
  loops_.For(0, depth, {0, depth.Range().hi - 1}, sums, [&](const IndexExpr& k) {
    Values vectors;
    for (int64_t j = 0; j < layout_.vectors; ++j) vectors.push_back(rows(k, j));
    auto sum = sums.begin();
    for (int64_t i = 0; i < steps; ++i) {
      llvm::Value* factor = Splat(task_.b, element(k, i), task_.lanes);
      for (llvm::Value* vector : vectors) {
        *sum = arithmetic_.Accumulate(kF32, factor, vector, *sum);
        ++sum;
      }
    }
  });
  return sums;
}

void PanelFolds::MultiplyScores(const SweepChunk& chunk) {
  for (const auto& [dot, tile] : layout_.scores) {
    const ScratchArray& rows = SweepLayout::Find(layout_.row_matrices, dot->operand(0));
    const ScratchArray& keys = SweepLayout::Find(layout_.key_matrices, dot->operand(1));
    ForEachTile(layout_.keys, chunk.count, [&](const IndexExpr& first, int64_t steps) {
      if (dot == form_.scores[0]) task_.PrefetchNext(panel_, chunk, first);
      const Values sums = Multiply(
          dot->operand(0)->dims()[2], steps,
          [&](const IndexExpr& k, int64_t j) {
            return task_.Read(rows, {panel_.slot, k, task_.Vector(j)});
          },
          [&](const IndexExpr& k, int64_t i) { return task_.Read(keys, {first + i, k}); });
      for (int64_t i = 0; i < std::ssize(sums); ++i)
        task_.Write(tile, {first + i / layout_.vectors, task_.Vector(i % layout_.vectors)},
                    sums[i]);
    });
  }
}

void PanelFolds::MultiplyValues(int64_t number, const SweepChunk& chunk, const Values& factors) {
  const Instruction* matrix = form_.folds[number].values();
  const ScratchArray& values = SweepLayout::Find(layout_.key_matrices, matrix);
  const ScratchArray& terms = layout_.folds[number].terms.value();
  const int64_t width = matrix->dims()[2];
  ForEachTile(width, width, [&](const IndexExpr& first, int64_t steps) {
    const Values sums = Multiply(
        chunk.count, steps,
        [&](const IndexExpr& k, int64_t j) { return task_.Read(terms, {k, task_.Vector(j)}); },
        [&](const IndexExpr& k, int64_t i) { return task_.Read(values, {k, first + i}); });
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t j = i % layout_.vectors;
      AddToTotal(number, first + i / layout_.vectors, j, factors[j], sums[i]);
    }
  });
}

// A maximum that is no output may ignore the sign of zero, and a NaN, which its weights pass on.
llvm::Value* PanelFolds::Combine(int64_t number, llvm::Value* total, llvm::Value* term) {
  const Opcode op = form_.folds[number].op;
  if (op == Opcode::kMaximum && number >= form_.outputs)
    return task_.b.CreateSelect(task_.b.CreateFCmpOGT(term, total), term, total);
  return arithmetic_.Emit(op, total->getType()->getScalarType()->isDoubleTy() ? kF64 : kF32,
                          {{total, term}});
}

void PanelFolds::TakeTerms(int64_t maximum, const SweepChunk& chunk, Supplier supply,
                           FoldValues& partial) {
  Dims numbers;
  Values carried;
  for (int64_t number = 0; number < std::ssize(form_.folds); ++number) {
    const Fold& fold = form_.folds[number];
    if (fold.maximum != maximum) continue;
    numbers.push_back(number);
    carried.insert(carried.end(), layout_.vectors, task_.Real(Neutral(fold.op), task_.lanes));
  }
  ElementEmitter emitter = task_.NewEmitter();
  loops_.For(0, chunk.count, {0, layout_.keys - 1}, carried, [&](const IndexExpr& key) {
    const IndexExpr position = task_.Name(chunk.first + key, form_.keys);
    for (int64_t j = 0; j < layout_.vectors; ++j) {
      supply(emitter, key, j);
      const Index point = {panel_.batch, task_.RowOf(panel_, task_.Vector(j)), position};
      for (size_t i = 0; i < numbers.size(); ++i) {
        const Fold& fold = form_.folds[numbers[i]];
        llvm::Value* term = emitter.Emit({fold.terms(), point}).value;
        term = Splat(task_.b, arithmetic_.Convert(term, fold.terms()->type(), kF32), task_.lanes);
        if (const auto& kept = layout_.folds[numbers[i]].terms)
          task_.Write(*kept, {key, task_.Vector(j)}, term);
        llvm::Value*& total = carried[i * layout_.vectors + j];
        if (fold.values() == nullptr) total = Combine(numbers[i], total, term);
      }
    }
  });
  for (int64_t i = 0; i < std::ssize(carried); ++i)
    partial[numbers[i / layout_.vectors]].push_back(carried[i]);
}

void PanelFolds::TakePlainTerms(const SweepChunk& chunk, FoldValues& partial) {
  auto supply = [&](ElementEmitter& emitter, const IndexExpr& key, int64_t j) {
    for (const auto& [dot, tile] : layout_.scores) {
      llvm::Value* sums = task_.Read(tile, {key, task_.Vector(j)});
      emitter.Supply(dot, loops_.Here(arithmetic_.Convert(sums, kF32, dot->type())));
    }
    for (const auto& [given, turned] : layout_.turned_givens)
      emitter.Supply(given, loops_.Here(task_.Read(turned, {key + task_.lanes, task_.Vector(j)})));
  };
  TakeTerms(-1, chunk, supply, partial);
}

void PanelFolds::TakeWeights(int64_t maximum, const SweepChunk& chunk, const Values& shifts,
                             FoldValues& partial) {
  const Instruction* terms = form_.folds[maximum].terms();
  auto supply = [&](ElementEmitter& emitter, const IndexExpr& key, int64_t j) {
    llvm::Value* term = task_.Read(layout_.folds[maximum].terms.value(), {key, task_.Vector(j)});
    emitter.Supply(terms, loops_.Here(term));
    llvm::Value* weight = nullptr;
    for (const Fold& fold : form_.folds) {
      if (fold.maximum != maximum) continue;
      emitter.Supply(fold.shift, loops_.Here(shifts[j]));
      const Instruction* exponent = fold.weights->operand(0);
      if (exponent->type() != kF32 || exponent->operands().back() != fold.shift) continue;
      if (weight == nullptr) weight = Weight(task_.b.CreateFSub(term, shifts[j]));
      emitter.Supply(fold.weights, loops_.Here(weight));
    }
  };
  TakeTerms(maximum, chunk, supply, partial);
}

llvm::Value* PanelFolds::Weight(llvm::Value* exponent) {
  const lanes::Context context{task_.b, task_.job.arithmetic};
  return lanes::ExpOfNonPositive({context, exponent}).value();
}

std::pair<llvm::Value*, llvm::Value*> PanelFolds::AddToTotal(int64_t number,
                                                             const IndexExpr& column,
                                                             int64_t vector, llvm::Value* factor,
                                                             llvm::Value* part) {
  const ScratchArray& totals = layout_.folds[number].totals;
  const ElementType type = totals.shape.type();
  const Index place = {panel_.slot, column, task_.Vector(vector)};
  llvm::Value* before = task_.Read(totals, place);
  part = arithmetic_.Convert(part, kF32, type);
  llvm::Value* after =
      factor != nullptr
          ? arithmetic_.Accumulate(type, before, arithmetic_.Convert(factor, kF32, type), part)
          : Combine(number, before, part);
  task_.Write(totals, place, after);
  return {before, after};
}

void PanelFolds::AddChunk(const SweepChunk& chunk) {
  const std::vector<Fold>& folds = form_.folds;
  task_.TurnGivens(panel_, chunk);
  MultiplyScores(chunk);
  FoldValues partial(folds.size());
  TakePlainTerms(chunk, partial);

  const Values ones(layout_.vectors);
  FoldValues factors(folds.size());
  for (int64_t number = 0; number < std::ssize(folds); ++number) {
    if (folds[number].op != Opcode::kMaximum) continue;
    const bool rescales = std::ranges::count(folds, number, &Fold::maximum) > 0;
    Values shifts;
    for (int64_t j = 0; j < layout_.vectors; ++j) {
      const auto [before, after] = AddToTotal(number, 0, j, nullptr, partial[number][j]);
      if (!rescales) continue;
      shifts.push_back(ShiftFor(task_.b, after));
      factors[number].push_back(Weight(task_.b.CreateFSub(before, shifts.back())));
    }
    if (rescales) TakeWeights(number, chunk, shifts, partial);
  }
  auto factors_of = [&](const Fold& fold) {
    return fold.maximum < 0 ? ones : factors[fold.maximum];
  };
  for (int64_t number = 0; number < std::ssize(folds); ++number) {
    if (folds[number].op != Opcode::kAdd || folds[number].values() != nullptr) continue;
    for (int64_t j = 0; j < layout_.vectors; ++j)
      AddToTotal(number, 0, j, factors_of(folds[number])[j], partial[number][j]);
  }
  for (int64_t number = 0; number < std::ssize(folds); ++number) {
    if (folds[number].values() != nullptr) MultiplyValues(number, chunk, factors_of(folds[number]));
  }
}

// In f32. Where the maximum is -inf, each term is exp(-inf + inf).
llvm::Value* PanelFolds::Result(int64_t number, const IndexExpr& column, const IndexExpr& row) {
  const ScratchArray& totals = layout_.folds[number].totals;
  llvm::Value* total = arithmetic_.Convert(task_.Read(totals, {panel_.slot, column, row}),
                                           totals.shape.type(), kF32);
  const Fold& fold = form_.folds[number];
  // Its divisor may bring that NaN.
  if (fold.maximum < 0 || (fold.total >= 0 && form_.folds[fold.total].maximum == fold.maximum))
    return total;
  llvm::Value* maximum = Result(fold.maximum, 0, row);
  llvm::Value* is_empty = task_.b.CreateFCmpOEQ(maximum, task_.Real(-HUGE_VAL, LanesOf(maximum)));
  return Select(task_.b, is_empty, task_.Real(NAN), total);
}

// Through the epilogue. `row` is one of the panel's.
void PanelFolds::WriteResult(int64_t number, const IndexExpr& column, const IndexExpr& row,
                             llvm::Value* result) {
  const Fold& fold = form_.folds[number];
  ElementEmitter emitter = task_.NewEmitter();
  auto supply = [&](const Instruction* inst, llvm::Value* value) {
    emitter.Supply(inst, loops_.Here(arithmetic_.Convert(value, kF32, inst->type())));
  };
  supply(fold.inst, result);
  if (fold.total >= 0) supply(fold.divisor, Result(fold.total, 0, row));
  const IndexExpr lane = indices_.Lane(row.lanes());
  const IndexExpr first = panel_.number * layout_.panel_rows() + row - lane;
  Index index = {panel_.batch, task_.Name(first, form_.rows - row.lanes() + 1) + lane};
  if (fold.values() != nullptr) index.push_back(column);
  const Instruction* output = fold.inst;
  for (const Instruction* inst : fold.epilogue) {
    index = ForwardIndex(indices_, *inst, index).value();
    output = inst;
  }
  emitter.Write(task_.job.outputs[number], index, emitter.Emit({output, index}).value);
}

void PanelFolds::WriteAlongRows(int64_t number) {
  auto write = [&](const IndexExpr& rows) {
    loops_.For(layout_.folds[number].totals.shape.dims()[1], [&](const IndexExpr& column) {
      WriteResult(number, column, rows, Result(number, column, rows));
    });
  };
  const int64_t whole = form_.rows / task_.lanes;
  if (whole > 0) {
    loops_.For(0, indices_.Clamp(whole - panel_.number * layout_.vectors, {0, layout_.vectors}),
               {0, layout_.vectors - 1}, [&](const IndexExpr& j) { write(task_.Vector(j)); });
  }
  const int rest = static_cast<int>(form_.rows % task_.lanes);
  if (rest == 0) return;
  const int64_t last = layout_.batch_panels - 1;
  loops_.If(loops_.Holds({{Guard{panel_.number, {last, last}}}}).value,
            [&] { write(whole % layout_.vectors * task_.lanes + indices_.Lane(rest)); });
}

void PanelFolds::WriteAlongColumns(int64_t number) {
  const int lanes = task_.lanes;
  const int64_t width = form_.folds[number].inst->dims()[2];
  Values none;
  loops_.For(layout_.vectors, [&](const IndexExpr& j) {
    task_.ForEachRun(0, width, width, none, [&](const IndexExpr& start, int length) {
      task_.Transpose(
          length, lanes, [&](int i) { return Result(number, start + i, task_.Vector(j)); },
          [&](int i, llvm::Value* run) {
            task_.Write(layout_.results, {i, start + indices_.Lane(length)}, run);
          });
    });
    const IndexExpr left = form_.rows - panel_.number * layout_.panel_rows() - j * lanes;
    loops_.For(0, indices_.Clamp(left, {0, lanes}), {0, lanes - 1}, [&](const IndexExpr& i) {
      task_.ForEachRun(0, width, width, none, [&](const IndexExpr& start, int length) {
        const IndexExpr columns = start + indices_.Lane(length);
        WriteResult(number, columns, j * lanes + i, task_.Read(layout_.results, {i, columns}));
      });
    });
  });
}

void PanelFolds::WriteOutputs() {
  for (int64_t number = 0; number < form_.outputs; ++number)
    layout_.folds[number].writes_rows ? WriteAlongRows(number) : WriteAlongColumns(number);
}

}  // namespace hlocc
