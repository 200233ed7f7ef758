/* Collectives over MPI for compiled modules, in libhlocc_mpi.so. Device i is rank i of
   MPI_COMM_WORLD. docs/distributed.md has an example. */
#ifndef HLOCC_MPI_H
#define HLOCC_MPI_H

#include "hlocc_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Every rank calls this. It initializes MPI unless the program has. A collective fails after it
   has waited that long for another rank. Null if MPI could not start.

   A call of MPI that cannot be abandoned (its start, its end, or a collective that all ranks have
   entered) gets the same time. Then the process prints the reason and exits with status 1. */
hlocc_collectives* hlocc_mpi_start(double timeout_seconds);

/* Waits until every rank has called it, and frees the table; it also finalizes MPI if
   hlocc_mpi_start initialized it. Returns 0, or else 1 and keeps the table for its `error`.

   After any failure, here or in a compiled function, messages may still be under way: call
   MPI_Abort, or exit with a nonzero status, which ends the other ranks too. */
int hlocc_mpi_finish(hlocc_collectives* collectives);

#ifdef __cplusplus
}
#endif

#endif /* HLOCC_MPI_H */
