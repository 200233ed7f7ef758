#include "targets/cpu/cpu_executable.h"

#include <cstring>

#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "lib/support/lapack_library.h"
#include "targets/cpu/profile.h"
#include "targets/execution/call_context.h"
#include "targets/execution/guarded_call.h"
#include "targets/execution/host_code.h"
#include "targets/execution/host_device.h"

namespace hlocc {
namespace {

using CallFunction = int (*)(const void* const* args, void* const* results, void* scratch,
                             size_t scratch_bytes, hlocc_context* context);

// Whether it calls the system's LAPACK, and only on matrices too small for that library's threads.
bool WantsSerialLapack(const Module& module) {
  bool calls = false;
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* inst : computation->instructions()) {
      if (!IsCustomCall(*inst, CustomCallKind::kLapack)) continue;
      const LapackCall call = AsLapackCall(*inst);
      if (!call.needs_system_library()) continue;
      if (call.m * call.n >= kMinEntriesForLapackThreads) return false;
      calls |= inst->shape().byte_size() > 0;
    }
  }
  return calls;
}

class CpuExecutable : public Executable {
 public:
  CpuExecutable(std::unique_ptr<Module> module, std::unique_ptr<LoadedObject> code,
                CInterface interface, bool is_profiled, Literal weights)
      : Executable(std::move(module), MemoryKind::kHost),
        code_(std::move(code)),
        interface_(std::move(interface)),
        weights_(std::move(weights)),
        call_(reinterpret_cast<CallFunction>(code_->Find(interface_.signature.symbol + "_call"))),
        wants_serial_lapack_(WantsSerialLapack(this->module())) {
    if (is_profiled) profile_.emplace(this->module());
  }

  int64_t ScratchBytes(int threads) const override {
    return interface_.ScratchBytes(std::max(threads, 1));
  }

 private:
  absl::StatusOr<std::unique_ptr<Device>> NewDevice(const DeviceOptions& options) const override {
    return HostDevice::Create(options);
  }

  absl::Status Call(Device& device, const CallFrame& frame, const RunContext& run) const override {
    const auto& host = static_cast<HostDevice&>(device);
    const auto call = [&](const CallFrame& used) { return CallCode(used, host.pool(), run); };
    return host.guard() ? CallBetweenGuards(*host.guard(), arrays(), frame, call) : call(frame);
  }

  absl::Status CallCode(const CallFrame& frame, hlocc_pool* pool, const RunContext& run) const {
    CallContext context(run);
    context.pool = pool;
    if (weights_.shape().is_array()) {
      context.weights = weights_.data();
      context.weights_bytes = weights_.shape().byte_size();
    }
    std::byte* const scratch = frame.scratch.get();
    if (profile_) std::memset(scratch, 0, profile_->bytes());
    std::optional<SerialLapack> serial;
    if (wants_serial_lapack_) serial.emplace();
    const int code =
        call_(frame.arguments.data(), frame.results.data(), scratch, frame.scratch_bytes, &context);
    if (profile_ && run.measurements != nullptr) {
      for (const KernelProfile& kernel : profile_->Read(scratch)) run.measurements->Add(kernel);
    }
    return context.StatusOf(code);
  }

  std::unique_ptr<LoadedObject> code_;
  CInterface interface_;
  Literal weights_;
  CallFunction call_;
  bool wants_serial_lapack_;
  std::optional<ProfileCounters> profile_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadCpuExecutable(std::unique_ptr<Module> module,
                                                              std::string_view object,
                                                              const CInterface& interface,
                                                              const CompileOptions& options,
                                                              Literal weights) {
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<LoadedObject> code,
                         LoadHostCode(object, *module, options));
  return std::make_unique<CpuExecutable>(std::move(module), std::move(code), interface,
                                         options.profile, std::move(weights));
}

}  // namespace hlocc
