#include "tools/hlocc/exit.h"

#include <cstdlib>
#include <exception>
#include <new>

#include "lib/support/log.h"
#include "lib/support/remedy.h"
#include "lib/text/provenance.h"

namespace hlocc {
namespace {

std::terminate_handler previous_terminate_handler = nullptr;

[[noreturn]] void ExitOutOfMemory() {
  PrintTo(stderr, "hlocc: error: out of memory\n");
  std::_Exit(kBadInput);
}

// Each continues the library's message.
std::string_view HintFor(Remedy remedy) {
  switch (remedy) {
    case Remedy::kFillElidedConstants:
      return "\nTo time the module with made-up values, pass --fill-elided-constants.";
    case Remedy::kListPasses:
      return "; --list-passes shows them all";
    case Remedy::kSetDeviceCount:
      return "; see --replicas and --partitions";
    case Remedy::kUseMpi:
      return "; use --collectives=mpi";
    case Remedy::kCastInputs:
      return "; --cast-inputs converts it";
    case Remedy::kCastSavedNumbers:
      return ", and pass --cast-inputs.";
    case Remedy::kGiveAsData:
      return "Data is given with --input.";
    case Remedy::kSplitAtMarkers:
      return "; to read several from one file, separate them with '// -----' and pass "
             "--split-input-file";
    case Remedy::kSplitAtBlocks:
      return ", or pass --split-input-file to read each as a module";
    case Remedy::kDefineCustomCall:
      return "; give a library that does with --load";
    case Remedy::kSimulateGpu:
      return "\nWithout a GPU, --target=gpu-sim runs the same code on a simulator.";
    case Remedy::kSetCudaPath:
      return "; see --cuda-path";
    case Remedy::kEmitPtx:
      return "; use --emit=ptx";
    case Remedy::kTargetCpu:
      return "; use --target=cpu";
    case Remedy::kChooseEntry:
      return "; choose one with --entry";
    case Remedy::kGiveDimensions:
      return "; give it with --dim NAME=SIZE";
    case Remedy::kExportSymbolicSizes:
      return "\nHLO has no symbolic sizes. From jax.export, save exported.serialize() or "
             "exported.mlir_module() instead, and choose sizes for that file with --dim NAME=SIZE. "
             "Or export with concrete shapes.";
    case Remedy::kWriteWeightsFile:
      return ", or use --weights-file";
  }
  return "";
}

}  // namespace

absl::Status WithHint(const absl::Status& status) {
  const std::optional<Remedy> remedy = RemedyOf(status);
  if (!remedy) return status;
  return Locate({status.code(), Format("{}{}", MessageOf(status), HintFor(*remedy))},
                LocationOf(status));
}

void Report(const absl::Status& status, const SourceFile* source, Severity severity) {
  PrintTo(stderr, ExplainError(WithHint(status), source, ShouldUseColor(stderr), severity));
}

void Exit(ExitStatus status) {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    if (status != kBadInput) Report(Error("cannot write to standard output"));
    status = kBadInput;
  }
  std::fflush(nullptr);  // What loaded libraries have written.
  std::_Exit(status);
}

void ExitWithUsageError(std::string_view message) {
  Report(Error("{}", message));
  Exit(kBadUsage);
}

void ReportFailedAllocations() {
  previous_terminate_handler = std::set_terminate([] {
    try {
      if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
      ExitOutOfMemory();
    } catch (...) {
      // Any other exception is a bug, which the standard handler describes.
      previous_terminate_handler();
    }
    previous_terminate_handler();
  });
}

}  // namespace hlocc
