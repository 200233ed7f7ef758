#include "lib/stablehlo/sharding.h"

#include <ranges>

#include "lib/ir/collective_call.h"
#include "lib/stablehlo/ops.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

// For a collective among the devices of each group, which are numbered as the whole module's.
std::vector<Attribute> Among(std::vector<Dims> groups) {
  return {attr::kChannelId(1), attr::kUseGlobalDeviceIds(true),
          attr::kReplicaGroups(DeviceGroups{std::move(groups)})};
}

// Shardy's or StableHLO's, which `user` has or names.
class DeviceMesh {
 public:
  DeviceMesh(const Site& site, const Attr& user) : site_(site) {
    const Attr* mesh = &site.Part(user, "mesh");
    if (mesh->kind == Attr::kString) {
      const std::string_view name = mesh->text;
      const Op* op = site.importer().FindSymbol(name);
      mesh = op != nullptr ? Find(op->attributes, "mesh") : nullptr;
      if (mesh == nullptr) site.Fail("names '@{}', which is not a mesh of this module", name);
    }
    for (const auto& [name, axis] : site.Part(*mesh, "axes").items) {
      const int64_t size = site.IntOf(name.empty() ? site.Part(*axis, "size") : *axis);
      if (size < 1 || size > kMaxDevices / Product(sizes_))
        site.Fail("has a mesh that is empty or has more than {} devices", kMaxDevices);
      names_.push_back(name.empty() ? site.Part(*axis, "name").text : name);
      sizes_.push_back(size);
    }
    const Attr* listed = Find(mesh->items, "device_ids");
    if (listed != nullptr && (listed->kind == Attr::kDense || !listed->items.empty()))
      ids_ = site.IntsOf(*listed);
  }

  int64_t count() const { return Product(sizes_); }
  // A mesh without axes that lists a device stands for that one alone.
  std::optional<int64_t> only_device() const {
    return sizes_.empty() && ids_.size() == 1 ? std::optional(ids_[0]) : std::nullopt;
  }

  // The devices, in a grid that has a dimension for each list of axes and a last one for the rest.
  std::pair<Dims, Dims> Arrange(const std::vector<std::vector<std::string_view>>& lists) const {
    Dims order, sizes;
    for (const std::vector<std::string_view>& names : lists) {
      int64_t& size = sizes.emplace_back(1);
      for (std::string_view name : names) {
        const int64_t axis = IndexOf(names_, name);
        if (axis < 0 || Contains(order, axis)) site_.Fail("cannot cut along the axis '{}'", name);
        order.push_back(axis);
        size *= sizes_[axis];
      }
    }
    sizes.push_back(count() / Product(sizes));
    const Dims ids = ids_.empty() ? Iota(count()) : ids_;
    Dims sorted = ids;
    std::ranges::sort(sorted);
    if (sorted != Iota(count()))
      site_.Fail("has a mesh that does not list each of its devices once");
    const DeviceGrid grid{.sizes = sizes,
                          .iota_sizes = sizes_,
                          .iota_order = Concat(order, OtherDims(std::ssize(sizes_), order))};
    return {sizes, Pick(ids, grid.Ids())};
  }

 private:
  const Site& site_;
  std::vector<std::string_view> names_;
  Dims sizes_;
  Dims ids_;
};

// This device's position along a dimension of the grid, as an s64.
Expr PositionAlong(Site& site, const Placement& placement, int64_t dimension) {
  if (placement.cuts(dimension) == 1)
    return site.Formula(site.Constant(Literal(Shape(ElementType::kS64))));
  const Dims positions = placement.Positions(dimension);
  Literal table(Shape(ElementType::kS64, {std::ssize(positions)}));
  for (int64_t i = 0; i < std::ssize(positions); ++i) table.SetInt(i, positions[i]);
  return site.Formula(site.Constant(table)).At(site.Formula(site.Emit(kPartitionId, {})));
}

// What the op says of an array only decides where the program's results are left.
void Suggest(Site& site, const Instruction* x, const Attr& sharding) {
  if (Placements* suggested = site.importer().suggested; suggested && x->shape().is_array())
    (*suggested)[x] = ReadPlacement(site, sharding, x->rank());
}

Operands Constraint(Site& site) {
  const Attr* sharding = site.Find("sharding");
  if (sharding != nullptr && site.operands.size() == 1 && !site.importer().is_in_manual)
    Suggest(site, site.operands[0], *sharding);
  return site.operands;
}

Operands ManualComputation(Site& site) {
  Importer& importer = site.importer();
  const auto each = [&](Operands values, std::string_view name, auto step) {
    const Fields& shardings = site.Get(name).items;
    if (shardings.size() != values.size())
      site.Fail("has {} {} for {} values", shardings.size(), name, values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]->shape().is_array()) continue;
      values[i] = step(
          site, values[i],
          ReadPlacement(site, *shardings[i].value, values[i]->rank(), &site.Get("manual_axes")));
    }
    return values;
  };
  importer.module().header.has_whole_arrays = true;
  const Operands blocks = each(site.operands, "in_shardings", SliceBlock);
  const bool was_in_manual = std::exchange(importer.is_in_manual, true);
  const Operands results =
      each(importer.Inline(site.op(), site.RegionAt(0), blocks), "out_shardings", JoinBlocks);
  importer.is_in_manual = was_in_manual;
  for (size_t i = 0; i < results.size() && !was_in_manual; ++i)
    Suggest(site, results[i], *site.Get("out_shardings").items[i].value);
  return results;
}

std::optional<int64_t> OwnDevice(const Site& site) {
  const Attr* shardings = site.Find("sdy.sharding");
  const int64_t count = site.importer().module().header.num_partitions;
  if (!site.importer().has_manual || count == 1 || shardings == nullptr || shardings->items.empty())
    return std::nullopt;
  const std::optional<int64_t> device = DeviceMesh(site, *shardings->items[0].value).only_device();
  if (device && (*device < 0 || *device >= count || count > kMaxDevices))
    site.Fail("is for device {}, but the module has {}", *device, count);
  return device;
}

Instruction* FromDevice(Site& site, Instruction* x, int64_t device) {
  const Dims all =
      Concat({device}, OtherDims(site.importer().module().header.num_partitions, {device}));
  return site.Emit(kCollectiveBroadcast, {x},
                   {attr::kChannelId(1), attr::kReplicaGroups(DeviceGroups{std::vector{all}})});
}

// `shape`, with what `leaf` makes of each leaf of `value`, which may be null.
Instruction* MapLeaves(Site& site, const Shape& shape, Instruction* value,
                       absl::FunctionRef<Instruction*(const Shape&, Instruction*)> leaf) {
  if (!shape.is_tuple()) return leaf(shape, value);
  Operands elements = value != nullptr ? site.Elements(value) : Operands(shape.elements().size());
  for (int64_t i = 0; i < std::ssize(elements); ++i)
    elements[i] = MapLeaves(site, shape.element(i), elements[i], leaf);
  return site.Tuple(std::move(elements));
}

constexpr OpRule kRules[] = {
    {"sdy.manual_computation", ManualComputation},
    {"sdy.reshard", Constraint},
    {"sdy.sharding_constraint", Constraint},
};

}  // namespace

Placement ReadPlacement(const Site& site, const Attr& sharding, int64_t rank,
                        const Attr* only_axes) {
  const DeviceMesh mesh(site, sharding);
  if (mesh.count() == 1) return {};
  const ModuleHeader& header = site.importer().module().header;
  if (header.num_partitions != mesh.count() || header.replica_count != 1) {
    site.Fail("has a mesh of {} devices, which must be the module's {} partition(s) of one replica",
              mesh.count(), header.num_partitions);
  }
  std::vector<std::vector<std::string_view>> lists;
  const auto add_list = [&](const Attr* axes) {
    if (axes != nullptr && axes->kind != Attr::kList)
      site.Unsupported("is not supported with {}", axes->text);
    std::vector<std::string_view>& names = lists.emplace_back();
    for (const Field& axis : axes != nullptr ? axes->items : Fields()) {
      const auto is_it = [&](const Field& other) { return other.value->text == axis.value->text; };
      if (only_axes == nullptr || std::ranges::any_of(only_axes->items, is_it))
        names.push_back(axis.value->text);
    }
  };
  const Fields& dimensions = site.Part(sharding, "dimensions").items;
  if (std::ssize(dimensions) != rank)
    site.Fail("has a sharding of {} dimensions for an array of {}", dimensions.size(), rank);
  for (const Field& dimension : dimensions) add_list(dimension.value);
  add_list(Find(sharding.items, "unreduced"));
  const auto [sizes, devices] = mesh.Arrange(lists);
  return {sizes, devices};
}

std::vector<Dims> GroupsAlongAxes(const Site& site, const Attr& groups) {
  std::vector<std::string_view> names;
  for (const Field& axis : site.Part(groups, "axes").items) {
    if (Find(axis.value->items, "sub_axis_info") != nullptr)
      site.Unsupported("is not supported along a part of an axis");
    names.push_back(site.Part(*axis.value, "name").text);
  }
  const auto [sizes, devices] = DeviceMesh(site, groups).Arrange({names});
  std::vector<Dims> lists(sizes[1]);
  for (size_t i = 0; i < devices.size(); ++i) lists[i % lists.size()].push_back(devices[i]);
  return lists;
}

Instruction* Gather(Site& site, Instruction* x, int64_t dimension, std::vector<Dims> groups) {
  Dims sizes = x->dims();
  if (__builtin_mul_overflow(sizes[dimension], groups[0].size(), &sizes[dimension]))
    site.Fail("gives too large an array");
  std::vector<Attribute> attributes = Among(std::move(groups));
  attributes.push_back(attr::kDimensions({dimension}));
  return site.Emit(kAllGather, {x}, std::move(attributes), Shape(x->type(), sizes));
}

Instruction* SliceBlock(Site& site, Instruction* whole, const Placement& placement) {
  if (placement.is_whole()) return whole;
  if (const auto found = site.importer().joins.find(whole);
      found != site.importer().joins.end() && found->second.placement == placement) {
    return found->second.block;
  }
  for (int64_t d = 0; d < whole->rank(); ++d) {
    if (whole->dims()[d] % placement.cuts(d) != 0)
      site.Fail("cannot cut dimension {} of {} into {} blocks", d, whole->shape(),
                placement.cuts(d));
  }
  Instruction* x = whole;
  if (const Dims sizes = placement.BlockOf(whole->shape()).dims(); sizes != whole->dims()) {
    Operands operands = {whole};
    for (int64_t d = 0; d < whole->rank(); ++d)
      operands.push_back(PositionAlong(site, placement, d) * sizes[d]);
    x = site.Emit(kDynamicSlice, operands, {attr::kDynamicSliceSizes(sizes)});
  }
  // Where the value is the sum of the devices' parts, the first of them gets it all.
  if (placement.terms() == 1) return x;
  return (PositionAlong(site, placement, x->rank()) < 1).Select(x, site.Zeros(x->shape()));
}

Instruction* JoinBlocks(Site& site, Instruction* block, const Placement& placement) {
  if (placement.is_whole()) return block;
  auto& joins = site.importer().joins;
  Instruction* x = block;
  if (placement.terms() > 1) {
    std::vector<Attribute> attributes = Among(placement.Groups(x->rank()));
    attributes.push_back(attr::kToApply(site.builder().Reducer(kAdd, x->type())));
    joins[x = site.Emit(kAllReduce, {x}, std::move(attributes))];
  }
  for (int64_t d = 0; d < x->rank(); ++d) {
    if (placement.cuts(d) > 1) joins[x = Gather(site, x, d, placement.Groups(d))];
  }
  joins[x] = {block, placement};
  return x;
}

// Dead code elimination keeps every collective, so these go here.
void RemoveUnusedJoins(Importer& importer) {
  if (importer.joins.empty()) return;
  for (Computation* computation : importer.module().Computations()) {
    absl::flat_hash_set<const Instruction*> used = {computation->root()};
    std::vector<Instruction*> kept;
    for (Instruction* inst : computation->instructions() | std::views::reverse) {
      if (importer.joins.contains(inst) && !used.contains(inst)) continue;
      used.insert(inst->operands().begin(), inst->operands().end());
      kept.push_back(inst);
    }
    std::ranges::reverse(kept);
    computation->SetInstructions(std::move(kept));
  }
  importer.joins.clear();
}

Instruction* EmitOnItsDevice(Site& site, const Shape& shape,
                             absl::FunctionRef<Instruction*(const Operands&)> emit) {
  const std::optional<int64_t> device = OwnDevice(site);
  if (!device) return emit(site.operands);
  Importer& importer = site.importer();
  Instruction* operands = site.Tuple(site.operands);
  // A site's builder is for one computation.
  const auto branch = [&](absl::FunctionRef<Instruction*(Site&, Instruction*)> body) {
    return importer.Define("branch", site.op().location, [&] {
      Site inner(importer, site.op(), {});
      return body(inner, inner.Parameter(0, operands->shape()));
    });
  };
  Computation* runs =
      branch([&](Site& inner, Instruction* all) { return emit(inner.Elements(all)); });
  Computation* waits = branch([&](Site& inner, Instruction*) {
    return MapLeaves(inner, shape, nullptr, [&](const Shape& leaf, Instruction*) {
      return leaf.is_array() ? inner.Zeros(leaf) : inner.Emit(kAfterAll, {});
    });
  });
  Instruction* is_own =
      site.builder().Compare(Direction::kEq, site.Emit(kPartitionId, {}),
                             site.Constant(Literal::FromInt(ElementType::kU32, *device)));
  Instruction* own = site.Emit(kConditional, {is_own, operands, operands},
                               {attr::kTrueComputation(runs), attr::kFalseComputation(waits)});
  return MapLeaves(site, shape, own, [&](const Shape& leaf, Instruction* x) {
    return leaf.is_array() ? FromDevice(site, x, *device) : x;
  });
}

Instruction* AgreedOn(Site& site, Instruction* x) {
  const Importer& importer = site.importer();
  const int64_t count = importer.module().header.num_partitions;
  const bool is_shared = importer.has_manual && !importer.is_in_manual && count > 1;
  return is_shared && count <= kMaxDevices ? FromDevice(site, x, 0) : x;
}

bool HasManualComputation(const Op& op) {
  return op.name == "sdy.manual_computation" ||
         std::ranges::any_of(op.regions, [](const Region& region) {
           return std::ranges::any_of(region.ops, HasManualComputation);
         });
}

std::span<const OpRule> ShardingOps() { return kRules; }

}  // namespace hlocc::stablehlo
