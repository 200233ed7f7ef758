#include "tools/pjrt/array.h"

#include <cstring>

#include "lib/eval/strided.h"
#include "lib/ir/op_forms.h"
#include "lib/ir/shape_inference.h"
#include "lib/support/recycled_memory.h"
#include "tools/pjrt/event.h"
#include "tools/pjrt/table.h"

namespace hlocc::pjrt {
namespace {

using enum ElementType;

// By their numbers. The first is no type.
constexpr ElementType kTypes[] = {
    kOpaque,        kPred,       kS8,         kS16, kS32,  kS64,      kU8,      kU16,    kU32,
    kU64,           kF16,        kF32,        kF64, kBF16, kC64,      kC128,    kF8E5M2, kF8E4M3FN,
    kF8E4M3B11FNUZ, kF8E5M2FNUZ, kF8E4M3FNUZ, kS4,  kU4,   kToken,    kS2,      kU2,     kF8E4M3,
    kF8E3M4,        kF8E8M0FNU,  kF4E2M1FN,   kS1,  kU1,   kF6E2M3FN, kF6E3M2FN};

// Host memory is used in place only if it is aligned so. Any alignment would do for compiled code,
// but XLA copies the rest, and programs that go on to change their NumPy arrays rely on that.
constexpr uintptr_t kAlignment = 64;

Shape ShapeOf(int32_t type, List<int64_t> sizes) {
  if (sizes.size > Shape::kMaxRank)
    Refuse(LimitError("an array has at most {} dimensions", Shape::kMaxRank));
  Shape shape(TypeOfNumber(type), Dims(sizes.begin(), sizes.end()));
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }) ||
      !HasRepresentableSize(shape))
    Refuse(LimitError("cannot have an array of {}", shape));
  return shape;
}

// `layout` may be null.
Shape WithLayout(Shape shape, const MemoryLayout* layout) {
  shape.set_layout(nullptr);
  if (layout == nullptr) return shape;
  const Dims order(layout->values.begin(), layout->values.end());
  if (layout->type != MemoryLayout::kTiled || layout->tile_count > 0 ||
      !std::ranges::is_permutation(order, Iota(shape.rank()))) {
    Refuse(UnsupportedError("the layout of {} can only be an order of its dimensions", shape));
  }
  if (!std::ranges::is_sorted(order, std::greater()))
    shape.set_layout(std::make_shared<const Layout>(order));
  return shape;
}

Memory* MemoryOf(Device* device, Memory* memory) {
  return memory != nullptr ? memory : device->memories[0];
}

void Copy(const Shape& shape, const void* from, Dims from_strides, void* to, Dims to_strides) {
  if (!shape.is_array()) return;
  eval::CopyElements(shape.dims(), ByteWidth(shape.type()), static_cast<const std::byte*>(from),
                     from_strides, static_cast<std::byte*>(to), to_strides);
}

struct FromHost : On<Client> {
  enum Promise : int32_t { kDuringCall, kUntilCopied, kUnchangedForever, kMayChange };

  const void* data;
  int32_t type;
  List<int64_t> sizes;
  List<int64_t> strides;
  Promise promise;
  Device* device;
  Memory* memory;
  const MemoryLayout* layout;
  Event* done;
  Array* array;
};

void Import(FromHost& from) {
  const Shape shape = WithLayout(ShapeOf(from.type, from.sizes), from.layout);
  const Dims wanted = StridesOf(shape);
  const Dims given = from.strides.size > 0 ? Dims(from.strides.begin(), from.strides.end())
                                           : StridesOf(shape.WithoutLayout());
  if (given.size() != wanted.size()) Refuse(Error("{} needs a stride for each dimension", shape));
  const bool is_borrowed = from.promise >= FromHost::kUnchangedForever && shape.byte_size() > 0 &&
                           reinterpret_cast<uintptr_t>(from.data) % kAlignment == 0 &&
                           std::ranges::all_of(Iota(shape.rank()), [&](int64_t d) {
                             return shape.dim(d) == 1 || given[d] == wanted[d];
                           });
  Bytes bytes;
  if (is_borrowed) {
    std::shared_ptr<void> loan;
    from.done = EventOfRelease(loan);
    bytes = {loan, static_cast<std::byte*>(const_cast<void*>(from.data))};
  } else {
    bytes = AllocateBytes(shape.byte_size());
    Copy(shape, from.data, given, bytes.get(), wanted);
    from.done = PastEvent();
  }
  from.array = new Array(shape, MemoryOf(from.device, from.memory), std::move(bytes), is_borrowed);
}

Array* CopyTo(const Array& array, Memory* memory) {
  return new Array(array.shape(), memory,
                   CopyArray(array.shape(), array.bytes().get(), array.shape()));
}

void DefineCreation(Table& table) {
  table.Define(Client_BufferFromHostBuffer, [](FromHost& from) { Import(from); });

  struct View : On<Client> {
    void* data;
    List<int64_t> sizes;
    int32_t type;
    const MemoryLayout* layout;
    Device* device;
    void (*release)(void* data, void* argument);
    void* argument;
    intptr_t stream;
    Array* array;
    Memory* memory;
  };
  table.Define(Client_CreateViewOfDeviceBuffer, [](View& view) {
    const Shape shape = WithLayout(ShapeOf(view.type, view.sizes), view.layout);
    if (reinterpret_cast<uintptr_t>(view.data) % ByteWidth(ComponentType(shape.type())) != 0)
      Refuse(Error("cannot share an array of {} that is not aligned to its elements", shape));
    const auto release = [call = view.release, data = view.data, argument = view.argument](void*) {
      if (call != nullptr) call(data, argument);
    };
    view.array = new Array(shape, MemoryOf(view.device, view.memory),
                           {static_cast<std::byte*>(view.data), release}, /*is_borrowed=*/true);
  });

  struct Blank : On<Client> {
    List<int64_t> sizes;
    int32_t type;
    const MemoryLayout* layout;
    Device* device;
    Memory* memory;
    Array* array;
  };
  table.Define(Client_CreateUninitializedBuffer, [](Blank& blank) {
    const Shape shape = WithLayout(ShapeOf(blank.type, blank.sizes), blank.layout);
    Bytes bytes = AllocateBytes(shape.byte_size());
    std::memset(bytes.get(), 0, shape.byte_size());
    blank.array = new Array(shape, MemoryOf(blank.device, blank.memory), std::move(bytes));
  });

  struct ToDevice : Query<Array, Device*> {
    Array* copy;
  };
  table.Define(Buffer_CopyToDevice,
               [](ToDevice& to) { to.copy = CopyTo(*to.self, to.value->memories[0]); });
  struct ToMemory : Query<Array, Memory*> {
    Array* copy;
  };
  table.Define(Buffer_CopyToMemory, [](ToMemory& to) { to.copy = CopyTo(*to.self, to.value); });
}

void DefineReading(Table& table) {
  struct ToHost : On<Array> {
    const MemoryLayout* layout;
    void* data;  // Null asks for the size.
    size_t size;
    Event* done;
  };
  table.Define(Buffer_ToHostBuffer, [](ToHost& to) {
    const Shape& shape = to.self->shape();
    if (to.data == nullptr) return void(to.size = shape.byte_size());
    if (to.size < shape.byte_size()) Refuse(Error("{} does not fit in {} bytes", shape, to.size));
    Copy(shape, to.self->bytes().get(), StridesOf(shape), to.data,
         StridesOf(to.layout != nullptr ? WithLayout(shape, to.layout) : shape));
    to.done = PastEvent();
  });

  struct RawToHost : On<Array> {
    void* data;
    int64_t offset;
    int64_t size;
    Event* done;
  };
  table.Define(Buffer_CopyRawToHost, [](RawToHost& to) {
    if (to.offset < 0 || to.size < 0 || to.size > to.self->shape().byte_size() - to.offset)
      Refuse(Error("{} has no {} bytes at {}", to.self->shape(), to.size, to.offset));
    std::copy_n(to.self->bytes().get() + to.offset, to.size, static_cast<std::byte*>(to.data));
    to.done = PastEvent();
  });

  table.Define(Buffer_IncreaseExternalReferenceCount, [](On<Array>& array) { array.self->Hold(); });
  table.Define(Buffer_DecreaseExternalReferenceCount,
               [](On<Array>& array) { array.self->LetGo(); });
  for (const EntryPoint name : {Buffer_UnsafePointer, Buffer_OpaqueDeviceMemoryDataPointer})
    table.Define(name, [](Query<Array, void*>& query) { query.value = query.self->Address(); });
}

absl::Status Deleted() { return Error("Buffer has been deleted or donated."); }

}  // namespace

Bytes AllocateBytes(int64_t count) {
  Bytes bytes = AllocateRecycled(count);
  if (bytes == nullptr) Refuse(LimitError("Out of memory allocating {} bytes.", count));
  return bytes;
}

Dims StridesOf(const Shape& shape) {
  Dims strides(shape.rank());
  int64_t stride = ByteWidth(shape.type());
  for (int64_t i = 0; i < shape.rank(); ++i) {
    const int64_t d =
        shape.layout() != nullptr ? shape.layout()->minor_to_major[i] : shape.rank() - 1 - i;
    strides[d] = stride;
    stride *= std::max<int64_t>(shape.dim(d), 1);
  }
  return strides;
}

bool HasSameLayout(const Shape& a, const Shape& b) {
  return a.layout() == b.layout() || PhysicalOrder(a) == PhysicalOrder(b);
}

Bytes CopyArray(const Shape& from, const std::byte* bytes, const Shape& to) {
  Bytes copy = AllocateBytes(to.byte_size());
  Copy(from, bytes, StridesOf(from), copy.get(), StridesOf(to));
  return copy;
}

int32_t TypeNumber(ElementType type) { return static_cast<int32_t>(IndexOf(kTypes, type)); }

ElementType TypeOfNumber(int32_t number) {
  if (number < 1 || number >= std::ssize(kTypes))
    Refuse(UnsupportedError("unknown element type {}", number));
  return kTypes[number];
}

Bytes Array::bytes() const {
  const std::lock_guard lock(mutex_);
  if (is_deleted_) Refuse(Deleted());
  return bytes_;
}

bool Array::IsDeleted() const {
  const std::lock_guard lock(mutex_);
  return is_deleted_;
}

// Bytes are freed outside the lock, since those that are borrowed call their owner.
void Array::Delete() {
  Bytes freed;
  const std::lock_guard lock(mutex_);
  is_deleted_ = true;
  if (holds_ == 0) freed.swap(bytes_);
}

void Array::Donate() {
  Bytes freed;
  const std::lock_guard lock(mutex_);
  if (holds_ > 0) return;
  is_deleted_ = true;
  freed.swap(bytes_);
}

void Array::Hold() {
  const std::lock_guard lock(mutex_);
  if (is_deleted_) Refuse(Deleted());
  ++holds_;
}

void Array::LetGo() {
  Bytes freed;
  const std::lock_guard lock(mutex_);
  if (holds_ == 0) Refuse(Error("nothing holds this buffer"));
  if (--holds_ == 0 && is_deleted_) freed.swap(bytes_);
}

void* Array::Address() const {
  const std::lock_guard lock(mutex_);
  if (is_deleted_ && holds_ == 0) Refuse(Deleted());
  return bytes_.get();
}

void DefineArrays(Table& table) {
  DefineCreation(table);
  DefineReading(table);
  table.Define(Buffer_Destroy, [](On<Array>& array) { delete array.self; });
  table.Define(Buffer_Delete, [](On<Array>& array) { array.self->Delete(); });
  table.Define(Buffer_IsDeleted,
               [](Query<Array, bool>& query) { query.value = query.self->IsDeleted(); });
  table.Define(Buffer_ElementType, [](Query<Array, int32_t>& query) {
    query.value = TypeNumber(query.self->shape().type());
  });
  for (const EntryPoint name : {Buffer_Dimensions, Buffer_UnpaddedDimensions})
    table.Define(
        name, [](Query<Array, List<int64_t>>& query) { query.value = query.self->shape().dims(); });
  table.Define(Buffer_DynamicDimensionIndices,
               [](Query<Array, List<size_t>>& query) { query.value = {}; });
  table.Define(Buffer_OnDeviceSizeInBytes,
               [](Query<Array, size_t>& query) { query.value = query.self->shape().byte_size(); });
  table.Define(Buffer_Device,
               [](Query<Array, Device*>& query) { query.value = query.self->memory()->device; });
  table.Define(Buffer_Memory,
               [](Query<Array, Memory*>& query) { query.value = query.self->memory(); });
  table.Define(Buffer_IsOnCpu, [](Query<Array, bool>& query) { query.value = true; });
  table.Define(Buffer_ReadyEvent, [](Query<Array, Event*>& query) { query.value = PastEvent(); });
}

}  // namespace hlocc::pjrt
