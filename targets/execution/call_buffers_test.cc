#include "targets/execution/call_buffers.h"

#include <cstring>

#include "lib/text/testing.h"

namespace hlocc {
namespace {

TEST_CASE("between guards, a donated argument is its own result, and is put back for each run") {
  const auto module = ParseAndVerify(R"(
    HloModule m, input_output_alias={ {1}: (0, {}) }
    ENTRY main {
      x = s32[2] parameter(0)
      y = s32[2] parameter(1)
      ROOT both = tuple(y, negate(x))
    })");
  const Literal x = LiteralOf("s32[2] {1, 2}");
  // The last is the side that the other tests have.
  for (const GuardSide side : {GuardSide::kBefore, GuardSide::kAfter}) {
    RequestGuard(side);
    const CallBuffers buffers = RequireOk(CallBuffers::Allocate(
        {x, x}, module->entry()->root()->shape(), SignatureOf(*module, "m", false), 64));
    CHECK((buffers.arguments()[0] == buffers.results()[1]) == (side == GuardSide::kAfter));
    CHECK(buffers.arguments()[1] != buffers.results()[0]);
    for (int run = 0; run < 2; ++run) {
      buffers.BeforeRun(0);
      CHECK(std::memcmp(buffers.arguments()[0], x.data(), 8) == 0);
      std::memset(buffers.results()[1], 0, 8);
    }
  }
  CHECK(x == LiteralOf("s32[2] {1, 2}"));
}

}  // namespace
}  // namespace hlocc
