// A product of narrow integers is several times quicker on the instructions that are made for it
// (multiply_instructions.h), if its operands have the types that those take.
//
// `narrow-products` goes by the values that an operand can hold, so it sees through a convert to
// s32 and a zero point. A range that has the right length in the wrong place is moved, and the sum
// corrected, which is exact since integers wrap. VNNI takes only u8 x s8, so for s8 x s8:
//
//   dot(x, w)  ->  dot(u8(x + 128), w) - 128 * sum(w)
//
// `interleave-weights` then lays a constant out as the instruction reads it, with each group of
// steps of the depth innermost, so that nothing is left to pack:
//
//   dot(s8[M,K] x, s8[K,N] w)  ->  dot(s8[M,K/4,4] x, s8[K/4,N,4] w)

#include "lib/analysis/integer_ranges.h"
#include "lib/analysis/reducer.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/planning/multiplier.h"

namespace hlocc {
namespace {

bool IsIntegerProduct(const Instruction& inst) {
  return IsMatrixProduct(inst) && IsInteger(inst.type()) &&
         IsIntegerOrPred(inst.operand(0)->type()) && IsIntegerOrPred(inst.operand(1)->type());
}

int64_t LanesOf(const Instruction& product, const CpuFeatures& features) {
  return features.Lanes(ByteWidth(AccumulatorType(product)));
}

struct Operand {
  Instruction* values;  // Before any converts that keep them.
  Interval range;
};

Operand Examine(Instruction* x, const IntegerRanges& ranges) {
  while (x->Is(Opcode::kConvert) && IsIntegerOrPred(x->operand(0)->type()) &&
         Interval::Of(x->type()).Holds(ranges.Of(x->operand(0)))) {
    x = x->operand(0);
  }
  // Folding may have widened a constant. One of bytes has nothing to gain.
  if (!IsKnownConstant(x) || ByteWidth(x->type()) == 1) return {x, ranges.Of(x)};
  const WideInt first = GetWideInt(x->literal(), 0);
  Interval range = {first, first};
  for (int64_t i = 1; i < x->shape().element_count(); ++i) {
    const WideInt value = GetWideInt(x->literal(), i);
    range = range.Union({value, value});
  }
  return {x, range};
}

// What to add to a range so that the type holds it.
std::optional<int64_t> OffsetInto(ElementType type, const Interval& range) {
  const Interval room = Interval::Of(type);
  if (room.Holds(range)) return 0;
  if (range.max - range.min > room.max - room.min) return std::nullopt;
  return static_cast<int64_t>(room.min - range.min);
}

// x + offset, in a type that `taken` holds. Bytes stay bytes in memory, whatever takes them.
Instruction* Narrowed(Builder& b, const Operand& x, int64_t offset, ElementType taken) {
  const Interval room = Interval::Of(taken);
  ElementType type = taken;
  for (ElementType narrow : {ElementType::kU8, ElementType::kS8, x.values->type()}) {
    if (offset == 0 && room.Holds(Interval::Of(narrow)) && Interval::Of(narrow).Holds(x.range) &&
        BitWidth(narrow) <= BitWidth(type)) {
      type = narrow;
    }
  }
  if (type == x.values->type() && offset == 0) return x.values;
  const Shape shape(type, x.values->dims());
  if (IsKnownConstant(x.values)) {  // Weights are past the budget of constant folding.
    Literal moved(shape);
    for (int64_t i = 0; i < shape.element_count(); ++i)
      moved.SetInt(i, static_cast<int64_t>(GetWideInt(x.values->literal(), i) + offset));
    return b.Constant(std::move(moved));
  }
  Instruction* narrow = b.Convert(x.values, type);
  return offset == 0 ? narrow : b.Op(Opcode::kAdd, {narrow, b.SplatInt(shape, offset)});
}

// The sums of `x` over all but the dimensions that are `kept`, which must ascend.
Instruction* Sums(Builder& b, Instruction* x, const Dims& kept, ElementType type) {
  const Shape shape(type, Pick(x->dims(), kept));
  if (!IsKnownConstant(x)) {
    return b.Op(Opcode::kReduce, shape, {b.Convert(x, type), b.SplatInt(Shape(type), 0)},
                {attr::kDimensions(OtherDims(x->rank(), kept)),
                 attr::kToApply(b.Reducer(Opcode::kAdd, type))});
  }
  const int64_t length = x->dims().back();
  const int64_t stride = Contains(kept, x->rank() - 1) ? 1 : 0;
  std::vector<int64_t> totals(shape.element_count());
  for (int64_t start = 0; start < x->shape().element_count(); start += length) {
    int64_t place = 0;
    for (int64_t dim = x->rank() - 1, rest = start, scale = 1; dim >= 0; rest /= x->dims()[dim--]) {
      if (!Contains(kept, dim)) continue;
      place += rest % x->dims()[dim] * scale;
      scale *= x->dims()[dim];
    }
    for (int64_t i = 0; i < length; ++i)
      totals[place + i * stride] += x->literal().GetInt(start + i);
  }
  Literal sums(shape);
  for (int64_t i = 0; i < std::ssize(totals); ++i) sums.SetInt(i, totals[i]);
  return b.Constant(std::move(sums));
}

// What the product would be if the other operand were all ones, and this one were `x`.
Instruction* ProductWithOnes(Builder& b, const Instruction& product, int side, Instruction* x) {
  const ElementType type = AccumulatorType(product);
  if (product.Is(Opcode::kConvolution)) {
    const ConvLabels& labels = product.Get(attr::kDimLabels);
    return b.Broadcast(Sums(b, x, {labels.kernel_output_feature}, type), product.dims(),
                       {labels.output_feature});
  }
  const Dims& batch = product.Get(kDotSides[side].batch);
  const Dims kept = OtherDims(x->rank(), product.Get(kDotSides[side].contracting));
  Dims order;
  for (int64_t dim : Concat(batch, OtherDims(x->rank(), batch, OtherDims(x->rank(), kept))))
    order.push_back(IndexOf(kept, dim));
  const ProductDims dims = DimsOfProduct(product);
  return b.Broadcast(b.Transpose(Sums(b, x, kept, type), order), product.dims(),
                     Concat(dims.batch, side == 0 ? dims.rows : dims.columns));
}

struct Choice {
  Multiplier multiplier;
  std::array<int64_t, 2> offsets;
};

// The quickest instruction, and then the fewest elements to move and add up at run time.
std::optional<Choice> Choose(const Instruction& product, const std::array<Operand, 2>& operands,
                             const CpuFeatures& features) {
  auto pass_over = [&](int side) {
    const Instruction* x = operands[side].values;
    return IsKnownConstant(x) ? 1 : x->shape().element_count();
  };
  std::optional<Choice> best;
  std::pair<double, int64_t> least = {HUGE_VAL, 0};
  for (const Multiplier& multiplier :
       MultipliersOf(product, features, LanesOf(product, features))) {
    if (multiplier.steps() == 1) continue;
    const std::optional<int64_t> left = OffsetInto(multiplier.TypeOf(0), operands[0].range);
    const std::optional<int64_t> right = OffsetInto(multiplier.TypeOf(1), operands[1].range);
    // To move a convolution's kernel would take the sum of every window.
    if (!left || !right || (*right != 0 && product.Is(Opcode::kConvolution))) continue;
    const int64_t passes = pass_over(0) + pass_over(1);
    const std::pair cost = {multiplier.Cost(Product(FoldSizes(product))),
                            (*left != 0 ? passes : 0) + (*right != 0 ? passes + 1 : 0)};
    if (cost >= least) continue;
    least = cost;
    best = {multiplier, {*left, *right}};
  }
  return best;
}

Instruction* Narrow(Builder& b, Instruction* product, const IntegerRanges& ranges,
                    const CpuFeatures& features) {
  std::array operands = {Examine(product->operand(0), ranges),
                         Examine(product->operand(1), ranges)};
  const bool is_convolution = product->Is(Opcode::kConvolution);
  if (is_convolution) operands[0].range = operands[0].range.Union({0, 0});  // Its padding.
  const std::optional<Choice> choice = Choose(*product, operands, features);
  if (!choice) return nullptr;
  const auto& [multiplier, offsets] = *choice;
  if (offsets[0] == 0 && offsets[1] == 0) {
    const Operands before = product->operands();
    for (int side : {0, 1})
      product->mutable_operands()[side] = Narrowed(b, operands[side], 0, multiplier.TypeOf(side));
    return product->operands() == before ? nullptr : product;
  }
  std::vector<WindowDim> window;
  if (is_convolution) {  // The padding must be moved too.
    window = product->Get(attr::kWindow);
    operands[0].values =
        PadForWindow(b, operands[0].values, product->Get(attr::kDimLabels), window);
  }
  Instruction* x = Narrowed(b, operands[0], offsets[0], multiplier.TypeOf(0));
  Instruction* y = Narrowed(b, operands[1], offsets[1], multiplier.TypeOf(1));
  Instruction* result = b.Clone(*product, {x, y});
  const Shape shape = product->shape().WithType(multiplier.sum);
  result->set_shape(shape);
  if (is_convolution) result->Set(attr::kWindow(window));
  // With p and q the offsets, (x - p)(y - q) = xy - py - qx + pq.
  for (int side : {0, 1}) {
    if (offsets[side] == 0) continue;
    Instruction* sums = ProductWithOnes(b, *product, 1 - side, side == 0 ? y : x);
    result = b.Op(Opcode::kSubtract,
                  {result, b.Op(Opcode::kMultiply, {sums, b.SplatInt(shape, offsets[side])})});
  }
  if (offsets[0] != 0 && offsets[1] != 0) {
    const uint64_t both = static_cast<uint64_t>(offsets[0]) * static_cast<uint64_t>(offsets[1]) *
                          static_cast<uint64_t>(Product(FoldSizes(*product)));
    result = b.Op(Opcode::kAdd, {result, b.SplatInt(shape, static_cast<int64_t>(both))});
  }
  return b.Convert(result, product->type());
}

// Whether it is a view of strips, or constant folding will give its value.
bool IsLaidOutAhead(const Instruction* x) {
  while (IsView(*x) || x->Is(Opcode::kTranspose) || x->Is(Opcode::kSlice)) x = x->operand(0);
  return IsKnownConstant(x);
}

Instruction* InterleaveDot(Builder& b, Instruction* dot, const CpuFeatures& features) {
  if (!dot->Is(Opcode::kDot) || !IsIntegerProduct(*dot) || !IsLaidOutAhead(dot->operand(1)))
    return nullptr;
  const int64_t depth = FoldSizes(*dot).back();
  const int steps =
      std::ranges::min(ExactMultipliersOf(*dot, features, LanesOf(*dot, features)), {},
                       [&](const Multiplier& multiplier) { return multiplier.Cost(depth); })
          .steps();
  if (steps == 1 || depth <= steps || depth % steps != 0) return nullptr;
  for (int side : {0, 1}) {
    const Dims summed = dot->Get(kDotSides[side].contracting);
    const int64_t dim = summed.back();
    dot->mutable_operands()[side] = Parts{depth / steps, steps}.Cut(b, dot->operand(side), dim);
    Dims cut = AfterCut(summed, dim);
    cut.insert(cut.end() - 1, dim);
    dot->Set(kDotSides[side].contracting(cut));
    SetDims(dot, kDotSides[side].batch, AfterCut(dot->Get(kDotSides[side].batch), dim));
  }
  const Dims inner = {dot->Get(attr::kRhsContractingDims).back()};
  TransposeDotOperand(b, dot, 1, Concat(OtherDims(dot->operand(1)->rank(), inner), inner));
  return dot;
}

}  // namespace

absl::StatusOr<bool> NarrowProducts(Module& module, const CpuFeatures& features) {
  bool changed = false;
  for (Computation* computation : SequentialComputations(module)) {
    if (std::ranges::none_of(computation->instructions(),
                             [](const Instruction* inst) { return IsIntegerProduct(*inst); })) {
      continue;
    }
    IntegerRanges ranges;
    auto narrow = [&](Builder& b, Instruction* inst) -> Instruction* {
      if (IsIntegerProduct(*inst)) return Narrow(b, inst, ranges, features);
      if (inst->shape().is_array() && IsIntegerOrPred(inst->type())) ranges.Add(inst);
      return nullptr;
    };
    HLOCC_ASSIGN_OR_RETURN(const bool narrowed, Rewrite(*computation, narrow));
    changed |= narrowed;
  }
  return changed;
}

absl::StatusOr<bool> InterleaveWeights(Module& module, const CpuFeatures& features) {
  return RewriteSequential(
      module, [&](Builder& b, Instruction* inst) { return InterleaveDot(b, inst, features); });
}

}  // namespace hlocc
