// The driver's modules and launches.
#include <algorithm>
#include <cstring>

#include "targets/gpu/sim/driver.h"
#include "targets/gpu/sim/parser.h"

namespace hlocc::sim {
namespace {

constexpr int64_t kSharedWithoutAsking = 48 << 10;

// The parameters as one block of bytes, from a pointer to each or from CU_LAUNCH_PARAM_BUFFER_*.
std::vector<uint8_t> PackParameters(const Function& kernel, void** parameters, void** extra) {
  std::vector<uint8_t> bytes(kernel.parameter_size);
  if (parameters != nullptr && extra != nullptr)
    Fail(Code::kInvalidValue, "parameters are given twice");
  if (extra == nullptr) {
    for (const Parameter& parameter : kernel.parameters) {
      std::memcpy(&bytes[parameter.place], &Out(static_cast<uint8_t*>(Out(parameters))),
                  parameter.size);
      ++parameters;
    }
    return bytes;
  }
  const uint8_t* buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != nullptr; extra += 2) {
    const auto key = reinterpret_cast<uintptr_t>(extra[0]);
    if (key > 2) Fail(Code::kInvalidValue, "unknown launch option {}", key);
    if (key == 1) buffer = static_cast<uint8_t*>(extra[1]);
    if (key == 2) size = Out(static_cast<size_t*>(extra[1]));
  }
  if (size != bytes.size()) {
    Fail(Code::kInvalidValue, "{} takes {} bytes of parameters, not {}", kernel.name, bytes.size(),
         size);
  }
  if (size > 0) std::copy_n(&Out(buffer), size, bytes.begin());
  return bytes;
}

void CheckShape(const Function& kernel, const Dim3& grid, const Dim3& block) {
  constexpr Dim3 kMaxGrid = {INT32_MAX, 65535, 65535}, kMaxBlock = {1024, 1024, 64};
  auto refuse = [&](std::string_view why) {
    Fail(Code::kInvalidValue, "cannot launch {} on ({}, {}, {}) blocks of ({}, {}, {}) threads: {}",
         kernel.name, grid[0], grid[1], grid[2], block[0], block[1], block[2], why);
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (grid[axis] - 1 >= kMaxGrid[axis] || block[axis] - 1 >= kMaxBlock[axis]) {
      refuse("a dimension is out of range");
    }
  }
  if (int64_t{block[0]} * block[1] * block[2] > kernel.max_threads) {
    refuse(Format("it allows {} threads", kernel.max_threads));
  }
  if (kernel.required_block[0] != 0 && kernel.required_block != block) {
    refuse("its .reqntid says otherwise");
  }
}

}  // namespace

void Driver::FreeGlobals(const Program& program) {
  for (const GlobalVariable& variable : program.globals) context_->memory.Free(variable.address);
}

void Driver::cuModuleLoadData(CUmodule* module, const void* image) {
  Context& context = Current();
  ForbidUnsafeCall();
  CUmodule& result = Out(module);
  const char* text = &Out(static_cast<const char*>(image));
  if (std::strncmp(text, "\177ELF", 4) == 0 || std::strncmp(text, "\x50\xED\x55\xBA", 4) == 0) {
    Fail(Code::kNoBinaryForGpu, "the simulator runs PTX, not a cubin or a fatbin");
  }
  Program program = {.text = text};
  try {
    ParseProgram(program, context.memory);
    if (architecture_ != 0 && (program.specific ? program.architecture != architecture_
                                                : program.architecture > architecture_)) {
      Reject("the PTX is for sm_{}{}, but the device is sm_{}", program.architecture,
             program.specific ? "a" : "", architecture_);
    }
  } catch (...) {
    FreeGlobals(program);
    throw;
  }
  result = NewHandle();
  Module& loaded = context.modules[result] = {std::move(program)};
  for (const Function& function : loaded.program.functions) {
    if (!function.is_kernel || !function.defined) continue;
    context.kernels[loaded.kernels[function.name] = NewHandle()] = {
        &loaded.program, &function, kSharedWithoutAsking - function.static_shared_size};
  }
}

// Of the options, only the logs mean anything here.
void Driver::cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                                CUjit_option* options, void** values) {
  auto write_log = [&](CUjit_option buffer_option, std::string_view message) {
    const size_t buffer = std::find(options, options + count, buffer_option) - options;
    const size_t size = std::find(options, options + count, buffer_option + 1) - options;
    if (buffer == count || size == count) return;
    const auto room = static_cast<unsigned>(reinterpret_cast<uintptr_t>(values[size]));
    if (room == 0) return;
    char* log = &Out(static_cast<char*>(values[buffer]));
    const uintptr_t length = message.copy(log, room - 1);
    log[length] = '\0';
    values[size] = reinterpret_cast<void*>(length);
  };
  constexpr CUjit_option kInfoLog = 3, kErrorLog = 5;  // Each is followed by its size.
  if (count > 0) Out(options), Out(values);
  write_log(kInfoLog, "");
  try {
    cuModuleLoadData(module, image);
  } catch (const Error& error) {
    write_log(kErrorLog, error.message);
    throw;
  }
  write_log(kErrorLog, "");
}

void Driver::cuModuleUnload(CUmodule module) {
  Context& context = Current();
  const Module& loaded = Find(context.modules, module, "module");
  ForbidUnsafeCall();
  for (const auto& [name, kernel] : loaded.kernels) context.kernels.erase(kernel);
  FreeGlobals(loaded.program);
  context.modules.erase(module);
}

void Driver::cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Module& loaded = Find(Current().modules, module, "module");
  const auto found = loaded.kernels.find(&Out(name));
  if (found == loaded.kernels.end()) Fail(Code::kNotFound, "the module has no kernel {}", name);
  Out(function) = found->second;
}

void Driver::cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule module,
                                  const char* name) {
  const std::string_view wanted = &Out(name);
  for (const GlobalVariable& variable : Find(Current().modules, module, "module").program.globals) {
    if (variable.name != wanted) continue;
    if (address != nullptr) *address = variable.address;
    if (size != nullptr) *size = variable.size;
    return;
  }
  Fail(Code::kNotFound, "the module has no variable {}", wanted);
}

void Driver::cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  constexpr CUfunction_attribute kMaxDynamicShared = 8, kCarveout = 9;
  Kernel& kernel = Find(Current().kernels, function, "kernel");
  if (attribute == kCarveout && value >= -1 && value <= 100) return;
  if (attribute != kMaxDynamicShared)
    Fail(Code::kInvalidValue, "cannot set attribute {} to {}", attribute, value);
  const int architecture = architecture_ ? architecture_ : kernel.program->architecture;
  const int64_t room = SharedMemoryLimit(architecture) - kernel.function->static_shared_size;
  if (value < 0 || value > room) {
    Fail(Code::kInvalidValue,
         "{} asks for {} bytes of dynamic shared memory, and sm_{} has {} left",
         kernel.function->name, value, architecture, room);
  }
  kernel.max_dynamic_shared = value;
}

Driver::Work Driver::KernelWork(const CUDA_KERNEL_NODE_PARAMS_v2& given) {
  const Kernel& kernel = Find(Current().kernels, given.function, "kernel");
  Launch launch = {{given.grid[0], given.grid[1], given.grid[2]},
                   {given.block[0], given.block[1], given.block[2]},
                   given.shared_size,
                   PackParameters(*kernel.function, given.parameters, given.extra)};
  CheckShape(*kernel.function, launch.grid, launch.block);
  if (given.shared_size > kernel.max_dynamic_shared) {
    Fail(Code::kInvalidValue, "{} may have {} bytes of dynamic shared memory, not {}",
         kernel.function->name, kernel.max_dynamic_shared, given.shared_size);
  }
  return [this, function = given.function, launch = std::move(launch)] {
    const Kernel& kernel = Find(context_->kernels, function, "kernel");
    RunKernel(*kernel.program, *kernel.function, launch, context_->memory, ThisThread().counters);
  };
}

void Driver::cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z,
                            unsigned shared_size, CUstream stream, void** parameters,
                            void** extra) {
  Enqueue(stream, KernelWork({function,
                              {grid_x, grid_y, grid_z},
                              {block_x, block_y, block_z},
                              shared_size,
                              parameters,
                              extra}));
}

}  // namespace hlocc::sim
