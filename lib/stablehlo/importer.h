// Turns the functions of a program into computations. Three things stand between the two:
//
// - A region may use any value from outside it, and a computation only its parameters. A small
//   constant is written again inside, and loops and branches pass the rest along.
// - Sizes may be symbolic: a type says `?`, and the size is an operand that the program works out
//   from those of its arguments. Those are known here, so such arithmetic is evaluated as it is
//   met, and a function is read once for each set of shapes and small constant arguments.
// - An op may have several results, where an instruction has one tuple.
//
// The ops themselves are in the files that ops.h lists.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <optional>

#include "lib/analysis/placement.h"
#include "lib/ir/module.h"
#include "lib/stablehlo/program.h"
#include "lib/support/string_map.h"
#include "lib/text/provenance.h"

namespace hlocc::stablehlo {

class Importer {
 public:
  // With `specializes`, constants go into the functions that they are passed to, and decide
  // branches.
  Importer(const Program& program, Module& module, bool specializes);

  const Program& program() const { return program_; }
  Module& module() const { return module_; }
  bool specializes() const { return specializes_; }
  Computation* computation() const { return computation_; }

  // The function or mesh of that name, or null.
  const Op* FindSymbol(std::string_view name) const;
  // Null where nothing is known. Errors at `location` will name it.
  std::optional<Shared<Provenance>> Describe(const Origin* origin, Location location);

  const std::shared_ptr<ProvenanceTable>& places() const { return places_; }

  // Appends to computation(), under a name made of `stem`. Nothing is checked.
  Instruction* Append(std::unique_ptr<Instruction> inst, std::string_view stem);
  // A new computation, whose root `body` makes while it is computation().
  Computation* Define(std::string_view name, Location location,
                      absl::FunctionRef<Instruction*()> body);

  // Appends the ops of `region`, which belongs to `owner`, and returns what they return.
  Operands Inline(const Op& owner, const Region& region, const Operands& arguments);
  // The same for a function's body, whose results are checked against its type.
  Operands InlineFunction(const Op& function, const Operands& arguments);

  // The values from outside that the regions use, and that cannot be written again inside.
  std::vector<Value> Captures(std::span<const Region> regions);
  // What stands for a value in the computation that has defined or captured it.
  Instruction*& Binding(Value value) { return values_[value]; }

  // The value of a small array that depends on no parameter, or null.
  const Literal* Fold(const Instruction* inst);

  // Of the innermost call being read that has a line. JAX gives none to the ops of its own
  // functions, so errors there name this.
  Shared<Provenance> caller;
  // Computations of functions, by the function and what it was read for.
  absl::flat_hash_map<std::pair<const Op*, std::string>, Computation*> instances;

  // For sharding.h.
  struct Join {
    Instruction* block = nullptr;
    Placement placement;
  };
  absl::flat_hash_map<const Instruction*, Join> joins;
  Placements* suggested = nullptr;  // Takes the annotations, unless it is null.
  bool has_manual = false;
  bool is_in_manual = false;

 private:
  Instruction* Lookup(Value value, const Op& user);
  void Import(const Op& op);

  const Program& program_;
  Module& module_;
  const bool specializes_;
  Computation* computation_ = nullptr;
  StringViewMap<const Op*> symbols_;
  std::vector<Instruction*> values_;
  absl::flat_hash_set<const Op*> open_functions_;
  absl::flat_hash_map<const Instruction*, std::unique_ptr<Literal>> folded_;
  std::shared_ptr<ProvenanceTable> places_ = std::make_shared<ProvenanceTable>();
  absl::flat_hash_map<const Origin*, Shared<Provenance>> provenances_;
  int64_t names_given_ = 0;
  int64_t ops_left_;
  int depth_ = 0;
};

// Whether `shape` is one that the type stands for.
bool Fits(const Shape& shape, const Shape& type);
// One array as itself, and any other number in a tuple.
Shape OneOrTuple(std::vector<Shape> shapes);

}  // namespace hlocc::stablehlo
