// Random instances of the ops that lowering expands or removes.

#include "lib/fuzz/generation.h"

namespace hlocc::generation {
namespace {

// Ops that only pass a value on, as the collectives do on one device.
Value Marker(Generator& g) {
  const Value x = g.AnyOfRank(1);
  Builder& b = g.b();
  const Shape& shape = x->shape();
  const Attribute along = attr::kDimensions({g.Between(0, x->rank() - 1)});
  const Attribute to_itself = attr::kSourceTargetPairs({{0, 0}});
  const Shape twice = Shape::Tuple({shape, shape});
  const auto sum = [&] { return attr::kToApply(b.Reducer(kAdd, x->type())); };
  switch (g.Between(0, 14)) {
    case 0:
      return {b.Op(kAddDependency, {x.inst, b.Op(kAfterAll, {})}), x.bound};
    case 1:
      return {b.Op(kCopyDone, {b.Op(kCopyStart, {x.inst})}), x.bound};
    case 2:
      return {b.Op(kAllReduce, {x.inst}, {sum()}), x.bound};
    case 3:
      return {b.Op(kAllReduceDone, {b.Op(kAllReduceStart, {x.inst}, {sum()})}), x.bound};
    case 4:
      return {b.Op(kReduceScatter, shape, {x.inst}, {along, sum()}), x.bound};
    case 5:
      return {b.Op(g.Choose({kAllGather, kAllToAll}), shape, {x.inst}, {along}), x.bound};
    case 6:
      return {b.Op(kCollectivePermute, {x.inst}, {to_itself}), x.bound};
    case 7:
      return {b.Op(g.Choose({kReplicaId, kPartitionId}), {})};
    case 8:
      return {b.Op(kGetDimensionSize, {x.inst}, {along})};
    case 9:
      return {b.Op(kCollectiveBroadcast, {x.inst},
                   {attr::kReplicaGroups(DeviceGroups{std::vector{Dims{0}}})}),
              x.bound};
    case 10:
      return {b.Op(kAllGatherDone, {b.Op(kAllGatherStart, twice, {x.inst}, {along})}), x.bound};
    case 11: {
      Instruction* start = b.Op(kCollectivePermuteStart, twice, {x.inst}, {to_itself});
      return {b.Op(kCollectivePermuteDone, {start}), x.bound};
    }
    case 12: {
      Computation* same =
          g.Nest("same", [&] { return g.b().Op(kCopy, {g.b().Parameter(0, shape)}); });
      const Shape state = Shape::Tuple({Shape::Tuple({shape}), shape, Shape(kS32)});
      Instruction* start = b.Op(kAsyncStart, state, {x.inst}, {attr::kCalls(same)});
      return {b.Op(kAsyncDone, {g.OneIn(2) ? start : b.Op(kAsyncUpdate, {start})}), x.bound};
    }
    case 13: {
      const std::string sides = R"({kind="sharding", entry={replicated}, exit={replicated}})";
      return {b.Op(kDomain, {x.inst}, {attr::kDomain(sides)}), x.bound};
    }
    default:
      return {b.Op(kCustomCall, shape, {x.inst}, {attr::kCustomCallTarget("Sharding")}), x.bound};
  }
}

Value Bitcast(Generator& g) {
  const Value x = g.AnyOfRank(2);
  const auto laid_out = [&](Dims sizes) {
    Shape shape(x->type(), std::move(sizes));
    shape.set_layout(std::make_shared<Layout>(Layout{g.Permutation(shape.rank())}));
    return shape;
  };
  Instruction* stored = g.b().Op(kCopy, laid_out(x->dims()), {x.inst});
  const Dims sizes =
      g.OneIn(3) ? Dims{Product(x->dims())} : Pick(x->dims(), g.Permutation(x->rank()));
  return {g.b().Op(kBitcast, laid_out(sizes), {stored}), x.bound};
}

// Into narrower pieces, or from them.
Value Regroup(Generator& g) {
  Value x = g.Any();
  const ElementType wide = g.Choose({kS32, kU32, kS64});
  const ElementType narrow = g.Choose({kU8, kS16, ElementType::kU4});
  const Dims pieces = Concat(x->dims(), {BitWidth(wide) / BitWidth(narrow)});
  if (!g.Fits(pieces) || pieces.size() > 5) return {};
  if (g.OneIn(2))
    return {g.b().Op(kBitcastConvert, Shape(narrow, pieces), {g.Convert(x, wide).inst})};
  return {g.b().Op(kBitcastConvert, Shape(wide, x->dims()), {g.Obtain(narrow, pieces).inst})};
}

Value RandomBits(Generator& g) {
  const Shape shape(g.Choose({kU32, kU32, kU8, ElementType::kU64}), g.Any()->dims());
  if (g.OneIn(8)) {
    return {g.b().Op(kRngGetAndUpdateState, Shape(ElementType::kU64, {2}), {}, {attr::kDelta(7)})};
  }
  if (g.OneIn(4)) {
    const Shape scalar(kS32);
    return {g.b().Op(kRng, shape.WithType(kS32),
                     {g.b().SplatInt(scalar, -5), g.b().SplatInt(scalar, 9)},
                     {attr::kDistribution(Distribution::kUniform)})};
  }
  const RngAlgorithm algorithm = g.Choose({RngAlgorithm::kThreeFry, RngAlgorithm::kPhilox});
  Instruction* state =
      g.Obtain(ElementType::kU64, {algorithm == RngAlgorithm::kPhilox ? 3 : 2}).inst;
  Instruction* both = g.b().Op(kRngBitGenerator, Shape::Tuple({state->shape(), shape}), {state},
                               {attr::kRngAlgorithm(algorithm)});
  if (g.OneIn(2)) g.Keep({g.b().Element(both, 0)});
  return {g.b().Element(both, 1)};
}

Value RaggedDot(Generator& g) {
  const Dims sizes = g.Sizes(3);
  const int64_t rows = sizes[0];
  const int64_t depth = sizes[1];
  const int64_t groups = g.Between(1, 3);
  const bool by_rows = g.OneIn(2);
  const ElementType type = g.Choose({kF32, kS32});
  const auto factor = [&](const Dims& dims) {
    const Value x = g.Obtain(type, dims);
    return type == kF32 ? g.Tame(x, 3).inst : x.inst;
  };
  const Operands operands = {factor({rows, depth}),
                             factor(Concat(by_rows ? Dims{groups} : Dims{}, {depth, sizes[2]})),
                             g.Indices({groups}, (by_rows ? rows : depth) / 2)};
  return g.Loose(
      {g.b().Op(kRaggedDot, operands,
                {attr::kLhsContractingDims({1}), attr::kRhsContractingDims({by_rows ? 1 : 0}),
                 attr::kLhsRaggedDims({by_rows ? 0 : 1}),
                 attr::kRhsGroupDims(by_rows ? Dims{0} : Dims{})}),
       9 * static_cast<double>(depth)});
}

Value ScaledDot(Generator& g) {
  const Dims sizes = g.Sizes(3);
  const int64_t blocks = std::min<int64_t>(sizes[1], 1000);
  const int64_t depth = blocks * g.Between(1, 3);
  const auto factor = [&](const Dims& dims) { return g.Tame(g.Obtain(kF32, dims), 3).inst; };
  const Operands operands = {factor({sizes[0], depth}), factor({depth, sizes[2]}),
                             factor({sizes[0], blocks}), factor({blocks, sizes[2]})};
  return g.Loose({g.b().Op(kScaledDot, operands,
                           {attr::kLhsContractingDims({1}), attr::kRhsContractingDims({0})}),
                  81 * static_cast<double>(depth)});
}

constexpr OpMaker kMakers[] = {{2, Marker},     {1, Bitcast},   {1, Regroup},
                               {1, RandomBits}, {1, RaggedDot}, {1, ScaledDot}};

}  // namespace

std::span<const OpMaker> ExpandedMakers() { return kMakers; }

}  // namespace hlocc::generation
