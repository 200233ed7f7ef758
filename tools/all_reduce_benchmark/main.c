/* Times the all-reduce of sum.hlo against the bare MPI call, in turns, on the same buffers.
   docs/performance.md says how to build it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "hlocc_mpi.h"

enum { COUNT = 16777216, ROUNDS = 15 };

int sum(const float* x, float* y, void* scratch, size_t scratch_bytes, hlocc_context* context);
size_t sum_scratch_bytes(int workers);

static void require(int condition, const char* problem) {
  if (condition) return;
  fprintf(stderr, "error: %s\n", problem);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static int ascending(const void* a, const void* b) {
  const double difference = *(const double*)a - *(const double*)b;
  return (difference > 0) - (difference < 0);
}

int main(void) {
  hlocc_context context = HLOCC_CONTEXT_INIT;
  hlocc_collectives* job = context.collectives = hlocc_mpi_start(60);
  if (job == NULL) return 1;
  const size_t scratch_bytes = sum_scratch_bytes(1);
  void* scratch = malloc(scratch_bytes);
  float* x = malloc(COUNT * sizeof *x);
  float* y = malloc(COUNT * sizeof *y);
  require(scratch != NULL && x != NULL && y != NULL, "out of memory");
  for (int i = 0; i < COUNT; ++i) x[i] = (float)(i % 100);

  double seconds[2][ROUNDS];
  for (int turn = 0; turn < 2 * ROUNDS; ++turn) {
    y[COUNT - 1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    if (turn % 2 == 0) {
      MPI_Allreduce(x, y, COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else {
      const int status = sum(x, y, scratch, scratch_bytes, &context);
      require(status == HLOCC_OK, job->error);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    seconds[turn % 2][turn / 2] = MPI_Wtime() - start;
    require(y[COUNT - 1] == x[COUNT - 1] * (float)job->device_count, "a wrong sum");
  }

  for (int i = 0; i < 2; ++i) qsort(seconds[i], ROUNDS, sizeof(double), ascending);
  const double bare = seconds[0][ROUNDS / 2];
  const double compiled = seconds[1][ROUNDS / 2];
  if (job->device == 0) {
    printf("%d ranks, medians: MPI %.1f ms, hlocc %.1f ms, ratio %.2f\n", (int)job->device_count,
           bare * 1e3, compiled * 1e3, compiled / bare);
  }
  return hlocc_mpi_finish(job);
}
