// Files that appear whole and together, or not at all.
//
// The bytes go to a file without a name in the destination's folder, which gets its name only when
// every file of its set is complete. So a failure, a full disk or a signal leaves the old set.
#pragma once

#include <cstdio>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/support/status.h"

namespace hlocc {

class OutputFile {
 public:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();  // Discards a file that was not committed.

  absl::Status Write(std::string_view bytes);

 private:
  friend class OutputSet;

  absl::Status Open();

  std::string path_;
  std::string destination_;  // Where symbolic links lead. Empty for a stream.
  std::string temporary_;    // The file's name until it is committed, if it has one.
  std::FILE* stream_ = nullptr;
};

// Files that belong together, such as an object and its header.
class OutputSet {
 public:
  // A file that replaces another keeps its mode. A stream cannot be replaced, and is written at
  // once.
  absl::StatusOr<OutputFile*> Add(const std::string& path);
  absl::Status Add(const std::string& path, std::string_view bytes);
  // Has Commit delete a file that went with the old set. Of a link, it deletes the link.
  void Remove(const std::string& path);

  // Calls `check`, if any, and unless that fails, makes all the changes or none. Processes take
  // turns at sets whose first files are in one folder, so `check` may rely on what it finds.
  absl::Status Commit(const std::function<absl::Status()>& check = nullptr);

 private:
  std::deque<OutputFile> files_;
  std::vector<std::string> removals_;
};

absl::Status WriteFile(const std::string& path, std::string_view bytes);

// The absolute name that writing to `path` replaces or creates. Empty for a stream, which is "-", a
// device, a pipe, or an open descriptor such as /dev/stdout, also behind symbolic links.
std::string DestinationOf(const std::string& path);
// There is no place beside a stream, and its name means nothing.
inline bool IsStream(const std::string& path) { return DestinationOf(path).empty(); }

// An error if writing `output` would destroy one of `inputs`, of which "-" is standard input.
absl::Status CheckIsNotAnInput(const std::string& output, std::span<const std::string> inputs);

}  // namespace hlocc
