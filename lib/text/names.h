// Names from other formats, as HLO text can write them.
#pragma once

#include <string>
#include <string_view>

#include "lib/ir/element_type.h"
#include "lib/text/lexer.h"

namespace hlocc {

// `params['w']` becomes `params__w__`.
inline std::string HloName(std::string_view name) {
  std::string word = name.empty() || !StartsWord(name[0]) ? "_" : "";
  for (char c : name) word += ContinuesWord(c) ? c : '_';
  return FindElementType(word) ? word + '_' : word;
}

}  // namespace hlocc
