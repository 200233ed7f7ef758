// Where a module runs, and the memory that holds its arguments and results.
//
// A device lasts: it has the threads or the CUDA stream, and keeps the scratch of past runs for the
// next. Any number of threads may use it at once. CreateDevice (targets/registry.h) makes one.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lib/ir/literal.h"
#include "lib/support/status.h"

namespace hlocc {

// The CPU and the interpreter share the host's memory, and so each other's buffers and devices.
enum class MemoryKind : uint8_t { kHost, kGpu, kSimulatedGpu };

// One array, dense and row-major. Copies share the memory, which may outlive its device.
class Buffer {
 public:
  // Host memory that stays the caller's, aligned as its element type needs. Nothing is copied.
  static Buffer View(Shape shape, void* data);
  // The same, for an argument that is not donated.
  static Buffer View(Shape shape, const void* data);

  const Shape& shape() const { return shape_; }
  MemoryKind memory() const { return memory_; }
  void* data() const { return bytes_.get(); }  // An address in that memory.
  bool is_read_only() const { return is_read_only_; }

 private:
  friend class Device;

  Buffer(Shape shape, MemoryKind memory, std::shared_ptr<std::byte> bytes)
      : shape_(std::move(shape)), bytes_(std::move(bytes)), memory_(memory) {}

  Shape shape_;
  std::shared_ptr<std::byte> bytes_;
  MemoryKind memory_;
  bool is_read_only_ = false;
};

// What one call of compiled code gets, as the C interface has it.
struct CallFrame {
  std::vector<const void*> arguments;
  std::vector<void*> results;
  std::shared_ptr<std::byte> scratch;  // Aligned to 64 bytes.
  int64_t scratch_bytes = 0;
};

struct DeviceOptions {
  // For the CPU, with the one that calls Execute. 0, or more than there are cores, is one for each.
  int threads = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  MemoryKind memory() const { return memory_; }
  virtual int threads() const { return 1; }

  // Room for an array, whose values are undefined.
  absl::StatusOr<Buffer> Allocate(const Shape& shape);
  // Each copies an array, and returns when that is done.
  absl::StatusOr<Buffer> Upload(const Literal& array);
  absl::StatusOr<Literal> Download(const Buffer& buffer);
  // The same between memory that exists, of which one side is the host's.
  absl::Status Copy(const Buffer& from, const Buffer& to);

 protected:
  enum Use : uint8_t { kForArray, kForScratch };

  explicit Device(MemoryKind memory) : memory_(memory) {}

  // Aligned to 64 bytes. Nothing copies 0 bytes.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(int64_t bytes, Use use) = 0;
  virtual absl::Status CopyFromHost(const void* from, void* to, int64_t bytes) = 0;
  virtual absl::Status CopyToHost(const void* from, void* to, int64_t bytes) = 0;

 private:
  friend class Executable;

  // An array's bytes, and its number among the arguments and then the results.
  struct Extent {
    uintptr_t begin;
    uintptr_t end;
    size_t number;
  };
  // All the memory that a run needs. It only grows, so runs soon stop allocating.
  struct Workspace {
    CallFrame frame;
    int64_t scratch_capacity = 0;
    std::vector<Extent> extents;
    Workspace* next_idle = nullptr;
  };
  struct GiveBack {
    Device* device;
    void operator()(Workspace* workspace) const;
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  // Runs that overlap in time get different ones.
  absl::StatusOr<Lease> LendWorkspace(int64_t scratch_bytes);

  const MemoryKind memory_;
  std::mutex mutex_;  // Guards the next two.
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  Workspace* first_idle_ = nullptr;
};

}  // namespace hlocc
