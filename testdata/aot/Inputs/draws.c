/* What `rng` promises to the callers of draws.hlo, on the CPU or with -DON_GPU. Prints the numbers
   of the first call with the seed 7. */
#define _POSIX_C_SOURCE 200809L
#include "draws.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef ON_GPU
#include "device.h"
#else
#include "check.h"
#endif

typedef struct numbers {
  int64_t of[6];
} numbers;

#ifdef ON_GPU
static void *result, *scratch;

static numbers fetch(void* stream) {
  numbers got;
  download(&got, result, sizeof got, stream);
  return got;
}

static numbers draw(hlocc_context* context) {
  CHECK(draws(result, scratch, DRAWS_SCRATCH_BYTES, context) == HLOCC_OK);
  return fetch(NULL);
}
#else
static numbers draw(hlocc_context* context) {
  static char scratch[DRAWS_SCRATCH_BYTES];
  numbers got;
  CHECK(draws(got.of, scratch, sizeof scratch, context) == HLOCC_OK);
  return got;
}
#endif

static numbers check_new(numbers got) {
  static int64_t seen[1000];
  static int count;
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < count; ++j) CHECK(seen[j] != got.of[i]);
    seen[count++] = got.of[i];
  }
  return got;
}

static void check_same(numbers a, numbers b) { CHECK(memcmp(&a, &b, sizeof a) == 0); }

#ifdef ON_GPU
static void check_replays(uint64_t* seed) {
  void *graph = NULL, *executable = NULL;
  hlocc_context context = HLOCC_CONTEXT_INIT;
  context.stream = new_stream();
  context.seed = seed;
  CU(cuStreamBeginCapture_v2, (word)context.stream, 0);
  CHECK(draws(result, scratch, DRAWS_SCRATCH_BYTES, &context) == HLOCC_OK);
  CU(cuStreamEndCapture, (word)context.stream, (word)&graph);
  CU(cuGraphInstantiateWithFlags, (word)&executable, (word)graph, 0);
  for (int i = 0; i < 3; ++i) {
    CU(cuGraphLaunch, (word)executable, (word)context.stream);
    check_new(fetch(context.stream));
  }
}
#else
static void check_fork(void) {
  int ends[2], status;
  CHECK(pipe(ends) == 0);
  const pid_t child = fork();
  numbers got = check_new(draw(NULL));
  if (child == 0) _exit(write(ends[1], &got, sizeof got) != sizeof got);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK(read(ends[0], &got, sizeof got) == sizeof got);
  check_new(got);
}
#endif

int main(void) {
#ifdef ON_GPU
  use_device();
  result = new_array(NULL, sizeof(numbers));
  scratch = new_array(NULL, DRAWS_SCRATCH_BYTES);
#endif
  hlocc_context context = HLOCC_CONTEXT_INIT;
  for (int i = 0; i < 4; ++i) check_new(draw(i % 2 ? &context : NULL));

  uint64_t seed = 7;
  context.seed = &seed;
  const numbers first = check_new(draw(&context));
  const numbers second = check_new(draw(&context));
  seed = 8;
  check_new(draw(&context));
  seed = 7;
  check_same(draw(&context), first);
  check_same(draw(&context), second);

  hlocc_collectives table = {0};
  context.collectives = &table;
  for (table.device = 1; table.device < 3; ++table.device) {
    seed = 7;
    check_new(draw(&context));
  }

  /* A context from a header without the field ends before it. */
  context.size = offsetof(hlocc_context, seed);
  seed = 7;
  check_new(draw(&context));
  CHECK(seed == 7);

#ifdef ON_GPU
  seed = 9;
  check_replays(&seed);
  check_replays(&seed);
  check_replays(NULL);
  seed = 7;
  context.size = sizeof context;
  context.collectives = NULL;
  check_same(draw(&context), first);
#else
  check_fork();
#endif
  for (int i = 0; i < 6; ++i) printf("%s%" PRId64, i == 0 ? "s64[6] {" : ", ", first.of[i]);
  puts("}");
  return 0;
}
