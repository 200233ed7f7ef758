// Spellings that are not rows of the op table: XLA's abbreviation of asynchronous ops, the opcodes
// and attributes of 2017 to 2019, and the newest. The parser turns each into one plain form.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/ir/builder.h"
#include "lib/text/lexer.h"

namespace hlocc {

// What a word in the place of an opcode means.
struct OpSpelling {
  Opcode opcode;
  std::optional<Direction> direction;  // Of `less-than` and its kin, which are now `compare`.
  std::optional<Opcode> wrapped;       // The `OP` of `OP-start`.
  bool is_tuple_select = false;
  bool is_base_two = false;  // `exp2` or `log2`.
};

std::optional<OpSpelling> FindOpSpelling(std::string_view word);
// The message for a word that has no such meaning.
std::string ExplainUnknownOpcode(std::string_view word);

// Today's name for an old attribute, and otherwise `name`.
std::string_view ModernAttributeName(std::string_view name);
// Reads `{0,0,1,1}`, the group of each replica, as replica_groups.
DeviceGroups ParseReplicaGroupIds(Lexer& lexer);

// Leaves a comparison its `order` only where `type` cannot say the same: order=TOTAL on floats
// becomes type=TOTALORDER, which every XLA reads, and the order that a type has anyway is dropped.
void NormalizeOrder(Instruction& compare);

// Moves the attributes of `wrapped` from `start` into a new computation that holds only that op.
absl::Status WrapAsyncOp(Module& module, Instruction& start, Opcode wrapped);
// Gives a sort a comparator that orders it by its first operand, ascending.
absl::Status AddDefaultComparator(Module& module, Instruction& sort);
// The selects that `tuple_select` stands for, one for each leaf.
absl::StatusOr<Instruction*> ExpandTupleSelect(Computation& computation,
                                               const Instruction& tuple_select);
// Gives a dynamic slice or update that has one vector of start indices a scalar for each dimension.
void SplitIndexVector(Computation& computation, Instruction& inst);

}  // namespace hlocc
