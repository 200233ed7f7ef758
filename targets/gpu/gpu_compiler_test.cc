#include "targets/gpu/gpu_compiler.h"

#include <llvm/IR/Module.h>

#include <atomic>
#include <thread>

#include "lib/text/testing.h"

namespace hlocc {
namespace {

// Adds `number`, by way of a host call if `feeds`.
std::unique_ptr<Module> Adder(int number, bool feeds = false) {
  return ParseAndVerify(Format(R"(
    HloModule adder
    ENTRY main {{
      x = s32[2] parameter(0)
      number = s32[2] constant({{{0}, {0}}})
      {1}
      ROOT sum = s32[2] add(x, number)
    }})",
                               number,
                               feeds ? "t = token[] after-all()\n"
                                       "sent = token[] outfeed(x, t), outfeed_shape=s32[2]"
                                     : ""));
}

TEST_CASE("The GPU's hooks see the kernels once, and do not change the code") {
  GpuCompiler compiler;
  const AotOptions options{{.machine = {.cuda_path = "none"}}};
  std::string calls;
  const auto note = [&](char letter) {
    return [&calls, letter](const llvm::Module& ir) {
      calls += letter;
      CHECK(ir.getTargetTriple().isNVPTX());
      CHECK(llvm::any_of(ir, [](const llvm::Function& function) {
        return function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
      }));
    };
  };
  const AotResult plain = RequireOk(compiler.CompileAheadOfTime(Adder(1, true), options));
  RequireOk(compiler.SetPreOptimizationHook(note('<')));
  RequireOk(compiler.SetPostOptimizationHook(note('>')));
  const AotResult watched = RequireOk(compiler.CompileAheadOfTime(Adder(1, true), options));
  CHECK(calls == "<>");
  CHECK((watched.code == plain.code));
}

TEST_CASE("Threads compile and run for a GPU at once, and executables outlive their compiler") {
  std::vector<std::unique_ptr<Executable>> executables(4);
  const auto on_threads = [&](auto work) {
    std::vector<std::jthread> threads;
    for (int i = 0; i < std::ssize(executables); ++i) threads.emplace_back(work, i);
  };
  {
    const GpuCompiler compiler(/*is_simulated=*/true);
    std::vector<std::unique_ptr<Module>> modules;
    for (int i = 0; i < std::ssize(executables); ++i) modules.push_back(Adder(i));
    on_threads([&](int i) {
      auto executable = compiler.Compile(std::move(modules[i]));
      if (executable.ok()) executables[i] = *std::move(executable);
    });
  }
  for (const auto& executable : executables) REQUIRE(executable != nullptr);
  const Literal argument = LiteralOf("s32[2] {10, 20}");
  std::atomic<int> right = 0;
  on_threads([&](int) {
    for (int i = 0; i < std::ssize(executables); ++i) {
      const absl::StatusOr<Literal> result = executables[i]->Run({argument});
      right += result.ok() && result->GetDouble(1) == 20 + i;
    }
  });
  CHECK(right == 16);
}

}  // namespace
}  // namespace hlocc
