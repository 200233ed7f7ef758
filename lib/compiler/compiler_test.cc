#include "lib/compiler/compiler.h"

#include <unistd.h>

#include <filesystem>

#include "lib/compiler/dump.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

std::unique_ptr<Module> NewModule(const std::string& name = "m") {
  return ParseAndVerify("HloModule " + name + "\nENTRY e { ROOT p = f32[] parameter(0) }");
}

// A pass that leaves its mark at the end of the module's name.
Pass Marker(const std::string& name, PassNeed need) {
  const auto mark = [name](Module& module) {
    module.header.name += "." + name;
    return true;
  };
  return {name, "", mark, need};
}

class NoCode : public Executable {
 public:
  explicit NoCode(std::unique_ptr<Module> module)
      : Executable(std::move(module), MemoryKind::kHost) {}
  int64_t ScratchBytes(int) const override { return 0; }

 private:
  absl::StatusOr<std::unique_ptr<Device>> NewDevice(const DeviceOptions&) const override {
    return Error("there is no code");
  }
  absl::Status Call(Device&, const CallFrame&, const RunContext&) const override {
    return absl::OkStatus();
  }
};

class MarkingCompiler : public Compiler {
 public:
  std::string_view name() const override { return "marking"; }
  const PassRegistry& passes() const override { return passes_; }

 private:
  void AddOptimizationPasses(Pipeline& pipeline, const CompileOptions&) const override {
    pipeline.Add("optimize");
  }
  void AddBackendPasses(Pipeline& pipeline, const CompileOptions&) const override {
    pipeline.Add("lower,tidy");
  }
  absl::StatusOr<std::unique_ptr<Executable>> GenerateExecutable(
      std::unique_ptr<Module> module, const CompileOptions&) const override {
    if (module->name().starts_with("bad")) return Error("bad module");
    return std::make_unique<NoCode>(std::move(module));
  }

  PassRegistry passes_ = {Marker("optimize", kOptional), Marker("lower", kRequired),
                          Marker("tidy", kOptional)};
};

TEST_CASE("each entry point runs its own pipelines") {
  const MarkingCompiler compiler;
  const auto compiled = [&](const CompileOptions& options) {
    return RequireOk(compiler.Compile(NewModule(), options))->module().name();
  };
  CHECK(RequireOk(compiler.RunHloPasses(NewModule()))->name() == "m.optimize");
  CHECK(RequireOk(compiler.RunBackend(NewModule()))->module().name() == "m.lower.tidy");
  CHECK(compiled({}) == "m.optimize.lower.tidy");
  CHECK(compiled({.optimize = false}) == "m.lower.tidy");
  CHECK(compiled({.pipeline = {.passes = "tidy"}}) == "m.tidy.lower.tidy");
  CHECK(compiled({.pipeline = {.disabled_passes = {"optimize", "tidy"}}}) == "m.lower");
  CHECK_FALSE(compiler.Compile(NewModule(), {.pipeline = {.disabled_passes = {"lower"}}}).ok());
  CHECK_FALSE(compiler.CompileAheadOfTime(NewModule(), {}).ok());
}

TEST_CASE("a group keeps its order, and a failure stays with its module") {
  Compiler::Group jobs;
  for (int i = 0; i < 20; ++i)
    jobs.push_back({NewModule(i == 7 ? "bad" : Format("m{}", i)), {.optimize = i % 2 == 0}});
  const auto results = MarkingCompiler().Compile(std::move(jobs));
  REQUIRE(results.size() == 20);
  for (int i = 0; i < 20; ++i) {
    REQUIRE(results[i].ok() == (i != 7));
    if (i == 7) continue;
    CHECK((*results[i])->module().name() ==
          Format("m{}{}.lower.tidy", i, i % 2 == 0 ? ".optimize" : ""));
  }
}

TEST_CASE("an executable checks its arguments") {
  const auto executable = RequireOk(MarkingCompiler().Compile(NewModule()));
  const auto complaint = [&](std::vector<Literal> arguments) {
    return MessageOf(executable->Run(std::move(arguments)).status());
  };
  CHECK(complaint({}) == "the number of arguments, 0, is not the number of parameters, 1");
  CHECK(complaint({LiteralOf("f64[] 1")}) ==
        "parameter 0 ('p') is f32[], but its argument is f64[]");
  CHECK(complaint({LiteralOf("f32[] 1")}) == "there is no code");
}

TEST_CASE("a fixpoint stops when it settles, or else after a bounded number of rounds") {
  int changes_left = 0;
  int runs = 0;
  const auto restless = [&](Module&) {
    ++runs;
    return changes_left-- > 0;
  };
  const PassRegistry registry = {{"restless", "", restless}};
  Pipeline pipeline(registry);
  pipeline.AddUntilStable({"restless"});
  for (const auto& [changes, expected_runs] : {std::pair(0, 1), {3, 4}, {1000, 25}}) {
    changes_left = changes;
    runs = 0;
    CHECK(RequireOk(pipeline.Run(*NewModule())) == (changes > 0));
    CHECK(runs == expected_runs);
  }
}

TEST_CASE("verifying after each pass names the pass that broke the module") {
  const auto vandal = [](Module& module) {
    module.entry()->root()->Set(attr::kParameterNumber(5));
    return true;
  };
  const PassRegistry registry = {{"vandal", "", vandal}};
  Pipeline pipeline(registry);
  pipeline.Add("vandal");
  RequireOk(pipeline.Run(*NewModule()));
  const absl::Status status =
      pipeline.Run(*NewModule(), {.pipeline = {.verify_each = true}}).status();
  CHECK(MessageOf(status).starts_with("the module is invalid after the pass 'vandal'"));
}

TEST_CASE("a module's name cannot lead a dump out of its directory") {
  const std::filesystem::path directory =
      std::filesystem::temp_directory_path() / Format("hlocc-dump-test-{}", getpid());
  const auto dumper = RequireOk(Dumper::Create({.directory = directory}));
  const std::unique_ptr<Module> module = NewModule();
  module->header.name = "/../up";
  dumper->HooksFor(*module, "").on_hlo(*module, {Stage::kBeforeOptimizations});
  RequireOk(dumper->status());
  CHECK(exists(directory / "module_0000._.._up.before_optimizations.txt"));
  remove_all(directory);
}

}  // namespace
}  // namespace hlocc
