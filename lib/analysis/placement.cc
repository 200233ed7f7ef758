#include "lib/analysis/placement.h"

#include "lib/analysis/index_map.h"

namespace hlocc {
namespace {

// A dimension that is cut: into how many blocks, and which of them each device has.
struct Cut {
  int64_t count = 1;
  Dims blocks;
};

// Nothing unless every combination of blocks is on equally many devices.
std::optional<Placement> Combine(const std::vector<Cut>& cuts, int64_t device_count) {
  Dims sizes;
  for (const Cut& cut : cuts) {
    sizes.push_back(cut.count);
    if (device_count % Product(sizes) != 0) return std::nullopt;
  }
  const int64_t copies = device_count / Product(sizes);
  Dims filled(device_count / copies), devices(device_count);
  for (int64_t device = 0; device < device_count; ++device) {
    int64_t block = 0;
    for (const Cut& cut : cuts)
      block = block * cut.count + (cut.count > 1 ? cut.blocks[device] : 0);
    if (filled[block] == copies) return std::nullopt;
    devices[block * copies + filled[block]++] = device;
  }
  return Placement(Concat(sizes, {1, copies}), devices);
}

// Dimension `from` of an operand runs along dimension `to` of the result.
struct Link {
  const Instruction* operand;
  int64_t from;
  int64_t to;
};

std::vector<Link> LinksOf(const Instruction& inst, const Dims& sizes) {
  std::vector<Link> links;
  const auto link_where = [&](const Instruction* operand, auto are_linked) {
    for (int64_t from = 0; from < operand->rank(); ++from) {
      for (int64_t to = 0; to < std::ssize(sizes); ++to) {
        if (are_linked(from, to)) links.push_back({operand, from, to});
      }
    }
  };
  if (inst.Is(Opcode::kReshape)) {
    const Dims outer = RowMajorStrides(inst.operand(0)->dims()), inner = RowMajorStrides(sizes);
    link_where(inst.operand(0), [&](int64_t from, int64_t to) {
      return outer[from] * inst.operand(0)->dims()[from] == inner[to] * sizes[to];
    });
    return links;
  }
  const bool moves_dimensions = IsFold(inst) || inst.Is(Opcode::kBroadcast) ||
                                inst.Is(Opcode::kTranspose) || inst.Is(Opcode::kGather);
  if (!moves_dimensions || inst.Is(Opcode::kReduceWindow)) {
    for (const Instruction* operand : inst.operands()) {
      if (operand->rank() == std::ssize(sizes)) link_where(operand, std::equal_to());
    }
    return links;
  }
  if (!HasIndexMap(inst)) return links;
  IndexContext context;
  const Index index = context.Variables(sizes);
  const auto unknown = [&](const Instruction*, const Index&, int64_t limit) {
    return context.Variable({0, limit});
  };
  for (const Read& read :
       IsFold(inst) ? FoldReadsOf(context, inst, index, context.Variables(FoldSizes(inst)))
                    : ReadsOf(context, inst, index, unknown)) {
    link_where(read.operand,
               [&](int64_t from, int64_t to) { return read.index[from] == index[to]; });
  }
  return links;
}

class Propagation {
 public:
  // A placement for each leaf of a value.
  using Value = std::vector<Placement>;

  explicit Propagation(const Placements& given) : given_(given) {}

  // Of each instruction, by position.
  std::vector<Value> Run(const Computation& computation, std::span<const Value> arguments) {
    std::vector<Value> values;
    for (const Instruction* inst : computation.instructions()) {
      if (const auto found = given_.find(inst); found != given_.end()) {
        values.push_back({found->second});
      } else if (inst->Is(Opcode::kParameter) && !arguments.empty()) {
        values.push_back(arguments[inst->Get(attr::kParameterNumber)]);
      } else {
        values.push_back(Follow(*inst, values));
      }
      values.back().resize(inst->shape().leaf_count());
    }
    return values;
  }

 private:
  Value Call(const Computation& callee, std::span<const Value> arguments) {
    if ((steps_left_ -= std::ssize(callee.instructions())) < 0) return {};
    return Run(callee, arguments)[callee.root()->position()];
  }

  Value Follow(const Instruction& inst, const std::vector<Value>& values) {
    const auto of = [&](int64_t operand) -> const Value& {
      return values[inst.operand(operand)->position()];
    };
    switch (inst.opcode()) {
      case Opcode::kGetTupleElement: {
        auto first = of(0).begin();
        for (const Shape& earlier :
             inst.operand(0)->shape().elements().first(inst.Get(attr::kIndex)))
          first += earlier.leaf_count();
        return {first, first + inst.shape().leaf_count()};
      }
      case Opcode::kOptBarrier:
      case Opcode::kTuple: {
        Value all;
        for (int64_t i = 0; i < inst.operand_count(); ++i)
          all.insert(all.end(), of(i).begin(), of(i).end());
        return all;
      }
      case Opcode::kCall: {
        std::vector<Value> arguments;
        for (int64_t i = 0; i < inst.operand_count(); ++i) arguments.push_back(of(i));
        return Call(*inst.Get(attr::kToApply), arguments);
      }
      case Opcode::kWhile:
        return Call(*inst.Get(attr::kBody), {&of(0), 1});
      case Opcode::kConditional:
        return Call(*inst.Branches()[0], {&of(1), 1});
      default: {
        Value results;
        for (const Shape& leaf : inst.shape().Leaves())
          results.push_back(Inherit(inst, leaf, values));
        return results;
      }
    }
  }

  // Takes each cut of an operand that fits the result and the cuts taken before.
  static Placement Inherit(const Instruction& inst, const Shape& result,
                           const std::vector<Value>& values) {
    const auto is_cut = [&](const Instruction* operand) {
      return operand->shape().is_array() && !values[operand->position()][0].is_whole();
    };
    Placement best;
    if (Contains(result.dims(), 0) || std::ranges::none_of(inst.operands(), is_cut)) return best;
    std::vector<Cut> cuts(result.rank());
    for (const auto [operand, from, to] : LinksOf(inst, result.dims())) {
      const Placement& source = values[operand->position()][0];
      if (source.cuts(from) == 1 || cuts[to].count > 1 || result.dim(to) % source.cuts(from) != 0)
        continue;
      cuts[to] = {source.cuts(from), source.Positions(from)};
      const std::optional<Placement> both = Combine(cuts, std::ssize(source.devices()));
      both ? void(best = *both) : void(cuts[to] = {});
    }
    return best;
  }

  const Placements& given_;
  int64_t steps_left_ = 1 << 20;  // Calls can double with each level. Past this, arrays are whole.
};

}  // namespace

Placement::Placement(Dims sizes, Dims devices) {
  if (sizes.back() == std::ssize(devices)) return;
  sizes_ = std::move(sizes);
  devices_ = std::move(devices);
}

std::optional<Placement> Placement::Of(const Sharding& sharding, int64_t rank,
                                       int64_t device_count) {
  if (sharding.kind == ShardingKind::kReplicated) return Placement();
  Dims sizes = sharding.tiles.sizes;
  if (!sharding.last_tile_dim_replicate) sizes.push_back(1);
  if (sharding.mesh || std::ssize(sizes) != rank + 1 || sharding.tiles.count() != device_count)
    return std::nullopt;
  sizes.insert(sizes.end() - 1, 1);
  const Dims devices = sharding.tiles.Ids();
  if (!std::ranges::is_permutation(devices, Iota(device_count))) return std::nullopt;
  return Placement(sizes, devices);
}

std::vector<Dims> Placement::Groups(int64_t dimension) const {
  const int64_t size = sizes_[dimension], stride = RowMajorStrides(sizes_)[dimension];
  std::vector<Dims> groups(devices_.size() / size);
  for (int64_t i = 0; i < std::ssize(devices_); ++i)
    groups[i / stride / size * stride + i % stride].push_back(devices_[i]);
  return groups;
}

Dims Placement::Positions(int64_t dimension) const {
  const int64_t stride = RowMajorStrides(sizes_)[dimension];
  Dims positions(devices_.size());
  for (int64_t i = 0; i < std::ssize(devices_); ++i)
    positions[devices_[i]] = i / stride % sizes_[dimension];
  return positions;
}

bool Placement::Divides(const Shape& array) const {
  return std::ranges::all_of(Iota(array.rank()),
                             [&](int64_t d) { return array.dim(d) % cuts(d) == 0; });
}

Shape Placement::BlockOf(const Shape& array) const {
  if (is_whole()) return array;
  Dims sizes = array.dims();
  for (int64_t d = 0; d < array.rank(); ++d) sizes[d] /= cuts(d);
  Shape block(array.type(), sizes);
  if (array.layout() != nullptr) block.set_layout(std::make_shared<Layout>(*array.layout()));
  return block;
}

std::vector<Placement> PropagatePlacements(const Computation& computation, const Placements& given,
                                           const Operands& values) {
  const std::vector<Propagation::Value> all = Propagation(given).Run(computation, {});
  std::vector<Placement> placements;
  for (const Instruction* value : values)
    placements.push_back(value->shape().is_array() ? all[value->position()][0] : Placement());
  return placements;
}

}  // namespace hlocc
