// The ops that reach the host or other devices.
#include "lib/ir/collective_call.h"
#include "lib/stablehlo/ops.h"
#include "lib/stablehlo/sharding.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

Operands AllReduce(Site& site) {
  for (size_t i = 0; i < site.operands.size(); ++i) Promote(site, i, 0, 0);
  return site.Results(EmitRenamed(site, "stablehlo.all_reduce", {attr::kToApply(site.Applied(0))}));
}

// The operands' shapes, with one dimension times or over the size of a group.
Shape Scaled(const Site& site, std::string_view dimension, bool grows) {
  std::vector<Shape> shapes = site.AllDeclared();
  const Attr& groups = site.Get("replica_groups");
  const int64_t d = site.Int(dimension);
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!IsSymbolic(shapes[i])) continue;
    Dims sizes = site.Array(i)->dims();
    const int64_t count =
        groups.kind == Attr::kDictionary ? std::ssize(GroupsAlongAxes(site, groups)[0])
        : groups.kind == Attr::kDense && groups.shape->rank() == 2 ? groups.shape->dim(1)
                                                                   : 0;
    if (d < 0 || d >= std::ssize(sizes) || count < 1 || count > kMaxDevices || sizes[d] > INT32_MAX)
      site.Fail("cannot share out dimension {} of {}", d, site.Array(i)->shape());
    sizes[d] = grows ? sizes[d] * count : sizes[d] / count;
    shapes[i] = Shape(site.Array(i)->type(), sizes);
  }
  return OneOrTuple(std::move(shapes));
}

Operands AllGather(Site& site) {
  const Shape shape = Scaled(site, "all_gather_dim", /*grows=*/true);
  return site.Results(EmitRenamed(site, "stablehlo.all_gather", {}, &shape));
}

Operands ReduceScatter(Site& site) {
  Promote(site, 0, 0, 0);
  const Shape shape = Scaled(site, "scatter_dimension", /*grows=*/false);
  return {EmitRenamed(site, "stablehlo.reduce_scatter", {attr::kToApply(site.Applied(0))}, &shape)};
}

// HLO's leaves the pieces where the array was split, so they are moved to where they are joined.
Operands AllToAll(Site& site) {
  const int64_t split = site.Int("split_dimension"), joined = site.Int("concat_dimension");
  const int64_t count = site.Int("split_count");
  Operands arrays = site.operands;
  for (Instruction*& x : arrays) {
    site.operands = {x};
    x = EmitRenamed(site, "stablehlo.all_to_all", {}, &site.Array(0)->shape());
    if (joined < 0 || joined >= x->rank() || count < 1 || count > kMaxDevices ||
        x->dims()[split] % count != 0)
      site.Fail("cannot move {} pieces of {} to dimension {}", count, x->shape(), joined);
    Dims sizes = x->dims();
    sizes[split] /= count;
    Dims pieces = sizes;
    pieces.insert(pieces.begin() + split, count);
    Dims order = OtherDims(x->rank() + 1, {split});
    order.insert(order.begin() + joined, split);
    if (__builtin_mul_overflow(sizes[joined], count, &sizes[joined]))
      site.Fail("gives too large an array");
    x = site.Reshape(site.Emit(kTranspose, {site.Reshape(x, pieces)}, {attr::kDimensions(order)}),
                     sizes);
  }
  return arrays;
}

// Removes the last operand, which is a token.
Instruction* TakeToken(Site& site) {
  if (site.operands.empty()) site.Fail("needs a token");
  Instruction* token = site.operands.back();
  site.operands.pop_back();
  return token;
}

// `(data, token)`, where the op has a result for each array of the data.
Shape DataShape(const Site& site) {
  std::vector<Shape> data = site.AllDeclared();
  if (data.empty()) site.Fail("gives a token");
  data.pop_back();
  return OneOrTuple(std::move(data));
}

Operands DataAndToken(Site& site, Instruction* pair) {
  Operands results = site.Elements(pair);
  if (site.op().result_count == 2) return results;
  Operands data = site.Elements(results[0]);
  data.push_back(results[1]);
  return data;
}

std::string Config(const Site& site, std::string_view name) {
  return std::string(site.Find(name) != nullptr ? site.String(name) : "");
}

Operands Infeed(Site& site) {
  return DataAndToken(
      site, site.Emit(kInfeed, site.operands, {attr::kInfeedConfig(Config(site, "infeed_config"))},
                      Shape::Tuple({DataShape(site), Shape::Token()})));
}

Operands Outfeed(Site& site) {
  Instruction* token = TakeToken(site);
  return {site.Emit(kOutfeed, {site.OneOrTuple(site.operands), token},
                    {attr::kOutfeedConfig(Config(site, "outfeed_config"))})};
}

std::vector<Attribute> TransferAttributes(const Site& site) {
  std::vector<Attribute> attributes = {attr::kChannelId(site.Int("channel_id"))};
  if (site.Int("is_host_transfer", 0) != 0) attributes.push_back(attr::kIsHostTransfer(true));
  const Dims ends =
      site.Find("source_target_pairs") != nullptr ? site.Ints("source_target_pairs") : Dims();
  std::vector<std::string> pairs;
  for (size_t i = 0; i + 1 < ends.size(); i += 2)
    pairs.push_back(Format("{{{},{}}}", ends[i], ends[i + 1]));
  if (!pairs.empty()) {
    attributes.push_back(attr::kFrontendAttributes(
        Format("{{_xla_send_recv_source_target_pairs={{{}}}}}", fmt::join(pairs, ","))));
  }
  return attributes;
}

Operands Send(Site& site) {
  Instruction* token = TakeToken(site);
  Instruction* send =
      site.Emit(kSend, {site.OneOrTuple(site.operands), token}, TransferAttributes(site));
  return {site.Emit(kSendDone, {send}, TransferAttributes(site))};
}

Operands Recv(Site& site) {
  Instruction* recv =
      site.Emit(kRecv, site.operands, TransferAttributes(site), Shape::Tuple({DataShape(site)}));
  return DataAndToken(site, site.Emit(kRecvDone, {recv}, TransferAttributes(site)));
}

// In StableHLO's own tests: a function for each replica and partition, which takes its share of the
// operands. Every device ends with the results of all.
Operands RunParallel(Site& site) {
  Importer& importer = site.importer();
  const Fields& replicas = site.Get("programs").items;
  std::vector<std::string_view> names;
  for (const Field& replica : replicas) {
    if (replica.value->items.size() != replicas[0].value->items.size())
      site.Fail("needs a grid of programs");
    for (const Field& partition : replica.value->items) names.push_back(partition.value->text);
    if (std::ssize(names) > kMaxDevices) site.Fail("has more than {} programs", kMaxDevices);
  }
  if (names.empty()) site.Fail("needs a grid of programs");
  if (site.Find("infeed") != nullptr) site.Unsupported("is not supported with an infeed");
  ModuleHeader& header = importer.module().header;
  header.replica_count = std::ssize(replicas);
  header.num_partitions = std::ssize(names) / header.replica_count;
  header.has_whole_arrays = true;

  const std::vector<Shape> types = site.AllDeclared();
  const Expr device = site.Formula(site.Emit(kReplicaId, {})) * header.num_partitions +
                      site.Formula(site.Emit(kPartitionId, {}));
  Operands operands = {device.As(ElementType::kS32)};
  std::vector<Computation*> branches;
  Dims owners;
  auto next = site.operands.begin();
  for (std::string_view name : names) {
    const int64_t count = std::ssize(site.Callee(name)->Parameters());
    if (count > site.operands.end() - next) site.Fail("has too few operands");
    operands.push_back(site.Tuple(Operands(next, next + count)));
    next += count;
    branches.push_back(importer.Define("device", site.op().location, [&] {
      const Operands own =
          site.Call(name, site.Elements(site.Parameter(0, operands.back()->shape())));
      if (owners.size() + own.size() > types.size()) site.Fail("has too few results");
      Operands all;
      for (const Shape& type : types)
        all.push_back(type.is_token() ? site.Emit(kAfterAll, {}) : site.Zeros(type));
      std::ranges::copy(own, all.begin() + std::ssize(owners));
      owners.insert(owners.end(), own.size(), std::ssize(branches));
      return site.Tuple(std::move(all));
    }));
  }
  Operands results =
      site.Elements(site.Emit(kConditional, operands, {attr::kBranchComputations(branches)}));
  results.resize(owners.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i]->shape().is_array()) continue;
    Instruction* row = site.Reshape(results[i], Concat({1}, results[i]->dims()));
    results[i] = site.Formula(Gather(site, row, 0, {Iota(std::ssize(names))})).At(owners[i]);
  }
  return results;
}

constexpr OpRule kRules[] = {
    {"interpreter.run_parallel", RunParallel},
    {"stablehlo.all_gather", AllGather},
    {"stablehlo.all_reduce", AllReduce},
    {"stablehlo.all_to_all", AllToAll},
    {"stablehlo.infeed", Infeed},
    {"stablehlo.outfeed", Outfeed},
    {"stablehlo.recv", Recv},
    {"stablehlo.reduce_scatter", ReduceScatter},
    {"stablehlo.send", Send},
};

}  // namespace

std::span<const OpRule> DeviceOps() { return kRules; }

}  // namespace hlocc::stablehlo
