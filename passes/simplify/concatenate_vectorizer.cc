// A Python loop that ends in `stack` reaches the compiler unrolled, as many copies of one
// expression and a concatenate. This rolls it up again, so that there is one copy to compile and it
// runs in vectors:
//
//   concatenate(sin(q[0] + q[1]), ..., sin(q[8] + q[9]))   becomes   sin(q[0:9] + q[1:10])
//   concatenate(dynamic-slice(x, i), dynamic-slice(x, j), ...)   becomes   gather(x, {i, j, ...})
//
// From the concatenate downwards, scalars are grouped by their op, and each group's operands are
// packed in the same way. A gather with constant indices puts the groups back in order. A scalar
// that something else also uses is left as it is, so nothing is ever computed twice.

#include <absl/container/flat_hash_map.h>

#include "passes/simplify/optimization.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/rule.h"

namespace hlocc {
namespace {

constexpr int64_t kMinPieces = 8;
constexpr int64_t kMinLanes = 4;
constexpr int64_t kMaxGroups = 16;
constexpr int kMaxDepth = 32;
// In scalar instructions: what a loop over a vector costs to run and compile, and a math function.
constexpr int64_t kVectorCost = 4;
constexpr int64_t kExpensiveCost = 16;

Instruction* Gather(Builder& b, Instruction* x, Instruction* indices, const Dims& indexed,
                    const Dims& sizes) {
  const Dims kept = NonUnitDims(sizes);
  Dims offset_dims = Iota(std::ssize(kept));
  for (int64_t& dim : offset_dims) ++dim;
  return b.Op(
      Opcode::kGather, {x, indices},
      {attr::kOffsetDims(offset_dims), attr::kCollapsedSliceDims(OtherDims(x->rank(), kept)),
       attr::kStartIndexMap(indexed), attr::kIndexVectorDim(1), attr::kSliceSizes(sizes)});
}

// The vector of the elements of `x` at these row-major offsets.
Instruction* Take(Builder& b, Instruction* x, const Dims& offsets) {
  const int64_t count = std::ssize(offsets);
  x = b.Reshape(x, {x->shape().element_count()});
  const int64_t stride = count > 1 ? offsets[1] - offsets[0] : 1;
  const bool even = std::ranges::adjacent_find(offsets, [&](int64_t first, int64_t second) {
                      return second - first != stride;
                    }) == offsets.end();
  if (even && stride > 0) return b.Slice(x, {{offsets[0], offsets.back() + 1, stride}});
  if (even && stride == 0) {
    return b.Broadcast(b.Reshape(b.SliceInDim(x, 0, offsets[0], offsets[0] + 1), {}), {count});
  }
  const bool fits = x->dims()[0] <= std::numeric_limits<int32_t>::max();
  Literal indices(Shape(IntegerType(fits ? 32 : 64, true), {count, 1}));
  for (int64_t i = 0; i < count; ++i) indices.SetInt(i, offsets[i]);
  return Gather(b, x, b.Constant(indices), {0}, {1});
}

// How to make a vector of some arrays of one element each.
class Packing {
 public:
  // Each of `scalars` stands for `references` uses by what is being packed.
  Packing(const RuleBuilder& b, const Operands& scalars, int references, int depth) {
    absl::flat_hash_map<const Instruction*, int> counts;
    for (const Instruction* scalar : scalars) counts[scalar] += references;
    absl::flat_hash_map<const Instruction*, Place> placed;
    for (Instruction* scalar : scalars) {
      auto [place, is_new] = placed.try_emplace(scalar);
      if (is_new) place->second = Add(b, scalar, depth > 0 && b.UseCount(scalar) == counts[scalar]);
      places_.push_back(place->second);
    }
    for (Group& group : groups_) {
      if (group.kind == Group::kOps && std::ssize(group.members) >= kMinLanes) {
        PackOperands(b, group, depth);
      } else if (group.kind != Group::kElements) {
        gain_ -= std::ranges::count(group.members, false, IsKnownConstant);
      }
    }
    if (groups_.size() > 1) gain_ -= kVectorCost * std::ssize(groups_);
  }

  // The scalar instructions saved, less the cost of moving values into vectors.
  int64_t gain() const { return gain_; }

  Instruction* Build(RuleBuilder& b) const {
    Operands parts;
    Dims starts = {0};
    for (const Group& group : groups_) {
      parts.push_back(Build(b, group));
      starts.push_back(starts.back() + parts.back()->dims()[0]);
    }
    Dims offsets;
    for (const Place& place : places_) offsets.push_back(starts[place.group] + place.lane);
    return Take(b, b.Concatenate(parts, 0), offsets);
  }

 private:
  struct Group {
    enum Kind : uint8_t { kOps, kElements, kLoose } kind;
    Operands members;  // For kElements, slices of one array.
    std::vector<Packing> operands;
  };
  struct Place {
    int64_t group = 0;
    int64_t lane = 0;
  };

  static bool Belongs(const Instruction* scalar, Group::Kind kind, const Group& group) {
    const Instruction* model = group.members[0];
    if (kind != group.kind || kind == Group::kLoose) return kind == group.kind;
    if (kind == Group::kElements) return scalar->operand(0) == model->operand(0);
    constexpr auto kType = &Instruction::type;
    return SameOperation(*scalar, *model) &&
           std::ranges::equal(scalar->operands(), model->operands(), {}, kType, kType);
  }

  Place Add(const RuleBuilder& b, Instruction* scalar, bool owned) {
    if (scalar->Is(Opcode::kReshape)) {
      scalar = scalar->operand(0);
      owned &= b.HasOneUse(scalar);
    }
    Group::Kind kind = owned && scalar->IsElementwise() ? Group::kOps : Group::kLoose;
    if (scalar->Is(Opcode::kSlice)) kind = Group::kElements;
    const auto find = [&] {
      return std::ranges::find_if(groups_,
                                  [&](const Group& g) { return Belongs(scalar, kind, g); });
    };
    if (std::ssize(groups_) >= kMaxGroups && find() == groups_.end()) kind = Group::kLoose;
    auto group = find();
    if (group == groups_.end()) group = groups_.insert(group, Group{kind});
    group->members.push_back(scalar);
    return {group - groups_.begin(), std::ssize(group->members) - 1};
  }

  static Operands OperandsAt(const Group& group, int64_t i) {
    Operands operands;
    for (const Instruction* member : group.members) operands.push_back(member->operand(i));
    return operands;
  }

  void PackOperands(const RuleBuilder& b, Group& group, int depth) {
    const Instruction* model = group.members[0];
    std::vector<Operands> columns;
    for (int64_t i = 0; i < model->operand_count(); ++i) columns.push_back(OperandsAt(group, i));
    for (int64_t i = 0; i < model->operand_count(); ++i) {
      if (IndexOf(columns, columns[i]) < i) continue;  // As in x * x.
      const auto references = static_cast<int>(std::ranges::count(columns, columns[i]));
      gain_ += group.operands.emplace_back(b, columns[i], references, depth - 1).gain();
    }
    gain_ += (std::ssize(group.members) - 1) * (model->HasTrait(kExpensive) ? kExpensiveCost : 1);
  }

  static Instruction* Build(RuleBuilder& b, const Group& group) {
    const Instruction* model = group.members[0];
    if (group.kind == Group::kElements) {
      const Dims strides = RowMajorStrides(model->operand(0)->dims());
      Dims offsets(group.members.size());
      for (size_t lane = 0; lane < offsets.size(); ++lane) {
        const std::vector<SliceDim>& slice = group.members[lane]->Get(attr::kSlice);
        for (size_t d = 0; d < slice.size(); ++d) offsets[lane] += slice[d].start * strides[d];
      }
      return Take(b, model->operand(0), offsets);
    }
    Operands vectors;
    if (group.operands.empty()) {
      for (Instruction* member : group.members) vectors.push_back(b.Reshape(member, {1}));
      return b.Concatenate(vectors, 0);
    }
    std::vector<Operands> columns;
    auto packing = group.operands.begin();
    for (int64_t i = 0; i < model->operand_count(); ++i) {
      const int64_t first = IndexOf(columns, OperandsAt(group, i));
      vectors.push_back(first >= 0 ? vectors[first] : packing++->Build(b));
      columns.push_back(OperandsAt(group, i));
    }
    return b.Resized(*model, {std::ssize(group.members)}, vectors);
  }

  std::vector<Group> groups_;
  std::vector<Place> places_;  // One for each scalar.
  int64_t gain_ = 0;
};

Instruction* PackScalars(RuleBuilder& b, Instruction* inst) {
  const auto is_single = [](const Instruction* x) { return x->shape().element_count() == 1; };
  if (inst->operand_count() < kMinPieces || !std::ranges::all_of(inst->operands(), is_single)) {
    return nullptr;
  }
  const Packing packing(b, inst->operands(), 1, kMaxDepth);
  return packing.gain() > 0 ? b.Reshape(packing.Build(b), inst->dims()) : nullptr;
}

Instruction* PackDynamicSlices(RuleBuilder& b, Instruction* inst) {
  if (inst->operand_count() < kMinPieces) return nullptr;
  Operands slices;
  for (Instruction* piece : inst->operands()) {
    Instruction* slice = piece->Is(Opcode::kReshape) ? piece->operand(0) : piece;
    slices.push_back(slice);
    if (!slice->Is(Opcode::kDynamicSlice) || slice->operand(0) != slices[0]->operand(0) ||
        slice->dims() != slices[0]->dims() || slice->dims() == slice->operand(0)->dims() ||
        slice->operand(1)->shape() != Shape(slices[0]->operand(1)->type())) {
      return nullptr;
    }
  }
  Instruction* x = slices[0]->operand(0);
  const int64_t count = std::ssize(slices);
  Dims indexed;
  Operands columns;
  for (int64_t d = 0; d < x->rank(); ++d) {
    if (slices[0]->dims()[d] == x->dims()[d]) continue;
    Operands starts;
    for (const Instruction* slice : slices) starts.push_back(b.Reshape(slice->operand(d + 1), {1}));
    indexed.push_back(d);
    columns.push_back(b.Reshape(b.Concatenate(starts, 0), {count, 1}));
  }
  Instruction* all = Gather(b, x, b.Concatenate(columns, 1), indexed, slices[0]->dims());
  // The pieces lie along a new first dimension, which belongs just before the concatenated one.
  Dims order = Iota(inst->rank() + 1);
  std::rotate(order.begin(), order.begin() + 1,
              order.begin() + 1 + inst->Get(attr::kDimensions)[0]);
  all = b.Reshape(all, Concat({count}, inst->operand(0)->dims()));
  return b.Reshape(b.Transpose(all, order), inst->dims());
}

}  // namespace

Rules VectorizingRules() {
  return {
      Rule("pack-dynamic-slices", Opcode::kConcatenate, PackDynamicSlices),
      Rule("pack-scalars", Opcode::kConcatenate, PackScalars),
  };
}

absl::StatusOr<bool> VectorizeConcatenates(Module& module) {
  static const auto* const rules = new RuleSet({VectorizingRules()});
  return rules->Apply(module);
}

}  // namespace hlocc
