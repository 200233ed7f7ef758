#include "passes/common/compact_scatter.h"

#include "lib/ir/op_forms.h"
#include "lib/support/math.h"
#include "passes/common/expansion.h"

namespace hlocc {
namespace {

using enum Opcode;

constexpr int64_t kDropped = -1;
// Up to here, to compare every pair of places is quicker than to sort them.
constexpr int64_t kMaxPairedPlaces = 256;
constexpr int64_t kWindowsForBucket = 8;
constexpr int64_t kGoldenRatio = 0x61c8864680b583eb;  // Its multiples differ in their high bits.

// The array's dimensions in which windows lie at different places, in order.
Dims ChosenDims(const IndexedWindows& form) {
  Dims dims = Concat(form.operand_batch_dims, form.start_dims);
  std::ranges::sort(dims);
  return dims;
}

// Those in which two windows can partly overlap.
Dims OverlappingDims(const IndexedWindows& form) {
  Dims dims;
  for (int64_t dim : ChosenDims(form)) {
    if (form.sizes[dim] > 1) dims.push_back(dim);
  }
  return dims;
}

// The number of places along each dimension of the array.
Dims Grid(const Instruction& scatter) {
  const IndexedWindows form(scatter);
  Dims grid(form.sizes.size(), 1);
  for (int64_t dim : ChosenDims(form))
    grid[dim] = scatter.operand(0)->dims()[dim] / form.sizes[dim];
  return grid;
}

Instruction* IndicesOf(const Instruction& scatter) {
  return scatter.operand(scatter.operand_count() / 2);
}

// For each window, the components of its index, and whether it is inside the array.
struct Starts {
  Starts(Builder& b, const Instruction& scatter, const IndexedWindows& form)
      : positions(Pick(IndicesOf(scatter)->dims(), form.index_dims)),
        is_inside(b, b.SplatInt(Shape(ElementType::kPred, positions), 1)) {
    const Expr indices(b, IndicesOf(scatter));
    const bool has_vectors = form.index_vector_dim < indices->rank();
    for (int64_t i = 0; i < std::ssize(form.start_dims); ++i) {
      const int64_t dim = form.start_dims[i];
      const Expr start = AsIndex(has_vectors ? indices.At(i, form.index_vector_dim) : indices);
      is_inside = is_inside & (start >= 0) &
                  (start < scatter.operand(0)->dims()[dim] - form.sizes[dim] + 1);
      components.push_back(start);
    }
  }

  Dims positions;
  Expr is_inside;
  Exprs components;
};

// For each window, the sum of where it starts along each dimension, in `units`, times its stride.
Expr Keys(Builder& b, const Instruction& scatter, const Dims& units, const Dims& strides) {
  const IndexedWindows form(scatter);
  const Starts starts(b, scatter, form);
  Expr key = IndexConstant(b, 0).Broadcast(starts.positions);
  for (size_t i = 0; i < form.operand_batch_dims.size(); ++i) {
    key = key + IndexIota(b, starts.positions, form.batch_positions[i]) *
                    strides[form.operand_batch_dims[i]];
  }
  for (size_t i = 0; i < form.start_dims.size(); ++i) {
    const int64_t dim = form.start_dims[i];
    const Expr start = starts.components[i];
    key = key + (units[dim] == 1 ? start : start / units[dim]) * strides[dim];
  }
  return starts.is_inside.Select(key, IndexConstant(b, kDropped)).Flat();
}

// For each window, the number in the grid of the place in which it starts.
Expr Places(Builder& b, const Instruction& scatter) {
  return Keys(b, scatter, IndexedWindows(scatter).sizes, RowMajorStrides(Grid(scatter)));
}

// A table of `size` entries that start as `initial`, in which `op` combines `values` at `entries`.
Expr Tally(Builder& b, Opcode op, Expr initial, int64_t size, Expr entries, Expr values) {
  return {b, b.Op(kScatter, {initial.Broadcast({size}), entries, values},
                  {attr::kUpdateWindowDims({}), attr::kInsertedWindowDims({0}),
                   attr::kScatterDimsToOperandDims({0}), attr::kIndexVectorDim(1),
                   attr::kToApply(b.Reducer(op, initial->type()))})};
}

// How often each number below `size` is among `entries`.
Expr Histogram(Builder& b, Expr entries, int64_t size) {
  const ElementType type = entries->dims()[0] > INT32_MAX ? ElementType::kS64 : ElementType::kS32;
  const Expr zero(b, b.SplatInt(Shape(type), 0));
  return Tally(b, kAdd, zero, size, entries, zero.Int(1).Broadcast(entries->dims()));
}

// The same scatter, with each window cut along `cut` into slices that have indices of their own.
Instruction* SplitWindows(Builder& b, const Instruction& scatter, const Dims& cut) {
  const IndexedWindows form(scatter);
  const Starts starts(b, scatter, form);
  const Dims positions = Concat(starts.positions, Pick(form.sizes, cut));
  const Dims old_dims = Iota(std::ssize(starts.positions));
  Exprs components;
  for (size_t i = 0; i < form.start_dims.size(); ++i) {
    Expr start = starts.components[i].Broadcast(positions, old_dims);
    if (const int64_t k = IndexOf(cut, form.start_dims[i]); k >= 0)
      start = start + IndexIota(b, positions, std::ssize(old_dims) + k);
    components.push_back(
        starts.is_inside.Broadcast(positions, old_dims).Select(start, start.Int(kDropped)));
  }
  Dims order = form.position_dims;
  for (int64_t dim : cut) order.push_back(form.window_dims[IndexOf(form.operand_window_dims, dim)]);
  const int64_t rank = scatter.operands().back()->rank();
  order = Concat(order, OtherDims(rank, order));

  Operands operands = scatter.operands();
  const int64_t count = scatter.operand_count() / 2;
  operands[count] = Stack(b, components, std::ssize(positions));
  for (Instruction*& updates : std::span(operands).last(count))
    updates = b.Transpose(updates, order);
  Dims inserted = Concat(scatter.Get(attr::kInsertedWindowDims), cut);
  std::ranges::sort(inserted);
  Instruction* split = b.Clone(scatter, std::move(operands));
  split->Set(attr::kUpdateWindowDims(OtherDims(rank, Iota(std::ssize(positions)))));
  split->Set(attr::kInsertedWindowDims(inserted));
  split->Set(attr::kIndexVectorDim(std::ssize(positions)));
  split->Set(attr::kScatterIndicesBatchingDims(form.batch_positions));
  split->Erase(attr::kIndicesAreSorted);
  return split;
}

// Each array of updates, as a matrix with a row for each window.
Operands UpdateRows(Builder& b, const Instruction& scatter) {
  const IndexedWindows form(scatter);
  const Dims order = Concat(form.position_dims, form.window_dims);
  Operands matrices;
  for (Instruction* updates : std::span(scatter.operands()).last(scatter.operand_count() / 2)) {
    matrices.push_back(
        b.Reshape(b.Transpose(updates, order),
                  {Product(Pick(updates->dims(), form.position_dims)), Product(form.sizes)}));
  }
  return matrices;
}

// Applies each window of updates to the row that `rows` gives, of one matrix for each array.
Instruction* ScatterIntoRows(Builder& b, const Instruction& scatter, Operands matrices,
                             Instruction* rows) {
  matrices.push_back(rows);
  for (Instruction* updates : UpdateRows(b, scatter)) matrices.push_back(updates);
  return b.Op(kScatter, std::move(matrices),
              {attr::kUpdateWindowDims({1}), attr::kInsertedWindowDims({0}),
               attr::kScatterDimsToOperandDims({0}), attr::kIndexVectorDim(1),
               attr::kToApply(scatter.Get(attr::kToApply))});
}

Exprs SortByKey(Builder& b, Expr keys, Expr values) {
  Builder less(b.module()->AddComputation("by_key"), b.origin());
  Operands parameters;
  for (int64_t i = 0; i < 4; ++i) parameters.push_back(less.Parameter(i, Shape(ElementType::kS64)));
  less.computation()->set_root(less.Compare(Direction::kLt, parameters[0], parameters[1]));
  return ElementsOf(
      b, b.Op(kSort, {keys, values}, {attr::kDimensions({0}), attr::kToApply(less.computation())}));
}

// Of indices that are not negative.
Expr RunningTotal(Builder& b, Opcode op, Expr values) {
  const int64_t count = values->dims()[0];
  return {b, b.Op(kReduceWindow, {values, IndexConstant(b, 0)},
                  {attr::kWindow({{.size = count, .pad_low = count - 1}}),
                   attr::kToApply(b.Reducer(op, values->type()))})};
}

// For each of `places`, the position of one that is equal to it: the same for all of those.
Expr Leaders(Builder& b, Expr places) {
  const Shape index(ElementType::kS64);
  const int64_t count = places->dims()[0];
  if (count <= kMaxPairedPlaces) {
    const Dims pairs = {count, count};
    const Expr same =
        places.Broadcast(pairs, {0}).Compare(Direction::kEq, places.Broadcast(pairs, {1}));
    return {b, b.Op(kReduce,
                    {same.Select(IndexIota(b, pairs, 0), IndexConstant(b, 0)), IndexConstant(b, 0)},
                    {attr::kDimensions({0}), attr::kToApply(b.Reducer(kMaximum, index.type()))})};
  }
  const Expr iota = IndexIota(b, {count}, 0);
  const Exprs sorted = SortByKey(b, places, iota);
  const Expr starts_run = sorted[0].Compare(Direction::kNe, sorted[0].Take(iota - 1));
  const Expr run_start = RunningTotal(b, kMaximum, starts_run.Select(iota, IndexConstant(b, 0)));
  return SortByKey(b, sorted[1], sorted[1].Take(run_start))[1];
}

// For windows that overlap only along `dim`: where each starts, once the lines along it are put end
// to end and the gaps between windows are closed.
Expr PackedStarts(Builder& b, const Instruction& scatter, int64_t dim) {
  Dims grid = Grid(scatter);
  grid[dim] = 1;
  Dims strides = RowMajorStrides(grid);
  for (int64_t& stride : strides) stride *= scatter.operand(0)->dims()[dim];
  strides[dim] = 1;
  const Expr keys = Keys(b, scatter, Dims(grid.size(), 1), strides);
  const Expr iota = IndexIota(b, keys->dims(), 0);
  const Exprs sorted = SortByKey(b, keys, iota);
  const Expr gaps = sorted[0] - sorted[0].Take(iota - 1);
  const Expr width = IndexConstant(b, IndexedWindows(scatter).sizes[dim]).Broadcast(keys->dims());
  const Expr starts = RunningTotal(b, kAdd, gaps.Apply(kMinimum, {width}));
  return (keys >= 0).Select(SortByKey(b, sorted[1], starts)[1], IndexConstant(b, kDropped));
}

Computation* Overwriter(Builder& outer, ElementType type) {
  Builder b(outer.module()->AddComputation("overwrite"), outer.origin());
  b.Parameter(0, Shape(type));
  b.computation()->set_root(b.Parameter(1, Shape(type)));
  return b.computation();
}

// The matrix that has a row for each window of a scatter.
class Rows {
 public:
  Rows(Builder& b, const Instruction& scatter)
      : b_(b),
        scatter_(scatter),
        form_(scatter),
        order_(Concat(form_.position_dims, form_.window_dims)),
        window_sizes_(Pick(scatter.operands().back()->dims(), order_)),
        sizes_({Product(Pick(indices()->dims(), form_.index_dims)), Product(form_.sizes)}) {}

  Instruction* Zeros() { return b_.Splat(Shape(scatter_.type(), sizes_), 0); }

  // What is in the windows of `array`.
  Instruction* Read(Instruction* array) {
    const Dims offset_dims = OtherDims(std::ssize(order_), Iota(std::ssize(form_.position_dims)));
    return b_.Reshape(
        b_.Op(kGather, {array, indices()},
              {attr::kOffsetDims(offset_dims),
               attr::kCollapsedSliceDims(scatter_.Get(attr::kInsertedWindowDims)),
               attr::kStartIndexMap(form_.start_dims),
               attr::kOperandBatchingDims(form_.operand_batch_dims),
               attr::kStartIndicesBatchingDims(scatter_.Get(attr::kScatterIndicesBatchingDims)),
               attr::kIndexVectorDim(form_.index_vector_dim), attr::kSliceSizes(form_.sizes)}),
        sizes_);
  }

  Instruction* AsUpdates(Instruction* rows) {
    return b_.Transpose(b_.Reshape(rows, window_sizes_), InversePermutation(order_));
  }

  Instruction* indices() const { return IndicesOf(scatter_); }

 private:
  Builder& b_;
  const Instruction& scatter_;
  IndexedWindows form_;
  Dims order_;  // Of the updates' dimensions, with positions first.
  Dims window_sizes_;
  Dims sizes_;
};

// Applies the updates to `rows`, which has a matrix for each array of a scatter of whole windows.
Operands MeetInLeaders(Builder& b, const Instruction& scatter, Operands rows, RowScatter replace) {
  const Expr leaders = Leaders(b, Places(b, scatter));
  const Exprs totals = ElementsOf(b, replace(*ScatterIntoRows(b, scatter, rows, leaders)));
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] =
        b.Op(kGather, {totals[i], leaders},
             {attr::kOffsetDims({1}), attr::kCollapsedSliceDims({0}), attr::kStartIndexMap({0}),
              attr::kIndexVectorDim(1), attr::kSliceSizes({1, rows[i]->dims()[1]})});
  }
  return rows;
}

// The same for windows that overlap along `dim`. They meet in a strip, as they do in the array.
Operands MeetInStrip(Builder& b, const Instruction& scatter, int64_t dim, Operands rows,
                     RowScatter replace) {
  const Dims sizes = IndexedWindows(scatter).sizes;
  const int64_t before = Product(Pick(sizes, Iota(dim)));
  const Dims window = {before, sizes[dim], Product(sizes) / before / sizes[dim]};
  const Expr starts = PackedStarts(b, scatter, dim);
  const int64_t count = starts->dims()[0];
  auto apply = [&](Operands strips, const Operands& matrices, Computation* reducer) {
    strips.push_back(starts);
    for (Instruction* matrix : matrices)
      strips.push_back(b.Reshape(matrix, Concat({count}, window)));
    return b.Op(
        kScatter, std::move(strips),
        {attr::kUpdateWindowDims({1, 2, 3}), attr::kInsertedWindowDims({}),
         attr::kScatterDimsToOperandDims({1}), attr::kIndexVectorDim(1), attr::kToApply(reducer)});
  };
  Operands strips;
  for (Instruction* matrix : rows) {
    const Shape shape(matrix->type(), {window[0], count * window[1], window[2]});
    strips.push_back(apply({Zeros(b, shape)}, {matrix}, Overwriter(b, shape.type())));
  }
  const Exprs totals =
      ElementsOf(b, replace(*apply(strips, UpdateRows(b, scatter), scatter.Get(attr::kToApply))));
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] =
        b.Op(kGather, {totals[i], starts},
             {attr::kOffsetDims({1, 2, 3}), attr::kCollapsedSliceDims({}),
              attr::kStartIndexMap({1}), attr::kIndexVectorDim(1), attr::kSliceSizes(window)});
  }
  return rows;
}

}  // namespace

bool HasWholeWindows(const Instruction& scatter) {
  const IndexedWindows form(scatter);
  return Product(Pick(form.sizes, form.start_dims)) == 1;
}

int64_t CountPlaces(const Instruction& scatter) { return Product(Grid(scatter)); }

Instruction* CompactScatter(Builder& b, const Instruction& scatter, RowScatter replace) {
  const IndexedWindows form(scatter);
  Dims overlapping = OverlappingDims(form);
  if (overlapping.size() > 1) {
    overlapping.erase(
        std::ranges::max_element(overlapping, {}, [&](int64_t dim) { return form.sizes[dim]; }));
    return CompactScatter(b, *SplitWindows(b, scatter, overlapping), replace);
  }
  Rows rows(b, scatter);
  const int64_t count = scatter.operand_count() / 2;
  Operands arrays;
  for (int64_t i = 0; i < count; ++i) arrays.push_back(rows.Read(scatter.operand(i)));
  const Operands totals = overlapping.empty()
                              ? MeetInLeaders(b, scatter, arrays, replace)
                              : MeetInStrip(b, scatter, overlapping[0], arrays, replace);
  for (int64_t i = 0; i < count; ++i) {
    Instruction* updates = rows.AsUpdates(totals[i]);
    arrays[i] = b.Clone(scatter, {scatter.operand(i), rows.indices(), updates});
    arrays[i]->set_shape(Shape(updates->type(), scatter.operand(i)->dims()));
    arrays[i]->Set(attr::kToApply(Overwriter(b, updates->type())));
  }
  return scatter.shape().is_tuple() ? b.Tuple(std::move(arrays)) : arrays[0];
}

Instruction* SetCrowdedAside(Builder& b, const Instruction& scatter, int64_t limit,
                             RowScatter replace) {
  const IndexedWindows form(scatter);
  const Dims grid = Grid(scatter);
  const int64_t size = Product(grid);
  const Expr dropped = IndexConstant(b, kDropped);
  const Expr places = Places(b, scatter);
  const int64_t rows = std::min(places->dims()[0] / (limit + 1), size);

  const Expr is_crowded = Histogram(b, places, size) >= limit + 1;
  const Expr so_far = RunningTotal(b, kAdd, is_crowded.As(dropped->type()));
  const Expr row_of_place = is_crowded.Select(so_far - 1, dropped);
  const Expr row_of_window = (places >= 0).Select(row_of_place.Take(places), dropped);
  const Expr place_of_row =
      Tally(b, kMaximum, dropped, rows, row_of_place, IndexIota(b, {size}, 0));

  Operands operands = scatter.operands();
  const int64_t count = scatter.operand_count() / 2;
  const Dims& index_sizes = operands[count]->dims();
  operands[count] = (row_of_window >= 0)
                        .Reshape(Pick(index_sizes, form.index_dims))
                        .Broadcast(index_sizes, form.index_dims)
                        .Select(dropped, AsIndex({b, operands[count]}));
  Instruction* rest = b.Clone(scatter, std::move(operands));
  rest->Erase(attr::kIndicesAreSorted);

  const Dims chosen = ChosenDims(form);
  const Dims strides = RowMajorStrides(grid);
  Exprs components;
  for (int64_t dim : chosen) {
    components.push_back(
        (place_of_row >= 0).Select(place_of_row / strides[dim] % grid[dim], dropped));
  }
  const Expr indices = Stack(b, components, 1);
  const Dims sizes = Concat({rows}, Pick(form.sizes, OtherDims(std::ssize(grid), chosen)));
  const Dims window_dims = OtherDims(std::ssize(sizes), {0});
  const Exprs arrays = ElementsOf(b, rest);
  Operands results;
  for (const Expr& array : arrays) {
    results.push_back(
        b.Reshape(b.Op(kGather, {array, indices},
                       {attr::kOffsetDims(window_dims), attr::kCollapsedSliceDims(chosen),
                        attr::kStartIndexMap(chosen), attr::kIndexVectorDim(1),
                        attr::kSliceSizes(form.sizes)}),
                  {rows, Product(form.sizes)}));
  }
  const Exprs totals = ElementsOf(b, replace(*ScatterIntoRows(b, scatter, results, row_of_window)));
  for (int64_t i = 0; i < count; ++i) {
    results[i] =
        b.Op(kScatter, {arrays[i], indices, totals[i].Reshape(sizes)},
             {attr::kUpdateWindowDims(window_dims), attr::kInsertedWindowDims(chosen),
              attr::kScatterDimsToOperandDims(chosen), attr::kIndexVectorDim(1),
              attr::kUniqueIndices(true), attr::kToApply(Overwriter(b, totals[i]->type()))});
  }
  return scatter.shape().is_tuple() ? b.Tuple(std::move(results)) : results[0];
}

Instruction* MayBeCrowded(Builder& b, const Instruction& scatter, int64_t limit) {
  Expr entries = Places(b, scatter);
  int64_t size = CountPlaces(scatter);
  const int64_t buckets = PowerOfTwoAbove(entries->dims()[0] / kWindowsForBucket + 2);
  if (size > buckets) {
    entries = (entries >= 0).Select((entries * kGoldenRatio) >> (64 - Log2(buckets)), entries);
    size = buckets;
  }
  const Expr counts = Histogram(b, entries, size);
  const Expr most(
      b, b.Op(kReduce, {counts, counts.Int(0)},
              {attr::kDimensions({0}), attr::kToApply(b.Reducer(kMaximum, counts->type()))}));
  // Where windows overlap, those that cover an element start in two neighbouring places.
  for ([[maybe_unused]] int64_t dim : OverlappingDims(IndexedWindows(scatter))) limit /= 2;
  return most >= limit + 1;
}

Instruction* MergedUpdates(Builder& b, const Instruction& scatter) {
  Rows rows(b, scatter);
  return rows.AsUpdates(
      ScatterIntoRows(b, scatter, {rows.Zeros()}, Leaders(b, Places(b, scatter))));
}

}  // namespace hlocc
