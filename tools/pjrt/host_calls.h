// The custom calls that leave the compiled code: Python callbacks, jax.ffi's handlers, and those of
// jaxlib's handlers that hlocc has no code of its own for.
//
// All of them become calls of one C function, each with a backend_config that describes it. So a
// program that is loaded from the cache needs nothing else to find its handlers again.
#pragma once

#include <memory>

#include "lib/ir/module.h"
#include "lib/support/string_map.h"
#include "targets/runtime/hlocc_runtime.h"
#include "tools/pjrt/ffi.h"

namespace hlocc::pjrt {

// Before compiling. An error if a handler is missing.
absl::Status RouteHostCalls(Module& module);
// For CompileOptions::find_custom_call.
void* FindHostCall(const std::string& symbol);

struct HostRun;

class HostCalls {
 public:
  // Gets the calls of a compiled module ready, or refuses. The module must outlive this.
  explicit HostCalls(const Module& module);
  ~HostCalls();

  bool empty() const { return sites_.empty(); }
  void Call(const hlocc_call& call, const HostRun& run) const;

 private:
  class Site;
  StringViewMap<std::unique_ptr<const Site>> sites_;  // By backend_config.
};

// The user data of a run's context.
struct HostRun {
  const HostCalls* calls;
  const void* python_callbacks;  // As JAX hands them over. May be null.
  ffi::Caller caller;
  absl::Status status;  // Of the call that failed.
};

}  // namespace hlocc::pjrt
