// A compiled program, with what PJRT's caller wants to know of its arguments and results.
#pragma once

#include <atomic>

#include "lib/stablehlo/import.h"
#include "tools/pjrt/client.h"
#include "tools/pjrt/host_calls.h"
#include "tools/pjrt/table.h"

namespace hlocc::pjrt {

std::string LayoutText(const Shape& shape);

// The arguments of a program, or its results.
struct Ports {
  struct One : stablehlo::Port {
    Shape block;     // What each device has.
    int memory = 0;  // In kMemoryKinds.
    int array = -1;  // Its number among the executable's arrays. A token has none.
    std::string layout;
  };

  Ports(const std::vector<stablehlo::Port>& ports, bool has_shardings);

  std::vector<One> all;
  // The same, as PJRT lists it.
  std::vector<int32_t> types;
  Dims sizes;
  std::vector<size_t> ranks;
  TextList memory_kinds;
  TextList shardings;
  std::vector<const std::string*> layouts;
};

class Program {
 public:
  // `code` is StableHLO, and `options` XLA's CompileOptionsProto. Errors are worded for the user.
  static absl::StatusOr<std::shared_ptr<const Program>> Compile(Client& client,
                                                                std::string_view code,
                                                                std::string_view options);
  // From what saved() was. Any `options` stand for those that it was compiled with.
  static absl::StatusOr<std::shared_ptr<const Program>> Load(Client& client, std::string saved,
                                                             std::string_view options);

  const std::string& saved() const { return saved_; }
  const std::string& fingerprint() const { return fingerprint_; }
  const std::string& options() const { return options_; }
  const Request& request() const { return request_; }
  const std::vector<Device*>& devices() const { return devices_; }
  bool takes_blocks() const { return takes_blocks_; }
  const Ports& arguments() const { return *arguments_; }
  const Ports& results() const { return *results_; }
  const Executable& executable() const { return *executable_; }
  const HostCalls& host_calls() const { return *host_calls_; }
  hlocc::Device& host() const { return *host_; }
  int64_t image_bytes() const { return image_bytes_; }

 private:
  std::string saved_;
  std::string fingerprint_;
  std::string options_;
  Request request_;
  std::vector<Device*> devices_;
  bool takes_blocks_ = false;
  std::optional<Ports> arguments_;
  std::optional<Ports> results_;
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<HostCalls> host_calls_;
  std::shared_ptr<hlocc::Device> host_;
  int64_t image_bytes_ = 0;
};

// PJRT's executable, and its loaded executable.
struct Handle {
  const std::shared_ptr<const Program> program;
  std::atomic<bool> is_deleted = false;
  // What has been asked for, and must last.
  std::mutex mutex;
  std::vector<NamedValue> costs;
  std::vector<std::array<int, 2>> logical_ids;
  std::string proto;
};

}  // namespace hlocc::pjrt
