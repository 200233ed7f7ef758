// Finds what came along when a module was copied from a log, a web page or a chat.
//
// A stray character splits the token that it stands in, so the parser's own complaint is about the
// pieces: with a zero-width space inside `add`, it knows no opcode `ad`. The cause is looked for
// afterwards, which costs nothing when the text is clean.
#pragma once

#include <cstdint>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

// An error if `text` has a character or an HTML entity at `offset` that HLO takes only in strings
// and comments.
absl::Status CheckIsNotStray(std::string_view text, int64_t offset);

// For a parser that gave up at the offset `stop` with `error`: an error that names the stray text
// that was the cause, or else `error` itself.
absl::Status BlameStrayText(std::string_view text, int64_t stop, absl::Status error);

}  // namespace hlocc
