#include "targets/cpu/kernels/product_operands.h"

#include "targets/cpu/kernels/bf16_pairs.h"
#include "targets/cpu/kernels/product_fetches.h"

namespace hlocc {
namespace {

// In the type that the instruction takes.
Values Elements(ProductTask& task, int operand, std::span<const Read> reads) {
  std::vector<Element> elements;
  for (const Read& read : reads) elements.push_back({read.operand, read.index});
  Values values;
  for (const Placed& element : task.emitter.EmitTogether(elements)) {
    auto convert = [&](ElementType type) {
      return task.emitter.arithmetic().Convert(element.value, elements[0].inst->type(), type);
    };
    llvm::Value* value = task.multiplier.TakesBf16()
                             ? HighHalves(task.b, convert(ElementType::kF32))
                             : convert(task.multiplier.TypeOf(operand));
    const std::vector<Guard>& inside = reads[values.size()].guards;
    values.push_back(inside.empty() ? value
                                    : Select(task.b, task.loops.Holds(inside).value, value,
                                             llvm::Constant::getNullValue(value->getType())));
  }
  return values;
}

// The operand's groups at one point, where the steps of each are neighbours in memory.
llvm::Value* Groups(ProductTask& task, int operand, const IndexExpr& row, const IndexExpr& column,
                    const Index& local) {
  const int groups = std::max({row.lanes(), column.lanes(), LanesOf(local)});
  const IndexExpr lane = task.indices.Lane(groups * task.steps);
  auto spread = [&](const auto& e) {
    return task.steps == 1
               ? e
               : task.indices.AtLane(e, task.indices.FloorDiv(lane, task.steps)).value();
  };
  const Read read = task.ReadOf(task.block, operand, spread(row), spread(column), spread(local),
                                task.indices.Mod(lane, task.steps));
  return Elements(task, operand, {&read, 1})[0];
}

// Its groups at several points, from a vector for each step.
Values InterleavedGroups(ProductTask& task, int operand, const IndexExpr& row,
                         const IndexExpr& column, std::span<const Index> locals) {
  std::vector<Read> reads;
  for (const Index& local : locals) {
    for (int step = 0; step < task.steps; ++step)
      reads.push_back(task.ReadOf(task.block, operand, row, column, local, step));
  }
  const Values elements = Elements(task, operand, reads);
  if (task.steps == 1) return elements;
  Values groups;
  const int lanes = RegisterLanes(std::max(row.lanes(), column.lanes()));
  for (auto first = elements.begin(); first != elements.end(); first += task.steps) {
    // Interleave takes only vectors.
    llvm::Value* all = Interleave(task.b, Values(first, first + task.steps), std::max(lanes, 2));
    groups.push_back(SliceLanes(task.b, all, 0, lanes * task.steps));
  }
  return groups;
}

// Where so many groups from `first` on lie along a packed array.
IndexExpr Packed(ProductTask& task, const IndexExpr& first, int groups) {
  return first * task.steps + task.indices.Lane(groups * task.steps);
}

// The walk down a row, in vectors. The short loop over groups that share a word is for the columns.
LoopNest AlongRow(ProductTask& task) {
  LoopNest nest = task.DepthNest(task.lanes, /*vector=*/true);
  if (task.steps == 1 || nest.loops.size() < 2 || !nest.loops.back().unrolled) return nest;
  const Loop outer = nest.loops.end()[-2];
  nest.loops.erase(nest.loops.end() - 2);
  Loop& both = nest.loops.back();
  both.dims = Concat(outer.dims, both.dims);
  both.extent *= outer.extent;
  both.unrolled = false;
  return nest;
}

// The first tile of a band packs all of it.
void PackBand(ProductTask& task, const ProductItem& tile) {
  auto pack = [&](std::span<const Index> steps) {
    task.loops.For(task.plan.band, [&](const IndexExpr& i) {
      const IndexExpr first_row = task.FirstRow(tile.number + i);
      const IndexExpr rows = first_row + task.indices.Lane(static_cast<int>(task.plan.rows));
      task.emitter.Write(task.packed_rows,
                         {i, task.Depth(steps[0]), Packed(task, 0, RegisterLanes(task.plan.rows))},
                         InterleavedGroups(task, task.space.row_operand(), rows, 0, steps)[0]);
      PrefetchRows(task, first_row, steps[0]);
    });
  };
  task.loops.If(task.Equals(task.indices.Mod(tile.local, task.plan.band), 0),
                [&] { task.loops.ForEach(task.DepthNest(), Share{}, pack); });
}

// A row's element, where each pixel may be padding. The test stays outside the loop over the
// pixel's channels, by choosing between its address and that of zeros. Null if it cannot.
llvm::Value* ReadPixelOrZeros(ProductTask& task, const IndexExpr& row, const Index& step) {
  const Read read = task.ReadOf(task.block, task.space.row_operand(), row, 0, step);
  const Instruction* source = read.operand;
  while (IsView(*source) || source->Is(Opcode::kSlice)) source = source->operand(0);
  const IndexExpr& channel = step.back();
  if (read.guards.empty() || task.job.kernel.InputNumber(source) < 0 ||
      source->type() != task.zeros.type)
    return nullptr;
  const ArrayRef& array = task.emitter.input(source);
  const IndexExpr first = array.Offset(task.InInput(read).value().index) - channel;
  const Placed inside = task.loops.Holds(read.guards);
  if (std::max(first.level(), inside.level) >= channel.level()) return nullptr;
  const Placed pixel =
      task.loops.Address(array.base, StorageType(task.b.getContext(), array.type), first);
  ArrayRef chosen = task.zeros;
  chosen.base =
      task.loops
          .Place(std::max(inside.level, pixel.level),
                 [&] { return task.b.CreateSelect(inside.value, pixel.value, task.zeros.base); })
          .value;
  return task.emitter.Read(chosen, {channel});
}

// A vector of columns, which a short last panel may have only a part of, or none.
llvm::Value* ColumnsInPlace(ProductTask& task, const IndexExpr& first, const Index& step) {
  const int64_t left = first.is_constant() ? task.space.columns() - first.constant() : task.lanes;
  const int operand = 1 - task.space.row_operand();
  if (left <= 0) {
    return llvm::Constant::getNullValue(RegisterType(
        task.b.getContext(), task.multiplier.TypeOf(operand), task.lanes * task.steps));
  }
  const int lanes = static_cast<int>(std::min<int64_t>(left, task.lanes));
  llvm::Value* groups = Groups(task, operand, 0, first + task.indices.Lane(lanes), step);
  return LanesOf(groups) == 1 ? groups : SliceLanes(task.b, groups, 0, task.lanes * task.steps);
}

}  // namespace

void PackColumns(ProductTask& task) {
  const int64_t width = task.plan.panel_width();
  if (task.space.columns() % width != 0) {
    // Stale bytes past the last column would do no harm, except as slow denormals.
    const IndexExpr last = task.packed_columns.Offset({task.block.panels.count - 1, 0, 0});
    llvm::Type* type = StorageType(task.b.getContext(), task.packed_columns.type);
    task.loops.If(task.IsLastBlock(), [&] {
      task.b.CreateMemSet(task.loops.Address(task.packed_columns.base, type, last).value,
                          task.b.getInt8(0), task.depth * width * task.multiplier.GroupBytes(),
                          llvm::MaybeAlign());
    });
  }
  const int operand = 1 - task.space.row_operand();
  // With a loop of their own, the steps of a group come from `interleave-weights`.
  const bool is_interleaved = task.steps > 1 && task.plan.pack_columns == Packing::kAcross &&
                              task.plan.depth.loops.back().extent == task.steps;
  auto pack = [&](const IndexExpr& column, const IndexExpr& local, std::span<const Index> steps) {
    const Values values = is_interleaved ? Values{Groups(task, operand, 0, column, steps[0])}
                                         : InterleavedGroups(task, operand, 0, column, steps);
    const IndexExpr place = Packed(task, task.indices.Mod(local, width), column.lanes());
    for (size_t i = 0; i < steps.size(); ++i) {
      task.emitter.Write(task.packed_columns,
                         {task.indices.FloorDiv(local, width), task.Depth(steps[i]), place},
                         values[i]);
    }
  };
  if (task.plan.pack_columns == Packing::kAlong) {
    return task.ForEachVector(task.lanes, [&](const IndexExpr& column, const IndexExpr& local) {
      task.loops.ForEach(
          task.DepthNest(column.lanes() == task.lanes ? CeilDiv(task.lanes, task.steps) : 1),
          Share{}, [&](std::span<const Index> steps) { pack(column, local, steps); });
    });
  }
  task.loops.ForEach(task.DepthNest(), Share{}, [&](std::span<const Index> steps) {
    task.ForEachVector(task.lanes, [&](const IndexExpr& column, const IndexExpr& local) {
      pack(column, local, steps);
      if (column.lanes() == task.lanes && task.steps == 1) PrefetchColumns(task, column, steps[0]);
    });
  });
}

void PackRows(ProductTask& task, const ProductItem& tile) {
  if (task.plan.pack_rows == Packing::kAcross) PackBand(task, tile);
  if (task.plan.pack_rows != Packing::kAlong) return;
  const IndexExpr first_row = task.FirstRow(tile.number);
  const int operand = task.space.row_operand();
  task.loops.For(task.plan.rows, [&](const IndexExpr& row) {
    task.loops.ForEach(AlongRow(task), Share{}, [&](std::span<const Index> steps) {
      const IndexExpr groups = task.Depth(steps[0]);
      task.emitter.Write(
          task.packed_rows,
          {row, Packed(task, task.indices.AtLane(groups, 0).value(), groups.lanes())},
          Groups(task, operand, first_row + row, 0, steps[0]));
    });
  });
}

llvm::Value* ColumnGroups(ProductTask& task, const ProductItem& panel, int64_t first,
                          const Index& step) {
  if (task.plan.pack_columns == Packing::kNone)
    return ColumnsInPlace(task, panel.number * task.plan.panel_width() + first, step);
  return task.emitter.Read(task.packed_columns,
                           {panel.local, task.Depth(step), Packed(task, first, task.lanes)});
}

llvm::Value* RowGroup(ProductTask& task, const ProductItem& tile, int64_t row, const Index& step) {
  if (task.plan.pack_rows == Packing::kAlong)
    return task.emitter.Read(task.packed_rows, {row, Packed(task, task.Depth(step), 1)});
  if (task.plan.pack_rows == Packing::kAcross) {
    return task.emitter.Read(task.packed_rows, {task.indices.Mod(tile.local, task.plan.band),
                                                task.Depth(step), Packed(task, row, 1)});
  }
  const IndexExpr number = task.FirstRow(tile.number) + row;
  llvm::Value* element =
      task.zeros.base != nullptr ? ReadPixelOrZeros(task, number, step) : nullptr;
  return element != nullptr ? element : Groups(task, task.space.row_operand(), number, 0, step);
}

llvm::Value* IsAnyInside(ProductTask& task, const IndexExpr& first_row, const Index& step) {
  llvm::Value* is_inside = task.b.getFalse();
  for (int64_t i = 0; i < task.plan.rows; ++i) {
    const Read read = task.ReadOf(task.block, task.space.row_operand(), first_row + i, 0, step);
    is_inside = task.b.CreateOr(is_inside, task.loops.Holds(read.guards).value);
  }
  return is_inside;
}

}  // namespace hlocc
