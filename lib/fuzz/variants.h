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

struct GpuArchitectures {
  std::string installed;  // That the target `gpu` runs on, such as "sm_90".
  std::string only;       // If not empty, every GPU target is compiled for it.
};

// The same seed gives the same variant on the same kind of processor.
Variant DrawVariant(const Compiler& compiler, uint64_t seed, Promise promise,
                    const GpuArchitectures& gpus);

}  // namespace hlocc
