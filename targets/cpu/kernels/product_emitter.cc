// Emits a matrix product as product_plan.h describes it:
//
//   for each block of rows and columns in this task's share:
//     for each block of the depth:
//       pack the columns
//       for each tile of rows:
//         for each panel: run the micro-kernel, which fetches what the other parts will need
//         after the last block of the depth, run the epilogue on the tile's sums
//
// Each block of the depth is summed from zero, and then added to those before it.

#include "targets/cpu/kernels/bf16_pairs.h"
#include "targets/cpu/kernels/product_fetches.h"
#include "targets/cpu/kernels/product_operands.h"
#include "targets/cpu/kernels/register_tile.h"

namespace hlocc {
namespace {

int64_t TopLevel(ProductTask& task) { return std::ssize(task.layout.sum_periods); }

llvm::Value* Zero(ProductTask& task, int lanes) {
  return llvm::Constant::getNullValue(RegisterType(task.b.getContext(), task.layout.type, lanes));
}

// Calls `body` with each panel of the block, and its number within that. A short last one that is
// read in place gets code of its own.
void ForEachPanel(ProductTask& task,
                  absl::FunctionRef<void(const IndexExpr&, const IndexExpr&)> body) {
  const int64_t whole = task.space.columns() / task.plan.panel_width();
  if (task.plan.pack_columns != Packing::kNone || whole == task.layout.panels)
    return task.Walk(task.block.panels, body);
  const IndexExpr inside =
      task.indices.Clamp(task.block.panels.first + task.block.panels.count, {0, whole}) -
      task.block.panels.first;
  const IndexExpr count =
      task.loops.Bind(task.loops.Evaluate(inside), {0, task.layout.block_panels});
  if (whole > 0) task.Walk({task.block.panels.first, count, whole}, body);
  task.loops.If(task.IsLastBlock(),
                [&] { task.loops.Fence([&] { body(whole, task.layout.block_panels - 1); }); });
}

// Adds one step of the depth, or one group of them, to the tile's sums.
void MultiplyStep(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                  const Index& step, RegisterTile& sums) {
  Values columns;
  for (int64_t first = 0; first < task.plan.panel_width(); first += task.lanes)
    columns.push_back(ColumnGroups(task, panel, first, step));
  FetchInStep(task, tile, panel, step);
  sums.Multiply([&](int64_t row) { return RowGroup(task, tile, row, step); }, columns);
}

void MultiplyBlock(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                   RegisterTile& sums) {
  const IndexExpr first_row = task.FirstRow(tile.number);
  DepthWalk::Work work{.overlap = task.block.overlap};
  work.step = [&](const Index& step) { MultiplyStep(task, tile, panel, step, sums); };
  // Unless the last loop has channels alone, the guards differ along it.
  if (task.zeros.base != nullptr && task.layout.depth_block.back() > 1 &&
      task.plan.depth.loops.back().dims == Dims{std::ssize(task.plan.depth.sizes) - 1})
    work.is_needed = [&](const Index& step) { return IsAnyInside(task, first_row, step); };
  if (FetchesInPauses(task))
    work.pause = [&](const IndexExpr& pause) { FetchInPause(task, tile, panel, pause); };
  task.depth_walk.Emit(work, sums.registers());
}

// The same for pairs of bf16, one step at a time.
void MultiplyBlockExactly(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                          Values& sums) {
  ProductPlan plan = task.plan;
  plan.steps = 1;
  RegisterTile plain(task.b, task.emitter.arithmetic(), plan, {&kMultiplyAdd, task.layout.type});
  DepthWalk::Work work{.overlap = task.block.overlap};
  work.step = [&](const Index& step) {
    task.loops.For(0, 2, {0, 1}, plain.registers(), [&](const IndexExpr& which) {
      auto one = [&](llvm::Value* pairs) {
        return OneOfEachPair(task.b, pairs, task.loops.Evaluate(which).value);
      };
      Values columns;
      for (int64_t first = 0; first < plan.panel_width(); first += task.lanes)
        columns.push_back(one(ColumnGroups(task, panel, first, step)));
      auto row = [&](int64_t i) {
        return one(Shuffle(task.b, RowGroup(task, tile, i, step), nullptr, 2 * task.lanes,
                           [](int lane) { return lane % 2; }));
      };
      plain.Multiply(row, columns);
    });
  };
  task.depth_walk.Emit(work, plain.registers());
  sums = plain.registers();
}

void Finish(ProductTask& task, const IndexExpr& row, const IndexExpr& column, llvm::Value* sum) {
  const Instruction& product = task.space.product();
  task.emitter.Supply(&product, task.loops.Here(task.emitter.arithmetic().Convert(
                                    sum, task.layout.type, product.type())));
  const Index point = task.space.At(task.indices, task.block.batch, row, column);
  task.emitter.WriteOutputs(task.job.outputs,
                            {{OutputIndex(task.indices, task.job.kernel, &product, point)}});
}

// Transposes the sums a square at a time, for outputs in which the rows are neighbours.
void FinishAlongRows(ProductTask& task, const IndexExpr& first_row, const IndexExpr& strip) {
  const ArrayRef square = task.Scratch(task.layout.square);
  const int side = RegisterLanes(task.plan.rows);
  const IndexExpr all = task.indices.Lane(side);
  task.ForEachVector(side, [&](const IndexExpr& columns, const IndexExpr& local) {
    Values sums;
    for (int64_t i = 0; i < side; ++i)
      sums.push_back(task.emitter.Read(
          task.sums, {strip, TopLevel(task), std::min(i, task.plan.rows - 1), local + all}));
    TransposeLanes(task.b, sums);
    for (int64_t i = 0; i < side; ++i) task.emitter.Write(square, {i, all}, sums[i]);
    task.loops.For(columns.lanes(), [&](const IndexExpr& i) {
      Finish(task, first_row + task.indices.Lane(static_cast<int>(task.plan.rows)),
             task.indices.AtLane(columns, i).value(), task.emitter.Read(square, {i, all}));
    });
  });
}

llvm::Value* Add(ProductTask& task, llvm::Value* a, llvm::Value* b) {
  return task.emitter.arithmetic().Emit(Opcode::kAdd, task.layout.type, {{a, b}});
}

// After the last block of each period, a level of a strip's sums goes into the next.
void CarrySums(ProductTask& task, const IndexExpr& strip, llvm::Value* is_last) {
  for (int64_t level = 0; level < TopLevel(task); ++level) {
    llvm::Value* is_full = task.Equals(
        task.indices.Mod(task.block.depth_number + 1, task.layout.sum_periods[level]), 0);
    task.loops.If(task.b.CreateOr(is_full, is_last), [&] {
      task.loops.For(task.plan.rows, [&](const IndexExpr& row) {
        task.loops.For(task.layout.block_panels * task.plan.vectors, [&](const IndexExpr& vector) {
          const IndexExpr column = vector * task.lanes + task.indices.Lane(task.lanes);
          const Index lower = {strip, level, row, column};
          const Index upper = {strip, level + 1, row, column};
          task.emitter.Write(
              task.sums, upper,
              Add(task, task.emitter.Read(task.sums, upper), task.emitter.Read(task.sums, lower)));
          task.emitter.Write(task.sums, lower, Zero(task, task.lanes));
        });
      });
    });
  }
}

// `strip` says where in `task.sums` the tile's sums are kept.
void EmitTileOfRows(ProductTask& task, const ProductItem& tile, const IndexExpr& strip,
                    llvm::Value* least_of_columns) {
  const IndexExpr first_row = task.FirstRow(tile.number);
  PackRows(task, tile);
  llvm::Value* is_usual =
      GuardsDenormals(task) ? MeetsNoDenormal(task, tile, least_of_columns) : task.b.getTrue();
  if (task.IsDeep()) {
    task.loops.If(task.Equals(task.block.depth_number, 0), [&] {
      llvm::Type* type = StorageType(task.b.getContext(), task.layout.type);
      task.b.CreateMemSet(
          task.loops.Address(task.sums.base, type, task.sums.Offset({strip, 0, 0, 0})).value,
          task.b.getInt8(0),
          task.sums.Offset({1, 0, 0, 0}).constant() * ByteWidth(task.layout.type),
          llvm::MaybeAlign());
    });
  }
  ForEachPanel(task, [&](const IndexExpr& panel, const IndexExpr& local_panel) {
    RegisterTile sums(task.b, task.emitter.arithmetic(), task.plan, task.multiplier);
    task.loops.If(is_usual, sums.registers(),
                  [&] { MultiplyBlock(task, tile, {panel, local_panel}, sums); });
    task.loops.If(task.b.CreateNot(is_usual), sums.registers(), [&] {
      MultiplyBlockExactly(task, tile, {panel, local_panel}, sums.registers());
    });
    // A column at a time, so that few registers hold what its rows share.
    for (int64_t vector = 0; vector < task.plan.vectors; ++vector) {
      for (int64_t row = 0; row < task.plan.rows; ++row) {
        const IndexExpr column = vector * task.lanes + task.indices.Lane(task.lanes);
        llvm::Value* sum = sums.Sums(row, vector);
        if (task.plan.epilogue_in_registers) {
          Finish(task, first_row + row, panel * task.plan.panel_width() + column, sum);
          continue;
        }
        const Index place = {strip, 0, row, local_panel * task.plan.panel_width() + column};
        task.emitter.Write(
            task.sums, place,
            task.IsDeep() ? Add(task, task.emitter.Read(task.sums, place), sum) : sum);
      }
    }
  });
  if (task.plan.epilogue_in_registers) return;
  llvm::Value* is_last = task.IsLastDepthBlock();
  CarrySums(task, strip, is_last);
  task.loops.If(is_last, [&] {
    if (task.plan.epilogue_along_rows) return FinishAlongRows(task, first_row, strip);
    task.loops.For(task.plan.rows, [&](const IndexExpr& row) {
      task.ForEachVector(
          task.lanes * static_cast<int>(task.plan.epilogue_vectors),
          [&](const IndexExpr& column, const IndexExpr& local) {
            Finish(task, first_row + row, column,
                   task.emitter.Read(task.sums, {strip, TopLevel(task), row,
                                                 local + task.indices.Lane(column.lanes())}));
          });
    });
  });
}

void EmitShare(ProductTask& task) {
  task.loops.For(Product(task.Grid()), task.job.share, [&](const IndexExpr& number) {
    const Index place = task.indices.Delinearize(number, task.Grid());
    task.block.batch = task.Name(place[0], task.space.batches());
    task.block.panels = task.Part(task.layout.panels, place[1], task.plan.column_blocks);
    const ProductSpan tiles = task.Part(task.layout.tiles, place[2], task.plan.row_blocks);
    if (task.zeros.base != nullptr)
      task.b.CreateMemSet(task.zeros.base, task.b.getInt8(0), task.layout.zeros.shape.byte_size(),
                          {});
    const IndexExpr first_strip = task.job.carried_tile ? number * task.layout.strips : 0;
    auto multiply = [&](const IndexExpr& depth_block) {
      task.EnterDepthBlock(task.block, depth_block);
      if (task.plan.fetch_columns) FindNextBlock(task, number);
      if (task.plan.pack_columns != Packing::kNone) PackColumns(task);
      llvm::Value* least = GuardsDenormals(task) ? LeastExponentOfColumns(task) : nullptr;
      task.Walk(tiles, [&](const IndexExpr& tile, const IndexExpr& local) {
        EmitTileOfRows(task, {tile, local}, task.IsDeep() ? first_strip + local : 0, least);
      });
    };
    task.job.carried_tile ? multiply(*task.job.carried_tile)
                          : task.loops.For(Product(task.layout.depth_blocks), multiply);
  });
}

}  // namespace

void EmitProductKernel(KernelJob& job) {
  ProductTask task(job, *FindProduct(job.kernel));
  EmitShare(task);
}

}  // namespace hlocc
