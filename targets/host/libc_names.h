// The names that C libraries define. An object that defined `mmap` would silently take its place in
// the whole program. The list is fixed, rather than asked of this machine's library, so that a
// module gets the same name on every host and for every target.
#pragma once

#include <string_view>

namespace hlocc {

bool IsLibcName(std::string_view name);

// Whether the identifier `word` is one of `words`, each of which has white space on both sides.
bool IsListed(std::string_view words, std::string_view word);

}  // namespace hlocc
