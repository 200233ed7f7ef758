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

  // Without vectors, `vector_registers` counts those for scalars. A plan with lanes still runs, a
  // lane at a time.
  bool has_vectors = true;
  // Without it, arithmetic in f64 is calls of a library, and `has_fma` speaks of f32 alone.
  bool has_f64 = true;
  // Whether hard functions of narrower types are computed in f64, which may call libm's for it.
  bool widens_functions = true;
  bool has_64_bit_integers = true;
  bool has_threads = true;         // Sharing out tasks takes atomic additions of 64 bits.
  bool has_little_memory = false;  // Kilobytes, as in a microcontroller.
  bool wants_small_code = false;
  uint32_t multiply_instructions = 0;  // A bit for each row of kMultiplyInstructions that it has.

  // Of elements of this size in a register.
  int64_t Lanes(int64_t bytes) const {
    return has_vectors && bytes < vector_bytes ? vector_bytes / bytes : 1;
  }
};

}  // namespace hlocc
