// What hlocc does when it meets a bug of its own: a failed check, a fault or an uncaught exception.
//
// It says that the error is internal and what it was doing, which names the pass. Then it saves its
// input files with a script that repeats the command, and dies of the same signal.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/support/source_file.h"

namespace hlocc {

// `command` is the program and its arguments. A signal that already has a handler, such as a
// sanitizer's, is left to it.
void ReportCrashes(std::vector<std::string> command);

// Adds the text that the argument `file` named to the reproducer.
void KeepForReproducer(const std::string& file, std::shared_ptr<const SourceFile> source);

// For a child process, whose parent deals with its crashes.
void StopReportingCrashes();

}  // namespace hlocc
