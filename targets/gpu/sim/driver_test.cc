// The simulator refuses what a real driver would.
#include <thread>

#include "targets/gpu/sim/testing.h"

namespace hlocc::sim {
namespace {

using enum Code;

// A context with a kernel that adds one to word %t of `data`.
struct Fixture : ScopedContext {
  explicit Fixture(const std::string& directive = "") {
    std::string text = TestKernel{"red.add.u32 [%mine], 1;"}.Text();
    Check(cuModuleLoadData(&module, text.insert(text.find('{'), directive).c_str()));
    Check(cuModuleGetFunction(&function, module, "test"));
    Check(cuMemAlloc_v2(&data, 4096));
    Check(cuMemsetD8_v2(data, 0, 4096));
    Check(cuStreamCreate(&stream, 0));
  }
  Code Launch(Dim3 grid = {1, 1, 1}, Dim3 block = {1, 1, 1}, unsigned shared = 0) {
    void* parameters[] = {&data};
    return cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared,
                          stream, parameters, nullptr);
  }
  uint32_t FirstWord() const {
    uint32_t word = 0;
    Check(cuMemcpyDtoH_v2(&word, data, 4));
    return word;
  }

  CUmodule module;
  CUfunction function;
  CUdeviceptr data;
  CUstream stream;
};

TEST_CASE("a call needs a current context, and handles die with theirs") {
  unsigned long long first_id, second_id;
  CUdeviceptr address;
  CUmodule module;
  {
    const Fixture old;
    module = old.module;
    Check(cuCtxGetId(0, &first_id));
    Code elsewhere;
    std::thread([&] { elsewhere = cuMemAlloc_v2(&address, 1); }).join();
    CHECK(elsewhere == kInvalidContext);
  }
  CHECK(cuMemAlloc_v2(&address, 1) == kInvalidContext);
  const ScopedContext context;
  Check(cuCtxGetId(0, &second_id));
  CHECK(second_id != first_id);
  CHECK(cuModuleUnload(module) == kInvalidHandle);
}

TEST_CASE("memory is finite, and copies stay inside allocations") {
  Fixture f;
  CUdeviceptr big, more;
  char bytes[8] = {};
  Check(cuMemAlloc_v2(&big, size_t{3} << 30));
  CHECK(cuMemAlloc_v2(&more, size_t{1} << 30) == kOutOfMemory);
  CHECK(cuMemFree_v2(big + 256) == kInvalidValue);
  Check(cuMemFree_v2(big));
  CHECK(cuMemFree_v2(big) == kInvalidValue);
  CHECK(cuMemcpyHtoD_v2(f.data + 4092, bytes, 8) == kInvalidValue);
  CHECK(cuMemcpyDtoH_v2(bytes, reinterpret_cast<CUdeviceptr>(bytes), 8) == kInvalidValue);
  CHECK(cuMemcpyDtoD_v2(f.data + 4, f.data, 8) == kInvalidValue);
  Check(cuMemFree_v2(f.data));
  CHECK(f.Launch() == kIllegalAddress);
}

TEST_CASE("a copy of unwritten memory is unwritten") {
  Fixture f;
  CUdeviceptr partly;
  Check(cuMemAlloc_v2(&partly, 10000));
  Check(cuMemsetD8_v2(partly + 4090, 1, 13));
  Check(cuMemcpyDtoD_v2(f.data, partly + 4090, 100));
  Check(f.Launch({1, 1, 1}, {3, 1, 1}));
  CHECK(f.FirstWord() == 0x01010102);
  CHECK(f.Launch({1, 1, 1}, {4, 1, 1}) == kLaunchFailed);
}

TEST_CASE("a launch must be within the limits") {
  Fixture f;
  Check(f.Launch({1, 2, 3}, {4, 4, 64}));
  CHECK(f.FirstWord() == 6 * 256);
  CHECK(f.Launch({0, 1, 1}) == kInvalidValue);
  CHECK(f.Launch({1, 65536, 1}) == kInvalidValue);
  CHECK(f.Launch({1, 1, 1}, {33, 32, 1}) == kInvalidValue);
  CHECK(Fixture(".maxntid 64").Launch({1, 1, 1}, {65, 1, 1}) == kInvalidValue);
  CHECK(Fixture(".reqntid 64").Launch({1, 1, 1}, {32, 2, 1}) == kInvalidValue);

  constexpr int kMaxDynamicShared = 8, kStatic = 4096;
  Check(f.Launch({1, 1, 1}, {1, 1, 1}, (48 << 10) - kStatic));
  CHECK(f.Launch({1, 1, 1}, {1, 1, 1}, 48 << 10) == kInvalidValue);
  CHECK(cuFuncSetAttribute(f.function, kMaxDynamicShared, 227 << 10) == kInvalidValue);
  Check(cuFuncSetAttribute(f.function, kMaxDynamicShared, (227 << 10) - kStatic));
  Check(f.Launch({1, 1, 1}, {1, 1, 1}, 200 << 10));
}

TEST_CASE("parameters in one buffer must have the kernel's size") {
  Fixture f;
  size_t size = 8;
  void* extra[] = {reinterpret_cast<void*>(1), &f.data, reinterpret_cast<void*>(2), &size, nullptr};
  Check(cuLaunchKernel(f.function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  CHECK(f.FirstWord() == 1);
  size = 4;
  CHECK(cuLaunchKernel(f.function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra) == kInvalidValue);
  CHECK(cuLaunchKernel(f.function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr) == kInvalidValue);
}

TEST_CASE("only PTX loads, and the log says why not") {
  Fixture f;
  CHECK(cuModuleLoadData(&f.module, "\177ELF....") == kNoBinaryForGpu);
  CHECK(cuModuleGetFunction(&f.function, f.module, "other") == kNotFound);
  char log[20];
  CUjit_option options[] = {5, 6};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  CHECK(cuModuleLoadDataEx(&f.module, "\nhello", 2, options, values) == kInvalidPtx);
  CHECK(std::string(log) == "line 2 of the PTX: ");
  const char* name;
  Check(cuGetErrorName(218, &name));
  CHECK(std::string(name) == "CUDA_ERROR_INVALID_PTX");
}

TEST_CASE("a graph replays what was captured, with the parameters of then") {
  Fixture f;
  CUgraph graph;
  CUgraphExec instance;
  Check(cuStreamBeginCapture_v2(f.stream, 0));
  Check(f.Launch());
  f.data += 4;
  Check(f.Launch());
  f.data -= 4;
  Check(cuStreamEndCapture(f.stream, &graph));
  CHECK(f.FirstWord() == 0);
  Check(cuGraphInstantiateWithFlags(&instance, graph, 0));
  Check(cuGraphDestroy(graph));
  for (int i = 0; i < 3; ++i) Check(cuGraphLaunch(instance, f.stream));
  CHECK(f.FirstWord() == 3);
  Check(cuModuleUnload(f.module));
  CHECK(cuGraphLaunch(instance, f.stream) == kInvalidHandle);
}

TEST_CASE("a graph of nodes must be a chain") {
  Fixture f;
  CUgraph graph;
  CUgraphNode first, second;
  CUgraphExec instance;
  void* parameters[] = {&f.data};
  const CUDA_KERNEL_NODE_PARAMS_v2 launch = {f.function, {1, 1, 1}, {1, 1, 1}, 0, parameters};
  Check(cuGraphCreate(&graph, 0));
  Check(cuGraphAddKernelNode_v2(&first, graph, nullptr, 0, &launch));
  CHECK(cuGraphAddKernelNode_v2(&second, graph, nullptr, 0, &launch) == kInvalidValue);
  Check(cuGraphAddKernelNode_v2(&second, graph, &first, 1, &launch));
  Check(cuGraphInstantiateWithFlags(&instance, graph, 0));
  Check(cuGraphLaunch(instance, f.stream));
  CHECK(f.FirstWord() == 2);
}

TEST_CASE("a call that a capture forbids spoils it") {
  Fixture f;
  CUdeviceptr address;
  CUgraph graph;
  auto during_capture = [&](CUstreamCaptureMode mode, const std::function<Code()>& call) {
    Check(cuStreamBeginCapture_v2(f.stream, mode));
    const Code code = call();
    CHECK(f.Launch() == (code == kSuccess ? kSuccess : kCaptureInvalidated));
    CHECK(cuStreamEndCapture(f.stream, &graph) ==
          (code == kSuccess ? kSuccess : kCaptureInvalidated));
    return code;
  };
  CHECK(during_capture(0, [&] { return cuMemAlloc_v2(&address, 1); }) == kCaptureUnsupported);
  CHECK(during_capture(2, [&] { return cuMemAlloc_v2(&address, 1); }) == kSuccess);
  CHECK(during_capture(2, [&] { return cuStreamSynchronize(f.stream); }) == kCaptureUnsupported);
  CHECK(during_capture(2, cuCtxSynchronize) == kCaptureUnsupported);
  CHECK(during_capture(2, [&] { return cuMemsetD8Async(f.data, 0, 4, 0); }) == kCaptureImplicit);
  CHECK(cuStreamBeginCapture_v2(0, 0) == kCaptureUnsupported);
}

TEST_CASE("events have a time once they are recorded") {
  Fixture f;
  CUevent start, end;
  float milliseconds = -1;
  Check(cuEventCreate(&start, 0));
  Check(cuEventCreate(&end, 0));
  Check(cuEventRecord(start, f.stream));
  CHECK(cuEventElapsedTime_v2(&milliseconds, start, end) == kInvalidHandle);
  Check(cuEventRecord(end, f.stream));
  Check(cuEventElapsedTime_v2(&milliseconds, start, end));
  CHECK(milliseconds >= 0);
}

TEST_CASE("threads launch at once, and each has its own counters") {
  Fixture f;
  std::vector<std::thread> threads;
  std::vector<int64_t> launches(4);
  CUcontext context;
  Check(cuCtxGetCurrent(&context));
  for (int64_t& count : launches) {
    threads.emplace_back([&] {
      cuCtxSetCurrent(context);
      for (int i = 0; i < 50; ++i) f.Launch();
      count = TakeCounters().launches;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(launches == std::vector<int64_t>(4, 50));
  CHECK(f.FirstWord() == 200);
}

}  // namespace
}  // namespace hlocc::sim
