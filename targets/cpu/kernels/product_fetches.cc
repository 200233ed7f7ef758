#include "targets/cpu/kernels/product_fetches.h"

#include "targets/cpu/kernels/lookahead.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

using cpu_tuning::kPrefetchSteps, cpu_tuning::kRowPrefetchSteps;

// The runs that start at the `first` elements of an operand, if those lie in one input of the
// kernel, and that is not a tile in the cache.
std::optional<Runs> RunsOf(ProductTask& task,
                           const std::function<Read(const IndexExpr& run)>& first) {
  const std::optional<Read> read = task.InInput(first(0));
  if (!read || !task.emitter.input(read->operand).origin.empty()) return std::nullopt;
  const Instruction* input = read->operand;
  auto offset = [&task, input, first](const IndexExpr& run) {
    const std::optional<Read> read = task.InInput(first(run));
    return read && read->operand == input ? task.emitter.input(input).Offset(read->index) : 0;
  };
  return Runs{.array = task.emitter.input(input), .offset = offset};
}

// The first step of a column that lies so far into a panel of the next block.
Read ReadOfNext(ProductTask& task, const ProductItem& panel, const IndexExpr& column,
                const IndexExpr& step) {
  const IndexExpr first = (task.next.panels.first + panel.local) * task.plan.panel_width();
  return task.ReadOf(task.next, 1 - task.space.row_operand(), 0,
                     task.Within(first + column, task.space.columns()),
                     task.indices.Delinearize(step, task.layout.depth_block));
}

// The tiles of a block share the work of fetching the next. A panel that is read in place is one
// run, which a few tiles use up as fast as memory delivers it. So they ask in every step.
void FetchPanel(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                const Index& step) {
  const std::optional<Runs> runs =
      RunsOf(task, [&](const IndexExpr&) { return ReadOfNext(task, panel, 0, 0); });
  if (!runs) return;
  const int64_t width = task.plan.panel_width() * task.steps;
  const int64_t stride = CeilDiv(width, task.layout.tiles / task.plan.row_blocks);
  const IndexExpr share = task.indices.Clamp(tile.local, {0, CeilDiv(width, stride) - 1});
  const IndexExpr first = runs->offset(0) + (share * task.depth + task.Depth(step)) * stride;
  const int64_t line = cpu_tuning::kCacheLineBytes / ByteWidth(runs->array.type);
  for (int64_t i = 0; i < stride; i += line)
    Prefetch(task.loops, runs->array, first + i, /*soon=*/false);
}

// One that will be packed is a run for each step, or else for each column.
void FetchColumns(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                  const IndexExpr& pause) {
  const bool is_along = task.plan.pack_columns == Packing::kAlong && task.depth > 1;
  const int64_t steps = is_along ? task.layout.depth_block.back() : 1;
  const int64_t in_column = task.depth / steps;
  std::optional<Runs> runs = RunsOf(task, [&](const IndexExpr& run) {
    return ReadOfNext(task, panel, task.indices.FloorDiv(run, in_column),
                      task.indices.Mod(run, in_column) * steps);
  });
  if (!runs) return;
  runs->count = in_column * (is_along ? task.plan.panel_width() : 1);
  runs->length = (is_along ? steps : task.plan.panel_width()) * task.steps;
  const Dims shares = {task.layout.tiles / task.plan.row_blocks, task.depth_walk.pauses()};
  FetchShare(task.loops, *runs, Linearize({tile.local, pause}, shares), Product(shares));
}

// Likewise for a band of rows.
void FetchRows(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
               const IndexExpr& pause) {
  const IndexExpr in_band = task.indices.Mod(tile.local, task.plan.band);
  const IndexExpr first =
      task.Within((tile.number - in_band + task.plan.band) * task.plan.rows, task.space.rows());
  std::optional<Runs> runs = RunsOf(task, [&](const IndexExpr& step) {
    return task.ReadOf(task.block, task.space.row_operand(), first, 0,
                       task.indices.Delinearize(step, task.layout.depth_block));
  });
  if (!runs) return;
  runs->count = task.depth;
  runs->length = task.plan.band * task.plan.rows;
  const Dims shares = {task.plan.band, task.layout.panels / task.plan.column_blocks,
                       task.depth_walk.pauses()};
  FetchShare(task.loops, *runs, Linearize({in_band, panel.local, pause}, shares), Product(shares));
}

// In the last block of the depth, a tile fetches its part of the epilogue's arrays.
void FetchEpilogue(ProductTask& task, const IndexExpr& first_row, const ProductItem& panel,
                   const IndexExpr& pause) {
  std::vector<ArrayRef> arrays =
      task.plan.fetch_outputs ? task.job.outputs : std::vector<ArrayRef>{};
  for (int64_t operand : task.plan.fetch_operands) arrays.push_back(task.job.inputs[operand]);
  std::erase_if(arrays, [](const ArrayRef& array) { return !array.origin.empty(); });
  if (arrays.empty()) return;
  auto offset = [&](const IndexExpr& row) {
    const Index point = task.space.At(task.indices, task.block.batch, first_row + row,
                                      panel.number * task.plan.panel_width());
    return Linearize(OutputIndex(task.indices, task.job.kernel, &task.space.product(), point),
                     task.job.kernel.root().dims());
  };
  task.loops.If(task.IsLastDepthBlock(), [&] {
    for (const ArrayRef& array : arrays) {
      FetchShare(task.loops,
                 {array, task.plan.rows, task.plan.panel_width(), offset, /*soon=*/true}, pause,
                 task.depth_walk.pauses());
    }
  });
}

}  // namespace

void FindNextBlock(ProductTask& task, const IndexExpr& place_in_grid) {
  const Dims sizes = Concat(task.Grid(), {Product(task.layout.depth_blocks)});
  const IndexExpr number = place_in_grid * sizes.back() + task.block.depth_number + 1;
  const Index place = task.indices.Delinearize(
      task.Name(task.indices.Mod(number, Product(sizes)), Product(sizes)), sizes);
  task.next.batch = task.Name(place[0], task.space.batches());
  task.next.panels = task.Part(task.layout.panels, place[1], task.plan.column_blocks);
  task.EnterDepthBlock(task.next, task.Name(place[3], sizes.back()));
}

void PrefetchColumns(ProductTask& task, const IndexExpr& column, Index local) {
  if (task.depth < 4 * kPrefetchSteps) return;
  local.back() = local.back() + kPrefetchSteps;
  const IndexExpr first = column - task.indices.Lane(task.lanes);
  const Read read = task.ReadOf(task.block, 1 - task.space.row_operand(), 0, first, local);
  task.emitter.Prefetch({read.operand, read.index});
}

void PrefetchRows(ProductTask& task, const IndexExpr& first_row, const Index& step) {
  if (task.job.features.wants_small_code || task.depth < 2 * kRowPrefetchSteps ||
      step.back().is_constant())
    return;
  const std::optional<Read> read = task.InInput(
      task.ReadOf(task.block, task.space.row_operand(), first_row + (task.plan.rows - 1), 0, step));
  if (!read) return;
  const ArrayRef& array = task.emitter.input(read->operand);
  const IndexExpr offset = array.Offset(read->index);
  const int64_t stride = offset.CoefficientOf(step.back().terms().back().atom);
  const bool is_tile = !array.origin.empty();  // And so in the cache.
  if (!is_tile && std::abs(stride) * ByteWidth(array.type) >= cpu_tuning::kScatteredRowBytes)
    Prefetch(task.loops, array, offset + stride * kRowPrefetchSteps, /*soon=*/false);
}

void FetchInStep(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                 const Index& step) {
  if (task.plan.fetch_columns && task.plan.pack_columns == Packing::kNone)
    FetchPanel(task, tile, panel, step);
  if (task.plan.pack_rows == Packing::kNone) PrefetchRows(task, task.FirstRow(tile.number), step);
}

bool FetchesInPauses(ProductTask& task) {
  return task.plan.fetch_rows ||
         (task.plan.fetch_columns && task.plan.pack_columns != Packing::kNone) ||
         task.plan.fetch_outputs || !task.plan.fetch_operands.empty();
}

void FetchInPause(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                  const IndexExpr& pause) {
  if (task.plan.fetch_rows) FetchRows(task, tile, panel, pause);
  if (task.plan.fetch_columns && task.plan.pack_columns != Packing::kNone)
    FetchColumns(task, tile, panel, pause);
  FetchEpilogue(task, task.FirstRow(tile.number), panel, pause);
}

}  // namespace hlocc
