#include "tools/pjrt/client.h"

#include <absl/strings/numbers.h>

#include "lib/support/diagnostic.h"
#include "targets/registry.h"
#include "tools/pjrt/table.h"

namespace hlocc::pjrt {

struct Memory::Methods {
  Arguments start;
  size_t instance_size;
  void* (*get)(Memory*, const void* key);
  void (*set)(Memory*, const void* key, void* data, void (*destroy)(void*));
};

namespace {

// Under any other name, JAX lowers for a platform that it knows nothing of: without its linear
// algebra, callbacks, donation or DLPack.
constexpr std::string_view kPlatform = "cpu";
constexpr std::string_view kDeviceKind = "cpu";
constexpr int kMaxDevices = 1024;

constexpr Memory::Methods kMemoryMethods = {
    {sizeof(Memory::Methods)},
    sizeof(Memory),
    [](Memory* memory, const void* key) -> void* {
      const std::lock_guard lock(memory->mutex);
      const auto found = memory->attached.find(key);
      return found != memory->attached.end() ? found->second.get() : nullptr;
    },
    [](Memory* memory, const void* key, void* data, void (*destroy)(void*)) {
      const std::lock_guard lock(memory->mutex);
      memory->attached[key] = {data, destroy != nullptr ? destroy : +[](void*) {}};
    },
};

std::string TextOf(const NamedValue& value) {
  if (value.type == NamedValue::kString)
    return {static_cast<const char*>(value.pointer), value.count};
  if (value.type == NamedValue::kBool) return Format("{}", value.truth);
  return value.type == NamedValue::kInt64 ? Format("{}", value.integer) : "";
}

absl::StatusOr<std::unique_ptr<Client>> CreateClient(List<NamedValue> options) {
  auto client = std::make_unique<Client>();
  int devices = 1, threads = 0;
  for (const NamedValue& option : options) {
    const std::string_view name = option.name.view();
    const std::string value = TextOf(option);
    if (name != "devices" && name != "threads") {
      HLOCC_RETURN_IF_ERROR(client->settings.Set(name, value));
    } else if (int& count = name == "devices" ? devices : threads;
               !absl::SimpleAtoi(value, &count) || count < 1 || count > kMaxDevices) {
      return Error("hlocc's option {} is a number from 1 to {}, not '{}'", name, kMaxDevices,
                   Printable(value));
    }
  }
  HLOCC_ASSIGN_OR_RETURN(client->compiler, CreateCompiler("cpu"));
  HLOCC_ASSIGN_OR_RETURN(client->host, CreateDevice("cpu", {threads}));
  // This is part of the key of JAX's persistent cache.
  client->version = Format("hlocc " HLOCC_VERSION " ({}; {})", client->compiler->Identity(),
                           client->settings.ToString());
  for (int id = 0; id < devices; ++id) {
    Device& device = client->own_devices.emplace_back(client.get(), id);
    client->devices.push_back(&device);
    std::ranges::copy(device.memories, std::back_inserter(client->memories));
  }
  return client;
}

void DefineDevices(Table& table) {
  using Number = Query<Device, int>;
  using Name = Query<Device, Text>;
  table.Define(DeviceDescription_Id, [](Number& query) { query.value = query.self->id; });
  table.Define(Device_LocalHardwareId, [](Number& query) { query.value = query.self->id; });
  table.Define(DeviceDescription_ProcessIndex, [](Number& query) { query.value = 0; });
  table.Define(DeviceDescription_Kind, [](Name& query) { query.value = kDeviceKind; });
  for (const EntryPoint name : {DeviceDescription_DebugString, DeviceDescription_ToString})
    table.Define(name, [](Name& query) { query.value = query.self->name; });
  table.Define(DeviceDescription_Attributes, [](Query<Device, CountedList<NamedValue>>& query) {
    query.value = std::span<const NamedValue>();
  });
  table.Define(Device_GetAttributes, [](Query<Device, Lent>& query) { query.value = Lend(""); });
  table.Define(Device_GetDescription,
               [](Query<Device, Device*>& query) { query.value = query.self; });
  table.Define(Device_IsAddressable, [](Query<Device, bool>& query) { query.value = true; });
  table.Define(Device_AddressableMemories,
               [](Query<Device, List<Memory*>>& query) { query.value = query.self->memories; });
  table.Define(Device_DefaultMemory,
               [](Query<Device, Memory*>& query) { query.value = query.self->memories[0]; });
}

void DefineMemories(Table& table) {
  table.Define(Memory_Id, [](Query<Memory, int>& query) {
    query.value =
        query.self->device->id * static_cast<int>(std::size(kMemoryKinds)) + query.self->kind;
  });
  table.Define(Memory_Kind,
               [](Query<Memory, Text>& query) { query.value = kMemoryKinds[query.self->kind]; });
  table.Define(Memory_Kind_Id, [](Query<Memory, int>& query) { query.value = query.self->kind; });
  for (const EntryPoint name : {Memory_DebugString, Memory_ToString})
    table.Define(name, [](Query<Memory, Text>& query) { query.value = query.self->name; });
  table.Define(Memory_AddressableByDevices, [](Query<Memory, List<Device*>>& query) {
    query.value = std::span(&query.self->device, 1);
  });
}

void DefineTopology(Table& table) {
  table.Define(Client_TopologyDescription,
               [](Query<Client, Client*>& query) { query.value = query.self; });
  table.Define(TopologyDescription_Attributes,
               [](Query<Client, List<NamedValue>>& query) { query.value = {}; });
  table.Define(TopologyDescription_Serialize, [](Query<Client, Lent>& query) {
    query.value = Lend(Format("{} devices", query.self->devices.size()));
  });
  table.Define(TopologyDescription_Fingerprint,
               [](Query<Client, uint64_t>& query) { query.value = query.self->devices.size(); });
}

}  // namespace

Memory::Memory(Device* device, int kind)
    : methods(&kMemoryMethods),
      device(device),
      kind(kind),
      name(Format("HloccMemory(id={}, kind={})", device->id, kMemoryKinds[kind])) {}

Device::Device(Client* client, int id)
    : client(client), id(id), name(Format("HloccDevice(id={})", id)) {
  for (int kind = 0; kind < std::ssize(kMemoryKinds); ++kind)
    memories.push_back(&own_memories.emplace_back(this, kind));
}

absl::StatusOr<Device*> Client::FindDevice(int64_t id) const {
  if (id < 0 || id >= std::ssize(devices)) return Error("there is no device {}", id);
  return devices[id];
}

absl::StatusOr<Dumper*> Client::DumperFor(const std::string& folder) {
  const std::lock_guard lock(mutex);
  std::unique_ptr<Dumper>& dumper = dumpers[folder];
  if (dumper == nullptr) {
    HLOCC_ASSIGN_OR_RETURN(dumper, Dumper::Create({.directory = folder}));
  }
  return dumper.get();
}

void DefineClient(Table& table) {
  struct Create : Arguments {
    List<NamedValue> options;
    void* key_value_store[4];
    Client* client;
  };
  table.Define(Client_Create, [](Create& create) {
    create.client = ValueOrRefuse(CreateClient(create.options)).release();
  });
  table.Define(Client_Destroy, [](On<Client>& client) { delete client.self; });
  table.Define(Client_ProcessIndex, [](Query<Client, int>& query) { query.value = 0; });
  for (const EntryPoint name : {Client_PlatformName, TopologyDescription_PlatformName})
    table.Define(name, [](Query<Client, Text>& query) { query.value = kPlatform; });
  for (const EntryPoint name : {Client_PlatformVersion, TopologyDescription_PlatformVersion})
    table.Define(name, [](Query<Client, Text>& query) { query.value = query.self->version; });
  for (const EntryPoint name :
       {Client_Devices, Client_AddressableDevices, TopologyDescription_GetDeviceDescriptions})
    table.Define(name,
                 [](Query<Client, List<Device*>>& query) { query.value = query.self->devices; });
  table.Define(Client_AddressableMemories,
               [](Query<Client, List<Memory*>>& query) { query.value = query.self->memories; });

  struct Lookup : On<Client> {
    int id;
    Device* device;
  };
  for (const EntryPoint name : {Client_LookupDevice, Client_LookupAddressableDevice})
    table.Define(name, [](Lookup& lookup) {
      lookup.device = ValueOrRefuse(lookup.self->FindDevice(lookup.id));
    });

  struct Assignment : On<Client> {
    int replicas;
    int partitions;
    size_t count;
    int* ids;
  };
  table.Define(Client_DefaultDeviceAssignment, [](Assignment& assignment) {
    std::iota(assignment.ids, assignment.ids + assignment.count, 0);
  });
  DefineDevices(table);
  DefineMemories(table);
  DefineTopology(table);
}

}  // namespace hlocc::pjrt
