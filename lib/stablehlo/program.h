// A StableHLO program as a tree of generic ops. The text reader and the bytecode reader both fill
// one, and the importer turns it into a module without knowing which did.
//
// Where the forms differ, the tree has ops as text names them (`stablehlo.gather`), and attributes
// as bytecode does: flat, so `offset_dims` rather than `dimension_numbers =
// #stablehlo.gather<...>`. Everything here that is given bad input refuses (refusal.h).
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/ir/literal.h"
#include "lib/ir/provenance.h"
#include "lib/support/refusal.h"
#include "lib/support/source_file.h"

namespace hlocc::stablehlo {

struct Attr;

struct Field {
  std::string_view name;  // Empty in a list.
  const Attr* value;
};
using Fields = absl::InlinedVector<Field, 2>;

// Null if there is none.
const Attr* Find(const Fields& fields, std::string_view name);

struct Attr {
  enum Kind : uint8_t { kInteger, kFloat, kString, kType, kDense, kList, kDictionary, kUnknown };

  Kind kind = kUnknown;
  int64_t integer = 0;  // A bool and a unit are integers of type i1.
  double real = 0;
  // Of kString, which also stands for a symbol, a word of an enum and the name of an element type.
  // Of a number, its type. Of kUnknown, what to call it.
  std::string_view text;
  const Shape* shape = nullptr;     // Of kType and kDense.
  const Literal* values = nullptr;  // Of kDense. A scalar stands for all of the elements.
  Fields items;
};

// Shardy's attributes are dictionaries.
//   mesh:     axes, a dictionary of sizes; and device_ids, a list
//   sharding: mesh, a symbol or a mesh; dimensions, a list of lists of axes; unreduced, a list
// An axis is its name, and a part of an axis is kUnknown.

// One step of an MLIR location: a name or a line, and what it wraps.
struct Origin {
  std::string_view name;
  std::string_view file;
  int64_t line = 0;
  const Origin* inner = nullptr;
};

// The outermost name, and the line of the innermost call.
Provenance ProvenanceOf(const Origin* origin);

// Values are numbered in the order in which they are defined, an op's results after its regions.
using Value = int32_t;

struct Op;

struct Region {
  Value first_value = 0;  // Its arguments start here, and what it captures is below.
  std::vector<const Origin*> arguments;
  std::vector<Op> ops;
};

struct Op {
  std::string_view name;
  absl::InlinedVector<Value, 4> operands;
  Value first_result = 0;
  int32_t result_count = 0;
  Fields attributes;
  std::vector<Region> regions;
  Location location;
  const Origin* origin = nullptr;
};

// The tree, and what its pointers and views refer to. A `?` in a type is Shape::kUnbounded.
class Program {
 public:
  explicit Program(std::shared_ptr<const SourceFile> source) : source_(std::move(source)) {}
  Program(const Program&) = delete;

  const std::shared_ptr<const SourceFile>& source() const { return source_; }
  // Of a view into the source.
  Location LocationOf(std::string_view part) const;

  Value NewValue(const Shape* type);
  Value value_count() const { return static_cast<Value>(value_types_.size()); }
  const Shape& TypeOf(Value value) const { return *value_types_[value]; }
  bool has_symbolic_sizes() const { return has_symbolic_sizes_; }

  // Checks the limits on shapes.
  const Shape* Keep(Shape type, Location location);
  const Attr* Keep(Attr attribute) { return &attributes_.emplace_back(std::move(attribute)); }
  Origin* Keep(Origin origin) { return &origins_.emplace_back(origin); }
  std::string_view Keep(std::string text) { return strings_.emplace_back(std::move(text)); }

  const Attr* Integer(int64_t value, std::string_view type = "");
  const Attr* String(std::string_view text);
  const Attr* Type(const Shape* type);
  const Attr* Dense(const Shape* type, Literal values);
  const Attr* List(Fields items);
  const Attr* Integers(const Dims& values);
  const Attr* Dictionary(Fields items);
  const Attr* Unknown(std::string_view what);

  Op module;  // With one region, of functions and meshes.

 private:
  std::shared_ptr<const SourceFile> source_;
  std::vector<const Shape*> value_types_;
  bool has_symbolic_sizes_ = false;
  std::deque<Shape> types_;
  std::deque<Attr> attributes_;
  std::array<const Attr*, 256> small_integers_ = {};
  std::deque<Literal> literals_;
  std::deque<Origin> origins_;
  std::deque<std::string> strings_;
};

// Whether any array in `type` has a `?`.
bool IsSymbolic(const Shape& type);
// `array` with each `?` that has a bound made a dynamic dimension. kUnbounded is no bound.
Shape WithBounds(const Shape& array, const Dims& bounds);

// For MLIR's `i1`, `ui8`, `f8E4M3FN`, `index` and so on.
std::optional<ElementType> FindMlirType(std::string_view name);

}  // namespace hlocc::stablehlo
