// Reads the types, attributes and locations of MLIR text.
#pragma once

#include <optional>
#include <vector>

#include "lib/stablehlo/scanner.h"
#include "lib/support/string_map.h"

namespace hlocc::stablehlo {

using Types = absl::InlinedVector<const Shape*, 4>;

class AttributeParser {
 public:
  AttributeParser(Program& program, Scanner& scanner) : program_(program), scanner_(scanner) {}

  const Shape* ParseType();
  Types ParseTypes();        // `a, b`
  Types ParseResultTypes();  // `a` or `(a, b)`
  const Attr* FunctionType(const Types& arguments, const Types& results);

  // In an op's own syntax a number has no type, and a colon after it is the op's.
  const Attr* ParseAttribute(bool has_type = true);
  void ParseDictionary(Fields& fields);  // Appends to them.
  std::string_view ParseString();
  std::string_view ParseSymbol();
  const Attr* ParseConvolutionLabels();  // `[b, 0, f]x[0, i, o]->[b, 0, f]`
  const Attr* ParseMesh();               // `<["x"=2]>`
  const Attr* ParseAxes();               // `{"x", "y"}`

  // `loc(...)`, or null if that is not next.
  const Origin* ParseOrigin();

  // Reads `#name = ...`, `!name = ...` or `{-# ... #-}`, if one is next.
  bool ParseDefinition();
  // Gives each `dense_resource` its values, which come last in a file.
  void ResolveResources();

 private:
  struct Resource {
    std::string_view name;
    const Shape* type;
    Attr* attribute;
  };

  NestingGuard Nest() {
    return {depth_, kMaxNesting, program_.LocationOf(scanner_.Rest().substr(0, 1))};
  }
  Shape ParseTensorType();
  ElementType ParseElementType();
  const Attr* ParseNumber(bool has_type);
  const Attr* ParseWord();
  const Attr* ParseDense();
  const Attr* ParseResource();
  const Attr* ParseDialectAttribute();
  const Attr* ParseStruct();
  const Attr* ParseSharding();
  Origin ParseOriginBody();
  Origin* OriginNamed(std::string_view alias);

  Program& program_;
  Scanner& scanner_;
  int depth_ = 0;
  StringViewMap<const Shape*> types_;  // By their text or alias.
  StringViewMap<const Attr*> aliases_;
  StringViewMap<Origin*> origins_;
  StringViewMap<std::string_view> blobs_;
  std::vector<Resource> resources_;
};

}  // namespace hlocc::stablehlo
