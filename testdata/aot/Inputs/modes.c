/* Calls modes.hlo in several floating-point modes, alone and with two kinds of pool. */
#include "modes.h"

#include <pthread.h>
#include <string.h>

#include "check.h"

/* Flush to zero, denormals are zero, round upward, and all of them with a trap for underflow. */
#ifdef __x86_64__
static const uint64_t kModes[] = {0x1f80, 0x9f80, 0x1fc0, 0x5f80, 0xd7c0};
static uint64_t mode(void) { return __builtin_ia32_stmxcsr() & 0xffc0; }
static void set_mode(uint64_t bits) { __builtin_ia32_ldmxcsr((unsigned)bits); }
#elif defined(__arm__)
static const uint64_t kModes[] = {0, 1 << 24, 3 << 24, 1 << 22, 1 << 24 | 1 << 22};
static uint64_t mode(void) { return __builtin_arm_get_fpscr() & 0x7c00000; }
static void set_mode(uint64_t bits) { __builtin_arm_set_fpscr((unsigned)bits); }
#elif defined(__riscv)
static const uint64_t kModes[] = {0, 1, 2, 3, 4}; /* It has only directions of rounding. */
static uint64_t mode(void) {
  uint64_t bits;
  __asm__ volatile("frrm %0" : "=r"(bits));
  return bits;
}
static void set_mode(uint64_t bits) { __asm__ volatile("fsrm %0" : : "r"(bits)); }
#else
static const uint64_t kModes[] = {0, 1 << 24, 3 << 24, 1 << 22, 1 << 24 | 1 << 22};
static uint64_t mode(void) {
  uint64_t bits;
  __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
static void set_mode(uint64_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits)); }
#endif

enum { COUNT = 400000 };
static float x[COUNT], factor[COUNT], y[COUNT], want[COUNT];
static uint64_t callers_mode;
static int fails, pool_uses;

/* Sees the caller's mode, and leaves another behind. */
int look(const hlocc_call* call) {
  CHECK(mode() == callers_mode);
  memcpy(call->results[0].data, call->operands[0].data, sizeof x);
  set_mode(kModes[1]);
  return fails;
}

typedef struct task {
  hlocc_job job;
  void* data;
  int index;
} task;

static void* run_in_own_mode(void* argument) {
  const task* own = argument;
  set_mode(kModes[4]);
  own->job(own->data, own->index);
  CHECK(mode() == kModes[4]);
  return NULL;
}

static void run_jobs(hlocc_pool* pool, int jobs, hlocc_job job, void* data) {
  CHECK(mode() == callers_mode && jobs <= pool->workers);
  ++pool_uses;
  while (jobs-- > 0) {
    task next = {job, data, jobs};
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_in_own_mode, &next) == 0);
    pthread_join(thread, NULL);
  }
}

int main(void) {
  for (int i = 0; i < COUNT; ++i) {
    x[i] = (float)(i + 1) * (i % 2 ? 1e-44f : 1.0f);
    factor[i] = 0.7f;
    want[i] = x[i] * factor[i] * factor[i];
  }
  hlocc_pool own = {3, run_jobs, NULL};
  const size_t bytes = modes_scratch_bytes(3);
  void* scratch = malloc(bytes);
  for (int i = 0; i < 5; ++i) {
    set_mode(callers_mode = kModes[i]);
    hlocc_pool* pools[] = {NULL, hlocc_pool_create(3), &own};
    for (int j = 0; j < 3; ++j) {
      hlocc_context context = HLOCC_CONTEXT_INIT;
      context.pool = pools[j];
      for (fails = 0; fails < 2; ++fails) {
        memset(y, 0, sizeof y);
        const int status = modes(x, factor, y, scratch, bytes, &context);
        CHECK(mode() == callers_mode && status == (fails ? HLOCC_ERROR_CALLBACK : HLOCC_OK));
        CHECK(fails || memcmp((void*)y, (void*)want, sizeof y) == 0);
      }
    }
    hlocc_pool_destroy(pools[1]);
  }
  CHECK(pool_uses > 0);
  free(scratch);
  return 0;
}
