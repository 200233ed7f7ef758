// The ways in which the fuzzer compiles a module.
//
// Compiling is nearly all of the fuzzer's time, and a new module finds more than another look at an
// old one. So each seed draws one way for each target, rather than trying them all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/debug/isolation.h"

namespace hlocc {

struct Variant : Configuration {
  // The flags of `hlocc run` that give it.
  std::string Flags() const;

  std::vector<int> kinds;  // What sets it apart: positions in VariantKinds().
};

std::span<const std::string_view> VariantKinds();

// The same seed gives the same variant on the same kind of processor. `installed_gpu` is the
// architecture that the target `gpu` runs on, such as "sm_90".
Variant DrawVariant(const Compiler& compiler, uint64_t seed, Promise promise,
                    std::string_view installed_gpu);

}  // namespace hlocc
