// The driver's device, its primary context, and memory.
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "targets/gpu/sim/driver.h"

namespace hlocc::sim {
namespace {

constexpr CUcontext kPrimaryContext = 0xC00;
constexpr int kDefaultArchitecture = 80;

void Describe(CUresult error, const char** out, bool as_name) {
  Out(out) = nullptr;
#define HLOCC_SIM_ERROR(enumerator, name, value, text) \
  if (error == (value)) *out = as_name ? #name : (text);
#include "targets/gpu/sim/errors.def"
  if (*out == nullptr) Fail(Code::kInvalidValue, "there is no error {}", error);
}

}  // namespace

int64_t SharedMemoryLimit(int architecture) {
  if (architecture < 80) return 64 << 10;
  if (architecture == 80 || architecture == 87) return 163 << 10;
  return (architecture >= 90 && architecture < 120 ? 227 : 99) << 10;
}

void Driver::cuInit(unsigned flags) {
  if (flags != 0) Fail(Code::kInvalidValue, "the flags must be 0");
  if (const char* setting = std::getenv("HLOCC_SIM_ARCH"); setting != nullptr && !initialized_) {
    const std::string_view name = setting;
    const char* end = name.data() + name.size();
    if (!name.starts_with("sm_") || std::from_chars(setting + 3, end, architecture_).ptr != end ||
        architecture_ < 50) {
      Fail(Code::kInvalidValue, "HLOCC_SIM_ARCH must be like sm_90, not '{}'", name);
    }
  }
  initialized_ = true;
}

void Driver::cuDriverGetVersion(int* version) { Out(version) = 13000; }
void Driver::cuGetErrorName(CUresult error, const char** name) { Describe(error, name, true); }
void Driver::cuGetErrorString(CUresult error, const char** text) { Describe(error, text, false); }

void Driver::RequireInit() const {
  if (!initialized_) Fail(Code::kNotInitialized, "cuInit has not been called");
}

void Driver::RequireDevice(CUdevice device) const {
  RequireInit();
  if (device != 0) Fail(Code::kInvalidDevice, "there is no device {}", device);
}

void Driver::cuDeviceGet(CUdevice* device, int ordinal) {
  RequireDevice(ordinal);
  Out(device) = ordinal;
}

void Driver::cuDeviceGetCount(int* count) {
  RequireInit();
  Out(count) = 1;
}

void Driver::cuDeviceGetName(char* name, int size, CUdevice device) {
  RequireDevice(device);
  if (size <= 0) Fail(Code::kInvalidValue, "there is no room for a name");
  name[std::string_view("hlocc PTX simulator").copy(&Out(name), size - 1)] = '\0';
}

void Driver::cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  RequireDevice(device);
  const int architecture = architecture_ ? architecture_ : kDefaultArchitecture;
  const int shared = SharedMemoryLimit(architecture_ ? architecture_ : 90);
  const std::pair<CUdevice_attribute, int> values[] = {
      {1, 1024},                // MAX_THREADS_PER_BLOCK
      {2, 1024},                // MAX_BLOCK_DIM_X
      {3, 1024},                // MAX_BLOCK_DIM_Y
      {4, 64},                  // MAX_BLOCK_DIM_Z
      {5, INT32_MAX},           // MAX_GRID_DIM_X
      {6, 65535},               // MAX_GRID_DIM_Y
      {7, 65535},               // MAX_GRID_DIM_Z
      {8, 48 << 10},            // MAX_SHARED_MEMORY_PER_BLOCK
      {10, kLanes},             // WARP_SIZE
      {16, 2},                  // MULTIPROCESSOR_COUNT
      {75, architecture / 10},  // COMPUTE_CAPABILITY_MAJOR
      {76, architecture % 10},  // COMPUTE_CAPABILITY_MINOR
      {97, shared},             // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
  };
  for (const auto& [known, answer] : values) {
    if (known != attribute) continue;
    Out(value) = answer;
    return;
  }
  Fail(Code::kInvalidValue, "the simulator has no device attribute {}", attribute);
}

void Driver::cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  RequireDevice(device);
  Out(context) = kPrimaryContext;
  if (retains_++ > 0) return;
  context_ = std::make_unique<Context>();
  ++context_id_;
}

void Driver::cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  RequireDevice(device);
  if (retains_ == 0) Fail(Code::kInvalidContext, "the primary context is not retained");
  if (--retains_ == 0) context_.reset();
}

Driver::Context& Driver::Any() {
  RequireInit();
  if (!context_) Fail(Code::kContextIsDestroyed, "the primary context has been released");
  return *context_;
}

Driver::Context& Driver::Current() {
  RequireInit();
  if (ThisThread().contexts == 0) Fail(Code::kInvalidContext, "no context is current");
  return Any();
}

void Driver::cuCtxGetCurrent(CUcontext* context) {
  RequireInit();
  Out(context) = ThisThread().contexts > 0 ? kPrimaryContext : 0;
}

void Driver::cuCtxSetCurrent(CUcontext context) {
  RequireInit();
  int& depth = ThisThread().contexts;
  if (context != 0) cuCtxPushCurrent_v2(context);
  if (depth > (context != 0)) --depth;
}

void Driver::cuCtxPushCurrent_v2(CUcontext context) {
  RequireInit();
  if (context != kPrimaryContext) Fail(Code::kInvalidContext, "there is no such context");
  ++ThisThread().contexts;
}

void Driver::cuCtxPopCurrent_v2(CUcontext* context) {
  RequireInit();
  if (ThisThread().contexts == 0) Fail(Code::kInvalidContext, "no context is current");
  if (context != nullptr) *context = kPrimaryContext;
  --ThisThread().contexts;
}

void Driver::cuCtxGetDevice(CUdevice* device) {
  Current();
  Out(device) = 0;
}

void Driver::cuCtxGetId(CUcontext context, unsigned long long* id) {
  context == kPrimaryContext ? Any() : Current();
  if (context != 0 && context != kPrimaryContext)
    Fail(Code::kInvalidContext, "there is no such context");
  Out(id) = context_id_;
}

void Driver::cuMemGetInfo_v2(size_t* available, size_t* total) {
  Out(available) = Current().memory.available();
  Out(total) = DeviceMemory::kCapacity;
}

void Driver::cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  DeviceMemory& memory = Current().memory;
  ForbidUnsafeCall();
  CUdeviceptr& result = Out(address);
  if (size == 0) Fail(Code::kInvalidValue, "cannot allocate 0 bytes");
  result = memory.Allocate(size).address();
}

void Driver::cuMemFree_v2(CUdeviceptr address) {
  if (address == 0) return;
  DeviceMemory& memory = Current().memory;
  ForbidUnsafeCall();
  const Buffer* buffer = memory.Near(address);
  if (buffer == nullptr || buffer->address() != address || !buffer->name().empty()) {
    Fail(Code::kInvalidValue, "{:#x} is not an allocation", address);
  }
  memory.Free(address);
}

std::pair<Buffer&, uint64_t> Driver::Span(CUdeviceptr address, size_t size) {
  Buffer* buffer = Current().memory.Near(address);
  if (buffer == nullptr) Fail(Code::kInvalidValue, "{:#x} is not a device address", address);
  const uint64_t offset = address - buffer->address();
  if (offset > buffer->size() || size > buffer->size() - offset) {
    Fail(Code::kInvalidValue, "{} bytes at offset {} leave an allocation of {} bytes", size,
         static_cast<int64_t>(offset), buffer->size());
  }
  return {*buffer, offset};
}

void Driver::cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  if (size == 0) return;
  Span(to, size);
  Enqueue(stream, [this, to, size, bytes = &Out(static_cast<const uint8_t*>(from))] {
    const auto [buffer, offset] = Span(to, size);
    std::memcpy(buffer.Write(offset, size), bytes, size);
  });
}

void Driver::cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  if (size == 0) return;
  Span(from, size);
  Enqueue(stream, [this, from, size, bytes = &Out(static_cast<uint8_t*>(to))] {
    const auto [buffer, offset] = Span(from, size);
    std::memcpy(bytes, buffer.Read(offset, size), size);
  });
}

void Driver::cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  if (size == 0) return;
  Span(to, size);
  Span(from, size);
  if (to != from && std::max(to, from) - std::min(to, from) < size) {
    Fail(Code::kInvalidValue, "the source and the destination of a copy overlap");
  }
  Enqueue(stream, [this, to, from, size] {
    const auto [target, offset] = Span(to, size);
    const auto [source, source_offset] = Span(from, size);
    if (to != from) target.CopyFrom(source, source_offset, offset, size);
  });
}

void Driver::cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  if (size == 0) return;
  Span(to, size);
  Enqueue(stream, [this, to, value, size] {
    const auto [buffer, offset] = Span(to, size);
    std::memset(buffer.Write(offset, size), value, size);
  });
}

void Driver::cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t size) {
  cuMemcpyHtoDAsync_v2(to, from, size, 0);
}
void Driver::cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t size) {
  cuMemcpyDtoHAsync_v2(to, from, size, 0);
}
void Driver::cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  cuMemcpyDtoDAsync_v2(to, from, size, 0);
}
void Driver::cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t size) {
  cuMemsetD8Async(to, value, size, 0);
}

}  // namespace hlocc::sim
