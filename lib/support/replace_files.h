// Puts several finished files in place as one step.
//
// Linux replaces one file at a time, and only with one that has a name. So there are moments with
// half a set, or with a temporary name, and SIGKILL cannot be put off until they are over. A child
// in a session of its own therefore does the renaming, and finishes even if this process is killed.
// A file on its own is just renamed.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace hlocc {

struct Replacement {
  std::string path;
  std::string source;        // A file in the same folder. Empty to remove `path`.
  bool is_nameless = false;  // `source` is the link in /proc to a file that has no name yet.
};

struct ReplacementFailure {
  size_t index;
  int error;  // As in errno.
};

// After a failure, the old files are back.
std::optional<ReplacementFailure> ReplaceFiles(std::span<const Replacement> replacements);

// A hidden name that no other call gives, in any process.
std::string TemporaryNameBeside(const std::string& path);

}  // namespace hlocc
