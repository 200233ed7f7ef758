#include "hlocc_runtime.h"

const char* hlocc_status_text(int status) {
  switch (status) {
    case HLOCC_OK:
      return "success";
    case HLOCC_ERROR_SCRATCH:
      return "the scratch memory is too small";
    case HLOCC_ERROR_PROCESSOR:
      return "this processor lacks instructions that the code was compiled for";
    case HLOCC_ERROR_CONTEXT:
      return "the context's size is not set";
    case HLOCC_ERROR_NO_CALLBACK:
      return "the program has an infeed, an outfeed, a collective or a call to Python, but there "
             "is no callback for it";
    case HLOCC_ERROR_CALLBACK:
      return "a custom call, an infeed, an outfeed or a collective failed";
    case HLOCC_ERROR_NO_GPU:
      return "there is no usable NVIDIA driver, GPU or current CUDA context";
    case HLOCC_ERROR_MEMORY:
      return "out of memory";
    case HLOCC_ERROR_ALIGNMENT:
      return "an argument or a result is null or not aligned to 16 bytes";
    case HLOCC_ERROR_GPU:
      return "the CUDA driver reported a failure";
    case HLOCC_ERROR_ASSERTION:
      return "a check in the program does not hold";
    case HLOCC_ERROR_WEIGHTS:
      return "the weights file is missing, or is not the one that was written with the code";
    default:
      return "unknown status";
  }
}
