/* A libcuda.so.1 that passes each call on to the simulator, or fails it. With SHIM_FAIL=NAME:CODE,
   every call of that function returns the code. A program that finds `shim` can also count calls,
   and make the nth one fail. As with NVIDIA's, nothing works after a fork that follows a call. */
#include "shim.h"

#include <unistd.h>

#include "device.h"

struct shim shim;

static int forward(int number, const char* name, const word* arguments) {
  static long owner;
  if (owner == 0) owner = getpid();
  if (owner != getpid()) return 3; /* CUDA_ERROR_NOT_INITIALIZED */
  const char* fail = getenv("SHIM_FAIL");
  const size_t length = strlen(name);
  if (fail != NULL && strncmp(fail, name, length) == 0 && fail[length] == ':') {
    return atoi(fail + length + 1);
  }
  if (number != SHIM_cuGetErrorName && shim.countdown > 0 && --shim.countdown == 0) {
    shim.failed = name;
    return 999;
  }
  const int result = call_driver(SIMULATOR, name, arguments);
  shim.calls[number] += result == 0;
  return result;
}

#define FORWARD(name, parameters)                                                          \
  int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, \
           word k) {                                                                       \
    return forward(SHIM_##name, #name, (word[]){a, b, c, d, e, f, g, h, i, j, k});         \
  }
SHIM_FUNCTIONS(FORWARD)
