#include "lib/analysis/cost.h"
#include "lib/analysis/while_loop.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

std::unique_ptr<Module> CountingLoop(std::string_view type, int start, Direction direction,
                                     int limit, int step) {
  return ParseAndVerify(Format(R"(HloModule loop
    test {{
      i = {0}[] parameter(0)
      ROOT go = compare(i, {0}[] constant({1})), direction={2}
    }}
    step {{
      i = {0}[] parameter(0)
      ROOT next = {3}(i, {0}[] constant({4}))
    }}
    ENTRY main {{
      ROOT loop = while({0}[] constant({5})), condition=test, body=step
    }})",
                               type, limit, direction, step < 0 ? "subtract" : "add",
                               std::abs(step), start));
}

bool Holds(int i, Direction direction, int limit) {
  if (direction == Direction::kEq || direction == Direction::kNe)
    return (i == limit) == (direction == Direction::kEq);
  return i == limit ? !IsStrict(direction) : (i > limit) == IsGreater(direction);
}

// Runs the loop in four bits, where a loop that takes over 16 trips never ends.
void CheckAgainstRunning(std::string_view type, int start, Direction direction, int limit,
                         int step) {
  const int lowest = type == "s4" ? -8 : 0;
  const auto module = CountingLoop(type, start, direction, limit, step);
  const WhileLoopFacts facts = AnalyzeWhileLoop(*module->entry()->root());
  const std::optional<Interval> range = facts.counters.at(0).range;
  int trips = 0;
  bool wrapped = false;
  bool in_range = true;
  for (int i = start; Holds(i, direction, limit) && trips <= 16; ++trips) {
    in_range &= !range || range->Holds(i);
    const int next = static_cast<int>(FloorMod(i + step - lowest, 16)) + lowest;
    wrapped |= next != i + step;
    i = next;
  }
  INFO(PrintModule(*module));
  REQUIRE(in_range);
  REQUIRE((facts.trip_count ? *facts.trip_count == trips : wrapped || trips > 16));
}

TEST_CASE("a trip count is exact, and is known unless the counter wraps") {
  for (const auto& [type, lowest] : {std::pair("s4", -8), std::pair("u4", 0)}) {
    for (Direction direction : {Direction::kLt, Direction::kLe, Direction::kGt, Direction::kGe,
                                Direction::kEq, Direction::kNe}) {
      for (int start : {0, 1, 7, 14, 15}) {
        for (int limit : {0, 6, 7, 15}) {
          for (int step : {-3, -1, 0, 1, 2, 7}) {
            CheckAgainstRunning(type, lowest + start, direction, lowest + limit, step);
          }
        }
      }
    }
  }
}

TEST_CASE("costs count arithmetic and the bytes that are touched") {
  const auto module = ParseAndVerify(R"(HloModule costs
    sum {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT s = add(a, b)
    }
    row {
      x = f32[100,8] parameter(0)
      one = slice(negate(x)), slice={[3:4], [0:8]}
      ROOT y = exponential(one)
    }
    ENTRY main {
      x = f32[100,8] parameter(0)
      w = f32[8,2] parameter(1)
      i = s32[] parameter(2)
      product = dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      total = reduce(x, f32[] constant(0)), dimensions={0}, to_apply=sum
      fused = f32[1,8] fusion(x), kind=kLoop, calls=row
      updated = dynamic-update-slice(x, fused, i, i)
      ROOT all = tuple(product, total, fused, updated)
    })");
  const auto counts = [&](int i) {
    const Cost cost = CostOf(*module->entry()->root()->operand(i));
    return std::vector<int64_t>{std::llround(cost.flops), std::llround(cost.transcendentals),
                                std::llround(cost.bytes_read), std::llround(cost.bytes_written)};
  };
  CHECK(counts(0) == std::vector<int64_t>{3200, 0, 3264, 800});
  CHECK(counts(1) == std::vector<int64_t>{800, 0, 3204, 32});
  CHECK(counts(2) == std::vector<int64_t>{8, 8, 32, 32});
  CHECK(counts(3) == std::vector<int64_t>{0, 0, 40, 32});
}

TEST_CASE("a factorization costs the same however it is spelt, and a complex one four times that") {
  const auto module = ParseAndVerify(R"(
    HloModule matrices
    ENTRY main {
      a = f32[2,30,30] parameter(0)
      tall = c64[30,90] parameter(1)
      b = f32[2,7,30] parameter(2)
      op = cholesky(a), lower=true
      potrf = (f32[2,30,30], s32[2]) custom-call(a), custom_call_target="lapack_spotrf_ffi",
          backend_config={uplo = 76}
      getrf = (f32[2,30,30], s32[2,30], s32[2]) custom-call(a), custom_call_target="lapack_sgetrf_ffi"
      geqrf = (c64[30,90], c64[30]) custom-call(tall), custom_call_target="lapack_cgeqrf_ffi"
      solve = triangular-solve(a, b), left_side=false, lower=true
      syevd = (f32[2,30,30], f32[2,30], s32[2]) custom-call(a), custom_call_target="lapack_ssyevd_ffi",
          backend_config={mode = 78, uplo = 76}
      ROOT all = tuple(op, potrf, getrf, geqrf, solve, syevd)
    })");
  std::vector<int64_t> flops;
  for (const Instruction* inst : module->entry()->root()->operands())
    flops.push_back(std::llround(CostOf(*inst).flops));
  CHECK(flops == std::vector<int64_t>{18000, 18000, 36000, 576000, 12600, 72000});
}

TEST_CASE("a loop costs all of its iterations, if their number is known") {
  const Cost known = CostOf(*CountingLoop("s32", 0, Direction::kLt, 10, 1)->entry());
  CHECK(known.flops == 20);
  CHECK(known.trip_counts_known);
  CHECK_FALSE(CostOf(*CountingLoop("s8", 0, Direction::kLe, 127, 1)->entry()).trip_counts_known);
}

}  // namespace
}  // namespace hlocc
