/* Setting a deadline wakes nobody, so a collective pays only for a lock and a look at the clock.
   The watcher never sleeps for longer than the time-out, and so sees each deadline in time. */
#define _POSIX_C_SOURCE 200809L

#include "deadline.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SHORTEST_SLEEP 0.01
#define LONGEST_SLEEP 3600.0

struct hlocc_deadline {
  double seconds;
  pthread_t thread;
  pthread_cond_t wake;
  pthread_mutex_t mutex; /* Guards those below. */
  int is_stopping;
  const char* what; /* Null while nothing is waited for. */
  int device;
  double end;
};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The stuck thread may hold any lock, so this uses no stream and runs no exit handler. */
static void give_up(const hlocc_deadline* self) {
  char who[32] = "";
  if (self->device >= 0) snprintf(who, sizeof who, "device %d: ", self->device);
  dprintf(STDERR_FILENO, "hlocc: error: %stimed out after %g s waiting for the others at %s\n", who,
          self->seconds, self->what);
  _exit(1);
}

static void* watch(void* argument) {
  hlocc_deadline* self = argument;
  pthread_mutex_lock(&self->mutex);
  while (!self->is_stopping) {
    const double start = now();
    double left = self->what != NULL ? self->end - start : self->seconds;
    if (self->what != NULL && left <= 0) give_up(self);
    left = left < SHORTEST_SLEEP ? SHORTEST_SLEEP : left < LONGEST_SLEEP ? left : LONGEST_SLEEP;
    const time_t whole = (time_t)(start + left);
    const struct timespec until = {whole, (long)(1e9 * (start + left - (double)whole))};
    pthread_cond_timedwait(&self->wake, &self->mutex, &until);
  }
  pthread_mutex_unlock(&self->mutex);
  return NULL;
}

static void release(hlocc_deadline* self) {
  pthread_cond_destroy(&self->wake);
  pthread_mutex_destroy(&self->mutex);
  free(self);
}

hlocc_deadline* hlocc_deadline_create(double seconds) {
  hlocc_deadline* self = calloc(1, sizeof *self);
  if (self == NULL) return NULL;
  self->seconds = seconds;
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&self->wake, &attributes);
  pthread_condattr_destroy(&attributes);
  pthread_mutex_init(&self->mutex, NULL);

  sigset_t all, before; /* The program's signals are for its own threads. */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int error = pthread_create(&self->thread, NULL, watch, self);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error == 0) return self;
  release(self);
  return NULL;
}

void hlocc_deadline_destroy(hlocc_deadline* deadline) {
  pthread_mutex_lock(&deadline->mutex);
  deadline->is_stopping = 1;
  pthread_cond_signal(&deadline->wake);
  pthread_mutex_unlock(&deadline->mutex);
  pthread_join(deadline->thread, NULL);
  release(deadline);
}

void hlocc_deadline_set(hlocc_deadline* deadline, int device, const char* what) {
  pthread_mutex_lock(&deadline->mutex);
  deadline->what = what;
  deadline->device = device;
  deadline->end = now() + deadline->seconds;
  pthread_mutex_unlock(&deadline->mutex);
}

void hlocc_deadline_clear(hlocc_deadline* deadline) { hlocc_deadline_set(deadline, -1, NULL); }
