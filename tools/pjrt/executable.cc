// Making executables, and all that can be asked of one.
#include <protozero/pbf_writer.hpp>

#include "lib/analysis/cost.h"
#include "lib/proto/message.h"
#include "lib/text/xla_text.h"
#include "tools/pjrt/program.h"
#include "tools/pjrt/python.h"

namespace hlocc::pjrt {
namespace {

struct Code : Arguments {
  char* bytes;
  size_t size;
  Text format;
};

// XLA's HloModuleProtoWithConfig. JAX prints that itself, and there is no way to give it text.
std::string ProtoOf(const Module& module) {
  enum Field : uint8_t { kModule = 1, kConfig };
  enum ModuleField : uint8_t { kProgramShape = 4 };
  enum ConfigField : uint8_t { kEntryLayout = 1, kReplicas = 4, kPartitions };
  const SourceFile proto("module", ValueOrRefuse(ProtoOfText(PrintForXla(module))));
  std::string bytes;
  protozero::pbf_writer both(bytes);
  both.add_bytes(kModule, proto.text().data(), proto.text().size());
  {
    protozero::pbf_writer config(both, kConfig);
    config.add_bytes(kEntryLayout, proto::Message(proto, proto.text()).String(kProgramShape));
    config.add_int64(kReplicas, module.header.replica_count);
    config.add_int64(kPartitions, module.header.num_partitions);
  }
  return bytes;
}

// The caller asks for the size first.
void GiveOptimizedProgram(Handle& handle, Code& code) {
  std::unique_lock lock(handle.mutex);
  if (handle.proto.empty()) {
    lock.unlock();  // Python may take a lock of its own.
    std::string proto = ProtoOf(handle.program->executable().module());
    lock.lock();
    handle.proto = std::move(proto);
  }
  code.format = std::string_view("hlo_with_config");
  if (code.bytes == nullptr) return void(code.size = handle.proto.size());
  if (code.size < handle.proto.size())
    Refuse(Error("the program does not fit in {} bytes", code.size));
  std::ranges::copy(handle.proto, code.bytes);
}

// For one device.
struct MemoryUse : On<Handle> {
  struct Sizes {
    int64_t code, arguments, results, aliased, scratch;
  };
  Sizes device, host;
  int64_t peak;
  int64_t total;
};

void Measure(MemoryUse& use) {
  const Program& program = *use.self->program;
  const Executable& executable = program.executable();
  use.device = {.code = program.image_bytes(),
                .scratch = executable.ScratchBytes(program.host().threads())};
  use.host = {};
  for (const Ports::One& argument : program.arguments().all) {
    use.device.arguments += argument.block.byte_size();
    if (argument.array >= 0 && executable.arrays().donated_to[argument.array] >= 0)
      use.device.aliased += argument.block.byte_size();
  }
  for (const Ports::One& result : program.results().all)
    use.device.results += result.block.byte_size();
  const int64_t all =
      use.device.arguments + use.device.results - use.device.aliased + use.device.scratch;
  if (use.Has(use.peak)) use.peak = all;
  if (use.Has(use.total)) use.total = all;
}

void DefineCreation(Table& table) {
  struct Compilation : On<Client> {
    const Code* code;
    Text options;
    Handle* handle;
  };
  table.Define(Client_Compile, [](Compilation& compilation) {
    const Code& code = *compilation.code;
    if (code.format.view() != "mlir")
      Refuse(UnsupportedError("hlocc's plug-in compiles only StableHLO"));
    compilation.handle = new Handle{ValueOrRefuse(
        Program::Compile(*compilation.self, {code.bytes, code.size}, compilation.options.view()))};
  });

  struct Loading : On<Client> {
    Text saved;
    Handle* handle;
    Text options;
  };
  table.Define(Executable_DeserializeAndLoad, [](Loading& loading) {
    loading.handle = new Handle{
        ValueOrRefuse(Program::Load(*loading.self, std::string(loading.saved.view()),
                                    loading.Has(loading.options) ? loading.options.view() : ""))};
  });
  table.Define(Executable_Serialize, [](Query<Handle, Lent>& query) {
    query.value = Lend(query.self->program->saved());
  });
  table.Define(LoadedExecutable_GetExecutable, [](Query<Handle, Handle*>& query) {
    query.value = new Handle{query.self->program};
  });
  for (const EntryPoint name : {Executable_Destroy, LoadedExecutable_Destroy})
    table.Define(name, [](On<Handle>& handle) { delete handle.self; });
  table.Define(LoadedExecutable_Delete, [](On<Handle>& handle) { handle.self->is_deleted = true; });
  table.Define(LoadedExecutable_IsDeleted,
               [](Query<Handle, bool>& query) { query.value = query.self->is_deleted; });
}

void DefineDevices(Table& table) {
  using Count = Query<Handle, size_t>;
  table.Define(Executable_NumReplicas,
               [](Count& query) { query.value = query.self->program->request().replicas; });
  table.Define(Executable_NumPartitions,
               [](Count& query) { query.value = query.self->program->request().partitions; });
  table.Define(LoadedExecutable_AddressableDevices, [](Query<Handle, List<Device*>>& query) {
    query.value = query.self->program->devices();
  });
  table.Define(LoadedExecutable_GetDeviceAssignment, [](Query<Handle, Lent>& query) {
    query.value = Lend(WriteDeviceAssignment(query.self->program->request()));
  });
  table.Define(LoadedExecutable_AddressableDeviceLogicalIds,
               [](Query<Handle, List<std::array<int, 2>>>& query) {
                 Handle& handle = *query.self;
                 const std::lock_guard lock(handle.mutex);
                 const auto partitions = static_cast<int>(handle.program->request().partitions);
                 for (auto i = static_cast<int>(handle.logical_ids.size());
                      i < std::ssize(handle.program->devices()); ++i)
                   handle.logical_ids.push_back({i / partitions, i % partitions});
                 query.value = handle.logical_ids;
               });
}

void DefinePorts(Table& table) {
  table.Define(Executable_NumOutputs, [](Query<Handle, size_t>& query) {
    query.value = query.self->program->results().all.size();
  });
  table.Define(Executable_OutputElementTypes, [](Query<Handle, List<int32_t>>& query) {
    query.value = query.self->program->results().types;
  });
  struct Dimensions : Query<Handle, size_t> {
    const int64_t* sizes;
    const size_t* ranks;
  };
  table.Define(Executable_OutputDimensions, [](Dimensions& query) {
    const Ports& results = query.self->program->results();
    query.value = results.all.size();
    query.sizes = results.sizes.data();
    query.ranks = results.ranks.data();
  });
  using Strings = Query<Handle, Texts>;
  table.Define(Executable_ParameterMemoryKinds, [](Strings& query) {
    query.value = query.self->program->arguments().memory_kinds.texts();
  });
  table.Define(Executable_OutputMemoryKinds, [](Strings& query) {
    query.value = query.self->program->results().memory_kinds.texts();
  });
  table.Extend(
      Extension::kShardings, Wrap([](Strings& query) {
        query.value = query.self->program->arguments().shardings.texts();
      }),
      Wrap([](Strings& query) { query.value = query.self->program->results().shardings.texts(); }));
}

}  // namespace

void DefineExecutables(Table& table) {
  DefineCreation(table);
  DefineDevices(table);
  DefinePorts(table);
  table.Define(Executable_Name, [](Query<Handle, Text>& query) {
    query.value = query.self->program->executable().module().name();
  });
  for (const EntryPoint name : {Executable_Fingerprint, LoadedExecutable_Fingerprint})
    table.Define(
        name, [](Query<Handle, Text>& query) { query.value = query.self->program->fingerprint(); });
  table.Define(Executable_GetCompileOptions, [](Query<Handle, Lent>& query) {
    query.value = Lend(query.self->program->options());
  });
  table.Define(Executable_SizeOfGeneratedCodeInBytes, [](Query<Handle, int64_t>& query) {
    query.value = query.self->program->image_bytes();
  });
  table.Define(Executable_OptimizedProgram, [](Query<Handle, Code*>& query) {
    WithLargeStack([&] { GiveOptimizedProgram(*query.self, *query.value); });
  });
  table.Define(Executable_GetCompiledMemoryStats, [](MemoryUse& use) { Measure(use); });
  table.Define(Executable_GetCostAnalysis, [](Query<Handle, CountedList<NamedValue>>& query) {
    Handle& handle = *query.self;
    const std::lock_guard lock(handle.mutex);
    if (handle.costs.empty()) {
      Cost cost;
      WithLargeStack([&] { cost = CostOf(*handle.program->executable().module().entry()); });
      handle.costs = {Named("flops", static_cast<float>(cost.flops)),
                      Named("transcendentals", static_cast<float>(cost.transcendentals)),
                      Named("bytes accessed", static_cast<float>(cost.bytes()))};
    }
    query.value = handle.costs;
  });
}

}  // namespace hlocc::pjrt
