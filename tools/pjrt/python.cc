#include "tools/pjrt/python.h"

#include <atomic>

namespace hlocc::pjrt {
namespace {

// A hook has failed unless it says otherwise, to hlocc_pjrt_reply: a signal's handler can raise an
// exception anywhere in it, which ctypes then drops.
struct Reply {
  bool is_success = false;
  std::string bytes = "Python was interrupted";  // The answer, or the error.
};

struct Hooks {
  void (*call)(void* callable, bool fills_results, const hlocc_call* call, Reply* reply);
  void (*parse)(const char* text, Reply* reply);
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
  Reply reply;
  hooks->call(all->callables[index], fills_results, &call, &reply);
  if (!reply.is_success)
    Refuse(absl::InternalError("CpuCallback error calling callback: " + reply.bytes));
}

absl::StatusOr<std::string> ProtoOfText(const std::string& text) {
  const Hooks* hooks = installed_hooks;
  if (hooks == nullptr) return UnsupportedError("showing a program needs hlocc's Python package");
  Reply reply;
  hooks->parse(text.c_str(), &reply);
  if (reply.is_success) return std::move(reply.bytes);
  return UnsupportedError("cannot show the optimized program: {}", reply.bytes);
}

extern "C" {

// They must last.
[[gnu::visibility("default")]] void hlocc_pjrt_set_hooks(const void* hooks) {
  installed_hooks = static_cast<const Hooks*>(hooks);
}

[[gnu::visibility("default")]] void hlocc_pjrt_reply(void* to, bool is_success, const char* bytes,
                                                     size_t size) {
  Reply& reply = *static_cast<Reply*>(to);
  const auto keep = [&] { return reply.bytes.assign(bytes, size), absl::OkStatus(); };
  reply.is_success = CatchFailures(keep).ok() && is_success;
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
