#include "lib/stablehlo/attribute_text.h"

#include <charconv>

#include "lib/stablehlo/dense.h"

namespace hlocc::stablehlo {
namespace {

// The dialects' attributes of the form `<key = value, ...>`.
constexpr std::string_view kStructs[] = {"#stablehlo.gather",
                                         "#stablehlo.scatter",
                                         "#stablehlo.dot",
                                         "#stablehlo.dot_algorithm",
                                         "#stablehlo.channel_handle",
                                         "#stablehlo.output_operand_alias",
                                         "#stablehlo.result_accuracy",
                                         "#stablehlo.type_extensions",
                                         "#chlo.ragged_dot",
                                         "#stablehlo.replica_group_mesh_axes",
                                         "#stablehlo.axis_ref",
                                         "#stablehlo.mesh",
                                         "#stablehlo.mesh_axis"};

struct LabelledArray {
  char labels[2];
  std::string_view names[2];
  std::string_view spatial;
};
constexpr LabelledArray kLabelledArrays[] = {
    {{'b', 'f'}, {"input_batch_dimension", "input_feature_dimension"}, "input_spatial_dimensions"},
    {{'i', 'o'},
     {"kernel_input_feature_dimension", "kernel_output_feature_dimension"},
     "kernel_spatial_dimensions"},
    {{'b', 'f'},
     {"output_batch_dimension", "output_feature_dimension"},
     "output_spatial_dimensions"}};

}  // namespace

const Shape* AttributeParser::ParseType() {
  constexpr size_t kLongestRemembered = 80;
  // Most types have been seen before, and end at their first '>'.
  const std::string_view start = scanner_.Rest().substr(0, kLongestRemembered);
  const std::string_view likely = start.substr(0, start.find('>') + 1);
  if (const auto found = types_.find(likely); found != types_.end()) {
    scanner_.Take(likely.size());
    return found->second;
  }
  const NestingGuard guard = Nest();
  const Location location = scanner_.Here();
  if (scanner_.AcceptWord("tensor")) {
    const Shape* type = program_.Keep(ParseTensorType(), location);
    if (std::ranges::count(likely, '<') == 1 && !IsComplex(type->type()) && type->is_static() &&
        likely.find_first_of(",/") == likely.npos) {
      types_[likely] = type;
    }
    return type;
  }
  if (scanner_.AcceptWord("tuple")) {
    std::vector<Shape> elements;
    scanner_.List('<', '>', [&] { elements.push_back(*ParseType()); });
    return program_.Keep(Shape::Tuple(std::move(elements)), location);
  }
  if (scanner_.Peek() != '!') return program_.Keep(Shape(ParseElementType()), location);
  const std::string_view name = scanner_.Name('!');
  if (name == "!stablehlo.token") return program_.Keep(Shape::Token(), location);
  if (name == "!stablehlo.future") {  // Nothing overlaps, so a future is its value.
    scanner_.Expect('<');
    const Shape* value = ParseType();
    scanner_.Expect('>');
    return value;
  }
  if (const auto found = types_.find(name); found != types_.end()) return found->second;
  Refuse(UnsupportedErrorAt(location, "unknown type '{}'", name));
}

Shape AttributeParser::ParseTensorType() {
  scanner_.Expect('<');
  if (scanner_.Peek() == '*')
    Refuse(UnsupportedErrorAt(scanner_.Here(), "a tensor needs a rank; export for given shapes"));
  Dims sizes;
  while (scanner_.Peek() == '?' || IsDigit(scanner_.Peek())) {
    int64_t& size = sizes.emplace_back(Shape::kUnbounded);
    if (const std::string_view rest = scanner_.Rest(); !scanner_.Accept('?')) {
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
      if (error != std::errc()) Refuse(LimitErrorAt(scanner_.Here(), "this size is too large"));
      scanner_.Take(end - rest.data());
    }
    scanner_.Expect('x');
  }
  Shape type(ParseElementType(), std::move(sizes));
  if (scanner_.Accept(',')) {
    const Location location = scanner_.Here();
    const Attr* bounds = Find(ParseAttribute()->items, "bounds");
    if (bounds == nullptr)
      Refuse(UnsupportedErrorAt(location, "the only encoding of a tensor that is read is bounds"));
    Dims limits;
    for (const Field& bound : bounds->items)
      limits.push_back(bound.value->kind == Attr::kInteger ? bound.value->integer : -1);
    type = WithBounds(type, limits);
  }
  scanner_.Expect('>');
  return type;
}

ElementType AttributeParser::ParseElementType() {
  const Location location = scanner_.Here();
  if (scanner_.Rest().starts_with("!quant"))
    Refuse(
        UnsupportedErrorAt(location, "quantized types are not supported; use integers and scales"));
  const bool is_complex = scanner_.AcceptWord("complex");
  if (is_complex) scanner_.Expect('<');
  const std::string_view name = scanner_.Word("a type");
  const std::optional<ElementType> type = FindMlirType(name);
  if (!type) Refuse(UnsupportedErrorAt(program_.LocationOf(name), "unknown type '{}'", name));
  if (!is_complex) return *type;
  scanner_.Expect('>');
  if (type != ElementType::kF32 && type != ElementType::kF64)
    Refuse(location, "the parts of a complex number are f32 or f64, not {}", name);
  return type == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128;
}

Types AttributeParser::ParseTypes() {
  Types types;
  do {
    types.push_back(ParseType());
  } while (scanner_.Accept(','));
  return types;
}

Types AttributeParser::ParseResultTypes() {
  if (scanner_.Peek() != '(') return {ParseType()};
  Types types;
  scanner_.List('(', ')', [&] { types.push_back(ParseType()); });
  return types;
}

const Attr* AttributeParser::FunctionType(const Types& arguments, const Types& results) {
  const auto list = [&](const Types& types) {
    Fields items;
    for (const Shape* type : types) items.push_back({"", program_.Type(type)});
    return program_.List(std::move(items));
  };
  return program_.Dictionary({{"arguments", list(arguments)}, {"results", list(results)}});
}

std::string_view AttributeParser::ParseString() {
  const std::string_view raw = scanner_.RawString();
  if (raw.find('\\') == raw.npos) return raw;
  std::string text;
  for (size_t i = 0; i < raw.size(); ++i) {
    if (raw[i] != '\\') {
      text += raw[i];
    } else if (const size_t named = std::string_view("nt\"\\").find(raw[++i]); named != raw.npos) {
      text += "\n\t\"\\"[named];
    } else {
      const std::string_view digits = raw.substr(i++, 2);
      uint8_t byte = 0;
      if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr !=
          digits.data() + 2) {
        Refuse(program_.LocationOf(digits), "unknown escape in this string");
      }
      text += static_cast<char>(byte);
    }
  }
  return program_.Keep(std::move(text));
}

std::string_view AttributeParser::ParseSymbol() {
  if (!scanner_.Rest().starts_with("@\"")) return scanner_.Name('@').substr(1);
  scanner_.Take(1);
  return ParseString();
}

void AttributeParser::ParseDictionary(Fields& fields) {
  scanner_.List('{', '}', [&] {
    const std::string_view name =
        scanner_.Peek() == '"' ? ParseString() : scanner_.Word("an attribute's name");
    fields.push_back({name, scanner_.Accept('=') ? ParseAttribute() : program_.Integer(1, "i1")});
  });
}

const Attr* AttributeParser::ParseAttribute(bool has_type) {
  const NestingGuard guard = Nest();
  Fields items;
  switch (scanner_.Peek()) {
    case '[':
      scanner_.List('[', ']', [&] { items.push_back({"", ParseAttribute()}); });
      return program_.List(std::move(items));
    case '{':
      ParseDictionary(items);
      return program_.Dictionary(std::move(items));
    case '"':
      return program_.String(ParseString());
    case '@':
      return program_.String(ParseSymbol());
    case '#':
      return ParseDialectAttribute();
    case '!':
      return program_.Type(ParseType());
    case '?':
      return program_.Unknown(scanner_.Take(1));
    case '<': {
      Scanner ahead = scanner_;
      ahead.Take(1);
      return ahead.Peek() == '@' || ahead.PeekWord() == "mesh" ? ParseSharding() : ParseStruct();
    }
    case '(': {
      const Types arguments = ParseResultTypes();
      scanner_.Expect("->");
      return FunctionType(arguments, ParseResultTypes());
    }
    default:
      return StartsWord(scanner_.Peek()) ? ParseWord() : ParseNumber(has_type);
  }
}

const Attr* AttributeParser::ParseNumber(bool has_type) {
  if (!IsDigit(scanner_.Peek()) && scanner_.Peek() != '-') scanner_.Expected("an attribute");
  const Scanner::Number number = scanner_.ParseNumber();
  const std::string_view type_name =
      has_type && scanner_.Accept(':') ? scanner_.Word("a type") : "";
  const std::optional<ElementType> type =
      type_name.starts_with('f') || type_name == "bf16" ? FindMlirType(type_name) : std::nullopt;
  if (number.is_integer && !type) {
    return program_.Integer(
        static_cast<int64_t>(number.is_negative ? -number.magnitude : number.magnitude), type_name);
  }
  double real = number.real;
  if (type) {
    const uint64_t all_ones = ~uint64_t{0} >> (64 - BitWidth(*type));
    real =
        DecodeFloat(*type, number.is_hex ? number.magnitude & all_ones : EncodeFloat(*type, real));
  }
  return program_.Keep(Attr{.kind = Attr::kFloat, .real = real, .text = type_name});
}

const Attr* AttributeParser::ParseWord() {
  const std::string_view word = scanner_.PeekWord();
  if (word == "tensor" || word == "tuple" || word == "complex") return program_.Type(ParseType());
  if (word == "loc") return ParseOrigin(), program_.Unknown(word);
  scanner_.Take(word.size());
  if (word == "true" || word == "false" || word == "unit")
    return program_.Integer(word == "false" ? 0 : 1, "i1");
  if (word == "dense") return ParseDense();
  if (word == "dense_resource") return ParseResource();
  if (word != "array") return program_.String(word);
  scanner_.Expect('<');
  Attr array{.kind = Attr::kList, .text = scanner_.Word("a type")};
  if (scanner_.Accept(':')) {
    do {
      array.items.push_back({"", ParseAttribute(/*has_type=*/false)});
    } while (scanner_.Accept(','));
  }
  scanner_.Expect('>');
  return program_.Keep(std::move(array));
}

// The type follows the elements, so they are passed over, and read when it is known.
const Attr* AttributeParser::ParseDense() {
  const Location open = scanner_.Here();
  scanner_.Expect('<');
  const bool is_hex = scanner_.Rest().starts_with("\"0x");
  const std::string_view rest = scanner_.Rest();
  size_t end = 0;
  if (!is_hex) {
    end = rest.find('>');
    // A comment among the elements may have that character too.
    for (size_t comment = 0;
         end != rest.npos && (comment = rest.substr(0, end).find("//", comment)) != rest.npos;) {
      comment = rest.find('\n', comment);
      if (comment > end) end = rest.find('>', comment);
    }
    if (end == rest.npos) Refuse(open, "this bracket is never closed");
  }
  const std::string_view elements = is_hex ? scanner_.RawString().substr(2) : scanner_.Take(end);
  scanner_.Expect('>');
  scanner_.Expect(':');
  const Shape* type = ParseType();
  return program_.Dense(type, (is_hex ? DenseOfHex : DenseOfText)(program_, *type, elements));
}

const Attr* AttributeParser::ParseResource() {
  scanner_.Expect('<');
  const std::string_view name =
      scanner_.Peek() == '"' ? scanner_.RawString() : scanner_.Word("a resource's name");
  scanner_.Expect('>');
  scanner_.Expect(':');
  const Shape* type = ParseType();
  if (!type->is_array() || IsSymbolic(*type))
    Refuse(program_.LocationOf(name), "a constant cannot have the type {}", *type);
  auto* attribute = const_cast<Attr*>(program_.Dense(type, Literal::Elided(*type)));
  if (name != "__elided__") resources_.push_back({name, type, attribute});
  return attribute;
}

void AttributeParser::ResolveResources() {
  constexpr size_t kPrefix = std::string_view("0x04000000").size();  // The blob's alignment.
  StringViewMap<const Attr*> done;
  for (const auto& [name, type, attribute] : resources_) {
    const auto blob = blobs_.find(name);
    if (blob == blobs_.end() || blob->second.size() < kPrefix)
      Refuse(program_.LocationOf(name), "the file has no resource '{}'", name);
    const Attr*& values = done[name];
    if (values == nullptr || *values->shape != *type)
      values = program_.Dense(type, DenseOfHex(program_, *type, blob->second.substr(kPrefix)));
    *attribute = *values;
  }
}

const Attr* AttributeParser::ParseDialectAttribute() {
  const std::string_view name = scanner_.Name('#');
  if (scanner_.Peek() != '<') {
    const auto found = aliases_.find(name);
    return found == aliases_.end() ? program_.Unknown(name) : found->second;
  }
  if (Contains(kStructs, name)) return ParseStruct();
  if (name == "#sdy.mesh") return ParseMesh();
  if (name == "#stablehlo.bounds") {
    Fields bounds;
    scanner_.List('<', '>', [&] { bounds.push_back({"", ParseAttribute()}); });
    return program_.Dictionary({{"bounds", program_.List(std::move(bounds))}});
  }
  const Scanner start = scanner_;
  scanner_.Expect('<');
  const Attr* value = nullptr;
  if (name == "#stablehlo" || name == "#chlo") {  // `<comparison_direction LT>`
    scanner_.Word("the name of an enum");
    value = program_.String(scanner_.Word("a word"));
  } else if (name == "#stablehlo.result_accuracy_mode" || name == "#sdy.sharding_per_value") {
    value = ParseAttribute();
  } else if (name == "#stablehlo.conv" && scanner_.AcceptWord("raw")) {
    Fields fields;
    do {
      const std::string_view key = scanner_.Word("a key");
      scanner_.Expect('=');
      fields.push_back({key, ParseAttribute()});
    } while (scanner_.Accept(',') && scanner_.Peek() != '>');
    value = program_.Dictionary(std::move(fields));
  } else if (name == "#stablehlo.conv") {
    value = ParseConvolutionLabels();
  } else if (name == "#sdy" && scanner_.AcceptWord("manual_axes")) {
    value = ParseAxes();
  } else {
    scanner_ = start;
    scanner_.SkipBalanced();
    return program_.Unknown(name);
  }
  scanner_.Expect('>');
  return value;
}

const Attr* AttributeParser::ParseStruct() {
  Fields fields;
  scanner_.Expect('<');
  while (!scanner_.Accept('>')) {
    const std::string_view key = scanner_.Word("a key or '>'");
    scanner_.Expect('=');
    fields.push_back({key, ParseAttribute()});
    if (scanner_.Peek() != '>') scanner_.Expect(',');
  }
  return program_.Dictionary(std::move(fields));
}

const Attr* AttributeParser::ParseConvolutionLabels() {
  Fields fields;
  for (const LabelledArray& array : kLabelledArrays) {
    if (&array != kLabelledArrays) scanner_.Expect(&array == &kLabelledArrays[1] ? "x" : "->");
    const Location location = scanner_.Here();
    std::vector<std::pair<int64_t, int64_t>> numbered;
    int64_t position = 0;
    scanner_.List('[', ']', [&] {
      if (const int64_t label = IndexOf(array.labels, scanner_.Peek()); label >= 0) {
        scanner_.Take(1);
        fields.push_back({array.names[label], program_.Integer(position++)});
      } else {
        numbered.emplace_back(scanner_.Int(), position++);
      }
    });
    std::ranges::sort(numbered);
    Dims spatial;
    for (const auto& [number, place] : numbered) {
      if (number != std::ssize(spatial))
        Refuse(location, "the spatial dimensions must be numbered from 0, each once");
      spatial.push_back(place);
    }
    fields.push_back({array.spatial, program_.Integers(spatial)});
  }
  return program_.Dictionary(std::move(fields));
}

const Attr* AttributeParser::ParseMesh() {
  Fields axes;
  scanner_.Expect('<');
  scanner_.List('[', ']', [&] {
    const std::string_view name = ParseString();
    scanner_.Expect('=');
    axes.push_back({name, program_.Integer(scanner_.Int())});
  });
  Fields mesh = {{"axes", program_.Dictionary(std::move(axes))}};
  if (scanner_.Accept(',')) {
    scanner_.Expect("device_ids");
    scanner_.Expect('=');
    mesh.push_back({"device_ids", ParseAttribute()});
  }
  scanner_.Expect('>');
  return program_.Dictionary(std::move(mesh));
}

const Attr* AttributeParser::ParseAxes() {
  Fields axes;
  scanner_.List('{', '}', [&] {
    if (scanner_.Accept('?')) return;
    axes.push_back({"", program_.String(ParseString())});
    if (!scanner_.Accept(':')) return;
    scanner_.SkipBalanced();
    scanner_.Int();
    axes.back().value = program_.Unknown("a part of an axis");
  });
  return program_.List(std::move(axes));
}

// `<@mesh, [{"x"}, {?}p1], replicated={"y"}>`
const Attr* AttributeParser::ParseSharding() {
  scanner_.Expect('<');
  Fields sharding = {
      {"mesh", scanner_.AcceptWord("mesh") ? ParseMesh() : program_.String(ParseSymbol())}};
  scanner_.Expect(',');
  Fields dimensions;
  scanner_.List('[', ']', [&] {
    dimensions.push_back({"", ParseAxes()});
    if (scanner_.Peek() == 'p') scanner_.Word("a priority");
  });
  sharding.push_back({"dimensions", program_.List(std::move(dimensions))});
  while (scanner_.Accept(',')) {
    const std::string_view key = scanner_.Word("'replicated' or 'unreduced'");
    scanner_.Expect('=');
    const bool is_sum = scanner_.Peek() == '{' || scanner_.Word("a reduction") == "sum";
    const Attr* axes = ParseAxes();
    sharding.push_back({key, is_sum ? axes : program_.Unknown("a reduction that is not a sum")});
  }
  scanner_.Expect('>');
  return program_.Dictionary(std::move(sharding));
}

Origin* AttributeParser::OriginNamed(std::string_view alias) {
  Origin*& origin = origins_[alias];
  if (origin == nullptr) origin = program_.Keep(Origin{});
  return origin;
}

const Origin* AttributeParser::ParseOrigin() {
  if (!scanner_.AcceptWord("loc")) return nullptr;
  scanner_.Expect('(');
  const Origin* origin =
      scanner_.Peek() == '#' ? OriginNamed(scanner_.Name('#')) : program_.Keep(ParseOriginBody());
  scanner_.Expect(')');
  return origin;
}

Origin AttributeParser::ParseOriginBody() {
  const NestingGuard guard = Nest();
  if (scanner_.Peek() == '#') return {.inner = OriginNamed(scanner_.Name('#'))};
  if (scanner_.AcceptWord("unknown")) return {};
  Origin origin;
  if (scanner_.AcceptWord("callsite")) {
    scanner_.Expect('(');
    origin = ParseOriginBody();
    scanner_.Expect("at");
    ParseOriginBody();
    scanner_.Expect(')');
  } else if (scanner_.AcceptWord("fused")) {
    if (scanner_.Peek() == '<') scanner_.SkipBalanced();
    scanner_.List('[', ']', [&] {
      const Origin part = ParseOriginBody();
      if (origin.inner == nullptr) origin.inner = program_.Keep(part);
    });
  } else if (const std::string_view text = ParseString(); scanner_.Accept(':')) {
    origin = {.file = text, .line = scanner_.Int()};
    if (scanner_.Accept(':')) scanner_.Int();
    if (scanner_.AcceptWord("to")) {
      if (scanner_.Peek() != ':') scanner_.Int();
      scanner_.Expect(':');
      scanner_.Int();
    }
  } else {
    origin.name = text;
    if (scanner_.Accept('(')) {
      origin.inner = program_.Keep(ParseOriginBody());
      scanner_.Expect(')');
    }
  }
  return origin;
}

bool AttributeParser::ParseDefinition() {
  if (scanner_.Accept("{-#")) {
    // Of `dialect_resources: {builtin: {name: "0x..."}}`, only the last pairs matter.
    while (!scanner_.Accept("#-}")) {
      if (scanner_.Accept('{') || scanner_.Accept('}') || scanner_.Accept(',')) continue;
      const std::string_view key =
          scanner_.Peek() == '"' ? scanner_.RawString() : scanner_.Word("a key or '#-}'");
      scanner_.Expect(':');
      if (scanner_.Peek() == '"') {
        blobs_[key] = scanner_.RawString();
      } else if (scanner_.Peek() != '{') {
        scanner_.Word("a value");
      }
    }
    return true;
  }
  if (scanner_.Peek() != '#' && scanner_.Peek() != '!') return false;
  const std::string_view name = scanner_.Name(scanner_.Peek());
  scanner_.Expect('=');
  if (name[0] == '!') {
    const Shape* type = ParseType();
    types_[name] = type;
  } else if (const Origin* origin = ParseOrigin()) {
    *OriginNamed(name) = *origin;
  } else {
    const Attr* attribute = ParseAttribute();
    aliases_[name] = attribute;
  }
  return true;
}

}  // namespace hlocc::stablehlo
