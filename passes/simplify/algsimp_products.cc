// Dots that sum nothing, sums that are dots, and data movement that a convolution's window can
// express.

#include "lib/analysis/reducer.h"
#include "passes/common/parts.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

// One operand of an outer product, spread over the result. Its free dimensions go from
// `first_free`.
Instruction* Spread(Builder& b, const Instruction& dot, Instruction* x, const Dims& batch,
                    const Dims& contracting, int64_t first_free) {
  const Dims kept = OtherDims(x->rank(), contracting);
  Dims dims;
  for (int64_t d : kept) dims.push_back(Contains(batch, d) ? IndexOf(batch, d) : first_free++);
  return b.Broadcast(b.Reshape(x, Pick(x->dims(), kept)), dot.dims(), dims);
}

Instruction* DotAsMultiply(RuleBuilder& b, Instruction* inst) {
  Instruction* lhs = inst->operand(0);
  Instruction* rhs = inst->operand(1);
  const Dims& lhs_contracting = inst->Get(attr::kLhsContractingDims);
  if (Product(Pick(lhs->dims(), lhs_contracting)) != 1 || inst->Has(attr::kDotAlgorithm) ||
      inst->type() == ElementType::kF8E8M0FNU || lhs->type() != inst->type() ||
      rhs->type() != inst->type()) {
    return nullptr;
  }
  const Dims& lhs_batch = inst->Get(attr::kLhsBatchDims);
  Instruction* x = Spread(b, *inst, lhs, lhs_batch, lhs_contracting, std::ssize(lhs_batch));
  Instruction* y =
      Spread(b, *inst, rhs, inst->Get(attr::kRhsBatchDims), inst->Get(attr::kRhsContractingDims),
             lhs->rank() - std::ssize(lhs_contracting));
  // A sum starts from 0, so it is never -0.
  return b.Op(Opcode::kAdd, {b.Op(Opcode::kMultiply, {x, y}), b.Splat(inst->shape(), 0)});
}

// A reduction has a tighter error bound than a product. A chain of n additions in f32 is within
// 2.3e-8 n, which must stay under 1e-5, alone or with the error of a reduction of such chains.
constexpr int64_t kMaxWholeDepth = 400;
constexpr int64_t kMaxPartDepth = 256;

// The sum over the last dimension of sources[0][batch, rows, :] * sources[1][batch, columns, :].
Instruction* SumOfProducts(Builder& b, Operands sources, int64_t batch_rank, Instruction* init) {
  const ElementType type = init->type();
  const int64_t depth = sources[0]->dims().back();
  const bool is_cut = IsFloat(ComponentType(type)) && depth > kMaxWholeDepth;
  const Parts parts = Parts::Of(depth, CeilDiv(depth, kMaxPartDepth), /*may_pad=*/true);
  Dims sizes = Pick(sources[0]->dims(), Iota(batch_rank));
  if (is_cut) sizes.push_back(parts.count);
  for (Instruction*& source : sources) {
    const int64_t last = source->rank() - 1;
    sizes.insert(sizes.end(), source->dims().begin() + batch_rank, source->dims().end() - 1);
    if (is_cut) source = parts.Cut(b, source, last, b.Splat(Shape(type), 0));
  }
  Instruction* dot = b.Op(Opcode::kDot, Shape(type, sizes), sources);
  for (int side : {0, 1}) {
    const int64_t last = sources[side]->rank() - 1;
    SetDims(dot, kDotSides[side].batch, Concat(Iota(batch_rank), is_cut ? Dims{last - 1} : Dims{}));
    SetDims(dot, kDotSides[side].contracting, {last});
  }
  if (!is_cut) return b.Op(Opcode::kAdd, {dot, b.Broadcast(init, sizes)});
  return b.Op(Opcode::kReduce, {dot, init},
              {attr::kDimensions({batch_rank}), attr::kToApply(b.Reducer(Opcode::kAdd, type))});
}

bool IsZeroBits(const Literal* splat) {
  return splat != nullptr && std::ranges::all_of(std::span(splat->data(), ByteWidth(splat->type())),
                                                 [](std::byte x) { return x == std::byte{0}; });
}

// sum(a[:, None] * b, axis=-1) is a matrix product. That starts from +0, so the sum must too.
Instruction* SumAsDot(RuleBuilder& b, Instruction* inst) {
  const Instruction* product = inst->operand(0);
  if (inst->shape().is_tuple() || !product->Is(Opcode::kMultiply) || !b.HasOneUse(product) ||
      product->type() != inst->type() || IsNarrowFloat(inst->type()) ||
      inst->type() == ElementType::kPred || !IsZeroBits(SplatOf(inst->operand(1))) ||
      SimpleReducerOps(*inst->Get(attr::kToApply)) != std::vector{Opcode::kAdd}) {
    return nullptr;
  }
  Operands sources;
  Dims spans[2];  // The dimensions of the product that each has.
  for (int side : {0, 1}) {
    const Instruction* spread = product->operand(side);
    if (!spread->Is(Opcode::kBroadcast)) return nullptr;
    sources.push_back(spread->operand(0));
    spans[side] = spread->Get(attr::kDimensions);
    if (!std::ranges::is_sorted(spans[side]) ||
        Pick(product->dims(), spans[side]) != sources[side]->dims())
      return nullptr;
  }
  const Dims& summed = inst->Get(attr::kDimensions);
  const Dims rows = OtherDims(product->rank(), spans[1]);
  const Dims columns = OtherDims(product->rank(), spans[0]);
  const Dims batch = OtherDims(product->rank(), summed, Concat(rows, columns));
  const Dims order = Concat(Concat(batch, rows), columns);
  auto count = [&](const Dims& dims) { return Product(Pick(product->dims(), dims)); };
  if (std::ssize(order) != inst->rank() ||
      !AreLargeMatrices(count(rows), count(columns), count(summed)))
    return nullptr;

  auto among = [](const Dims& all, Dims dims) {
    for (int64_t& dim : dims) dim = IndexOf(all, dim);
    return dims;
  };
  for (int side : {0, 1}) {
    const Dims kept = Concat(batch, side == 0 ? rows : columns);
    sources[side] = b.Reshape(b.Transpose(sources[side], among(spans[side], Concat(kept, summed))),
                              Concat(Pick(product->dims(), kept), {count(summed)}));
  }
  return b.Transpose(SumOfProducts(b, sources, std::ssize(batch), inst->operand(1)),
                     among(order, OtherDims(product->rank(), summed)));
}

// The reduce by `op` along `dim` that `x` spreads over that dimension again, or null.
Instruction* SpreadReduce(const Instruction* x, Opcode op, int64_t dim) {
  if (!x->Is(Opcode::kBroadcast) || x->Get(attr::kDimensions) != OtherDims(x->rank(), {dim}))
    return nullptr;
  Instruction* reduce = x->operand(0);
  const bool matches = reduce->Is(Opcode::kReduce) && reduce->Get(attr::kDimensions) == Dims{dim} &&
                       SimpleReducerOps(*reduce->Get(attr::kToApply)) == std::vector{op};
  return matches ? reduce : nullptr;
}

// softmax(x) @ v divides the few results by the sum of the weights, rather than the many weights.
// Each is at most 1, so the sum can overflow only where the values, added up, would.
Instruction* DivideAfterDot(RuleBuilder& b, Instruction* inst) {
  for (int side : {0, 1}) {
    const Instruction* shares = inst->operand(side);
    const Dims& summed = inst->Get(kDotSides[side].contracting);
    if (!shares->Is(Opcode::kDivide) || !b.HasOneUse(shares) || summed.size() != 1 ||
        shares->type() != inst->type() || IsNarrowFloat(inst->type()) || !IsFloat(inst->type()) ||
        inst->shape().element_count() >= shares->shape().element_count()) {
      continue;
    }
    Instruction* weights = shares->operand(0);
    Instruction* total = SpreadReduce(shares->operand(1), Opcode::kAdd, summed[0]);
    if (total == nullptr || total->operand(0) != weights || !IsSplatOf(total->operand(1), 0.0) ||
        !weights->Is(Opcode::kExponential) || !weights->operand(0)->Is(Opcode::kSubtract)) {
      continue;
    }
    const Instruction* exponent = weights->operand(0);
    const Instruction* top = SpreadReduce(exponent->operand(1), Opcode::kMaximum, summed[0]);
    if (top == nullptr || top->operand(0) != exponent->operand(0) ||
        !IsSplatOf(top->operand(1), -HUGE_VAL))
      continue;
    Instruction* dot = b.Clone(*inst, inst->operands());
    dot->mutable_operands()[side] = weights;
    const Dims& batch = inst->Get(kDotSides[side].batch);
    int64_t free = side == 0 ? std::ssize(batch) : inst->operand(0)->rank() - 1;
    Dims dims;
    for (int64_t d : OtherDims(weights->rank(), summed))
      dims.push_back(Contains(batch, d) ? IndexOf(batch, d) : free++);
    return b.Op(Opcode::kDivide, {dot, b.Broadcast(total, inst->dims(), dims)});
  }
  return nullptr;
}

Instruction* WithWindow(Builder& b, const Instruction& convolution, int64_t i, Instruction* operand,
                        std::vector<WindowDim> window) {
  Instruction* result = b.Clone(convolution, convolution.operands());
  result->mutable_operands()[i] = operand;
  result->Set(attr::kWindow(std::move(window)));
  return result;
}

Instruction* ConvolvePad(RuleBuilder& b, Instruction* inst) {
  const Instruction* pad = inst->operand(0);
  if (!pad->Is(Opcode::kPad) || !IsSplatOf(pad->operand(1), 0.0)) return nullptr;
  const auto window =
      WindowWithPad(inst->Get(attr::kWindow), inst->Get(attr::kDimLabels).input_spatial, *pad);
  return window ? WithWindow(b, *inst, 0, pad->operand(0), *window) : nullptr;
}

Instruction* ConvolveReverse(RuleBuilder& b, Instruction* inst) {
  const Instruction* reverse = inst->operand(1);
  if (!reverse->Is(Opcode::kReverse)) return nullptr;
  std::vector<WindowDim> window = inst->Get(attr::kWindow);
  for (int64_t dim : reverse->Get(attr::kDimensions)) {
    const int64_t i = IndexOf(inst->Get(attr::kDimLabels).kernel_spatial, dim);
    if (i < 0) return nullptr;
    window[i].reversed = !window[i].reversed;
  }
  return WithWindow(b, *inst, 1, reverse->operand(0), window);
}

}  // namespace

Rules ProductRules() {
  return {
      Rule("dot-as-multiply", Opcode::kDot, DotAsMultiply),
      Rule("convolution-pad", Opcode::kConvolution, ConvolvePad),
      Rule("convolution-reverse", Opcode::kConvolution, ConvolveReverse),
  };
}

Rules RegroupingRules() {
  return {
      Rule("dot-of-softmax", Opcode::kDot, DivideAfterDot),
      Rule("sum-as-dot", Opcode::kReduce, SumAsDot),
  };
}

}  // namespace hlocc
