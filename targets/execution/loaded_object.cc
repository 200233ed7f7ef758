// The JIT is this loader and nothing more: `run` and `bench` execute the same object, through the
// same C function, that `compile` would write.
#include "targets/execution/loaded_object.h"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Object/ObjectFile.h>

#include <map>

namespace hlocc {
namespace {

class Image : public LoadedObject, private llvm::SectionMemoryManager {
 public:
  // One reservation keeps all sections within reach of 32-bit offsets.
  Image() : SectionMemoryManager(nullptr, /*ReserveAlloc=*/true), linker_(*this, *this) {}
  ~Image() override { linker_.deregisterEHFrames(); }

  absl::Status Link(std::string_view bytes, Resolver resolve) {
    const auto object = llvm::cantFail(
        llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(bytes, "program")));
    // The linker would abort on a symbol that it cannot find.
    for (const llvm::object::SymbolRef& symbol : object->symbols()) {
      const std::string name = llvm::cantFail(symbol.getName()).str();
      if (name.empty() || !(llvm::cantFail(symbol.getFlags()) & symbol.SF_Undefined)) continue;
      HLOCC_ASSIGN_OR_RETURN(imports_[name], resolve(name));
    }
    for (const llvm::object::SectionRef& section : object->sections()) {
      relocations_ += std::distance(section.relocation_begin(), section.relocation_end());
    }
    linker_.loadObject(*object);
    if (!linker_.hasError()) linker_.resolveRelocations();
    std::string error = linker_.getErrorString().str();
    if (linker_.hasError()) return InternalError("cannot link the compiled code: {}", error);
    if (finalizeMemory(&error)) return LimitError("cannot load the compiled code: {}", error);
    linker_.registerEHFrames();
    return absl::OkStatus();
  }

  void* Find(std::string_view symbol) const override {
    return linker_.getSymbolLocalAddress(symbol);
  }

 private:
  // On x86-64 a call to an import goes through a table of addresses, which the linker leaves out of
  // these sizes. Mapped apart, the table may be out of the code's reach, and nothing checks that.
  void reserveAllocationSpace(uintptr_t code_size, llvm::Align code_align, uintptr_t constant_size,
                              llvm::Align constant_align, uintptr_t data_size,
                              llvm::Align data_align) override {
    SectionMemoryManager::reserveAllocationSpace(
        code_size, code_align, constant_size, constant_align,
        data_size + (relocations_ + kPaddingEntries) * sizeof(void*), data_align);
  }

  uint64_t getSymbolAddress(const std::string& name) override {
    return reinterpret_cast<uint64_t>(imports_.at(name));
  }

  static constexpr size_t kPaddingEntries = 8;  // For aligning the table.

  size_t relocations_ = 0;  // Each needs at most one entry of the table.
  std::map<std::string, void*> imports_;
  llvm::RuntimeDyld linker_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoadedObject>> LoadedObject::Load(std::string_view object,
                                                                 Resolver resolve) {
  auto image = std::make_unique<Image>();
  HLOCC_RETURN_IF_ERROR(image->Link(object, resolve));
  return image;
}

}  // namespace hlocc
