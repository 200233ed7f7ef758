// What passes and emitters need to know about the processor, in terms that do not involve LLVM.
#pragma once

#include <cstdint>

namespace hlocc {

struct CpuFeatures {
  int vector_bytes = 32;
  int vector_registers = 16;
  bool has_fma = true;
  bool has_f16_conversions = true;
  bool has_masks = false;  // Whether a load or store of some lanes is as quick as one of all.
  // Up to this stride, loading everything between the lanes beats loading them one by one.
  int max_shuffled_stride = 4;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
};

}  // namespace hlocc
