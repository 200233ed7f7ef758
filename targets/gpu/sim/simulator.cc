// The boundary of the library: each driver function takes the lock, and turns an Error into a code.
#include "targets/gpu/sim/simulator.h"

#include <mutex>
#include <new>
#include <string_view>
#include <utility>

#include "targets/gpu/sim/driver.h"

namespace hlocc::sim {
namespace {

CUresult Failed(Code code, std::string_view message) {
  auto& fault = ThisThread().last_fault;
  fault[message.copy(fault, sizeof fault - 1)] = '\0';
  return static_cast<CUresult>(code);
}

CUresult Guarded(const std::function<void(Driver&)>& call) {
  // Never destroyed, since programs release their contexts from destructors of their own.
  static auto* const mutex = new std::mutex;
  static auto* const driver = new Driver;
  const std::lock_guard lock(*mutex);
  try {
    call(*driver);
    return 0;
  } catch (const Error& error) {
    return Failed(error.code, error.message);
  } catch (const std::bad_alloc&) {
    return Failed(Code::kOutOfMemory, "the simulator has run out of host memory");
  }
}

#define HLOCC_SIM_FUNCTION(name, parameters, arguments)         \
  CUresult name parameters {                                    \
    auto call = [&](Driver& driver) { driver.name arguments; }; \
    return Guarded(std::ref(call));                             \
  }
#include "targets/gpu/sim/driver_functions.def"

}  // namespace

ThreadState& ThisThread() {
  thread_local ThreadState state;
  return state;
}

void* FindDriverFunction(const char* name) {
  const std::string_view wanted = name;
#define HLOCC_SIM_FUNCTION(name, parameters, arguments) \
  if (wanted == #name) return reinterpret_cast<void*>(name);
#include "targets/gpu/sim/driver_functions.def"
  return nullptr;
}

Counters TakeCounters() { return std::exchange(ThisThread().counters, {}); }

std::string LastFault() { return ThisThread().last_fault; }

}  // namespace hlocc::sim
