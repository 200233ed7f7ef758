// Each .cu file here is compiled twice: by nvcc, to PTX, and as C++, to a program that runs that
// PTX through the driver API and compares the results with its own.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define BOTH __device__
#else
#define BOTH
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition, ...)                                      \
  if (!(condition)) {                                               \
    fprintf(stderr, "%s:%d: %s: ", __FILE__, __LINE__, #condition); \
    fprintf(stderr, __VA_ARGS__);                                   \
    exit(1);                                                        \
  }
#define CU(call) EXPECT((call) == CUDA_SUCCESS, "failed\n")

static CUmodule module;

inline void Load(const char* path) {
  static char text[1 << 22];
  FILE* file = fopen(path, "r");
  EXPECT(file && fread(text, 1, sizeof text - 1, file), "%s\n", path);
  fclose(file);
  CUcontext context;
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  CU(cuModuleLoadData(&module, text));
}

// The kernel's one parameter points to a copy of `data`, which is copied back.
template <typename T>
void Run(const char* name, unsigned blocks, unsigned threads, T& data) {
  CUfunction function;
  CUdeviceptr address;
  void* parameters[] = {&address};
  CU(cuModuleGetFunction(&function, module, name));
  CU(cuMemAlloc(&address, sizeof data));
  CU(cuMemcpyHtoD(address, &data, sizeof data));
  CU(cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, nullptr, parameters, nullptr));
  CU(cuMemcpyDtoH(&data, address, sizeof data));
  CU(cuMemFree(address));
}

inline uint64_t Random() {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 29;
}
#endif
