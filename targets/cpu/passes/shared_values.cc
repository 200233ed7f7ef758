#include "targets/cpu/passes/shared_values.h"

#include "lib/analysis/index_map.h"
#include "passes/planning/kernel_kind.h"
#include "passes/simplify/queries.h"
#include "targets/cpu/passes/moved_constants.h"

namespace hlocc {

Dims KeptDims(const Instruction& product, int side) {
  if (product.Is(Opcode::kDot))
    return OtherDims(product.operand(side)->rank(), product.Get(kDotSides[side].contracting));
  const ConvLabels& labels = product.Get(attr::kDimLabels);
  return {side == 0 ? labels.input_batch : labels.kernel_output_feature};
}

bool IsMove(const Instruction& inst) {
  return inst.Is(Opcode::kReshape) || inst.Is(Opcode::kTranspose) || inst.Is(Opcode::kSlice) ||
         inst.Is(Opcode::kDynamicSlice);
}

std::optional<SharedValue> SharedValue::Find(const Instruction& product, int side,
                                             const Instruction& x,
                                             std::vector<const Instruction*> moves) {
  if (!x.Is(Opcode::kBroadcast) || (x.operand(0)->rank() > 0 && product.Is(Opcode::kConvolution) &&
                                    product.Get(attr::kBatchGroupCount) > 1))
    return std::nullopt;
  IndexContext context;
  const Index point = context.Variables(product.operand(side)->dims());
  Index index = point;
  auto any_start = [&](const Instruction*, const Index&, int64_t limit) {
    return context.Variables({limit + 1})[0];
  };
  for (const Instruction* move : moves) index = ReadsOf(context, *move, index, any_start)[0].index;
  index = ReadsOf(context, x, index, any_start)[0].index;
  for (int64_t dim : OtherDims(std::ssize(point), KeptDims(product, side))) {
    auto varies = [&](const IndexExpr& e) { return e.DependsOn(point[dim].AsAtom()); };
    if (!point[dim].is_constant() && std::ranges::any_of(index, varies)) return std::nullopt;
  }
  SharedValue shared{&x, std::move(moves), product.operand(side)->dims(), Dims{}};
  for (int64_t dim : NonUnitDims(x.operand(0)->dims())) {
    const int64_t place = IndexOf(point, index[dim]);
    if (place < 0 || shared.sizes[place] != x.operand(0)->dims()[dim]) {
      shared.places.reset();
      break;
    }
    shared.places->push_back(place);
  }
  return shared;
}

Expr SharedValue::Along(Builder& b, Expr values, const Dims& kept) const {
  if (values->shape().element_count() == 1) return values.Reshape({});
  if (places) {
    Dims dims = *places;
    for (int64_t& dim : dims) dim = IndexOf(kept, dim);
    values = {b, Folded(b, values.Reshape(Squeezed(values->dims())))};
    return dims == Iota(std::ssize(kept)) ? values : Spread(b, values, Pick(sizes, kept), dims);
  }
  Instruction* all =
      Moved(b, values.Broadcast(broadcast->dims(), broadcast->Get(attr::kDimensions)), moves);
  for (int64_t dim : OtherDims(all->rank(), kept)) all = b.SliceInDim(all, dim, 0, 1);
  return {b, b.Reshape(all, Pick(sizes, kept))};
}

Expr ForResults(Builder& b, const Instruction& product, int side, Instruction* x) {
  if (x->rank() == 0) return Expr(b, x).Broadcast(product.dims());
  if (product.Is(Opcode::kConvolution)) {
    const ConvLabels& labels = product.Get(attr::kDimLabels);
    return Expr(b, x).Broadcast(product.dims(),
                                {side == 0 ? labels.output_batch : labels.output_feature});
  }
  const Dims& batch = product.Get(kDotSides[side].batch);
  const ProductDims all = DimsOfProduct(product);
  auto free = (side == 0 ? all.rows : all.columns).begin();
  Dims dims;
  for (int64_t dim : KeptDims(product, side))
    dims.push_back(Contains(batch, dim) ? IndexOf(batch, dim) : *free++);
  return Spread(b, x, product.dims(), dims);
}

Expr Spread(Builder& b, Instruction* x, const Dims& sizes, const Dims& dims) {
  Dims order = Iota(x->rank());
  std::ranges::sort(order, {}, [&](int64_t i) { return dims[i]; });
  return Expr(b, b.Transpose(x, order)).Broadcast(sizes, Pick(dims, order));
}

}  // namespace hlocc
