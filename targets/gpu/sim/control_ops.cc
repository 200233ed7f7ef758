// Branches, calls and barriers. The scheduler (launch.cc) carries them out.
#include <cstring>

#include "targets/gpu/sim/decoder.h"

namespace hlocc::sim {
namespace {

Instruction& EmitFlow(Decoder& d, Flow flow, int target = 0, Row row = kNoRow) {
  Instruction& instruction = d.Emit(nullptr, {row});
  instruction.flow = flow;
  instruction.target = target;
  return instruction;
}

void Branch(Decoder& d) {
  d.Take("uni");
  d.Require(d.operand(0).kind == Operand::kLabel);
  EmitFlow(d, Flow::kBranch, d.operand(0).value);
}

// A chain of comparisons.
void BranchByIndex(Decoder& d) {
  d.Take("uni");
  d.Require(d.Take("idx") && d.operand(1).kind == Operand::kList && d.statement().guard == kNoRow);
  const Row index = d.Source(0, kB32), taken = d.Temporary();
  int position = 0;
  for (const Operand& label : d.operand(1).elements) {
    d.Require(label.kind == Operand::kLabel);
    d.Map(taken, [](uint32_t a, uint32_t b) { return a == b; }, index, d.Constant(position++));
    EmitFlow(d, Flow::kBranch, label.value).guard = taken;
  }
  d.Emit([](Warp&, const Instruction&, Mask mask) {
    Trap(Code::kLaunchFailed, std::countr_zero(mask), "the index is past the end of the table");
  });
}

// From the local variable `variant` to the one `target`.
void CopyVariable(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::vector<LocalVariable>& variables = warp.block->program.local_variables;
  const LocalVariable to = variables[instruction.target], from = variables[instruction.variant];
  for (int lane : LanesOf{mask}) {
    uint8_t* frame = warp.frames + lane * warp.frame_stride;
    std::memmove(frame + to.offset, frame + from.offset, to.size);
  }
}

void PassParameters(Decoder& d, std::span<const Operand> given, std::span<const Parameter> declared,
                    bool to_callee) {
  if (given.size() != declared.size()) Reject("a call does not match its function");
  const std::vector<LocalVariable>& variables = d.program().local_variables;
  for (size_t i = 0; i < given.size(); ++i) {
    const uint64_t index = static_cast<uint64_t>(given[i].value) >> kLocalVariableBits;
    if (given[i].space != Space::kLocal || index >= variables.size() ||
        variables[index].size != declared[i].size) {
      Reject("a call must pass .param variables of the sizes that its function declares");
    }
    Instruction& copy = d.Emit(CopyVariable);
    copy.target = declared[i].place;
    copy.variant = index;
    if (!to_callee) std::swap(copy.target, copy.variant);
  }
}

// call (results), function, (arguments)
void Call(Decoder& d) {
  d.Take("uni");
  int next = 0;
  auto list = [&]() -> std::span<const Operand> {
    if (next == d.operand_count() || d.operand(next).kind != Operand::kList) return {};
    return d.operand(next++).elements;
  };
  const std::span<const Operand> results = list();
  const Operand& name = d.operand(next++);
  if (name.kind != Operand::kFunction || d.program().functions[name.value].is_kernel) {
    Reject("only a device function can be called, and only by name");
  }
  const Function& callee = d.program().functions[name.value];
  PassParameters(d, list(), callee.parameters, /*to_callee=*/true);
  EmitFlow(d, Flow::kCall, name.value, callee.return_row);
  PassParameters(d, results, callee.results, /*to_callee=*/false);
}

void Return(Decoder& d) {
  d.Take("uni");
  const bool exits = d.function().is_kernel || d.name() == "exit";
  EmitFlow(d, exits ? Flow::kExit : Flow::kReturn, 0, d.function().return_row);
}

void TrapInstruction(Decoder& d) {
  d.Emit([](Warp&, const Instruction&, Mask mask) {
    Trap(Code::kLaunchFailed, std::countr_zero(mask), "trap");
  });
}

void SynchronizeWarp(Warp& warp, const Instruction& instruction, Mask mask) {
  const Stamp now = warp.block->time.Tick();
  for (Mask rest = mask; rest != 0;) {
    const Mask team = warp.row(instruction.members)[std::countr_zero(rest)] & mask;
    warp.after_writes.Record(team, team == warp.live, now);
    rest &= ~team;
  }
}

// The result of `bar.red`, whose `target` says which kind it is.
void CountVotes(Warp& warp, const Instruction& instruction, Mask mask) {
  const int votes = warp.block->votes;
  const int results[] = {votes, -(votes == warp.block->voters), -(votes != 0)};
  for (int lane : LanesOf{mask}) warp.row(instruction.rows[0])[lane] = results[instruction.target];
}

void Barrier(Decoder& d) {
  if (d.Take("warp")) {
    d.Require(d.Take("sync"));
    d.EmitForWarp(SynchronizeWarp, {}, d.Source(0, kB32));
    return;
  }
  d.Take("cta");
  const bool reduces = d.Take("red"), arrives = !reduces && d.Take("arrive");
  const int kind = reduces ? d.TakeOneOf({"popc", "and", "or"}) : 0;
  d.Require(reduces ? kind >= 0 : arrives || d.Take("sync"));
  const Row result = reduces ? d.Result(0, d.TakeType()) : kNoRow;
  const bool counted = arrives || d.operand_count() > (reduces ? 3 : 1);
  const Row id = d.Source(reduces, kB32), threads = counted ? d.Source(reduces + 1, kB32) : kZero;
  const Row vote = reduces ? d.Source(2 + counted, kPred) : kNoRow;
  // The scheduler checks those that are in registers.
  const uint64_t known_id = d.operand(reduces).value;
  const uint64_t known_threads = counted ? d.operand(reduces + 1).value : 0;
  if (known_id >= kBarriers) Reject("there is no barrier {}", d.operand(reduces).value);
  if (known_threads > 1024 || known_threads % kLanes != 0) Reject("a barrier is for whole warps");
  Instruction& barrier = d.Emit(reduces ? CountVotes : nullptr, {result, vote, id, threads});
  barrier.flow = arrives ? Flow::kArrival : Flow::kBarrier;
  barrier.target = kind;
  barrier.aligned = d.Take("aligned") || d.name() == "bar";
  d.function().traits.waits = true;
}

void Sleep(Decoder& d) { d.Source(0, d.TakeType()); }

// Launches run one after another, so none has anything to wait for.
void ControlDependentGrids(Decoder& d) {
  d.Require(d.TakeOneOf({"launch_dependents", "wait"}) >= 0);
  d.RequireArchitecture(90);
}

}  // namespace

std::span<const Opcode> ControlOpcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"bra", Branch},      {"brx", BranchByIndex},
      {"call", Call},       {"ret", Return},
      {"exit", Return},     {"trap", TrapInstruction},
      {"bar", Barrier},     {"barrier", Barrier},
      {"nanosleep", Sleep}, {"griddepcontrol", ControlDependentGrids},
  };
  return kOpcodes;
}

}  // namespace hlocc::sim
