// Custom calls. Some stand for ops that StableHLO lacks, and become those.
#include <absl/strings/str_replace.h>

#include <cmath>

#include "lib/ir/custom_call.h"
#include "lib/stablehlo/ops.h"
#include "lib/stablehlo/sharding.h"
#include "lib/text/lexer.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

// Attributes may name each other, so their text can double with each line.
constexpr size_t kMaxConfigBytes = 64 << 20;

// Writes an FFI call's attributes as MLIR does, which is how HLO has them: `{uplo = 76 : ui8}`.
class ConfigPrinter {
 public:
  explicit ConfigPrinter(const Site& site) : site_(site) {}

  std::string Text(const Attr& value) && { return Print(value), std::move(out_); }

 private:
  void Print(const Attr& value) {
    const NestingGuard guard(depth_, kMaxNesting, site_.op().location);
    if (out_.size() > kMaxConfigBytes) site_.Fail("has a backend_config that is too large");
    switch (value.kind) {
      case Attr::kInteger:
        if (value.text == "i1") return Write("{}", value.integer != 0);
        if (value.text == "ui64") return Write("{} : ui64", static_cast<uint64_t>(value.integer));
        return Write("{}{}{}", value.integer, value.text.empty() ? "" : " : ", value.text);
      case Attr::kFloat:
        PrintReal(value.real, value.text);
        return Write("{}{}", value.text.empty() ? "" : " : ", value.text);
      case Attr::kString:
        return PrintString(value.text);
      case Attr::kDense:
        return PrintDense(value);
      case Attr::kList:
        if (value.text.empty()) return PrintItems("[", value.items, "]");
        return PrintItems(Format("array<{}{}", value.text, value.items.empty() ? "" : ": "),
                          value.items, ">");
      case Attr::kDictionary:
        return PrintItems("{", value.items, "}");
      default:
        site_.Unsupported("has a backend_config with an attribute that is not read");
    }
  }

  void PrintItems(std::string_view open, const Fields& items, std::string_view close) {
    out_ += open;
    for (const Field& item : items) {
      if (&item != items.data()) out_ += ", ";
      if (!item.name.empty()) PrintKey(item.name);
      Print(*item.value);
    }
    out_ += close;
  }

  void PrintKey(std::string_view key) {
    const auto is_plain = [](char c) { return StartsWord(c) || IsDigit(c) || c == '.'; };
    StartsWord(key[0]) && std::ranges::all_of(key, is_plain) ? Write("{}", key) : PrintString(key);
    out_ += " = ";
  }

  // MLIR has no word for an infinity or a NaN, and writes their bits.
  void PrintReal(double value, std::string_view type) {
    if (std::isfinite(value)) return Write("{:#}", value);
    const ElementType element = FindElementType(type).value_or(ElementType::kF64);
    Write("0x{:X}", Literal::FromDouble(element, value).GetBits(0));
  }

  void PrintString(std::string_view text) {
    out_ += '"';
    for (unsigned char c : text) {
      c < ' ' || c > '~' || c == '"' || c == '\\' ? Write("\\{:02X}", c) : out_.push_back(c);
    }
    out_ += '"';
  }

  void PrintDense(const Attr& value) {
    const Literal& values = *value.values;
    const ElementType type = values.type();
    if (values.is_elided() || IsComplex(type))
      site_.Unsupported("has a backend_config with an array that is not of real numbers");
    const Dims strides = RowMajorStrides(values.shape().dims());
    // How many lists start at an element.
    const auto brackets = [&](int64_t i) {
      return std::ranges::count_if(Iota(std::ssize(strides)), [&](int64_t d) {
        return i % (strides[d] * values.shape().dim(d)) == 0;
      });
    };
    out_ += "dense<";
    for (int64_t i = 0; i < values.shape().element_count(); ++i) {
      out_.append(i > 0 ? ", " : "").append(brackets(i), '[');
      IsFloat(type)                ? PrintReal(values.GetDouble(i), Format("{}", type))
      : type == ElementType::kPred ? Write("{}", values.GetBits(i) != 0)
      : IsSigned(type)             ? Write("{}", values.GetInt(i))
                                   : Write("{}", values.GetBits(i));
      out_.append(brackets(i + 1), ']');
    }
    out_ += "> : tensor<";
    for (int64_t size : value.shape->dims()) Write("{}x", size);
    IsFloat(type) ? Write("{}>", type)
                  : Write("{}i{}>", IsUnsigned(type) ? "u" : "", BitWidth(type));
  }

  template <typename... Args>
  void Write(fmt::format_string<Args...> format, Args&&... args) {
    out_ += Format(format, std::forward<Args>(args)...);
  }

  const Site& site_;
  std::string out_;
  int depth_ = 0;
};

const Fields& ItemsOf(const Site& site, std::string_view name) {
  static const auto* const none = new Fields;
  const Attr* list = site.Find(name);
  return list != nullptr ? list->items : *none;
}

Computation* OnlyCallee(Site& site) {
  const Fields& callees = ItemsOf(site, "called_computations");
  if (callees.size() != 1) site.Fail("needs one function in called_computations");
  return site.Callee(callees[0].value->text);
}

// With symbolic sizes, some operands only give the results' shapes. This removes them.
std::vector<Shape> TakeResultShapes(Site& site) {
  std::vector<Shape> shapes = site.AllDeclared();
  if (site.Find("indices_of_shape_operands") == nullptr) return shapes;
  const Dims indices = site.Ints("indices_of_shape_operands", shapes.size(), -1);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Dims sizes = site.Known(site.Array(indices[i]));
    if (shapes[i].is_array()) shapes[i] = Shape(shapes[i].type(), sizes);
  }
  Operands others;
  for (int64_t i : OtherDims(std::ssize(site.operands), indices))
    others.push_back(site.operands[i]);
  site.operands = others;
  return shapes;
}

// Returns whether there are any.
bool ApplyLayouts(const Site& site, std::string_view name, std::vector<Shape>& shapes) {
  const Fields& layouts = ItemsOf(site, name);
  if (layouts.empty()) return false;
  if (shapes.size() == 1 && shapes[0].is_tuple()) {
    std::vector<Shape> elements(shapes[0].elements().begin(), shapes[0].elements().end());
    ApplyLayouts(site, name, elements);
    shapes[0] = Shape::Tuple(std::move(elements));
    return true;
  }
  if (layouts.size() < shapes.size()) site.Fail("has too few {}", name);
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!shapes[i].is_array()) continue;
    const Dims order = site.IntsOf(*layouts[i].value);
    if (!std::ranges::is_permutation(order, Iota(shapes[i].rank())))
      site.Fail("has the layout [{}] for {}", fmt::join(order, ","), shapes[i]);
    shapes[i].set_layout(std::make_shared<const Layout>(order));
  }
  return true;
}

std::vector<OperandAlias> AliasesOf(const Site& site) {
  std::vector<OperandAlias> aliases;
  for (const Field& alias : ItemsOf(site, "output_operand_aliases")) {
    const auto path = [&](std::string_view name) {
      const Attr* indices = Find(alias.value->items, name);
      return indices != nullptr ? site.IntsOf(*indices) : Dims();
    };
    aliases.push_back({path("output_tuple_indices"),
                       site.IntOf(site.Part(*alias.value, "operand_index")),
                       path("operand_tuple_indices")});
  }
  return aliases;
}

Operands Opaque(Site& site, std::string_view target) {
  std::vector<Attribute> attributes = {attr::kCustomCallTarget(std::string(target))};
  std::vector<Shape> results = TakeResultShapes(site);
  ApplyLayouts(site, "result_layouts", results);
  if (std::vector<Shape> shapes = ShapesOf(site.operands);
      ApplyLayouts(site, "operand_layouts", shapes))
    attributes.push_back(attr::kOperandLayoutConstraints(shapes));
  if (!ItemsOf(site, "result_tilings").empty())
    site.Unsupported("is not supported with result_tilings");
  if (site.Int("has_side_effect", 0) != 0)
    attributes.push_back(attr::kCustomCallHasSideEffect(true));

  const Attr* config = site.Find("mhlo.backend_config");
  if (config == nullptr) config = site.Find("backend_config");
  if (config != nullptr && config->kind == Attr::kDictionary) {
    attributes.push_back(attr::kApiVersion(ApiVersion::kTypedFfi));
    attributes.push_back(attr::kBackendConfig(ConfigPrinter(site).Text(*config)));
  } else if (config != nullptr && !config->text.empty()) {
    attributes.push_back(attr::kBackendConfig(std::string(config->text)));
  }

  std::vector<Computation*> callees;
  for (const Field& name : ItemsOf(site, "called_computations"))
    callees.push_back(site.Callee(name.value->text));
  if (!callees.empty()) attributes.push_back(attr::kCalledComputations(callees));
  if (const std::vector<OperandAlias> aliases = AliasesOf(site); !aliases.empty())
    attributes.push_back(attr::kOutputToOperandAliasing(aliases));

  const Shape shape = OneOrTuple(std::move(results));
  return site.Results(EmitOnItsDevice(site, shape, [&](const Operands& operands) {
    Instruction* call = site.Emit(kCustomCall, operands, attributes, shape);
    // A library may hide its own lines, and a callback is still to say where it comes from.
    if (const Shared<Provenance>& caller = site.importer().caller;
        ProvenanceOf(*call).file.empty() && !caller->file.empty())
      call->Set(attr::kMetadata(caller));
    return call;
  }));
}

// `{0}`, `{1}` and so on in the message stand for the operands after the first.
Operands ShapeAssertion(Site& site) {
  std::string message(site.String("error_message"));
  const Literal* holds = site.importer().Fold(site.Array(0));
  if (holds == nullptr) return Assert(site, site.Array(0), message), Operands();
  if (holds->shape() != Shape(ElementType::kPred)) site.Fail("needs a condition of type i1");
  if (holds->GetInt(0) != 0) return {};
  for (size_t i = 1; i < site.operands.size(); ++i) {
    absl::StrReplaceAll(
        {{Format("{{{}}}", i - 1), std::to_string(site.KnownScalar(site.Array(i)))}}, &message);
  }
  Refuse(site.op().location, "{}", message);
}

// The exact answer is one that it may give. Its operands are arrays, an initial value for each, and
// with symbolic sizes k.
Operands ApproxTopK(Site& site) {
  const std::vector<Shape> results = TakeResultShapes(site);
  if (results.empty() || site.operands.size() < 2 * results.size())
    site.Fail("has too few operands");
  const int64_t d = site.IntOf(site.Part(site.Get("mhlo.backend_config"), "reduction_dim"));
  Operands arrays = site.Results(
      site.Emit(kSort, Operands(site.operands.begin(), site.operands.begin() + std::ssize(results)),
                {attr::kDimensions({d}), attr::kIsStable(true), attr::kToApply(OnlyCallee(site))}));
  for (size_t i = 0; i < arrays.size(); ++i) {
    std::vector<SliceDim> first;
    for (int64_t size : results[i].dims()) first.push_back({0, size, 1});
    arrays[i] = site.Emit(kSlice, {arrays[i]}, {attr::kSlice(first)});
  }
  return arrays;
}

Operands DynamicTopK(Site& site) {
  site.ExpectOperands(2);
  return site.Elements(
      site.Emit(kTopk, {site.Array(0)}, {attr::kK(site.KnownScalar(site.Array(1)))}));
}

// What PyTorch/XLA and older JAX write for `chlo.top_k`.
Operands MhloTopK(Site& site) {
  const Attr& attributes = site.Get("mhlo.attributes");
  const Attr* largest = Find(attributes.items, "largest");
  return site.Elements(
      site.Emit(kTopk, site.operands,
                {attr::kK(site.IntOf(site.Part(attributes, "k"))),
                 attr::kLargest(largest == nullptr || site.IntOf(*largest) != 0)}));
}

Operands DynamicReduceWindow(Site& site) {
  constexpr size_t kLists = 5;
  if (site.operands.size() < kLists) site.Fail("has too few operands");
  const size_t first = site.operands.size() - kLists;
  const auto list = [&](size_t i) { return site.Known(site.Array(first + i)); };
  return site.Results(
      site.Emit(kReduceWindow, Operands(site.operands.begin(), site.operands.begin() + first),
                {attr::kWindow(Window(site, list(0), list(1), list(4), list(2), list(3))),
                 attr::kToApply(OnlyCallee(site))}));
}

Operands DynamicRngBitGenerator(Site& site) {
  site.ExpectOperands(2);
  if (!site.Declared(1).is_array()) site.Fail("gives an array of bits");
  const Shape shape = Shape::Tuple(
      {site.Array(0)->shape(), Shape(site.Declared(1).type(), site.Known(site.Array(1)))});
  site.operands.pop_back();
  return site.Elements(EmitRenamed(site, "stablehlo.rng_bit_generator", {}, &shape));
}

// These mark the ends of a shard_map in modules from before Shardy had ops of its own in bytecode.
Operands OldManualMarker(Site& site) {
  if (site.importer().module().header.num_partitions == 1) return site.operands;
  site.Unsupported(
      "marks a shard_map in an old form; export with JAX 0.7 or later, which writes "
      "sdy.manual_computation");
}

Operands RaggedAllToAll(Site& site) {
  const Attr* config = site.Find("mhlo.backend_config");
  if (config == nullptr) config = &site.Get("backend_config");
  std::vector<Attribute> attributes = {
      attr::kReplicaGroups(ReadGroups(site, site.Part(*config, "replica_groups")))};
  if (const Attr* channel = Find(config->items, "channel_id"))
    attributes.push_back(attr::kChannelId(site.IntOf(*channel)));
  site.ExpectOperands(6);
  return {site.Emit(kRaggedAllToAll, site.operands, std::move(attributes), site.Array(1)->shape())};
}

constexpr OpRule kTargets[] = {
    {"ApproxTopK", ApproxTopK},
    {"SPMDFullToShardShape", OldManualMarker},
    {"SPMDShardToFullShape", OldManualMarker},
    {"mhlo.erf", [](Site& site) { return Operands{site.Emit(kErf, site.operands)}; }},
    {"mhlo.tan", [](Site& site) { return Operands{site.Emit(kTan, site.operands)}; }},
    {"mhlo.topk", MhloTopK},
    {"ragged_all_to_all", RaggedAllToAll},
    {"shape_assertion", ShapeAssertion},
    {"stablehlo.dynamic_approx_top_k", ApproxTopK},
    {"stablehlo.dynamic_reduce_window", DynamicReduceWindow},
    {"stablehlo.dynamic_rng_bit_generator", DynamicRngBitGenerator},
    {"stablehlo.dynamic_top_k", DynamicTopK},
    {"xla.sdy.GlobalToLocalShape", OldManualMarker},
    {"xla.sdy.LocalToGlobalShape", OldManualMarker},
};

Operands CustomCall(Site& site) {
  const std::string_view target = site.String("call_target_name");
  if (const OpRule* rule = std::ranges::find(kTargets, target, &OpRule::name);
      rule != std::end(kTargets))
    return rule->import(site);
  if (const ImportFunction check = target.starts_with("check.") ? FindRule(target) : nullptr)
    return check(site);
  // Every array is whole, and in the host's memory.
  if (ClassifyCustomCall(target) == CustomCallKind::kMarker && target != "SetBound") {
    TakeResultShapes(site);
    return site.operands;
  }
  return Opaque(site, target);
}

constexpr OpRule kRules[] = {{"stablehlo.custom_call", CustomCall}};

}  // namespace

std::span<const OpRule> CustomCallOps() { return kRules; }

}  // namespace hlocc::stablehlo
