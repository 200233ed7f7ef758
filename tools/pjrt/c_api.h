// The binary interface of a PJRT plug-in, as far as hlocc uses it (XLA's pjrt_c_api.h, 0.115).
//
// Each function takes one struct, which starts with its own size, and returns an error or null.
// Later versions only append fields, so a struct here may stop early, and a field that an older
// caller may lack is guarded by Has. The structs of one function alone are declared beside it.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>

namespace hlocc::pjrt {

struct Arguments {
  template <typename Field>
  bool Has(const Field& field) const {
    return reinterpret_cast<const char*>(&field + 1) <=
           reinterpret_cast<const char*>(this) + struct_size;
  }

  size_t struct_size;
  void* extension;
};

// A pointer and a count.
template <typename T>
struct List {
  List() = default;
  template <typename Range>
  List(const Range& range) : data(std::data(range)), size(std::size(range)) {}

  const T* begin() const { return data; }
  const T* end() const { return data + size; }
  std::string_view view() const { return {data, size}; }

  const T* data;
  size_t size;
};
using Text = List<char>;

// The same, the other way round.
template <typename T>
struct CountedList {
  template <typename Range>
  CountedList(const Range& range) : size(std::size(range)), data(std::data(range)) {}

  size_t size;
  const T* data;
};

// A list of strings, and one of their lengths.
struct Texts {
  size_t count;
  const char* const* data;
  const size_t* sizes;
};

// Bytes that the caller gives back when it has read them.
struct Lent {
  Text bytes;
  void* owner;
  void (*release)(void* owner);
};

// Most functions take one object, and perhaps give one value.
template <typename Object>
struct On : Arguments {
  Object* self;
};
template <typename Object, typename Value>
struct Query : On<Object> {
  Value value;
};

struct NamedValue : Arguments {
  enum Type : int32_t { kString, kInt64, kInt64List, kFloat, kBool };

  Text name;
  Type type;
  union {
    const void* pointer;
    int64_t integer;
    float real;
    bool truth;
  };
  size_t count;
};

struct MemoryLayout : Arguments {
  enum Type : int32_t { kTiled, kStrides };

  Arguments inner;
  List<int64_t> values;  // The dimensions from minor to major, or a stride in bytes for each.
  const int64_t* tile_dimensions;
  const size_t* tile_ranks;
  size_t tile_count;
  Type type;
};

struct Extension {
  enum Type : int32_t { kLayouts = 4, kFfi = 5, kShardings = 19 };

  size_t struct_size;
  Type type;
  const Extension* next;
};

struct ApiError {
  struct Methods {
    size_t struct_size;
    size_t instance_size;
    void* extension;
    void (*destroy)(ApiError*);
    void (*message)(const ApiError*, const char** text, size_t* size);
    absl::StatusCode (*code)(const ApiError*);
    void (*for_each_payload)(const ApiError*, void* visitor, void* data);
  };

  const Methods* methods;
  absl::Status status;
};

// Null for success.
ApiError* NewError(absl::Status status);

}  // namespace hlocc::pjrt
