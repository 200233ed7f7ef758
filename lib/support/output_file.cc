#include "lib/support/output_file.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "lib/support/log.h"
#include "lib/support/replace_files.h"

namespace hlocc {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // Less the umask.
constexpr int kMaxLinks = 40;          // As in Linux.
// hlocc holds a folder's lock only for a moment, so one that lasts longer is another program's.
constexpr double kMaxSecondsForLock = 5;

absl::Status CannotWrite(const std::string& path, int error = errno) {
  return Error("cannot write '{}': {}", path, std::strerror(error));
}

bool IsInProc(const fs::path& path) {
  struct statfs system;
  return statfs(path.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// Follows symbolic links to a name that need not exist. Stops in /proc, where a link stands for an
// open file: the name that it shows may be out of date, and the file may be open for appending.
fs::path FollowLinks(const std::string& start) {
  std::error_code error;
  fs::path path = fs::absolute(start, error);
  for (int i = 0; i < kMaxLinks; ++i) {
    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (error) break;
    path = folder / path.filename();
    const fs::path target = fs::read_symlink(path, error);
    if (error || IsInProc(path)) break;
    path = folder / target;
  }
  return path.empty() ? fs::path(start) : path;
}

// A descriptor of this process is shared rather than opened again, so that it keeps its position.
int OpenStream(const std::string& path) {
  if (path == "-") return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  const fs::path place = FollowLinks(path);
  std::error_code ignored;
  if (int own = 0; fs::equivalent(place.parent_path(), "/proc/self/fd", ignored) &&
                   absl::SimpleAtoi(place.filename().native(), &own)) {
    return fcntl(own, F_DUPFD_CLOEXEC, 0);
  }
  return open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
}

std::string DescriptorPath(int descriptor) { return Format("/proc/self/fd/{}", descriptor); }

// Sets `temporary` where the file system or a missing /proc allows no file without a name.
int OpenReplacement(const fs::path& destination, std::string& temporary) {
  struct stat old;
  const bool exists = stat(destination.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return -1;
  if (exists && S_ISDIR(old.st_mode)) return errno = EISDIR, -1;
  const mode_t mode = exists ? old.st_mode & ACCESSPERMS : kNewFileMode;
  int descriptor = open(destination.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor < 0 || access(DescriptorPath(descriptor).c_str(), F_OK) != 0) {
    if (descriptor >= 0) close(descriptor);
    const std::string name = TemporaryNameBeside(destination);
    descriptor = open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor >= 0) temporary = name;
  }
  if (descriptor >= 0 && exists) {
    // Each succeeds as far as this user and this file system allow.
    std::ignore = fchown(descriptor, -1, old.st_gid);
    std::ignore = fchown(descriptor, old.st_uid, -1);
    fchmod(descriptor, mode);
  }
  return descriptor;
}

// Waits until no other process holds this lock, which lasts while the descriptor is open. A folder
// takes only shared record locks, so each process takes one, and steps back if it sees another.
// flock would be simpler, but a build that runs under `flock FOLDER` would wait for itself.
int LockFolder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const auto request = [&](int command, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET};
    return fcntl(descriptor, command, &lock) == 0 ? lock.l_type : F_UNLCK;
  };
  const Stopwatch waited;
  while (request(F_OFD_SETLK, F_RDLCK) == F_RDLCK && request(F_OFD_GETLK, F_WRLCK) != F_UNLCK) {
    if (waited.seconds() > kMaxSecondsForLock) {
      Log(Verbosity::kSteps, "going on, though another program has locked '{}'", folder.native());
      break;
    }
    request(F_OFD_SETLK, F_UNLCK);
    usleep(500 + getpid() % 64 * 20);
  }
  return descriptor;
}

}  // namespace

std::string DestinationOf(const std::string& path) {
  if (path == "-") return "";
  const fs::path place = FollowLinks(path);
  std::error_code ignored;
  return IsInProc(place) || fs::is_other(place, ignored) ? "" : place;
}

absl::Status OutputFile::Open() {
  destination_ = DestinationOf(path_);
  const int descriptor =
      destination_.empty() ? OpenStream(path_) : OpenReplacement(destination_, temporary_);
  if (descriptor >= 0) stream_ = fdopen(descriptor, "wb");
  if (stream_ != nullptr) return absl::OkStatus();
  const absl::Status status = CannotWrite(path_);
  if (descriptor >= 0) close(descriptor);
  return status;
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status OutputFile::Write(std::string_view bytes) {
  const bool written = bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream_) == 1;
  return written && std::fflush(stream_) == 0 ? absl::OkStatus() : CannotWrite(path_);
}

absl::StatusOr<OutputFile*> OutputSet::Add(const std::string& path) {
  OutputFile& file = files_.emplace_back(path);
  HLOCC_RETURN_IF_ERROR(file.Open());
  return &file;
}

absl::Status OutputSet::Add(const std::string& path, std::string_view bytes) {
  HLOCC_ASSIGN_OR_RETURN(OutputFile* const file, Add(path));
  return file->Write(bytes);
}

void OutputSet::Remove(const std::string& path) { removals_.push_back(path); }

absl::Status OutputSet::Commit(const std::function<absl::Status()>& check) {
  std::vector<Replacement> changes;
  std::vector<std::string> paths;
  for (OutputFile& file : files_) {
    HLOCC_CHECK(file.stream_ != nullptr && std::ferror(file.stream_) == 0);
    if (file.destination_.empty()) continue;
    const bool has_name = !file.temporary_.empty();
    // A network file system may report a full disk only now.
    if (has_name && std::fclose(std::exchange(file.stream_, nullptr)) != 0)
      return CannotWrite(file.path_);
    changes.push_back({file.destination_,
                       has_name ? file.temporary_ : DescriptorPath(fileno(file.stream_)),
                       /*is_nameless=*/!has_name});
    paths.push_back(file.path_);
  }
  if (changes.empty()) return check ? check() : absl::OkStatus();

  const bool is_one_step = !check && changes.size() + removals_.size() == 1;
  const int lock = is_one_step ? -1 : LockFolder(fs::path(changes[0].path).parent_path());
  const absl::Cleanup unlock = [lock] {
    if (lock >= 0) close(lock);
  };
  if (check) HLOCC_RETURN_IF_ERROR(check());
  for (const std::string& path : removals_) {
    changes.push_back({path});
    paths.push_back(path);
  }
  if (const std::optional<ReplacementFailure> failure = ReplaceFiles(changes))
    return CannotWrite(paths[failure->index], failure->error);
  for (OutputFile& file : files_) file.temporary_.clear();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  OutputSet outputs;
  HLOCC_RETURN_IF_ERROR(outputs.Add(path, bytes));
  return outputs.Commit();
}

absl::Status CheckIsNotAnInput(const std::string& output, std::span<const std::string> inputs) {
  std::error_code ignored;
  if (output == "-" || !fs::is_regular_file(output, ignored)) return absl::OkStatus();
  for (const std::string& input : inputs) {
    const std::string path = input == "-" ? "/dev/stdin" : input;
    if (fs::equivalent(output, path, ignored)) {
      return Error("writing '{}' would overwrite the input '{}'", output, path);
    }
  }
  return absl::OkStatus();
}

}  // namespace hlocc
