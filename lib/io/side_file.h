// Files that hlocc puts beside an output, under a name that the user never gave. `model.h` or
// `model.json` may well be the user's own, so it is replaced only if its contents show otherwise.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

// Tells from a file's contents whether hlocc wrote it.
using Recognizer = absl::FunctionRef<bool(std::string_view contents)>;

// Whether `path` is a file that can be read, and that `is_ours` recognizes.
bool IsOurFile(const std::string& path, Recognizer is_ours);

// An error, which ends with `advice`, if writing to `path` would lose bytes that are not ours.
absl::Status CheckMayReplace(const std::string& path, Recognizer is_ours, std::string_view advice);

}  // namespace hlocc
