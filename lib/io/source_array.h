// Arrays whose bytes lie in a module's own file.
#pragma once

#include <memory>
#include <string_view>

#include "lib/ir/literal.h"
#include "lib/support/source_file.h"

namespace hlocc {

// `bytes` is a part of the source, of the shape's size. The array is never in memory twice: if it
// is aligned it stays where it is, and otherwise it leaves a mapped file as it is copied.
Literal ArrayInSource(const std::shared_ptr<const SourceFile>& source, const Shape& shape,
                      std::string_view bytes);

}  // namespace hlocc
