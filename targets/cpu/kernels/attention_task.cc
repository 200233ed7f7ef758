#include "targets/cpu/kernels/attention_task.h"

#include "targets/cpu/planning/tuning.h"

namespace hlocc {

SweepTask::SweepTask(KernelJob& job, const AttentionForm& form, const SweepLayout& layout)
    : job(job),
      form(form),
      layout(layout),
      loops(job.loops),
      indices(loops.indices()),
      b(loops.ir()),
      emitter(NewEmitter()),
      arithmetic(emitter.arithmetic()),
      lanes(static_cast<int>(layout.lanes)) {}

IndexExpr SweepTask::Name(const IndexExpr& e, int64_t size) {
  return size == 1 ? 0 : loops.Bind(loops.Evaluate(e), {0, size - 1});
}

llvm::Value* SweepTask::Real(double value, int count) const {
  return llvm::ConstantFP::get(RegisterType(b.getContext(), ElementType::kF32, count), value);
}

IndexExpr SweepTask::RowOf(const SweepPanel& panel, const IndexExpr& row) {
  return indices.Clamp(panel.number * layout.panel_rows() + row, {0, form.rows - 1});
}

SweepChunk SweepTask::Chunk(const IndexExpr& number) {
  const IndexExpr first = number * layout.keys;
  return {first, indices.Clamp(form.keys - first, {1, layout.keys})};
}

ArrayRef SweepTask::Array(const ScratchArray& array) {
  return ArrayRef::Of(job.ScratchAt(array.offset), array.shape);
}

llvm::Value* SweepTask::Read(const ScratchArray& array, const Index& index) {
  return emitter.Read(Array(array), index);
}

void SweepTask::Write(const ScratchArray& array, const Index& index, llvm::Value* value) {
  emitter.Write(Array(array), index, value);
}

llvm::Value* SweepTask::AsFloat(const Instruction* inst, const Index& index) {
  llvm::Value* value = emitter.Emit({inst, index}).value;
  return Splat(b, arithmetic.Convert(value, inst->type(), ElementType::kF32),
               RegisterLanes(LanesOf(index)));
}

void SweepTask::ForEachRun(const IndexExpr& first, const IndexExpr& count, int64_t size,
                           Values& carried, absl::FunctionRef<void(const IndexExpr&, int)> body) {
  const int length = static_cast<int>(std::min<int64_t>(lanes, size));
  const IndexExpr runs = indices.FloorDiv(count + (length - 1), length);
  auto visit = [&](const IndexExpr& run) {
    body(indices.Clamp(first + run * length, {0, size - length}), length);
  };
  runs == 1 ? visit(0) : loops.For(0, runs, {0, runs.Range().hi - 1}, carried, visit);
}

void SweepTask::Transpose(int lines, int columns, absl::FunctionRef<llvm::Value*(int)> read,
                          absl::FunctionRef<void(int, llvm::Value*)> write) {
  Values square;
  for (int i = 0; i < lines; ++i) square.push_back(SliceLanes(b, read(i), 0, lanes));
  square.resize(lanes, square.back());
  TransposeLanes(b, square);
  for (int i = 0; i < columns; ++i) write(i, SliceLanes(b, square[i], 0, RegisterLanes(lines)));
}

void SweepTask::PackRows(const SweepPanel& panel) {
  Values none;
  for (const auto& [matrix, packed] : layout.row_matrices) {
    const int64_t width = matrix->dims()[2];
    loops.For(layout.vectors, [&](const IndexExpr& vector) {
      ForEachRun(0, width, width, none, [&](const IndexExpr& start, int length) {
        auto read = [&](int i) {
          return AsFloat(matrix, {panel.batch, RowOf(panel, vector * lanes + i),
                                  start + indices.Lane(length)});
        };
        Transpose(lanes, length, read, [&](int i, llvm::Value* column) {
          Write(packed, {panel.slot, start + i, Vector(vector)}, column);
        });
      });
    });
  }
}

void SweepTask::PackKeys(const IndexExpr& batch, const SweepChunk& chunk) {
  loops.For(0, chunk.count, {0, layout.keys - 1}, [&](const IndexExpr& key) {
    const IndexExpr line = Name(chunk.first + key, form.keys);
    for (const auto& [matrix, packed] : layout.key_matrices) {
      LoopNest nest = LoopNest::Plain({matrix->dims()[2]});
      for (Loop& loop : nest.loops) {
        loop.step = std::min<int64_t>(loop.extent, kMaxLanes);
        loop.vector = true;
      }
      loops.ForEach(nest, Share{}, [&](std::span<const Index> points) {
        Write(packed, {key, points[0][0]}, AsFloat(matrix, {batch, line, points[0][0]}));
      });
    }
  });
}

void SweepTask::PrefetchLine(const Instruction* matrix, const IndexExpr& batch,
                             const IndexExpr& line) {
  const int64_t step = cpu_tuning::kCacheLineBytes / ByteWidth(matrix->type());
  const IndexExpr inside = indices.Clamp(line, {0, matrix->dims()[1] - 1});
  for (int64_t column = 0; column < matrix->dims()[2]; column += step) {
    const Element source = SourceOf(indices, {matrix, {batch, inside, column}});
    const ArrayRef& array = emitter.input(source.inst);
    Prefetch(loops, array, array.Offset(source.index), /*soon=*/false);
  }
}

void SweepTask::PrefetchNext(const SweepPanel& panel, const SweepChunk& chunk,
                             const IndexExpr& key) {
  // After the last chunk comes the first of the next batch.
  const IndexExpr wraps = indices.FloorDiv(chunk.first + layout.keys, layout.chunks * layout.keys);
  const IndexExpr batch = indices.Clamp(panel.batch + wraps, {0, form.batches - 1});
  const IndexExpr next = chunk.first + layout.keys - wraps * (layout.chunks * layout.keys) + key;
  // Under a mask, every other panel may be idle.
  const int64_t spacing = layout.skips ? 2 : 1;
  const int64_t share = CeilDiv(layout.steps, CeilDiv(layout.panels, spacing));
  loops.For(share, [&](const IndexExpr& i) {
    const IndexExpr step =
        indices.Mod(indices.FloorDiv(panel.slot, spacing) * share + i, layout.steps);
    for (const auto& matrix : layout.key_matrices) PrefetchLine(matrix.inst, batch, next + step);
  });
  if (layout.panels < layout.batch_panels) return;
  loops.If(loops.Holds({{Guard{wraps, {1, 1}}}}).value, [&] {
    const IndexExpr first = indices.FloorDiv(key * layout.panel_rows(), layout.keys);
    loops.For(CeilDiv(layout.steps * layout.panel_rows(), layout.keys), [&](const IndexExpr& i) {
      for (const auto& matrix : layout.row_matrices)
        PrefetchLine(matrix.inst, batch, RowOf(panel, first + i));
    });
  });
}

void SweepTask::TurnGivens(const SweepPanel& panel, const SweepChunk& chunk) {
  Values none;
  for (const auto& [given, turned] : layout.turned_givens) {
    const ArrayRef array = Array(turned);
    loops.For(layout.vectors, [&](const IndexExpr& vector) {
      ForEachRun(chunk.first, chunk.count, form.keys, none,
                 [&](const IndexExpr& start, int length) {
                   auto read = [&](int i) {
                     const IndexExpr row = RowOf(panel, vector * lanes + i);
                     const Placed line =
                         emitter.Emit({given, {panel.batch, row, start + indices.Lane(length)}});
                     return arithmetic.ToStorage(line.value, given->type());
                   };
                   Transpose(lanes, length, read, [&](int i, llvm::Value* bits) {
                     const IndexExpr key = start - chunk.first + i;
                     Store(loops, array, array.Offset({key + lanes, Vector(vector)}), bits);
                   });
                 });
    });
  }
}

}  // namespace hlocc
