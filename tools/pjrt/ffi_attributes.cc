#include "tools/pjrt/ffi_attributes.h"

#include "lib/eval/strided.h"
#include "lib/proto/values.h"
#include "lib/support/diagnostic.h"

namespace hlocc::pjrt::ffi {
namespace {

using stablehlo::Attr;

enum Kind : uint8_t { kArray = 1, kDictionary, kScalar, kString };

struct Scalar {
  int32_t type;
  const void* value;
};
struct Vector {
  int32_t type;
  size_t count;
  const void* values;
};

int32_t NumberOf(ElementType type) { return static_cast<int32_t>(proto::TypeNumber(type)); }

void Store(const Attr& number, Literal& values, int64_t i) {
  IsFloat(values.type())
      ? values.SetDouble(
            i, number.kind == Attr::kFloat ? number.real : static_cast<double>(number.integer))
      : values.SetInt(i, number.integer);
}

// Nothing unless it is a number or an array of them.
std::optional<Literal> NumbersOf(const Attr& value) {
  if (value.kind == Attr::kDense) {
    const Dims sizes = {value.shape->element_count()};
    return value.values->shape().is_scalar() ? eval::Filled(sizes, *value.values)
                                             : eval::Reshaped(*value.values, sizes);
  }
  const bool is_number = value.kind == Attr::kInteger || value.kind == Attr::kFloat;
  if (!is_number && value.kind != Attr::kList) return std::nullopt;
  const std::optional<ElementType> type =
      stablehlo::FindMlirType(!value.text.empty() || !is_number ? value.text
                              : value.kind == Attr::kFloat      ? "f64"
                                                                : "i64");
  if (!type) return std::nullopt;
  Literal values(Shape(*type, is_number ? Dims() : Dims{std::ssize(value.items)}));
  for (int64_t i = 0; i < values.shape().element_count(); ++i)
    Store(is_number ? value : *value.items[i].value, values, i);
  return values;
}

}  // namespace

template <typename T>
T* Attributes::Keep(T value) {
  return static_cast<T*>(kept_.emplace_back(std::make_shared<T>(std::move(value))).get());
}

std::pair<int32_t, const void*> Attributes::EncodeValue(const stablehlo::Field& field) {
  const Attr& value = *field.value;
  if (value.kind == Attr::kDictionary) return {kDictionary, Encode(value)};
  if (value.kind == Attr::kString) return {kString, Keep(Text(value.text))};
  const std::optional<Literal> numbers = NumbersOf(value);
  if (!numbers)
    Refuse(
        UnsupportedError("an FFI handler cannot take the attribute '{}'", Printable(field.name)));
  const Literal& kept = *Keep(*numbers);
  if (kept.shape().is_scalar()) return {kScalar, Keep(Scalar{NumberOf(kept.type()), kept.data()})};
  return {kArray, Keep(Vector{NumberOf(kept.type()), static_cast<size_t>(kept.shape().dim(0)),
                              kept.data()})};
}

const Dictionary* Attributes::Encode(const Attr& dictionary) {
  stablehlo::Fields fields = dictionary.items;
  std::ranges::sort(fields, {}, &stablehlo::Field::name);
  auto& kinds = *Keep(std::vector<int32_t>());
  auto& names = *Keep(std::vector<const Text*>());
  auto& values = *Keep(std::vector<const void*>());
  for (const stablehlo::Field& field : fields) {
    const auto [kind, value] = EncodeValue(field);
    kinds.push_back(kind);
    names.push_back(Keep(Text(field.name)));
    values.push_back(value);
  }
  return Keep(Dictionary{
      {{sizeof(Dictionary)}, std::ssize(fields), kinds.data()}, names.data(), values.data()});
}

}  // namespace hlocc::pjrt::ffi
