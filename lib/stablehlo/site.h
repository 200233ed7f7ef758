// One op as it is being imported: checked access to its operands, attributes and regions, and the
// making of instructions that are checked against their shape rules and carry the op's place.
#pragma once

#include "lib/ir/expr.h"
#include "lib/stablehlo/importer.h"

namespace hlocc::stablehlo {

class Site {
 public:
  Site(Importer& importer, const Op& op, Operands operands);
  Site(const Site&) = delete;

  Importer& importer() const { return importer_; }
  const Op& op() const { return op_; }

  // The message follows the op's name.
  template <typename... Args>
  [[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) const {
    Refuse(op_.location, "{} {}", op_.name, Format(format, std::forward<Args>(args)...));
  }
  template <typename... Args>
  [[noreturn]] void Unsupported(fmt::format_string<Args...> format, Args&&... args) const {
    Refuse(UnsupportedErrorAt(op_.location, "{} {}", op_.name,
                              Format(format, std::forward<Args>(args)...)));
  }

  Operands operands;
  void ExpectOperands(size_t count) const;
  Instruction* Array(size_t operand) const;
  // The elements of an integer operand that gives sizes, and so must be known by now.
  Dims Known(const Instruction* operand) const;
  int64_t KnownScalar(const Instruction* operand) const;

  // The types of the results as they are written, perhaps with a `?`.
  const Shape& Declared(int32_t result = 0) const;
  std::vector<Shape> AllDeclared() const;
  const Region& RegionAt(size_t index) const;

  const Attr* Find(std::string_view name) const { return stablehlo::Find(op_.attributes, name); }
  const Attr& Get(std::string_view name) const;
  const Attr& Part(const Attr& dictionary, std::string_view name) const;
  int64_t IntOf(const Attr& value) const;
  double RealOf(const Attr& value) const;
  Dims IntsOf(const Attr& value) const;  // Of a list or a tensor, in row-major order.
  int64_t Int(std::string_view name) const { return IntOf(Get(name)); }
  int64_t Int(std::string_view name, int64_t absent) const;
  Dims Ints(std::string_view name) const { return IntsOf(Get(name)); }
  // There must be `count` of them, unless they are absent.
  Dims Ints(std::string_view name, size_t count, int64_t absent) const;
  std::string_view String(std::string_view name) const;

  // `shape` has what the op's shape rule leaves open.
  Instruction* Emit(Opcode opcode, Operands inputs, std::vector<Attribute> attributes = {},
                    const Shape& shape = {});
  Instruction* Parameter(int64_t number, const Shape& shape, std::string_view name = "parameter");
  Instruction* Constant(Literal value);
  Instruction* Dense(const Attr& value);
  Instruction* Zeros(const Shape& array);
  Instruction* Convert(Instruction* x, ElementType type);
  Instruction* Reshape(Instruction* x, Dims sizes);
  Instruction* Tuple(Operands elements) { return Emit(Opcode::kTuple, std::move(elements)); }
  Instruction* OneOrTuple(Operands values) {
    return values.size() == 1 ? values[0] : Tuple(values);
  }
  Operands Elements(Instruction* tuple);
  // The op's results, of an instruction that has them in a tuple unless there is one.
  Operands Results(Instruction* inst) {
    return op_.result_count == 1 || !inst->shape().is_tuple() ? Operands{inst} : Elements(inst);
  }

  // For formulas on operands whose shapes have been checked.
  Builder& builder();
  Expr Formula(Instruction* x) { return {builder(), x}; }

  // A region that is applied to elements, as a computation.
  Computation* Applied(size_t region);
  // The function of that name, for these arguments.
  Computation* Callee(std::string_view name, const Operands& arguments);
  // The same, for arguments of the types that it declares.
  Computation* Callee(std::string_view name);
  Operands Call(std::string_view name, const Operands& arguments);

 private:
  const Op& FunctionNamed(std::string_view name) const;
  Computation* Instance(const Op& function, const std::vector<Shape>& shapes,
                        const std::vector<const Literal*>& constants);
  void Place(Instruction& inst) const;

  Importer& importer_;
  const Op& op_;
  std::optional<Shared<Provenance>> provenance_;
  std::unique_ptr<Instruction> origin_;  // For the builder.
  std::optional<Builder> builder_;
};

std::vector<Shape> ShapesOf(const Operands& values);

}  // namespace hlocc::stablehlo
