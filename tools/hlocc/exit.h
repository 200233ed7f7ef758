// How the program reports problems and ends.
#pragma once

#include <string_view>

#include "lib/support/diagnostic.h"

namespace hlocc {

enum ExitStatus : uint8_t { kDone = 0, kBadInput = 1, kBadUsage = 2, kResultsDiffer = 3 };

// The same error, ending with the flag that its remedy takes, if it has one.
absl::Status WithHint(const absl::Status& status);

// Prints a diagnostic, with that hint. `source`, which locations refer to, may be null.
void Report(const absl::Status& status, const SourceFile* source = nullptr,
            Severity severity = Severity::kError);

// Flushes the output and ends the process without freeing anything, which would only take time.
[[noreturn]] void Exit(ExitStatus status);
[[noreturn]] void ExitWithUsageError(std::string_view message);

// Makes running out of memory on any thread an ordinary error.
void ReportFailedAllocations();

}  // namespace hlocc
