// Modules, computations and instructions.
//
// A computation keeps its instructions in an order in which operands come first, so every graph
// walk is a loop. That order is also the schedule: instructions with side effects run in it. There
// are no lists of users to keep up to date. A pass that needs them builds a `Users`, and changes
// the graph through `Rewrite` (rewrite.h), which takes one sweep.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lib/ir/attribute.h"
#include "lib/ir/opcode.h"
#include "lib/ir/shape.h"
#include "lib/support/status.h"

namespace hlocc {

class Instruction;
class Module;
class SourceFile;

using Operands = absl::InlinedVector<Instruction*, 3>;

class Instruction {
 public:
  Instruction(Opcode opcode, Shape shape, Operands operands = {},
              std::vector<Attribute> attributes = {});
  Instruction(const Instruction&);
  ~Instruction();

  Opcode opcode() const { return opcode_; }
  bool Is(Opcode opcode) const { return opcode_ == opcode; }
  bool HasTrait(uint32_t traits) const { return hlocc::HasTrait(opcode_, traits); }
  // Includes bitcast-convert between types of one width. Select and clamp may have scalar operands.
  bool IsElementwise() const;

  const Shape& shape() const { return shape_; }
  void set_shape(Shape shape) { shape_ = std::move(shape); }
  ElementType type() const { return shape_.type(); }
  const Dims& dims() const { return shape_.dims(); }
  int64_t rank() const { return shape_.rank(); }

  const Operands& operands() const { return operands_; }
  Operands& mutable_operands() { return operands_; }
  Instruction* operand(int64_t i) const { return operands_[i]; }
  int64_t operand_count() const { return std::ssize(operands_); }

  const std::vector<Instruction*>& control_predecessors() const { return control_predecessors_; }
  std::vector<Instruction*>& mutable_control_predecessors() { return control_predecessors_; }

  // The attribute's value, or its default when it is absent.
  template <typename T>
  const T& Get(AttrKey<T> key) const {
    return *std::get_if<T>(&GetValue(key.id));
  }
  template <KeywordEnum Enum>
  Enum Get(AttrKey<Enum> key) const {
    return static_cast<Enum>(std::get_if<Keyword>(&GetValue(key.id))->index);
  }
  const AttrValue& GetValue(AttrId id) const;
  bool Has(AttrId id) const;
  void Set(Attribute attribute);
  void Erase(AttrId id);
  const std::vector<Attribute>& attributes() const { return attributes_; }  // Sorted by id.

  const Literal& literal() const { return Get(attr::kLiteral); }

  // Every computation that an attribute names.
  std::vector<Computation*> CalledComputations() const;
  void ReplaceCalledComputation(const Computation* from, Computation* to);
  // A conditional's branches; branch i takes operand i + 1. On a pred, branch 0 is the true one.
  std::vector<Computation*> Branches() const;

  // Unique within the computation.
  const std::string& name() const { return name_; }
  // Where the opcode stands in the text. Instructions made by a rewrite inherit it.
  Location location() const { return location_; }
  void set_location(Location location) { location_ = location; }

  Computation* parent() const { return parent_; }
  // The position in parent()->instructions(), for side tables. Valid until the computation changes.
  int64_t position() const { return position_; }

 private:
  friend class Computation;

  Opcode opcode_;
  Shape shape_;
  Operands operands_;
  std::vector<Attribute> attributes_;
  std::vector<Instruction*> control_predecessors_;
  std::string name_;
  Location location_;
  Computation* parent_ = nullptr;
  int64_t position_ = 0;
};

// Hands out names that differ from all it has handed out before.
class NameUniquer {
 public:
  // `wanted` if it is free, and otherwise `wanted` with another numeric suffix.
  std::string Take(std::string wanted);
  bool empty() const { return taken_.empty(); }

 private:
  absl::flat_hash_set<std::string> taken_;
  int64_t next_suffix_ = 1;
};

class Computation {
 public:
  Computation(const Computation&) = delete;
  ~Computation();

  const std::string& name() const { return name_; }
  Module* parent() const { return parent_; }

  // Operands and control predecessors come before their users.
  const std::vector<Instruction*>& instructions() const { return order_; }
  Instruction* root() const { return root_; }
  void set_root(Instruction* root) { root_ = root; }
  // By parameter number. Takes a sweep over the instructions.
  std::vector<Instruction*> Parameters() const;

  // Appends a copy of `instruction`, named `name` if that is free, or after its opcode.
  Instruction* Add(const Instruction& instruction, std::string name = "");
  Instruction* Add(std::unique_ptr<Instruction> instruction, std::string name = "");
  // A quicker Add, for a caller that never gives the same name twice.
  Instruction* AddDistinct(std::unique_ptr<Instruction> instruction, std::string name);

  // Reorders the instructions, and frees those that `order` leaves out.
  void SetInstructions(std::vector<Instruction*> order);
  // Empties instructions() without freeing any, so that a rewrite can Append them again between
  // new ones. It must end with SetInstructions.
  std::vector<Instruction*> TakeInstructions() { return std::exchange(order_, {}); }
  void Append(Instruction* instruction);

  Location location;
  std::string execution_thread;  // Empty for the main thread.

 private:
  friend class Module;
  Computation(Module* parent, std::string name);
  Instruction* Adopt(std::unique_ptr<Instruction> instruction, std::string name);

  Module* parent_;
  std::string name_;
  std::vector<std::unique_ptr<Instruction>> owned_;
  std::vector<Instruction*> order_;
  Instruction* root_ = nullptr;
  NameUniquer names_;  // Filled by the first Add.
};

// One entry of `input_output_alias`. The indices are paths into nested tuples.
struct InputOutputAlias {
  Dims output_index;
  int64_t parameter = 0;
  Dims parameter_index;
  bool must_alias = false;
};

// What stands before a module's computations.
struct ModuleHeader {
  struct EntryLayout {
    std::vector<Shape> parameters;
    Shape result;
  };

  std::string ResultName(size_t array) const {
    return array < result_names.size() ? result_names[array] : "";
  }

  std::string name;
  Location location;
  std::optional<EntryLayout> entry_layout;
  std::vector<InputOutputAlias> aliases;
  bool is_scheduled = false;
  int64_t replica_count = 1;
  int64_t num_partitions = 1;
  // Whether a partitioner has made this the program of one device, so that its shardings only say
  // how it was shared out.
  bool is_partitioned = false;
  // Whether every device takes all of each argument, and ends with all of each result.
  bool has_whole_arrays = false;
  // What the exporting program calls each array of the result, depth first. Empty, or "", for none.
  std::vector<std::string> result_names;
  std::string planned_for;  // The machine that the kernels' plans suit. May be empty.
  // Header attributes that hlocc does not interpret: each name with the text of its value.
  std::vector<std::pair<std::string, std::string>> other_attributes;
  std::shared_ptr<const StackTables> stack_tables;  // May be null.
  // The text that the module was parsed from, which locations refer to. May be null.
  std::shared_ptr<const SourceFile> source;
};

class Module {
 public:
  explicit Module(std::string name);
  Module(const Module&) = delete;
  ~Module();

  const std::string& name() const { return header.name; }
  Computation* entry() const { return entry_; }
  void set_entry(Computation* entry) { entry_ = entry; }

  // An empty computation, named `name` if that is free.
  Computation* AddComputation(std::string name);
  // A copy of `computation` that calls the same computations.
  Computation* CloneComputation(const Computation& computation);

  // All computations, callees before their callers and otherwise in order of creation. A snapshot:
  // the caller may add computations while it walks the list.
  std::vector<Computation*> Computations() const;
  // Frees the computations that the entry does not reach. Returns whether there were any.
  bool RemoveUnusedComputations();

  std::unique_ptr<Module> Clone() const;

  ModuleHeader header;

 private:
  std::vector<std::unique_ptr<Computation>> computations_;
  Computation* entry_ = nullptr;
  NameUniquer names_;
};

}  // namespace hlocc
