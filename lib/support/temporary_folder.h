// A private folder for files that other programs need by name.
#pragma once

#include <memory>
#include <string>

#include "lib/support/status.h"

namespace hlocc {

class TemporaryFolder {
 public:
  static absl::StatusOr<std::unique_ptr<TemporaryFolder>> Create();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();  // Removes it, with its files.

  std::string PathOf(std::string_view name) const { return Format("{}/{}", path_, name); }

 private:
  explicit TemporaryFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace hlocc
