#include "lib/ir/attribute.h"

#include "lib/ir/kernel_plan.h"

namespace hlocc {
namespace {

constexpr AttrInfo kAttributes[] = {
#define HLOCC_ATTR(key, spelling, syntax) {AttrId::key, spelling, AttrSyntax::k##syntax},
#define HLOCC_KEYWORD_ATTR(key, spelling, Enum, ...) \
  {AttrId::key, spelling, AttrSyntax::kKeyword, Keywords<Enum>::kSpellings},
#include "lib/ir/attributes.def"
};

AttrValue MakeAbsentValue(const AttrInfo& info) {
  switch (info.syntax) {
#define HLOCC_SYNTAX(name, type, absent) \
  case AttrSyntax::k##name: {            \
    attr_type::name value = absent;      \
    return value;                        \
  }
    HLOCC_ATTR_SYNTAXES(HLOCC_SYNTAX)
#undef HLOCC_SYNTAX
  }
  return {};
}

}  // namespace

Attribute::Attribute(AttrId id, AttrValue value) : id(id), value(std::move(value)) {}
Attribute::Attribute(const Attribute&) = default;
Attribute::Attribute(Attribute&&) noexcept = default;
Attribute& Attribute::operator=(const Attribute&) = default;
Attribute& Attribute::operator=(Attribute&&) noexcept = default;
Attribute::~Attribute() = default;

bool Attribute::operator==(const Attribute& other) const {
  return id == other.id && value == other.value;
}

std::span<const AttrInfo> AllAttributes() { return kAttributes; }

const AttrValue& AbsentValue(AttrId id) {
  static const std::vector<AttrValue> values = [] {
    std::vector<AttrValue> all;
    for (const AttrInfo& info : kAttributes) all.push_back(MakeAbsentValue(info));
    return all;
  }();
  return values[static_cast<int>(id)];
}

}  // namespace hlocc
