// hlocc as a C++ library: parses a module, runs a pass of its own, watches the compilation through
// the hooks, and runs the result: once on a literal, and then on buffers of its own.
#include <llvm/IR/Module.h>

#include <cstdlib>
#include <iostream>

#include "lib/ir/rewrite.h"
#include "lib/ir/verifier.h"
#include "lib/text/parser.h"
#include "lib/text/printer.h"
#include "targets/cpu/cpu_compiler.h"
#include "targets/registry.h"

namespace hlocc {
namespace {

constexpr std::string_view kModule = R"(
HloModule example, input_output_alias={ {}: (0, {}) }
ENTRY main {
  x = f32[3] parameter(0)
  square = f32[3] multiply(x, x)
  ROOT length = f32[3] sqrt(square)
})";

// sqrt(x * x) becomes abs(x). hlocc does not do this itself, since x * x may overflow.
absl::StatusOr<bool> RootOfSquare(Module& module) {
  return Rewrite(module, [](Builder& b, Instruction* inst) -> Instruction* {
    if (!inst->Is(Opcode::kSqrt) || !IsFloat(inst->type())) return nullptr;
    const Instruction* square = inst->operand(0);
    if (!square->Is(Opcode::kMultiply) || square->operand(0) != square->operand(1)) return nullptr;
    return b.Op(Opcode::kAbs, {square->operand(0)});
  });
}

absl::Status Main() {
  HLOCC_ASSIGN_OR_RETURN(std::unique_ptr<Module> module, ParseModule(kModule));
  HLOCC_RETURN_IF_ERROR(Verify(*module));

  CpuCompiler compiler;
  const auto count_functions = [](const char* when) {
    return [when](const llvm::Module& ir) {
      std::cout << when << " LLVM's passes: " << ir.size() << " functions\n";
    };
  };
  HLOCC_RETURN_IF_ERROR(compiler.SetPreOptimizationHook(count_functions("before")));
  HLOCC_RETURN_IF_ERROR(compiler.SetPostOptimizationHook(count_functions("after")));
  CompileOptions options;
  options.dump.on_hlo = [](const Module&, const Stage& stage) {
    if (stage.changed) std::cout << stage.pass << " changed the module\n";
  };

  Pipeline pipeline(compiler.passes());
  pipeline.Add({"root-of-square", "Replaces sqrt(x * x) with abs(x)", RootOfSquare});
  pipeline.Add("dce");
  HLOCC_RETURN_IF_ERROR(pipeline.Run(*module, options).status());

  HLOCC_ASSIGN_OR_RETURN(const auto executable, compiler.Compile(std::move(module), options));
  HLOCC_ASSIGN_OR_RETURN(const Literal x, ParseLiteral("f32[3] {-2, 0.5, 1e30}"));
  HLOCC_ASSIGN_OR_RETURN(const Literal result, executable->Run({x}));
  std::cout << PrintLiteral(result) << '\n';

  // The module lets its argument be donated, so one buffer can be the result too.
  HLOCC_ASSIGN_OR_RETURN(const auto device, CreateDevice("cpu", {.threads = 2}));
  float values[] = {-1, 2, -3};
  const Buffer buffers[] = {Buffer::View(executable->arrays().arguments[0], values)};
  HLOCC_RETURN_IF_ERROR(executable->Execute(*device, buffers, buffers));
  std::cout << Format("in place: {}\n", fmt::join(values, " "));
  return absl::OkStatus();
}

}  // namespace
}  // namespace hlocc

int main() {
  const absl::Status status = hlocc::Main();
  if (!status.ok()) std::cerr << hlocc::MessageOf(status) << '\n';
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
