// The evaluator's interface. The meaning of each op is tested in testdata/ops.
#include "lib/eval/evaluator.h"

#include <algorithm>
#include <cfenv>

#include "lib/ir/builder.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

constexpr std::string_view kEndless = R"(
  always { x = s32[] parameter(0)  ROOT yes = pred[] constant(true) }
  same { ROOT x = s32[] parameter(0) }
  ENTRY main { ROOT loop = s32[] while(s32[] constant(0)), condition=always, body=same })";

TEST_CASE("either limit stops an endless loop") {
  const auto module = ParseAndVerify(kEndless);
  CHECK(absl::IsDeadlineExceeded(Evaluate(*module, {}, {.max_instructions = 1000}).status()));
  const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  CHECK(absl::IsDeadlineExceeded(Evaluate(*module, {}, {.deadline = soon}).status()));
}

TEST_CASE("an error inside a branch, a loop and a call comes up with its location") {
  constexpr std::string_view kText = R"(
    fails { x = s32[] parameter(0)  ROOT y = s32[] custom-call(x), custom_call_target="f" }
    always { x = s32[] parameter(0)  ROOT yes = pred[] constant(true) }
    branch { x = s32[] parameter(0)  ROOT y = s32[] conditional(x, x), branch_computations={fails} }
    loop { x = s32[] parameter(0)  ROOT y = s32[] while(x), condition=always, body=branch }
    ENTRY main { ROOT y = s32[] call(s32[] constant(0)), to_apply=loop })";
  const auto module = ParseAndVerify(kText);
  EvalOptions options;
  options.custom_call = [](const Instruction&, std::span<const Literal>) {
    return Error("broken");
  };
  const absl::Status status = Evaluate(*module, {}, options).status();
  CHECK(MessageOf(status) == "broken");
  CHECK(LocationOf(status).offset == kText.find("custom-call"));

  options.custom_call = [](const Instruction&, std::span<const Literal>) {
    return LiteralOf("f32[] 1");
  };
  CHECK(MessageOf(Evaluate(*module, {}, options).status()) ==
        "f gave f32[], but the module expects s32[]");
}

TEST_CASE("the caller's rounding mode is neither used nor lost") {
  const auto module =
      ParseAndVerify("ENTRY main { ROOT y = add(f32[] constant(1), f32[] constant(1e-20)) }");
  std::fesetround(FE_UPWARD);
  const absl::StatusOr<Literal> sum = Evaluate(*module, {});
  const int after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(sum.value() == LiteralOf("f32[] 1"));
  CHECK(after == FE_UPWARD);
}

TEST_CASE("arguments are checked, and never written") {
  const auto module = ParseAndVerify(R"(ENTRY main {
    x = s32[2] parameter(0)
    ROOT y = s32[2] dynamic-update-slice(x, s32[1] constant({9}), s32[] constant(0)) })");
  const Literal x[] = {LiteralOf("s32[2] {1, 2}")};
  CHECK(RequireOk(Evaluate(*module, x)) == LiteralOf("s32[2] {9, 2}"));
  CHECK(x[0] == LiteralOf("s32[2] {1, 2}"));
  CHECK_FALSE(Evaluate(*module, {}).ok());
  const Literal wrong[] = {LiteralOf("s32[1] {1}")};
  CHECK(MessageOf(Evaluate(*module, wrong).status()) == "x is s32[2], but was given s32[1]");

  const Literal operands[] = {x[0], LiteralOf("s32[1] {7}"), LiteralOf("s32[] 1")};
  CHECK(RequireOk(EvaluateInstruction(*module->entry()->root(), operands)) ==
        LiteralOf("s32[2] {1, 7}"));
  CHECK(x[0] == LiteralOf("s32[2] {1, 2}"));
}

TEST_CASE("the observer sees values, but not those inside a reducer") {
  const auto module = ParseAndVerify(R"(
    sum { a = s32[] parameter(0)  b = s32[] parameter(1)  c = s32[] copy(a)  ROOT d = s32[] add(c, b) }
    ENTRY main {
      x = s32[3] iota(), iota_dimension=0
      ten = s32[] constant(10)
      ROOT total = s32[] reduce(x, ten), dimensions={0}, to_apply=sum })");
  std::string seen;
  EvalOptions options;
  options.observer = [&](const Instruction& inst, const Literal& value) {
    seen += Format("{}={} ", inst.name(), value.GetInt(0));
    return absl::OkStatus();
  };
  RequireOk(Evaluate(*module, {}, options));
  CHECK(seen == "x=0 ten=10 total=13 ");
}

TEST_CASE("a loop updates its state in place") {
  const auto module = ParseAndVerify(R"(
    more {
      state = (s32[], s32[8]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      ROOT less = pred[] compare(i, s32[] constant(8)), direction=LT }
    step {
      state = (s32[], s32[8]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      array = s32[8] get-tuple-element(state), index=1
      updated = s32[8] dynamic-update-slice(array, s32[1] reshape(i), i)
      late = s32[] get-tuple-element(state), index=0
      ROOT next = tuple(add(late, s32[] constant(1)), updated) }
    ENTRY main {
      zeros = s32[8] broadcast(s32[] constant(0)), dimensions={}
      ROOT end = (s32[], s32[8]) while(tuple(s32[] constant(0), zeros)), condition=more, body=step })");
  std::vector<const std::byte*> addresses;
  EvalOptions options;
  options.observer = [&](const Instruction& inst, const Literal& value) {
    if (inst.name() == "zeros" || inst.name() == "updated") addresses.push_back(value.data());
    return absl::OkStatus();
  };
  CHECK(RequireOk(Evaluate(*module, {}, options)).elements()[1] ==
        LiteralOf("s32[8] {0, 1, 2, 3, 4, 5, 6, 7}"));
  CHECK(std::ranges::count(addresses, addresses[0]) == 9);
}

TEST_CASE("a long chain runs without recursion, and drops each value after its last use") {
  constexpr int64_t kLength = 500'000;
  Module module("chain");
  Builder b(module.AddComputation("main"));
  module.set_entry(b.computation());
  const Shape shape(ElementType::kS64);
  Instruction* one = b.SplatInt(shape, 1);
  Instruction* sum = one;
  for (int64_t i = 0; i < kLength; ++i) sum = b.Op(Opcode::kAdd, shape, {sum, one});
  b.computation()->set_root(sum);

  Literal previous;
  int64_t still_held = 0;
  EvalOptions options;
  options.observer = [&](const Instruction& inst, const Literal& value) {
    still_held += previous.is_shared() ? 1 : 0;
    if (inst.Is(Opcode::kAdd)) previous = value;
    return absl::OkStatus();
  };
  CHECK(RequireOk(Evaluate(module, {}, options)).GetInt(0) == kLength + 1);
  CHECK(still_held == 0);
}

}  // namespace
}  // namespace hlocc
