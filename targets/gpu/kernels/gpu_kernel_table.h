// Emits the device code of kernels. Kernels that are the same share theirs.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "lib/ir/module.h"
#include "targets/gpu/planning/gpu_device.h"

namespace llvm {
class Module;
}

namespace hlocc {

// One launch of a function, whose parameters are a pointer for each array and then the scalars.
struct Launch {
  // Any launcher can run these as they are, but hlocc's own executor knows more of some.
  enum Role : uint8_t {
    kOrdinary,
    kPersistent,  // Its blocks take work in turn, so one for each multiprocessor is enough.
    kRngStream,   // The launch of rng_kernel.h.
    kFirstSlice,  // Of a resident kernel of unknown length (resident_kernel.h),
    kLaterSlice,  // and the body of the loop that follows it.
  };

  std::string function;  // A PTX identifier.
  std::array<int64_t, 3> grid = {1, 1, 1};
  int64_t threads = 1;       // Of a block, which has one dimension.
  int64_t shared_bytes = 0;  // Dynamic shared memory.
  // Numbers that count the kernel's operands, then the leaves of its result, then the workspace.
  std::vector<int> arrays;
  std::vector<int32_t> scalars;
  Role role = kOrdinary;
};

// Asks for a kernel as functions that a resident kernel calls (resident_kernel.h). Each takes the
// number of its block as a last parameter.
struct Residence {
  std::vector<bool> is_shared;  // For each operand and result: whether it is in shared memory.
};

class GpuKernelTable {
 public:
  // `module` already has the NVPTX triple and data layout. Functions of libm are called by their C
  // names.
  GpuKernelTable(llvm::Module& module, const GpuDevice& device, FpMode fp)
      : module_(module), device_(device), fp_(fp) {}

  // What computes a kernel that has a plan, in order. Every array, and the workspace, is aligned to
  // kGpuVectorBytes.
  const std::vector<Launch>& LaunchesOf(const Instruction& kernel,
                                        const std::optional<Residence>& residence = std::nullopt);

  // An error for the first kernel so far that no GPU could launch. The module is then of no use.
  const absl::Status& status() const { return status_; }

  llvm::Module& module() const { return module_; }
  const GpuDevice& device() const { return device_; }

 private:
  llvm::Module& module_;
  GpuDevice device_;
  FpMode fp_;
  std::map<std::string, std::vector<Launch>> launches_;  // By fingerprint.
  absl::Status status_;
};

}  // namespace hlocc
