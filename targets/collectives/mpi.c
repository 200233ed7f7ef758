/* MPI's blocking collectives are its fastest, but they hang if a rank never arrives, and mix up
   data if ranks disagree. So the members of a group first send its leader a label of what they are
   about to do, and wait for its verdict, all under the time-out. Only then do they call MPI's own
   collective, on a communicator that is made once for each group. If that does not return,
   the deadline ends the process (deadline.h). */
#define _POSIX_C_SOURCE 200809L

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "deadline.h"
#include "hlocc_mpi.h"
#include "request.h"

enum { LABEL_TAG = HLOCC_MAX_TAG + 1, VERDICT_TAG, GROUP_TAG };

typedef struct known_group {
  struct known_group* next;
  MPI_Comm comm;
  int32_t size;
  int32_t members[];
} known_group;

/* A copy of a message that its receiver has not taken yet. */
typedef struct posted {
  struct posted* next;
  MPI_Request request;
  int peer;
  char data[];
} posted;

typedef struct engine {
  hlocc_collectives table;
  MPI_Comm world;
  double timeout;
  hlocc_deadline* deadline;
  int owns_mpi;
  known_group* groups;
  posted* outbox;
  /* Receives land here rather than on the stack, since one that times out stays pending. */
  hlocc_label label;
  char verdict[HLOCC_REASON_BYTES];
  char reason[HLOCC_REASON_BYTES];
} engine;

static int failed(engine* self) {
  self->table.error = self->reason;
  return 1;
}

static int fail(engine* self, const char* what, const char* why) {
  snprintf(self->reason, sizeof self->reason, "%.200s: %.300s", what, why);
  return failed(self);
}

static int check(engine* self, int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  if (code == MPI_SUCCESS) return 0;
  MPI_Error_string(code, text, &length);
  return fail(self, "MPI failed", text);
}

/* Spins for a millisecond, and then sleeps between looks. A negative `peer` is all the others. */
static int await(engine* self, MPI_Request* request, int peer, const char* what) {
  const double start = MPI_Wtime();
  for (;;) {
    int done;
    if (check(self, MPI_Test(request, &done, MPI_STATUS_IGNORE))) return 1;
    if (done) return 0;
    const double waited = MPI_Wtime() - start;
    if (waited > self->timeout) break;
    if (waited > 1e-3) nanosleep(&(struct timespec){0, 20000}, NULL);
  }
  char other[32] = "the others";
  if (peer >= 0) snprintf(other, sizeof other, "device %d", peer);
  snprintf(self->reason, sizeof self->reason, "timed out after %g s waiting for %s at %s",
           self->timeout, other, what);
  return failed(self);
}

static int take(engine* self, void* data, int64_t bytes, int peer, int tag, const char* what) {
  MPI_Request request;
  return check(self, MPI_Irecv(data, (int)bytes, MPI_BYTE, peer, tag, self->world, &request)) ||
         await(self, &request, peer, what);
}

static int post(engine* self, const void* data, int64_t bytes, int peer, int tag) {
  for (posted** link = &self->outbox; *link != NULL;) {
    posted* old = *link;
    int done;
    if (check(self, MPI_Test(&old->request, &done, MPI_STATUS_IGNORE))) return 1;
    if (done) {
      *link = old->next;
      free(old);
    } else {
      link = &old->next;
    }
  }
  posted* message = malloc(sizeof *message + bytes);
  if (message == NULL) return fail(self, "a send", "out of memory");
  if (bytes > 0) memcpy(message->data, data, bytes);
  message->peer = peer;
  message->next = self->outbox;
  self->outbox = message;
  /* A synchronous send completes only once it is received, which hlocc_mpi_finish relies on. */
  return check(self, MPI_Issend(message->data, (int)bytes, MPI_BYTE, peer, tag, self->world,
                                &message->request));
}

static int take_label(engine* self, const hlocc_request* r, int peer, int tag) {
  if (take(self, &self->label, sizeof self->label, peer, tag, r->label.text)) return 1;
  return hlocc_compare_labels(self->table.device, &r->label, peer, &self->label, self->reason) &&
         failed(self);
}

/* Returns 0 once every member has arrived at the same operation. */
static int agree(engine* self, const hlocc_request* r) {
  const int leader = r->members[0];
  if (r->position > 0) {
    if (post(self, &r->label, sizeof r->label, leader, LABEL_TAG) ||
        take(self, self->verdict, sizeof self->verdict, leader, VERDICT_TAG, r->label.text)) {
      return 1;
    }
    memcpy(self->reason, self->verdict, sizeof self->reason);
    return self->reason[0] != 0 && failed(self);
  }
  int status = 0;
  for (int i = 1; i < r->size && status == 0; ++i) {
    status = take_label(self, r, r->members[i], LABEL_TAG);
  }
  const char* verdict = status == 0 ? "" : self->reason;
  for (int i = 1; i < r->size; ++i) {
    status |= post(self, verdict, (int64_t)strlen(verdict) + 1, r->members[i], VERDICT_TAG);
  }
  return status;
}

static int find_comm(engine* self, const hlocc_request* r, MPI_Comm* comm) {
  const size_t bytes = r->size * sizeof *r->members;
  for (const known_group* group = self->groups; group != NULL; group = group->next) {
    if (group->size != r->size || memcmp(group->members, r->members, bytes) != 0) continue;
    *comm = group->comm;
    return 0;
  }
  MPI_Group all, some;
  if (check(self, MPI_Comm_group(self->world, &all)) ||
      check(self, MPI_Group_incl(all, r->size, r->members, &some)) ||
      check(self, MPI_Comm_create_group(self->world, some, GROUP_TAG, comm)) ||
      check(self, MPI_Comm_set_errhandler(*comm, MPI_ERRORS_RETURN))) {
    return 1;
  }
  MPI_Group_free(&some);
  MPI_Group_free(&all);
  known_group* group = malloc(sizeof *group + bytes);
  if (group == NULL) return fail(self, r->label.text, "out of memory");
  group->next = self->groups;
  group->comm = *comm;
  group->size = r->size;
  memcpy(group->members, r->members, bytes);
  self->groups = group;
  return 0;
}

/* Turns the order of unsigned numbers into that of signed ones, or back. */
static void flip_top_bits(const hlocc_request* r, const void* from) {
  if (r->type == HLOCC_U32) {
    for (int64_t i = 0; i < r->bytes / 4; ++i) {
      ((uint32_t*)r->output)[i] = ((const uint32_t*)from)[i] ^ UINT32_C(1) << 31;
    }
  } else {
    for (int64_t i = 0; i < r->bytes / 8; ++i) {
      ((uint64_t*)r->output)[i] = ((const uint64_t*)from)[i] ^ UINT64_C(1) << 63;
    }
  }
}

static int reduce(const hlocc_request* r, MPI_Comm comm) {
  const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR};
  const MPI_Datatype types[] = {[HLOCC_S32] = MPI_INT32_T,  [HLOCC_S64] = MPI_INT64_T,
                                [HLOCC_U32] = MPI_UINT32_T, [HLOCC_U64] = MPI_UINT64_T,
                                [HLOCC_F32] = MPI_FLOAT,    [HLOCC_F64] = MPI_DOUBLE};
  int width;
  MPI_Type_size(types[r->type], &width);
  const int count = (int)(r->bytes / width);
  const MPI_Op op = ops[r->argument];
  if ((op != MPI_MIN && op != MPI_MAX) || (r->type != HLOCC_U32 && r->type != HLOCC_U64)) {
    return MPI_Allreduce(r->input, r->output, count, types[r->type], op, comm);
  }
  /* MPICH compares unsigned numbers as if they were signed, so no MPI is given any to compare. */
  flip_top_bits(r, r->input);
  const int code = MPI_Allreduce(MPI_IN_PLACE, r->output, count,
                                 r->type == HLOCC_U32 ? MPI_INT32_T : MPI_INT64_T, op, comm);
  flip_top_bits(r, r->output);
  return code;
}

static int exchange(const hlocc_request* r, MPI_Comm comm) {
  const int bytes = (int)r->bytes;
  if (bytes == 0) return MPI_SUCCESS;
  switch (r->kind) {
    case HLOCC_ALL_REDUCE:
      return reduce(r, comm);
    case HLOCC_ALL_GATHER:
      return MPI_Allgather(r->input, bytes, MPI_BYTE, r->output, bytes, MPI_BYTE, comm);
    case HLOCC_ALL_TO_ALL:
      return MPI_Alltoall(r->input, bytes, MPI_BYTE, r->output, bytes, MPI_BYTE, comm);
    default:
      if (r->position == r->argument) memcpy(r->output, r->input, bytes);
      return MPI_Bcast(r->output, bytes, MPI_BYTE, r->argument, comm);
  }
}

static int transfer(engine* self, const hlocc_request* r) {
  if (r->size == 0) {
    if (r->kind == HLOCC_RECV && r->bytes > 0) memset(r->output, 0, r->bytes);
    return 0;
  }
  const int peer = r->members[0];
  if (r->kind == HLOCC_SEND) {
    return post(self, &r->label, sizeof r->label, peer, r->argument) ||
           post(self, r->input, r->bytes, peer, r->argument);
  }
  return take_label(self, r, peer, r->argument) ||
         take(self, r->output, r->bytes, peer, r->argument, r->label.text);
}

static int run(const hlocc_call* call, hlocc_kind kind) {
  engine* self = (engine*)call->context->collectives;
  hlocc_request r;
  if (self->table.error != NULL) return 1;
  if (hlocc_read_request(call, kind, &r, self->reason)) return failed(self);
  if (r.bytes > INT_MAX) return fail(self, r.label.text, "MPI takes less than 2 GiB at a time");
  if (kind == HLOCC_SEND || kind == HLOCC_RECV) return transfer(self, &r);

  if (agree(self, &r)) return 1;
  MPI_Comm comm;
  hlocc_deadline_set(self->deadline, self->table.device, r.label.text);
  const int status = find_comm(self, &r, &comm) || check(self, exchange(&r, comm));
  hlocc_deadline_clear(self->deadline);
  return status;
}

static int on_device_id(const hlocc_call* call) {
  engine* self = (engine*)call->context->collectives;
  return hlocc_answer_device_id(call, self->reason) && failed(self);
}
static int on_all_reduce(const hlocc_call* call) { return run(call, HLOCC_ALL_REDUCE); }
static int on_all_gather(const hlocc_call* call) { return run(call, HLOCC_ALL_GATHER); }
static int on_all_to_all(const hlocc_call* call) { return run(call, HLOCC_ALL_TO_ALL); }
static int on_broadcast(const hlocc_call* call) { return run(call, HLOCC_BROADCAST); }
static int on_send(const hlocc_call* call) { return run(call, HLOCC_SEND); }
static int on_recv(const hlocc_call* call) { return run(call, HLOCC_RECV); }

static int join_job(engine* self) {
  int initialized, level;
  MPI_Initialized(&initialized);
  self->owns_mpi = !initialized;
  return (!initialized && check(self, MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level))) ||
         check(self, MPI_Comm_dup(MPI_COMM_WORLD, &self->world)) ||
         check(self, MPI_Comm_set_errhandler(self->world, MPI_ERRORS_RETURN)) ||
         check(self, MPI_Comm_rank(self->world, &self->table.device)) ||
         check(self, MPI_Comm_size(self->world, &self->table.device_count));
}

hlocc_collectives* hlocc_mpi_start(double timeout_seconds) {
  engine* self = malloc(sizeof *self);
  if (self == NULL) return NULL;
  *self = (engine){.table = {on_device_id, on_all_reduce, on_all_gather, on_all_to_all,
                             on_broadcast, on_send, on_recv, 0, 0, NULL},
                   .timeout = timeout_seconds,
                   .deadline = hlocc_deadline_create(timeout_seconds)};
  if (self->deadline != NULL) {
    hlocc_deadline_set(self->deadline, -1, "the start of MPI");
    const int status = join_job(self);
    hlocc_deadline_clear(self->deadline);
    if (status == 0) return &self->table;
    hlocc_deadline_destroy(self->deadline);
  }
  free(self);
  return NULL;
}

int hlocc_mpi_finish(hlocc_collectives* collectives) {
  engine* self = (engine*)collectives;
  if (self->table.error != NULL) return 1;
  while (self->outbox != NULL) {
    posted* message = self->outbox;
    if (await(self, &message->request, message->peer, "a send that nothing receives")) return 1;
    self->outbox = message->next;
    free(message);
  }
  MPI_Request barrier;
  if (check(self, MPI_Ibarrier(self->world, &barrier)) ||
      await(self, &barrier, -1, "the end of the run")) {
    return 1;
  }
  hlocc_deadline_set(self->deadline, self->table.device, "the end of MPI");
  while (self->groups != NULL) {
    known_group* group = self->groups;
    self->groups = group->next;
    MPI_Comm_free(&group->comm);
    free(group);
  }
  MPI_Comm_free(&self->world);
  if (self->owns_mpi) MPI_Finalize();
  hlocc_deadline_destroy(self->deadline);
  free(self);
  return 0;
}
