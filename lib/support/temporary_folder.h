// A private folder for files that other programs need by name.
//
// No destructor runs after Ctrl-C or SIGKILL. So a shell waits on a pipe from this process, and
// removes the folder when that closes.
#pragma once

#include <sys/types.h>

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
  explicit TemporaryFolder(std::string path);

  std::string path_;
  pid_t shell_ = 0;  // 0 if none could be started.
  int pipe_ = -1;
};

}  // namespace hlocc
