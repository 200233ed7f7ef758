/* What the executor's files share. They are compiled once to bitcode that serves every 64-bit
   Linux, so they include no system header and pass no struct by value. */
#ifndef HLOCC_GPU_INTERNAL_H
#define HLOCC_GPU_INTERNAL_H

#include "targets/gpu/runtime/executor.h"

void* calloc(size_t count, size_t bytes);
void free(void* memory);
int snprintf(char* text, size_t bytes, const char* format, ...);
void* dlopen(const char* file, int mode);
void* dlsym(void* library, const char* name);
char* dlerror(void);
int pthread_mutex_lock(void* mutex);
int pthread_mutex_unlock(void* mutex);

/* Gives `code`, after writing the reason, a format and its values, where the context wants it. */
#define FAIL(context, code, ...)                                                      \
  ((context) != NULL && (context)->error_message != NULL                              \
   ? snprintf((context)->error_message, (context)->error_message_bytes, __VA_ARGS__), \
   (code) : (code))

#define TRY(expression)                  \
  do {                                   \
    const int tried = (expression);      \
    if (tried != HLOCC_OK) return tried; \
  } while (0)

/* Calls a driver function, where `cuda` and `context` are in scope. */
#define CU(function, arguments) hlocc_gpu_check(cuda, #function, cuda->function arguments, context)

/* The same, while cleaning up: the first failure stays in `status`, and keeps its message. */
#define CU_ALSO(status, function, arguments)                                                \
  do {                                                                                      \
    const hlocc_cu_enum result = cuda->function arguments;                                  \
    if ((status) == HLOCC_OK) (status) = hlocc_gpu_check(cuda, #function, result, context); \
  } while (0)

enum { HLOCC_GPU_GRAPHS_PER_CACHE = 8 };

/* A run of steps, as it was for one set of base addresses. */
typedef struct hlocc_gpu_graph {
  hlocc_cu_pointer* bases;        /* Null while the entry is free. */
  hlocc_cu_graph_exec executable; /* Null until the addresses are seen a second time. */
  uint64_t last_use;
} hlocc_gpu_graph;

/* A program in one CUDA context. The state's mutex guards `graphs` and `clock`. */
typedef struct hlocc_gpu_loaded {
  struct hlocc_gpu_loaded* next;
  unsigned long long context_id;
  hlocc_cu_module module;
  hlocc_cu_function* functions;
  hlocc_cu_pointer constants;
  int multiprocessors;
  hlocc_gpu_graph* graphs;
  uint64_t clock;
} hlocc_gpu_loaded;

/* Opens the state's driver if that is still to do, and finds the current context's ID. */
int hlocc_gpu_enter(hlocc_gpu_state* state, unsigned long long* id, hlocc_context* context);

/* Finds the program in the current context, or loads it there. */
int hlocc_gpu_load(const hlocc_gpu_program* program, hlocc_gpu_state* state, unsigned long long id,
                   hlocc_gpu_loaded** loaded, hlocc_context* context);

#endif /* HLOCC_GPU_INTERNAL_H */
