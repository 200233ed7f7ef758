#include "lib/proto/values.h"

#include "lib/eval/ops.h"
#include "lib/io/source_array.h"
#include "lib/ir/shape_inference.h"
#include "lib/support/remedy.h"

namespace hlocc::proto {
namespace {

using enum ElementType;

enum ShapeField : uint8_t { kType = 2, kSizes, kElements, kLayout, kIsDynamic };
enum LayoutField : uint8_t { kMinorToMajor = 1, kTiles = 6 };
enum LiteralField : uint8_t { kShape = 1, kLiterals = 10 };

struct TypeCodes {
  ElementType type;
  int64_t number;  // In PrimitiveType.
  int field = 0;   // Of LiteralProto, with the elements.
};
constexpr TypeCodes kTypes[] = {
    {kPred, 1, 2},         {kS1, 30, 30},         {kS2, 26, 26},        {kS4, 21, 21},
    {kS8, 2, 15},          {kS16, 3, 17},         {kS32, 4, 4},         {kS64, 5, 5},
    {kU1, 31, 31},         {kU2, 27, 27},         {kU4, 22, 22},        {kU8, 6, 3},
    {kU16, 7, 16},         {kU32, 8, 6},          {kU64, 9, 7},         {kF16, 10, 11},
    {kBF16, 16, 13},       {kF32, 11, 8},         {kF64, 12, 9},        {kF8E5M2, 19, 19},
    {kF8E4M3, 28, 28},     {kF8E4M3FN, 20, 20},   {kF8E3M4, 29, 29},    {kF8E4M3B11FNUZ, 23, 23},
    {kF8E5M2FNUZ, 24, 24}, {kF8E4M3FNUZ, 25, 25}, {kF8E8M0FNU, 33, 33}, {kF6E3M2FN, 35, 35},
    {kF6E2M3FN, 36, 36},   {kF4E2M1FN, 32, 32},   {kC64, 15, 12},       {kC128, 18, 18},
    {kToken, 17},          {kOpaque, 14},         {kTuple, 13}};

std::shared_ptr<const Layout> ReadLayout(const Message& layout, const Shape& shape) {
  auto result = std::make_shared<Layout>(layout.Ints(kMinorToMajor));
  if (result->minor_to_major.empty()) return nullptr;
  if (!std::ranges::is_permutation(result->minor_to_major, Iota(shape.rank())))
    Refuse(layout.location(), "the layout of {} must list each of its dimensions once", shape);
  for (const Message& tile : layout.Children(kTiles)) {
    result->extras +=
        Format("{}({})", result->extras.empty() ? "T" : "", fmt::join(tile.Ints(1), ","));
  }
  return result;
}

// In the order of memory.
Literal ReadElements(const std::shared_ptr<const SourceFile>& source, const Message& literal,
                     const Shape& shape) {
  const int field = std::ranges::find(kTypes, shape.type(), &TypeCodes::type)->field;
  const int64_t count = shape.element_count();
  const auto check = [&](int64_t found, int64_t wanted) {
    if (found != wanted)
      Refuse(literal.location(), "this literal does not have the elements of {}", shape);
  };
  if (!literal.Has(field)) return count == 0 ? Literal(shape) : Literal::Elided(shape);
  if (shape.type() == kPred || (IsInteger(shape.type()) && BitWidth(shape.type()) >= 32)) {
    const Dims numbers = literal.Ints(field);
    check(std::ssize(numbers), count);
    Literal values(shape);
    for (int64_t i = 0; i < count; ++i) values.SetInt(i, numbers[i]);
    return values;
  }
  const std::string_view bytes = literal.Bytes(field);
  check(std::ssize(bytes), shape.byte_size());
  Literal stored = ArrayInSource(source, shape.WithoutLayout(), bytes);
  if (BitWidth(shape.type()) >= 8) return stored;
  Literal clean(shape);
  for (int64_t i = 0; i < count; ++i) clean.SetBits(i, stored.GetBits(i));
  return clean;
}

}  // namespace

int64_t TypeNumber(ElementType type) {
  return std::ranges::find(kTypes, type, &TypeCodes::type)->number;
}

std::optional<ElementType> TypeOfNumber(int64_t number) {
  const TypeCodes* codes = std::ranges::find(kTypes, number, &TypeCodes::number);
  return codes != std::end(kTypes) ? std::optional(codes->type) : std::nullopt;
}

Shape ReadShape(const Message& message) {
  const std::optional<ElementType> type = TypeOfNumber(message.Int(kType));
  if (!type)
    Refuse(UnsupportedErrorAt(message.location(), "unknown element type {}", message.Int(kType)));
  Shape shape(*type);
  if (shape.is_tuple()) {
    std::vector<Shape> elements;
    for (const Message& element : message.Children(kElements))
      elements.push_back(ReadShape(element));
    shape = Shape::Tuple(std::move(elements));
  } else if (shape.is_array()) {
    const Dims sizes = message.Ints(kSizes), dynamic = message.Ints(kIsDynamic);
    if (std::ssize(sizes) > Shape::kMaxRank)
      Refuse(
          LimitErrorAt(message.location(), "this shape has over {} dimensions", Shape::kMaxRank));
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
      Refuse(WithRemedy(Remedy::kExportSymbolicSizes,
                        ErrorAt(message.location(), "every dimension needs a size or a bound")));
    shape = Shape(*type, sizes);
    for (size_t i = 0; i < std::min(sizes.size(), dynamic.size()); ++i)
      shape.set_dynamic(i, dynamic[i] != 0);
    shape.set_layout(ReadLayout(message.Child(kLayout), shape));
  }
  if (!HasRepresentableSize(shape))
    Refuse(LimitErrorAt(message.location(), "this shape is too large"));
  return shape;
}

Literal ReadLiteral(const std::shared_ptr<const SourceFile>& source, const Message& literal) {
  const Shape shape = ReadShape(literal.Child(kShape));
  if (shape.is_token()) return Literal(shape);
  if (shape.is_tuple()) {
    std::vector<Literal> elements;
    for (const Message& element : literal.Children(kLiterals))
      elements.push_back(ReadLiteral(source, element));
    return Literal::Tuple(std::move(elements));
  }
  if (!shape.is_array()) Refuse(literal.location(), "a literal cannot have shape {}", shape);
  const Literal values = ReadElements(source, literal, shape);
  const bool is_row_major = shape.layout() == nullptr ||
                            std::ranges::is_sorted(shape.layout()->minor_to_major, std::greater());
  return is_row_major || values.is_elided() ? values : eval::FromMemoryOrder(values, shape);
}

}  // namespace hlocc::proto
