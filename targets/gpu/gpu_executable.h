// Runs a compiled module on this process's GPU, through the same executor that an object holds.
#pragma once

#include <memory>
#include <string>

#include "lib/compiler/executable.h"
#include "targets/execution/loaded_object.h"
#include "targets/gpu/cuda_device.h"
#include "targets/gpu/launch_plan.h"

namespace hlocc {

struct GpuProgram {
  LaunchPlan plan;
  std::string ptx;
  std::string cubin;  // May be empty.
};

// `host_calls` is null if the plan has none.
std::unique_ptr<Executable> NewGpuExecutable(std::unique_ptr<Module> module, GpuProgram program,
                                             std::unique_ptr<LoadedObject> host_calls,
                                             const CudaDevice& device, bool is_profiled);

}  // namespace hlocc
