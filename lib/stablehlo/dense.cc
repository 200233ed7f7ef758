#include "lib/stablehlo/dense.h"

#include <array>

#include "lib/io/source_array.h"
#include "lib/stablehlo/scanner.h"

namespace hlocc::stablehlo {
namespace {

void CheckIsStaticArray(const Shape& type, Location location) {
  if (!type.is_array() || IsSymbolic(type) || !type.is_static())
    Refuse(location, "a constant cannot have the type {}", type);
}

// The shape in which `size` bytes hold the elements. That of u8 means eight preds to a byte.
Shape StoredShape(const Shape& type, int64_t size, Location location) {
  CheckIsStaticArray(type, location);
  if (size == type.byte_size()) return type;
  if (type.type() == ElementType::kPred && size == CeilDiv(type.element_count(), 8))
    return Shape(ElementType::kU8, {size});
  if (size == ByteWidth(type.type())) return Shape(type.type());
  Refuse(location, "a constant of type {} needs {} bytes, but has {}", type, type.byte_size(),
         size);
}

// Unpacks preds, and clears the bits above a narrow value.
Literal Unpacked(const Shape& type, const Literal& stored) {
  if (BitWidth(type.type()) >= 8) return stored;
  const bool is_packed = stored.type() != type.type();
  Literal values(is_packed ? type : stored.shape());
  for (int64_t i = 0, count = values.shape().element_count(); i < count; ++i)
    values.SetBits(i, is_packed ? stored.GetBits(i / 8) >> i % 8 & 1 : stored.GetBits(i));
  return values;
}

constexpr uint8_t kNotHex = 16;
constexpr auto kHexValues = [] {
  std::array<uint8_t, 256> values = {};
  values.fill(kNotHex);
  for (uint8_t i = 0; i < 16; ++i)
    values["0123456789abcdef"[i]] = values["0123456789ABCDEF"[i]] = i;
  return values;
}();

class ElementParser {
 public:
  ElementParser(const Program& program, const Shape& type, std::string_view text)
      : scanner_(program, text), type_(type), part_(ComponentType(type.type())) {}

  Literal Parse() {
    const bool is_list = scanner_.Peek() == '[';
    if (scanner_.AtEnd() && type_.element_count() == 0) return Literal(type_);
    const Shape shape = is_list ? type_ : Shape(type_.type());
    // A huge type may come with a short list, which is read only to find where it falls short.
    has_room_ = shape.element_count() <= std::ssize(scanner_.Rest());
    if (has_room_)
      parts_ = Literal(Shape(part_, {shape.element_count() * (part_ == type_.type() ? 1 : 2)}));
    ParseDimension(is_list ? 0 : type_.rank());
    if (!scanner_.AtEnd()) scanner_.Expected("'>'");
    return parts_.Reshaped(shape);
  }

 private:
  void ParseDimension(int64_t d) {
    if (d == type_.rank()) return ParseElement();
    const Location start = scanner_.Here();
    int64_t count = 0;
    scanner_.List('[', ']', [&] {
      if (count++ == type_.dim(d))
        Refuse(scanner_.Here(), "dimension {} of {} has only {} entries", d, type_, type_.dim(d));
      ParseDimension(d + 1);
    });
    if (count < type_.dim(d)) {
      Refuse(start, "dimension {} of {} has {} entries, but this list has {}", d, type_,
             type_.dim(d), count);
    }
  }

  void ParseElement() {
    if (part_ == type_.type()) return ParsePart();
    scanner_.Expect('(');
    ParsePart();
    scanner_.Expect(',');
    ParsePart();
    scanner_.Expect(')');
  }

  void ParsePart() {
    const uint64_t bits = ParseBits();
    if (has_room_) parts_.SetBits(next_++, bits);
  }

  uint64_t ParseBits() {
    if (part_ == ElementType::kPred && scanner_.AcceptWord("true")) return 1;
    if (part_ == ElementType::kPred && scanner_.AcceptWord("false")) return 0;
    const Scanner::Number number = scanner_.ParseNumber();
    if (IsFloat(part_) && !number.is_hex) return EncodeFloat(part_, number.real);
    // An integer type of MLIR's without a sign takes the values of both kinds.
    const uint64_t all_ones = ~uint64_t{0} >> (64 - BitWidth(part_));
    const uint64_t most = !number.is_negative ? all_ones : IsSigned(part_) ? all_ones / 2 + 1 : 0;
    if (!number.is_integer || number.magnitude > most)
      Refuse(number.location, "this is not a value of type {}", part_);
    return number.is_negative ? -number.magnitude : number.magnitude;
  }

  Scanner scanner_;
  const Shape& type_;
  const ElementType part_;
  bool has_room_ = false;
  Literal parts_;
  int64_t next_ = 0;
};

}  // namespace

Literal DenseOfBytes(const Program& program, const Shape& type, std::string_view bytes) {
  const Shape stored = StoredShape(type, std::ssize(bytes), program.LocationOf(bytes));
  return Unpacked(type, ArrayInSource(program.source(), stored, bytes));
}

Literal DenseOfHex(const Program& program, const Shape& type, std::string_view digits) {
  const Location location = program.LocationOf(digits);
  Literal stored(StoredShape(type, std::ssize(digits) / 2, location));
  std::byte* const bytes = stored.mutable_data();
  uint8_t seen = digits.size() % 2 == 0 ? 0 : kNotHex;
  for (size_t i = 0; i < digits.size() / 2; ++i) {
    const uint8_t high = kHexValues[static_cast<uint8_t>(digits[2 * i])];
    const uint8_t low = kHexValues[static_cast<uint8_t>(digits[2 * i + 1])];
    seen |= high | low;
    bytes[i] = static_cast<std::byte>(high << 4 | low);
  }
  if (seen >= kNotHex) Refuse(location, "expected two hexadecimal digits for each byte");
  return Unpacked(type, stored);
}

Literal DenseOfText(const Program& program, const Shape& type, std::string_view text) {
  CheckIsStaticArray(type, program.LocationOf(text));
  return ElementParser(program, type, text).Parse();
}

}  // namespace hlocc::stablehlo
