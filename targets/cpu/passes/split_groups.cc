// Quantized weights have periods along the depth: a scale for each group of 32, eight codes in a
// word. A product of few rows unpacks them as it multiplies, and one loop over the whole depth
// would fetch the scale and work out the shift at every step. So the depth is cut at each period:
//
//   dot(f32[1,576] x, f32[N,576] w)  ->  dot(f32[1,18,4,8] x, f32[N,18,4,8] w)
//
// With one row, to scale each weight would double the multiplications. Where the weights are
// integers, their scale is applied to the sum of a few terms instead:
//
//   dot(x, q * s)  ->  dot(dot(x, q) over the last 8, s) over the rest

#include <absl/container/btree_set.h>

#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/cpu_passes.h"
#include "targets/cpu/passes/dot_operand.h"
#include "targets/cpu/planning/tuning.h"

namespace hlocc {
namespace {

namespace t = cpu_tuning;

constexpr int64_t kRun = t::kTermsForScale;
static_assert(kRun <= kMaxUnrolledFold, "only a short fold is fused into another");

bool IsRearrangement(const Instruction& inst) {
  return inst.Is(Opcode::kReshape) || inst.Is(Opcode::kTranspose);
}

class GroupSplitter {
 public:
  GroupSplitter(Builder& b, const Instruction& dot, int side)
      : b_(b), dot_(dot), side_(side), operand_(dot, side) {}

  Instruction* Run() {
    const Sources sources = operand_.Follow(operand_.value(), operand_.index());
    if (!operand_.Expands(sources) || depth() == 1) return nullptr;
    if (IsMatrixProduct(dot_) &&
        (sources.loads.empty() || !LiesInStrips(sources.loads[0]) || !IsFloat(dot_.type()) ||
         dot_.shape().element_count() > t::kMaxRowsToUnpackInTiles *
                                            operand_.value().shape().element_count() /
                                            Product(FoldSizes(dot_))))
      return nullptr;
    const std::optional<int> codes = FindCodes();
    parts_ = Cut(sources, codes ? kRun : 1);
    if (codes) return ScaleSums(*codes);
    if (parts_.size() == 1) return nullptr;
    Instruction* dot = b_.Clone(dot_, {Split(dot_.operand(0), 0), Split(dot_.operand(1), 1)});
    for (int side : {0, 1}) {
      SetDims(dot, kDotSides[side].batch, BatchDims(side));
      SetDims(dot, kDotSides[side].contracting, SummedDims(side));
    }
    return dot;
  }

 private:
  // The last of the summed dimensions is the one that is cut.
  int64_t CutDim(int side) const { return dot_.Get(kDotSides[side].contracting).back(); }
  int64_t depth() const { return operand_.value().dims()[CutDim(side_)]; }

  bool LiesInStrips(const Sources::Load& load) const {
    const Atom* column = operand_.column().AsAtom();
    return column != nullptr && load.address.CoefficientOf(column) == 1 &&
           (load.address - operand_.column()).DependsOn(column);
  }

  // The sizes into which the periods cut the depth. The last is a multiple of `least`.
  Dims Cut(const Sources& sources, int64_t least) const {
    absl::btree_set<int64_t> periods = {least, depth()};
    for (const IndexExpr& position : sources.positions) {
      position.FindAtom([&](const Atom& atom) {
        if (atom.kind == Atom::kFloorDiv && atom.operand == operand_.index()[CutDim(side_)])
          periods.insert(atom.divisor);
        return false;
      });
    }
    Dims parts;
    int64_t inside = 1;
    for (int64_t period : periods) {
      if (period == 1 || period % least != 0 || period % inside != 0 || depth() % period != 0)
        continue;
      parts.insert(parts.begin(), period / std::exchange(inside, period));
    }
    return parts;
  }

  // The numbers that dimensions have once the depth is cut.
  Dims Moved(Dims dims, int side) const {
    for (int64_t& dim : dims) dim += dim > CutDim(side) ? std::ssize(parts_) - 1 : 0;
    return dims;
  }
  Dims BatchDims(int side) const { return Moved(dot_.Get(kDotSides[side].batch), side); }
  Dims SummedDims(int side) const {
    Dims dims = Moved(dot_.Get(kDotSides[side].contracting), side);
    for (size_t i = 1; i < parts_.size(); ++i) dims.push_back(dims.back() + 1);
    return dims;
  }
  Instruction* Split(Instruction* x, int side) {
    Dims sizes = x->dims();
    sizes.insert(sizes.erase(sizes.begin() + CutDim(side)), parts_.begin(), parts_.end());
    return b_.Reshape(x, sizes);
  }

  // If the weights are integers times a scale that runs of them share, which factor the integers
  // are. They must lie in strips, since each lane takes its run alone.
  std::optional<int> FindCodes() {
    const Instruction* product = &operand_.value();
    if (dot_.shape().element_count() * Product(FoldSizes(dot_)) !=
            product->shape().element_count() ||
        depth() % kRun != 0 || depth() < t::kMinDepthToScaleSums || !IsFloat(dot_.type()) ||
        IsNarrowFloat(dot_.type()) || dot_.Has(attr::kDotAlgorithm) ||
        dot_.operand(0)->type() != dot_.type() || dot_.operand(1)->type() != dot_.type())
      return std::nullopt;
    IndexContext& context = operand_.context();
    const Index step = context.Variables({depth() / kRun, kRun});
    Index index = operand_.index();
    index[CutDim(side_)] = step[0] * kRun + step[1];
    for (; IsRearrangement(*product); product = product->operand(0))
      index = ReadsOf(context, *product, index, [](auto&&...) { return IndexExpr(); })[0].index;
    if (!product->Is(Opcode::kMultiply)) return std::nullopt;
    auto varies = [&](const IndexExpr& position) { return position.DependsOn(step[1].AsAtom()); };
    for (int codes : {0, 1}) {
      const std::vector<Sources::Load> loads =
          operand_.Follow(*product->operand(codes), index).loads;
      const Sources scales = operand_.Follow(*product->operand(1 - codes), index);
      if (!loads.empty() && IsInteger(loads[0].array->type()) && LiesInStrips(loads[0]) &&
          scales.is_whole && std::ranges::none_of(scales.positions, varies))
        return codes;
    }
    return std::nullopt;
  }

  // The weights, with only one factor of their product.
  Instruction* Factor(const Instruction& weights, int number) {
    if (!IsRearrangement(weights)) return weights.operand(number);
    return b_.Clone(weights, {Factor(*weights.operand(0), number)});
  }

  Instruction* ScaleSums(int codes) {
    Operands operands(2);
    operands[side_] = Split(Factor(operand_.value(), codes), side_);
    operands[1 - side_] = Split(dot_.operand(1 - side_), 1 - side_);
    Dims outer[2];  // The batch, and then the runs.
    for (int side : {0, 1}) outer[side] = Concat(BatchDims(side), SummedDims(side));
    const int64_t last[] = {outer[0].back(), outer[1].back()};
    for (Dims& dims : outer) dims.pop_back();
    const Dims& sizes = operands[side_]->dims();
    const Dims columns = Moved(operand_.free_dims(), side_);
    // The one row needs no dimensions.
    Dims sum_sizes = Pick(sizes, outer[side_]);
    for (int side : {0, 1}) {
      const Dims& own = operands[side]->dims();
      sum_sizes =
          Concat(sum_sizes, Pick(own, OtherDims(std::ssize(own), outer[side], {last[side]})));
    }
    Instruction* sums =
        b_.Reshape(b_.Op(Opcode::kDot, Shape(dot_.type(), sum_sizes), operands,
                         {attr::kLhsBatchDims(outer[0]), attr::kLhsContractingDims({last[0]}),
                          attr::kRhsBatchDims(outer[1]), attr::kRhsContractingDims({last[1]})}),
                   Pick(sizes, Concat(outer[side_], columns)));

    Instruction* scales =
        b_.SliceInDim(Split(Factor(operand_.value(), 1 - codes), side_), last[side_], 0, 1);
    scales = b_.Reshape(scales, Pick(sizes, OtherDims(std::ssize(sizes), {last[side_]})));
    auto among_scales = [&](Dims dims) {
      for (int64_t& dim : dims) dim -= dim > last[side_] ? 1 : 0;
      return dims;
    };
    const auto batches = std::ssize(operand_.batch_dims());
    const Dims kept = Concat(BatchDims(side_), columns);
    const Dims runs = OtherDims(std::ssize(outer[0]), Iota(batches));
    Instruction* total =
        b_.Op(Opcode::kDot, Shape(dot_.type(), Pick(sizes, kept)), {sums, scales},
              {attr::kLhsBatchDims(OtherDims(sums->rank(), runs)), attr::kLhsContractingDims(runs),
               attr::kRhsBatchDims(among_scales(kept)),
               attr::kRhsContractingDims(among_scales(Pick(outer[side_], runs)))});
    return b_.Reshape(total, dot_.dims());
  }

  Builder& b_;
  const Instruction& dot_;
  int side_;
  DotOperand operand_;
  Dims parts_;
};

Instruction* SplitDot(Builder& b, Instruction* dot) {
  if (!dot->Is(Opcode::kDot) || !IsLongFold(*dot) || dot->shape().element_count() == 0)
    return nullptr;
  auto elements = [&](int side) { return dot->operand(side)->shape().element_count(); };
  const int side = elements(0) > elements(1) ? 0 : 1;
  return elements(side) < t::kMinElementsInGroups ? nullptr : GroupSplitter(b, *dot, side).Run();
}

}  // namespace

absl::StatusOr<bool> SplitGroups(Module& module) {
  HLOCC_ASSIGN_OR_RETURN(const bool changed, RewriteSequential(module, SplitDot));
  if (changed) RemoveDeadCode(module);
  return changed;
}

}  // namespace hlocc
