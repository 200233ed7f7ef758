/* `rng` draws from one of 2^64 streams of numbers, and each call of a module takes another. Any two
   streams are independent, so their numbers only have to differ. Those of calls and of devices go
   up by large odd steps, so that seed 1's second call is not seed 2's first.

   Without a seed the system's generator picks the stream. A counter alone would give every process
   the same numbers, and also a parent and the child of its fork.

   This is C for the GPU's executor. runtime_calls.cc emits the same for the CPU's objects. */
#ifndef HLOCC_RNG_STREAM_H
#define HLOCC_RNG_STREAM_H

#include "targets/runtime/hlocc_runtime.h"

#define HLOCC_RNG_CALL_STEP UINT64_C(0x9e3779b97f4a7c15)
#define HLOCC_RNG_DEVICE_STEP UINT64_C(0xbb67ae8584caa73b)
#define HLOCC_RNG_REPLAY_STEP UINT64_C(0x3c6ef372fe94f82b) /* For each launch of a CUDA graph. */

#ifdef __cplusplus
#include <unistd.h>
#else
int getentropy(void* buffer, size_t bytes); /* The executor includes no system header. */
#endif

/* `context` may be null, or from a header that had no seed. */
static inline uint64_t hlocc_next_rng_stream(const hlocc_context* context) {
  static uint64_t own_seed; /* Keeps calls apart even if the system's generator fails. */
  const int has_seed = context && context->size > offsetof(hlocc_context, seed) && context->seed;
  uint64_t stream = __atomic_fetch_add(has_seed ? context->seed : &own_seed, HLOCC_RNG_CALL_STEP,
                                       __ATOMIC_RELAXED);
  uint64_t entropy = 0;
  if (!has_seed && getentropy(&entropy, sizeof entropy) == 0) stream += entropy;
  if (!context || !context->collectives) return stream;
  return stream + HLOCC_RNG_DEVICE_STEP * (uint64_t)context->collectives->device;
}

#endif /* HLOCC_RNG_STREAM_H */
