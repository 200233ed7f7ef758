// hlocc inside a shared object, as a plug-in would have it. It prints a line for each trial.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/ErrorHandling.h>

#include <cstdio>

#include "lib/ir/verifier.h"
#include "lib/support/parallel.h"
#include "lib/text/parser.h"
#include "targets/cpu/cpu_compiler.h"
#include "targets/registry.h"

namespace hlocc {
namespace {

// It needs scratch, is worth threads, and updates its state in place.
constexpr std::string_view kStep = R"(
HloModule step, input_output_alias={ {}: (0, {}) }
ENTRY main {
  state = f32[256,256] parameter(0)
  w = f32[256,256] parameter(1)
  square = f32[256,256] dot(w, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  cube = f32[256,256] dot(square, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT next = f32[256,256] add(state, cube)
})";

absl::StatusOr<std::unique_ptr<Executable>> Build(const Compiler& compiler, std::string_view text) {
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> module, ParseModule(text));
  HLOCC_RETURN_IF_ERROR(Verify(*module));
  return compiler.Compile(std::move(module));
}

absl::Status BuildAndRun(std::string_view target, std::string_view text) {
  HLOCC_ASSIGN_OR_RETURN(const auto compiler, CreateCompiler(target));
  HLOCC_ASSIGN_OR_RETURN(const auto executable, Build(*compiler, text));
  return executable->Run({}).status();
}

absl::Status RunManyTimes(long (*count_requests)()) {
  const long at_start = count_requests();
  HLOCC_ASSIGN_OR_RETURN(const auto executable, Build(CpuCompiler(), kStep));
  HLOCC_ASSIGN_OR_RETURN(const auto device, CreateDevice("cpu", {.threads = 2}));
  const Shape shape(ElementType::kF32, {256, 256});
  std::vector<float> state(shape.element_count(), 0);
  const std::vector<float> w(shape.element_count(), 1);
  const Buffer arguments[] = {Buffer::View(shape, state.data()), Buffer::View(shape, w.data())};
  const std::span results(arguments, 1);

  HLOCC_RETURN_IF_ERROR(executable->Execute(*device, arguments, results));
  const long before = count_requests();
  for (int i = 1; i < 100; ++i)
    HLOCC_RETURN_IF_ERROR(executable->Execute(*device, arguments, results));
  const long after = count_requests();
  std::printf("requests: %ld at first, then %ld\n", before - at_start, after - before);
  std::printf("steps: %g\n", state.back() / (256 * 256));
  return absl::OkStatus();
}

// Calls as deep as the verifier allows.
std::string DeepModule() {
  std::string text = "f0 { ROOT x = s32[] constant(1) }\n";
  for (int i = 1; i < kMaxCallDepth; ++i)
    text += Format("f{} {{ ROOT x = s32[] call(), to_apply=f{} }}\n", i, i - 1);
  return text;
}

absl::Status RunUnoptimized(std::string_view text) {
  HLOCC_ASSIGN_OR_RETURN(const auto compiler, CreateCompiler("interpreter"));
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> module, ParseModule(text));
  HLOCC_RETURN_IF_ERROR(Verify(*module));
  HLOCC_ASSIGN_OR_RETURN(const auto executable, compiler->RunBackend(std::move(module)));
  return executable->Run({}).status();
}

absl::Status CompileWithHook(LlvmCompiler::ModuleHook hook) {
  CpuCompiler compiler;
  HLOCC_RETURN_IF_ERROR(compiler.SetPreOptimizationHook(std::move(hook)));
  return Build(compiler, kStep).status();
}

void Show(const char* trial, const absl::Status& status) {
  std::printf("%s: %s %s\n", trial, absl::StatusCodeToString(status.code()).c_str(),
              MessageOf(status).c_str());
}

void RunTrials(long (*count_requests)()) {
  Show("syntax", BuildAndRun("cpu", "x = f32[] add("));
  Show("shape", BuildAndRun("cpu", "x = f32[] constant(1) y = f32[2] negate(x)"));
  Show("custom call", BuildAndRun("cpu", R"(x = f32[] custom-call(), custom_call_target="f")"));
  Show("nesting", BuildAndRun("cpu", "x = " + std::string(1000, '(')));
  Show("depth", RunUnoptimized(DeepModule()));
  Show("result", BuildAndRun("cpu", "x = s8[1000000000,1000000] iota(), iota_dimension=0"));
  Show("temporary", RunUnoptimized(R"(
    x = s8[1000000000,1000000] iota(), iota_dimension=1
    y = s8[1,1] slice(x), slice={[0:1], [0:1]})"));

  // No known input reaches these, so hooks stand in for the bugs.
  Show("check", CompileWithHook([](const llvm::Module& ir) { HLOCC_CHECK(ir.empty()); }));
  Show("worker", CompileWithHook([](const llvm::Module&) {
         ParallelForEach(64, [](int64_t) { HLOCC_FAIL("on every thread"); });
       }));
  Show("llvm",
       CompileWithHook([](const llvm::Module&) { llvm::report_fatal_error("on purpose"); }));
  Show("inside llvm", CompileWithHook([](const llvm::Module& ir) {
         // An intrinsic of another processor, which the instruction selector gives up on.
         for (llvm::Function& function : const_cast<llvm::Module&>(ir)) {
           if (function.isDeclaration()) continue;
           llvm::IRBuilder<> b(function.getEntryBlock().getTerminator());
           b.CreateCall(
               function.getParent()->getOrInsertFunction("llvm.nvvm.membar.gl", b.getVoidTy()));
         }
       }));

  Show("many runs", RunManyTimes(count_requests));
}

}  // namespace
}  // namespace hlocc

extern "C" [[gnu::visibility("default")]] void plugin_run(long (*count_requests)()) {
  hlocc::RunTrials(count_requests);
}
