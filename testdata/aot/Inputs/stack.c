/* Measures the stack that a call of `model`, an f32[COUNT] from another, uses. With SLACK, the
   header may state no more than that above it. */
#include <stdio.h>
#include <unistd.h>

#include "model.h"

enum { PAINT = 0xa5, PAINTED_BYTES = MODEL_STACK_BYTES + 8192, WORKERS = 128 };

static float x[COUNT], y[COUNT];
static char scratch[MODEL_SCRATCH_BYTES + POOL * 2000000];

static void run_jobs(hlocc_pool* pool, int jobs, hlocc_job job, void* data) {
  (void)pool;
  while (jobs-- > 0) job(data, jobs);
}

/* Paints what lies below the caller's frame, and returns where that frame ends. */
__attribute__((noinline)) static volatile unsigned char* paint(void) {
  volatile unsigned char below[PAINTED_BYTES];
  for (size_t i = 0; i < sizeof below; ++i) below[i] = PAINT;
  return __builtin_dwarf_cfa();
}

int main(void) {
  for (int i = 0; i < COUNT; ++i) x[i] = (float)(i * 37 % 101) * (i % 2 ? 1e30f : 1);
  hlocc_pool pool = {WORKERS, run_jobs, NULL};
  hlocc_context context = HLOCC_CONTEXT_INIT;
  context.pool = POOL ? &pool : NULL;

  volatile unsigned char* const top = paint();
  const int status = model(x, y, scratch, sizeof scratch, &context);
  int used = PAINTED_BYTES;
  while (top[-used] == PAINT) --used;

  printf("status %d, used %d of %d\n", status, used, (int)MODEL_STACK_BYTES);
#ifdef SLACK
  if ((int)MODEL_STACK_BYTES > used + SLACK) return 1;
#endif
  return status != HLOCC_OK || used > (int)MODEL_STACK_BYTES;
}

#ifdef AS_PROCESS /* Firmware under an emulator that has no board. */
void _start(void) { _exit(main()); }
#endif
