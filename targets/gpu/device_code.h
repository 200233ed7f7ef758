// The steps from the kernels' IR to PTX.
#pragma once

#include <string>

#include "lib/compiler/options.h"
#include "targets/codegen/llvm_target.h"
#include "targets/gpu/cuda_toolkit.h"

namespace hlocc {

// NVPTX, with the oldest PTX ISA that has the architecture and what the kernels use. Drivers refuse
// a newer one than they know.
LlvmTarget DeviceTarget(int sm, const llvm::Module* ir = nullptr);

// Defines the functions of libm that `ir` calls. Needs the toolkit only if libdevice has one.
absl::Status LinkDeviceMath(llvm::Module& ir, int sm, const CudaToolkit& toolkit);

// Makes negation and absolute value change only the sign bit of a NaN. For scalar code.
void KeepSignsOfNans(llvm::Function& function);

// Converts short fields of words to floats without extracting them. For scalar code.
void ConvertFieldsInPlace(llvm::Function& function);

void OptimizeKernels(llvm::Module& ir, llvm::TargetMachine& machine, FpMode fp);

}  // namespace hlocc
