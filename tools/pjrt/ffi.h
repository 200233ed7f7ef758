// Calls the handlers of XLA's typed foreign function interface, which jax.ffi and jaxlib register.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lib/stablehlo/program.h"
#include "targets/runtime/hlocc_runtime.h"

namespace hlocc::pjrt::ffi {

struct Frame;
struct Failure;
using Handler = Failure* (*)(Frame*);

// For the stages of a call: the first when a program is loaded, and the rest in each run. Only the
// last is needed.
struct Handlers {
  Handler instantiate;
  Handler prepare;
  Handler initialize;
  Handler execute;
};

// For the whole process. A later one of a name replaces the earlier.
void RegisterHandlers(std::string name, const Handlers& handlers);
std::optional<Handlers> FindHandlers(const std::string& name);
// For the states of handlers. `id` points to an XLA_FFI_TypeId, which gets a number if it is 0, and
// `info` to an XLA_FFI_TypeInfo.
void RegisterType(int64_t* id, const void* info);

// What a handler may ask about the run.
struct Caller {
  int32_t device = 0;
  int64_t run = 0;
  // The replica and the partition, and then how many there are of each.
  std::array<int32_t, 4> place = {0, 0, 1, 1};
};

// A token has no shape.
using Buffers = absl::InlinedVector<hlocc_buffer, 8>;

// A handler with the attributes of one call, and the state that it has made for them. Its methods
// refuse with the handler's errors.
class BoundHandler {
 public:
  BoundHandler(const std::string& name, const stablehlo::Attr& attributes);
  ~BoundHandler();

  void Call(const Buffers& operands, const Buffers& results, const Caller& caller) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace hlocc::pjrt::ffi
