#include "tools/pjrt/python.h"

#include <atomic>

namespace hlocc::pjrt {
namespace {

// Each returns whether it succeeded, and gives its answer or its error to hlocc_pjrt_reply.
struct Hooks {
  bool (*call)(void* callable, bool fills_results, const hlocc_call* call, std::string* reply);
  bool (*parse)(const char* text, std::string* reply);
};

std::atomic<const Hooks*> installed_hooks = nullptr;

// jaxlib's FfiLoadedHostCallbacks.
struct Callbacks {
  void* const* callables;
  uint32_t count;
};

}  // namespace

void CallPython(const void* callbacks, int64_t index, bool fills_results,
                const ffi::Buffers& operands, const ffi::Buffers& results) {
  const Hooks* hooks = installed_hooks;
  const auto* all = static_cast<const Callbacks*>(callbacks);
  if (hooks == nullptr || all == nullptr || index < 0 || index >= all->count)
    Refuse(Error("the program reached a Python callback that its caller did not supply"));
  const hlocc_call call = {static_cast<int32_t>(operands.size()),
                           static_cast<int32_t>(results.size()), operands.data(), results.data()};
  if (std::string reply; !hooks->call(all->callables[index], fills_results, &call, &reply))
    Refuse(absl::InternalError("CpuCallback error calling callback: " + reply));
}

absl::StatusOr<std::string> ProtoOfText(const std::string& text) {
  const Hooks* hooks = installed_hooks;
  std::string reply = "that needs hlocc's Python package";
  if (hooks != nullptr && hooks->parse(text.c_str(), &reply)) return reply;
  return UnsupportedError("cannot show the optimized program: {}", reply);
}

extern "C" {

// They must last.
[[gnu::visibility("default")]] void hlocc_pjrt_set_hooks(const void* hooks) {
  installed_hooks = static_cast<const Hooks*>(hooks);
}

[[gnu::visibility("default")]] bool hlocc_pjrt_reply(std::string* reply, const char* bytes,
                                                     size_t size) {
  return CatchFailures([&] { return reply->assign(bytes, size), absl::OkStatus(); }).ok();
}

[[gnu::visibility("default")]] void hlocc_pjrt_register_handlers(const char* name,
                                                                 const ffi::Handlers* handlers) {
  ffi::RegisterHandlers(name, *handlers);
}

[[gnu::visibility("default")]] void hlocc_pjrt_register_type(int64_t* id, const void* info) {
  ffi::RegisterType(id, info);
}

}  // extern "C"

}  // namespace hlocc::pjrt
