/* Calls center.hlo, and checks it against plain C. */
#include "center.h"
#include "device.h"

enum { COUNT = 20000, BYTES = COUNT * sizeof(int32_t) };

typedef struct buffers {
  int32_t* x;
  int32_t* y;
  void* scratch;
} buffers;

static inline buffers new_buffers(void) {
  buffers b = {new_array(NULL, BYTES), new_array(NULL, BYTES),
               new_array(NULL, CENTER_SCRATCH_BYTES)};
  return b;
}

static inline void set_input(buffers b, int seed) {
  int32_t x[COUNT];
  for (int i = 0; i < COUNT; ++i) x[i] = i % 7 + seed;
  upload(b.x, x, BYTES);
}

static inline int call_center(buffers b, hlocc_context* context) {
  return center(b.x, b.y, b.scratch, CENTER_SCRATCH_BYTES, context);
}

static inline void check_output(buffers b, int seed, void* stream) {
  int32_t y[COUNT], total = 0;
  download(y, b.y, BYTES, stream);
  for (int i = 0; i < COUNT; ++i) total += i % 7 + seed;
  for (int i = 0; i < COUNT; ++i) CHECK(y[i] == i % 7 + seed - total + 10 * (i % 4 + 1));
}

static inline void run_and_check(buffers b, int seed, hlocc_context* context) {
  set_input(b, seed);
  CHECK(call_center(b, context) == HLOCC_OK);
  check_output(b, seed, context != NULL ? context->stream : NULL);
}
