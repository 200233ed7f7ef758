// The syntax of --passes.
#include "lib/compiler/pipeline.h"
#include "tools/fuzzers/fuzzer.h"

void hlocc::Fuzz(std::string_view input) {
  const auto nothing = [](Module&) -> absl::StatusOr<bool> { return false; };
  static const PassRegistry registry = {
      {"dce", "", nothing},
      {"inline", "", nothing, kRequired},
      {"unroll", "", nothing, kOptional, {{"max-trips", 8, ""}, {"nested", 0, ""}}},
  };
  Pipeline pipeline(registry);
  if (!pipeline.Parse(input).ok()) return;
  Pipeline again(registry);
  CheckOk(again.Parse(pipeline.ToString()));
  HLOCC_CHECK(again.ToString() == pipeline.ToString());
}
