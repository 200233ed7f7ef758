// An execution uploads its arguments once, so a run is only the device's work, and the results come
// back when they are asked for.
#include "targets/gpu/gpu_executable.h"

#include "lib/support/memory.h"
#include "targets/execution/run_context.h"
#include "targets/gpu/event_profile.h"
#include "targets/gpu/host_calls.h"
#include "targets/gpu/sim/simulator.h"

namespace hlocc {
namespace {

std::vector<Literal> ArraysOf(const Literal& value) {
  std::vector<Literal> arrays = value.Leaves();
  std::erase_if(arrays, [](const Literal& leaf) { return !leaf.shape().is_array(); });
  return arrays;
}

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
      : Executable(std::move(module)),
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
  class GpuExecution;

  absl::StatusOr<std::unique_ptr<Execution>> NewExecution(std::vector<Literal> arguments,
                                                          RunOptions options) const override;

  GpuProgram code_;
  PlanTables tables_;
  std::unique_ptr<LoadedObject> host_code_;
  std::vector<hlocc_gpu_host_call> host_calls_;
  const CudaDevice& device_;
  bool is_profiled_;
  hlocc_gpu_program program_;
  mutable hlocc_gpu_state state_;  // It has its own mutex.
};

class GpuExecutable::GpuExecution : public Execution {
 public:
  GpuExecution(const GpuExecutable& executable, RunOptions options)
      : executable_(executable), device_(executable.device_), context_(std::move(options)) {}

  // After a fault the driver refuses these too, and the run has already reported it.
  ~GpuExecution() override {
    auto release = [&] {
      profile_.reset();
      absl::Status status;
      for (hlocc_cu_pointer memory : allocations_)
        status.Update(HLOCC_CUDA_CALL(device_, cuMemFree_v2, memory));
      if (stream_ != nullptr) status.Update(HLOCC_CUDA_CALL(device_, cuStreamDestroy_v2, stream_));
      return status;
    };
    device_.InContext(release).IgnoreError();
  }

  absl::Status Upload(const std::vector<Literal>& arguments) {
    HLOCC_RETURN_IF_ERROR(
        HLOCC_CUDA_CALL(device_, cuStreamCreate, &stream_, HLOCC_CU_STREAM_NON_BLOCKING));
    context_.stream = stream_;
    if (executable_.is_profiled_) profile_.emplace(device_, executable_.tables_, stream_);
    for (int64_t bytes : executable_.tables_.array_bytes) {
      HLOCC_ASSIGN_OR_RETURN(arrays_.emplace_back(), Allocate(bytes));
    }
    HLOCC_ASSIGN_OR_RETURN(scratch_, Allocate(executable_.ScratchBytes(1)));
    void* const* next = arrays_.data();
    for (const Literal& array : ArraysOf(Literal::Tuple(arguments))) {
      const auto address = reinterpret_cast<hlocc_cu_pointer>(*next++);
      if (address == 0) continue;
      HLOCC_RETURN_IF_ERROR(HLOCC_CUDA_CALL(device_, cuMemcpyHtoDAsync_v2, address, array.data(),
                                            array.shape().byte_size(), stream_));
    }
    return Wait();
  }

  absl::Status Run() override {
    if (device_.is_simulated()) sim::TakeCounters();
    HLOCC_RETURN_IF_ERROR(device_.InContext([&] { return Launch(); }));
    if (device_.is_simulated()) counters_ = NameCounters(sim::TakeCounters());
    return absl::OkStatus();
  }

  absl::StatusOr<Literal> Result() override {
    Literal result(executable_.module().entry()->root()->shape().WithoutLayout());
    HLOCC_RETURN_IF_ERROR(device_.InContext([&] { return Download(result); }));
    return result;
  }

  std::vector<KernelProfile> Profile() const override {
    return profile_ ? profile_->Totals() : std::vector<KernelProfile>();
  }
  std::vector<Counter> Counters() const override { return counters_; }

 private:
  void* const* results() const { return arrays_.data() + executable_.tables_.sizes.arguments; }
  absl::Status Wait() const { return HLOCC_CUDA_CALL(device_, cuStreamSynchronize, stream_); }

  // Null for no bytes, which the driver refuses to allocate.
  absl::StatusOr<void*> Allocate(int64_t bytes) {
    if (bytes == 0) return nullptr;
    hlocc_cu_pointer memory = 0;
    if (absl::Status status = HLOCC_CUDA_CALL(device_, cuMemAlloc_v2, &memory, bytes);
        !status.ok()) {
      return Error("cannot allocate {}: {}", FormatBytes(static_cast<double>(bytes)),
                   MessageOf(status));
    }
    allocations_.push_back(memory);
    return std::bit_cast<void*>(memory);
  }

  absl::Status Launch() {
    context_.Clear();
    const int status = hlocc_gpu_run(&executable_.program_, &executable_.state_,
                                     profile_ ? profile_->observer() : nullptr, arrays_.data(),
                                     results(), scratch_, executable_.ScratchBytes(1), &context_);
    if (status == HLOCC_ERROR_GPU) return device_.Failure(context_.error_message);
    HLOCC_RETURN_IF_ERROR(context_.StatusOf(status));
    return profile_ ? profile_->Collect() : Wait();
  }

  absl::Status Download(const Literal& result) const {
    void* const* next = results();
    for (Literal& array : ArraysOf(result)) {
      const auto address = reinterpret_cast<hlocc_cu_pointer>(*next++);
      if (address == 0) continue;
      HLOCC_RETURN_IF_ERROR(HLOCC_CUDA_CALL(device_, cuMemcpyDtoHAsync_v2, array.mutable_data(),
                                            address, array.shape().byte_size(), stream_));
    }
    return Wait();
  }

  const GpuExecutable& executable_;
  const CudaDevice& device_;
  RunContext context_;
  hlocc_cu_stream stream_ = nullptr;
  std::vector<hlocc_cu_pointer> allocations_;
  std::vector<void*> arrays_;  // The arguments, and then the results.
  void* scratch_ = nullptr;
  std::optional<EventProfile> profile_;
  std::vector<Counter> counters_;
};

absl::StatusOr<std::unique_ptr<Execution>> GpuExecutable::NewExecution(
    std::vector<Literal> arguments, RunOptions options) const {
  auto execution = std::make_unique<GpuExecution>(*this, std::move(options));
  HLOCC_RETURN_IF_ERROR(device_.InContext([&] { return execution->Upload(arguments); }));
  return execution;
}

}  // namespace

std::unique_ptr<Executable> NewGpuExecutable(std::unique_ptr<Module> module, GpuProgram program,
                                             std::unique_ptr<LoadedObject> host_calls,
                                             const CudaDevice& device, bool is_profiled) {
  return std::make_unique<GpuExecutable>(std::move(module), std::move(program),
                                         std::move(host_calls), device, is_profiled);
}

}  // namespace hlocc
