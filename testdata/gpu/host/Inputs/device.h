/* What a test program needs of CUDA itself, from whichever libcuda.so.1 the loader finds. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "check.h"

/* The driver's functions take only integers and pointers, which are all passed alike. */
typedef uintptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word);

static inline int call_driver(const char* library, const char* name, const word* a) {
  void* handle = dlopen(library, RTLD_NOW);
  void* symbol = handle != NULL ? dlsym(handle, name) : NULL;
  function f;
  CHECK(symbol != NULL);
  memcpy(&f, &symbol, sizeof f);
  return f(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

#define CU(name, ...) CHECK(call_driver("libcuda.so.1", #name, (word[11]){__VA_ARGS__}) == 0)

static inline void* use_device(void) {
  void* context = NULL;
  CU(cuInit, 0);
  CU(cuDevicePrimaryCtxRetain, (word)&context, 0);
  CU(cuCtxSetCurrent, (word)context);
  return context;
}

static inline void* new_stream(void) {
  void* stream = NULL;
  CU(cuStreamCreate, (word)&stream, 1);
  return stream;
}

static inline void upload(void* device, const void* host, size_t bytes) {
  CU(cuMemcpyHtoD_v2, (word)device, (word)host, bytes);
  CU(cuStreamSynchronize, 0);
}

/* `host` may be null. */
static inline void* new_array(const void* host, size_t bytes) {
  void* device = NULL;
  CU(cuMemAlloc_v2, (word)&device, bytes);
  if (host != NULL) upload(device, host, bytes);
  return device;
}

static inline void download(void* host, const void* device, size_t bytes, void* stream) {
  CU(cuMemcpyDtoHAsync_v2, (word)host, (word)device, bytes, (word)stream);
  CU(cuStreamSynchronize, (word)stream);
}
