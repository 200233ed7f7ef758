// Reads XLA's binary protos: HloModuleProto, the HloProto around one, and the HloSnapshot around
// that.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "lib/ir/module.h"

namespace hlocc::proto {

struct Snapshot {
  std::unique_ptr<Module> module;
  std::vector<Literal> arguments;  // Only an HloSnapshot has them.
};

// They have no magic number, so this looks for the fields that each starts with.
bool IsHloProto(std::string_view contents);

// As ParseModule, it leaves shape rules to Verify.
absl::StatusOr<Snapshot> ReadHloProto(std::shared_ptr<const SourceFile> source);

}  // namespace hlocc::proto
