// A proto has a field for each attribute of any op, and leaves out those that are 0 or empty. So
// the op table says which to look for, and a table here where each is. The numbers are those of
// XLA's hlo.proto and xla_data.proto.
#include "lib/proto/attributes.h"

#include <absl/strings/escaping.h>

#include "lib/proto/values.h"
#include "lib/text/device_text.h"
#include "lib/text/names.h"
#include "lib/text/sharding_text.h"
#include "lib/text/spellings.h"

namespace hlocc::proto {
namespace {

using enum AttrId;

struct Place {
  AttrId id;
  std::array<int, 3> path;  // The fields that lead to it, ending early at a 0.
  std::optional<Opcode> only_for = {};
  // Of an enum: our word for each of the proto's numbers.
  std::vector<std::string_view> words = {};
};

// The first row that fits counts.
const std::vector<Place>& Places() {
  static const auto* const places = new std::vector<Place>{
      {kParameterNumber, {9}},
      {kLiteral, {8}},
      {kResultAccuracy, {91}},
      {kDirection, {63}},
      {kComparisonType, {72}},
      {kComparisonOrder, {102}},
      {kExponentBits, {18}},
      {kMantissaBits, {19}},
      {kDimensions, {14}},
      {kIotaDimension, {14}},
      {kIndex, {13}},
      {kSlice, {17}},
      {kDynamicSliceSizes, {20}},
      {kPadding, {21, 1}},
      {kOffsetDims, {33, 1}},
      {kCollapsedSliceDims, {33, 2}},
      {kStartIndexMap, {33, 3}},
      {kIndexVectorDim, {33, 4}, Opcode::kGather},
      {kOperandBatchingDims, {33, 5}},
      {kStartIndicesBatchingDims, {33, 6}},
      {kSliceSizes, {34}},
      {kUpdateWindowDims, {48, 1}},
      {kInsertedWindowDims, {48, 2}},
      {kScatterDimsToOperandDims, {48, 3}},
      {kIndexVectorDim, {48, 4}},
      {kInputBatchingDims, {48, 5}},
      {kScatterIndicesBatchingDims, {48, 6}},
      {kIndicesAreSorted, {67}},
      {kUniqueIndices, {69}},
      {kLhsContractingDims, {90, 1, 1}, Opcode::kRaggedDot},
      {kRhsContractingDims, {90, 1, 2}, Opcode::kRaggedDot},
      {kLhsBatchDims, {90, 1, 3}, Opcode::kRaggedDot},
      {kRhsBatchDims, {90, 1, 4}, Opcode::kRaggedDot},
      {kLhsRaggedDims, {90, 2}},
      {kRhsGroupDims, {90, 3}},
      {kLhsContractingDims, {30, 1}},
      {kRhsContractingDims, {30, 2}},
      {kLhsBatchDims, {30, 3}},
      {kRhsBatchDims, {30, 4}},
      {kWindow, {15, 1}},
      {kDimLabels, {16}},
      {kFeatureGroupCount, {50}},
      {kBatchGroupCount, {58}},
      {kOperandPrecision, {51, 1}},
      {kDotAlgorithm,
       {51, 2},
       {},
       {"unset", "dot_any_f8_any_f8_f32", "dot_any_f8_any_f8_f32_fast_accum", "dot_f16_f16_f16",
        "dot_f16_f16_f32", "dot_bf16_bf16_bf16", "dot_bf16_bf16_f32", "dot_bf16_bf16_f32_x3",
        "dot_bf16_bf16_f32_x6", "dot_tf32_tf32_f32", "dot_tf32_tf32_f32_x3", "dot_f32_f32_f32",
        "dot_f64_f64_f64", "dot_bf16_bf16_f32_x9"}},
      {kFftType, {31}, {}, {"FFT", "IFFT", "RFFT", "IRFFT"}},
      {kFftLength, {32}},
      {kLeftSide, {59, 1}},
      {kLower, {59, 2}, Opcode::kTriangularSolve},
      {kLower, {62, 1}, Opcode::kCholesky},
      {kUnitDiagonal, {59, 3}},
      {kTransposeA, {59, 4}, {}, {"", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}},
      {kEpsilon, {24}},
      {kFeatureIndex, {25}},
      {kNumCarries, {95}},
      {kIsReverse, {94}},
      {kIsStable, {60}},
      {kK, {81}},
      {kLargest, {85}},
      {kFusionKind, {11}},
      {kCustomCallTarget, {28}},
      {kOperandLayoutConstraints, {57}},
      {kCustomCallHasSideEffect, {65}},
      {kApiVersion,
       {77},
       {},
       {"API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
        "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"}},
      {kDistribution, {23}, {}, {"", "rng_uniform", "rng_normal"}},
      {kRngAlgorithm, {70}, {}, {"rng_default", "rng_three_fry", "rng_philox"}},
      {kDelta, {66}},
      {kInfeedConfig, {27}},
      {kOutfeedConfig, {22}},
      {kChannelId, {26}},
      {kIsHostTransfer, {47}},
      {kUseGlobalDeviceIds, {71}},
      {kSourceTargetPairs, {52}},
  };
  return *places;
}

enum InstructionField : uint8_t {
  kMetadataField = 7,
  kShardingField = 40,
  kBackendConfigField = 43,
  kOldGroupsField = 49,
  kFrontendAttributesField = 68,
  kListedGroupsField = 87,
  kIotaGroupsField = 92,
  kMeshGroupsField = 93,
  kSparsityField = 98,
  kPayloadField = 99,
};

template <typename T>
std::vector<T> Each(const Message& message, int field, T (*read)(const Message&)) {
  std::vector<T> values;
  for (const Message& child : message.Children(field)) values.push_back(read(child));
  return values;
}

Keyword KeywordAt(const Message& message, int field, const Place& place) {
  const AttrInfo& info = GetAttrInfo(place.id);
  const uint64_t number = place.words.empty() ? 0 : message.Int(field);
  const std::string_view word = place.words.empty()           ? message.Bytes(field)
                                : number < place.words.size() ? place.words[number]
                                                              : "";
  const int64_t index = IndexOf(info.keywords, word);
  if (index < 0) Refuse(UnsupportedErrorAt(message.location(), "unknown value of '{}'", info.name));
  return {static_cast<uint8_t>(index)};
}

ResultAccuracy Accuracy(const Message& message) {
  if (!message.Has(2))
    return {message.Int(1) != 0 ? AccuracyMode::kHighest : AccuracyMode::kDefault};
  const Message limits = message.Child(2);
  const ResultAccuracy::Tolerance tolerance = {limits.Real(1), limits.Real(2),
                                               static_cast<double>(limits.Int(3))};
  for (double limit : {tolerance.atol, tolerance.rtol, tolerance.ulps}) {
    if (!std::isfinite(limit) || limit < 0)
      Refuse(limits.location(), "a tolerance cannot be {}", limit);
  }
  return {.tolerance = tolerance};
}

AttrValue ValueAt(const std::shared_ptr<const SourceFile>& source, const Message& m, int field,
                  const Place& place) {
  switch (GetAttrInfo(place.id).syntax) {
    case AttrSyntax::kInt:
      return m.Has(field) ? Concat({0}, m.Ints(field)).back() : 0;
    case AttrSyntax::kCount:
      return std::max<int64_t>(m.Int(field), 1);
    case AttrSyntax::kBool:
    case AttrSyntax::kTrueBool:
      return m.Int(field) != 0;
    case AttrSyntax::kFloat:
      return m.Real(field);
    case AttrSyntax::kKeyword:
      return KeywordAt(m, field, place);
    case AttrSyntax::kString:
      return m.String(field);
    case AttrSyntax::kIntList:
      return m.Ints(field);
    case AttrSyntax::kIntLists:
      return Each<Dims>(m, field,
                        [](const Message& pair) { return Dims{pair.Int(1), pair.Int(2)}; });
    case AttrSyntax::kSlice:
      return Each<SliceDim>(
          m, field, [](const Message& d) { return SliceDim{d.Int(1), d.Int(2), d.Int(3)}; });
    case AttrSyntax::kPadding:
      return Each<PadDim>(m, field,
                          [](const Message& d) { return PadDim{d.Int(1), d.Int(2), d.Int(3)}; });
    case AttrSyntax::kWindow:
      return Each<WindowDim>(m, field, [](const Message& d) {
        return WindowDim{d.Int(1), d.Int(2), d.Int(3), d.Int(4), d.Int(6), d.Int(5), d.Int(7) != 0};
      });
    case AttrSyntax::kConvLabels: {
      const Message d = m.Child(field);
      return ConvLabels{d.Int(7),  d.Int(8), d.Ints(11), d.Int(3),  d.Int(4),
                        d.Ints(6), d.Int(9), d.Int(10),  d.Ints(12)};
    }
    case AttrSyntax::kPrecisions: {
      std::vector<Precision> precisions;
      for (int64_t number : m.Ints(field)) {
        if (number < 0 || number > static_cast<int>(Precision::kPackedNibble))
          Refuse(m.location(), "unknown precision {}", number);
        precisions.push_back(static_cast<Precision>(number));
      }
      if (std::ranges::count(precisions, Precision::kDefault) == std::ssize(precisions))
        precisions.clear();
      return precisions;
    }
    case AttrSyntax::kAccuracy:
      return Accuracy(m.Child(field));
    case AttrSyntax::kShapeList:
      return Each<Shape>(m, field, ReadShape);
    case AttrSyntax::kLiteral:
      return ReadLiteral(source, m.Child(field));
    default:
      HLOCC_FAIL("no proto has '{}'", GetAttrInfo(place.id).name);
  }
}

// Devices and shardings are written as text and parsed, which checks that they make sense.
template <typename Parse>
auto Parsed(const Message& message, const std::string& text, Parse parse) {
  Lexer lexer(text);
  auto value = parse(lexer);
  if (!lexer.ok()) Refuse(message.location(), "{}", MessageOf(lexer.status()));
  return value;
}

// `<=[2,2]T(1,0)`
std::string IotaText(const Message& message, int sizes, int order) {
  return Format("<=[{}]T({})", fmt::join(message.Ints(sizes), ","),
                fmt::join(message.Ints(order), ","));
}

std::string GroupsText(const Message& inst) {
  const Message list = inst.Child(kListedGroupsField);
  if (inst.Has(kIotaGroupsField) || list.Has(2)) {
    const Message iota = list.Has(2) ? list.Child(2) : inst.Child(kIotaGroupsField);
    return Format("[{},{}]{}", iota.Int(1), iota.Int(2), IotaText(iota, 3, 4));
  }
  if (inst.Has(kMeshGroupsField)) {
    const Message groups = inst.Child(kMeshGroupsField), mesh = groups.Child(1);
    std::vector<std::string> axes, along;
    for (const Message& axis : mesh.Children(1))
      axes.push_back(Format("'axis{}'={}", axes.size(), axis.Int(2)));
    for (const Message& axis : groups.Children(2)) {
      along.push_back(Format("'axis{}'", axis.Int(1)));
      if (axis.Has(2))
        along.back() += Format(":({}){}", axis.Child(2).Int(1), axis.Child(2).Int(2));
    }
    const std::string ids =
        mesh.Has(2)   ? Format(", device_ids=({})", fmt::join(mesh.Ints(2), ","))
        : mesh.Has(3) ? Format(", device_ids=({})", IotaText(mesh.Child(3), 1, 2).substr(2))
                      : "";
    return Format("mesh[{}]{} {{{}}}", fmt::join(axes, ","), ids, fmt::join(along, ","));
  }
  std::vector<std::string> groups;
  for (const Message& group : list.Has(1) ? list.Children(1) : inst.Children(kOldGroupsField))
    groups.push_back(Format("{{{}}}", fmt::join(group.Ints(1), ",")));
  return Format("{{{}}}", fmt::join(groups, ","));
}

std::string ShardingAsText(const Message& sharding) {
  constexpr std::string_view kWords[] = {"replicated", "maximal", "",         "",
                                         "manual",     "unknown", "unreduced"};
  const auto word = [&](uint64_t type) {
    return type < std::size(kWords) ? kWords[type] : "unknown";
  };
  const Dims devices = sharding.Ints(4);
  switch (const int64_t type = sharding.Int(1)) {
    case 1:
      return Format("{{maximal device={}}}", fmt::join(devices, ","));
    case 2:
      return Format("{{{}}}", fmt::join(Each<std::string>(sharding, 5, ShardingAsText), ", "));
    case 3: {
      std::vector<std::string_view> last;
      for (int64_t kind : sharding.Ints(8)) last.push_back(word(kind));
      return Format(
          "{{devices=[{}]{}{}{}}}", fmt::join(sharding.Ints(3), ","),
          devices.empty() ? IotaText(sharding, 9, 10) : Format("{}", fmt::join(devices, ",")),
          sharding.Int(6) != 0 ? " last_tile_dim_replicate" : "",
          last.empty() ? "" : Format(" last_tile_dims={{{}}}", fmt::join(last, ", ")));
    }
    default:
      return Format("{{{}}}", sharding.Has(14) ? "unknown" : word(type));
  }
}

void ReadCommonAttributes(const Message& message, Instruction& inst) {
  const Message m = message.Child(kMetadataField);
  const Provenance provenance{.op_type = m.String(1),
                              .op_name = m.String(2),
                              .file = m.String(3),
                              .line = m.Int(4),
                              .stack_frame = m.Int(15)};
  if (provenance != Provenance()) inst.Set(attr::kMetadata(provenance));
  if (message.Has(kShardingField))
    inst.Set(attr::kSharding(
        Parsed(message, ShardingAsText(message.Child(kShardingField)), ParseSharding)));
  std::vector<std::string> pairs;
  for (const Message& pair : message.Child(kFrontendAttributesField).Children(1))
    pairs.push_back(Format("{}=\"{}\"", HloName(pair.Bytes(1)), absl::CEscape(pair.String(2))));
  std::ranges::sort(pairs);
  if (!pairs.empty()) inst.Set(attr::kFrontendAttributes(Format("{{{}}}", fmt::join(pairs, ","))));
}

void SetCallees(const Message& message, std::span<Computation* const> callees, Instruction& inst) {
  std::vector<AttrId> roles;
  for (const AttrSpec& spec : GetOpInfo(inst.opcode()).attributes) {
    if (spec.required && GetAttrInfo(spec.id).syntax == AttrSyntax::kComputation)
      roles.push_back(spec.id);
  }
  const bool is_conditional = inst.Is(Opcode::kConditional);
  if (inst.Is(Opcode::kWhile)) roles = {kBody, kCondition};
  if (is_conditional && inst.operand_count() > 0 && inst.operand(0)->type() == ElementType::kPred) {
    roles = {kTrueComputation, kFalseComputation};
  } else if (is_conditional || inst.Is(Opcode::kCustomCall)) {
    if (!callees.empty())
      inst.Set({is_conditional ? kBranchComputations : kCalledComputations,
                std::vector(callees.begin(), callees.end())});
    return;
  }
  if (callees.size() < roles.size())
    Refuse(message.location(), "{} needs {} computation(s), but has {}", inst.opcode(),
           roles.size(), callees.size());
  for (size_t i = 0; i < roles.size(); ++i) inst.Set({roles[i], callees[i]});
}

}  // namespace

void ReadAttributes(const std::shared_ptr<const SourceFile>& source, const Message& message,
                    std::span<const std::string_view> payloads,
                    std::span<Computation* const> callees, Instruction& inst) {
  ReadCommonAttributes(message, inst);
  SetCallees(message, callees, inst);
  // A large config is kept once for the module.
  const Message payload = message.Child(kPayloadField);
  if (payload.Has(2) && static_cast<uint64_t>(payload.Int(2)) >= payloads.size())
    Refuse(message.location(), "this instruction's backend_config is not in the module");
  const std::string_view config = payload.Has(2)   ? payloads[payload.Int(2)]
                                  : payload.Has(1) ? payload.Bytes(1)
                                                   : message.Bytes(kBackendConfigField);
  if (!config.empty()) inst.Set(attr::kBackendConfig(std::string(config)));
  if (!message.Bytes(kSparsityField).empty())
    Refuse(UnsupportedErrorAt(message.location(), "{} is not supported with sparse operands",
                              inst.opcode()));

  for (const AttrSpec& spec : GetOpInfo(inst.opcode()).attributes) {
    if (spec.id == kDomain) inst.Set(attr::kDomain("{}"));
    if (spec.id == kReplicaGroups)
      inst.Set(attr::kReplicaGroups(Parsed(message, GroupsText(message), ParseDeviceGroups)));
    const auto place = std::ranges::find_if(Places(), [&](const Place& row) {
      return row.id == spec.id && row.only_for.value_or(inst.opcode()) == inst.opcode();
    });
    if (place == Places().end()) continue;
    std::optional<Message> inner;
    const int* field = place->path.data();
    for (; field != &place->path.back() && field[1] != 0; ++field)
      inner = (inner ? *inner : message).Child(*field);
    const Message& holder = inner ? *inner : message;
    if (!spec.required && !holder.Has(*field) && spec.id != kLargest) continue;
    AttrValue value = ValueAt(source, holder, *field, *place);
    if (spec.required || value != AbsentValue(spec.id)) inst.Set({spec.id, std::move(value)});
  }
  if (inst.operand_count() > 0) NormalizeOrder(inst);
}

}  // namespace hlocc::proto
