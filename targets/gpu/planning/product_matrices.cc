#include "targets/gpu/planning/product_matrices.h"

#include <algorithm>
#include <climits>

#include "lib/analysis/interval.h"
#include "lib/analysis/reducer.h"
#include "targets/gpu/planning/gpu_device.h"

namespace hlocc {
namespace {

// Whether each element has the value of one element of the first operand.
bool PassesValues(const Instruction& inst) {
  if (inst.Is(Opcode::kConvert)) return HoldsEveryValue(inst.type(), inst.operand(0)->type());
  return inst.Is(Opcode::kCopy) ||
         (inst.HasTrait(kMovesData) && !inst.Is(Opcode::kPad) && !inst.Is(Opcode::kConcatenate) &&
          !inst.Is(Opcode::kDynamicUpdateSlice));
}

IndexExpr AnyOf(IndexContext& context, int64_t count) { return context.Variables({count})[0]; }

IndexExpr AnyRun(IndexContext& context, int64_t extent, int lanes) {
  return AnyOf(context, extent / lanes) * lanes + context.Lane(lanes);
}

// How far `address` moves with one step of `variable`, short of the end of a dimension. Where
// neighbours share a byte, it is the step between those that do not.
int64_t StepOf(const IndexExpr& address, const IndexExpr& variable) {
  const IndexExpr plain = address.WithoutClamps();
  int64_t step = plain.CoefficientOf(variable.AsAtom());
  for (const auto [atom, coefficient] : plain.terms()) {
    if (step == 0 && atom->kind == Atom::kFloorDiv && atom->operand == variable &&
        atom->divisor <= CHAR_BIT)
      step = coefficient;
  }
  return step != 0 && kAnyIndex.Contains({step, step}) ? std::abs(step) : INT64_MAX;
}

bool IsAlignedRun(const IndexExpr& address, int lanes) {
  const std::optional<StridedOffset> run = AsStrided(address);
  return address.lanes() == lanes && run && run->stride == 1 &&
         KnownMultiple(run->first, lanes) == lanes;
}

ProductSpace WholeSpace(const Instruction& product) {
  return {product, DimsOfProduct(product), product.dims()};
}

}  // namespace

struct ProductMatrices::Probe {
  IndexExpr address;  // In the largest array that the source reads.
  std::vector<Guard> guards;
};

ProductMatrices::ProductMatrices(const Instruction& product, const Kernel* kernel)
    : kernel_(kernel),
      space_(WholeSpace(product)),
      depth_sizes_(FoldSizes(product)),
      depth_order_(Iota(std::ssize(depth_sizes_))) {
  IndexContext context;
  const Reads reads = FoldReadsOf(context, product, context.Variables(product.dims()),
                                  context.Variables(depth_sizes_));
  has_padding_ = !reads[0].guards.empty();
  if (kernel != nullptr) ChooseSides();
  ChooseDepthOrder();
}

void ProductMatrices::ChooseSides() {
  IndexContext context;
  const Sides<IndexExpr> at = {AnyOf(context, extent(0)), AnyOf(context, extent(1))};
  const IndexExpr address = ProbeOutput(context, at);
  swapped_ = StepOf(address, at[0]) < StepOf(address, at[1]);
}

void ProductMatrices::ChooseDepthOrder() {
  if (depth_order_.size() == 1) return;
  Dims best;
  int most = 0;
  for (size_t i = 0; i < depth_order_.size(); ++i) {
    const int lanes = RunsOf(0).lanes * RunsOf(1).lanes;
    if (lanes > most) best = depth_order_;
    most = std::max(most, lanes);
    std::ranges::rotate(depth_order_, depth_order_.end() - 1);
  }
  depth_order_ = best;
}

ElementType ProductMatrices::sum_type() const { return AccumulatorType(product()); }

const Instruction& ProductMatrices::Source(int side) const {
  const Instruction* inst = product().operand(OperandOf(side));
  while (PassesValues(*inst) && (kernel_ == nullptr || kernel_->InputNumber(inst) < 0))
    inst = inst->operand(0);
  return *inst;
}

Index ProductMatrices::Point(IndexContext& context, const IndexExpr& batch,
                             const Sides<IndexExpr>& at) const {
  return space_.At(context, batch, at[OperandOf(0)], at[OperandOf(1)]);
}

Read ProductMatrices::ReadSource(IndexContext& context, int side, const IndexExpr& batch,
                                 const IndexExpr& across, const IndexExpr& depth,
                                 IndexReader read_index) const {
  Sides<IndexExpr> at;
  at[side] = across;
  const Index parts = context.Delinearize(depth, Pick(depth_sizes_, depth_order_));
  Index step(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) step[depth_order_[i]] = parts[i];
  Read read = FoldReadsOf(context, product(), Point(context, batch, at), step)[OperandOf(side)];
  for (const Instruction* source = &Source(side); read.operand != source;) {
    read.index = ReadsOf(context, *read.operand, read.index, read_index)[0].index;
    read.operand = read.operand->operand(0);
  }
  return read;
}

ProductMatrices::Probe ProductMatrices::ProbeSource(IndexContext& context, int side,
                                                    const IndexExpr& across,
                                                    const IndexExpr& depth) const {
  Read read = ReadSource(context, side, AnyOf(context, batches()), across, depth,
                         [&](const Instruction*, const Index& index, int64_t limit) {
                           return context.Variable({0, limit}, 0, LanesOf(index));
                         });
  if (kernel_ == nullptr || kernel_->InputNumber(read.operand) >= 0)
    return {Linearize(read.index, read.operand->dims()), read.guards};
  const Footprint footprint = Trace(context, *kernel_, {{Element{read.operand, read.index}}});
  auto largest = std::ranges::max_element(footprint.loads, {}, [](const Footprint::Load& load) {
    return load.source->shape().element_count();
  });
  return {largest == footprint.loads.end() ? 0 : largest->Address(), std::move(read.guards)};
}

ProductMatrices::Runs ProductMatrices::RunsOf(int side) const {
  IndexContext context;
  const IndexExpr across = AnyOf(context, extent(side));
  const IndexExpr along = AnyOf(context, depth());
  const IndexExpr address = ProbeSource(context, side, across, along).address;
  Runs runs{.along_depth = StepOf(address, along) <= StepOf(address, across)};
  const int64_t length = runs.along_depth ? depth() : extent(side);
  // The element emitter takes any run, such as one with two elements in each byte.
  const bool is_computed = kernel_ != nullptr && kernel_->InputNumber(&Source(side)) < 0;
  for (int lanes = 2; lanes <= kGpuVectorBytes && length % lanes == 0; lanes *= 2) {
    const IndexExpr run = AnyRun(context, length, lanes);
    const Probe probe = runs.along_depth ? ProbeSource(context, side, across, run)
                                         : ProbeSource(context, side, run, along);
    const bool is_whole = std::ranges::all_of(
        probe.guards, [](const Guard& guard) { return guard.expr.lanes() == 1; });
    if (!is_whole || !(is_computed || IsAlignedRun(probe.address, lanes))) break;
    runs.lanes = lanes;
  }
  return runs;
}

std::optional<int64_t> ProductMatrices::PitchOf(int side) const {
  IndexContext context;
  const IndexExpr across = AnyOf(context, extent(side));
  const IndexExpr along = AnyOf(context, depth());
  const Probe probe = ProbeSource(context, side, across, along);
  const Sides<int64_t> steps = {probe.address.CoefficientOf(across.AsAtom()),
                                probe.address.CoefficientOf(along.AsAtom())};
  const IndexExpr start = probe.address - across * steps[0] - along * steps[1];
  const auto [step, pitch] = std::ranges::minmax(steps);
  const int64_t lanes = kGpuVectorBytes / ByteWidth(Source(side).type());
  const bool is_matrix = probe.guards.empty() && step == 1 && !start.DependsOn(across.AsAtom()) &&
                         !start.DependsOn(along.AsAtom());
  if (!is_matrix || KnownMultiple(start + along * pitch, lanes) != lanes) return std::nullopt;
  return pitch;
}

Index ProductMatrices::Output(IndexContext& context, const IndexExpr& batch,
                              const Sides<IndexExpr>& at) const {
  return OutputIndex(context, *kernel_, &product(), Point(context, batch, at));
}

IndexExpr ProductMatrices::ProbeOutput(IndexContext& context, const Sides<IndexExpr>& at) const {
  return Linearize(Output(context, AnyOf(context, batches()), at), kernel_->root().dims());
}

int ProductMatrices::OutputLanes(int most) const {
  IndexContext context;
  int lanes = most;
  for (; lanes > 1; lanes /= 2) {
    if (extent(1) % lanes != 0) continue;
    const Sides<IndexExpr> at = {AnyOf(context, extent(0)), AnyRun(context, extent(1), lanes)};
    if (IsAlignedRun(ProbeOutput(context, at), lanes)) break;
  }
  return lanes;
}

bool HoldsEveryValue(ElementType to, ElementType from) {
  if (to == from) return true;
  if (IsInteger(to)) return IsIntegerOrPred(from) && Interval::Of(to).Holds(Interval::Of(from));
  if (!IsFloat(to) || BitWidth(to) < 16) return false;
  const FloatFormat& wide = GetTypeInfo(to).format;
  if (IsIntegerOrPred(from)) return BitWidth(from) <= wide.mantissa_bits + 1;
  const FloatFormat& narrow = GetTypeInfo(from).format;
  return IsFloat(from) && narrow.mantissa_bits <= wide.mantissa_bits &&
         (narrow.exponent_bits < wide.exponent_bits ||
          (narrow.bias == wide.bias && narrow.non_finite == NonFinite::kIeee));
}

IndexExpr Confine(IndexContext& context, const IndexExpr& first, int lanes, int64_t extent,
                  std::vector<Guard>& guards) {
  if (first.Range().hi < extent) return first;
  const Guard inside{context.FloorDiv(first, lanes), {0, extent / lanes - 1}};
  guards.push_back(inside);
  return context.Clamp(inside.expr, inside.bounds) * lanes;
}

}  // namespace hlocc
