// Finds the modules in Markdown, as it is copied from an issue or a chat: fenced blocks of code,
// among prose and blocks in other languages.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "lib/support/source_file.h"

namespace hlocc {

// The blocks of `text` that look most like HLO. None if it is not Markdown, which text that starts
// as a module never is. A zero byte must follow `text`.
std::vector<std::string_view> FencedModules(std::string_view text);

// The one module in `source`, with blanks for what precedes it, so that locations in either hold in
// the other. Null if it is not Markdown.
absl::StatusOr<std::shared_ptr<const SourceFile>> WithoutMarkdown(const SourceFile& source);

}  // namespace hlocc
