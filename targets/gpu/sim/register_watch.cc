#include "targets/gpu/sim/register_watch.h"

#include <algorithm>
#include <unordered_set>

namespace hlocc::sim {
namespace {

bool IsHeld(const Warp& warp, const RegisterState& state) {
  return state.issued != kNever && state.issued >= warp.products.completed();
}

[[noreturn]] void TooEarly(const RegisterState& state, int lane, std::string_view verb) {
  Trap(Code::kLaunchFailed, lane, "{} of a wgmma is {} before the wgmma.wait_group that covers it",
       state.is_sum ? "an accumulator" : "an A register", verb);
}

}  // namespace

void WatchRegisters(Program& program, Function& function, std::span<const RegisterUse> uses) {
  std::unordered_set<Row> watched;
  for (const Instruction& instruction : function.code) {
    if (instruction.flow != Flow::kWarpGroup) continue;
    const GroupProduct& product = program.group_products[instruction.variant];
    watched.insert(product.sums.begin(), product.sums.end());
    watched.insert(product.a_registers.begin(), product.a_registers.end());
  }
  auto names_any = [&](const RegisterUse& use) {
    auto is_watched = [&](Row row) { return watched.contains(row); };
    return std::any_of(use.sources.begin(), use.sources.end(), is_watched) ||
           std::any_of(use.results.begin(), use.results.end(), is_watched);
  };
  for (size_t before = 0; before != watched.size();) {
    before = watched.size();
    for (const RegisterUse& use : uses) {
      if (!use.is_move || !names_any(use)) continue;
      watched.insert(use.sources.begin(), use.sources.end());
      watched.insert(use.results.begin(), use.results.end());
    }
  }
  for (const RegisterUse& use : uses) {
    if (!names_any(use)) continue;
    function.code[use.instruction].register_use = program.register_uses.size();
    program.register_uses.push_back(use);
  }
}

void CheckRegisters(Warp& warp, const RegisterUse& use, Mask mask) {
  const int lane = std::countr_zero(mask);
  RegisterState next = {.touched = !use.is_move};
  for (Row row : use.sources) {
    RegisterState& state = warp.state(row);
    if (use.is_move) {
      if (state.issued >= next.issued) next = state;
    } else if (state.is_sum) {
      if (IsHeld(warp, state)) TooEarly(state, lane, "read");
      state.touched = true;
    }
  }
  for (Row row : use.results) {
    RegisterState& state = warp.state(row);
    if (IsHeld(warp, state) && !IsHeld(warp, next)) TooEarly(state, lane, "written");
    state = next;
  }
}

// Compilers move arithmetic across a fence, and ptxas repairs that. So any fence will do that has
// come since the last commit.
void HoldRegisters(Warp& warp, const GroupProduct& product, int lane) {
  bool touched = warp.product_fence == kNever;
  for (Row row : product.a_registers) {
    RegisterState& state = warp.state(row);
    if (state.is_sum && IsHeld(warp, state)) TooEarly(state, lane, "read");
    touched |= std::exchange(state, {warp.block->time.now}).touched;
  }
  for (Row row : product.sums) {
    RegisterState& state = warp.state(row);
    if (!state.is_sum && IsHeld(warp, state)) TooEarly(state, lane, "written");
    touched |= std::exchange(state, {warp.block->time.now, /*is_sum=*/true}).touched;
  }
  if (touched && warp.product_fence <= warp.products.last_commit()) {
    Trap(
        Code::kLaunchFailed, lane,
        "a wgmma.fence must come before the first wgmma, and after any other use of its registers");
  }
}

}  // namespace hlocc::sim
