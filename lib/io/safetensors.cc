#include "lib/io/safetensors.h"

#include <nlohmann/json.hpp>

namespace hlocc {
namespace {

using Json = nlohmann::json;
using enum ElementType;

constexpr int kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct Dtype {
  std::string_view name;
  ElementType type;
};

// clang-format off
constexpr Dtype kDtypes[] = {
    {"BOOL", kPred}, {"I8", kS8}, {"I16", kS16}, {"I32", kS32}, {"I64", kS64},
    {"U8", kU8}, {"U16", kU16}, {"U32", kU32}, {"U64", kU64},
    {"F16", kF16}, {"BF16", kBF16}, {"F32", kF32}, {"F64", kF64}, {"C64", kC64},
    {"F8_E5M2", kF8E5M2}, {"F8_E4M3", kF8E4M3FN}, {"F8_E8M0", kF8E8M0FNU},
    {"F8_E5M2FNUZ", kF8E5M2FNUZ}, {"F8_E4M3FNUZ", kF8E4M3FNUZ}};
// clang-format on

std::optional<Dims> SizesAt(const Json& entry, const char* field) {
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  Dims sizes;
  for (const Json& size : *list) {
    if (!size.is_number_unsigned() || size.get<int64_t>() < 0) return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

struct Tensor {
  int64_t offset;
  int64_t end;
  StoredArray array;
};

absl::StatusOr<Tensor> OpenTensor(const Json& entry, const Bytes& data) {
  const std::optional<Dims> dims = SizesAt(entry, "shape");
  const std::optional<Dims> range = SizesAt(entry, "data_offsets");
  const auto dtype = entry.find("dtype");
  if (!dims || !range || range->size() != 2 || dtype == entry.end() || !dtype->is_string()) {
    return Error("its entry in the header is damaged");
  }
  const auto& name = dtype->get_ref<const std::string&>();
  const auto* const known = std::ranges::find(kDtypes, name, &Dtype::name);
  const int64_t begin = range->front();
  const int64_t end = range->back();
  if (end > data.size) return Error("the file is cut short inside its data");
  if (known == std::end(kDtypes))
    return Tensor{begin, end,
                  UnreadableArray(UnsupportedError("hlocc cannot read the type '{}'", name))};
  HLOCC_ASSIGN_OR_RETURN(const Shape shape, MakeArrayShape(known->type, *dims));
  if (end - begin != shape.byte_size()) {
    return Error("{} takes {} bytes, but the header gives it {}", shape, shape.byte_size(),
                 end - begin);
  }
  const Bytes bytes = data.Slice(begin, end - begin);
  return Tensor{begin, end, {.shape = shape, .read = [=] { return LiteralOfBytes(shape, bytes); }}};
}

// Writers order the data by type or by spelling, but arrays that are taken one after another, as by
// an infeed, must come in the order in which they were numbered.
void SortByNumber(std::vector<StoredArray>& arrays) {
  const auto stem = [](const StoredArray& array) {
    return std::string_view(array.key).substr(0, array.key.find_last_not_of("0123456789") + 1);
  };
  if (std::ranges::adjacent_find(arrays, std::not_equal_to(), stem) != arrays.end()) return;
  std::ranges::sort(arrays, {}, [](const StoredArray& array) {
    return std::pair(array.key.size(), std::string_view(array.key));
  });
}

}  // namespace

bool LooksLikeSafetensors(std::string_view file) {
  return file.size() > kLengthBytes && file[kLengthBytes] == '{' &&
         ReadLittleEndian(file.substr(0, kLengthBytes)) <= kMaxHeaderBytes;
}

absl::StatusOr<std::vector<StoredArray>> OpenSafetensors(const Bytes& file) {
  if (!LooksLikeSafetensors(file.view())) return Error("it is not a .safetensors file");
  const auto length = static_cast<int64_t>(ReadLittleEndian(file.view().substr(0, kLengthBytes)));
  if (length > file.size - kLengthBytes) return Error("it is cut short inside its header");
  const Json header = Json::parse(file.view().substr(kLengthBytes, length), nullptr,
                                  /*allow_exceptions=*/false);
  if (!header.is_object()) return Error("its header is not valid JSON");

  const Bytes data = file.Slice(kLengthBytes + length, file.size - kLengthBytes - length);
  std::vector<Tensor> tensors;
  int64_t end = 0;
  for (auto entry = header.begin(); entry != header.end(); ++entry) {
    if (entry.key() == "__metadata__") continue;
    absl::StatusOr<Tensor> tensor = OpenTensor(*entry, data);
    if (!tensor.ok()) return Blame(Format("'{}'", entry.key()), tensor.status());
    tensor->array.key = entry.key();
    end = std::max(end, tensor->end);
    tensors.push_back(*std::move(tensor));
  }
  // The format forbids them, and bytes that were put in anywhere have moved the data after them.
  if (end < data.size) {
    return Error("it has {} byte(s) more than its header lists; was it copied as text?",
                 data.size - end);
  }
  std::ranges::stable_sort(tensors, {}, &Tensor::offset);
  std::vector<StoredArray> arrays;
  for (Tensor& tensor : tensors) arrays.push_back(std::move(tensor.array));
  SortByNumber(arrays);
  return arrays;
}

absl::Status WriteSafetensors(std::span<const NamedArray> given, OutputFile& out) {
  std::vector<NamedArray> arrays(given.begin(), given.end());
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const NamedArray& array) { return ByteWidth(array.value.type()); });
  std::vector<std::string> entries;
  int64_t offset = 0;
  for (const auto& [key, value] : arrays) {
    const auto* const known = std::ranges::find(kDtypes, value.type(), &Dtype::type);
    if (known == std::end(kDtypes)) {
      return Error("'{}' is {}, which a .safetensors file cannot hold; write a .npz", key,
                   value.type());
    }
    const int64_t begin = std::exchange(offset, offset + value.shape().byte_size());
    entries.push_back(Format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                             Json(key).dump(), known->name, fmt::join(value.shape().dims(), ","),
                             begin, offset));
  }
  std::string header = Format("{{{}}}", fmt::join(entries, ","));
  header.resize(RoundUp(std::ssize(header), 8), ' ');
  HLOCC_RETURN_IF_ERROR(out.Write(ToLittleEndian(header.size(), kLengthBytes) + header));
  for (const NamedArray& array : arrays) HLOCC_RETURN_IF_ERROR(out.Write(BytesOf(array.value)));
  return absl::OkStatus();
}

}  // namespace hlocc
