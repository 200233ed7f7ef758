// CUTLASS's GEMMs for Hopper. Each is a kernel NAME, and a host function NAME_plan that makes its
// parameter and the shape of its launch. cutlass_cases.py lists their types and layouts again.
#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL 1
#include <cstring>

#include "cutlass/cutlass.h"
// These need that first.
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"

namespace epilogue = cutlass::epilogue;
namespace gemm = cutlass::gemm;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;

// D = A * B + C, where C and D are f32 by rows.
template <typename T, typename LayoutA, typename LayoutB, int kM, typename Schedule,
          typename EpilogueSchedule>
struct Gemm {
  static constexpr int kVector = 16 / sizeof(T);
  using Tile = cute::Shape<cute::Int<kM>, cute::_128, cute::Int<8 * kVector>>;
  using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
      epilogue::collective::EpilogueTileAuto, float, float, float, Rows, 4, float, Rows, 4,
      EpilogueSchedule>::CollectiveOp;
  using Loop = typename gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, T, LayoutA, kVector, T, LayoutB, kVector,
      float, Tile, Cluster, gemm::collective::StageCountAutoCarveout<96 << 10>,
      Schedule>::CollectiveOp;
  using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Loop, Epilogue>;
};

template <typename Stride>
Stride Dense(int rows, int columns) {
  Stride stride = {};
  if constexpr (cute::is_static_v<cute::tuple_element_t<0, Stride>>) {
    cute::get<1>(stride) = rows;
  } else {
    cute::get<0>(stride) = columns;
  }
  return stride;
}

// `launch` takes the grid, the threads and the shared bytes. Returns the size of the parameter.
template <typename Kernel>
int Plan(void* const* arrays, int m, int n, int k, void* parameter, int* launch) {
  typename Kernel::Arguments arguments = {
      gemm::GemmUniversalMode::kGemm,
      {m, n, k},
      {static_cast<typename Kernel::ElementA*>(arrays[0]), Dense<typename Kernel::StrideA>(m, k),
       static_cast<typename Kernel::ElementB*>(arrays[1]), Dense<typename Kernel::StrideB>(n, k)},
      {{1, 1},
       static_cast<float*>(arrays[2]), Dense<typename Kernel::StrideC>(m, n),
       static_cast<float*>(arrays[3]), Dense<typename Kernel::StrideD>(m, n)}};
  arguments.hw_info.sm_count = 2;  // So that a persistent block has several tiles.
  const typename Kernel::Params params = Kernel::to_underlying_arguments(arguments, nullptr);
  std::memcpy(parameter, &params, sizeof params);
  const dim3 grid = Kernel::get_grid_shape(params);
  const int shape[] = {int(grid.x), int(grid.y), int(grid.z), int(Kernel::get_block_shape().x),
                       Kernel::SharedStorageSize};
  std::memcpy(launch, shape, sizeof shape);
  return sizeof params;
}

#define GEMM(name, ...)                                                                     \
  using name##_kernel = Gemm<__VA_ARGS__>::Kernel;                                          \
  extern "C" __global__ __launch_bounds__(name##_kernel::MaxThreadsPerBlock, 1) void name(  \
      const __grid_constant__ name##_kernel::Params params) {                               \
    extern __shared__ char shared[];                                                        \
    name##_kernel()(params, shared);                                                        \
  }                                                                                         \
  extern "C" int name##_plan(void* const* arrays, int m, int n, int k, void* parameter,     \
                             int* launch) {                                                 \
    return Plan<name##_kernel>(arrays, m, n, k, parameter, launch);                         \
  }

GEMM(tma_cooperative, cutlass::half_t, Rows, Columns, 128,
     gemm::KernelTmaWarpSpecializedCooperative, epilogue::TmaWarpSpecializedCooperative)
GEMM(tma_pingpong, cutlass::bfloat16_t, Columns, Rows, 64, gemm::KernelTmaWarpSpecializedPingpong,
     epilogue::TmaWarpSpecialized)
GEMM(tma_registers, cutlass::tfloat32_t, Columns, Columns, 128,
     gemm::KernelTmaWarpSpecializedCooperative, epilogue::TmaWarpSpecializedCooperative)
GEMM(cp_async, cutlass::half_t, Rows, Rows, 128, gemm::KernelCpAsyncWarpSpecializedCooperative,
     epilogue::NoSmemWarpSpecialized)
