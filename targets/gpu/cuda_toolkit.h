// The CUDA Toolkit, which is optional and is found when it is first needed: libdevice for a few
// math functions, and the programs that turn PTX into machine code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/support/status.h"

namespace hlocc {

class CudaToolkit {
 public:
  // Only `cuda_path` is looked in, if it is not empty; otherwise only $CUDA_HOME, if that is set;
  // otherwise the toolkits of the folders on $PATH, and then the usual places.
  explicit CudaToolkit(std::string cuda_path) : cuda_path_(std::move(cuda_path)) {}

  // The errors say what is missing and where it was looked for.
  absl::StatusOr<std::string> FindLibdevice() const;
  absl::StatusOr<std::string> FindProgram(std::string_view name) const;

  // A cubin, through ptxas. Logs each kernel's registers and spills.
  absl::StatusOr<std::string> Assemble(std::string_view ptx, std::string_view architecture) const;
  // A fatbin with both, through fatbinary.
  absl::StatusOr<std::string> Bundle(std::string_view ptx, std::string_view cubin,
                                     std::string_view architecture) const;

 private:
  absl::StatusOr<std::string> Find(std::string_view what,
                                   const std::vector<std::string>& relative_paths) const;

  std::string cuda_path_;
};

}  // namespace hlocc
