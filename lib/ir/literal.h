// A value: an array in row-major order, a token, or a tuple of literals.
//
// Copies share their bytes, so passing a literal around is cheap. Only the code that has just made
// one writes to it.
#pragma once

#include <complex>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "lib/ir/shape.h"

namespace hlocc {

class Literal {
 public:
  Literal() = default;                   // The empty tuple.
  explicit Literal(const Shape& shape);  // All zeros. Arrays are aligned to 64 bytes.
  static Literal Tuple(std::vector<Literal> elements);
  // An array over bytes that something else owns, such as a mapped file.
  static Literal Wrap(const Shape& shape, std::shared_ptr<std::byte> bytes);
  // `{...}`: the text left the values out. It has no bytes, and cannot be run. It may remember
  // one bare scalar that was written in their place.
  static Literal Elided(const Shape& shape, const Literal* bare_value = nullptr);
  // A scalar of any array type, converted as SetDouble or SetInt does.
  static Literal FromDouble(ElementType type, double value);
  static Literal FromInt(ElementType type, int64_t value);

  const Shape& shape() const { return shape_; }
  ElementType type() const { return shape_.type(); }
  bool is_elided() const;  // In any leaf.
  const Literal* bare_value() const { return bare_value_.get(); }

  const std::vector<Literal>& elements() const { return elements_; }
  std::vector<Literal> Leaves() const;  // Depth first.
  static Literal FromLeaves(const Shape& shape, std::span<const Literal> leaves);

  const std::byte* data() const { return bytes_.get(); }
  std::byte* mutable_data() { return bytes_.get(); }
  bool is_shared() const { return bytes_.use_count() > 1; }

  // The same bytes under another shape of the same size.
  Literal Reshaped(const Shape& shape) const { return Wrap(shape, bytes_); }
  Literal Clone() const;

  // Element `i` in row-major order. Bits: the encoding, zero-extended; not for c128.
  uint64_t GetBits(int64_t i) const;
  void SetBits(int64_t i, uint64_t bits);
  // Of pred and integer arrays, extended as the type's signedness says.
  int64_t GetInt(int64_t i) const;
  // Of any array; GetDouble gives the real part. Integers wrap and floats round to nearest even.
  double GetDouble(int64_t i) const;
  std::complex<double> GetComplex(int64_t i) const;
  void SetInt(int64_t i, int64_t value);
  void SetDouble(int64_t i, double value);  // For an integer type, `value` must be in range.
  void SetComplex(int64_t i, std::complex<double> value);  // Of complex arrays.

  bool IsSplat() const;  // An array of one or more elements that all have the same bits.

  // The same shape and the same bits. An elided literal equals nothing.
  bool operator==(const Literal& other) const;

 private:
  Shape shape_;
  std::shared_ptr<std::byte> bytes_;
  std::vector<Literal> elements_;
  std::shared_ptr<const Literal> bare_value_;
  bool elided_ = false;
};

}  // namespace hlocc
