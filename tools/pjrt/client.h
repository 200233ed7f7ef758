// A client, with its devices and their memories. They all are this machine: the devices share one
// pool of threads, and the kinds of memory differ only in name.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "lib/compiler/compiler.h"
#include "lib/compiler/dump.h"
#include "tools/pjrt/c_api.h"
#include "tools/pjrt/settings.h"

namespace hlocc::pjrt {

struct Client;
struct Device;

inline constexpr std::string_view kMemoryKinds[] = {"device", "pinned_host", "unpinned_host"};

struct Memory {
  struct Methods;
  Memory(Device* device, int kind);

  const Methods* methods;
  Device* device;
  int kind;  // In kMemoryKinds.
  std::string name;
  std::mutex mutex;  // Guards what the caller has attached.
  std::map<const void*, std::shared_ptr<void>> attached;
};

// It is its own description.
struct Device {
  Device(Client* client, int id);

  Client* client;
  int id;
  std::string name;
  std::deque<Memory> own_memories;
  std::vector<Memory*> memories;  // One of each kind.
};

// It is its own topology.
struct Client {
  absl::StatusOr<Device*> FindDevice(int64_t id) const;
  // Modules that are dumped into one folder are numbered in a row.
  absl::StatusOr<Dumper*> DumperFor(const std::string& folder);

  Settings settings;
  std::string version;
  std::unique_ptr<Compiler> compiler;
  std::shared_ptr<hlocc::Device> host;
  std::deque<Device> own_devices;
  std::vector<Device*> devices;
  std::vector<Memory*> memories;
  std::mutex mutex;  // Guards the dumpers.
  std::map<std::string, std::unique_ptr<Dumper>> dumpers;
};

}  // namespace hlocc::pjrt
