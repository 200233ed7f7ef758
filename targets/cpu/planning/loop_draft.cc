#include "targets/cpu/planning/loop_draft.h"

#include <algorithm>

namespace hlocc {
namespace {

// A divisor by which some address takes `variable` apart.
int64_t FindPeriod(const IndexExpr& e, const IndexExpr& variable, int64_t size) {
  const Atom* division = e.FindAtom([&](const Atom& atom) {
    return atom.kind == Atom::kFloorDiv && atom.divisor < size && size % atom.divisor == 0 &&
           atom.operand.CoefficientOf(variable.AsAtom()) == 1;
  });
  return division == nullptr ? 1 : division->divisor;
}

std::vector<IndexExpr> Addresses(const LoopDraft& draft) {
  std::vector<IndexExpr> addresses;
  for (const PointAccess& access : draft.accesses) addresses.push_back(access.address);
  for (const Footprint::Border& border : draft.footprint.borders)
    addresses.push_back(border.guard.expr);
  return addresses;
}

}  // namespace

void Analyze(LoopDraft& draft) {
  draft.point = draft.context.Variables(draft.sizes);
  const PointWork work = draft.problem.at(
      draft.context, draft.context.Reshape(draft.point, draft.sizes, draft.problem.sizes));
  draft.footprint = Trace(draft.context, draft.kernel, work.elements);
  draft.accesses.clear();
  int bytes = 1;
  auto widen = [&](ElementType type) {
    bytes = std::max(bytes, IsNarrowFloat(type) ? 4 : ByteWidth(ComponentType(type)));
  };
  for (const Footprint::Load& load : draft.footprint.loads) {
    draft.accesses.push_back({load.Address(), load.trips, load.fold, load.is_count});
    if (!load.is_count && load.source->rank() > 0) widen(load.source->type());
  }
  for (const Element& element : work.elements) widen(element.inst->shape().Leaves()[0].type());
  for (const IndexExpr& store : work.stores) draft.accesses.push_back({store});
  for (const Instruction* inst : draft.kernel.body()) {
    if (IsFloat(inst->type())) widen(inst->type());
  }
  draft.native = draft.features.Lanes(bytes);
}

bool SplitDimension(LoopDraft& draft) {
  Dims& sizes = draft.sizes;
  if (!draft.problem.scalar_dims.empty()) return false;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const PointAccess& access : draft.accesses) {
      const int64_t period = FindPeriod(access.address, draft.point[i], sizes[i]);
      if (period == 1) continue;
      sizes[i] /= period;
      sizes.insert(sizes.begin() + i + 1, period);
      return true;
    }
  }
  return false;
}

void MergeLoops(LoopDraft& draft) {
  draft.loops = MergeDimensions(draft.sizes, draft.point, Addresses(draft));
  for (const Footprint::Fold& fold : draft.footprint.folds) {
    const Dims sizes = FoldSizes(*fold.inst);
    draft.folds[fold.inst] = {sizes, MergeDimensions(sizes, fold.step, Addresses(draft))};
  }
}

}  // namespace hlocc
