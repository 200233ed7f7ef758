#include "lib/ir/literal.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "lib/support/status.h"

namespace hlocc {
namespace {

// calloc, unlike an aligned allocation and a memset, leaves large blocks untouched until used.
std::shared_ptr<std::byte> AllocateZeros(int64_t bytes) {
  constexpr uintptr_t kAlignment = 64;
  void* block = std::calloc(bytes + kAlignment, 1);
  if (block == nullptr) throw std::bad_alloc();
  const uintptr_t skip = -reinterpret_cast<uintptr_t>(block) % kAlignment;
  return {static_cast<std::byte*>(block) + skip, [block](std::byte*) { std::free(block); }};
}

uint64_t ValueMask(ElementType type) { return ~uint64_t{0} >> (64 - BitWidth(type)); }

template <typename T>
T Read(const std::byte* data, int64_t i) {
  T value;
  std::memcpy(&value, data + i * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Write(std::byte* data, int64_t i, T value) {
  std::memcpy(data + i * sizeof(T), &value, sizeof(T));
}

Literal TakeLeaves(const Shape& shape, std::span<const Literal>& leaves) {
  if (!shape.is_tuple()) {
    const Literal& leaf = leaves.front();
    leaves = leaves.subspan(1);
    return leaf;
  }
  std::vector<Literal> elements;
  for (const Shape& element : shape.elements()) elements.push_back(TakeLeaves(element, leaves));
  return Literal::Tuple(std::move(elements));
}

}  // namespace

Literal::Literal(const Shape& shape) : shape_(shape.WithoutLayout()) {
  if (shape.is_array()) bytes_ = AllocateZeros(shape.byte_size());
  for (const Shape& element : shape.elements()) elements_.emplace_back(element);
}

Literal Literal::Tuple(std::vector<Literal> elements) {
  std::vector<Shape> shapes;
  shapes.reserve(elements.size());
  for (const Literal& element : elements) shapes.push_back(element.shape());
  Literal tuple;
  tuple.shape_ = Shape::Tuple(std::move(shapes));
  tuple.elements_ = std::move(elements);
  return tuple;
}

Literal Literal::Wrap(const Shape& shape, std::shared_ptr<std::byte> bytes) {
  Literal literal;
  literal.shape_ = shape.WithoutLayout();
  literal.bytes_ = std::move(bytes);
  return literal;
}

Literal Literal::Elided(const Shape& shape, const Literal* bare_value) {
  Literal literal = Wrap(shape, nullptr);
  literal.elided_ = true;
  if (bare_value != nullptr) literal.bare_value_ = std::make_shared<const Literal>(*bare_value);
  return literal;
}

Literal Literal::FromDouble(ElementType type, double value) {
  Literal literal{Shape(type)};
  literal.SetDouble(0, value);
  return literal;
}

Literal Literal::FromInt(ElementType type, int64_t value) {
  Literal literal{Shape(type)};
  literal.SetInt(0, value);
  return literal;
}

bool Literal::is_elided() const {
  return elided_ || std::ranges::any_of(elements_, &Literal::is_elided);
}

std::vector<Literal> Literal::Leaves() const {
  if (!shape_.is_tuple()) return {*this};
  std::vector<Literal> leaves;
  for (const Literal& element : elements_) {
    for (Literal& leaf : element.Leaves()) leaves.push_back(std::move(leaf));
  }
  return leaves;
}

Literal Literal::FromLeaves(const Shape& shape, std::span<const Literal> leaves) {
  return TakeLeaves(shape, leaves);
}

Literal Literal::Clone() const {
  Literal copy = *this;
  for (Literal& element : copy.elements_) element = element.Clone();
  if (bytes_) {
    copy.bytes_ = AllocateZeros(shape_.byte_size());
    std::memcpy(copy.mutable_data(), data(), shape_.byte_size());
  }
  return copy;
}

uint64_t Literal::GetBits(int64_t i) const {
  switch (ByteWidth(type())) {
    case 1:
      if (type() == ElementType::kPred) return Read<uint8_t>(data(), i) != 0 ? 1 : 0;
      return Read<uint8_t>(data(), i) & ValueMask(type());
    case 2:
      return Read<uint16_t>(data(), i);
    case 4:
      return Read<uint32_t>(data(), i);
    case 8:
      return Read<uint64_t>(data(), i);
    default:
      HLOCC_FAIL("{} has no 64-bit encoding", type());
  }
}

void Literal::SetBits(int64_t i, uint64_t bits) {
  switch (ByteWidth(type())) {
    case 1:
      return Write<uint8_t>(mutable_data(), i, bits & ValueMask(type()));
    case 2:
      return Write<uint16_t>(mutable_data(), i, bits);
    case 4:
      return Write<uint32_t>(mutable_data(), i, bits);
    case 8:
      return Write<uint64_t>(mutable_data(), i, bits);
    default:
      HLOCC_FAIL("{} has no 64-bit encoding", type());
  }
}

int64_t Literal::GetInt(int64_t i) const {
  const int unused = IsSigned(type()) ? 64 - BitWidth(type()) : 0;
  return static_cast<int64_t>(GetBits(i) << unused) >> unused;
}

double Literal::GetDouble(int64_t i) const {
  if (IsFloat(type())) return DecodeFloat(type(), GetBits(i));
  if (IsComplex(type())) return GetComplex(i).real();
  return IsSigned(type()) ? static_cast<double>(GetInt(i)) : static_cast<double>(GetBits(i));
}

std::complex<double> Literal::GetComplex(int64_t i) const {
  if (type() == ElementType::kC64) return Read<std::complex<float>>(data(), i);
  if (type() == ElementType::kC128) return Read<std::complex<double>>(data(), i);
  return GetDouble(i);
}

void Literal::SetInt(int64_t i, int64_t value) {
  if (!IsInteger(type())) return SetDouble(i, static_cast<double>(value));
  SetBits(i, value);
}

void Literal::SetDouble(int64_t i, double value) {
  if (IsFloat(type())) return SetBits(i, EncodeFloat(type(), value));
  if (IsComplex(type())) return SetComplex(i, value);
  if (type() == ElementType::kPred) return SetBits(i, value != 0 ? 1 : 0);
  SetBits(i, value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                       : static_cast<uint64_t>(value));
}

void Literal::SetComplex(int64_t i, std::complex<double> value) {
  if (type() == ElementType::kC64) return Write(mutable_data(), i, std::complex<float>(value));
  Write(mutable_data(), i, value);
}

bool Literal::IsSplat() const {
  if (!shape_.is_array() || elided_ || shape_.element_count() == 0) return false;
  const int width = ByteWidth(type());
  return std::memcmp(data(), data() + width, shape_.byte_size() - width) == 0;
}

bool Literal::operator==(const Literal& other) const {
  if (elided_ || other.elided_ || shape_ != other.shape_) return false;
  if (!shape_.is_array()) return elements_ == other.elements_;
  return data() == other.data() || std::memcmp(data(), other.data(), shape_.byte_size()) == 0;
}

}  // namespace hlocc
