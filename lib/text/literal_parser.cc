// Values go straight into the literal's bytes, so a constant takes no more memory than its text and
// its elements.
#include "lib/text/literal_parser.h"

#include <fast_float/fast_float.h>

#include <charconv>
#include <cmath>

#include "lib/ir/elided.h"
#include "lib/ir/shape_inference.h"
#include "lib/text/shape_parser.h"

namespace hlocc {
namespace {

constexpr int64_t kMaxBareZeros = 1 << 16;

// `(0x1234)` after `nan` gives the mantissa bits.
uint64_t WithNanPayload(Lexer& lexer, ElementType type, uint64_t nan) {
  const FloatFormat& format = GetTypeInfo(type).format;
  const uint64_t mask = (uint64_t{1} << format.mantissa_bits) - 1;
  const std::string_view text = lexer.PeekAtom();
  uint64_t payload = 0;
  if (!text.starts_with("0x") ||
      std::from_chars(text.data() + 2, text.data() + text.size(), payload, 16).ptr !=
          text.data() + text.size() ||
      payload == 0 || payload > mask) {
    lexer.Expected(Format("a payload from 0x1 to {:#x} for a NaN of type {}", mask, type));
  }
  lexer.Take(text.size());
  lexer.Expect(')');
  return format.non_finite == NonFinite::kIeee ? (nan & ~mask) | payload : nan;
}

uint64_t ParseFloatBits(Lexer& lexer, ElementType type) {
  const int64_t start = lexer.offset();
  const double value = ParseFloat(lexer);
  const uint64_t bits = EncodeFloat(type, value);
  if (std::isnan(value) && lexer.Accept('(')) return WithNanPayload(lexer, type, bits);
  if (lexer.ok() && Overflowed(type, value, bits)) {
    lexer.Fail(lexer.Of(lexer.Since(start)), "{} is out of range for {}", lexer.Since(start), type);
  }
  return bits;
}

uint64_t ParseIntegerBits(Lexer& lexer, ElementType type) {
  const bool is_pred = type == ElementType::kPred;
  if (is_pred && StartsWord(lexer.Peek())) return lexer.Bool() ? 1 : 0;
  const std::string_view text = lexer.Rest();
  const bool negative = text.starts_with('-');
  uint64_t magnitude = 0;
  const auto [end, error] =
      std::from_chars(text.data() + (negative ? 1 : 0), text.data() + text.size(), magnitude);
  if (error == std::errc::invalid_argument || ContinuesWord(*end)) {
    lexer.Expected(is_pred ? "true or false" : Format("an integer for {}", type));
  }
  const std::string_view token = lexer.Take(end - text.data());
  if (is_pred) return magnitude != 0 || error != std::errc() ? 1 : 0;
  const uint64_t all_ones = ~uint64_t{0} >> (64 - BitWidth(type));
  const uint64_t highest = IsSigned(type) ? all_ones >> 1 : all_ones;
  const uint64_t lowest = IsSigned(type) ? highest + 1 : 0;
  if (error != std::errc() || magnitude > (negative ? lowest : highest)) {
    lexer.Fail(lexer.Of(token), "{} is out of range for {}, which holds {}{} to {}", token, type,
               IsSigned(type) ? "-" : "", lowest, highest);
  }
  return negative ? -magnitude : magnitude;
}

class ArrayParser {
 public:
  ArrayParser(Lexer& lexer, const Shape& shape)
      : lexer_(lexer), shape_(shape), type_(ComponentType(shape.type())) {}

  Literal Parse() {
    const int64_t count = shape_.element_count();
    // A huge shape may come with two values. Those are read only to find where the list falls
    // short.
    has_room_ = count <= std::ssize(lexer_.Rest());
    if (has_room_) parts_ = Literal(Shape(type_, {type_ == shape_.type() ? count : 2 * count}));
    ParseDimension(0);
    return lexer_.ok() ? parts_.Reshaped(shape_) : Literal();
  }

 private:
  void ParsePart() {
    const uint64_t bits =
        is_float_ ? ParseFloatBits(lexer_, type_) : ParseIntegerBits(lexer_, type_);
    if (has_room_) parts_.SetBits(next_++, bits);
  }

  void ParseElement() {
    if (type_ == shape_.type()) return ParsePart();
    if (!lexer_.Accept('(')) return lexer_.Expected("a complex number, written (re, im)");
    ParsePart();
    lexer_.Expect(',');
    ParsePart();
    lexer_.Expect(')');
  }

  void ParseDimension(int64_t d) {
    if (d == shape_.rank()) return ParseElement();
    if (!lexer_.Accept('{')) {
      return lexer_.Expected(Format("'{{' to open dimension {} of {}", d, shape_));
    }
    int64_t count = 0;
    for (; lexer_.ok() && lexer_.Peek() != '}'; ++count) {
      if (count == shape_.dim(d)) {
        return lexer_.Expected(
            Format("'}}' after the {} entries of dimension {} of {}", count, d, shape_));
      }
      ParseDimension(d + 1);
      lexer_.Accept(',');
    }
    if (count < shape_.dim(d)) {
      lexer_.Fail(lexer_.Here(), "dimension {} of {} has {} entries, but this list has {}", d,
                  shape_, shape_.dim(d), count);
    }
    lexer_.Expect('}');
  }

  Lexer& lexer_;
  const Shape& shape_;
  const ElementType type_;  // Of the parts; a complex element has two.
  const bool is_float_ = IsFloat(type_);
  bool has_room_ = false;
  Literal parts_;
  int64_t next_ = 0;
};

Literal ParseArray(Lexer& lexer, const Shape& shape) {
  if (Contains(shape.dims(), Shape::kUnbounded)) {
    lexer.Fail(lexer.Here(), "a literal cannot have shape {}", shape);
    return Literal();
  }
  const int64_t count = shape.element_count();
  const bool is_bare = shape.rank() > 0 && count > 0 && lexer.Peek() != '{' && lexer.Peek() != '[';
  if (!is_bare) return ArrayParser(lexer, shape).Parse();
  const Shape scalar(shape.type());
  const Literal value = ArrayParser(lexer, scalar).Parse();
  // Filling the array with the value, and following it with zeros, may come to the same.
  if (count == 1) return value.Reshaped(shape);
  if (count <= kMaxBareZeros && value == Literal(scalar)) return Literal(shape);
  return Literal::Elided(shape, &value);
}

bool AcceptElision(Lexer& lexer) {
  Lexer ahead = lexer;
  if (!ahead.Accept('{') || !ahead.Accept("...")) return false;
  lexer = ahead;
  lexer.Expect('}');
  return true;
}

// Whether a shape comes before the values. Both start with '(' for a tuple, so this tries.
bool HasShapePrefix(const Lexer& lexer) {
  if (lexer.Peek() != '(') return StartsShape(lexer);
  Lexer ahead = lexer;
  if (!ahead.Accept('(') || !StartsShape(ahead)) return false;
  ahead = lexer;
  ShapeParser(ahead, /*before_values=*/true).Parse();
  return ahead.Peek() == '(';
}

}  // namespace

// Types without infinity or NaN saturate.
bool Overflowed(ElementType type, double value, uint64_t bits) {
  const double rounded = DecodeFloat(type, bits);
  if (!std::isfinite(rounded)) return std::isfinite(value);
  const FloatFormat& format = GetTypeInfo(type).format;
  return format.non_finite == NonFinite::kNone && rounded != 0 &&
         std::fabs(value - rounded) > std::ldexp(1, std::max(std::ilogb(rounded), 1 - format.bias) -
                                                        format.mantissa_bits - 1);
}

double ParseFloat(Lexer& lexer) {
  const std::string_view text = lexer.Rest();
  const bool negative = text.starts_with('-');
  const char first = text.data()[negative ? 1 : 0];
  if (!IsDigit(first) && first != '.') {
    const std::string_view atom = lexer.PeekAtom();
    const std::string_view word = atom.substr(negative ? 1 : 0);
    if (word != "inf" && word != "nan") lexer.Expected("a number");
    lexer.Take(atom.size());
    return std::copysign(word == "inf" ? HUGE_VAL : std::nan(""), negative ? -1 : 1);
  }
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || ContinuesWord(*end)) lexer.Expected("a number");
  if (std::isinf(value)) lexer.Fail(lexer.Here(), "this number is too large for any type");
  lexer.Take(end - text.data());
  return value;
}

Literal ParseValues(Lexer& lexer, const Shape& shape) {
  if (HasShapePrefix(lexer)) {
    const Location location = lexer.Here();
    const Shape written = ShapeParser(lexer, /*before_values=*/true).Parse();
    if (!Compatible(written, shape)) {
      lexer.Fail(location, "this literal is {}, but {} is needed", written, shape);
    }
  }
  if (shape.is_token()) return Literal(shape);
  if (shape.is_array()) {
    return AcceptElision(lexer) ? Literal::Elided(shape) : ParseArray(lexer, shape);
  }
  if (!shape.is_tuple()) lexer.Fail(lexer.Here(), "a literal cannot have shape {}", shape);
  if (Lexer after = lexer; AcceptElision(after)) {
    std::vector<Literal> leaves;
    for (const Shape& leaf : shape.Leaves()) leaves.push_back(Literal::Elided(leaf));
    lexer = after;
    return Literal::FromLeaves(shape, leaves);
  }
  std::vector<Literal> elements;
  lexer.Expect('(');
  for (const Shape& element : shape.elements()) {
    if (!elements.empty()) lexer.Expect(',');
    if (!lexer.ok()) break;
    elements.push_back(ParseValues(lexer, element));
  }
  lexer.Expect(')');
  return Literal::Tuple(std::move(elements));
}

Literal ParseShapedLiteral(Lexer& lexer) {
  if (lexer.Peek() != '(' || HasShapePrefix(lexer)) {
    const Shape shape = ShapeParser(lexer, /*before_values=*/true).Parse();
    const Location location = lexer.Here();
    Literal literal = ParseValues(lexer, shape);
    // Only `constant(...)` has XLA's leniency about a bare value.
    if (const std::optional<Literal> array = FindArrayWithBareValue(literal))
      lexer.Fail(location, "expected '{{' and the values of {}", array->shape());
    return literal;
  }
  const Lexer::Nested nested(lexer);
  std::vector<Literal> elements;
  lexer.List('(', ')', [&] { elements.push_back(ParseShapedLiteral(lexer)); });
  return Literal::Tuple(std::move(elements));
}

}  // namespace hlocc
