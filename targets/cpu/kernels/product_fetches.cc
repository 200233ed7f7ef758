#include "targets/cpu/kernels/product_fetches.h"

#include <absl/container/flat_hash_set.h>

#include "targets/cpu/kernels/lookahead.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

using cpu_tuning::kPrefetchSteps, cpu_tuning::kRowPrefetchSteps;

struct Place {
  const ArrayRef* array = nullptr;
  IndexExpr offset;
};

// Where an element of an operand comes from: of quantized weights, their codes.
Place LargestSource(ProductTask& task, const Read& read) {
  Place largest;
  int64_t bytes = 0;
  absl::flat_hash_set<const Instruction*> seen;
  task.emitter.Walk({read.operand, read.index}, [&](const Element& part) {
    if (!seen.insert(part.inst).second) return false;
    if (task.job.kernel.InputNumber(part.inst) >= 0 && part.inst->shape().byte_size() > bytes) {
      bytes = part.inst->shape().byte_size();
      const ArrayRef& array = task.emitter.input(part.inst);
      largest = {&array, array.Offset(part.index)};
    }
    return true;
  });
  return largest;
}

// The runs that start at the `first` elements of an operand, unless those are a tile in the cache.
std::optional<Runs> RunsOf(ProductTask& task,
                           const std::function<Read(const IndexExpr& run)>& first) {
  const ArrayRef* array = LargestSource(task, first(0)).array;
  if (array == nullptr || !array->origin.empty()) return std::nullopt;
  auto offset = [&task, first](const IndexExpr& run) {
    return LargestSource(task, first(run)).offset;
  };
  return Runs{.array = *array, .offset = offset};
}

// Of a column and a step of the first block.
IndexExpr OffsetOf(ProductTask& task, int64_t column, int64_t step) {
  const ProductBlock first{.depth_origin = Index(task.layout.depth_block.size())};
  const Index steps = task.indices.Delinearize(step, task.layout.depth_block);
  return LargestSource(task, task.ReadOf(first, 1 - task.space.row_operand(), 0, column, steps))
      .offset;
}

// Whether the steps of a panel follow each other without a gap.
bool IsOneRun(ProductTask& task) {
  const IndexExpr length = OffsetOf(task, 0, task.depth - 1) - OffsetOf(task, 0, 0);
  return !length.is_constant() ||
         length.constant() < task.depth * task.plan.panel_width() * task.steps;
}

// If the columns lie in strips, the elements that one block of the depth takes up in each.
std::optional<int64_t> LengthOfStrip(ProductTask& task) {
  const IndexExpr length = OffsetOf(task, 0, task.depth - 1) - OffsetOf(task, 0, 0);
  if (task.space.columns() < 2 || OffsetOf(task, 1, 0) - OffsetOf(task, 0, 0) != 1 ||
      !length.is_constant() || length.constant() < 0 ||
      length.constant() > task.depth * task.steps * kMaxLanes)
    return std::nullopt;
  return length.constant() + task.lanes;
}

// A step of a column that lies so far into a panel of the next block.
Read ReadOfNext(ProductTask& task, const ProductItem& panel, const IndexExpr& column,
                const IndexExpr& step) {
  const IndexExpr group = task.indices.FloorDiv(step, task.steps);
  const IndexExpr first = (task.next.panels.first + panel.local) * task.plan.panel_width();
  return task.ReadOf(
      task.next, 1 - task.space.row_operand(), 0, task.Within(first + column, task.space.columns()),
      task.indices.Delinearize(group, task.layout.depth_block), task.indices.Mod(step, task.steps));
}

// The tiles of a block share the work of fetching the next. A few tiles use up a panel that they
// read in place as fast as memory delivers it, so they ask in every step.
void FetchPanel(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                const Index& step) {
  const std::optional<Runs> runs =
      RunsOf(task, [&](const IndexExpr& i) { return ReadOfNext(task, panel, 0, i); });
  if (!runs) return;
  const int64_t width = task.plan.panel_width() * task.steps;
  const int64_t stride = CeilDiv(width, task.layout.tiles / task.plan.row_blocks);
  const IndexExpr share = task.indices.Clamp(tile.local, {0, CeilDiv(width, stride) - 1});
  const IndexExpr first = IsOneRun(task)
                              ? runs->offset(0) + (share * task.depth + task.Depth(step)) * stride
                              : runs->offset(task.Depth(step) * task.steps) + share * stride;
  const int64_t line = cpu_tuning::kCacheLineBytes / ByteWidth(runs->array.type);
  for (int64_t i = 0; i < stride; i += line)
    Prefetch(task.loops, runs->array, first + i, /*soon=*/false);
}

// One that will be packed is a run for each step, for each column, or for each vector of a strip.
void FetchColumns(ProductTask& task, const ProductItem& tile, const ProductItem& panel,
                  const IndexExpr& pause) {
  const int64_t width = task.plan.panel_width();
  int64_t columns = width;  // That one run has,
  int64_t steps = 1;        // and its steps.
  std::optional<int64_t> strip;
  if (task.plan.pack_columns == Packing::kAlong && task.depth > 1) {
    strip = LengthOfStrip(task);
    columns = strip ? task.lanes : 1;
    steps = (strip ? task.depth : task.layout.depth_block.back()) * task.steps;
  }
  const int64_t in_column = task.depth * task.steps / steps;
  std::optional<Runs> runs = RunsOf(task, [&](const IndexExpr& run) {
    return ReadOfNext(task, panel, task.indices.FloorDiv(run, in_column) * columns,
                      task.indices.Mod(run, in_column) * steps);
  });
  if (!runs) return;
  runs->count = in_column * (width / columns);
  runs->length = strip.value_or(columns * steps);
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
    return task.ReadOf(
        task.block, task.space.row_operand(), first, 0,
        task.indices.Delinearize(task.indices.FloorDiv(step, task.steps), task.layout.depth_block),
        task.indices.Mod(step, task.steps));
  });
  if (!runs) return;
  runs->count = task.depth * task.steps;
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
