#include "targets/codegen/link_output.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/Program.h>
#include <llvm/TargetParser/Host.h>

#include <cstdlib>

#include "lib/support/diagnostic.h"
#include "targets/codegen/elf_merge.h"
#include "targets/codegen/llvm_target.h"
#include "targets/codegen/tool_folder.h"

namespace hlocc {
namespace {

absl::StatusOr<std::string> MergeObjects(std::vector<NamedObject> objects,
                                         const llvm::Triple& triple) {
  if (objects.size() == 1) return std::move(objects[0].bytes);
  if (!triple.isOSBinFormatELF()) {
    return UnsupportedError(
        "several modules make one object only in ELF; for {} write a static library", triple.str());
  }
  std::vector<std::string_view> inputs;
  for (const NamedObject& object : objects) inputs.push_back(object.bytes);
  return MergeElfObjects(inputs);
}

absl::StatusOr<std::string> WriteArchive(std::vector<NamedObject> objects,
                                         const llvm::Triple& triple) {
  std::vector<llvm::NewArchiveMember> members;
  for (NamedObject& object : objects) {
    object.name += triple.isOSWindows() ? ".obj" : ".o";
    members.emplace_back(llvm::MemoryBufferRef(object.bytes, object.name));
  }
  std::string archive;
  llvm::raw_string_ostream stream(archive);
  if (llvm::Error error = llvm::writeArchiveToStream(
          stream, members, llvm::SymtabWritingMode::NormalSymtab,
          llvm::object::Archive::getDefaultKindForTriple(triple), /*Deterministic=*/true,
          /*Thin=*/false)) {
    return Error("cannot make the static library: {}", llvm::toString(std::move(error)));
  }
  return archive;
}

// The words of $CC, of which the first is looked up in PATH. No shell is involved.
absl::StatusOr<std::vector<std::string>> FindCCompiler(const llvm::Triple& triple) {
  const char* variable = std::getenv("CC");
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(variable != nullptr ? variable : "", words);
  if (words.empty()) {
    const llvm::Triple host(llvm::sys::getProcessTriple());
    if (triple.getArch() != host.getArch() || triple.getOS() != host.getOS()) {
      return UnsupportedError("to link a shared library for {}, set CC to a C compiler for it",
                              triple.str());
    }
    words.push_back("cc");
  }
  const llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(words[0]);
  if (!program) {
    return UnsupportedError(
        "a shared library is linked by the C compiler, but '{}' was not found; set CC",
        Printable(words[0]));
  }
  std::vector<std::string> command(words.begin(), words.end());
  command[0] = *program;
  return command;
}

absl::StatusOr<std::string> LinkShared(const std::vector<NamedObject>& objects,
                                       const llvm::Triple& triple,
                                       const std::vector<std::string>& libraries) {
  if (!triple.isOSBinFormatELF()) {
    return UnsupportedError(
        "hlocc links shared libraries only in ELF; for {} write an object and link that",
        triple.str());
  }
  if (IsFirmware(triple)) {
    return UnsupportedError("{} has no shared libraries; write an object or a static library",
                            triple.str());
  }
  HLOCC_ASSIGN_OR_RETURN(std::vector<std::string> command, FindCCompiler(triple));
  HLOCC_ASSIGN_OR_RETURN(const auto folder, ToolFolder::Create());
  command.insert(command.end(), {"-shared", "-Wl,-Bsymbolic", "-o", folder->PathOf("library.so")});
  for (const NamedObject& object : objects) {
    HLOCC_ASSIGN_OR_RETURN(command.emplace_back(), folder->Write(object.name + ".o", object.bytes));
  }
  for (const std::string& name : libraries) command.push_back("-l" + name);
  command.push_back("-lm");

  const std::vector<llvm::StringRef> arguments(command.begin(), command.end());
  if (llvm::sys::ExecuteAndWait(command[0], arguments) != 0) {
    return Error("{} could not link the shared library", Printable(command[0]));
  }
  absl::StatusOr<std::string> library = folder->Read("library.so");
  return library.ok() ? library : Error("{} wrote no shared library", Printable(command[0]));
}

}  // namespace

absl::StatusOr<std::string> LinkOutput(std::vector<NamedObject> objects, OutputKind output,
                                       const llvm::Triple& triple,
                                       const std::vector<std::string>& libraries) {
  switch (output) {
    case OutputKind::kObject:
      return MergeObjects(std::move(objects), triple);
    case OutputKind::kStaticLibrary:
      return WriteArchive(std::move(objects), triple);
    case OutputKind::kSharedLibrary:
      return LinkShared(objects, triple, libraries);
    default:
      return Error("several modules cannot go into one file of text");
  }
}

}  // namespace hlocc
