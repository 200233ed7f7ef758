#include "targets/gpu/gpu_executable.h"

#include "targets/execution/call_context.h"
#include "targets/gpu/event_profile.h"
#include "targets/gpu/host_calls.h"
#include "targets/gpu/sim/simulator.h"
#include "targets/gpu/stream_device.h"

namespace hlocc {
namespace {

std::vector<Counter> NameCounters(const sim::Counters& counters) {
  return {{"launches", counters.launches},
          {"instructions", counters.instructions},
          {"global_bytes_used", counters.global_bytes_used},
          {"global_bytes_moved", counters.global_bytes_moved},
          {"global_bytes_missed", counters.global_bytes_missed},
          {"shared_accesses", counters.shared_accesses},
          {"bank_conflicts", counters.bank_conflicts},
          {"local_bytes", counters.local_bytes},
          {"atomics", counters.atomics},
          {"mma_instructions", counters.mma_instructions}};
}

class GpuExecutable : public Executable {
 public:
  GpuExecutable(std::unique_ptr<Module> module, GpuProgram code,
                std::unique_ptr<LoadedObject> host_code, const CudaDevice& device, bool is_profiled)
      : Executable(std::move(module), device.memory()),
        code_(std::move(code)),
        tables_(code_.plan),
        host_code_(std::move(host_code)),
        device_(device),
        is_profiled_(is_profiled),
        state_{.cuda = device.cuda()} {
    for (size_t i = 0; i < code_.plan.host_calls.size(); ++i) {
      auto find = [&]<typename Function>(Function& function, const char* suffix) {
        function =
            reinterpret_cast<Function>(host_code_->Find(HostCallSymbol(code_.plan, i) + suffix));
      };
      hlocc_gpu_host_call& call = host_calls_.emplace_back();
      find(call.call, "_call");
      find(call.scratch_bytes, "_scratch_bytes");
      find(call.signature, "_signature");
    }
    program_ = {.sizes = &tables_.sizes,
                .steps = tables_.steps.data(),
                .arrays = tables_.arrays.data(),
                .array_bytes = tables_.array_bytes.data(),
                .function_names = tables_.function_names.data(),
                .function_shared_bytes = tables_.function_shared_bytes.data(),
                .host_calls = host_calls_.data(),
                .constants = code_.plan.constants.data(),
                .cubin = code_.cubin.empty() ? nullptr : code_.cubin.data(),
                .ptx = code_.ptx.c_str()};
  }

  ~GpuExecutable() override {
    auto release = [&] {
      hlocc_gpu_release(&program_, &state_, nullptr);
      return absl::OkStatus();
    };
    device_.InContext(release).IgnoreError();
  }

  int64_t ScratchBytes(int) const override { return tables_.sizes.scratch_bytes; }

 private:
  absl::StatusOr<std::unique_ptr<Device>> NewDevice(const DeviceOptions&) const override {
    return StreamDevice::Create(device_);
  }

  absl::Status Call(Device& device, const CallFrame& frame, const RunContext& run) const override {
    auto& stream = static_cast<StreamDevice&>(device);
    Measurements* const measurements = run.measurements;
    const bool counts = measurements != nullptr && device_.is_simulated();
    if (counts) sim::TakeCounters();
    HLOCC_RETURN_IF_ERROR(device_.InContext([&]() -> absl::Status {
      if (!is_profiled_ || measurements == nullptr) {
        HLOCC_RETURN_IF_ERROR(Launch(stream, frame, run, nullptr));
        return stream.Wait();
      }
      EventProfile profile(stream, tables_);
      HLOCC_RETURN_IF_ERROR(Launch(stream, frame, run, profile.observer()));
      HLOCC_RETURN_IF_ERROR(profile.Collect());
      for (const KernelProfile& kernel : profile.Totals()) measurements->Add(kernel);
      return absl::OkStatus();
    }));
    if (counts) measurements->counters = NameCounters(sim::TakeCounters());
    return absl::OkStatus();
  }

  absl::Status Launch(const StreamDevice& stream, const CallFrame& frame, const RunContext& run,
                      const hlocc_gpu_observer* observer) const {
    CallContext context(run);
    context.stream = stream.stream();
    const int code =
        hlocc_gpu_run(&program_, &state_, observer, frame.arguments.data(), frame.results.data(),
                      frame.scratch.get(), frame.scratch_bytes, &context);
    if (code == HLOCC_OK) return absl::OkStatus();
    absl::Status status = code == HLOCC_ERROR_GPU ? device_.Failure(code, context.error_message)
                                                  : context.StatusOf(code);
    stream.Wait().IgnoreError();  // What was launched before the failure still uses the buffers.
    return status;
  }

  GpuProgram code_;
  PlanTables tables_;
  std::unique_ptr<LoadedObject> host_code_;
  std::vector<hlocc_gpu_host_call> host_calls_;
  const CudaDevice& device_;
  bool is_profiled_;
  hlocc_gpu_program program_;
  mutable hlocc_gpu_state state_;  // It has its own mutex.
};

}  // namespace

std::unique_ptr<Executable> NewGpuExecutable(std::unique_ptr<Module> module, GpuProgram program,
                                             std::unique_ptr<LoadedObject> host_calls,
                                             const CudaDevice& device, bool is_profiled) {
  return std::make_unique<GpuExecutable>(std::move(module), std::move(program),
                                         std::move(host_calls), device, is_profiled);
}

}  // namespace hlocc
