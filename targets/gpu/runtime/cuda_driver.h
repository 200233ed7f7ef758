/* The part of the CUDA driver's API that hlocc uses, declared here so that neither hlocc nor its
   output needs the CUDA Toolkit to build. A test compares each line with cuda.h. */
#ifndef HLOCC_CUDA_DRIVER_H
#define HLOCC_CUDA_DRIVER_H

#include <stddef.h>

typedef unsigned long long hlocc_cu_pointer;
typedef struct CUctx_st* hlocc_cu_context;
typedef struct CUmod_st* hlocc_cu_module;
typedef struct CUfunc_st* hlocc_cu_function;
typedef struct CUstream_st* hlocc_cu_stream;
typedef struct CUevent_st* hlocc_cu_event;
typedef struct CUgraph_st* hlocc_cu_graph;
typedef struct CUgraphNode_st* hlocc_cu_node;
typedef struct CUgraphExec_st* hlocc_cu_graph_exec;
typedef unsigned hlocc_cu_enum; /* Any of the enumerations, such as CUresult. */

/* CUDA_KERNEL_NODE_PARAMS_v2 */
typedef struct hlocc_cu_launch {
  hlocc_cu_function function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
  void* kernel; /* This and the context are only for a null function. */
  hlocc_cu_context context;
} hlocc_cu_launch;

#define HLOCC_CUDA_LIBRARY "libcuda.so.1"

#define HLOCC_CUDA_CONSTANTS(X)                         \
  X(CUDA_SUCCESS, 0)                                    \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                        \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)            \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)       \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)   \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)   \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_STREAM_NON_BLOCKING, 1)                          \
  X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                   \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                  \
  X(CU_EVENT_DEFAULT, 0)

#define HLOCC_CUDA_ENUMERATOR(name, value) HLOCC_##name = (value),
enum { HLOCC_CUDA_CONSTANTS(HLOCC_CUDA_ENUMERATOR) HLOCC_CUDA_LAST_CONSTANT };

/* Each function's name in the library, and its parameters. All are in drivers for CUDA 12.0. */
/* clang-format off */
#define HLOCC_CUDA_FUNCTIONS(X)                                                                  \
  X(cuInit, (unsigned))                                                                          \
  X(cuGetErrorName, (hlocc_cu_enum, const char**))                                               \
  X(cuDeviceGet, (int*, int))                                                                    \
  X(cuDeviceGetAttribute, (int*, hlocc_cu_enum, int))                                            \
  X(cuDevicePrimaryCtxRetain, (hlocc_cu_context*, int))                                          \
  X(cuCtxGetCurrent, (hlocc_cu_context*))                                                        \
  X(cuCtxPushCurrent_v2, (hlocc_cu_context))                                                     \
  X(cuCtxPopCurrent_v2, (hlocc_cu_context*))                                                     \
  X(cuCtxGetDevice, (int*))                                                                      \
  X(cuCtxGetId, (hlocc_cu_context, unsigned long long*))                                         \
  X(cuCtxSynchronize, (void))                                                                    \
  X(cuModuleLoadData, (hlocc_cu_module*, const void*))                                           \
  X(cuModuleUnload, (hlocc_cu_module))                                                           \
  X(cuModuleGetFunction, (hlocc_cu_function*, hlocc_cu_module, const char*))                     \
  X(cuFuncSetAttribute, (hlocc_cu_function, hlocc_cu_enum, int))                                 \
  X(cuLaunchKernel, (hlocc_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned,        \
                     unsigned, unsigned, hlocc_cu_stream, void**, void**))                       \
  X(cuMemAlloc_v2, (hlocc_cu_pointer*, size_t))                                                  \
  X(cuMemFree_v2, (hlocc_cu_pointer))                                                            \
  X(cuMemcpyHtoDAsync_v2, (hlocc_cu_pointer, const void*, size_t, hlocc_cu_stream))              \
  X(cuMemcpyDtoHAsync_v2, (void*, hlocc_cu_pointer, size_t, hlocc_cu_stream))                    \
  X(cuStreamCreate, (hlocc_cu_stream*, unsigned))                                                \
  X(cuStreamDestroy_v2, (hlocc_cu_stream))                                                       \
  X(cuStreamSynchronize, (hlocc_cu_stream))                                                      \
  X(cuStreamIsCapturing, (hlocc_cu_stream, hlocc_cu_enum*))                                      \
  X(cuThreadExchangeStreamCaptureMode, (hlocc_cu_enum*))                                         \
  X(cuGraphCreate, (hlocc_cu_graph*, unsigned))                                                  \
  X(cuGraphAddKernelNode_v2, (hlocc_cu_node*, hlocc_cu_graph, const hlocc_cu_node*, size_t,      \
                              const hlocc_cu_launch*))                                           \
  X(cuGraphInstantiateWithFlags, (hlocc_cu_graph_exec*, hlocc_cu_graph, unsigned long long))     \
  X(cuGraphLaunch, (hlocc_cu_graph_exec, hlocc_cu_stream))                                       \
  X(cuGraphDestroy, (hlocc_cu_graph))                                                            \
  X(cuGraphExecDestroy, (hlocc_cu_graph_exec))                                                   \
  X(cuEventCreate, (hlocc_cu_event*, unsigned))                                                  \
  X(cuEventRecord, (hlocc_cu_event, hlocc_cu_stream))                                            \
  X(cuEventElapsedTime, (float*, hlocc_cu_event, hlocc_cu_event))                                \
  X(cuEventDestroy_v2, (hlocc_cu_event))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HLOCC_CUDA_MEMBER(name, parameters) hlocc_cu_enum(*name) parameters;
typedef struct hlocc_cuda {
  HLOCC_CUDA_FUNCTIONS(HLOCC_CUDA_MEMBER)
} hlocc_cuda;

#endif /* HLOCC_CUDA_DRIVER_H */
