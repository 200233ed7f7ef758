#include "targets/cpu/cpu_executable.h"

#include <dlfcn.h>

#include <cstring>

#include "lib/support/lapack_library.h"
#include "targets/cpu/profile.h"
#include "targets/cpu/program_builder.h"
#include "targets/execution/call_buffers.h"
#include "targets/execution/run_context.h"

namespace hlocc {
namespace {

using CallFunction = int (*)(const void* const* args, void* const* results, void* scratch,
                             size_t scratch_bytes, hlocc_context* context);

class CpuExecution : public Execution {
 public:
  CpuExecution(CallFunction call, CallBuffers buffers, RunOptions options)
      : call_(call), buffers_(std::move(buffers)), context_(std::move(options)) {}
  ~CpuExecution() override { hlocc_pool_destroy(context_.pool); }

  absl::Status StartThreads() {
    if (const int threads = context_.options().threads; threads > 1) {
      context_.pool = hlocc_pool_create(threads);
      if (context_.pool == nullptr) return Error("cannot start {} threads", threads);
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
    context_.Clear();
    buffers_.BeforeRun(profile_ ? profile_->bytes() : 0);
    const int status = call_(buffers_.arguments(), buffers_.results(), buffers_.scratch(),
                             buffers_.scratch_bytes(), &context_);
    buffers_.AfterRun();
    return context_.StatusOf(status);
  }

  absl::StatusOr<Literal> Result() override { return buffers_.result(); }

 private:
  CallFunction call_;
  CallBuffers buffers_;
  RunContext context_;
  std::optional<ProfileCounters> profile_;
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
    HLOCC_ASSIGN_OR_RETURN(
        CallBuffers buffers,
        CallBuffers::Allocate(std::move(arguments),
                              module().entry()->root()->shape().WithoutLayout(),
                              interface_.signature, ScratchBytes(options.threads)));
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

absl::StatusOr<void*> Resolve(const std::string& symbol, std::span<const Instruction* const> calls,
                              const CompileOptions& options) {
  for (const Instruction* call : calls) {
    if (call->Get(attr::kCustomCallTarget) != symbol) continue;
    void* function = options.find_custom_call ? options.find_custom_call(symbol) : nullptr;
    if (function != nullptr) return function;
    return ErrorAt(call->location(),
                   "nothing defines the custom call '{}'; give a library that does with --load",
                   symbol);
  }
  if (symbol.ends_with('_')) return FindLapackSymbol(symbol);
  if (void* function = dlsym(RTLD_DEFAULT, symbol.c_str())) return function;
  return Error("the compiled code needs '{}', which is not in the C library", symbol);
}

}  // namespace

absl::StatusOr<std::unique_ptr<LoadedObject>> LoadHostCode(std::string_view object,
                                                           const Module& module,
                                                           const CompileOptions& options) {
  const std::vector<const Instruction*> calls = UserCalls(module);
  return LoadedObject::Load(
      object, [&](const std::string& symbol) { return Resolve(symbol, calls, options); });
}

absl::StatusOr<std::unique_ptr<Executable>> LoadCpuExecutable(std::unique_ptr<Module> module,
                                                              std::string_view object,
                                                              const CInterface& interface,
                                                              const CompileOptions& options) {
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<LoadedObject> code,
                         LoadHostCode(object, *module, options));
  return std::make_unique<CpuExecutable>(std::move(module), std::move(code), interface,
                                         options.profile);
}

}  // namespace hlocc
