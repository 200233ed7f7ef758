#include "lib/io/side_file.h"

#include <filesystem>

#include "lib/io/bytes.h"

namespace hlocc {

bool IsOurFile(const std::string& path, Recognizer is_ours) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const absl::StatusOr<Bytes> bytes = Bytes::OfFile(path);
  return bytes.ok() && is_ours(bytes->view());
}

absl::Status CheckMayReplace(const std::string& path, Recognizer is_ours, std::string_view advice) {
  std::error_code is_no_file;
  if (std::filesystem::file_size(path, is_no_file) == 0 || is_no_file || IsOurFile(path, is_ours))
    return absl::OkStatus();
  return Error("will not replace '{}', which hlocc does not know as its own; move it, or {}", path,
               advice);
}

}  // namespace hlocc
