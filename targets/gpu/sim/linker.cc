#include "targets/gpu/sim/linker.h"

#include <algorithm>

#include "targets/gpu/sim/error.h"

namespace hlocc::sim {
namespace {

constexpr int64_t kMaxStaticShared = 48 << 10;

using Graph = std::vector<std::vector<int>>;  // The successors of each node.

// Appends, in postorder, the nodes that `root` reaches and that are not yet `seen`.
void AppendPostorder(const Graph& graph, int root, std::vector<bool>& seen,
                     std::vector<int>& order) {
  if (seen[root]) return;
  seen[root] = true;
  std::vector<std::pair<int, size_t>> stack = {{root, 0}};
  while (!stack.empty()) {
    auto& [node, visited] = stack.back();
    if (visited == graph[node].size()) {
      order.push_back(node);
      stack.pop_back();
    } else if (const int next = graph[node][visited++]; !seen[next]) {
      seen[next] = true;
      stack.emplace_back(next, 0);
    }
  }
}

struct BasicBlock {
  int begin = 0, end = 0;
  int taken = -1, next = -1;  // Blocks.
};

std::vector<BasicBlock> FindBlocks(const std::vector<Instruction>& code,
                                   std::span<const int> labels) {
  auto leaves = [](Flow flow) {
    return flow == Flow::kBranch || flow == Flow::kReturn || flow == Flow::kExit;
  };
  std::vector<bool> starts(code.size() + 1);
  for (size_t i = 0; i < code.size(); ++i) {
    if (leaves(code[i].flow)) starts[i + 1] = true;
    if (code[i].flow == Flow::kBranch) starts[labels[code[i].target]] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<int> block_of(code.size());
  for (int i = 0; i < code.size(); ++i) {
    if (i == 0 || starts[i]) blocks.push_back({.begin = i});
    blocks.back().end = i + 1;
    block_of[i] = blocks.size() - 1;
  }
  for (BasicBlock& block : blocks) {
    const Instruction& last = code[block.end - 1];
    if (last.flow == Flow::kBranch) block.taken = block_of[labels[last.target]];
    if (!leaves(last.flow) || last.guard != kNoRow) block.next = block_of[block.end];
  }
  return blocks;
}

// The reachable blocks in reverse postorder, and each one's place in that order.
std::vector<int> ReversePostorder(const std::vector<BasicBlock>& blocks, std::vector<int>& place) {
  Graph graph(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (int successor : {blocks[i].taken, blocks[i].next}) {
      if (successor >= 0) graph[i].push_back(successor);
    }
  }
  std::vector<bool> seen(blocks.size());
  std::vector<int> order;
  AppendPostorder(graph, 0, seen, order);
  std::reverse(order.begin(), order.end());
  place.assign(blocks.size(), -1);
  for (size_t i = 0; i < order.size(); ++i) place[order[i]] = i;
  return order;
}

// Sends all of a loop's back edges through one empty block, where a lane that has skipped the rest
// of an iteration waits for the others.
void AddLatches(std::vector<BasicBlock>& blocks) {
  std::vector<int> place, latch(blocks.size(), -1);
  const std::vector<int> order = ReversePostorder(blocks, place);
  blocks.reserve(2 * blocks.size());
  for (int block : order) {
    for (int* edge : {&blocks[block].taken, &blocks[block].next}) {
      if (*edge < 0 || place[*edge] > place[block]) continue;
      if (latch[*edge] < 0) {
        latch[*edge] = blocks.size();
        blocks.push_back({.next = *edge});
      }
      *edge = latch[*edge];
    }
  }
}

// Reverse postorder, with the blocks of each loop drawn together behind its header.
std::vector<int> LoopOrder(const std::vector<BasicBlock>& blocks) {
  std::vector<int> place;
  std::vector<int> order = ReversePostorder(blocks, place);
  Graph predecessors(blocks.size());
  for (int block : order) {
    for (int successor : {blocks[block].taken, blocks[block].next}) {
      if (successor >= 0) predecessors[successor].push_back(block);
    }
  }
  std::vector<int> loop_of(blocks.size(), -1);
  for (int i = 0; i < order.size(); ++i) {
    const int header = order[i];
    int last = i;
    for (std::vector<int> stack = {header}; !stack.empty();) {
      const int block = stack.back();
      stack.pop_back();
      for (int before : predecessors[block]) {
        if (place[before] <= i || loop_of[before] == header) continue;
        loop_of[before] = header;
        last = std::max(last, place[before]);
        stack.push_back(before);
      }
    }
    std::stable_partition(order.begin() + i + 1, order.begin() + last + 1,
                          [&](int block) { return loop_of[block] == header; });
    for (int j = i + 1; j <= last; ++j) place[order[j]] = j;
  }
  return order;
}

template <typename T>
void SortUnique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

void Inherit(Function& caller, const Function& callee) {
  caller.constants.insert(caller.constants.end(), callee.constants.begin(), callee.constants.end());
  caller.shared_variables.insert(caller.shared_variables.end(), callee.shared_variables.begin(),
                                 callee.shared_variables.end());
  caller.traits.waits |= callee.traits.waits;
  caller.traits.swaps |= callee.traits.swaps;
}

void SumSharedMemory(const Program& program, Function& function) {
  int64_t& size = function.static_shared_size;
  for (int index : function.shared_variables) {
    const SharedVariable& variable = program.shared_variables[index];
    if (variable.size < 0) continue;
    size = ((size + variable.alignment - 1) & -variable.alignment) + variable.size;
  }
  if (size > kMaxStaticShared) {
    Reject("{} has {} bytes of static shared memory, and the limit is {}", function.name, size,
           kMaxStaticShared);
  }
}

}  // namespace

void OrderBlocks(std::vector<Instruction>& code, std::span<const int> labels) {
  std::vector<BasicBlock> blocks = FindBlocks(code, labels);
  AddLatches(blocks);
  const std::vector<int> order = LoopOrder(blocks);
  std::vector<Instruction> result;
  result.reserve(code.size() + blocks.size());
  std::vector<int> start(blocks.size());
  for (size_t i = 0; i < order.size(); ++i) {
    const BasicBlock& block = blocks[order[i]];
    start[order[i]] = result.size();
    result.insert(result.end(), code.begin() + block.begin, code.begin() + block.end);
    if (block.taken >= 0) result.back().target = block.taken;
    if (block.next >= 0 && (i + 1 == order.size() || order[i + 1] != block.next)) {
      result.push_back({.flow = Flow::kBranch, .target = block.next, .line = result.back().line});
    }
  }
  for (Instruction& instruction : result) {
    if (instruction.flow == Flow::kBranch) instruction.target = start[instruction.target];
  }
  code = std::move(result);
}

void Link(Program& program) {
  Graph calls(program.functions.size());
  size_t size = 0;
  for (size_t i = 0; i < calls.size(); ++i) {
    for (const Instruction& instruction : program.functions[i].code) {
      if (instruction.flow == Flow::kCall) calls[i].push_back(instruction.target);
    }
    SortUnique(calls[i]);
    size += program.functions[i].code.size();
  }
  std::vector<bool> seen(calls.size()), linked(calls.size());
  std::vector<int> order;
  for (int i = 0; i < calls.size(); ++i) AppendPostorder(calls, i, seen, order);

  program.code.reserve(size);
  for (int index : order) {
    Function& function = program.functions[index];
    for (int callee : calls[index]) {
      const Function& other = program.functions[callee];
      if (!other.defined) Reject("{} calls {}, which is not defined", function.name, other.name);
      if (!linked[callee]) Reject("{} is recursive, which the simulator cannot run", other.name);
      Inherit(function, other);
    }
    SortUnique(function.constants);
    SortUnique(function.shared_variables);
    SumSharedMemory(program, function);
    function.entry = program.code.size();
    for (Instruction& instruction : std::exchange(function.code, {})) {
      if (instruction.flow == Flow::kBranch) instruction.target += function.entry;
      if (instruction.flow == Flow::kCall) {
        instruction.target = program.functions[instruction.target].entry;
      }
      program.code.push_back(instruction);
    }
    linked[index] = true;
  }
}

}  // namespace hlocc::sim
