#include "lib/debug/reference.h"

#include "lib/text/testing.h"

namespace hlocc {
namespace {

// `entry` may apply `sum`, which adds two values of this type.
Expectation ExpectOf(Promise promise, std::string_view entry, std::string_view type = "f32") {
  const std::string text = Format(
      "sum {{\n a = {0}[] parameter(0)\n b = {0}[] parameter(1)\n ROOT c = add(a, b)\n}}\n"
      "ENTRY main {{\n{1}\n}}",
      type, entry);
  return RequireOk(Expect({ParseAndVerify(text), {}, promise}, {0, 0}, 600));
}

bool IsCompared(std::string_view entry) {
  const Expectation expected = ExpectOf(Promise::kUnknown, entry);
  REQUIRE(expected.ends);
  return expected.results.has_value();
}

TEST_CASE("the reference of a long sum does not drift, even where the evaluator would round") {
  const Expectation expected = ExpectOf(Promise::kBounded, R"(
    terms = bf16[100003] broadcast(bf16[] constant(0.5)), dimensions={}
    places = s32[100003] broadcast(s32[] constant(0)), dimensions={}
    ROOT total = scatter(bf16[1] constant({0}), places, terms), update_window_dims={},
        inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum)",
                                        "bf16");
  CHECK(expected.results == LiteralOf("bf16[1] {50001.5}"));
  CHECK(expected.tolerance.relative == 1e-5 + 0x1p-7);
}

TEST_CASE("the reference of a running sum is wide and takes linear time, either way") {
  for (const bool reversed : {false, true}) {
    const Expectation expected =
        ExpectOf(Promise::kBounded, Format(R"(
      terms = f32[2,200003,2] broadcast(f32[2] constant({{0.1, 0.7}})), dimensions={{2}}
      ROOT totals = reduce-window(terms, f32[] constant(0)),
          window={{size=1x200003x1 pad=0_0x{}x0_0}}, to_apply=sum)",
                                           reversed ? "0_200002" : "200002_0"));
    const Literal totals = expected.results.value_or(Literal());
    const int64_t second = 2 * 200003;
    const int64_t last = 2 * second - 2;
    CHECK(totals.GetDouble(reversed ? last : second) == 0.1F);
    CHECK(totals.GetDouble((reversed ? second : last) + 1) ==
          static_cast<float>(200003 * double{0.7F}));
    CHECK(expected.tolerance.relative == 1e-4);
  }
}

TEST_CASE("a near miss is compared only if it has one right result") {
  const auto sum = [](std::string_view terms, std::string_view init) {
    return Format(
        "ROOT r = reduce(f32[2] constant({{{}}}), f32[] constant({})), dimensions={{0}}, "
        "to_apply=sum",
        terms, init);
  };
  CHECK(IsCompared(sum("3, -4", "0")));
  CHECK_FALSE(IsCompared(sum("3, 0.1", "0")));
  CHECK_FALSE(IsCompared(sum("3, 1e9", "0")));
  CHECK_FALSE(IsCompared(sum("3, -4", "1")));

  CHECK(IsCompared("ROOT r = multiply(f32[] constant(0.1), f32[] constant(2))"));
  CHECK_FALSE(IsCompared("ROOT r = multiply(f32[] constant(0.1), f32[] constant(3))"));
  CHECK(IsCompared("ROOT r = sqrt(f32[] constant(2))"));
  CHECK_FALSE(IsCompared("ROOT r = sine(f32[] constant(2))"));
  CHECK(IsCompared("ROOT r = s32[] bitcast-convert(f32[] constant(inf))"));
  CHECK_FALSE(
      IsCompared("x = f32[] constant(inf)\n ROOT r = s32[] bitcast-convert(subtract(x, x))"));

  const std::string zero =
      "x = f32[1] constant({0})\n p = dot(x, x), lhs_contracting_dims={0}, "
      "rhs_contracting_dims={0}\n";
  CHECK(IsCompared(zero + "ROOT r = negate(p)"));
  CHECK_FALSE(IsCompared(zero + "ROOT r = divide(f32[] constant(1), p)"));
}

TEST_CASE("a near miss with a bound means what it does without") {
  const Expectation expected = ExpectOf(Promise::kUnknown, R"(
    ROOT x = s32[<=2] set-dimension-size(s32[2] constant({4, 5}), s32[] constant(2)), dimensions={0})");
  CHECK(expected.results == LiteralOf("s32[2] {4, 5}"));
}

TEST_CASE("a near miss that is endless or huge is not run") {
  const TestCase endless = {ParseAndVerify(R"(
    same { ROOT p = pred[] parameter(0) }
    ENTRY main { ROOT loop = while(pred[] constant(true)), condition=same, body=same })"),
                            {},
                            Promise::kUnknown};
  CHECK_FALSE(RequireOk(Expect(endless, {}, 600)).ends);
  CHECK_FALSE(
      ExpectOf(Promise::kUnknown, "ROOT x = s32[4000000000] iota(), iota_dimension=0").ends);
}

}  // namespace
}  // namespace hlocc
