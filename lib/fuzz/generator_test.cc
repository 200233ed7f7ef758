#include "lib/fuzz/generator.h"

#include <set>

#include "lib/fuzz/generation.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

TEST_CASE("the generator makes every op that runs on one device with static shapes") {
  using enum Opcode;
  // Each new opcode either gets a maker or is listed here.
  std::set<Opcode> seen = {kDynamicReshape, kSetDimensionSize, kInfeed, kOutfeed,
                           kSend,           kSendDone,         kRecv,   kRecvDone,
                           kRaggedAllToAll};
  for (uint64_t seed = 0; seed < 20'000 && seen.size() < AllOps().size(); ++seed) {
    const TestCase test = GenerateTestCase(seed);
    RequireOk(Verify(*test.module));
    for (const Computation* computation : test.module->Computations()) {
      for (const Instruction* inst : computation->instructions()) seen.insert(inst->opcode());
    }
  }
  for (const OpInfo& op : AllOps()) {
    INFO(op.name);
    CHECK(seen.contains(op.opcode));
  }
}

TEST_CASE("tamed values are whole numbers, even under a bound that is not") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    generation::Generator g(seed, ModuleKind::kMixed);
    g.Nest("main", [&] {
      const generation::Value tamed = g.Tame({g.Argument(LiteralOf("bf16[] 9")), 9}, 256.0 / 52);
      CHECK(g.ValueOf(tamed.inst).GetDouble(0) == 4);
      return tamed.inst;
    });
  }
}

TEST_CASE("chains and long sums are valid") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RequireOk(Verify(*GenerateTestCase(seed, ModuleKind::kChain).module));
    RequireOk(Verify(*GenerateTestCase(seed, ModuleKind::kLongSum).module));
  }
}

}  // namespace
}  // namespace hlocc
