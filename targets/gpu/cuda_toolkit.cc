#include "targets/gpu/cuda_toolkit.h"

#include <llvm/ADT/StringExtras.h>

#include <cstdlib>
#include <filesystem>

#include "lib/support/diagnostic.h"
#include "lib/support/log.h"
#include "lib/support/remedy.h"
#include "targets/codegen/tool_folder.h"

namespace hlocc {
namespace {

namespace fs = std::filesystem;

// NVIDIA's installer, Arch, and Debian's two.
constexpr const char* kUsualFolders[] = {"/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda",
                                         "/usr/lib/nvidia-cuda-toolkit"};

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<fs::path> SearchedFolders() {
  std::vector<fs::path> folders;
  const std::string path = Variable("PATH");
  for (llvm::StringRef folder : llvm::split(path, ':')) {
    std::error_code error;
    const fs::path ptxas = fs::canonical(fs::path(folder.str()) / "ptxas", error);
    if (!folder.empty() && !error) folders.push_back(ptxas.parent_path().parent_path());
  }
  folders.insert(folders.end(), std::begin(kUsualFolders), std::end(kUsualFolders));
  return folders;
}

// Of what `ptxas -v` prints, a line for each kernel.
void LogResources(llvm::StringRef report) {
  llvm::StringRef function;
  llvm::StringRef spills;
  for (llvm::StringRef line : llvm::split(report, '\n')) {
    llvm::StringRef text = line.split(": ").second;
    if (text.consume_front("Function properties for ")) function = text;
    if (line.contains("spill stores")) spills = line.trim();
    if (text.consume_front("Used ")) {
      Log(Verbosity::kSteps, "{}: {}; {}", function.str(), text.str(), spills.str());
    }
  }
}

}  // namespace

absl::StatusOr<std::string> CudaToolkit::Find(
    std::string_view what, const std::vector<std::string>& relative_paths) const {
  const std::string chosen = cuda_path_.empty() ? Variable("CUDA_HOME") : cuda_path_;
  for (const fs::path& folder :
       chosen.empty() ? SearchedFolders() : std::vector<fs::path>{chosen}) {
    for (const std::string& relative : relative_paths) {
      std::error_code ignored;
      if (fs::is_regular_file(folder / relative, ignored)) return (folder / relative).string();
    }
  }
  if (chosen.empty()) {
    return WithRemedy(Remedy::kSetCudaPath,
                      UnsupportedError("the CUDA Toolkit's {} was not found through PATH or in {}; "
                                       "install the toolkit, or give "
                                       "its folder in CUDA_HOME",
                                       what, fmt::join(kUsualFolders, ", ")));
  }
  return WithRemedy(
      Remedy::kSetCudaPath,
      UnsupportedError("the CUDA Toolkit's {} was not found: {} is '{}', which has no {}", what,
                       cuda_path_.empty() ? "CUDA_HOME" : "its folder", Printable(chosen),
                       relative_paths[0]));
}

absl::StatusOr<std::string> CudaToolkit::FindLibdevice() const {
  return Find("libdevice", {"nvvm/libdevice/libdevice.10.bc", "libdevice/libdevice.10.bc"});
}

absl::StatusOr<std::string> CudaToolkit::FindProgram(std::string_view name) const {
  return Find(name, {Format("bin/{}", name)});
}

absl::StatusOr<std::string> CudaToolkit::Assemble(std::string_view ptx,
                                                  std::string_view architecture) const {
  HLOCC_ASSIGN_OR_RETURN(const std::string ptxas, FindProgram("ptxas"));
  const Activity activity(Format("assembling for {}", architecture));
  HLOCC_ASSIGN_OR_RETURN(const auto folder, ToolFolder::Create());
  HLOCC_ASSIGN_OR_RETURN(const std::string input, folder->Write("module.ptx", ptx));
  // A cubin records these options, but not the files' names.
  HLOCC_ASSIGN_OR_RETURN(const std::string report,
                         folder->Run({ptxas, "-v", Format("-arch={}", architecture), input, "-o",
                                      folder->PathOf("module.cubin")}));
  LogResources(report);
  return folder->Read("module.cubin");
}

absl::StatusOr<std::string> CudaToolkit::Bundle(std::string_view ptx, std::string_view cubin,
                                                std::string_view architecture) const {
  const std::string_view sm = architecture.substr(architecture.find('_') + 1);
  HLOCC_ASSIGN_OR_RETURN(const std::string fatbinary, FindProgram("fatbinary"));
  HLOCC_ASSIGN_OR_RETURN(const auto folder, ToolFolder::Create());
  HLOCC_ASSIGN_OR_RETURN(const std::string ptx_file, folder->Write("module.ptx", ptx));
  HLOCC_ASSIGN_OR_RETURN(const std::string cubin_file, folder->Write("module.cubin", cubin));
  HLOCC_RETURN_IF_ERROR(folder
                            ->Run({fatbinary, "--64", "--create=" + folder->PathOf("module.fatbin"),
                                   Format("--image3=kind=elf,sm={},file={}", sm, cubin_file),
                                   Format("--image3=kind=ptx,sm={},file={}", sm, ptx_file)})
                            .status());
  return folder->Read("module.fatbin");
}

}  // namespace hlocc
