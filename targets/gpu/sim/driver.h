// The state of the simulated driver, and its functions, which throw an Error where CUDA's would
// return one. Work is done when it is enqueued, so a kernel's fault is the result of its launch,
// and leaves the context usable.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "targets/gpu/sim/error.h"
#include "targets/gpu/sim/launch.h"
#include "targets/gpu/sim/tensor_map.h"

namespace hlocc::sim {

// cuda.h's types, as far as the ABI goes. A handle is a serial number, so a stale one is noticed.
using CUresult = int;
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUdevice_attribute = int;
using CUfunction_attribute = int;
using CUjit_option = int;
using CUstreamCaptureMode = int;
using CUstreamCaptureStatus = int;
using CUtensorMap = TensorMap;
using CUtensorMapDataType = unsigned;
using CUtensorMapInterleave = unsigned;
using CUtensorMapSwizzle = unsigned;
using CUtensorMapL2promotion = unsigned;
using CUtensorMapFloatOOBfill = unsigned;
using Handle = uintptr_t;
using CUcontext = Handle;
using CUmodule = Handle;
using CUfunction = Handle;
using CUstream = Handle;
using CUgraph = Handle;
using CUgraphExec = Handle;
using CUgraphNode = Handle;
using CUevent = Handle;
struct CUDA_KERNEL_NODE_PARAMS_v2 {  // NOLINT(readability-identifier-naming)
  CUfunction function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_size;
  void** parameters;
  void** extra;
  Handle unused[2];
};

// What belongs to the calling thread.
// It has no destructor, since those of a program's globals, which run later, may make calls.
struct ThreadState {
  int contexts = 0;  // How often the primary context is on its stack.
  CUstreamCaptureMode capture_mode = 0;
  Counters counters;
  char last_fault[1024] = "";
};
ThreadState& ThisThread();

// Returns `*pointer`, an output of a call, unless that is null.
template <typename T>
T& Out(T* pointer) {
  if (pointer == nullptr) Fail(Code::kInvalidValue, "a pointer is null");
  return *pointer;
}

// Callers hold one lock.
class Driver {
 public:
#define HLOCC_SIM_FUNCTION(name, parameters, arguments) void name parameters;
#include "targets/gpu/sim/driver_functions.def"

 private:
  using Work = std::function<void()>;

  struct Module {
    Program program;
    std::map<std::string, CUfunction, std::less<>> kernels;
  };
  struct Kernel {
    const Program* program;
    const Function* function;
    int64_t max_dynamic_shared;
  };
  struct Capture {
    CUstreamCaptureMode mode;
    std::thread::id thread;
    std::vector<Work> work;
    bool spoiled = false;
  };
  struct Stream {
    bool blocking = true;  // Joined to the default stream.
    std::optional<Capture> capture;
  };
  struct Event {
    bool timed;
    bool captured = false;
    std::optional<std::chrono::steady_clock::time_point> recorded;
  };
  // All that ends with the primary context.
  struct Context {
    DeviceMemory memory;
    std::map<Handle, Module> modules;
    std::map<Handle, Kernel> kernels;
    std::map<Handle, Stream> streams;
    std::map<Handle, Event> events;
    std::map<Handle, std::vector<Work>> graphs, graph_instances;
  };

  template <typename T>
  static T& Find(std::map<Handle, T>& objects, Handle handle, const char* kind) {
    const auto found = objects.find(handle);
    if (found == objects.end()) Fail(Code::kInvalidHandle, "there is no such {}", kind);
    return found->second;
  }
  Handle NewHandle() { return next_handle_ += 16; }

  void RequireInit() const;
  void RequireDevice(CUdevice device) const;
  Context& Current();  // The thread must have made it current.
  Context& Any();      // For calls that find their context by a handle.
  // The buffer that holds all of these bytes, and where in it they start.
  std::pair<Buffer&, uint64_t> Span(CUdeviceptr address, size_t size);
  void FreeGlobals(const Program& program);
  Work KernelWork(const CUDA_KERNEL_NODE_PARAMS_v2& given);  // Copies the parameters.

  Stream* FindStream(CUstream stream);  // Null for a default stream.
  void Enqueue(CUstream stream, Work work);
  // Fails, spoiling the capture, if one is under way that forbids what the caller is about to do.
  void ForbidDuringCapture(Code code, const std::function<bool(const Stream&)>& forbids);
  void ForbidUnsafeCall();

  bool initialized_ = false;
  int architecture_ = 0;  // Of the device. Zero if it takes PTX for any.
  int retains_ = 0;
  unsigned long long context_id_ = 0;
  std::unique_ptr<Context> context_;
  Handle next_handle_ = 0x1000;
};

// The most shared memory that a block can opt into.
int64_t SharedMemoryLimit(int architecture);

}  // namespace hlocc::sim
