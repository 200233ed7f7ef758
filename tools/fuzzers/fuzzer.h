// What the libFuzzer targets share. Each feeds bytes to one reader, which may refuse them but must
// not crash, and checks that whatever is accepted can be written and read back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

// Each target defines this.
void Fuzz(std::string_view input);

inline void CheckOk(const absl::Status& status) {
  if (!status.ok()) HLOCC_FAIL("{}", MessageOf(status));
}

}  // namespace hlocc
