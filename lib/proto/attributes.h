// The attributes in an HloInstructionProto.
#pragma once

#include <memory>
#include <span>

#include "lib/ir/module.h"
#include "lib/proto/message.h"

namespace hlocc::proto {

// Gives `inst` those that the op table lists for it, and the common ones. `callees` are the proto's
// called computations, in its order, and `payloads` the module's.
void ReadAttributes(const std::shared_ptr<const SourceFile>& source, const Message& message,
                    std::span<const std::string_view> payloads,
                    std::span<Computation* const> callees, Instruction& inst);

}  // namespace hlocc::proto
