/* A program's module, constants and graphs belong to a CUDA context. The first call in a context
   loads them, and they stay until they are released. */
#include "targets/gpu/runtime/internal.h"

/* The driver refuses a cubin that is for another architecture, or from a newer toolkit than it
   knows, with one of several codes. It then compiles the PTX itself. */
static int LoadModule(const hlocc_gpu_program* program, const hlocc_cuda* cuda,
                      hlocc_cu_module* loaded, hlocc_context* context) {
  hlocc_cu_module module = NULL;
  const int has_cubin = program->cubin != NULL &&
                        cuda->cuModuleLoadData(&module, program->cubin) == HLOCC_CUDA_SUCCESS;
  const hlocc_cu_enum result =
      has_cubin ? HLOCC_CUDA_SUCCESS : cuda->cuModuleLoadData(&module, program->ptx);
  if (result == HLOCC_CUDA_SUCCESS) {
    *loaded = module;
    return HLOCC_OK;
  }
  int sm = 0;
  TRY(hlocc_gpu_capability(cuda, &sm, context));
  if (program->sizes->is_specific && sm != program->sizes->sm) {
    return FAIL(context, HLOCC_ERROR_PROCESSOR, "the code is for sm_%d only, but this GPU is sm_%d",
                (int)program->sizes->sm, sm);
  }
  if (sm < program->sizes->sm) {
    return FAIL(context, HLOCC_ERROR_PROCESSOR,
                "the code is for sm_%d or later, but this GPU is sm_%d", (int)program->sizes->sm,
                sm);
  }
  if (result == HLOCC_CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    return FAIL(context, HLOCC_ERROR_NO_GPU, "the NVIDIA driver is too old for the code's PTX");
  }
  return hlocc_gpu_check(cuda, "cuModuleLoadData", result, context);
}

static int FindFunctions(const hlocc_gpu_program* program, const hlocc_cuda* cuda,
                         hlocc_gpu_loaded* loaded, hlocc_context* context) {
  const char* name = program->function_names;
  for (int64_t i = 0; i < program->sizes->functions; ++i) {
    TRY(CU(cuModuleGetFunction, (&loaded->functions[i], loaded->module, name)));
    /* Beyond 48 KiB, with its static shared memory, a function has to ask. */
    const int bytes = (int)program->function_shared_bytes[i];
    if (bytes > 0 && cuda->cuFuncSetAttribute(loaded->functions[i],
                                              HLOCC_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                              bytes) != HLOCC_CUDA_SUCCESS) {
      return FAIL(
          context, HLOCC_ERROR_PROCESSOR,
          "the code is for sm_%d, and this GPU cannot give %s its %d bytes of shared memory",
          (int)program->sizes->sm, name, bytes);
    }
    while (*name++ != '\0') continue;
  }
  return HLOCC_OK;
}

/* On a stream of its own, since the caller's may be capturing. */
static int Upload(const hlocc_cuda* cuda, hlocc_cu_pointer to, const void* from, size_t bytes,
                  hlocc_context* context) {
  hlocc_cu_stream stream = NULL;
  TRY(CU(cuStreamCreate, (&stream, HLOCC_CU_STREAM_NON_BLOCKING)));
  int status = CU(cuMemcpyHtoDAsync_v2, (to, from, bytes, stream));
  CU_ALSO(status, cuStreamSynchronize, (stream));
  CU_ALSO(status, cuStreamDestroy_v2, (stream));
  return status;
}

static int Load(const hlocc_gpu_program* program, const hlocc_cuda* cuda, hlocc_gpu_loaded* loaded,
                hlocc_context* context) {
  int device = 0;
  TRY(CU(cuCtxGetDevice, (&device)));
  TRY(CU(cuDeviceGetAttribute,
         (&loaded->multiprocessors, HLOCC_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)));
  TRY(LoadModule(program, cuda, &loaded->module, context));
  TRY(FindFunctions(program, cuda, loaded, context));
  const size_t bytes = program->sizes->constant_bytes;
  if (bytes == 0) return HLOCC_OK;
  TRY(CU(cuMemAlloc_v2, (&loaded->constants, bytes)));
  return Upload(cuda, loaded->constants, program->constants, bytes, context);
}

/* Frees everything even after a failure. Returns `status`, or else the first failure. */
static int Unload(const hlocc_gpu_program* program, const hlocc_cuda* cuda,
                  hlocc_gpu_loaded* loaded, int status, hlocc_context* context) {
  for (int64_t i = 0; i < program->sizes->graphs * HLOCC_GPU_GRAPHS_PER_CACHE; ++i) {
    const hlocc_gpu_graph* graph = &loaded->graphs[i];
    if (graph->executable != NULL) CU_ALSO(status, cuGraphExecDestroy, (graph->executable));
    free(graph->bases);
  }
  if (loaded->constants != 0) CU_ALSO(status, cuMemFree_v2, (loaded->constants));
  if (loaded->module != NULL) CU_ALSO(status, cuModuleUnload, (loaded->module));
  free(loaded);
  return status;
}

static int LoadNew(const hlocc_gpu_program* program, const hlocc_cuda* cuda, unsigned long long id,
                   hlocc_gpu_loaded** link, hlocc_context* context) {
  const size_t graphs = program->sizes->graphs * HLOCC_GPU_GRAPHS_PER_CACHE;
  hlocc_gpu_loaded* loaded = calloc(1, sizeof *loaded + graphs * sizeof(hlocc_gpu_graph) +
                                           program->sizes->functions * sizeof(hlocc_cu_function));
  if (loaded == NULL) return FAIL(context, HLOCC_ERROR_MEMORY, "the host is out of memory");
  loaded->context_id = id;
  loaded->graphs = (hlocc_gpu_graph*)(loaded + 1);
  loaded->functions = (hlocc_cu_function*)(loaded->graphs + graphs);
  const int status = Load(program, cuda, loaded, context);
  if (status != HLOCC_OK) return Unload(program, cuda, loaded, status, context);
  *link = loaded;
  return HLOCC_OK;
}

/* The link that leads to the context's entry, or the null one at the end of the list. */
static hlocc_gpu_loaded** FindLink(hlocc_gpu_state* state, unsigned long long id) {
  hlocc_gpu_loaded** link = &state->loaded;
  while (*link != NULL && (*link)->context_id != id) link = &(*link)->next;
  return link;
}

int hlocc_gpu_load(const hlocc_gpu_program* program, hlocc_gpu_state* state, unsigned long long id,
                   hlocc_gpu_loaded** loaded, hlocc_context* context) {
  pthread_mutex_lock(state->mutex);
  hlocc_gpu_loaded** link = FindLink(state, id);
  const int status = *link == NULL ? LoadNew(program, &state->cuda, id, link, context) : HLOCC_OK;
  *loaded = *link;
  pthread_mutex_unlock(state->mutex);
  return status;
}

int hlocc_gpu_release(const hlocc_gpu_program* program, hlocc_gpu_state* state,
                      hlocc_context* context) {
  unsigned long long id = 0;
  TRY(hlocc_gpu_enter(state, &id, context));
  pthread_mutex_lock(state->mutex);
  hlocc_gpu_loaded** link = FindLink(state, id);
  hlocc_gpu_loaded* loaded = *link;
  if (loaded != NULL) *link = loaded->next;
  pthread_mutex_unlock(state->mutex);
  if (loaded == NULL) return HLOCC_OK;
  const hlocc_cuda* cuda = &state->cuda;
  return Unload(program, cuda, loaded, CU(cuCtxSynchronize, ()), context);
}
