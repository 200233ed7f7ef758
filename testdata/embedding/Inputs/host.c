/* A program that knows nothing of hlocc. It loads a plug-in, calls it on a thread with little
   stack, and counts the allocations and threads of the whole process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static long requests;
static long count_requests(void) { return __atomic_load_n(&requests, __ATOMIC_RELAXED); }
#define COUNTED(call) (__atomic_fetch_add(&requests, 1, __ATOMIC_RELAXED), call)

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t),
    *__libc_memalign(size_t, size_t);
void* malloc(size_t bytes) { return COUNTED(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return COUNTED(__libc_calloc(count, bytes)); }
void* realloc(void* old, size_t bytes) { return COUNTED(__libc_realloc(old, bytes)); }
void* aligned_alloc(size_t to, size_t bytes) { return COUNTED(__libc_memalign(to, bytes)); }

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*work)(void*),
                   void* argument) {
  __typeof__(&pthread_create) real = dlsym(RTLD_NEXT, "pthread_create");
  return COUNTED(real(thread, attributes, work, argument));
}

static void* call(void* plugin) {
  void (*run)(long (*)(void)) = dlsym(plugin, "plugin_run");
  run(count_requests);
  return NULL;
}

int main(int argc, char** argv) {
  void* plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
  if (plugin == NULL) return puts(dlerror());
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  if (pthread_create(&thread, &attributes, call, plugin) != 0) return 1;
  pthread_join(thread, NULL);
  for (int number = 1; number < 32; ++number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0) continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return 1;
  }
  puts("the host lives");
  return 0;
}
