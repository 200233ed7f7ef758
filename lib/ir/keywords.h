// The enums of attributes.def, such as `Direction::kGt`, and how HLO text spells them.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace hlocc {

#define WORD(enumerator, spelling) enumerator,
#define HLOCC_KEYWORDS(Enum, ...) enum class Enum : uint8_t { __VA_ARGS__ };
#include "lib/ir/attributes.def"

// `Keywords<Enum>::kSpellings` has a word for each enumerator, in order.
template <typename Enum>
struct Keywords {};

#define WORD(enumerator, spelling) spelling,
#define HLOCC_KEYWORDS(Enum, ...)                                   \
  template <>                                                       \
  struct Keywords<Enum> {                                           \
    static constexpr std::string_view kSpellings[] = {__VA_ARGS__}; \
  };
#include "lib/ir/attributes.def"

template <typename T>
concept KeywordEnum = requires { Keywords<T>::kSpellings; };

template <KeywordEnum Enum>
constexpr std::string_view Spelling(Enum value) {
  return Keywords<Enum>::kSpellings[static_cast<size_t>(value)];
}

// The direction that gives the same answer when the operands change places.
constexpr Direction Mirrored(Direction direction) {
  using enum Direction;
  constexpr Direction kMirrored[] = {kEq, kNe, kGt, kGe, kLt, kLe};
  return kMirrored[static_cast<size_t>(direction)];
}
constexpr bool IsGreater(Direction d) { return d == Direction::kGt || d == Direction::kGe; }
constexpr bool IsStrict(Direction d) { return d == Direction::kLt || d == Direction::kGt; }

constexpr bool IsInverse(FftType type) { return type == FftType::kIfft || type == FftType::kIrfft; }
constexpr bool IsReal(FftType type) { return type == FftType::kRfft || type == FftType::kIrfft; }

}  // namespace hlocc

template <hlocc::KeywordEnum Enum>
struct fmt::formatter<Enum> : fmt::formatter<std::string_view> {
  auto format(Enum value, format_context& context) const {
    return fmt::formatter<std::string_view>::format(hlocc::Spelling(value), context);
  }
};
