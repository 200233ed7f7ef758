#include "lib/text/literal_printer.h"

#include <absl/functional/function_ref.h>
#include <fast_float/fast_float.h>
#include <fmt/compile.h>

#include <cmath>

#include "lib/ir/elided.h"
#include "lib/text/printer.h"

namespace hlocc {
namespace {

// How many entries an abbreviated dimension shows at each end.
constexpr int64_t kEdgeEntries = 3;
// The most elements that advice lists.
constexpr int64_t kMaxSpelledOut = 12;

void AppendNan(std::string& out, ElementType type, uint64_t bits, double value) {
  const FloatFormat& format = GetTypeInfo(type).format;
  const uint64_t payload = bits & ((uint64_t{1} << format.mantissa_bits) - 1);
  out += std::signbit(value) && format.non_finite != NonFinite::kNanNegativeZero ? "-nan" : "nan";
  if (format.non_finite == NonFinite::kIeee && payload != uint64_t{1}
                                                              << (format.mantissa_bits - 1)) {
    out += Format("({:#x})", payload);
  }
}

void AppendFloat(std::string& out, ElementType type, uint64_t bits) {
  const double value = DecodeFloat(type, bits);
  if (std::isnan(value)) return AppendNan(out, type, bits, value);
  if (value == 0 && std::signbit(value)) {
    out += "-0.0";  // XLA reads `-0` as an integer, and loses the sign.
    return;
  }
  char text[32];
  if (type != ElementType::kF64) {
    // Readers round to a double first, which in rare cases changes what the shortest digits mean.
    const float narrow = static_cast<float>(value);
    char* end = fmt::format_to(text, FMT_COMPILE("{}"), narrow);
    double read = 0;
    fast_float::from_chars(text, end, read);
    if (static_cast<float>(read) == narrow) {
      out.append(text, end);
      return;
    }
  }
  out.append(text, fmt::format_to(text, FMT_COMPILE("{}"), value));
}

void AppendElement(std::string& out, const Literal& literal, int64_t i) {
  const ElementType type = literal.type();
  if (IsFloat(type)) return AppendFloat(out, type, literal.GetBits(i));
  if (IsComplex(type)) {
    const Literal parts = literal.Reshaped(Shape(ComponentType(type), {2 * i + 2}));
    out += '(';
    AppendElement(out, parts, 2 * i);
    out += ", ";
    AppendElement(out, parts, 2 * i + 1);
    out += ')';
  } else if (type == ElementType::kPred) {
    out += literal.GetBits(i) != 0 ? "true" : "false";
  } else {
    out += IsSigned(type) ? std::to_string(literal.GetInt(i)) : std::to_string(literal.GetBits(i));
  }
}

// The innermost entries that the text of an array has: for `s32[2,0]`, two empty lists.
int64_t EntryCount(const Shape& shape) {
  return Product(std::span(shape.dims().begin(), std::ranges::find(shape.dims(), 0)));
}

// `first` is the position among the entries of dimension `d` and all that are major to it.
void AppendDimension(std::string& out, const Literal& literal, int64_t d, int64_t first,
                     bool abbreviate) {
  if (d == literal.shape().rank()) return AppendElement(out, literal, first);
  const int64_t size = literal.shape().dim(d);
  out += '{';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) out += ", ";
    if (abbreviate && i == kEdgeEntries && size > 2 * kEdgeEntries) {
      out += "..., ";
      i = size - kEdgeEntries;
    }
    AppendDimension(out, literal, d + 1, first * size + i, abbreviate);
  }
  out += '}';
}

void AppendTuple(std::string& out, const Literal& tuple,
                 absl::FunctionRef<void(const Literal&)> append) {
  out += '(';
  for (const Literal& element : tuple.elements()) {
    if (&element != tuple.elements().data()) out += ", ";
    append(element);
  }
  out += ')';
}

void AppendShaped(std::string& out, const Literal& literal, int64_t max_elements,
                  bool with_layout) {
  const Shape& shape = literal.shape();
  if (shape.is_tuple()) {
    return AppendTuple(out, literal,
                       [&](const Literal& x) { AppendShaped(out, x, max_elements, with_layout); });
  }
  shape.AppendTo(out, /*with_layout=*/false);
  if (!shape.is_array()) return;
  if (with_layout && shape.rank() > 0) {
    const Dims order = Iota(shape.rank());
    out += Format("{{{}}}", fmt::join(order.rbegin(), order.rend(), ","));
  }
  out += literal.is_elided() ? " {...}" : " ";
  if (!literal.is_elided()) AppendDimension(out, literal, 0, 0, EntryCount(shape) > max_elements);
}

}  // namespace

void AppendLiteralAttribute(std::string& out, const Literal& literal) {
  AppendShaped(out, literal, kAllElements, /*with_layout=*/true);
}

void AppendValues(std::string& out, const Literal& literal, int64_t max_elements) {
  const Shape& shape = literal.shape();
  if (shape.is_tuple()) {
    return AppendTuple(out, literal, [&](const Literal& x) { AppendValues(out, x, max_elements); });
  }
  if (!shape.is_array()) return;
  if (const Literal* value = literal.bare_value()) {
    AppendElement(out, *value, 0);
  } else if (literal.is_elided() || EntryCount(shape) > max_elements) {
    out += "{...}";
  } else {
    AppendDimension(out, literal, 0, 0, /*abbreviate=*/false);
  }
}

absl::Status CheckNoBareValue(const Instruction& constant) {
  const std::optional<Literal> array = FindArrayWithBareValue(constant.literal());
  if (!array) return absl::OkStatus();
  const Literal& value = *array->bare_value();
  const Shape shape(array->type(), array->shape().dims());
  const auto as_constant = [](const Literal& literal) {
    std::string values;
    AppendValues(values, literal, kAllElements);
    return Format("{} constant({})", literal.shape(), values);
  };
  std::string as_in_xla;
  if (shape.element_count() <= kMaxSpelledOut) {
    Literal padded(shape);
    std::copy_n(value.data(), value.shape().byte_size(), padded.mutable_data());
    as_in_xla = as_constant(padded);
  } else {
    std::vector<std::string> padding;
    for (int64_t size : shape.dims()) padding.push_back(Format("0_{}", size - 1));
    as_in_xla = Format("{} pad({}, {}), padding={}", shape,
                       as_constant(value.Reshaped(Shape(shape.type(), Dims(shape.rank(), 1)))),
                       as_constant(Literal(value.shape())), fmt::join(padding, "x"));
  }
  return ErrorAt(constant.location(),
                 "the constant '{}' gives one value for {}, so it cannot be run\n"
                 "To fill the array with it, write\n"
                 "  {} broadcast({}), dimensions={{}}\n"
                 "XLA takes it for the first element, and makes the others zero. For that, write\n"
                 "  {}",
                 constant.name(), shape, shape, as_constant(value), as_in_xla);
}

std::string PrintLiteral(const Literal& literal, int64_t max_elements) {
  std::string out;
  AppendShaped(out, literal, max_elements, /*with_layout=*/false);
  return out;
}

std::string PrintElement(const Literal& literal, int64_t i) {
  std::string out;
  AppendElement(out, literal, i);
  return out;
}

}  // namespace hlocc
