// An entry starts with a code that its dialect chose. A type is decoded to an attribute: kType for
// that of a value, kString for an element type, and kUnknown for any that hlocc lacks.
#include "lib/stablehlo/bytecode_tables.h"

#include "lib/stablehlo/attribute_text.h"
#include "lib/stablehlo/dense.h"

namespace hlocc::stablehlo {
namespace {

// clang-format off
enum class VhloAttr : uint8_t {
  kArray = 1, kBoolean, kDictionary = 6, kFloat = 8, kInteger, kOutputOperandAlias, kString = 14,
  kTensor, kType = 17, kTypeExtensions, kResultAccuracy = 20, kAxis = 22, kGroupsAlongAxes, kMeshAxis,
  kMesh,
};
enum class VhloTypeCode : uint8_t {
  kComplex = 1, kFunction = 8, kTensor = 20, kEncodedTensor, kToken, kTuple, kQuantized, kUnranked,
  kQuantizedPerAxis = 30, kNone = 33, kFuture = 42,
};
enum class BuiltinAttr : uint8_t {
  kArray, kDictionary, kString, kTypedString, kSymbol, kType = 6, kUnit, kInteger, kFloat,
  kCallSite, kFileLineColumn, kFused, kFusedWithMetadata, kName, kDense = 18, kFileRange = 22,
};
enum class BuiltinTypeCode : uint8_t {
  kInteger, kComplex = 9, kTensor = 13, kEncodedTensor, kTuple,
};
enum class ShardyAttr : uint8_t {
  kManualAxes, kMeshAxis, kMesh, kAxis = 4, kDimension, kSharding, kShardings,
  kUnreducedSharding = 15, kUnreducedShardings,
};

// By code.
constexpr std::string_view kVhloElementTypes[] = {
    "i1", "", "bf16", "f16", "f32", "f64", "f8E4M3FN", "f8E5M2", "", "index",
    "i4", "i8", "i16", "i32", "i64", "ui4", "ui8", "ui16", "ui32", "ui64",
    "", "", "", "", "", "", "", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3B11FNUZ",
    "", "i2", "ui2", "", "tf32", "f8E4M3", "f8E3M4", "f4E2M1FN", "f6E2M3FN", "f6E3M2FN",
    "f8E8M0FNU"};
constexpr std::string_view kBuiltinElementTypes[] = {"", "index", "", "bf16", "f16", "f32", "f64"};

struct Enum {
  uint64_t code;
  std::string_view words[6];
};
constexpr Enum kVhloEnums[] = {
    {3, {"EQ", "NE", "GE", "GT", "LE", "LT"}},
    {4, {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}},
    {5, {"API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
         "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"}},
    {7, {"FFT", "IFFT", "RFFT", "IRFFT"}},
    {11, {"DEFAULT", "HIGH", "HIGHEST"}},
    {12, {"DEFAULT", "THREE_FRY", "PHILOX"}},
    {13, {"", "UNIFORM", "NORMAL"}},
    {16, {"", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}},
    {19, {"DEFAULT", "HIGHEST", "TOLERANCE"}}};
// clang-format on

// Empty past the end.
std::string_view WordAt(std::span<const std::string_view> words, uint64_t index) {
  return index < words.size() ? words[index] : "";
}

// No code is as large as the last value of a byte.
template <typename Code>
Code As(uint64_t code) {
  return static_cast<Code>(std::min<uint64_t>(code, UINT8_MAX));
}

}  // namespace

BytecodeTables::BytecodeTables(Program& program, std::string_view offsets, std::string_view data,
                               std::span<const std::string_view> strings,
                               std::span<const std::string_view> dialects)
    : program_(program), strings_(strings) {
  ByteReader in(program, offsets), bytes(program, data);
  const size_t attribute_count = in.Count(), type_count = in.Count();
  for (const auto& [table, count] :
       {std::pair(&attributes_, attribute_count), {&types_, type_count}}) {
    while (table->size() < count) {
      const std::string_view dialect = in.In(dialects, in.Unsigned());
      for (size_t n = in.Count(); n > 0; --n) {
        const auto [size, has_code] = in.Flagged();
        table->push_back({dialect, bytes.Bytes(size), !has_code});
      }
    }
  }
}

const Attr* BytecodeTables::Decode(Entry& entry, Decoder vhlo, Decoder builtin, Decoder shardy) {
  if (entry.is_decoded) return entry.attribute;
  ByteReader in(program_, entry.bytes);
  const NestingGuard guard(depth_, kMaxNesting, in.Here());
  const Decoder decoder = entry.dialect == "vhlo"      ? vhlo
                          : entry.dialect == "builtin" ? builtin
                          : entry.dialect == "sdy"     ? shardy
                                                       : nullptr;
  if (entry.is_text && entry.dialect == "builtin") {
    Scanner scanner(program_, entry.bytes);
    entry.attribute = AttributeParser(program_, scanner).ParseAttribute();
  } else if (entry.is_text || decoder == nullptr) {
    entry.attribute = program_.Unknown(program_.Keep(Format("of the dialect '{}'", entry.dialect)));
  } else {
    entry.attribute = (this->*decoder)(in);
  }
  entry.is_decoded = true;
  return entry.attribute;
}

const Attr* BytecodeTables::Attribute(const ByteReader& in, uint64_t number) {
  return Decode(in.In(attributes_, number), &BytecodeTables::VhloAttribute,
                &BytecodeTables::BuiltinAttribute, &BytecodeTables::ShardyAttribute);
}

const Attr* BytecodeTables::AnyType(const ByteReader& in, uint64_t number) {
  return Decode(in.In(types_, number), &BytecodeTables::VhloType, &BytecodeTables::BuiltinType,
                nullptr);
}

const Shape* BytecodeTables::Type(const ByteReader& in, uint64_t number) {
  const Attr* type = AnyType(in, number);
  if (type != nullptr && type->kind == Attr::kType) return type->shape;
  if (type != nullptr && type->kind == Attr::kString) {
    if (const auto element = FindMlirType(type->text))
      return program_.Keep(Shape(*element), in.Here());
  }
  Refuse(UnsupportedErrorAt(in.Here(), "a type here is not supported: {}",
                            type == nullptr ? "none" : type->text));
}

const Attr* BytecodeTables::Present(ByteReader& in) {
  const Attr* attribute = Attribute(in);
  return attribute != nullptr ? attribute : program_.Unknown("none");
}

const Attr* BytecodeTables::List(ByteReader& in) {
  Fields items;
  for (size_t n = in.Count(); n > 0; --n) items.push_back({"", Present(in)});
  return program_.List(std::move(items));
}

const Attr* BytecodeTables::Dictionary(ByteReader& in) {
  Fields items;
  for (size_t n = in.Count(); n > 0; --n) items.push_back({Present(in)->text, Present(in)});
  return program_.Dictionary(std::move(items));
}

const Attr* BytecodeTables::Integers(ByteReader& in) {
  Dims values;
  for (size_t n = in.Count(); n > 0; --n) values.push_back(in.Signed());
  return program_.Integers(values);
}

const Attr* BytecodeTables::Number(ByteReader& in) {
  const Attr* name = AnyType(in, in.Unsigned());
  const auto type = name != nullptr ? FindMlirType(name->text) : std::nullopt;
  if (!type) return program_.Unknown("a number of an unknown type");
  Literal value{Shape(*type)};
  value.SetBits(0, BitWidth(*type) <= 8 ? in.Byte() : in.Signed());
  if (!IsFloat(*type)) return program_.Integer(value.GetInt(0), name->text);
  return program_.Keep(Attr{.kind = Attr::kFloat, .real = value.GetDouble(0), .text = name->text});
}

const Attr* BytecodeTables::Dense(ByteReader& in) {
  const Shape* type = Type(in);
  return program_.Dense(type, DenseOfBytes(program_, *type, in.Blob()));
}

const Attr* BytecodeTables::TypeList(ByteReader& in) {
  Fields items;
  for (size_t n = in.Count(); n > 0; --n) items.push_back({"", program_.Type(Type(in))});
  return program_.List(std::move(items));
}

const Attr* BytecodeTables::Complex(ByteReader& in) {
  const ElementType part = Type(in)->type();
  if (part != ElementType::kF32 && part != ElementType::kF64)
    return program_.Unknown("complex, with parts other than f32 or f64");
  return program_.Type(program_.Keep(
      Shape(part == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128), in.Here()));
}

const Attr* BytecodeTables::Tensor(ByteReader& in, bool has_encoding) {
  const Attr* bounds = has_encoding ? Find(Present(in)->items, "bounds") : nullptr;
  if (has_encoding && bounds == nullptr) return program_.Unknown("a tensor with an encoding");
  Dims sizes, limits;
  for (size_t n = in.Count(); n > 0; --n) sizes.push_back(std::max(in.Signed(), Shape::kUnbounded));
  const Shape* element = Type(in);
  if (!element->is_scalar()) in.Damaged("the elements of a tensor are not numbers");
  if (bounds != nullptr) {
    for (const Field& bound : bounds->items) limits.push_back(bound.value->integer);
  }
  return program_.Type(program_.Keep(WithBounds(Shape(element->type(), sizes), limits), in.Here()));
}

const Attr* BytecodeTables::Tuple(ByteReader& in) {
  std::vector<Shape> elements;
  for (size_t n = in.Count(); n > 0; --n) elements.push_back(*Type(in));
  return program_.Type(program_.Keep(Shape::Tuple(std::move(elements)), in.Here()));
}

const Attr* BytecodeTables::VhloType(ByteReader& in) {
  using enum VhloTypeCode;
  const uint64_t code = in.Unsigned();
  switch (As<VhloTypeCode>(code)) {
    case kComplex:
      return Complex(in);
    case kFunction:
      return program_.Dictionary({{"arguments", TypeList(in)}, {"results", TypeList(in)}});
    case kTensor:
    case kEncodedTensor:
      return Tensor(in, As<VhloTypeCode>(code) == kEncodedTensor);
    case kToken:
      return program_.Type(program_.Keep(Shape::Token(), in.Here()));
    case kTuple:
      return Tuple(in);
    case kQuantized:
    case kQuantizedPerAxis:
      return program_.Unknown("a quantized type; use integers and scales");
    case kUnranked:
      return program_.Unknown("a tensor without a rank; export for given shapes");
    case kNone:
      return nullptr;
    case kFuture:  // Nothing overlaps, so a future is its value.
      if (in.Count() == 1) return program_.Type(Type(in));
      return program_.Unknown("a future of several values");
  }
  const std::string_view name = WordAt(kVhloElementTypes, code);
  if (!name.empty()) return program_.String(name);
  return program_.Unknown(program_.Keep(Format("VHLO's type number {}", code)));
}

const Attr* BytecodeTables::BuiltinType(ByteReader& in) {
  using enum BuiltinTypeCode;
  const uint64_t code = in.Unsigned();
  switch (As<BuiltinTypeCode>(code)) {
    case kInteger: {
      const uint64_t both = in.Unsigned();
      return program_.String(program_.Keep(Format("{}i{}", both % 4 == 2 ? "u" : "", both / 4)));
    }
    case kComplex:
      return Complex(in);
    case kTensor:
    case kEncodedTensor:
      return Tensor(in, As<BuiltinTypeCode>(code) == kEncodedTensor);
    case kTuple:
      return Tuple(in);
  }
  const std::string_view name = WordAt(kBuiltinElementTypes, code);
  if (!name.empty()) return program_.String(name);
  return program_.Unknown(program_.Keep(Format("MLIR's type number {}", code)));
}

const Attr* BytecodeTables::VhloAttribute(ByteReader& in) {
  using enum VhloAttr;
  const uint64_t code = in.Unsigned();
  const auto real = [&] {
    return program_.Keep(Attr{.kind = Attr::kFloat, .real = std::bit_cast<double>(in.Signed())});
  };
  switch (As<VhloAttr>(code)) {
    case kArray:
      return List(in);
    case kBoolean:
      return program_.Integer(in.Unsigned() != 0 ? 1 : 0, "i1");
    case kDictionary:
      return Dictionary(in);
    case kFloat:
    case kInteger:
      return Number(in);
    case kOutputOperandAlias:
      return program_.Dictionary({{"output_tuple_indices", Integers(in)},
                                  {"operand_index", program_.Integer(in.Signed())},
                                  {"operand_tuple_indices", Integers(in)}});
    case kString:
      return program_.String(String(in));
    case kTensor:
      return Dense(in);
    case kType:
      return AnyType(in, in.Unsigned());
    case kTypeExtensions:
      return program_.Dictionary({{"bounds", Integers(in)}});
    case kResultAccuracy:
      return program_.Dictionary({{"atol", real()},
                                  {"rtol", real()},
                                  {"ulps", program_.Integer(in.Signed())},
                                  {"mode", Present(in)}});
    case kAxis: {
      Fields axis = {{"name", Present(in)}};
      if (in.Unsigned() != 0) axis.push_back({"sub_axis_info", Present(in)});
      return program_.Dictionary(std::move(axis));
    }
    case kGroupsAlongAxes:
      return program_.Dictionary({{"mesh", Present(in)}, {"axes", Present(in)}});
    case kMeshAxis:
      return program_.Dictionary({{"name", Present(in)}, {"size", program_.Integer(in.Signed())}});
    case kMesh: {
      Fields mesh = {{"axes", Present(in)}};
      if (const auto [number, is_there] = in.Flagged(); is_there)
        mesh.push_back({"device_ids", Attribute(in, number)});
      return program_.Dictionary(std::move(mesh));
    }
  }
  if (const Enum* words = std::ranges::find(kVhloEnums, code, &Enum::code);
      words != std::end(kVhloEnums)) {
    const uint64_t value = in.Unsigned();
    const std::string_view word = WordAt(words->words, value);
    return program_.String(word.empty() ? program_.Keep(std::to_string(value)) : word);
  }
  return program_.Unknown(program_.Keep(Format("VHLO's attribute number {}", code)));
}

const Attr* BytecodeTables::BuiltinAttribute(ByteReader& in) {
  using enum BuiltinAttr;
  const uint64_t code = in.Unsigned();
  switch (As<BuiltinAttr>(code)) {
    case kArray:
      return List(in);
    case kDictionary:
      return Dictionary(in);
    case kString:
    case kTypedString:
      return program_.String(String(in));
    case kSymbol:
      return Present(in);
    case kType:
      return AnyType(in, in.Unsigned());
    case kUnit:
      return program_.Integer(1, "i1");
    case kInteger:
    case kFloat:
      return Number(in);
    case kDense:
      return Dense(in);
    default:
      return program_.Unknown(program_.Keep(Format("MLIR's attribute number {}", code)));
  }
}

const Attr* BytecodeTables::ShardyAttribute(ByteReader& in) {
  using enum ShardyAttr;
  const auto code = As<ShardyAttr>(in.Unsigned());
  switch (code) {
    case kManualAxes:
    case kDimension:
    case kShardings:
    case kUnreducedShardings:
      return List(in);
    case kMeshAxis:
      return program_.Dictionary({{String(in), program_.Integer(in.Signed())}});
    case kMesh: {
      Fields axes;
      for (const Field& axis : List(in)->items) {
        if (axis.value->items.size() != 1) in.Damaged("a mesh has something other than an axis");
        axes.push_back(axis.value->items[0]);
      }
      return program_.Dictionary(
          {{"axes", program_.Dictionary(std::move(axes))}, {"device_ids", Integers(in)}});
    }
    case kAxis: {
      const std::string_view name = String(in);
      return in.Flagged().second ? program_.Unknown("a part of an axis") : program_.String(name);
    }
    case kSharding:
    case kUnreducedSharding: {
      Fields sharding = {{"mesh", Present(in)}, {"dimensions", List(in)}, {"replicated", List(in)}};
      if (code == kUnreducedSharding) sharding.push_back({"unreduced", List(in)});
      return program_.Dictionary(std::move(sharding));
    }
  }
  return program_.Unknown("an attribute of Shardy's");
}

// A call site is its callee, so a long stack of callers is never read.
const Origin* BytecodeTables::OriginOf(ByteReader& from) {
  using enum BuiltinAttr;
  Entry& entry = from.In(attributes_, from.Unsigned());
  if (entry.origin != nullptr || entry.is_text || entry.dialect != "builtin") return entry.origin;
  ByteReader in(program_, entry.bytes);
  const NestingGuard guard(depth_, kMaxNesting, in.Here());
  Origin origin;
  switch (const auto code = As<BuiltinAttr>(in.Unsigned())) {
    case kFused:
    case kFusedWithMetadata:
      if (in.Count() > 0) origin.inner = OriginOf(in);
      break;
    case kCallSite:
      origin.inner = OriginOf(in);
      break;
    case kName:
      origin.name = Present(in)->text;
      origin.inner = OriginOf(in);
      break;
    case kFileLineColumn:
    case kFileRange:
      origin.file = Present(in)->text;
      if (code == kFileLineColumn || in.Count() > 0) origin.line = in.Unsigned() & INT32_MAX;
      break;
    default:
      break;
  }
  return entry.origin = program_.Keep(origin);
}

}  // namespace hlocc::stablehlo
