#include "tools/pjrt/settings.h"

#include <absl/strings/numbers.h>

#include <protozero/pbf_writer.hpp>

#include "lib/proto/message.h"
#include "lib/support/diagnostic.h"

namespace hlocc::pjrt {
namespace {

constexpr std::string_view kFpModes[] = {"strict", "default", "fast"};
constexpr std::string_view kOwnPrefix = "hlocc_";
// Options of XLA's that do not start with "xla_".
constexpr std::string_view kOtherOptions[] = {"exec_time_optimization_effort",
                                              "memory_fitting_effort", "optimization_level",
                                              "memory_fitting_level"};

enum OptionsField : uint8_t { kBuildOptions = 3, kOverrides = 7 };
enum BuildField : uint8_t { kReplicas = 4, kPartitions = 5, kAssignment = 9 };
enum AssignmentField : uint8_t { kReplicaCount = 1, kPartitionCount, kPartitionDevices };
enum OverrideField : uint8_t { kString = 1, kBool, kInteger };

// XLA's own options mean nothing here, and are let through so that programs run unchanged.
absl::Status Override(Settings& settings, const proto::Message& entry) {
  const std::string_view name = entry.Bytes(1);
  const proto::Message value = entry.Child(2);
  if (name.starts_with(kOwnPrefix)) {
    const int64_t number = value.Int(value.Has(kBool) ? kBool : kInteger);
    return settings.Set(name.substr(kOwnPrefix.size()),
                        value.Has(kString) ? value.String(kString) : std::to_string(number));
  }
  if (name.starts_with("xla_") || Contains(kOtherOptions, name)) return absl::OkStatus();
  return Error("No such compile option: '{}'", Printable(name));
}

}  // namespace

absl::Status Settings::Set(std::string_view name, std::string_view value) {
  if (name == "fp") {
    if (!Contains(kFpModes, value))
      return Error("hlocc's option fp is strict, default or fast, not '{}'", Printable(value));
    fp = static_cast<FpMode>(IndexOf(kFpModes, value));
  } else if (name == "optimize") {
    if (!absl::SimpleAtob(std::string(value), &optimize))
      return Error("hlocc's option optimize is true or false, not '{}'", Printable(value));
  } else if (name == "dump_to") {
    dump_to = value;
  } else {
    constexpr std::string_view kNames[] = {"fp", "optimize", "dump_to"};
    return Error("hlocc has no option '{}'{}", Printable(name), DidYouMean(name, kNames));
  }
  return absl::OkStatus();
}

std::string Settings::ToString() const {
  return Format("fp {}{}", kFpModes[static_cast<int>(fp)], optimize ? "" : ", not optimized");
}

absl::StatusOr<Request> Request::Read(std::string_view proto, const Settings& defaults) {
  return CatchRefusal([&] {
    const SourceFile source("options", std::string(proto));
    const proto::Message options(source, source.text());
    Request request{defaults};
    for (const proto::Message& entry : options.Children(kOverrides)) {
      if (absl::Status status = Override(request.settings, entry); !status.ok()) Refuse(status);
    }
    const proto::Message build = options.Child(kBuildOptions);
    request.replicas = std::max<int64_t>(build.Int(kReplicas), 1);
    request.partitions = std::max<int64_t>(build.Int(kPartitions), 1);
    std::vector<Dims> by_partition;
    for (const proto::Message& devices : build.Child(kAssignment).Children(kPartitionDevices))
      by_partition.push_back(devices.Ints(1));
    if (by_partition.empty()) return request;
    if (std::ssize(by_partition) != request.partitions ||
        std::ranges::any_of(by_partition,
                            [&](auto& ids) { return std::ssize(ids) != request.replicas; })) {
      Refuse(Error("the devices are not {} replica(s) of {} partition(s)", request.replicas,
                   request.partitions));
    }
    for (int64_t replica = 0; replica < request.replicas; ++replica) {
      for (const Dims& ids : by_partition) request.device_ids.push_back(ids[replica]);
    }
    return request;
  });
}

std::string WriteDeviceAssignment(const Request& request) {
  std::string bytes;
  protozero::pbf_writer assignment(bytes);
  assignment.add_int64(kReplicaCount, request.replicas);
  assignment.add_int64(kPartitionCount, request.partitions);
  for (int64_t partition = 0; partition < request.partitions; ++partition) {
    protozero::pbf_writer devices(assignment, kPartitionDevices);
    for (int64_t replica = 0; replica < request.replicas; ++replica)
      devices.add_int64(1, request.device_ids[replica * request.partitions + partition]);
  }
  return bytes;
}

}  // namespace hlocc::pjrt
