// Random data movement, and the idioms that the optimizer looks for in it.

#include <array>

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

Value Broadcast(Generator& g) {
  const Value x = g.Any();
  const Dims sizes = Concat(x->dims(), g.Sizes(g.Between(1, 2)));
  if (!g.Fits(sizes) || sizes.size() > 5) return {};
  Dims places = g.Permutation(std::ssize(sizes));
  if (!g.OneIn(6)) std::sort(places.begin(), places.begin() + x->rank());
  const Dims dims(places.begin(), places.begin() + x->rank());
  return {g.b().Broadcast(x.inst, Pick(sizes, InversePermutation(places)), dims), x.bound};
}

Value Reshape(Generator& g) {
  const Value x = g.Any();
  Dims sizes = g.OneIn(5) ? Pick(x->dims(), g.Permutation(x->rank())) : x->dims();
  const int64_t d = g.Between(0, x->rank());
  if (d + 1 < x->rank() && g.OneIn(2)) {
    sizes[d + 1] *= sizes[d];
    sizes.erase(sizes.begin() + d);
  } else if (x->rank() < 5) {
    int64_t factor = g.Between(1, 4);
    if (d == x->rank() || sizes[d] % factor != 0) factor = 1;
    if (d < x->rank()) sizes[d] /= factor;
    sizes.insert(sizes.begin() + d, factor);
  }
  return {g.b().Reshape(x.inst, sizes), x.bound};
}

Value Transpose(Generator& g) {
  const Value x = g.AnyOfRank(2);
  return {g.b().Transpose(x.inst, g.Permutation(x->rank())), x.bound};
}

Value Reverse(Generator& g) {
  const Value x = g.AnyOfRank(1);
  return {g.b().Op(kReverse, {x.inst}, {attr::kDimensions(g.SomeDims(x->rank()))}), x.bound};
}

Value Identity(Generator& g) {
  const Value x = g.Any();
  return {g.b().Op(g.Choose({kCopy, kOptBarrier}), {x.inst}), x.bound};
}

// The sizes of a box inside an array, often whole or 1 in a dimension.
Dims Window(Generator& g, Dims sizes) {
  for (int64_t& size : sizes) {
    if (size > 0) size = g.Choose<int64_t>({size, size, 1, g.Between(1, size), size - (size > 1)});
  }
  return sizes;
}

Instruction* SliceOf(Generator& g, Instruction* x, const Dims& window, bool strided) {
  std::vector<SliceDim> slice;
  for (int64_t d = 0; d < x->rank(); ++d) {
    const int64_t start = g.Between(0, x->dims()[d] - window[d]);
    slice.push_back({start, start + window[d], strided ? g.Between(1, 3) : 1});
  }
  return g.b().Slice(x, slice);
}

Value Slice(Generator& g) {
  const Value x = g.AnyOfRank(1);
  const Dims window = Window(g, x->dims());
  return {SliceOf(g, x.inst, window, g.OneIn(3)), x.bound};
}

// Cuts a little off the ends, so that enough is left to cut again.
Value Trim(Generator& g) {
  const Value x = g.AnyOfRank(1);
  std::vector<SliceDim> slice;
  for (int64_t size : x->dims()) {
    const int64_t start = g.Between(0, size / 2);
    slice.push_back({start, size - g.Between(0, size / 4), g.Choose({1, 1, 2, 3})});
  }
  return {g.b().Slice(x.inst, slice), x.bound};
}

Value Stencil(Generator& g) {
  const Value x = g.AnyOfRank(1);
  const Dims window = Window(g, x->dims());
  const Value first = {SliceOf(g, x.inst, window, false), x.bound};
  const Value second = {SliceOf(g, x.inst, window, false), x.bound};
  return g.Arithmetic(x->type() == kPred ? kXor : kSubtract, first, second);
}

Value Pad(Generator& g) {
  const Value x = g.AnyOfRank(1);
  std::vector<PadDim> padding(x->rank());
  for (int64_t d : g.SomeDims(x->rank())) {
    const int64_t crop = g.OneIn(3) ? x->dims()[d] / 2 : 0;
    padding[d] = {g.Between(-crop, 3), g.Between(-crop, 3), g.OneIn(4) ? g.Between(1, 2) : 0};
  }
  const Value fill =
      !g.OneIn(3) ? Value{g.b().Splat(Shape(x->type()), 0)} : g.Obtain(x->type(), {});
  return {g.b().Op(kPad, {x.inst, fill.inst}, {attr::kPadding(padding)}),
          std::max(x.bound, fill.bound)};
}

Value Join(Generator& g, const Values& pieces, int64_t dim) {
  Operands operands;
  for (const Value& piece : pieces) operands.push_back(piece.inst);
  return {g.b().Concatenate(operands, dim), std::ranges::max(pieces, {}, &Value::bound).bound};
}

Value Concatenate(Generator& g) {
  Values pieces = {g.AnyOfRank(1)};
  Dims sizes = pieces[0]->dims();
  const int64_t dim = g.Between(0, std::ssize(sizes) - 1);
  for (int64_t more = g.Between(1, 3); more > 0; --more) {
    if (g.OneIn(2)) sizes[dim] = std::min(g.Size(), sizes[dim] + 2);
    pieces.push_back(g.Obtain(pieces[0]->type(), sizes));
  }
  std::swap(pieces[0], pieces[g.Between(0, 1)]);
  return Join(g, pieces, dim);
}

// Pieces that are neighbours, or nearly, put together again.
Value Rejoin(Generator& g) {
  const Value x = g.AnyOfRank(1);
  const int64_t dim = g.Between(0, x->rank() - 1);
  const int64_t size = x->dims()[dim];
  Values pieces;
  for (int64_t count = g.Between(2, 3), end = g.Between(0, size / 2); count > 0; --count) {
    const int64_t begin = std::clamp<int64_t>(end + g.Choose({0, 0, 0, 1, -1}), 0, size);
    end = g.Between(begin, size);
    std::vector<SliceDim> slice;
    for (int64_t whole : x->dims()) slice.push_back({0, whole, 1});
    slice[dim] = {begin, end, g.Choose({1, 1, 1, 2})};
    pieces.push_back({g.b().Slice(x.inst, slice), x.bound});
  }
  if (g.OneIn(4)) std::swap(pieces[0], pieces[1]);
  return Join(g, pieces, dim);
}

Operands WithStarts(Generator& g, Operands operands, const Dims& window, bool constant) {
  const ElementType type = g.Choose({kS32, kS32, kS64, kU8});
  for (size_t d = 0; d < window.size(); ++d) {
    const int64_t last = operands[0]->dims()[d] - window[d];
    operands.push_back(constant ? g.b().SplatInt(Shape(type), g.Between(0, last))
                                : g.b().Convert(g.Index(last), type));
  }
  return operands;
}

Value ReadWindow(Generator& g, Value x, const Dims& window) {
  const Operands operands = WithStarts(g, {x.inst}, window, g.OneIn(6));
  return {g.b().Op(kDynamicSlice, operands, {attr::kDynamicSliceSizes(window)}), x.bound};
}

Value DynamicSlice(Generator& g) {
  const Value x = g.AnyOfRank(1);
  return ReadWindow(g, x, Window(g, x->dims()));
}

// Often a chain, and often from the array's own elements, which an update in place may overwrite.
Value Update(Generator& g) {
  Value x = g.AnyOfRank(1);
  const bool constant = g.OneIn(3);
  const Dims window = g.OneIn(4) ? Dims(x->rank(), 1) : Window(g, x->dims());
  if (x->shape().element_count() == 0) return {};
  for (int64_t count = constant ? g.Choose({1, 3, 20}) : g.Between(1, 2); count > 0; --count) {
    Value update = g.OneIn(2) ? g.Obtain(x->type(), window) : ReadWindow(g, x, window);
    if (g.OneIn(3) && x->type() != kPred) update.inst = g.b().Op(kNegate, {update.inst});
    Operands operands = WithStarts(g, {x.inst, update.inst}, window, constant);
    // At the place of the last read or write.
    const Instruction* last = update->Is(kDynamicSlice) ? update.inst : x.inst;
    if ((last->Is(kDynamicSlice) || last->Is(kDynamicUpdateSlice)) && last->rank() == x->rank() &&
        g.OneIn(3)) {
      std::copy(last->operands().end() - x->rank(), last->operands().end(), operands.begin() + 2);
    }
    x = {g.b().Op(kDynamicUpdateSlice, operands), std::max(x.bound, update.bound)};
  }
  if (g.OneIn(4)) {
    Operands same_place = x->operands();
    same_place.erase(same_place.begin());
    same_place[0] = x.inst;
    const Dims sizes = g.OneIn(2) ? window : Window(g, x->dims());
    g.Keep({g.b().Op(kDynamicSlice, same_place, {attr::kDynamicSliceSizes(sizes)}), x.bound});
  }
  return x;
}

// What a Python loop that ends in `stack` leaves.
Value Stack(Generator& g) {
  const Value x = g.AnyOfRank(1);
  if (x->shape().element_count() == 0 || x->type() == kPred) return {};
  const bool scalars = g.OneIn(2);
  const Dims window = scalars ? Dims(x->rank(), 1) : Window(g, x->dims());
  if (!g.Fits(Concat(window, {8}))) return {};
  const auto element = [&] { return Value{SliceOf(g, x.inst, window, false), x.bound}; };
  Instruction* base = g.Index(x->dims()[0]);
  const auto part = [&] {
    Operands operands = {x.inst};
    for (int64_t size : x->dims()) {
      operands.push_back(
          g.b().Op(kAdd, {base, g.b().SplatInt(base->shape(), g.Between(-2, size))}));
    }
    return Value{g.b().Op(kDynamicSlice, operands, {attr::kDynamicSliceSizes(window)}), x.bound};
  };
  Values pieces;
  for (int64_t count = g.Between(7, 10); count > 0; --count) {
    Value piece = scalars ? element() : part();
    for (int64_t i = 0; scalars && i < 3; ++i) {
      piece = g.Arithmetic(i == 1 || g.OneIn(8) ? kSubtract : kAdd, piece, element());
    }
    pieces.push_back(piece);
  }
  return Join(g, pieces, g.Between(0, x->rank() - 1));
}

// What gather and scatter have in common. `rows` is the gather's result or the scatter's updates.
struct Indexing {
  Instruction* indices = nullptr;
  int64_t vector_dim = 0;
  Dims index_map, collapsed, batching, index_batching, window, window_dims, rows;
};

Indexing ChooseIndexing(Generator& g, const Dims& sizes) {
  const int64_t rank = std::ssize(sizes);
  const Dims order = g.Permutation(rank);
  Indexing form;
  form.window = Window(g, sizes);
  form.index_map.assign(order.begin(), order.begin() + g.Between(1, std::min<int64_t>(rank, 2)));
  if (g.OneIn(2)) form.window[order[0]] = 1;
  Dims batch = g.Sizes(g.Choose({0, 1, 1, 1, 2}));
  if (!Contains(form.index_map, order.back()) && !batch.empty() && g.OneIn(3)) {
    form.batching = {order.back()};
    form.window[order.back()] = 1;
    batch[0] = sizes[order.back()];
  }
  for (int64_t d : OtherDims(rank, form.batching)) {
    if (form.window[d] == 1 && !g.OneIn(4)) form.collapsed.push_back(d);
  }
  const Dims kept = Pick(form.window, OtherDims(rank, form.collapsed, form.batching));
  const Dims both = Concat(batch, kept);
  if (!g.Fits(both)) return form;

  const int64_t batch_rank = std::ssize(batch);
  Dims places = g.OneIn(3) ? g.Permutation(std::ssize(both)) : Iota(std::ssize(both));
  std::sort(places.begin(), places.begin() + batch_rank);
  std::sort(places.begin() + batch_rank, places.end());
  form.window_dims.assign(places.begin() + batch_rank, places.end());
  form.rows = Pick(both, InversePermutation(places));
  form.vector_dim = g.OneIn(4) ? g.Between(0, batch_rank) : batch_rank;
  if (!form.batching.empty()) form.index_batching = {form.vector_dim == 0 ? 1 : 0};
  if (form.index_map.size() > 1 || form.vector_dim < batch_rank || !g.OneIn(3)) {
    batch.insert(batch.begin() + form.vector_dim, std::ssize(form.index_map));
  }
  form.indices = g.Indices(batch, sizes[order[0]] - form.window[order[0]]);
  form.indices = g.b().Convert(form.indices, g.Choose({kS32, kS32, kS64, kU32, kS8}));
  return form;
}

Value Gather(Generator& g) {
  const Value x = g.AnyOfRank(1);
  if (x->shape().element_count() == 0) return {};
  const Indexing f = ChooseIndexing(g, x->dims());
  if (f.indices == nullptr) return {};
  return {g.b().Op(kGather, {x.inst, f.indices},
                   {attr::kOffsetDims(f.window_dims), attr::kCollapsedSliceDims(f.collapsed),
                    attr::kStartIndexMap(f.index_map), attr::kOperandBatchingDims(f.batching),
                    attr::kStartIndicesBatchingDims(f.index_batching),
                    attr::kIndexVectorDim(f.vector_dim), attr::kSliceSizes(f.window)}),
          x.bound};
}

Value Scatter(Generator& g) {
  Value x = g.AnyOfRank(1);
  if (x->shape().element_count() == 0) return {};
  const Indexing f = ChooseIndexing(g, x->dims());
  if (f.indices == nullptr) return {};
  const int64_t count = f.indices->shape().element_count() / std::ssize(f.index_map);
  x = g.Summable(x, count);
  const Value updates = g.Summable(g.Obtain(x->type(), f.rows), count);
  const ElementType type = x->type();
  Computation* combiner = g.b().Reducer(IsComplex(type) || !g.OneIn(3) ? kAdd : kMaximum, type);
  // Overwriting depends on the order, unless there is one update.
  if (count == 1 && g.OneIn(2)) combiner->set_root(combiner->Parameters()[1]);
  return {
      g.b().Op(kScatter, {x.inst, f.indices, updates.inst},
               {attr::kUpdateWindowDims(f.window_dims), attr::kInsertedWindowDims(f.collapsed),
                attr::kScatterDimsToOperandDims(f.index_map), attr::kInputBatchingDims(f.batching),
                attr::kScatterIndicesBatchingDims(f.index_batching),
                attr::kIndexVectorDim(f.vector_dim), attr::kToApply(combiner)}),
      IsInexact(type) ? x.bound + static_cast<double>(count) * updates.bound : 0};
}

// The simplifier's rules are mostly about one of these ops on another, often of its own kind.
Value Chain(Generator& g) {
  constexpr std::array kLinks = {Slice,   Trim,      Trim,    Pad,         Reshape,
                                 Reshape, Transpose, Reverse, Concatenate, Broadcast};
  auto link = g.Choose(kLinks);
  Value x = g.OneIn(5) ? Update(g) : link(g);
  for (int64_t count = g.Between(1, 3); count > 0 && x.inst != nullptr && g.Fits(x->dims());
       --count) {
    g.OfferNext(x);
    if (!g.OneIn(3)) link = g.Choose(kLinks);
    x = link(g);
  }
  return x;
}

constexpr OpMaker kMakers[] = {{6, Chain},   {4, Broadcast},    {4, Reshape}, {4, Transpose},
                               {2, Reverse}, {1, Identity},     {4, Slice},   {2, Stencil},
                               {3, Pad},     {3, Concatenate},  {3, Update},  {1, Stack},
                               {3, Gather},  {2, DynamicSlice}, {3, Scatter}, {1, Rejoin}};

}  // namespace

std::span<const OpMaker> MovementMakers() { return kMakers; }

}  // namespace hlocc::generation
