// What would get the user past an error. How that is asked for depends on the program around the
// library, so a message names no flag: the error carries a remedy, and the program words it.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/support/status.h"

namespace hlocc {

enum class Remedy : uint8_t {
  kFillElidedConstants,
  kListPasses,
  kSetDeviceCount,
  kUseMpi,
  kCastInputs,
  kCastSavedNumbers,  // After the data has been saved again, as the message says.
  kGiveAsData,
  kSplitAtMarkers,
  kSplitAtBlocks,
  kDefineCustomCall,
  kSimulateGpu,
  kSetCudaPath,
  kEmitPtx,
  kTargetCpu,
  kChooseEntry,
  kGiveDimensions,
  kExportSymbolicSizes,  // In a format that has them, which HLO is not.
  kWriteWeightsFile,
};

absl::Status WithRemedy(Remedy remedy, absl::Status status);
std::optional<Remedy> RemedyOf(const absl::Status& status);

}  // namespace hlocc
