/* The types that all code compiled by hlocc shares. Every generated header holds a copy, so this
   file is needed only by code that includes none of them. */
#ifndef HLOCC_RUNTIME_H
#define HLOCC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HLOCC_ABI_VERSION 1

/* What a compiled function returns. The values never change. */
enum {
  HLOCC_OK = 0,
  HLOCC_ERROR_SCRATCH = 1,     /* The scratch is null, or too small for the pool's workers. */
  HLOCC_ERROR_PROCESSOR = 2,   /* The processor or GPU lacks what the code uses. */
  HLOCC_ERROR_CONTEXT = 3,     /* The context's `size` is too small. */
  HLOCC_ERROR_NO_CALLBACK = 4, /* The context lacks a callback or collectives that were reached. */
  HLOCC_ERROR_CALLBACK = 5,    /* A custom call, callback or collective did not return 0. */
  /* Only code for a GPU returns these, and it gives the details in the context's error_message. */
  HLOCC_ERROR_NO_GPU = 6,    /* There is no usable driver, no device or no current CUDA context. */
  HLOCC_ERROR_MEMORY = 7,    /* The device or the host is out of memory. */
  HLOCC_ERROR_ALIGNMENT = 8, /* An argument or a result is null or not aligned to 16 bytes. */
  HLOCC_ERROR_GPU = 9,       /* Any other failure of the CUDA driver. */
  /* A check in the module does not hold. The context's error_message says which. */
  HLOCC_ERROR_ASSERTION = 10,
  /* The context lacks the function's weights file, or has another. Its error_message says how. */
  HLOCC_ERROR_WEIGHTS = 11
};

/* Element types. Those narrower than a byte take the low bits of one, and a pred is 0 or 1. */
/* clang-format off */
enum {
  HLOCC_PRED,
  HLOCC_S1, HLOCC_S2, HLOCC_S4, HLOCC_S8, HLOCC_S16, HLOCC_S32, HLOCC_S64,
  HLOCC_U1, HLOCC_U2, HLOCC_U4, HLOCC_U8, HLOCC_U16, HLOCC_U32, HLOCC_U64,
  HLOCC_F16, HLOCC_BF16, HLOCC_F32, HLOCC_F64,
  HLOCC_F8E5M2, HLOCC_F8E4M3, HLOCC_F8E4M3FN, HLOCC_F8E4M3B11FNUZ, HLOCC_F8E3M4,
  HLOCC_F8E5M2FNUZ, HLOCC_F8E4M3FNUZ, HLOCC_F8E8M0FNU,
  HLOCC_F6E3M2FN, HLOCC_F6E2M3FN, HLOCC_F4E2M1FN,
  HLOCC_C64, HLOCC_C128
};
/* clang-format on */

/* A dense array. */
typedef struct hlocc_shape {
  int32_t type;
  int32_t rank;
  int64_t bytes;
  const int64_t* dims;
} hlocc_shape;

/* An argument or a result of a compiled function. */
typedef struct hlocc_parameter {
  const char* name;
  const hlocc_shape* shape;
  int32_t alias; /* The result that this argument may be, or the reverse; otherwise -1. */
} hlocc_parameter;

typedef struct hlocc_signature {
  int32_t abi_version;
  int32_t argument_count;
  int32_t result_count;
  const char* name;
  const hlocc_parameter* arguments;
  const hlocc_parameter* results;
} hlocc_signature;

/* Threads. `parallel_for` calls job(data, j) once for each j below `jobs`, which is at most
   `workers`, and returns when all have. Jobs never wait for each other, so it may run them in any
   order, even one after another. */
typedef void (*hlocc_job)(void* data, int job);
typedef struct hlocc_pool {
  int workers; /* With the calling thread. */
  void (*parallel_for)(struct hlocc_pool* pool, int jobs, hlocc_job job, void* data);
  void* user_data;
} hlocc_pool;

typedef struct hlocc_buffer {
  void* data; /* In row-major order. An operand's is only for reading. */
  const hlocc_shape* shape;
} hlocc_buffer;

/* What a custom call, an infeed or an outfeed gets: a buffer for each array, depth first. */
typedef struct hlocc_call {
  int32_t operand_count;
  int32_t result_count;
  const hlocc_buffer* operands;
  const hlocc_buffer* results;
  const char* backend_config; /* Or infeed_config or outfeed_config. A zero follows its bytes. */
  size_t backend_config_bytes;
  struct hlocc_context* context; /* The caller's, which may be null. */
  const char* source_line;       /* Only a Python callback has this field: "model.py:12". */
} hlocc_call;

/* Returns 0, or anything else to stop the program. */
typedef int (*hlocc_callback)(const hlocc_call* call);

/* How an all_reduce combines. The types are s32, u32, s64 and u64, and f32 and f64 for the first
   two. */
enum { HLOCC_SUM, HLOCC_PRODUCT, HLOCC_MIN, HLOCC_MAX, HLOCC_AND, HLOCC_OR, HLOCC_XOR };

/* How one device reaches the others. The operands of each function but the first are a list of
   devices (s32, ending early at a -1), an argument (one s32), and this device's data. The list is a
   group that includes the caller, or else the one peer of a send or recv. `backend_config` names
   the operation, and is the same on devices that agree. */
typedef struct hlocc_collectives {
  hlocc_callback device_id;  /* Takes the number of devices that the code is for; gives `device`. */
  hlocc_callback all_reduce; /* Combines the data. The argument is HLOCC_SUM or the like. */
  hlocc_callback all_gather; /* Row i of the result is member i's data. */
  hlocc_callback all_to_all; /* Row i of the result is the caller's row of member i's data. */
  hlocc_callback broadcast;  /* Gives the data of the member whose position is the argument. */
  hlocc_callback send;       /* Does not wait for the recv with the same argument. No result. */
  hlocc_callback recv;       /* Takes no data, and gives zeros if there is no peer. */
  int32_t device;            /* replica * partitions + partition. */
  int32_t device_count;
  const char* error; /* Null until one of the functions has failed, and then the reason. */
} hlocc_collectives;

/* Start from HLOCC_CONTEXT_INIT and set what you need. Later versions only add fields. */
typedef struct hlocc_context {
  size_t size;
  hlocc_pool* pool; /* Null runs everything on the calling thread. */
  hlocc_callback infeed;
  hlocc_callback outfeed;
  void* user_data;
  char* error_message; /* Where a callback or a GPU's code that fails can say why. */
  size_t error_message_bytes;
  hlocc_collectives* collectives; /* For a module that runs on several devices. */
  void* stream; /* For a GPU: a CUstream or cudaStream_t. Null is the default stream. */
  /* Makes the numbers that `rng` draws repeatable. Each call that draws advances it, atomically,
     so the next gets other numbers. If it is null, they differ every time. */
  uint64_t* seed;
  /* Stands in for each of the module's Python callbacks, such as jax.debug.print's. */
  hlocc_callback python_callback;
  /* For a function that was compiled with a weights file: its bytes, aligned to 64. Only read. */
  const void* weights;
  size_t weights_bytes;
} hlocc_context;

#define HLOCC_CONTEXT_INIT \
  {sizeof(hlocc_context), NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, 0}

/* These are in libhlocc_runtime.a, which compiled code itself never needs. */

/* A pool of `workers` threads, counting the caller, or of one for each core that the process may
   use if `workers` is 0 or more than that. Null if memory or threads ran out. Any number of threads
   may share a pool; while one is using it, the others do their own work. A container's CPU quota
   counts as that many cores. The child of a fork may use and destroy its parent's pool. */
hlocc_pool* hlocc_pool_create(int workers);
void hlocc_pool_destroy(hlocc_pool* pool);

/* Maps a weights file, reads it once to see that it is whole, and sets the context's `weights`; or
   returns an error and sets its error_message. A function checks that the file is its own. */
int hlocc_weights_map(hlocc_context* context, const char* path);
void hlocc_weights_unmap(hlocc_context* context);

/* A sentence for what a compiled function returned. */
const char* hlocc_status_text(int status);

#ifdef __cplusplus
}
#endif

#endif /* HLOCC_RUNTIME_H */
