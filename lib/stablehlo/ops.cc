#include "lib/stablehlo/ops.h"

#include <absl/strings/ascii.h>

#include "lib/stablehlo/sharding.h"
#include "lib/support/diagnostic.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

struct Renaming {
  std::string_view from;
  AttrId to;
  bool may_be_absent = false;  // Text leaves out the fields of a struct that are empty or 0.
};

struct RenamedOp {
  std::string name;
  Opcode opcode;
  std::vector<Renaming> attributes;
};

// An attribute that HLO does not require may always be absent.
std::vector<RenamedOp> RenamedOps() {
  const std::vector<Renaming> batch_norm = {{"epsilon", attr::kEpsilon},
                                            {"feature_index", attr::kFeatureIndex}};
  const std::vector<Renaming> dot = {{"lhs_batching_dimensions", attr::kLhsBatchDims},
                                     {"lhs_contracting_dimensions", attr::kLhsContractingDims},
                                     {"rhs_batching_dimensions", attr::kRhsBatchDims},
                                     {"rhs_contracting_dimensions", attr::kRhsContractingDims},
                                     {"precision_config", attr::kOperandPrecision}};
  std::vector<Renaming> ragged_dot = dot;
  ragged_dot.push_back({"lhs_ragged_dimensions", attr::kLhsRaggedDims});
  ragged_dot.push_back({"rhs_group_dimensions", attr::kRhsGroupDims});
  const Renaming channel = {"channel_id", attr::kChannelId};
  const Renaming groups = {"replica_groups", attr::kReplicaGroups};
  const Renaming global = {"use_global_device_ids", attr::kUseGlobalDeviceIds};
  const Renaming accuracy = {"result_accuracy", attr::kResultAccuracy};
  std::vector<RenamedOp> ops = {
      {"stablehlo.after_all", kAfterAll},
      {"stablehlo.all_gather",
       kAllGather,
       {{"all_gather_dim", attr::kDimensions}, channel, groups, global}},
      {"stablehlo.all_reduce", kAllReduce, {channel, groups, global}},
      {"stablehlo.all_to_all",
       kAllToAll,
       {{"split_dimension", attr::kDimensions}, channel, groups}},
      {"stablehlo.batch_norm_grad", kBatchNormGrad, batch_norm},
      {"stablehlo.batch_norm_inference", kBatchNormInference, batch_norm},
      {"stablehlo.batch_norm_training", kBatchNormTraining, batch_norm},
      {"stablehlo.cholesky", kCholesky, {{"lower", attr::kLower}}},
      {"stablehlo.collective_broadcast",
       kCollectiveBroadcast,
       {channel, groups, {"has_dynamic_root", attr::kHasDynamicRoot}}},
      {"stablehlo.collective_permute",
       kCollectivePermute,
       {channel, {"source_target_pairs", attr::kSourceTargetPairs}}},
      {"stablehlo.compare", kCompare, {{"comparison_direction", attr::kDirection}}},
      {"stablehlo.concatenate", kConcatenate, {{"dimension", attr::kDimensions}}},
      {"stablehlo.convolution",
       kConvolution,
       {{"feature_group_count", attr::kFeatureGroupCount},
        {"batch_group_count", attr::kBatchGroupCount},
        dot.back()}},
      {"stablehlo.create_token", kAfterAll},
      {"stablehlo.dot_general", kDot, dot},
      {"stablehlo.dynamic_slice", kDynamicSlice, {{"slice_sizes", attr::kDynamicSliceSizes}}},
      {"stablehlo.dynamic_update_slice", kDynamicUpdateSlice},
      {"stablehlo.fft", kFft, {{"fft_type", attr::kFftType}, {"fft_length", attr::kFftLength}}},
      {"stablehlo.gather",
       kGather,
       {{"offset_dims", attr::kOffsetDims, true},
        {"collapsed_slice_dims", attr::kCollapsedSliceDims, true},
        {"start_index_map", attr::kStartIndexMap, true},
        {"operand_batching_dims", attr::kOperandBatchingDims},
        {"start_indices_batching_dims", attr::kStartIndicesBatchingDims},
        {"index_vector_dim", attr::kIndexVectorDim, true},
        {"slice_sizes", attr::kSliceSizes},
        {"indices_are_sorted", attr::kIndicesAreSorted}}},
      {"stablehlo.get_dimension_size", kGetDimensionSize, {{"dimension", attr::kDimensions}}},
      {"stablehlo.get_tuple_element", kGetTupleElement, {{"index", attr::kIndex}}},
      {"stablehlo.fma", kMultiplyAdd},
      {"stablehlo.iota", kIota, {{"iota_dimension", attr::kIotaDimension}}},
      {"stablehlo.map", kMap, {{"dimensions", attr::kDimensions}}},
      {"stablehlo.partition_id", kPartitionId},
      {"stablehlo.reduce", kReduce, {{"dimensions", attr::kDimensions}}},
      {"stablehlo.reduce_precision",
       kReducePrecision,
       {{"exponent_bits", attr::kExponentBits}, {"mantissa_bits", attr::kMantissaBits}}},
      {"stablehlo.reduce_scatter",
       kReduceScatter,
       {{"scatter_dimension", attr::kDimensions}, channel, groups, global}},
      {"stablehlo.replica_id", kReplicaId},
      {"stablehlo.reshape", kReshape},
      {"stablehlo.reverse", kReverse, {{"dimensions", attr::kDimensions}}},
      {"stablehlo.rng", kRng, {{"rng_distribution", attr::kDistribution}}},
      {"stablehlo.rng_bit_generator", kRngBitGenerator, {{"rng_algorithm", attr::kRngAlgorithm}}},
      {"stablehlo.scatter",
       kScatter,
       {{"update_window_dims", attr::kUpdateWindowDims, true},
        {"inserted_window_dims", attr::kInsertedWindowDims, true},
        {"scatter_dims_to_operand_dims", attr::kScatterDimsToOperandDims, true},
        {"input_batching_dims", attr::kInputBatchingDims},
        {"scatter_indices_batching_dims", attr::kScatterIndicesBatchingDims},
        {"index_vector_dim", attr::kIndexVectorDim, true},
        {"indices_are_sorted", attr::kIndicesAreSorted},
        {"unique_indices", attr::kUniqueIndices}}},
      {"stablehlo.set_dimension_size", kSetDimensionSize, {{"dimension", attr::kDimensions}}},
      {"stablehlo.transpose", kTranspose, {{"permutation", attr::kDimensions}}},
      {"stablehlo.triangular_solve",
       kTriangularSolve,
       {{"left_side", attr::kLeftSide},
        {"lower", attr::kLower},
        {"unit_diagonal", attr::kUnitDiagonal},
        {"transpose_a", attr::kTransposeA}}},
      {"stablehlo.tuple", kTuple},
      {"chlo.ragged_dot", kRaggedDot, ragged_dot},
      {"chlo.tan", kTan},
      {"chlo.top_k", kTopk, {{"k", attr::kK}}},
  };
  // The other elementwise ops are spelt as in HLO.
  constexpr Opcode kOnlyInChlo[] = {kAcos, kAcosh, kAsin,  kAsinh, kAtanh,
                                    kCosh, kErf,   kMulhi, kSinh};
  for (const OpInfo& op : AllOps()) {
    const bool is_listed = op.opcode == kCompare || op.opcode == kReducePrecision;
    const bool is_only_in_hlo = HasTrait(op.opcode, kExtension) || op.opcode == kStochasticConvert;
    if (!HasTrait(op.opcode, kElementwise) || is_listed || is_only_in_hlo) continue;
    RenamedOp& row = ops.emplace_back(
        RenamedOp{Format("{}.{}", Contains(kOnlyInChlo, op.opcode) ? "chlo" : "stablehlo", op.name),
                  op.opcode});
    std::ranges::replace(row.name, '-', '_');
    if (!op.attributes.empty()) row.attributes = {accuracy};
  }
  return ops;
}

Operands ImportRenamed(Site& site);

struct Rule {
  ImportFunction import = ImportRenamed;
  const RenamedOp* renamed = nullptr;
};

const StringViewMap<Rule>& Rules() {
  static const auto* const renamed = new std::vector<RenamedOp>(RenamedOps());
  static const auto* const rules = [] {
    auto* all = new StringViewMap<Rule>;
    for (const RenamedOp& op : *renamed) (*all)[op.name].renamed = &op;
    for (const auto family :
         {ArrayOps, ControlFlowOps, CustomCallOps, DeviceOps, ShardingOps, ChloOps, CheckOps}) {
      for (const OpRule& rule : family()) (*all)[rule.name].import = rule.import;
    }
    return all;
  }();
  return *rules;
}

Operands ImportRenamed(Site& site) { return site.Results(EmitRenamed(site, site.op().name)); }

// Groups of different sizes are filled up with -1.
std::vector<Dims> Rows(const Site& site, const Attr& table) {
  const Dims numbers = site.IntsOf(table);
  if (numbers.empty()) return {};
  if (table.kind != Attr::kDense || table.shape->rank() != 2)
    site.Fail("needs its devices as a table");
  std::vector<Dims> rows(table.shape->dim(0));
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] < -1) site.Fail("names the device {}", numbers[i]);
    if (numbers[i] >= 0) rows[i / table.shape->dim(1)].push_back(numbers[i]);
  }
  return rows;
}

uint8_t WordIndex(const Site& site, std::span<const std::string_view> ours, std::string_view word) {
  const std::string upper = absl::AsciiStrToUpper(std::string(word));
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string our = absl::AsciiStrToUpper(std::string(ours[i]));
    if (our == upper || our == "RNG_" + upper) return static_cast<uint8_t>(i);
  }
  site.Unsupported("has the unknown word '{}' in an attribute", word);
}

ResultAccuracy Accuracy(const Site& site, const Attr& value) {
  const auto number = [&](std::string_view name) {
    const Attr* part = Find(value.items, name);
    if (part == nullptr) return 0.0;
    const double real =
        name == "ulps" ? static_cast<double>(site.IntOf(*part)) : site.RealOf(*part);
    if (!std::isfinite(real) || real < 0) site.Fail("cannot have {} = {}", name, real);
    return real;
  };
  const std::string_view mode = site.Part(value, "mode").text;
  if (mode == "TOLERANCE") return {.tolerance = {{number("atol"), number("rtol"), number("ulps")}}};
  return {static_cast<AccuracyMode>(WordIndex(site, Keywords<AccuracyMode>::kSpellings, mode))};
}

AttrValue Converted(const Site& site, const Attr& value, AttrId id) {
  switch (GetAttrInfo(id).syntax) {
    case AttrSyntax::kInt:
    case AttrSyntax::kCount:
      return site.IntOf(value);
    case AttrSyntax::kBool:
      return site.IntOf(value) != 0;
    case AttrSyntax::kFloat:
      return site.RealOf(value);
    case AttrSyntax::kIntList:
      return site.IntsOf(value);
    case AttrSyntax::kIntLists:
      return Rows(site, value);
    case AttrSyntax::kDeviceGroups:
      return Shared<DeviceGroups>(ReadGroups(site, value));
    case AttrSyntax::kKeyword:
      return KeywordAttribute(site, id, value.text).value;
    case AttrSyntax::kAccuracy:
      return Accuracy(site, value);
    case AttrSyntax::kPrecisions: {
      std::vector<Precision> precisions;
      for (const Field& word : value.items) {
        precisions.push_back(static_cast<Precision>(
            WordIndex(site, Keywords<Precision>::kSpellings, word.value->text)));
      }
      if (std::ranges::count(precisions, Precision::kDefault) == std::ssize(precisions))
        precisions.clear();
      return precisions;
    }
    default:
      HLOCC_FAIL("no op has '{}'", GetAttrInfo(id).name);
  }
}

}  // namespace

DeviceGroups ReadGroups(const Site& site, const Attr& groups) {
  return {groups.kind == Attr::kDictionary ? GroupsAlongAxes(site, groups) : Rows(site, groups)};
}

Attribute KeywordAttribute(const Site& site, AttrId id, std::string_view word) {
  return {id, Keyword{WordIndex(site, GetAttrInfo(id).keywords, word)}};
}

Instruction* EmitRenamed(Site& site, std::string_view name, std::vector<Attribute> attributes,
                         const Shape* shape) {
  const RenamedOp& op = *Rules().at(name).renamed;
  const std::vector<AttrSpec>& specs = GetOpInfo(op.opcode).attributes;
  for (const auto& [from, to, may_be_absent] : op.attributes) {
    if (std::ranges::find(attributes, to, &Attribute::id) != attributes.end()) continue;
    const bool is_required = std::ranges::find(specs, to, &AttrSpec::id)->required;
    const Attr* given = is_required && !may_be_absent ? &site.Get(from) : site.Find(from);
    if (given == nullptr && !is_required) continue;
    AttrValue value = given != nullptr ? Converted(site, *given, to) : AbsentValue(to);
    if (is_required || value != AbsentValue(to)) attributes.emplace_back(to, std::move(value));
  }
  if (shape == nullptr && site.op().result_count == 1 &&
      (site.Declared().is_array() || !IsSymbolic(site.Declared()))) {
    shape = &site.Declared();
  }
  if (shape != nullptr) return site.Emit(op.opcode, site.operands, std::move(attributes), *shape);
  return site.Emit(op.opcode, site.operands, std::move(attributes),
                   HasTrait(op.opcode, kNeedsShape) ? OneOrTuple(site.AllDeclared()) : Shape());
}

void Promote(Site& site, size_t operand, size_t region_index, size_t argument) {
  const Region& region = site.RegionAt(region_index);
  if (argument >= region.arguments.size()) site.Fail("has a region with too few arguments");
  const Shape& type =
      site.importer().program().TypeOf(region.first_value + static_cast<Value>(argument));
  Instruction* x = site.Array(operand);
  if (GetTypeInfo(type.type()).kind == GetTypeInfo(x->type()).kind ||
      (IsInteger(type.type()) && IsInteger(x->type()))) {
    if (BitWidth(type.type()) >= BitWidth(x->type()))
      site.operands[operand] = site.Convert(x, type.type());
  }
}

ImportFunction FindRule(std::string_view name) {
  const auto found = Rules().find(name);
  return found == Rules().end() ? nullptr : found->second.import;
}

Operands ImportOp(Site& site) {
  const std::string_view name = site.op().name;
  if (const auto import = FindRule(name)) return import(site);
  std::vector<std::string_view> names;
  for (const auto& rule : Rules()) names.push_back(rule.first);
  std::ranges::sort(names);
  const std::string nearest = name.starts_with("vhlo.") ? "" : DidYouMean(name, names);
  Refuse(UnsupportedErrorAt(site.op().location,
                            "unknown op '{}'{}\nIf it is newer than hlocc, to_hlo.py converts the "
                            "module with your jaxlib.",
                            name, nearest));
}

}  // namespace hlocc::stablehlo
