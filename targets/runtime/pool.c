/* A thread pool for kernels that may take only a few microseconds.

   Each worker watches a mailbox on a cache line of its own. The caller posts job j to worker j,
   which keeps the same data in the same core's cache from one kernel to the next, and runs job 0
   itself. Then it takes back and runs each job that its worker has not started. So it waits only
   for work in progress, never for a thread to wake or to be scheduled.

   An idle worker spins, since the next kernel usually follows at once, and sleeps if none comes.

   The child of a fork has the pool's memory, as it was at any moment, and none of its threads. So
   whatever belongs to one process is marked with that process's generation, and a child that finds
   an older mark starts the workers afresh. */
#ifndef _GNU_SOURCE /* A project without a C compiler builds this as C++, which defines it. */
#define _GNU_SOURCE
#endif

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hlocc_runtime.h"
#include "lib/support/cgroup.h"

#define LINE_BYTES 128 /* Two cache lines, since processors fetch them in pairs. */
#define ON_OWN_LINE __attribute__((aligned(LINE_BYTES)))
#define SPINS_BETWEEN_YIELDS 512
#define SPIN_NANOSECONDS 1000000

enum { IDLE, POSTED, RUNNING, STOPPING };

typedef struct worker {
  int state;
  int sleeping;
  int callers_core; /* When it last started or woke this worker. */
  hlocc_job job;
  void* data;
  int index;
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
} ON_OWN_LINE worker;

typedef struct thread_pool {
  hlocc_pool interface;
  int used_in ON_OWN_LINE; /* The generation of the thread that is using it, or 0. */
  int started_in;
  int started;      /* Workers. Any others never start their jobs, so the caller takes them back. */
  worker workers[]; /* The first stands for the caller, and has no thread. */
} thread_pool;

/* 0 until forks are watched. After that it changes only while the process has one thread. */
static int generation;

static void count_fork(void) { ++generation; }

static void watch_forks(void) {
  if (pthread_atfork(NULL, NULL, count_fork) == 0) ++generation;
}

static int state_of(const worker* w) { return __atomic_load_n(&w->state, __ATOMIC_ACQUIRE); }

static int change_state(worker* w, int from, int to) {
  return __atomic_compare_exchange_n(&w->state, &from, to, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Whether the worker left `state` within some microseconds. If not, the thread that we wait for may
   need this core, so we offer it. */
static int spin_while(const worker* w, int state) {
  for (int i = 0; i < SPINS_BETWEEN_YIELDS; ++i) {
    if (state_of(w) != state) return 1;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
  }
  sched_yield();
  return 0;
}

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int current_core(void) {
#ifdef __linux__
  return sched_getcpu();
#else
  return -1;
#endif
}

/* Linux often starts or wakes a thread on the core of the one that asked, and can take a tenth of a
   second to move it to an idle one. The worker moves at once, and is then free to run anywhere. */
static void leave_callers_core(const worker* w) {
#ifdef __linux__
  const int core = __atomic_load_n(&w->callers_core, __ATOMIC_RELAXED);
  cpu_set_t allowed;
  if (core < 0 || core != current_core() || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR((size_t)core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
#else
  (void)w;
#endif
}

/* The fence here and the one before wake_if_sleeping make sure that the worker sees the new state
   or the caller sees `sleeping`. A worker that wakes spins again even if its job was taken back, so
   that the caller pays for one wake-up in a run of kernels, not for one in each. */
static void sleep_until_woken(worker* w) {
  pthread_mutex_lock(&w->mutex);
  __atomic_store_n(&w->sleeping, 1, __ATOMIC_RELAXED);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  while (state_of(w) == IDLE && __atomic_load_n(&w->sleeping, __ATOMIC_RELAXED)) {
    pthread_cond_wait(&w->wake, &w->mutex);
  }
  __atomic_store_n(&w->sleeping, 0, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&w->mutex);
  leave_callers_core(w);
}

static void wake_if_sleeping(worker* w) {
  if (!__atomic_load_n(&w->sleeping, __ATOMIC_RELAXED)) return;
  __atomic_store_n(&w->callers_core, current_core(), __ATOMIC_RELAXED);
  pthread_mutex_lock(&w->mutex);
  __atomic_store_n(&w->sleeping, 0, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&w->mutex);
  pthread_cond_signal(&w->wake);
}

static void wait_for_mail(worker* w) {
  if (spin_while(w, IDLE)) return;
  const int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
  while (nanoseconds() < deadline) {
    if (spin_while(w, IDLE)) return;
  }
  sleep_until_woken(w);
}

static void* work(void* argument) {
  worker* w = (worker*)argument;
  leave_callers_core(w);
  for (;;) {
    wait_for_mail(w);
    if (change_state(w, POSTED, RUNNING)) {
      w->job(w->data, w->index);
      __atomic_store_n(&w->state, IDLE, __ATOMIC_RELEASE);
    } else if (state_of(w) == STOPPING) {
      return NULL;
    }
  }
}

static void broadcast(thread_pool* pool, int workers, int state, hlocc_job job, void* data) {
  for (int j = 1; j < workers; ++j) {
    pool->workers[j].job = job;
    pool->workers[j].data = data;
    __atomic_store_n(&pool->workers[j].state, state, __ATOMIC_RELEASE);
  }
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  for (int j = 1; j < workers; ++j) wake_if_sleeping(&pool->workers[j]);
}

static void start_workers(thread_pool* pool) {
  memset(pool->workers, 0, (size_t)pool->interface.workers * sizeof(worker));
  pool->started_in = generation;
  for (pool->started = 1; pool->started < pool->interface.workers; ++pool->started) {
    worker* w = &pool->workers[pool->started];
    w->index = pool->started;
    w->callers_core = current_core();
    pthread_mutex_init(&w->mutex, NULL);
    pthread_cond_init(&w->wake, NULL);
    if (pthread_create(&w->thread, NULL, work, w) != 0) return;
  }
}

static void parallel_for(hlocc_pool* interface, int jobs, hlocc_job job, void* data) {
  thread_pool* pool = (thread_pool*)interface;
  if (jobs < 2 || jobs > interface->workers ||
      __atomic_exchange_n(&pool->used_in, generation, __ATOMIC_ACQUIRE) == generation) {
    for (int j = 0; j < jobs; ++j) job(data, j);
    return;
  }
  if (pool->started_in != generation) start_workers(pool);
  broadcast(pool, jobs, POSTED, job, data);
  job(data, 0);
  for (int j = 1; j < jobs; ++j) {
    worker* w = &pool->workers[j];
    if (state_of(w) == POSTED && change_state(w, POSTED, IDLE)) job(data, j);
  }
  for (int j = 1; j < jobs; ++j) {
    while (!spin_while(&pool->workers[j], RUNNING)) {
    }
  }
  __atomic_store_n(&pool->used_in, 0, __ATOMIC_RELEASE);
}

hlocc_pool* hlocc_pool_create(int workers) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  if (generation == 0) return NULL;
  /* More workers than cores would wait for each other, and move data from cache to cache. */
  const int cores = hlocc_available_cores();
  if (workers <= 0 || workers > cores) workers = cores;
  const size_t bytes = sizeof(thread_pool) + (size_t)workers * sizeof(worker);
  void* memory;
  if (posix_memalign(&memory, LINE_BYTES, bytes) != 0) return NULL;
  thread_pool* pool = (thread_pool*)memset(memory, 0, sizeof(thread_pool));
  pool->interface.workers = workers;
  pool->interface.parallel_for = parallel_for;
  start_workers(pool);
  if (pool->started == workers) return &pool->interface;
  hlocc_pool_destroy(&pool->interface);
  return NULL;
}

void hlocc_pool_destroy(hlocc_pool* interface) {
  if (interface == NULL) return;
  thread_pool* pool = (thread_pool*)interface;
  const int workers = pool->started_in == generation ? pool->started : 1;
  broadcast(pool, workers, STOPPING, NULL, NULL);
  for (int j = 1; j < workers; ++j) {
    pthread_join(pool->workers[j].thread, NULL);
    pthread_mutex_destroy(&pool->workers[j].mutex);
    pthread_cond_destroy(&pool->workers[j].wake);
  }
  free(pool);
}
