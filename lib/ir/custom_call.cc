#include "lib/ir/custom_call.h"

#include <string_view>

namespace hlocc {
namespace {

using K = CustomCallKind;

// A name that ends in `*` is a prefix.
constexpr std::pair<std::string_view, CustomCallKind> kTargets[] = {
    {"Sharding", K::kMarker},
    {"SPMDFullToShardShape", K::kMarker},
    {"SPMDShardToFullShape", K::kMarker},
    {"xla.sdy.*", K::kMarker},
    {"annotate_device_placement", K::kMarker},
    {"MoveToHost", K::kMarker},
    {"MoveToDevice", K::kMarker},
    {"PinToDevice", K::kMarker},
    {"LayoutConstraint", K::kMarker},
    {"SetBound", K::kMarker},
    {"AllocateBuffer", K::kUninitialized},
    {"TopK", K::kTopK},
    {"cpu_lgamma_ffi", K::kLogGamma},
    {"cu_lgamma_ffi", K::kLogGamma},
    {"cpu_digamma_ffi", K::kDigamma},
    {"cu_digamma_ffi", K::kDigamma},
    {"lapack_*", K::kLapack},
    {"blas_*", K::kLapack},
    {"cusolver_*", K::kLapack},
    {"cu_lu_pivots_to_permutation", K::kLapack},
    {"hlocc.collectives.*", K::kCollective},
    {kRngStreamTarget, K::kRngStream},
    {"PadToStatic", K::kPadToStatic},
    {"SliceToDynamic", K::kSliceToDynamic},
    {"xla_python_*", K::kPythonCallback},
    {"xla_ffi_python_*", K::kPythonCallback},
    {"xla_ffi_partitioned_python_*", K::kPythonCallback},
    {"xla_buffer_python_*", K::kPythonCallback},
    {"CustomSPMDPartitioning", K::kPythonCallback},
    {"tpu_custom_call", K::kDeviceKernel},
    {"mosaic_gpu*", K::kDeviceKernel},
    {"triton_kernel_call*", K::kDeviceKernel},
    {"__gpu$*", K::kDeviceKernel},
    {"__cublas$*", K::kDeviceKernel},
    {"__cudnn$*", K::kDeviceKernel},
    {"__onednn$*", K::kDeviceKernel},
};

}  // namespace

CustomCallKind ClassifyCustomCall(const Instruction& call) {
  const std::string_view target = call.Get(attr::kCustomCallTarget);
  for (const auto& [name, kind] : kTargets) {
    if (name.ends_with('*') ? target.starts_with(name.substr(0, name.size() - 1))
                            : target == name) {
      return kind;
    }
  }
  return K::kUser;
}

}  // namespace hlocc
