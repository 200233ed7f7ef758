#include "targets/execution/guarded_call.h"

#include <array>
#include <cstring>

#include "lib/text/testing.h"

namespace hlocc {
namespace {

TEST_CASE("between guards, a donated argument is its own result, and the caller's is kept") {
  const auto module = ParseAndVerify(R"(
    HloModule m, input_output_alias={ {1}: (0, {}) }
    ENTRY main {
      x = s32[2] parameter(0)
      y = s32[2] parameter(1)
      ROOT both = tuple(y, negate(x))
    })");
  using Pair = std::array<int32_t, 2>;
  for (const GuardSide side : {GuardSide::kBefore, GuardSide::kAfter}) {
    Pair x = {1, 2}, first = {3, 4}, second = {5, 6};
    const CallFrame frame = {{&x, &x}, {&first, &second}, nullptr, 64};
    RequireOk(CallBetweenGuards(side, EntryArrays(*module), frame, [&](const CallFrame& guarded) {
      CHECK((guarded.arguments[0] == guarded.results[1]) == (side == GuardSide::kAfter));
      CHECK(guarded.arguments[1] != guarded.results[0]);
      CHECK(std::memcmp(guarded.arguments[0], &x, sizeof x) == 0);
      std::memset(guarded.results[1], 0, sizeof second);
      return absl::OkStatus();
    }));
    CHECK((x == Pair{1, 2} && first == Pair{-1, -1} && second == Pair{0, 0}));
  }
}

}  // namespace
}  // namespace hlocc
