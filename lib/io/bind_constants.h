// Turns parameters into constants, so that weights are folded and packed at compile time.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/io/binding.h"

namespace hlocc {

// One set of arrays may serve several modules, which then share the bytes of each.
class ConstantBinder {
 public:
  // For `cast`, see ReadInto.
  ConstantBinder(std::span<const StoredArray> arrays, bool cast)
      : arrays_(arrays), cast_(cast), values_(arrays.size()) {}

  // Replaces each parameter of the entry that an array's key names; see binding.h. The others keep
  // their order.
  absl::Status Bind(Module& module);

  // The keys that named no parameter of any module so far.
  std::vector<std::string> UnusedKeys() const;

 private:
  std::span<const StoredArray> arrays_;
  bool cast_;
  std::vector<std::optional<Literal>> values_;  // Of the arrays that a module has taken.
};

}  // namespace hlocc
