// `@FILE` on a command line stands for the arguments in that file, as it does for C compilers.
#pragma once

#include <string>
#include <vector>

#include "lib/support/status.h"

namespace hlocc {

// A file is read much as a shell would: white space separates arguments, quotes of either kind
// group, and a word that starts with '#' starts a comment. Outside single quotes, a backslash takes
// the next character as it is, or continues the line. A file may name other files.
absl::StatusOr<std::vector<std::string>> ExpandResponseFiles(std::vector<std::string> arguments);

// The files that the above has read. They are inputs of the command like any other.
const std::vector<std::string>& ResponseFiles();

}  // namespace hlocc
