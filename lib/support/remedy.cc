#include "lib/support/remedy.h"

#include <absl/strings/cord.h>

namespace hlocc {
namespace {

constexpr char kRemedyKey[] = "hlocc/remedy";

}  // namespace

absl::Status WithRemedy(Remedy remedy, absl::Status status) {
  const char byte = static_cast<char>(remedy);
  status.SetPayload(kRemedyKey, absl::Cord(absl::string_view(&byte, 1)));
  return status;
}

std::optional<Remedy> RemedyOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kRemedyKey);
  return payload ? std::optional(static_cast<Remedy>((*payload)[0])) : std::nullopt;
}

}  // namespace hlocc
