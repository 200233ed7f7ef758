// What the target of a custom call means to hlocc.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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
  kPythonCallback,  // Goes to the function that the caller of the program gives for them all.
  kFailure,         // Ends the run: the assertion that `backend_config` names does not hold.
  kDeviceKernel,    // Pallas, Triton or a vendor's library. This and the next cannot run.
  kJaxKernel,       // One that only jaxlib has.
};

inline constexpr char kFailureTarget[] = "hlocc.failure";
inline constexpr char kLogGammaTarget[] = "cpu_lgamma_ffi";
inline constexpr char kDigammaTarget[] = "cpu_digamma_ffi";
inline constexpr char kRngStreamTarget[] = "hlocc.rng_stream";

CustomCallKind ClassifyCustomCall(std::string_view target);
inline CustomCallKind ClassifyCustomCall(const Instruction& call) {
  return ClassifyCustomCall(call.Get(attr::kCustomCallTarget));
}

// Whether `inst` is a custom call of that kind.
inline bool IsCustomCall(const Instruction& inst, CustomCallKind kind) {
  return inst.Is(Opcode::kCustomCall) && ClassifyCustomCall(inst) == kind;
}

// What a run says that reaches the Python callback of `source_line` with no function to stand in.
std::string NoPythonMessage(std::string_view source_line);

// Whether it hands its arrays to code that the user supplies.
inline bool CallsUserCode(const Instruction& inst) {
  return IsCustomCall(inst, CustomCallKind::kUser) ||
         IsCustomCall(inst, CustomCallKind::kPythonCallback);
}

}  // namespace hlocc
