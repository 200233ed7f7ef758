/* Runs a launch plan. hlocc links this code for `run`, and copies it into each object that it
   compiles for a GPU. Nothing here is public: an object's copy has only local symbols. */
#ifndef HLOCC_GPU_EXECUTOR_H
#define HLOCC_GPU_EXECUTOR_H

#include "targets/gpu/runtime/cuda_driver.h"
#include "targets/runtime/hlocc_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A run has a table of base addresses. These come first, then the arguments, the results, and two
   for each array that alternates between buffers in a loop. Some are numbers rather than addresses,
   for the scalars of launches. */
enum {
  HLOCC_GPU_ZERO,
  HLOCC_GPU_IS_CAPTURED, /* 1 if the run goes into the caller's own graph. */
  HLOCC_GPU_RNG_LOW,     /* The halves of the stream that `rng` draws from. */
  HLOCC_GPU_RNG_HIGH,
  HLOCC_GPU_SCRATCH,
  HLOCC_GPU_CONSTANTS,
  HLOCC_GPU_FIRST_ARGUMENT
};

/* Every program's first function is (from, to, bytes), with a thread for each 16 bytes. */
enum { HLOCC_GPU_COPY_FUNCTION };

/* Device memory at an offset from a base. From HLOCC_GPU_ZERO, the offset is a plain number. */
typedef struct hlocc_gpu_array {
  int64_t base;
  int64_t offset;
  int64_t bytes;
} hlocc_gpu_array;

/* What a step does with its `number`, its arrays and the steps inside it. */
enum {
  HLOCC_GPU_SEQUENCE, /* Runs those inside. */
  HLOCC_GPU_GRAPH,  /* The same, through cache `number`. The arrays are the bases that it reads. */
  HLOCC_GPU_LAUNCH, /* Of function `number`, with the arrays for parameters. */
  HLOCC_GPU_COPY,   /* From one array to the other, unless they are the same. */
  HLOCC_GPU_LOOP,   /* A condition and a body. The arrays are the condition's flag, and for each
                       array that alternates, its base, its home and its spare. `number` is the
                       trip count, or one of those below. */
  HLOCC_GPU_BRANCH, /* One of those inside, chosen by an array: a pred or an s32. */
  HLOCC_GPU_HOST    /* Host call `number`. The arrays are its operands, then its results. */
};

/* A loop of the second kind has nothing to do in a captured run, which cannot wait for the flag. */
enum { HLOCC_GPU_ASK_FLAG = -1, HLOCC_GPU_ASK_FLAG_UNLESS_CAPTURED = -2 };

typedef struct hlocc_gpu_step {
  int64_t kind;
  int64_t number;
  int64_t size; /* Itself and the steps inside it, which follow it. */
  int64_t first_array;
  int64_t array_count;
  uint32_t grid[3];
  uint32_t threads;
  int64_t shared_bytes;
  int64_t is_persistent; /* Whether it needs no more blocks than the GPU has multiprocessors. */
} hlocc_gpu_step;

/* A module compiled for the CPU. */
typedef struct hlocc_gpu_host_call {
  int (*call)(const void* const* args, void* const* results, void* scratch, size_t scratch_bytes,
              hlocc_context* context);
  size_t (*scratch_bytes)(int workers);
  const hlocc_signature* (*signature)(void);
} hlocc_gpu_host_call;

typedef struct hlocc_gpu_sizes {
  int64_t sm;          /* The least compute capability, times ten. */
  int64_t is_specific; /* Whether it is also the greatest. */
  int64_t arguments;
  int64_t results;
  int64_t bases;
  int64_t functions;
  int64_t graphs;
  int64_t constant_bytes;
  int64_t scratch_bytes; /* With room to align it. */
  int64_t waits;         /* Whether a step must wait for the device. */
  int64_t draws;         /* Whether a step needs the stream of `rng`. */
} hlocc_gpu_sizes;

typedef struct hlocc_gpu_program {
  const hlocc_gpu_sizes* sizes;
  const hlocc_gpu_step* steps; /* The first holds all others. */
  const hlocc_gpu_array* arrays;
  const int64_t* array_bytes;           /* Of each argument, and then each result. */
  const char* function_names;           /* One after another, each with its zero. */
  const int64_t* function_shared_bytes; /* The most that any launch asks for. */
  const hlocc_gpu_host_call* host_calls;
  const void* constants;
  const void* cubin; /* May be null. */
  const char* ptx;
} hlocc_gpu_program;

/* What a program keeps between calls. It starts as zeros, except that `cuda` may be filled. */
typedef struct hlocc_gpu_state {
  uint64_t mutex[8]; /* A pthread_mutex_t, on any system. */
  hlocc_cuda cuda;
  struct hlocc_gpu_loaded* loaded; /* A list, with one for each CUDA context. */
} hlocc_gpu_state;

/* Is told before and after each launch and host call. A run that has one uses no graphs. */
typedef struct hlocc_gpu_observer {
  void (*notify)(void* user_data, int64_t step, int is_after);
  void* user_data;
} hlocc_gpu_observer;

/* Each function returns HLOCC_OK, or a code with its reason in the context's error_message. */

/* Fills `cuda` from `find`, or from the installed driver if that is null, and starts the driver. */
int hlocc_gpu_open(hlocc_cuda* cuda, void* (*find)(const char* name), hlocc_context* context);

/* Turns the result of a driver function into such a code. */
int hlocc_gpu_check(const hlocc_cuda* cuda, const char* function, hlocc_cu_enum result,
                    hlocc_context* context);

/* The compute capability of the current context's device, times ten. */
int hlocc_gpu_capability(const hlocc_cuda* cuda, int* sm, hlocc_context* context);

/* Puts the program's work on the context's stream, in the current CUDA context. */
int hlocc_gpu_run(const hlocc_gpu_program* program, hlocc_gpu_state* state,
                  const hlocc_gpu_observer* observer, const void* const* args, void* const* results,
                  void* scratch, size_t scratch_bytes, hlocc_context* context);

/* Waits for the current CUDA context, and frees all that the program holds in it. */
int hlocc_gpu_release(const hlocc_gpu_program* program, hlocc_gpu_state* state,
                      hlocc_context* context);

#ifdef __cplusplus
}
#endif

#endif /* HLOCC_GPU_EXECUTOR_H */
