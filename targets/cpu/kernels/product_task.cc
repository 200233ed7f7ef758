#include "targets/cpu/kernels/product_task.h"

#include "targets/cpu/planning/tuning.h"

namespace hlocc {

ProductTask::ProductTask(KernelJob& job, const Instruction& product)
    : job(job),
      loops(job.loops),
      indices(loops.indices()),
      b(loops.ir()),
      emitter(loops, job.arithmetic, job.kernel, job.inputs),
      plan(*job.plan().product),
      space(SpaceOf(product, plan.transposed, job.RegionOf(product.dims()))),
      multiplier(FindMultiplier(product, job.features, plan).value()),
      layout(space, plan, multiplier, job.carried_tile.has_value()),
      lanes(static_cast<int>(plan.lanes)),
      steps(static_cast<int>(plan.steps)),
      depth(Product(layout.depth_block)),
      packed_columns(Scratch(layout.packed_columns)),
      packed_rows(Scratch(layout.packed_rows)),
      zeros(Scratch(layout.zeros)),
      sums(Scratch(layout.sums)),
      depth_walk(loops, DepthNest(), cpu_tuning::kStepsBetweenFetches) {}

ArrayRef ProductTask::Scratch(const ScratchArray& array) const {
  if (array.shape.byte_size() == 0) return {};
  return ArrayRef::Of(job.ScratchAt(array.offset), array.shape);
}

IndexExpr ProductTask::Name(const IndexExpr& e, int64_t size) {
  return size == 1 ? 0 : loops.Bind(loops.Evaluate(e), {0, size - 1});
}

IndexExpr ProductTask::Within(const IndexExpr& e, int64_t size) {
  return Name(indices.Clamp(e, {0, size - 1}), size);
}

ProductSpan ProductTask::Part(int64_t total, const IndexExpr& part, int64_t parts) {
  const IndexExpr first = indices.FloorDiv(part * total, parts);
  if (total % parts == 0) return {first, total / parts, total};
  const IndexExpr count = indices.FloorDiv((part + 1) * total, parts) - first;
  return {first, loops.Bind(loops.Evaluate(count), {total / parts, total / parts + 1}), total};
}

void ProductTask::Walk(const ProductSpan& span,
                       absl::FunctionRef<void(const IndexExpr&, const IndexExpr&)> body) {
  loops.For(0, span.count, {0, span.count.Range().hi - 1}, [&](const IndexExpr& local) {
    const IndexExpr item = span.first + local;
    body(item.Range().hi < span.total ? item : Name(item, span.total), local);
  });
}

void ProductTask::ForEachVector(
    int width, absl::FunctionRef<void(const IndexExpr& column, const IndexExpr& local)> body) {
  const int64_t whole = space.columns() / width;
  const IndexExpr first = indices.FloorDiv(block.panels.first * plan.panel_width(), width);
  IndexExpr count = indices.FloorDiv(block.panels.count * plan.panel_width(), width);
  if (whole * width < layout.panels * plan.panel_width()) {
    const IndexExpr inside = indices.Clamp(first + count, {0, whole}) - first;
    count = loops.Bind(loops.Evaluate(inside),
                       {std::min<int64_t>(inside.Range().lo, 0), count.Range().hi});
  }
  if (whole > 0) {
    Walk({first, count, whole}, [&](const IndexExpr& vector, const IndexExpr& local) {
      body(vector * width + indices.Lane(width), local * width);
    });
  }
  const int rest = static_cast<int>(space.columns() % width);
  if (rest == 0) return;
  const int64_t last_first = layout.panels - layout.block_panels;
  loops.If(IsLastBlock(), [&] {
    body(whole * width + indices.Lane(rest), whole * width - last_first * plan.panel_width());
  });
}

llvm::Value* ProductTask::Equals(const IndexExpr& e, int64_t value) {
  return loops.Holds({{Guard{e, {value, value}}}}).value;
}

llvm::Value* ProductTask::IsLastBlock() {
  return Equals(block.panels.first + block.panels.count, layout.panels);
}

llvm::Value* ProductTask::IsLastDepthBlock() {
  return Equals(block.depth_number, Product(layout.depth_blocks) - 1);
}

void ProductTask::EnterDepthBlock(ProductBlock& which, const IndexExpr& number) {
  which.depth_number = number;
  which.depth_origin = indices.Delinearize(number, layout.depth_blocks);
  which.overlap = 0;
  for (size_t i = 0; i < which.depth_origin.size(); ++i) {
    const int64_t length = layout.depth_block[i];
    const int64_t last = layout.depth_extents[i] - length;
    const IndexExpr start = which.depth_origin[i] * length;
    which.depth_origin[i] = start;
    if (last % length == 0) continue;
    which.depth_origin[i] = Name(indices.Clamp(start, {0, last}), last + 1);
    which.overlap = Name(start - which.depth_origin[i], length);
  }
}

LoopNest ProductTask::DepthNest(int64_t step, bool vector) const {
  LoopNest nest = LoopNest::Plain(layout.depth_block);
  if (nest.loops.empty()) return nest;
  for (Loop& loop : nest.loops) loop.unrolled = plan.depth.loops[loop.dims[0]].unrolled;
  nest.loops.back().step = step;
  nest.loops.back().vector = vector;
  return nest;
}

IndexExpr ProductTask::FirstRow(const IndexExpr& tile) {
  return indices.Clamp(tile * plan.rows, {0, space.rows() - plan.rows});
}

Read ProductTask::ReadOf(const ProductBlock& which, int operand, const IndexExpr& row,
                         const IndexExpr& column, const Index& local, const IndexExpr& in_group) {
  const Dims sizes = FoldSizes(space.product());
  Index step(sizes.size());
  std::optional<Guard> inside;
  for (size_t i = 0; i < plan.depth.loops.size(); ++i) {
    const Loop& loop = plan.depth.loops[i];
    IndexExpr position = which.depth_origin[i] + local[i];
    if (&loop == &plan.depth.loops.back()) {
      position = position * steps + in_group;
      if (loop.extent % steps != 0 && position.Range().hi >= loop.extent) {
        inside = {position, {0, loop.extent - 1}};
        position = indices.Clamp(position, inside->bounds);
      }
    }
    const Index parts = indices.Delinearize(position, Pick(sizes, loop.dims));
    for (size_t j = 0; j < parts.size(); ++j) step[loop.dims[j]] = parts[j];
  }
  Read read = FoldReadsOf(indices, space.product(), space.At(indices, which.batch, row, column),
                          step)[operand];
  if (inside) read.guards.push_back(*inside);
  return read;
}

std::optional<Read> ProductTask::InInput(Read read) {
  while (job.kernel.InputNumber(read.operand) < 0) {
    if (!HasIndexMap(*read.operand) || IsFold(*read.operand)) return std::nullopt;
    const Reads reads = ReadsOf(indices, *read.operand, read.index,
                                std::bind_front(&ElementEmitter::ReadIndex, &emitter));
    if (reads.size() != 1) return std::nullopt;
    read = reads[0];
  }
  return read;
}

}  // namespace hlocc
