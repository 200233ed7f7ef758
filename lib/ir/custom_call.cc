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
    {"dce_sink", K::kMarker},
    {"InspectSharding", K::kMarker},
    {"AllocateBuffer", K::kUninitialized},
    {"TopK", K::kTopK},
    {kLogGammaTarget, K::kLogGamma},
    {"cu_lgamma_ffi", K::kLogGamma},
    {kDigammaTarget, K::kDigamma},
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
    {kFailureTarget, K::kFailure},
    {"tpu_custom_call", K::kDeviceKernel},
    {"mosaic_gpu*", K::kDeviceKernel},
    {"triton_kernel_call*", K::kDeviceKernel},
    {"__gpu$*", K::kDeviceKernel},
    {"__cublas$*", K::kDeviceKernel},
    {"__cudnn$*", K::kDeviceKernel},
    {"__onednn$*", K::kDeviceKernel},
    {"cpu_csr_sparse_dense_ffi", K::kJaxKernel},
    {"tridiagonal_solve_perturbed_ffi", K::kJaxKernel},
    {"cu_threefry2x32*", K::kJaxKernel},
    {"cu_cholesky_update*", K::kJaxKernel},
    {"cusparse_*", K::kJaxKernel},
    {"hip_threefry2x32*", K::kJaxKernel},
    {"hip_lu_pivots_to_permutation", K::kJaxKernel},
    {"hipsolver_*", K::kJaxKernel},
    {"hipsparse_*", K::kJaxKernel},
    {"ducc_fft", K::kJaxKernel},
    {"dynamic_ducc_fft", K::kJaxKernel},
    {"Eigh", K::kJaxKernel},
    {"LuDecomposition", K::kJaxKernel},
    {"Qr", K::kJaxKernel},
    {"ProductOfElementaryHouseholderReflectors", K::kJaxKernel},
    {"PartialReduce", K::kJaxKernel},
    {"CustomSPMDPartitioning", K::kJaxKernel},
};

}  // namespace

CustomCallKind ClassifyCustomCall(std::string_view target) {
  for (const auto& [name, kind] : kTargets) {
    if (name.ends_with('*') ? target.starts_with(name.substr(0, name.size() - 1))
                            : target == name) {
      return kind;
    }
  }
  return K::kUser;
}

std::string NoPythonMessage(std::string_view source_line) {
  return Format("the program reached a Python callback{}{}", source_line.empty() ? "" : " at ",
                source_line);
}

}  // namespace hlocc
