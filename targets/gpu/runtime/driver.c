/* Finds the CUDA driver, and puts its failures into words. */
#include "targets/gpu/runtime/internal.h"

enum { RESOLVE_NOW = 2 }; /* RTLD_NOW */

#define NAME(name, parameters) #name "\0"
static const char kNames[] = HLOCC_CUDA_FUNCTIONS(NAME);

static const char* NameOfResult(const hlocc_cuda* cuda, hlocc_cu_enum result) {
  const char* name = NULL;
  return cuda->cuGetErrorName(result, &name) == HLOCC_CUDA_SUCCESS ? name : "an unknown error";
}

int hlocc_gpu_check(const hlocc_cuda* cuda, const char* function, hlocc_cu_enum result,
                    hlocc_context* context) {
  if (result == HLOCC_CUDA_SUCCESS) return HLOCC_OK;
  if (result == HLOCC_CUDA_ERROR_OUT_OF_MEMORY) {
    return FAIL(context, HLOCC_ERROR_MEMORY, "the GPU is out of memory (in %s)", function);
  }
  return FAIL(context, HLOCC_ERROR_GPU, "%s failed with %s (%u)", function,
              NameOfResult(cuda, result), result);
}

int hlocc_gpu_open(hlocc_cuda* cuda, void* (*find)(const char* name), hlocc_context* context) {
  /* The library is never closed: it has threads of its own. */
  void* library = find == NULL ? dlopen(HLOCC_CUDA_LIBRARY, RESOLVE_NOW) : NULL;
  if (find == NULL && library == NULL) {
    return FAIL(context, HLOCC_ERROR_NO_GPU, "no NVIDIA driver was found: %s", dlerror());
  }
  union {
    hlocc_cuda cuda;
    void* functions[sizeof(hlocc_cuda) / sizeof(void*)];
  } table;
  void** function = table.functions;
  for (const char* name = kNames; *name != '\0'; ++function) {
    *function = find != NULL ? find(name) : dlsym(library, name);
    if (*function == NULL) {
      return FAIL(context, HLOCC_ERROR_NO_GPU,
                  "the NVIDIA driver lacks %s; one for CUDA 12.0 or later is needed", name);
    }
    while (*name++ != '\0') continue;
  }
  const hlocc_cu_enum result = table.cuda.cuInit(0);
  if (result != HLOCC_CUDA_SUCCESS) {
    return FAIL(context, HLOCC_ERROR_NO_GPU, "the NVIDIA driver has no GPU to offer: %s (%u)",
                NameOfResult(&table.cuda, result), result);
  }
  *cuda = table.cuda;
  return HLOCC_OK;
}

int hlocc_gpu_capability(const hlocc_cuda* cuda, int* sm, hlocc_context* context) {
  int device = 0;
  int major = 0;
  int minor = 0;
  TRY(CU(cuCtxGetDevice, (&device)));
  TRY(CU(cuDeviceGetAttribute,
         (&major, HLOCC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)));
  TRY(CU(cuDeviceGetAttribute,
         (&minor, HLOCC_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)));
  *sm = 10 * major + minor;
  return HLOCC_OK;
}

/* A context is known by its ID, since a new one may get the address of one that was destroyed. */
int hlocc_gpu_enter(hlocc_gpu_state* state, unsigned long long* id, hlocc_context* context) {
  if (context != NULL && context->size < offsetof(hlocc_context, seed)) return HLOCC_ERROR_CONTEXT;
  hlocc_cuda* cuda = &state->cuda;
  pthread_mutex_lock(state->mutex);
  const int status = cuda->cuInit == NULL ? hlocc_gpu_open(cuda, NULL, context) : HLOCC_OK;
  pthread_mutex_unlock(state->mutex);
  TRY(status);
  hlocc_cu_context current = NULL;
  TRY(CU(cuCtxGetCurrent, (&current)));
  if (current == NULL) {
    return FAIL(context, HLOCC_ERROR_NO_GPU,
                "the calling thread has no CUDA context; call cudaSetDevice or cuCtxSetCurrent");
  }
  return CU(cuCtxGetId, (current, id));
}
