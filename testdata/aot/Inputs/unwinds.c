/* Walks the stack from a callback and from a job of modes.hlo, and cancels a thread in the
   callback. Needs -fexceptions, with which cleanups run by unwinding as C++'s destructors do. */
#include <execinfo.h>
#include <pthread.h>

#include "check.h"
#include "modes.h"

static float x[400000], y[400000];
static uintptr_t return_address;
static int cancels, walks, cleanups;

static void check_stack(void) {
  void* frames[64];
  int count = backtrace(frames, 64);
  while (count > 0 && (uintptr_t)frames[count - 1] != return_address) --count;
  CHECK(count > 0);
  ++walks;
}

int look(const hlocc_call* call) {
  (void)call;
  check_stack();
  if (cancels) pthread_cancel(pthread_self());
  pthread_testcancel();
  return 0;
}

static void run_jobs(hlocc_pool* pool, int jobs, hlocc_job job, void* data) {
  (void)pool;
  check_stack();
  while (jobs-- > 0) job(data, jobs);
}

static void clean_up(void** scratch) {
  free(*scratch);
  ++cleanups;
}

__attribute__((noinline)) static void call(void) {
  __attribute__((cleanup(clean_up))) void* scratch = malloc(modes_scratch_bytes(2));
  hlocc_pool pool = {2, run_jobs, NULL};
  hlocc_context context = HLOCC_CONTEXT_INIT;
  context.pool = &pool;
  return_address = (uintptr_t)__builtin_return_address(0);
#ifdef __arm__
  return_address &= ~1u; /* It says which instruction set to return to. */
#endif
  CHECK(modes(x, x, y, scratch, modes_scratch_bytes(2), &context) == HLOCC_OK);
}

static void* run_thread(void* unused) {
  call();
  return unused;
}

int main(void) {
  for (cancels = 0; cancels < 2; ++cancels) {
    pthread_t thread;
    void* result;
    CHECK(pthread_create(&thread, NULL, run_thread, NULL) == 0 &&
          pthread_join(thread, &result) == 0);
    CHECK(result == (cancels ? PTHREAD_CANCELED : NULL) && cleanups == cancels + 1);
  }
  CHECK(walks == 5);
  return 0;
}
