// Changes one thing in a printed plan, as a user might. The module must then give the results that
// it gave before, with that plan, or be refused at the plan.
#include "lib/eval/evaluator.h"
#include "lib/fuzz/chance.h"
#include "lib/fuzz/generator.h"
#include "lib/ir/kernel_plan.h"
#include "lib/text/testing.h"
#include "targets/registry.h"

namespace hlocc {
namespace {

class Editor {
 public:
  explicit Editor(Chance& chance) : chance_(chance) {}

  void Edit(bool& flag) { flag = !flag; }
  void Edit(int64_t& number) {
    number = chance_.Choose<int64_t>({number * 2, number / 2, number + 1, number * 4, 1, 2, 3, 32});
  }
  void Edit(Dims& numbers) {
    if (numbers.empty()) numbers = {chance_.Between(0, 2), chance_.Between(0, 2)};
    Edit(numbers[chance_.Between(0, std::ssize(numbers) - 1)]);
  }
  void Edit(LoopNest& nest) {
    if (nest.loops.empty()) return;
    Loop& loop = nest.loops[chance_.Between(0, std::ssize(nest.loops) - 1)];
    switch (chance_.Between(0, 5)) {
      case 0:
        return std::swap(loop, nest.loops.back());
      case 1:
        return Edit(loop.unrolled);
      case 2:
        loop.breaks = {chance_.Between(1, std::max<int64_t>(loop.extent - 1, 1))};
        return;
      case 3:
        for (Loop& other : nest.loops) other = {other.dims, other.extent};
        loop.vector = true;
        loop.step = chance_.Choose<int64_t>({2, 4, 16, 64});
        return;
      default:
        return Edit(loop.step);
    }
  }
  template <typename T>
  void Edit(std::optional<T>& part) {
    if (part) Edit(*part);
  }
  template <typename T>
  void Edit(std::vector<T>& parts) {
    if (!parts.empty()) Edit(parts[chance_.Between(0, std::ssize(parts) - 1)]);
  }
  template <typename T>
  void Edit(T& part) {
    if constexpr (std::is_enum_v<T>) {
      part = static_cast<T>(chance_.Between(0, std::ssize(PlanWords(part)) - 1));
    } else {
      int64_t count = 0;
      T::Fields([&](auto...) { ++count; });
      int64_t left = chance_.Between(1, count);
      T::Fields([&](std::string_view, auto field, auto...) {
        if (--left == 0) Edit(part.*field);
      });
    }
  }

 private:
  Chance& chance_;
};

// Prefers the kernels whose plans have the most to say, and changes what they do say.
bool EditOnePlan(Module& module, Chance& chance) {
  std::vector<Instruction*> kernels;
  for (Computation* computation : module.Computations()) {
    for (Instruction* inst : computation->instructions()) {
      const KernelPlan& plan = PlanOf(*inst);
      const bool is_plain = plan.kind == KernelKind::kLoop && plan.transpose.empty() &&
                            plan.folds.empty() && !(plan.threads && plan.threads->SharesFolds());
      if (plan.kind) kernels.insert(kernels.end(), is_plain ? 1 : 8, inst);
    }
  }
  if (kernels.empty()) return false;
  Instruction* kernel = chance.Choose(kernels);
  for (int tries = 0; tries < 60; ++tries) {
    KernelPlan plan = PlanOf(*kernel);
    Editor(chance).Edit(plan);
    const bool adds_field = !FirstUnmetField(plan, PlanOf(*kernel)).empty() &&
                            FirstUnmetField(PlanOf(*kernel), plan).empty();
    if ((!adds_field || chance.OneIn(30)) && SetPlan(*kernel, std::move(plan))) return true;
  }
  return false;
}

void CheckEdits(std::string_view target, uint64_t seeds) {
  const std::unique_ptr<Compiler> compiler = RequireOk(CreateCompiler(target));
  uint64_t obeyed = 0;
  uint64_t refused = 0;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Chance chance(seed);
    const TestCase test = GenerateTestCase(seed);
    std::unique_ptr<Module> planned = test.module->Clone();
    RequireOk(compiler->RunAllPasses(*planned, {.optimize = seed % 2 == 0}));
    const std::string unedited = PrintModule(*planned);
    INFO("seed " << seed << "\n" << unedited);
    REQUIRE(!RequireOk(compiler->RunAllPasses(*ParseAndVerify(unedited), {.optimize = false})));
    if (!EditOnePlan(*planned, chance)) continue;

    const std::string text = PrintModule(*planned);
    INFO("edited to\n" << text);
    absl::StatusOr<std::unique_ptr<Module>> module = ParseModule(text);
    absl::Status status = module.ok() ? Verify(**module) : module.status();
    absl::StatusOr<std::unique_ptr<Executable>> executable;
    if (status.ok()) status = (executable = compiler->RunBackend(*std::move(module))).status();
    if (!status.ok()) {
      INFO(MessageOf(status));
      const int64_t offset = LocationOf(status).offset;
      REQUIRE(offset >= 0);
      REQUIRE(text.rfind("plan=", offset) > text.rfind('\n', offset));
      ++refused;
      continue;
    }
    const Literal got = RequireOk((*executable)->Run(test.arguments, {.threads = 2, .seed = 0}));
    const Literal want = RequireOk(Evaluate(*test.module, test.arguments));
    REQUIRE(FirstDifference(got, want, {0, 0}).value_or("same") == "same");
    ++obeyed;
  }
  CHECK(obeyed > seeds / 5);
  CHECK(refused > seeds / 10);
}

constexpr uint64_t kSeeds = 200;

TEST_CASE("an edited plan is obeyed or refused on the CPU") { CheckEdits("cpu", kSeeds); }
TEST_CASE("an edited plan is obeyed or refused on the GPU") { CheckEdits("gpu-sim", kSeeds); }

}  // namespace
}  // namespace hlocc
