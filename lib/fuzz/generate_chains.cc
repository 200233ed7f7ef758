// Long chains of data movement. Fusion composes the index maps of a chain into one, whose size and
// coefficients may grow with each link. That takes links that do not cancel: reshapes that cut the
// array at places that do not line up, with something in between that changes the order.
//
// Most links keep the number of elements, so that the next can cut it anew.

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

using Link = Value (*)(Generator&, Value);

// `rank` sizes whose product is `elements`.
Dims Factors(Generator& g, int64_t elements, int64_t rank) {
  Dims primes;
  for (int64_t prime = 2; elements > 1; ++prime) {
    for (; elements % prime == 0; elements /= prime) primes.push_back(prime);
  }
  Dims sizes(rank, 1);
  int64_t dealt = 0;
  for (int64_t prime : Pick(primes, g.Permutation(std::ssize(primes)))) {
    sizes[dealt < rank ? dealt++ : g.Between(0, rank - 1)] *= prime;
  }
  return sizes;
}

Value Recut(Generator& g, Value x) {
  const Dims sizes = Factors(g, x->shape().element_count(), g.Choose({2, 2, 2, 3, 4}));
  return {g.b().Reshape(x.inst, sizes), x.bound};
}

Value Shuffle(Generator& g, Value x) {
  x = Recut(g, x);
  Dims order = g.Permutation(x->rank());
  if (std::ranges::is_sorted(order)) std::ranges::reverse(order);
  return {g.b().Transpose(x.inst, order), x.bound};
}

// The links below work along one dimension.
int64_t SomeDim(Generator& g, Value x) { return g.Between(0, x->rank() - 1); }

Instruction* Strided(Generator& g, Instruction* x, int64_t dim, SliceDim part) {
  std::vector<SliceDim> slice;
  for (int64_t size : x->dims()) slice.push_back({0, size, 1});
  slice[dim] = part;
  return g.b().Slice(x, slice);
}

Instruction* Padded(Generator& g, Instruction* x, int64_t dim, PadDim part) {
  std::vector<PadDim> padding(x->rank());
  padding[dim] = part;
  return g.b().Op(kPad, {x, g.b().Splat(Shape(x->type()), 0)}, {attr::kPadding(padding)});
}

Value Reverse(Generator& g, Value x) {
  return {g.b().Op(kReverse, {x.inst}, {attr::kDimensions({SomeDim(g, x)})}), x.bound};
}

// Rolls the elements, or puts the odd ones before the even.
Value Rejoin(Generator& g, Value x) {
  const int64_t dim = SomeDim(g, x);
  const int64_t size = x->dims()[dim];
  const int64_t stride = g.Between(1, 2);
  const int64_t cut = stride == 1 ? g.Between(0, size) : 1;
  const Operands pieces = {Strided(g, x.inst, dim, {cut, size, stride}),
                           Strided(g, x.inst, dim, {0, stride == 1 ? cut : size, stride})};
  return {g.b().Concatenate(pieces, dim), x.bound};
}

// Only the longest dimension can spare an element again and again.
Value Shift(Generator& g, Value x) {
  const int64_t dim = std::ranges::max_element(x->dims()) - x->dims().begin();
  const int64_t by = g.Choose({-1, 1});
  return {Padded(g, x.inst, dim, {by, -by, 0}), x.bound};
}

// Spaces the elements out, with zeros or with copies, and picks as many again.
Value Resample(Generator& g, Value x) {
  const int64_t dim = SomeDim(g, x);
  const int64_t times = g.Between(2, 3);
  Dims sizes = x->dims();
  sizes[dim] *= times;
  Instruction* wide = nullptr;
  if (g.OneIn(3)) {
    wide = Padded(g, x.inst, dim, {0, times - 1, times - 1});
  } else {
    const int64_t place = dim + g.Between(0, 1);
    Dims copies = x->dims();
    copies.insert(copies.begin() + place, times);
    wide = g.b().Broadcast(x.inst, copies, OtherDims(x->rank() + 1, {place}));
  }
  return {Strided(g, g.b().Reshape(wide, sizes), dim, {0, sizes[dim], times}), x.bound};
}

// By indices that the compiler can follow, or by ones that it cannot.
Value Take(Generator& g, Value x) {
  const int64_t dim = SomeDim(g, x);
  const Shape shape(kS32, {x->dims()[dim]});
  Instruction* indices = g.b().Iota(shape, 0);
  indices = g.b().Op(kMultiply, {indices, g.b().SplatInt(shape, g.Choose({1, 17, 19}))});
  indices = g.b().Op(kRemainder, {indices, g.b().SplatInt(shape, shape.dim(0))});
  if (g.OneIn(2)) indices = g.b().Op(kOptBarrier, {indices});
  Dims window = x->dims();
  window[dim] = 1;
  return {
      g.b().Op(kGather, {x.inst, indices},
               {attr::kOffsetDims(OtherDims(x->rank(), {dim})), attr::kCollapsedSliceDims({dim}),
                attr::kStartIndexMap({dim}), attr::kIndexVectorDim(1), attr::kSliceSizes(window)}),
      x.bound};
}

// Keeps the simplifier from merging the links on either side.
Value Elementwise(Generator& g, Value x) {
  return g.Arithmetic(x->type() == kPred ? kXor : kAdd, x, {g.b().Splat(x->shape(), 1), 1});
}

Value AnyMovement(Generator& g, Value x) {
  g.OfferNext(x);
  const Value y = g.ChooseByWeight(MovementMakers()).make(g);
  const bool keeps_enough = y.inst != nullptr && y->rank() > 0 && g.Fits(y->dims()) &&
                            2 * y->shape().element_count() > x->shape().element_count();
  return keeps_enough ? y : x;
}

}  // namespace

Value LongChain(Generator& g) {
  // Some links end a fusion, so each chain has only a few sorts of them.
  std::vector<Link> links(g.Between(1, 6), Shuffle);
  for (Link link : {Recut, Reverse, Rejoin, Shift, Resample, Take, Elementwise, AnyMovement}) {
    if (g.OneIn(3)) links.push_back(link);
  }
  Value x = g.AnyOfRank(1);
  if (x->shape().element_count() == 0) return x;
  for (int64_t count = g.Between(6, g.OneIn(3) ? 60 : 20); count > 0; --count) {
    x = g.Choose(links)(g, x);
  }
  return x;
}

}  // namespace hlocc::generation
