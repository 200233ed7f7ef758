// An array in a data file. Its shape is known from a header, so it can be checked against a
// parameter before any memory is spent on its values.
#pragma once

#include <functional>
#include <string>

#include "lib/io/bytes.h"
#include "lib/ir/literal.h"

namespace hlocc {

struct StoredArray {
  std::string key;     // Empty where the file holds one array without a name.
  std::string origin;  // For messages: "'w' in weights.npz".
  Shape shape;
  // NumPy saves f8 and 4-bit types as plain bytes. `shape` then says u8, and the reader supplies
  // the type.
  bool untyped = false;
  // Gives a literal of `shape`.
  std::function<absl::StatusOr<Literal>()> read;
  // Why there is no shape, and `read` fails, as for an array of strings. That matters only if the
  // array is used: a checkpoint may hold others beside its weights.
  absl::Status status;
};

StoredArray UnreadableArray(const absl::Status& reason);

struct NamedArray {
  std::string key;
  Literal value;
};

// An error unless the sizes are valid and their product fits well within 64 bits.
absl::StatusOr<Shape> MakeArrayShape(ElementType type, const Dims& dims);

// Shares `bytes` if they are aligned for the element type, and copies them otherwise.
Literal LiteralOfBytes(const Shape& shape, const Bytes& bytes);

std::string_view BytesOf(const Literal& array);

// "ORIGIN: MESSAGE".
absl::Status Blame(const std::string& origin, const absl::Status& status);

}  // namespace hlocc
