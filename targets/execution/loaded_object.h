// An object file linked into this process.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <string>
#include <string_view>

#include "lib/support/status.h"

namespace hlocc {

class LoadedObject {
 public:
  // Gives the address of a symbol that the object leaves undefined.
  using Resolver = absl::FunctionRef<absl::StatusOr<void*>(const std::string& symbol)>;

  static absl::StatusOr<std::unique_ptr<LoadedObject>> Load(std::string_view object,
                                                            Resolver resolve);
  virtual ~LoadedObject() = default;

  // The address of a global symbol that the object defines.
  virtual void* Find(std::string_view symbol) const = 0;
};

}  // namespace hlocc
