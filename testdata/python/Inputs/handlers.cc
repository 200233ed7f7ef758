// FFI handlers that use each part of XLA's interface.
#include <atomic>
#include <memory>
#include <sstream>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

// Copies the elements in the order of memory.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Flatten,
    [](In x, Out y) {
      std::copy_n(x.typed_data(), x.element_count(), y->typed_data());
      return ffi::Error::Success();
    },
    ffi::Ffi::Bind().Arg<In>().Ret<In>());

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    BumpFirst,
    [](In x, Out y) {
      if (x.typed_data() != y->typed_data()) return ffi::Error::Internal("not in place");
      y->typed_data()[0] += 1;
      return ffi::Error::Success();
    },
    ffi::Ffi::Bind().Arg<In>().Ret<In>());

// Fails, with its attributes as the message.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Recite,
    [](float real, int8_t small, uint64_t large, bool truth, std::string_view text,
       ffi::Span<const int32_t> list, ffi::Dictionary inner, Out) {
      std::ostringstream said;
      said << real << ' ' << int{small} << ' ' << large << ' ' << truth << ' ' << text;
      for (int32_t number : list) said << ' ' << number;
      said << ' ' << inner.get<double>("odd key").value();
      return ffi::Error::InvalidArgument(said.str());
    },
    ffi::Ffi::Bind()
        .Attr<float>("real")
        .Attr<int8_t>("small")
        .Attr<uint64_t>("large")
        .Attr<bool>("truth")
        .Attr<std::string_view>("text")
        .Attr<ffi::Span<const int32_t>>("list")
        .Attr<ffi::Dictionary>("inner")
        .Ret<In>());

// Fills each element on the pool, with the device's number, and returns before that is done.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    FillLater,
    [](ffi::ThreadPool pool, int32_t device, In, Out y) -> ffi::Future {
      ffi::CountDownPromise promise(y->element_count());
      ffi::Future future(promise);
      for (size_t i = 0; i < y->element_count(); ++i) {
        pool.Schedule([=, element = y->typed_data() + i]() mutable {
          *element = static_cast<float>(device);
          promise.CountDown();
        });
      }
      return future;
    },
    ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Ctx<ffi::DeviceOrdinal>().Arg<In>().Ret<In>());

struct Counter {
  static inline ffi::TypeId id;
  static inline std::atomic<int> alive;

  explicit Counter(float start) : next(start) { ++alive; }
  ~Counter() { --alive; }
  float next;
};

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    MakeCounter,
    [](float start) -> ffi::ErrorOr<std::unique_ptr<Counter>> {
      return std::make_unique<Counter>(start);
    },
    ffi::Ffi::BindInstantiate().Attr<float>("start"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Count,
    [](Counter* counter, float, Out y) {
      y->typed_data()[0] = counter->next++;
      return ffi::Error::Success();
    },
    ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Attr<float>("start").Ret<In>());

extern "C" {
void* CounterId() { return &Counter::id; }
const void* CounterInfo() {
  static const ffi::TypeInfo info = ffi::MakeTypeInfo<Counter>();
  return &info;
}
int CountersAlive() { return Counter::alive; }
}
