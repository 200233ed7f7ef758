// Attributes are stored by key in one list, so that printing, cloning and comparing need no code
// for each opcode. Keys are typed: `inst.Get(attr::kDimensions)` is a `const Dims&`, and
// `inst.Get(attr::kDirection)` a `Direction`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lib/ir/devices.h"
#include "lib/ir/keywords.h"
#include "lib/ir/literal.h"
#include "lib/ir/provenance.h"
#include "lib/ir/shape.h"
#include "lib/support/shared.h"

namespace hlocc {

class Computation;
struct KernelPlan;

struct SliceDim {
  int64_t start = 0;
  int64_t limit = 0;
  int64_t stride = 1;
  bool operator==(const SliceDim&) const = default;
};

struct PadDim {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
  bool operator==(const PadDim&) const = default;
};

struct WindowDim {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t base_dilation = 1;    // lhs_dilate
  int64_t window_dilation = 1;  // rhs_dilate
  bool reversed = false;
  bool operator==(const WindowDim&) const = default;
};

// Which dimension of a convolution's operands and result plays which part.
struct ConvLabels {
  int64_t input_batch = 0;
  int64_t input_feature = 0;
  Dims input_spatial;
  int64_t kernel_input_feature = 0;
  int64_t kernel_output_feature = 0;
  Dims kernel_spatial;
  int64_t output_batch = 0;
  int64_t output_feature = 0;
  Dims output_spatial;
  bool operator==(const ConvLabels&) const = default;
};

// What a math function asks for: a mode, or else a tolerance. See result_accuracy.h.
struct ResultAccuracy {
  struct Tolerance {
    double atol = 0;
    double rtol = 0;
    double ulps = 0;
    bool operator==(const Tolerance&) const = default;
  };

  AccuracyMode mode = AccuracyMode::kDefault;
  std::optional<Tolerance> tolerance;
  bool operator==(const ResultAccuracy&) const = default;
};

// A part of the result that may share memory with a part of an operand. The indices are paths into
// nested tuples.
struct OperandAlias {
  Dims output_index;
  int64_t operand = 0;
  Dims operand_index;
  bool operator==(const OperandAlias&) const = default;
};

// A value of any enum of keywords.h. The attribute's key knows which, so AttrValue need not.
struct Keyword {
  uint8_t index = 0;
  bool operator==(const Keyword&) const = default;
};

// How an attribute is written, the type that holds it, and its value when absent.
#define HLOCC_ATTR_SYNTAXES(X)                                                 \
  X(Int, int64_t, 0)                                                           \
  X(Count, int64_t, 1)                                                         \
  X(Bool, bool, false)                                                         \
  X(TrueBool, bool, true)                                                      \
  X(Float, double, 0.0)                                                        \
  X(Keyword, ::hlocc::Keyword, {})                                             \
  X(Precisions, std::vector<Precision>, {})                                    \
  X(String, std::string, {}) /* The bytes, unquoted. */                        \
  X(Raw, std::string, {})    /* The text after `=`, which is printed as is. */ \
  X(IntList, Dims, {})                                                         \
  X(IntLists, std::vector<Dims>, {})                                           \
  X(Slice, std::vector<SliceDim>, {})                                          \
  X(Padding, std::vector<PadDim>, {})                                          \
  X(Window, std::vector<WindowDim>, {})                                        \
  X(ConvLabels, ::hlocc::ConvLabels, {})                                       \
  X(Accuracy, ResultAccuracy, {})                                              \
  X(OperandAliases, std::vector<OperandAlias>, {})                             \
  X(DeviceGroups, Shared<::hlocc::DeviceGroups>, {})                           \
  X(Sharding, Shared<::hlocc::Sharding>, {})                                   \
  X(Provenance, Shared<::hlocc::Provenance>, {})                               \
  X(Plan, Shared<KernelPlan>, {})                                              \
  X(Shape, ::hlocc::Shape, {})                                                 \
  X(ShapeList, std::vector<::hlocc::Shape>, {})                                \
  X(Literal, ::hlocc::Literal, {})                                             \
  X(Computation, ::hlocc::Computation*, nullptr)                               \
  X(ComputationList, std::vector<::hlocc::Computation*>, {})

enum class AttrSyntax : uint8_t {
#define HLOCC_SYNTAX(name, type, absent) k##name,
  HLOCC_ATTR_SYNTAXES(HLOCC_SYNTAX)
#undef HLOCC_SYNTAX
};

namespace attr_type {
#define HLOCC_SYNTAX(name, type, absent) using name = type;
HLOCC_ATTR_SYNTAXES(HLOCC_SYNTAX)
#undef HLOCC_SYNTAX
}  // namespace attr_type

using AttrValue =
    std::variant<int64_t, bool, double, Keyword, std::vector<Precision>, std::string, Dims,
                 std::vector<Dims>, std::vector<SliceDim>, std::vector<PadDim>,
                 std::vector<WindowDim>, ConvLabels, ResultAccuracy, std::vector<OperandAlias>,
                 Shared<DeviceGroups>, Shared<Sharding>, Shared<Provenance>, Shared<KernelPlan>,
                 Shape, std::vector<Shape>, Literal, Computation*, std::vector<Computation*>>;

enum class AttrId : uint8_t {
#define HLOCC_ATTR(key, ...) key,
#include "lib/ir/attributes.def"
};

// Copying and destroying the variant takes a lot of code, so these are compiled once.
struct Attribute {
  Attribute(AttrId id, AttrValue value);
  Attribute(const Attribute&);
  Attribute(Attribute&&) noexcept;
  Attribute& operator=(const Attribute&);
  Attribute& operator=(Attribute&&) noexcept;
  ~Attribute();
  bool operator==(const Attribute& other) const;

  AttrId id;
  AttrValue value;
};

template <typename T>
struct AttrKey {
  AttrId id;

  // `attr::kDimensions({0, 1})` makes an attribute.
  Attribute operator()(T value) const {
    if constexpr (KeywordEnum<T>) {
      return {id, Keyword{static_cast<uint8_t>(value)}};
    } else {
      return {id, AttrValue(std::in_place_type<T>, std::move(value))};
    }
  }
  constexpr operator AttrId() const { return id; }
};

namespace attr {
#define HLOCC_ATTR(key, spelling, syntax) \
  inline constexpr AttrKey<attr_type::syntax> key{AttrId::key};
#define HLOCC_KEYWORD_ATTR(key, spelling, Enum, ...) \
  inline constexpr AttrKey<Enum> key{AttrId::key};
#include "lib/ir/attributes.def"
}  // namespace attr

struct AttrInfo {
  AttrId id;
  std::string_view name;
  AttrSyntax syntax;
  std::span<const std::string_view> keywords;  // By Keyword::index.
};

std::span<const AttrInfo> AllAttributes();
inline const AttrInfo& GetAttrInfo(AttrId id) { return AllAttributes()[static_cast<int>(id)]; }
const AttrValue& AbsentValue(AttrId id);

// Whether any instruction may have it: sharding, metadata and the like.
constexpr bool IsCommonAttribute(AttrId id) { return id <= AttrId::kBackendConfig; }

}  // namespace hlocc
