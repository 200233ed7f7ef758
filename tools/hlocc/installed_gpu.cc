#include "tools/hlocc/installed_gpu.h"

#include "lib/debug/isolation.h"
#include "targets/gpu/gpu_compiler.h"

namespace hlocc {

absl::StatusOr<std::string> AskChildForGpuArchitecture() {
  constexpr double kSeconds = 60;
  const auto ask = [] {
    const absl::StatusOr<std::string> name = InstalledGpuArchitecture();
    return name.ok() ? Outcome{Outcome::kPassed, *name}
                     : Outcome{Outcome::kRefused, MessageOf(name.status())};
  };
  const Outcome answer = Isolate(ask, kSeconds);
  if (answer.kind != Outcome::kPassed) return Error("{}", answer.message);
  return answer.message;
}

}  // namespace hlocc
