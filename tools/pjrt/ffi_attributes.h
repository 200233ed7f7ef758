// MLIR's attributes in the form that an FFI handler reads them.
#pragma once

#include <vector>

#include "lib/stablehlo/program.h"
#include "tools/pjrt/c_api.h"

namespace hlocc::pjrt::ffi {

// XLA_FFI_Args, _Rets and _Attrs all start so.
struct Values : Arguments {
  int64_t count;
  const int32_t* kinds;
};

struct Dictionary : Values {
  const Text* const* names;  // Sorted.
  const void* const* values;
};

class Attributes {
 public:
  // Refuses what a handler cannot take. Strings are not copied.
  explicit Attributes(const stablehlo::Attr& dictionary) : root_(Encode(dictionary)) {}
  const Dictionary& dictionary() const { return *root_; }

 private:
  template <typename T>
  T* Keep(T value);
  const Dictionary* Encode(const stablehlo::Attr& dictionary);
  std::pair<int32_t, const void*> EncodeValue(const stablehlo::Field& field);

  std::vector<std::shared_ptr<void>> kept_;
  const Dictionary* root_;
};

}  // namespace hlocc::pjrt::ffi
