// What a user can choose, for a client or for one compilation.
#pragma once

#include <string>
#include <string_view>

#include "lib/compiler/options.h"
#include "lib/support/status.h"

namespace hlocc::pjrt {

struct Settings {
  // `name` is one of the fields'.
  absl::Status Set(std::string_view name, std::string_view value);
  // Those that change a program's results.
  std::string ToString() const;

  FpMode fp = FpMode::kDefault;
  bool optimize = true;
  std::string dump_to;
};

// What hlocc takes from XLA's CompileOptionsProto.
struct Request {
  static absl::StatusOr<Request> Read(std::string_view proto, const Settings& defaults);

  Settings settings;
  int64_t replicas = 1;
  int64_t partitions = 1;
  std::vector<int64_t> device_ids;  // By replica, and within that by partition. May be empty.
};

// As a DeviceAssignmentProto.
std::string WriteDeviceAssignment(const Request& request);

}  // namespace hlocc::pjrt
