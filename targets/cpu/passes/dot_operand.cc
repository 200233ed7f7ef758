#include "targets/cpu/passes/dot_operand.h"

#include "passes/simplify/queries.h"

namespace hlocc {
namespace {

constexpr size_t kMaxElements = 128;

}  // namespace

DotOperand::DotOperand(const Instruction& dot, int side)
    : value_(*dot.operand(side)),
      batch_(dot.Get(kDotSides[side].batch)),
      summed_(dot.Get(kDotSides[side].contracting)),
      free_(OtherDims(value_.rank(), batch_, summed_)),
      column_(context_.Variables({columns()})[0]),
      index_(context_.Variables(value_.dims())) {
  const Index parts = context_.Delinearize(column_, Pick(value_.dims(), free_));
  for (size_t i = 0; i < free_.size(); ++i) index_[free_[i]] = parts[i];
}

Sources DotOperand::Follow(const Instruction& inst, const Index& index) {
  Sources sources;
  absl::flat_hash_set<Element> seen;
  Visit({&inst, index}, 1, seen, sources);
  return sources;
}

void DotOperand::Visit(const Element& element, double share, absl::flat_hash_set<Element>& seen,
                       Sources& sources) {
  const Instruction& inst = *element.inst;
  if (inst.rank() == 0 || !seen.insert(element).second) return;
  sources.is_whole &= seen.size() <= kMaxElements && NestedDivisions(element.index) <= 2;
  if (!sources.is_whole) return;
  if (!HasIndexMap(inst) || IsFold(inst)) {
    sources.loads.push_back({&inst, Linearize(element.index, inst.dims()),
                             share * static_cast<double>(inst.shape().byte_size())});
    return sources.positions.push_back(sources.loads.back().address);
  }
  sources.members.insert(&inst);
  if (inst.Is(Opcode::kIota))
    return sources.positions.push_back(element.index[inst.Get(attr::kIotaDimension)]);
  auto read_index = [&](const Instruction* array, const Index& at, int64_t limit) {
    Visit({array, at}, share, seen, sources);
    sources.only_moves &= array->rank() == 0;
    return context_.Variable({0, limit}, 0, 1, Linearize(at, array->dims()));
  };
  const Reads reads = ReadsOf(context_, inst, element.index, read_index);
  sources.only_moves &= inst.HasTrait(kMovesData) && reads.size() == 1;
  for (const Read& read : reads) {
    for (const Guard& guard : read.guards) sources.positions.push_back(guard.expr);
    const double part = static_cast<double>(inst.shape().element_count()) /
                        static_cast<double>(read.operand->shape().element_count());
    Visit({read.operand, read.index}, share * std::min(part, 1.0), seen, sources);
  }
}

bool DotOperand::Expands(const Sources& sources) const {
  absl::flat_hash_set<const Instruction*> counted;
  double bytes = 0;
  for (const Sources::Load& load : sources.loads) {
    if (counted.insert(load.array).second) bytes += load.bytes;
  }
  return sources.is_whole && 3 * bytes <= 2 * static_cast<double>(value_.shape().byte_size());
}

}  // namespace hlocc
