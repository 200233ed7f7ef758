#include "lib/stablehlo/program.h"

#include <absl/strings/ascii.h>

#include "lib/ir/shape_inference.h"
#include "lib/text/lexer.h"

namespace hlocc::stablehlo {
namespace {

// Types may name each other, so one can double in size with each line.
constexpr int64_t kMaxTypeParts = 10'000;

bool IsWithinLimits(const Shape& type, int depth, int64_t& parts) {
  return depth <= kMaxNesting && ++parts <= kMaxTypeParts &&
         std::ranges::all_of(type.elements(), [&](const Shape& element) {
           return IsWithinLimits(element, depth + 1, parts);
         });
}

}  // namespace

const Attr* Find(const Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : found->value;
}

Provenance ProvenanceOf(const Origin* origin) {
  Provenance provenance;
  // Aliases can form a cycle.
  for (int step = 0; origin != nullptr && step < kMaxNesting; origin = origin->inner, ++step) {
    if (origin->name.ends_with(':')) {
      provenance.op_type = origin->name.substr(0, origin->name.size() - 1);
    } else if (provenance.op_name.empty()) {
      provenance.op_name = origin->name;
    }
    provenance.file = origin->file;
    provenance.line = origin->line;
  }
  return provenance;
}

Location Program::LocationOf(std::string_view part) const {
  return {part.data() - source_->text().data(),
          static_cast<int32_t>(std::min<size_t>(part.size(), INT32_MAX))};
}

Value Program::NewValue(const Shape* type) {
  if (value_types_.size() >= INT32_MAX) Refuse(LimitError("the program has too many values"));
  value_types_.push_back(type);
  return value_count() - 1;
}

const Shape* Program::Keep(Shape type, Location location) {
  if (type.rank() > Shape::kMaxRank) {
    Refuse(LimitErrorAt(location, "this type has {} dimensions; the limit is {}", type.rank(),
                        Shape::kMaxRank));
  }
  if (int64_t parts = 0; !IsWithinLimits(type, 0, parts) || !HasRepresentableSize(type))
    Refuse(LimitErrorAt(location, "this type is too large"));
  has_symbolic_sizes_ |= IsSymbolic(type);
  return &types_.emplace_back(std::move(type));
}

const Attr* Program::Integer(int64_t value, std::string_view type) {
  const auto make = [&] {
    return Keep(Attr{.kind = Attr::kInteger, .integer = value, .text = type});
  };
  if (!type.empty() || value < 0 || value >= std::ssize(small_integers_)) return make();
  if (small_integers_[value] == nullptr) small_integers_[value] = make();
  return small_integers_[value];
}

const Attr* Program::String(std::string_view text) {
  return Keep(Attr{.kind = Attr::kString, .text = text});
}

const Attr* Program::Type(const Shape* type) {
  return Keep(Attr{.kind = Attr::kType, .shape = type});
}

const Attr* Program::Dense(const Shape* type, Literal values) {
  return Keep(Attr{
      .kind = Attr::kDense, .shape = type, .values = &literals_.emplace_back(std::move(values))});
}

const Attr* Program::List(Fields items) {
  return Keep(Attr{.kind = Attr::kList, .items = std::move(items)});
}

const Attr* Program::Integers(const Dims& values) {
  Fields items;
  for (int64_t value : values) items.push_back({"", Integer(value)});
  return List(std::move(items));
}

const Attr* Program::Dictionary(Fields items) {
  return Keep(Attr{.kind = Attr::kDictionary, .items = std::move(items)});
}

const Attr* Program::Unknown(std::string_view what) { return Keep(Attr{.text = what}); }

bool IsSymbolic(const Shape& type) {
  return Contains(type.dims(), Shape::kUnbounded) ||
         std::ranges::any_of(type.elements(), IsSymbolic);
}

Shape WithBounds(const Shape& array, const Dims& bounds) {
  if (std::ssize(bounds) != array.rank() || array.rank() > Shape::kMaxRank) return array;
  Dims sizes = array.dims();
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == Shape::kUnbounded && bounds[i] >= 0) sizes[i] = bounds[i];
  }
  Shape bounded(array.type(), sizes);
  for (size_t i = 0; i < sizes.size(); ++i) bounded.set_dynamic(i, sizes[i] != array.dim(i));
  return bounded;
}

std::optional<ElementType> FindMlirType(std::string_view name) {
  if (name == "i1") return ElementType::kPred;
  if (name == "index") return ElementType::kS64;
  std::string ours = absl::AsciiStrToLower(std::string(name));
  if (name.starts_with('i')) {
    ours[0] = 's';
  } else if (name.starts_with("si") || name.starts_with("ui")) {
    ours.erase(1, 1);
  } else if (!name.starts_with('f') && name != "bf16") {
    return std::nullopt;
  }
  return FindElementType(ours);
}

}  // namespace hlocc::stablehlo
