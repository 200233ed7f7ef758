// --bind: the weights that become constants of each module that a command reads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/io/bind_constants.h"
#include "tools/hlocc/flags.h"

namespace hlocc {

class BoundWeights {
 public:
  void AddFlags(FlagSet& flags);
  // After the flags are read.
  absl::Status Open();

  std::vector<std::string> files() const;
  std::span<const StoredArray> arrays() const { return arrays_; }
  // Whether data may be converted to the module's types. The one flag is for arguments too.
  bool casts() const { return casts_; }

  // Also takes the bound ones out of `recorded`, which has an array for each argument, or none.
  absl::Status Bind(Module& module, std::vector<StoredArray>& recorded);
  // After the last module. Warns of keys that named no parameter, and fails if none named one.
  absl::Status Finish();

 private:
  std::vector<std::string> values_;
  bool casts_ = false;
  bool allows_unused_ = false;
  std::vector<StoredArray> arrays_;
  std::optional<ConstantBinder> binder_;
};

}  // namespace hlocc
