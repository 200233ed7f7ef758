#include "lib/text/shape_parser.h"

#include <cstring>

#include "lib/ir/shape_inference.h"
#include "lib/support/diagnostic.h"

namespace hlocc {
namespace {

constexpr size_t kLongestKnownText = 128;

// NumPy's and MLIR's names for types, as prefixes of the width.
constexpr std::pair<std::string_view, std::string_view> kForeignTypes[] = {
    {"bfloat", "bf"}, {"float", "f"}, {"complex", "c"}, {"uint", "u"},   {"int", "s"},
    {"ui", "u"},      {"si", "s"},    {"i", "s"},       {"bool", "pred"}};

std::string SuggestType(std::string_view word) {
  std::string name(word);
  for (const auto& [foreign, ours] : kForeignTypes) {
    if (!word.starts_with(foreign)) continue;
    name.replace(0, foreign.size(), ours);
    break;
  }
  std::vector<std::string_view> names;
  for (const TypeInfo& info : AllTypes()) names.push_back(info.name);
  return DidYouMean(name, names);
}

}  // namespace

bool StartsShape(const Lexer& lexer) {
  if (!StartsWord(lexer.Peek())) return lexer.Peek() == '(';
  return lexer.PeekAfterWord() == '[' || lexer.Rest().starts_with("b(");
}

Dims ParseIntList(Lexer& lexer, char open, char close) {
  Dims values;
  lexer.List(open, close, [&] { values.push_back(lexer.Int()); });
  return values;
}

Shape ShapeParser::Parse() {
  const int64_t start = lexer_.offset();
  Shape shape = ParseUnchecked();
  if (HasRepresentableSize(shape)) return shape;
  lexer_.Fail(LimitErrorAt(lexer_.Of(lexer_.Since(start)),
                           "{} is larger than the limit of 2^{} bytes", shape,
                           std::countr_zero<uint64_t>(kMaxShapeBytes)));
  return Shape();
}

Shape ShapeParser::ParseUnchecked() {
  const bool is_buffer = lexer_.Peek() == 'b' && lexer_.Accept("b(");
  if (!is_buffer && lexer_.Peek() != '(') return before_values_ ? ParseArray() : ParseKnownArray();
  const Lexer::Nested nested(lexer_);
  if (is_buffer) {
    Shape buffer = Shape::Buffer(ParseUnchecked());
    lexer_.Expect(')');
    return buffer;
  }
  std::vector<Shape> elements;
  lexer_.List('(', ')', [&] { elements.push_back(ParseUnchecked()); });
  return Shape::Tuple(std::move(elements));
}

// Guesses where the shape's text ends, and keeps the shape when the guess proves right.
Shape ShapeParser::ParseKnownArray() {
  const std::string_view rest = lexer_.Rest().substr(0, kLongestKnownText);
  size_t length = rest.find(']') + 1;
  const bool has_layout = rest.substr(length).starts_with('{');
  if (has_layout) length = rest.find('}', length) + 1;
  const std::string_view text = rest.substr(0, length);
  if (const auto known = arrays_.find(text); known != arrays_.end()) {
    lexer_.Take(length);
    Shape shape = known->second;
    if (!has_layout && StartsLayout(shape)) ParseLayout(shape);
    return shape;
  }
  const int64_t start = lexer_.offset();
  Shape shape = ParseArray();
  if (lexer_.ok() && lexer_.Since(start).size() == length) arrays_.emplace(text, shape);
  return shape;
}

Shape ShapeParser::ParseArray() {
  const std::string_view word = lexer_.Word("a shape");
  const std::optional<ElementType> type = FindElementType(word);
  if (!type) {
    lexer_.Fail(lexer_.Of(word), "unknown element type '{}'{}", word, SuggestType(word));
    return Shape();
  }
  Dims dims;
  uint64_t dynamic = 0;
  lexer_.List('[', ']', [&] {
    if (dims.size() == Shape::kMaxRank) {
      return lexer_.Fail(
          LimitErrorAt(lexer_.Here(), "an array has at most {} dimensions", Shape::kMaxRank));
    }
    const bool unbounded = lexer_.Accept('?');
    if (unbounded || (lexer_.Peek() == '<' && lexer_.Accept("<="))) {
      dynamic |= uint64_t{1} << dims.size();
    }
    if (!unbounded && !IsDigit(lexer_.Peek())) return lexer_.Expected("a dimension's size");
    dims.push_back(unbounded ? Shape::kUnbounded : lexer_.Int());
  });
  Shape shape(*type, std::move(dims));
  for (; dynamic != 0; dynamic &= dynamic - 1) shape.set_dynamic(std::countr_zero(dynamic), true);
  if (!shape.is_array() && shape.rank() > 0) {
    lexer_.Fail(lexer_.Of(word), "{}[] has no dimensions", word);
  }
  if (StartsLayout(shape)) ParseLayout(shape);
  return shape;
}

// A brace after a shape may also open a computation's body or a literal's values.
bool ShapeParser::StartsLayout(const Shape& shape) const {
  if (lexer_.Peek() != '{') return false;
  Lexer ahead = lexer_;
  ahead.Take(1);
  if (shape.rank() == 0 && (ahead.Peek() == '}' || ahead.Peek() == ':')) return true;
  if (!IsDigit(ahead.Peek()) && ahead.Peek() != ':') return false;
  if (!before_values_) return true;
  ahead.Take(std::strcspn(ahead.Rest().data(), "{}"));
  return ahead.Accept('}') && ahead.Peek() == '{';
}

void ShapeParser::ParseLayout(Shape& shape) {
  const int64_t start = lexer_.offset();
  auto layout = std::make_shared<Layout>();
  lexer_.Expect('{');
  if (IsDigit(lexer_.Peek())) {
    do {
      layout->minor_to_major.push_back(lexer_.Int());
    } while (lexer_.Accept(','));
  }
  if (lexer_.Accept(':')) layout->extras = ParseLayoutExtras();
  lexer_.Expect('}');
  if (std::ssize(layout->minor_to_major) != shape.rank() ||
      !OtherDims(shape.rank(), layout->minor_to_major).empty()) {
    return lexer_.Fail(lexer_.Of(lexer_.Since(start)),
                       "the layout of {} must list each of its {} dimensions once", shape,
                       shape.rank());
  }
  shape.set_layout(std::move(layout));
}

// Each extra is a key and arguments in parentheses, as in `T(8,128)(2,1)S(1)`.
std::string ShapeParser::ParseLayoutExtras() {
  constexpr std::string_view kKeys[] = {"SC", "D", "T", "L", "#", "*", "E", "S", "M"};
  std::string extras;
  while (lexer_.ok() && lexer_.Peek() != '}') {
    const auto* key = std::ranges::find_if(kKeys, [&](auto k) { return lexer_.Accept(k); });
    if (key == std::end(kKeys)) {
      lexer_.Expected("a part of a layout, such as T(8,128), or '}'");
      break;
    }
    std::string extra(*key);
    do {
      extra += lexer_.Balanced('(', ')');
    } while (lexer_.Peek() == '(');
    if (*key != "D") extras += extra;  // Sparsity, which XLA no longer has.
  }
  return extras;
}

}  // namespace hlocc
