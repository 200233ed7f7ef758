// The host's side of an object for a GPU: the C interface, a private copy of the executor, and the
// program that it runs, as data.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "targets/codegen/elf_merge.h"
#include "targets/gpu/gpu_executable.h"
#include "targets/gpu/host_calls.h"
#include "targets/gpu/plan_tables.h"

namespace llvm {
class Constant;
}

namespace hlocc {

class GpuObject {
 public:
  // `program` must outlive the result.
  static absl::StatusOr<std::unique_ptr<GpuObject>> Build(const GpuProgram& program, HostIr host);

  llvm::Module& ir() const { return *host_.ir; }
  const LlvmTarget& target() const { return host_.target; }
  std::span<const DataBlock> data() const { return data_; }
  const CInterface& interface() const { return interface_; }

 private:
  GpuObject(const GpuProgram& program, HostIr host);

  llvm::Constant* DeclareData(const char* name, std::span<const std::byte> bytes);
  llvm::Constant* EmitHostCallTable();
  llvm::Constant* EmitProgram();
  void EmitFunctions();

  const GpuProgram& program_;
  PlanTables tables_;
  HostIr host_;
  CInterface interface_;
  std::vector<DataBlock> data_;
};

}  // namespace hlocc
