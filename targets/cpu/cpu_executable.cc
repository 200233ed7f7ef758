#include "targets/cpu/cpu_executable.h"

#include <dlfcn.h>

#include <cstring>

#include "lib/support/diagnostic.h"
#include "lib/support/lapack_library.h"
#include "targets/cpu/call_buffers.h"
#include "targets/cpu/loaded_object.h"
#include "targets/cpu/profile.h"
#include "targets/cpu/program_builder.h"
#include "targets/cpu/runtime/hlocc_runtime.h"

namespace hlocc {
namespace {

using CallFunction = int (*)(const void* const* args, void* const* results, void* scratch,
                             size_t scratch_bytes, hlocc_context* context);

Shape ShapeOf(const hlocc_buffer& buffer) {
  const hlocc_shape& shape = *buffer.shape;
  return Shape(static_cast<ElementType>(shape.type), Dims(shape.dims, shape.dims + shape.rank));
}

// It is its own context, which is how the callbacks find it.
class CpuExecution : public Execution, private hlocc_context {
 public:
  CpuExecution(CallFunction call, CallBuffers buffers, RunOptions options)
      : hlocc_context(HLOCC_CONTEXT_INIT),
        call_(call),
        buffers_(std::move(buffers)),
        options_(std::move(options)) {
    if (options_.infeed) infeed = Callback<&CpuExecution::Infeed>;
    if (options_.outfeed) outfeed = Callback<&CpuExecution::Outfeed>;
    collectives = options_.collectives;
    error_message = message_;
    error_message_bytes = sizeof(message_) - 1;
  }
  ~CpuExecution() override { hlocc_pool_destroy(pool); }

  absl::Status StartThreads() {
    if (options_.threads > 1) {
      pool = hlocc_pool_create(options_.threads);
      if (pool == nullptr) return Error("cannot start {} threads", options_.threads);
    }
    return absl::OkStatus();
  }

  void StartProfile(const Module& module) {
    std::memset(buffers_.scratch(), 0, profile_.emplace(module).bytes());
  }

  std::vector<KernelProfile> Profile() const override {
    return profile_ ? profile_->Read(buffers_.scratch()) : std::vector<KernelProfile>();
  }

  absl::Status Run() override {
    message_[0] = '\0';
    buffers_.BeforeRun(profile_ ? profile_->bytes() : 0);
    const int status = call_(buffers_.arguments(), buffers_.results(), buffers_.scratch(),
                             buffers_.scratch_bytes(), this);
    buffers_.AfterRun();
    if (status == HLOCC_OK) return absl::OkStatus();
    if (!callback_status_.ok()) return std::exchange(callback_status_, absl::OkStatus());
    if (collectives != nullptr && collectives->error != nullptr)
      return Error("{}", Printable(collectives->error));
    if (status != HLOCC_ERROR_CALLBACK) return Error("{}", hlocc_status_text(status));
    return Error("a custom call failed{}{}", message_[0] ? ": " : "", Printable(message_));
  }

  absl::StatusOr<Literal> Result() override { return buffers_.result(); }

 private:
  template <absl::Status (CpuExecution::*Transfer)(const hlocc_call&)>
  static int Callback(const hlocc_call* call) {
    auto* self = static_cast<CpuExecution*>(call->context);
    self->callback_status_ = (self->*Transfer)(*call);
    return self->callback_status_.ok() ? 0 : 1;
  }

  absl::Status Infeed(const hlocc_call& call) {
    for (const hlocc_buffer& buffer : std::span(call.results, call.result_count)) {
      const Shape shape = ShapeOf(buffer);
      HLOCC_ASSIGN_OR_RETURN(const Literal value, options_.infeed(shape));
      if (value.shape() != shape) return Error("infeed needs {}, not {}", shape, value.shape());
      std::copy_n(value.data(), shape.byte_size(), static_cast<std::byte*>(buffer.data));
    }
    return absl::OkStatus();
  }

  absl::Status Outfeed(const hlocc_call& call) {
    for (const hlocc_buffer& buffer : std::span(call.operands, call.operand_count)) {
      Literal value(ShapeOf(buffer));
      std::copy_n(static_cast<std::byte*>(buffer.data), buffer.shape->bytes, value.mutable_data());
      HLOCC_RETURN_IF_ERROR(options_.outfeed(value));
    }
    return absl::OkStatus();
  }

  CallFunction call_;
  CallBuffers buffers_;
  RunOptions options_;
  std::optional<ProfileCounters> profile_;
  absl::Status callback_status_;
  char message_[1024] = {};
};

class CpuExecutable : public Executable {
 public:
  CpuExecutable(std::unique_ptr<Module> module, std::unique_ptr<LoadedObject> code,
                CInterface interface, bool is_profiled)
      : Executable(std::move(module)),
        code_(std::move(code)),
        interface_(std::move(interface)),
        is_profiled_(is_profiled) {}

  int64_t ScratchBytes(int threads) const override {
    return interface_.ScratchBytes(std::max(threads, 1));
  }

 protected:
  absl::StatusOr<std::unique_ptr<Execution>> NewExecution(std::vector<Literal> arguments,
                                                          RunOptions options) const override {
    HLOCC_ASSIGN_OR_RETURN(CallBuffers buffers,
                           CallBuffers::Allocate(std::move(arguments),
                                                 module().entry()->root()->shape().WithoutLayout(),
                                                 ScratchBytes(options.threads)));
    auto execution = std::make_unique<CpuExecution>(
        reinterpret_cast<CallFunction>(code_->Find(interface_.signature.symbol + "_call")),
        std::move(buffers), std::move(options));
    HLOCC_RETURN_IF_ERROR(execution->StartThreads());
    if (is_profiled_) execution->StartProfile(module());
    return execution;
  }

 private:
  std::unique_ptr<LoadedObject> code_;
  CInterface interface_;
  bool is_profiled_;
};

absl::StatusOr<void*> Resolve(const std::string& symbol, const Module& module,
                              const CInterface& interface, const CompileOptions& options) {
  if (const int64_t call = IndexOf(interface.custom_calls, symbol); call >= 0) {
    void* function = options.find_custom_call ? options.find_custom_call(symbol) : nullptr;
    if (function != nullptr) return function;
    return ErrorAt(UserCalls(module)[call]->location(),
                   "nothing defines the custom call '{}'; give a library that does with --load",
                   symbol);
  }
  if (symbol.ends_with('_')) return FindLapackSymbol(symbol);
  if (void* function = dlsym(RTLD_DEFAULT, symbol.c_str())) return function;
  return Error("the compiled code needs '{}', which is not in the C library", symbol);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> LoadCpuExecutable(std::unique_ptr<Module> module,
                                                              std::string_view object,
                                                              const CInterface& interface,
                                                              const CompileOptions& options) {
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<LoadedObject> code,
                         LoadedObject::Load(object, [&](const std::string& symbol) {
                           return Resolve(symbol, *module, interface, options);
                         }));
  return std::make_unique<CpuExecutable>(std::move(module), std::move(code), interface,
                                         options.profile);
}

}  // namespace hlocc
