// What the simulator's tests share: a context, and kernels written as their bodies alone.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <cstdint>
#include <string>
#include <vector>

#include "targets/gpu/sim/driver.h"
#include "targets/gpu/sim/simulator.h"

namespace hlocc::sim {

// The driver's functions, as a host finds them.
#define HLOCC_SIM_FUNCTION(name, parameters, arguments)                                         \
  inline Code name parameters {                                                                 \
    return Code{reinterpret_cast<CUresult(*) parameters>(FindDriverFunction(#name)) arguments}; \
  }
#include "targets/gpu/sim/driver_functions.def"

inline void Check(Code code) {
  if (code != Code::kSuccess) FAIL(LastFault());
}

class ScopedContext {
 public:
  ScopedContext() {
    CUcontext context;
    Check(cuInit(0));
    Check(cuDevicePrimaryCtxRetain(&context, 0));
    Check(cuCtxPushCurrent_v2(context));
  }
  ~ScopedContext() {
    cuCtxPopCurrent_v2(nullptr);
    cuDevicePrimaryCtxRelease_v2(0);
  }
};

// A kernel `test` with one parameter, which points to kWords words. Its body starts on line 5,
// with:
//   %t the thread, %b the block, %base the parameter, %mine the address of word %t;
//   `tile`, 4 KiB of shared memory, and %slot the address of its word %t;
//   registers %p0.., %h0.., %r0.. and %d0.. of 1, 16, 32 and 64 bits.
struct TestKernel {
  static constexpr int kWords = 1024;
  struct Outcome {
    Code code;
    std::string fault;
    std::vector<uint32_t> words;
    Counters counters;
  };

  std::string body;
  unsigned threads = 32, blocks = 1;
  std::string declarations;  // On one line.
  int architecture = 90;
  bool initialized = true;         // Whether word i holds i.
  bool specific = false;           // Whether the target is sm_90a rather than sm_90.
  std::vector<uint32_t> contents;  // If any, what the parameter points to instead.

  std::string Text() const {
    return Format(
        ".version 8.7 .target sm_{}{} .address_size 64 {}\n"
        ".entry test(.param .u64 data) {{ .shared .align 16 .b8 tile[4096];\n"
        ".reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<9>, %t, %b, %slot;"
        ".reg .b64 %d<9>, %base, %mine;\n"
        "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; ld.param.u64 %base, [data];"
        "mad.wide.u32 %mine, %t, 4, %base; mov.u32 %slot, tile; mad.lo.u32 %slot, %t, 4, %slot;\n"
        "{}\n}}",
        architecture, specific ? "a" : "", declarations, body);
  }

  Outcome Run() const {
    const ScopedContext context;
    CUmodule module;
    CUfunction function;
    CUdeviceptr data;
    std::vector<uint32_t> words(kWords);
    for (int i = 0; i < kWords; ++i) words[i] = i;
    if (!contents.empty()) words = contents;
    Code code = cuModuleLoadData(&module, Text().c_str());
    if (code != Code::kSuccess) return {code, LastFault()};
    Check(cuModuleGetFunction(&function, module, "test"));
    Check(cuMemAlloc_v2(&data, 4 * words.size()));
    if (initialized) Check(cuMemcpyHtoD_v2(data, words.data(), 4 * words.size()));
    void* parameters[] = {&data};
    TakeCounters();
    code = cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, 0, parameters, nullptr);
    if (code != Code::kSuccess) return {code, LastFault()};
    Check(cuMemcpyDtoH_v2(words.data(), data, 4 * words.size()));
    return {code, "", words, TakeCounters()};
  }

  Outcome RunCleanly() const {
    INFO(body);
    const Outcome outcome = Run();
    Check(outcome.code);
    return outcome;
  }

  // Requires that it fails, with `text` in the message.
  void Faults(Code code, const std::string& text) const {
    const Outcome outcome = Run();
    INFO(body << "\n" << outcome.fault << "\nshould have: " << text);
    CHECK(outcome.code == code);
    CHECK(outcome.fault.find(text) != std::string::npos);
  }
};

}  // namespace hlocc::sim
