#include "lib/debug/crash_report.h"

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "lib/debug/isolation.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

TEST_CASE("a crash in a pass names it, and saves the input with the command") {
  std::string folder = std::filesystem::temp_directory_path() / "hlocc-test-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  const std::string text = "e { a = f32[] parameter(0) }";
  const auto crash = [&] {
    setenv("TMPDIR", folder.c_str(), 1);
    std::signal(SIGILL, SIG_DFL);  // The test framework has a handler of its own.
    ReportCrashes({"hlocc", "opt", "-", "it's"});
    KeepForReproducer("-", SourceFile::FromText("<stdin>", text));
    const PassRegistry passes = {
        {"vandal", "", [](Module&) -> absl::StatusOr<bool> { return std::raise(SIGILL) == 0; }}};
    Pipeline pipeline(passes);
    pipeline.Add("vandal");
    pipeline.Run(*ParseAndVerify(text)).IgnoreError();
    return Outcome{};
  };
  const Outcome outcome = Isolate(crash, 600);
  CHECK(outcome.kind == Outcome::kCrashed);
  CHECK(outcome.message == "hlocc: internal error: illegal instruction, in: pass vandal");

  const std::filesystem::path saved = *std::filesystem::directory_iterator(folder);
  CHECK(RequireOk(SourceFile::Load(saved / "input0.hlo"))->text() == text);
  CHECK(RequireOk(SourceFile::Load(saved / "reproduce.sh"))
            ->text()
            .ends_with("exec 'hlocc' 'opt' \"$here\"/input0.hlo 'it'\\''s'\n"));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace hlocc
