// Each op has a syntax of its own, but nearly all are one grammar: operands, values and
// `keyword = value` in any order, then a dictionary and the types.
//
//   %1 = stablehlo.pad %0, %zero, low = [1], high = [2], interior = [0] : (A, B) -> C
//
// So one loop reads them, and a table says which attribute a keyword or a position stands for. Only
// the ops with regions need more.
#include "lib/stablehlo/text_reader.h"

#include <charconv>

#include "lib/stablehlo/attribute_text.h"
#include "lib/stablehlo/vhlo_ops.h"
#include "lib/support/remedy.h"

namespace hlocc::stablehlo {
namespace {

// A key is a keyword, or the position of a value that has none. Any other keyword is its own name.
struct Spelling {
  std::string_view op;  // Empty for any.
  std::string_view key;
  std::string_view attribute;
};
constexpr Spelling kSpellings[] = {
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.compare", "0", "comparison_direction"},
    {"stablehlo.compare", "1", "compare_type"},
    {"func.call", "0", "callee"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.transpose", "dims", "permutation"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
    {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
    {"stablehlo.composite", "0", "name"},
    {"stablehlo.custom_call", "0", "call_target_name"},
    {"stablehlo.get_tuple_element", "0", "index"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.fft", "length", "fft_length"},
    {"stablehlo.rng", "distribution", "rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
    {"", "0", "value"},
    {"", "dim", "dimension"},
    {"", "dims", "dimensions"},
    {"", "sizes", "slice_sizes"},
    {"", "precision", "precision_config"},
    {"", "low", "edge_padding_low"},
    {"", "high", "edge_padding_high"},
    {"", "interior", "interior_padding"},
    // In a convolution's `window` and in a `channel_handle`.
    {"", "stride", "window_strides"},
    {"", "pad", "padding"},
    {"", "lhs_dilate", "lhs_dilation"},
    {"", "rhs_dilate", "rhs_dilation"},
    {"", "reverse", "window_reversal"},
    {"", "handle", "channel_id"},
};

// The attributes whose fields are the op's own in bytecode.
constexpr std::string_view kFlattened[] = {"dimension_numbers",
                                           "dot_dimension_numbers",
                                           "scatter_dimension_numbers",
                                           "ragged_dot_dimension_numbers",
                                           "algorithm",
                                           "channel_handle",
                                           "window"};

std::string_view AttributeName(std::string_view op, std::string_view key) {
  for (const Spelling& spelling : kSpellings) {
    if (spelling.key == key && (spelling.op.empty() || spelling.op == op))
      return spelling.attribute;
  }
  return key;
}

void Flatten(Op& op) {
  for (size_t i = 0, count = op.attributes.size(); i < count; ++i) {
    const auto [name, value] = op.attributes[i];
    if (value->kind != Attr::kDictionary || !Contains(kFlattened, name)) continue;
    for (const Field& field : value->items)
      op.attributes.push_back({AttributeName("", field.name), field.value});
  }
}

// The values that are in scope, by name. Most names are small numbers, which need no hashing.
class ValueNames {
 public:
  struct Values {
    Value first = 0;
    int32_t count = 0;  // 0 if the name is not defined.
  };

  Values& operator[](std::string_view name) {
    constexpr size_t kLongestNumbered = std::string_view("%999999").size();
    size_t number = 0;
    const char* const end = name.data() + name.size();
    if (name.size() > kLongestNumbered || (name[1] == '0' && name.size() > 2) ||
        std::from_chars(name.data() + 1, end, number).ptr != end) {
      return named_[name];
    }
    if (number >= numbered_.size()) numbered_.resize(2 * number + 1);
    return numbered_[number];
  }

  // Returns whether the name is new.
  bool Define(std::string_view name, Values values) {
    in_order_.push_back(name);
    return std::exchange((*this)[name], values).count == 0;
  }

  size_t size() const { return in_order_.size(); }
  void ForgetAllBut(size_t count) {
    for (; in_order_.size() > count; in_order_.pop_back()) (*this)[in_order_.back()] = {};
  }

 private:
  std::vector<Values> numbered_;
  StringViewMap<Values> named_;
  std::vector<std::string_view> in_order_;
};

class TextReader {
 public:
  explicit TextReader(Program& program)
      : program_(program), scanner_(program, program.source()->text()) {}

  void Read() {
    Op top{.name = "builtin.module", .location = scanner_.Here()};
    std::vector<Op>& ops = top.regions.emplace_back().ops;
    while (!scanner_.AtEnd()) {
      if (!attributes_.ParseDefinition()) ops.push_back(ParseOp());
    }
    attributes_.ResolveResources();
    const auto is_module = [](const Op& op) { return op.name == "builtin.module"; };
    if (ops.size() > 1 && std::ranges::all_of(ops, is_module)) {
      Refuse(WithRemedy(Remedy::kSplitAtMarkers,
                        ErrorAt(ops[1].location, "a second module starts here")));
    }
    program_.module = ops.size() == 1 && is_module(ops[0]) ? std::move(ops[0]) : std::move(top);
  }

 private:
  struct Named {
    std::string_view name;
    int32_t count = 1;
  };
  struct Argument {
    std::string_view name;
    const Shape* type;
    const Origin* origin = nullptr;
  };
  using Arguments = std::vector<Argument>;

  void Define(Named named, Value first) {
    if (!values_.Define(named.name, {first, named.count}))
      Refuse(program_.LocationOf(named.name), "'{}' is defined twice", named.name);
  }

  Value ParseOperand() {
    const std::string_view name = scanner_.Name('%');
    const auto [first, count] = values_[name];
    if (count == 0 || first < function_start_)
      Refuse(program_.LocationOf(name), "'{}' is not defined above this point", name);
    const int64_t index = scanner_.Accept('#') ? scanner_.Int() : 0;
    if (index < 0 || index >= count)
      Refuse(program_.LocationOf(name), "'{}' has {} result(s)", name, count);
    return first + static_cast<Value>(index);
  }

  Op ParseOp() {
    absl::InlinedVector<Named, 2> names;
    int64_t count = 0;
    if (scanner_.Peek() == '%') {
      do {
        Named& named = names.emplace_back(Named{scanner_.Name('%')});
        if (scanner_.Accept(':'))
          named.count = static_cast<int32_t>(std::clamp<int64_t>(scanner_.Int(), 1, INT32_MAX));
        count += named.count;
      } while (scanner_.Accept(','));
      scanner_.Expect('=');
    }
    const bool is_generic = scanner_.Peek() == '"';
    Op op{.name = is_generic ? scanner_.RawString() : scanner_.Word("an op")};
    op.location = program_.LocationOf(op.name);
    if (op.name == "module") op.name = "builtin.module";
    if (op.name == "call") op.name = "func.call";
    if (op.name == "return") op.name = "func.return";

    const Value outer_start = function_start_;
    if (op.name == "func.func") function_start_ = program_.value_count();
    const Types results = is_generic ? ParseGeneric(op) : ParseCustom(op, count);
    function_start_ = outer_start;
    Flatten(op);
    op.origin = attributes_.ParseOrigin();

    if (count > 0 && count != std::ssize(results))
      Refuse(op.location, "{} has {} result type(s) for {} name(s)", op.name, results.size(),
             count);
    op.first_result = program_.value_count();
    op.result_count = static_cast<int32_t>(results.size());
    for (const Shape* type : results) program_.NewValue(type);
    Value next = op.first_result;
    for (const Named& named : names) Define(named, std::exchange(next, next + named.count));
    return op;
  }

  Types ParseGeneric(Op& op) {
    scanner_.List('(', ')', [&] { op.operands.push_back(ParseOperand()); });
    ParseProperties(op);
    if (scanner_.Peek() == '(') scanner_.List('(', ')', [&] { ParseRegion(op, {}); });
    if (scanner_.Peek() == '{') attributes_.ParseDictionary(op.attributes);
    scanner_.Expect(':');
    return ParseFunctionType(op);
  }

  bool ParseProperties(Op& op) {
    if (!scanner_.Rest().starts_with("<{")) return false;
    scanner_.Take(1);
    attributes_.ParseDictionary(op.attributes);
    scanner_.Expect('>');
    return true;
  }

  // `(a, b) -> c`, of which the results are returned.
  Types ParseFunctionType(const Op& op) {
    if (scanner_.Peek() != '(') scanner_.Expected("'('");
    const Types operands = attributes_.ParseResultTypes();
    if (operands.size() != op.operands.size()) {
      Refuse(op.location, "{} has {} operand(s), but {} type(s) for them", op.name,
             op.operands.size(), operands.size());
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const Shape& type = program_.TypeOf(op.operands[i]);
          &type != operands[i] && type != *operands[i]) {
        Refuse(op.location, "operand {} of {} is {}, but is written here as {}", i, op.name, type,
               *operands[i]);
      }
    }
    scanner_.Expect("->");
    return attributes_.ParseResultTypes();
  }

  Argument ParseArgument(Fields* attributes = nullptr) {
    Argument argument{scanner_.Name('%')};
    scanner_.Expect(':');
    argument.type = attributes_.ParseType();
    if (attributes != nullptr) attributes->push_back({"", ParseOptionalDictionary()});
    argument.origin = attributes_.ParseOrigin();
    return argument;
  }

  Arguments ParseArguments(Fields* attributes = nullptr) {
    Arguments arguments;
    scanner_.List('(', ')', [&] { arguments.push_back(ParseArgument(attributes)); });
    return arguments;
  }

  const Attr* ParseOptionalDictionary() {
    return scanner_.Peek() == '{' ? attributes_.ParseAttribute() : program_.Dictionary({});
  }

  void ParseKeywordDictionary(Op& op) {
    if (scanner_.AcceptWord("attributes")) attributes_.ParseDictionary(op.attributes);
  }

  void ParseRegion(Op& op, Arguments arguments) {
    const Location open = scanner_.Here();
    const NestingGuard guard(depth_, kMaxNesting, open);
    const size_t outer_names = values_.size();
    Region region{program_.value_count()};
    scanner_.Expect('{');
    if (scanner_.Peek() == '^' && arguments.empty()) {
      scanner_.Name('^');
      if (scanner_.Peek() == '(') arguments = ParseArguments();
      scanner_.Expect(':');
    }
    for (const Argument& argument : arguments) {
      Define({argument.name}, program_.NewValue(argument.type));
      region.arguments.push_back(argument.origin);
    }
    while (!scanner_.Accept('}')) {
      if (scanner_.AtEnd()) Refuse(open, "this bracket is never closed");
      if (scanner_.Peek() == '^') Refuse(scanner_.Here(), "a region of StableHLO has one block");
      region.ops.push_back(ParseOp());
    }
    values_.ForgetAllBut(outer_names);
    op.regions.push_back(std::move(region));
  }

  Types ParseCustom(Op& op, int64_t result_count) {
    if (op.name == "stablehlo.reduce") return ParseReduce(op);
    if (op.name == "stablehlo.while") return ParseWhile(op);
    if (op.name == "func.func") return ParseFunction(op), Types();
    if (op.name == "builtin.module") return ParseModule(op), Types();
    if (op.name == "sdy.mesh") return ParseMesh(op), Types();
    if (op.name == "stablehlo.optimization_barrier" && scanner_.Accept("()")) return {};

    if (const Attr* constant = ParseItems(op)) {
      return result_count > 0 ? Types{constant->shape} : Types();
    }
    if (op.operands.empty() && op.name.ends_with(".return") && scanner_.Peek() != ':') return {};
    scanner_.Expect(':');
    if (scanner_.Peek() == '(') return ParseFunctionType(op);
    Types types = attributes_.ParseTypes();
    if (scanner_.Accept("->")) return attributes_.ParseResultTypes();
    // The operands' types come first, where they differ from the results'.
    if (result_count < std::ssize(types)) types.erase(types.begin(), types.end() - result_count);
    return types;
  }

  // All that comes before the types. Returns a constant that ends the op with its own type, or
  // null.
  const Attr* ParseItems(Op& op) {
    const Attr* constant = nullptr;
    bool may_go_on = true;
    for (size_t position = 0;;) {
      const char next = scanner_.Peek();
      const std::string_view word = scanner_.PeekWord();
      if (next == ':' || next == '}' || word == "loc" || scanner_.AtEnd()) return constant;
      if (!may_go_on && next != ',' && (next != '{' || scanner_.Rest().starts_with("{-#")))
        return constant;
      may_go_on = constant == nullptr || next == ',';
      if (next == '%') {
        op.operands.push_back(ParseOperand());
      } else if (next == '(' && Find(op.attributes, "manual_axes") != nullptr) {
        ParseRegion(op, ParseArguments());
      } else if (next == ',' || next == '(' || next == ')') {
        scanner_.Take(1);
      } else if (next == '{') {
        attributes_.ParseDictionary(op.attributes);
      } else if (next == '[' && op.name == "stablehlo.slice") {
        ParseRanges(op);
      } else if (!word.empty() && IsKeyword(word)) {
        ParseKeywordValue(op);
      } else if (!ParseProperties(op)) {
        if (next == '=' || position > 1 || word.find('.') != word.npos) scanner_.Expected("':'");
        const Attr* value = attributes_.ParseAttribute(/*has_type=*/false);
        op.attributes.push_back({AttributeName(op.name, position++ == 0 ? "0" : "1"), value});
        if (value->kind != Attr::kDense) continue;
        constant = value;
        may_go_on = false;
      }
    }
  }

  bool IsKeyword(std::string_view word) const {
    Scanner ahead = scanner_;
    ahead.Take(word.size());
    return ahead.Peek() == '=';
  }

  void ParseKeywordValue(Op& op) {
    const std::string_view key = scanner_.Word("a keyword");
    scanner_.Expect('=');
    const auto add = [&](std::string_view name, const Attr* value) {
      op.attributes.push_back({name, value});
    };
    if (const bool is_batch = key == "batching_dims"; is_batch || key == "contracting_dims") {
      add(is_batch ? "lhs_batching_dimensions" : "lhs_contracting_dimensions",
          attributes_.ParseAttribute());
      scanner_.Expect('x');
      add(is_batch ? "rhs_batching_dimensions" : "rhs_contracting_dimensions",
          attributes_.ParseAttribute());
    } else if (key == "format") {  // `e5m10`
      for (const auto& [letter, name] : {std::pair('e', "exponent_bits"), {'m', "mantissa_bits"}}) {
        scanner_.Expect(letter);
        add(name, program_.Integer(scanner_.Int()));
      }
    } else if (key == "dim_numbers") {
      add("dimension_numbers", attributes_.ParseConvolutionLabels());
    } else if (key == "manual_axes") {
      add(key, attributes_.ParseAxes());
    } else {
      constexpr std::string_view kDialect = "stablehlo.";
      const std::string_view name = AttributeName(op.name, key);
      if (name == key && !Contains(kFlattened, key) && op.name.starts_with(kDialect) &&
          LacksProperty(op.name.substr(kDialect.size()), key)) {
        Refuse(program_.LocationOf(key), "{} has no keyword '{}'", op.name, key);
      }
      add(name, attributes_.ParseAttribute(/*has_type=*/false));
    }
  }

  // `[0:4, 1:9:2]`
  void ParseRanges(Op& op) {
    Dims starts, limits, strides;
    scanner_.List('[', ']', [&] {
      starts.push_back(scanner_.Int());
      scanner_.Expect(':');
      limits.push_back(scanner_.Int());
      strides.push_back(scanner_.Accept(':') ? scanner_.Int() : 1);
    });
    op.attributes.push_back({"start_indices", program_.Integers(starts)});
    op.attributes.push_back({"limit_indices", program_.Integers(limits)});
    op.attributes.push_back({"strides", program_.Integers(strides)});
  }

  // `(%x init: %zero) applies stablehlo.add across dimensions = [0] : types`, or without `applies`
  // and followed by `reducer(%a: T, %b: T) {...}`.
  Types ParseReduce(Op& op) {
    std::vector<Value> initial;
    do {
      scanner_.Expect('(');
      op.operands.push_back(ParseOperand());
      scanner_.Expect("init");
      scanner_.Expect(':');
      initial.push_back(ParseOperand());
      scanner_.Expect(')');
    } while (scanner_.Accept(','));
    op.operands.insert(op.operands.end(), initial.begin(), initial.end());
    const std::string_view applied = scanner_.AcceptWord("applies") ? scanner_.Word("an op") : "";
    scanner_.Expect("across");
    ParseKeywordValue(op);
    if (scanner_.Peek() == '{') attributes_.ParseDictionary(op.attributes);
    scanner_.Expect(':');
    Types results = ParseFunctionType(op);
    if (!applied.empty()) {
      op.regions.push_back(RegionApplying(applied, &program_.TypeOf(initial[0])));
      return results;
    }
    scanner_.Expect("reducer");
    Arguments firsts, seconds;
    while (scanner_.Accept('(')) {
      firsts.push_back(ParseArgument());
      scanner_.Expect(',');
      seconds.push_back(ParseArgument());
      scanner_.Expect(')');
    }
    firsts.insert(firsts.end(), seconds.begin(), seconds.end());
    ParseRegion(op, std::move(firsts));
    return results;
  }

  Region RegionApplying(std::string_view name, const Shape* type) {
    const Value first = program_.value_count();
    for (int i = 0; i < 3; ++i) program_.NewValue(type);
    const Location location = program_.LocationOf(name);
    return {first,
            {nullptr, nullptr},
            {{name, {first, first + 1}, first + 2, 1, {}, {}, location},
             {.name = "stablehlo.return", .operands = {first + 2}, .location = location}}};
  }

  // `(%i = %start) : T cond {...} do {...}`
  Types ParseWhile(Op& op) {
    Arguments state;
    scanner_.List('(', ')', [&] {
      state.push_back({scanner_.Name('%')});
      scanner_.Expect('=');
      op.operands.push_back(ParseOperand());
      state.back().type = &program_.TypeOf(op.operands.back());
    });
    Types types = scanner_.Accept(':') ? attributes_.ParseTypes() : Types();
    ParseKeywordDictionary(op);
    for (const char* keyword : {"cond", "do"}) {
      scanner_.Expect(keyword);
      ParseRegion(op, state);
    }
    return types;
  }

  void ParseFunction(Op& op) {
    if (scanner_.Peek() != '@')
      op.attributes.push_back({"sym_visibility", program_.String(scanner_.Word("a name"))});
    op.attributes.push_back({"sym_name", program_.String(attributes_.ParseSymbol())});
    Fields argument_attributes, result_attributes;
    Arguments arguments;
    Scanner ahead = scanner_;
    const bool has_only_types = ahead.Accept('(') && ahead.Peek() != '%' && ahead.Peek() != ')';
    has_only_types ? scanner_.SkipBalanced()
                   : void(arguments = ParseArguments(&argument_attributes));
    Types results;
    if (scanner_.Accept("->") && scanner_.Peek() != '(') {
      results.push_back(attributes_.ParseType());
    } else if (scanner_.Peek() == '(') {
      scanner_.List('(', ')', [&] {
        results.push_back(attributes_.ParseType());
        result_attributes.push_back({"", ParseOptionalDictionary()});
      });
    }
    op.attributes.push_back({"arg_attrs", program_.List(std::move(argument_attributes))});
    op.attributes.push_back({"res_attrs", program_.List(std::move(result_attributes))});
    op.attributes.push_back({"function_type", attributes_.FunctionType({}, results)});
    ParseKeywordDictionary(op);
    const bool is_declaration = has_only_types || (arguments.empty() && scanner_.Peek() != '{');
    if (!is_declaration) ParseRegion(op, std::move(arguments));
  }

  void ParseModule(Op& op) {
    if (scanner_.Peek() == '@')
      op.attributes.push_back({"sym_name", program_.String(attributes_.ParseSymbol())});
    ParseKeywordDictionary(op);
    ParseRegion(op, {});
  }

  void ParseMesh(Op& op) {
    op.attributes.push_back({"sym_name", program_.String(attributes_.ParseSymbol())});
    scanner_.Expect('=');
    op.attributes.push_back({"mesh", attributes_.ParseMesh()});
    if (scanner_.Peek() == '{') attributes_.ParseDictionary(op.attributes);
  }

  Program& program_;
  Scanner scanner_;
  AttributeParser attributes_{program_, scanner_};
  ValueNames values_;
  Value function_start_ = 0;  // A function sees no earlier value.
  int depth_ = 0;
};

}  // namespace

bool IsMlirText(std::string_view text) {
  const Lexer lexer(text);
  Lexer after = lexer;
  if (after.AcceptWord("module")) {
    // `module {` may also start a computation of HLO text, in which no op has a dialect.
    if (after.Peek() == '@' || after.PeekWord() == "attributes") return true;
    return after.Accept('{') && (after.Peek() == '"' || after.PeekWord() == "func.func" ||
                                 after.PeekWord() == "sdy.mesh" || after.Peek() == '}');
  }
  if (after.Accept('#') || after.Accept('!'))  // An alias, rather than a heading of Markdown.
    return StartsWord(lexer.Rest().data()[1]) && after.PeekAfterWord() == '=';
  return lexer.PeekWord() == "func.func" || lexer.PeekWord() == "sdy.mesh" ||
         lexer.PeekWord() == "builtin.module" || lexer.Rest().starts_with("\"builtin.module\"") ||
         lexer.Rest().starts_with("\"func.func\"");
}

void ReadText(Program& program) { TextReader(program).Read(); }

}  // namespace hlocc::stablehlo
