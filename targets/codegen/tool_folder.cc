#include "targets/codegen/tool_folder.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

#include "lib/support/diagnostic.h"

namespace hlocc {

absl::StatusOr<std::unique_ptr<ToolFolder>> ToolFolder::Create() {
  HLOCC_ASSIGN_OR_RETURN(auto folder, TemporaryFolder::Create());
  return std::unique_ptr<ToolFolder>(new ToolFolder(std::move(folder)));
}

absl::StatusOr<std::string> ToolFolder::Write(std::string_view name, std::string_view bytes) const {
  const std::string path = PathOf(name);
  std::error_code error;
  llvm::raw_fd_ostream file(path, error);
  if (!error) {
    file << bytes;
    file.close();
    error = file.error();
    file.clear_error();
  }
  if (error) return Error("cannot write {}: {}", path, error.message());
  return path;
}

absl::StatusOr<std::string> ToolFolder::Read(std::string_view name) const {
  const auto bytes = llvm::MemoryBuffer::getFile(PathOf(name));
  if (!bytes) return Error("cannot read {}: {}", PathOf(name), bytes.getError().message());
  return (*bytes)->getBuffer().str();
}

absl::StatusOr<std::string> ToolFolder::Run(const std::vector<std::string>& command) const {
  constexpr std::string_view kOutput = "printed.txt";
  const std::string output = PathOf(kOutput);
  const std::vector<llvm::StringRef> arguments(command.begin(), command.end());
  std::string failure;
  const int status = llvm::sys::ExecuteAndWait(command[0], arguments, std::nullopt,
                                               {llvm::StringRef(), output, output},
                                               /*SecondsToWait=*/0, /*MemoryLimit=*/0, &failure);
  const std::string printed = Read(kOutput).value_or("");
  if (status == 0) return printed;
  return Error("{} failed:\n{}", Printable(command[0]),
               Printable(llvm::StringRef(printed + failure).rtrim()));
}

}  // namespace hlocc
