#include "targets/codegen/stack_usage.h"

#include "lib/support/testing.h"

namespace hlocc {
namespace {

std::optional<int64_t> BoundOf(const Frames& frames) {
  return StackBound(frames, "main",
                    [](const std::string& name) { return name.empty() ? 1000 : 5; });
}

TEST_CASE("The stack's bound is the heaviest chain of calls") {
  CHECK(BoundOf({{"main", {10, {"wide", "deep"}}},
                 {"wide", {100}},
                 {"deep", {60, {"leaf"}}},
                 {"leaf", {50, {"memcpy"}}}}) == 125);
}

TEST_CASE("A function whose address is passed on is counted below the call of a pointer") {
  CHECK(BoundOf({{"main", {10, {"run", "serial"}, {"task"}}},
                 {"serial", {900}},
                 {"run", {20, {}, {"job"}, true}},
                 {"job", {30, {}, {}, true}},
                 {"task", {4000}}}) == 10 + 20 + 1000 + 30 + 1000 + 4000);
}

TEST_CASE("Recursion, or a frame without a limit, leaves the stack without a bound") {
  CHECK(!BoundOf({{"main", {10, {"again"}}}, {"again", {10, {"main"}}}}));
  CHECK(!BoundOf({{"main", {10, {"grows"}}}, {"grows", {std::nullopt}}}));
}

}  // namespace
}  // namespace hlocc
