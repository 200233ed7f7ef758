// What the target of a custom call means to hlocc.
#pragma once

#include <cstdint>

#include "lib/ir/module.h"

namespace hlocc {

enum class CustomCallKind : uint8_t {
  kUser,           // A C function that the user supplies.
  kMarker,         // An annotation such as `Sharding`; the result is the operand.
  kUninitialized,  // `AllocateBuffer`: any value will do, and hlocc gives zeros.
  kTopK,           // The same as `topk`.
  kLogGamma,       // JAX's elementwise lgamma.
  kDigamma,
  kLapack,          // See lapack_call.h.
  kCollective,      // See collective_call.h.
  kRngStream,       // The u64[] stream that this run's `rng` draws from. Only in the entry.
  kPadToStatic,     // A dynamic array as a static one, followed by its sizes.
  kSliceToDynamic,  // The reverse.
  kPythonCallback,  // This and the next cannot run outside JAX.
  kDeviceKernel,    // Pallas, Triton or a vendor's library.
};

inline constexpr char kRngStreamTarget[] = "hlocc.rng_stream";

CustomCallKind ClassifyCustomCall(const Instruction& call);

// Whether `inst` is a custom call of that kind.
inline bool IsCustomCall(const Instruction& inst, CustomCallKind kind) {
  return inst.Is(Opcode::kCustomCall) && ClassifyCustomCall(inst) == kind;
}

}  // namespace hlocc
