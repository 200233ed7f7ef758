#include "lib/support/replace_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <new>
#include <random>
#include <vector>

#include "lib/support/status.h"

namespace hlocc {
namespace {

struct Step {
  const Replacement& change;
  std::string incoming;  // The new file's name before it is in place.
  std::string backup;    // A second name for the old file, where the file system has those.
  bool is_new = false;
};

bool Apply(Step& step, bool can_be_undone) {
  const char* const path = step.change.path.c_str();
  const auto link_source_as = [&](const char* name) {
    return linkat(AT_FDCWD, step.change.source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
  };
  if (step.change.source.empty()) return std::rename(path, step.backup.c_str()) == 0;
  step.is_new = access(path, F_OK) != 0;
  if (step.change.is_nameless) {
    if (step.is_new && link_source_as(path)) return true;
    if (!link_source_as(step.incoming.c_str())) return false;
  }
  if (can_be_undone) std::ignore = link(path, step.backup.c_str());
  return std::rename(step.incoming.c_str(), path) == 0;
}

// Makes only system calls. The error is 0 if all went well.
ReplacementFailure ApplyAll(std::span<Step> steps) {
  size_t done = 0;
  while (done < steps.size() && Apply(steps[done], done + 1 < steps.size())) ++done;
  const int error = done < steps.size() ? errno : 0;
  for (const Step& step : steps.first(error != 0 ? done : 0)) {
    const char* const path = step.change.path.c_str();
    step.is_new ? unlink(path) : std::rename(step.backup.c_str(), path);
  }
  for (const Step& step : steps) {
    unlink(step.incoming.c_str());
    unlink(step.backup.c_str());
  }
  return {done, error};
}

// Unlike fork, vfork takes no longer in a process that has mapped a model's weights.
ReplacementFailure ApplyAllInChild(std::span<Step> steps) {
  // Under an emulator or a sanitizer, vfork is fork, and shares nothing else.
  void* const shared = mmap(nullptr, sizeof(ReplacementFailure), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return ApplyAll(steps);
  auto& outcome = *new (shared) ReplacementFailure{0, EINTR};
  const pid_t child = vfork();
  if (child == 0) {
    setsid();
    outcome = ApplyAll(steps);
    _exit(0);
  }
  if (child > 0) waitpid(child, nullptr, 0);
  const ReplacementFailure result = child > 0 ? outcome : ApplyAll(steps);
  munmap(shared, sizeof(ReplacementFailure));
  return result;
}

}  // namespace

std::optional<ReplacementFailure> ReplaceFiles(std::span<const Replacement> replacements) {
  std::vector<Step> steps;
  for (const Replacement& change : replacements) {
    steps.push_back({change, change.is_nameless ? TemporaryNameBeside(change.path) : change.source,
                     TemporaryNameBeside(change.path)});
  }
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const ReplacementFailure outcome = steps.size() == 1 ? ApplyAll(steps) : ApplyAllInChild(steps);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return outcome.error != 0 ? std::optional(outcome) : std::nullopt;
}

// Process numbers repeat between containers that share a folder.
std::string TemporaryNameBeside(const std::string& path) {
  std::random_device random;
  return std::filesystem::path(path).replace_filename(
      Format(".hlocc-{:08x}{:08x}.tmp", random(), random()));
}

}  // namespace hlocc
