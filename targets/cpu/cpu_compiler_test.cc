#include "targets/cpu/cpu_compiler.h"

#include <llvm/IR/Module.h>

#include "lib/text/testing.h"
#include "targets/cpu/cpu_image.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc {
namespace {

static_assert(HLOCC_PRED == static_cast<int>(ElementType::kPred));
static_assert(HLOCC_U8 == static_cast<int>(ElementType::kU8));
static_assert(HLOCC_F32 == static_cast<int>(ElementType::kF32));
static_assert(HLOCC_C128 + 1 == static_cast<int>(ElementType::kToken));

TEST_CASE("an image runs as the module does, and only as it was written") {
  const CpuCompiler compiler;
  std::string image = RequireOk(compiler.CompileToImage(ParseAndVerify(R"(
    ENTRY main {
      x = s32[] parameter(0)
      table = s32[20] constant({0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 3, 3, 3, 3, 3, 3, 3, 3, 3, 7})
      ROOT y = s32[1] dynamic-slice(table, x), dynamic_slice_sizes={1}
    })")));
  const auto executable = RequireOk(CpuCompiler().LoadImage(image, {}));
  CHECK(PrintLiteral(RequireOk(executable->Run({LiteralOf("s32[] 9")}))) == "s32[1] {81}");

  CHECK(LoadCpuImage("another build", image, {}).status().code() ==
        absl::StatusCode::kUnimplemented);
  for (const size_t length : {size_t{0}, size_t{7}, size_t{8}, image.size() - 1})
    CHECK(!compiler.LoadImage(image.substr(0, length), {}).ok());
  image[image.size() / 2] ^= 1;
  CHECK(!compiler.LoadImage(image, {}).ok());
}

// Kernels of different sizes, each with constants of its own: enough code to be split into parts.
std::unique_ptr<Module> ManyKernels(int count) {
  std::string text = "HloModule many\nENTRY main {\n  x = f32[] parameter(0)\n";
  std::vector<std::string> results, shapes;
  for (int i = 0; i < count; ++i) {
    text += Format(
        "  c{0} = f32[] constant({0})\n"
        "  cs{0} = f32[{1}] broadcast(c{0}), dimensions={{}}\n"
        "  xs{0} = f32[{1}] broadcast(x), dimensions={{}}\n"
        "  y{0} = f32[{1}] add(xs{0}, cs{0})\n",
        i, 100 + i);
    results.push_back(Format("y{}", i));
    shapes.push_back(Format("f32[{}]", 100 + i));
  }
  return ParseAndVerify(text + Format("  ROOT all = ({}) tuple({})\n}}", fmt::join(shapes, ", "),
                                      fmt::join(results, ", ")));
}

TEST_CASE("A hook can be set once and removed once") {
  CpuCompiler compiler;
  const auto hook = [](const llvm::Module&) {};
  CHECK_FALSE(compiler.SetPreOptimizationHook(nullptr).ok());
  CHECK_FALSE(compiler.RemovePreOptimizationHook().ok());
  CHECK(compiler.SetPreOptimizationHook(hook).ok());
  CHECK_FALSE(compiler.SetPreOptimizationHook(hook).ok());
  CHECK(compiler.SetPostOptimizationHook(hook).ok());
  CHECK(compiler.RemovePreOptimizationHook().ok());
  CHECK(compiler.SetPreOptimizationHook(hook).ok());
}

TEST_CASE("Hooks see a whole module once, and do not change its code") {
  CpuCompiler compiler;
  std::string calls;
  const auto note = [&](char letter) {
    return [&calls, letter](const llvm::Module& ir) {
      calls += letter;
      CHECK_FALSE(ir.getFunction("many_call")->isDeclaration());
      for (const llvm::Function& function : ir) {
        if (function.getName().starts_with("many.")) CHECK_FALSE(function.isDeclaration());
      }
    };
  };
  RequireOk(compiler.SetPreOptimizationHook(note('<')));
  RequireOk(compiler.SetPostOptimizationHook(note('>')));
  const AotResult watched = RequireOk(compiler.CompileAheadOfTime(ManyKernels(40), {}));
  RequireOk(compiler.RemovePreOptimizationHook());
  RequireOk(compiler.RemovePostOptimizationHook());
  const AotResult plain = RequireOk(compiler.CompileAheadOfTime(ManyKernels(40), {}));
  CHECK(calls == "<>");
  CHECK((watched.code == plain.code));
}

TEST_CASE("A module that is generated in parts runs") {
  const auto executable = RequireOk(CpuCompiler().Compile(ManyKernels(40)));
  const Literal result = RequireOk(executable->Run({LiteralOf("f32[] 0.5")}, {.threads = 2}));
  for (int i = 0; i < 40; ++i) CHECK(result.elements()[i].GetDouble(99 + i) == i + 0.5);
}

TEST_CASE("The error of an infeed's callback is that of the run") {
  const auto executable = RequireOk(CpuCompiler().Compile(ParseAndVerify(R"(
    HloModule feed
    ENTRY main {
      start = token[] after-all()
      fed = (s32[2], token[]) infeed(start)
      ROOT data = s32[2] get-tuple-element(fed), index=0
    })")));
  const auto run = [&](absl::StatusOr<Literal> fed) {
    return executable->Run({}, {.infeed = [&](const Shape&) { return fed; }});
  };
  CHECK(RequireOk(run(LiteralOf("s32[2] {3, 4}"))) == LiteralOf("s32[2] {3, 4}"));
  CHECK(MessageOf(run(Error("the queue is empty")).status()) == "the queue is empty");
  CHECK_FALSE(run(LiteralOf("s32[1] {3}")).ok());
  CHECK_FALSE(executable->Run({}).ok());
}

}  // namespace
}  // namespace hlocc
