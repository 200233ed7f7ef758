// A temporary folder for the files that another program reads and writes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/support/temporary_folder.h"

namespace hlocc {

class ToolFolder {
 public:
  static absl::StatusOr<std::unique_ptr<ToolFolder>> Create();

  std::string PathOf(std::string_view name) const { return folder_->PathOf(name); }
  // Returns the file's path.
  absl::StatusOr<std::string> Write(std::string_view name, std::string_view bytes) const;
  absl::StatusOr<std::string> Read(std::string_view name) const;

  // Runs a program, given by its path, with no shell. Returns what it printed, which is also what
  // the error says if it fails.
  absl::StatusOr<std::string> Run(const std::vector<std::string>& command) const;

 private:
  explicit ToolFolder(std::unique_ptr<TemporaryFolder> folder) : folder_(std::move(folder)) {}

  std::unique_ptr<TemporaryFolder> folder_;
};

}  // namespace hlocc
