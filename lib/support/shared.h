// A value that is large, seldom changed and often copied. Copies share it, and compare by value.
#pragma once

#include <memory>
#include <utility>

namespace hlocc {

template <typename T>
class Shared {
 public:
  Shared() = default;  // Reads as `T()`, but equals only another that was given no value.
  Shared(T value) : value_(std::make_shared<const T>(std::move(value))) {}

  const T& operator*() const {
    if (value_ != nullptr) return *value_;
    static const T kDefault = {};
    return kDefault;
  }
  const T* operator->() const { return &**this; }

  bool operator==(const Shared& other) const {
    return value_ == other.value_ || (value_ && other.value_ && *value_ == *other.value_);
  }

 private:
  std::shared_ptr<const T> value_;
};

}  // namespace hlocc
