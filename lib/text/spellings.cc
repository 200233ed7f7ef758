#include "lib/text/spellings.h"

#include <map>

#include "lib/ir/shape_inference.h"
#include "lib/support/diagnostic.h"
#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

constexpr std::pair<std::string_view, OpSpelling> kOtherOpcodes[] = {
    {"equal-to", {Opcode::kCompare, Direction::kEq}},
    {"not-equal-to", {Opcode::kCompare, Direction::kNe}},
    {"less-than", {Opcode::kCompare, Direction::kLt}},
    {"less-than-or-equal-to", {Opcode::kCompare, Direction::kLe}},
    {"greater-than", {Opcode::kCompare, Direction::kGt}},
    {"greater-than-or-equal-to", {Opcode::kCompare, Direction::kGe}},
    {"cross-replica-sum", {Opcode::kAllReduce}},
    {"generate-token", {Opcode::kAfterAll}},
    {"tuple-select", {.opcode = Opcode::kSelect, .is_tuple_select = true}},
    {"fma", {Opcode::kMultiplyAdd}},
    {"exp2", {.opcode = Opcode::kExponential, .is_base_two = true}},
    {"log2", {.opcode = Opcode::kLog, .is_base_two = true}}};

// XLA's opcodes that hlocc lacks, with what to write instead.
constexpr std::pair<std::string_view, std::string_view> kUnsupportedOpcodes[] = {
    {"dot-general", "scaled-dot, or scale and densify the operands before a dot"},
    {"shuffle", "slice and concatenate, or gather"},
    {"collective-reduce", "all-reduce"}};

constexpr std::pair<std::string_view, Opcode> kAsyncSuffixes[] = {{"-start", Opcode::kAsyncStart},
                                                                  {"-update", Opcode::kAsyncUpdate},
                                                                  {"-done", Opcode::kAsyncDone}};

constexpr std::pair<std::string_view, std::string_view> kOldAttributes[] = {
    {"output_window_dims", "offset_dims"},
    {"elided_window_dims", "collapsed_slice_dims"},
    {"gather_dims_to_operand_dims", "start_index_map"},
    {"window_bounds", "slice_sizes"},
    {"replica_group_ids", "replica_groups"}};

// What StableHLO and NumPy call ops, where spelling alone would not find them.
constexpr std::pair<std::string_view, Opcode> kForeignOpcodes[] = {
    {"dot_general", Opcode::kDot},
    {"matmul", Opcode::kDot},
    {"mul", Opcode::kMultiply},
    {"broadcast_in_dim", Opcode::kBroadcast},
    {"conv", Opcode::kConvolution},
    {"cos", Opcode::kCosine},
    {"sigmoid", Opcode::kLogistic},
    {"expm1", Opcode::kExponentialMinusOne},
    {"log1p", Opcode::kLogPlusOne},
    {"where", Opcode::kSelect},
    {"exp", Opcode::kExponential},
    {"max", Opcode::kMaximum},
    {"optimization_barrier", Opcode::kOptBarrier}};

Instruction* SelectLeaves(Builder& b, Instruction* condition, Instruction* x, Instruction* y) {
  if (!x->shape().is_tuple()) return b.Op(Opcode::kSelect, x->shape(), {condition, x, y});
  Operands elements;
  for (int64_t i = 0; i < std::ssize(x->shape().elements()); ++i) {
    // Builder::Element would look through a `tuple`, whose shape is not yet verified.
    const auto element = [&](Instruction* tuple) {
      return b.Op(Opcode::kGetTupleElement, tuple->shape().element(i), {tuple}, {attr::kIndex(i)});
    };
    Instruction* from_x = element(x);
    elements.push_back(SelectLeaves(b, condition, from_x, element(y)));
  }
  return b.Tuple(std::move(elements));
}

}  // namespace

std::optional<OpSpelling> FindOpSpelling(std::string_view word) {
  if (const std::optional<Opcode> opcode = FindOpcode(word)) return OpSpelling{*opcode};
  for (const auto& [name, spelling] : kOtherOpcodes) {
    if (name == word) return spelling;
  }
  for (const auto& [suffix, step] : kAsyncSuffixes) {
    if (!word.ends_with(suffix)) continue;
    const std::optional<Opcode> wrapped = FindOpcode(word.substr(0, word.size() - suffix.size()));
    if (!wrapped || wrapped == Opcode::kParameter || wrapped == Opcode::kConstant) break;
    return OpSpelling{.opcode = step,
                      .wrapped = step == Opcode::kAsyncStart ? wrapped : std::nullopt};
  }
  return std::nullopt;
}

std::string ExplainUnknownOpcode(std::string_view word) {
  for (const auto& [name, instead] : kUnsupportedOpcodes) {
    if (name == word) return Format("{} is not supported; use {}", name, instead);
  }
  const std::string unknown = Format("unknown opcode '{}'", word);
  word.remove_prefix(word.rfind('.') + 1);  // A dialect, as in `stablehlo.add`.
  for (const auto& [name, opcode] : kForeignOpcodes) {
    if (name == word) word = OpName(opcode);
  }
  std::vector<std::string_view> names;
  for (const OpInfo& op : AllOps()) names.push_back(op.name);
  return unknown + DidYouMean(word, names);
}

std::string_view ModernAttributeName(std::string_view name) {
  for (const auto& [old_name, new_name] : kOldAttributes) {
    if (old_name == name) return new_name;
  }
  return name;
}

DeviceGroups ParseReplicaGroupIds(Lexer& lexer) {
  const Dims ids = ParseIntList(lexer);
  std::map<int64_t, Dims> groups;
  for (int64_t replica = 0; replica < std::ssize(ids); ++replica)
    groups[ids[replica]].push_back(replica);
  std::vector<Dims> lists;
  lists.reserve(groups.size());
  for (auto& [id, replicas] : groups) lists.push_back(std::move(replicas));
  return {std::move(lists)};
}

void NormalizeOrder(Instruction& compare) {
  if (!compare.Has(attr::kComparisonOrder) || compare.Has(attr::kComparisonType)) return;
  const ElementType type = compare.operand(0)->type();
  const ComparisonOrder order = compare.Get(attr::kComparisonOrder);
  if (order == ComparisonOrder::kWeak ||
      (order == ComparisonOrder::kPartial && !IsFloat(ComponentType(type))))
    return;
  compare.Erase(attr::kComparisonOrder);
  if (order == ComparisonOrder::kTotal && IsFloat(type))
    compare.Set(attr::kComparisonType(ComparisonType::kTotalOrder));
}

absl::Status WrapAsyncOp(Module& module, Instruction& start, Opcode wrapped) {
  const std::span<const Shape> parts = start.shape().elements();
  if (parts.size() < 2 || !parts[0].is_tuple()) {
    return ErrorAt(start.location(), "{}-start gives ((operands), result, context), not {}",
                   wrapped, start.shape());
  }
  Computation* computation = module.AddComputation("async_wrapped");
  computation->location = start.location();
  if (const std::string& thread = start.Get(attr::kAsyncExecutionThread); thread != "main") {
    computation->execution_thread = thread;
  }
  Builder b(computation, &start);
  Operands parameters;
  for (const Shape& shape : parts[0].elements()) {
    parameters.push_back(b.Parameter(std::ssize(parameters), shape));
    parameters.back()->Erase(attr::kMetadata);
  }
  Instruction* op = b.Op(wrapped, parts[1], std::move(parameters));
  computation->set_root(op);
  for (const AttrSpec& spec : GetOpInfo(wrapped).attributes) {
    if (!start.Has(spec.id)) continue;
    op->Set(Attribute(spec.id, start.GetValue(spec.id)));
    start.Erase(spec.id);
  }
  if (start.Has(attr::kBackendConfig))
    op->Set(attr::kBackendConfig(start.Get(attr::kBackendConfig)));
  start.Set(attr::kCalls(computation));
  HLOCC_RETURN_IF_ERROR(CheckOperandsAndAttributes(*op));
  NormalizeOrder(*op);
  return absl::OkStatus();
}

absl::Status AddDefaultComparator(Module& module, Instruction& sort) {
  if (sort.operands().empty()) return ErrorAt(sort.location(), "sort needs an operand");
  Computation* comparator = module.AddComputation("ascending");
  Builder b(comparator, &sort);
  for (int64_t i = 0; i < 2 * sort.operand_count(); ++i) {
    b.Parameter(i, Shape(sort.operand(i / 2)->type()));
  }
  const Operands keys(comparator->instructions().begin(), comparator->instructions().begin() + 2);
  Instruction* less =
      b.Op(Opcode::kCompare, Shape(ElementType::kPred), keys, {attr::kDirection(Direction::kLt)});
  if (IsFloat(keys[0]->type())) less->Set(attr::kComparisonType(ComparisonType::kTotalOrder));
  comparator->set_root(less);
  sort.Set(attr::kToApply(comparator));
  return absl::OkStatus();
}

absl::StatusOr<Instruction*> ExpandTupleSelect(Computation& computation,
                                               const Instruction& tuple_select) {
  const Operands& operands = tuple_select.operands();
  for (const Instruction* operand : {operands[1], operands[2]}) {
    if (!operand->shape().is_tuple() || !Compatible(operand->shape(), tuple_select.shape())) {
      return ErrorAt(tuple_select.location(),
                     "tuple-select needs two tuples of shape {}, but '{}' is {}",
                     tuple_select.shape(), operand->name(), operand->shape());
    }
  }
  Builder b(&computation, &tuple_select);
  return SelectLeaves(b, operands[0], operands[1], operands[2]);
}

void SplitIndexVector(Computation& computation, Instruction& inst) {
  if (!inst.Is(Opcode::kDynamicSlice) && !inst.Is(Opcode::kDynamicUpdateSlice)) return;
  if (inst.operand_count() != (inst.Is(Opcode::kDynamicSlice) ? 2 : 3)) return;
  Instruction* vector = inst.operands().back();
  if (vector->dims() != Dims{inst.operand(0)->rank()}) return;
  inst.mutable_operands().pop_back();
  Builder b(&computation, &inst);
  for (int64_t i = 0; i < vector->dims()[0]; ++i) {
    inst.mutable_operands().push_back(b.Reshape(b.SliceInDim(vector, 0, i, i + 1), {}));
  }
}

}  // namespace hlocc
