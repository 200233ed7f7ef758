// Turns one PTX statement into instructions. An opcode's function takes the modifiers that it
// knows and the operands that it needs; any that are left make the statement an error, so nothing
// is ever run with part of its meaning ignored.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "targets/gpu/sim/lanewise.h"
#include "targets/gpu/sim/program.h"

namespace hlocc::sim {

// `name` has no dot.
std::optional<Type> TypeNamed(std::string_view name);
std::optional<Space> SpaceNamed(std::string_view name);

struct Operand {
  enum Kind : uint8_t {
    kRegister,  // `row`, of `bits` bits.
    kSink,      // _
    kInteger,   // `value`
    kFloat,     // `value` holds the `bits` bits of it.
    kVariable,  // `value` is its address in `space`.
    kLabel,     // `value` numbers it.
    kFunction,  // `value` indexes it.
    kAddress,   // [elements[0] + value]
    kTensor,    // [elements[0] + value, {a, b}], whose vector is elements[1].
    kVector,    // {a, b}
    kPair,      // a|b
    kList,      // (a, b), or the labels of a `.branchtargets`.
  };
  Kind kind = kInteger;
  bool negated = false;  // !p
  Space space = Space::kGeneric;
  int bits = 0;
  Row row = kNoRow;
  int64_t value = 0;
  std::vector<Operand> elements;
};

struct Statement {
  int line = 0;
  Row guard = kNoRow;
  bool guard_negated = false;
  std::string_view opcode;  // With its modifiers.
  std::vector<Operand> operands;
  uint32_t used_bytes = ~0u;  // From a `.pragma "used_bytes_mask"` before a load.
};

// Appends to one function.
class Decoder {
 public:
  Decoder(Program& program, Function& function) : program_(program), function_(function) {}

  void Decode(const Statement& statement);
  Row NewRows(int count);
  int NewLabel();
  void PlaceLabel(int label) { labels_[label] = function_.code.size(); }
  // The instruction that each label stands before.
  std::span<int> labels() { return labels_; }
  // Of each statement but `wgmma`, if the target has that.
  std::span<const RegisterUse> register_uses() const { return register_uses_; }

  // The rest is for the opcodes' functions.
  Program& program() { return program_; }
  Function& function() { return function_; }
  const Statement& statement() const { return *statement_; }
  std::string_view name() const { return name_; }
  void Require(bool condition) const;  // Otherwise there is no such form of the instruction.
  void RequireArchitecture(int architecture) const;
  void RequireSpecificArchitecture(int architecture) const;  // 90 for sm_90a.

  bool Take(std::string_view modifier);
  // The index of the one that is there, or -1.
  int TakeOneOf(std::initializer_list<std::string_view> modifiers);
  std::string_view TakeFirst();
  Type TakeType();  // The first that is left.
  Space TakeSpace();

  int operand_count() const { return statement_->operands.size(); }
  const Operand& operand(int index);
  // Only loads, stores and conversions may name a register that is wider than their type.
  Row Source(const Operand& operand, Type type, bool may_be_wider = false);
  Row Result(const Operand& operand, Type type, bool may_be_wider = false);
  Row Source(int index, Type type) { return Source(operand(index), type); }
  Row Result(int index, Type type) { return Result(operand(index), type); }
  int64_t Immediate(int index);
  // The elements of a vector of that length. A scalar is a vector of one.
  std::span<const Operand> Elements(int index, int count);
  // The two results of `a|b`. The second is a predicate, and kNoRow if there is only `a`.
  std::pair<Row, Row> ResultPair(int index, Type type);
  Row Constant(uint64_t value);
  Row Temporary();

  Instruction& Emit(Handler run, std::initializer_list<Row> rows = {});
  // An instruction that waits for the lanes in `members`. It must be the first of its statement.
  Instruction& EmitForWarp(Handler run, std::initializer_list<Row> rows, Row members);
  // Emits result = f(sources...) and returns `result`.
  template <typename F, typename... Rows>
  Row Map(Row result, F, Rows... sources) {
    static_assert(sizeof...(Rows) == Lanewise<F>::kArity);
    Emit(HasVectors() ? Lanewise<F>::AllAtOnce : Lanewise<F>::OneByOne, {result, sources...});
    return result;
  }
  template <typename F, typename... Rows>
  Row MapOneByOne(Row result, F, Rows... sources) {
    static_assert(sizeof...(Rows) == Lanewise<F>::kArity);
    Emit(Lanewise<F>::OneByOne, {result, sources...});
    return result;
  }
  Row Move(Row result, Row source, int bits);
  // An integer of `type` as one of `bits` bits: 32 or 64.
  Row Extend(Row result, Row source, Type type, int bits);
  // Two values of `bits` bits side by side, and back.
  Row Pack(Row result, Row low, Row high, int bits);
  Row ShiftDown(Row result, Row source, int bits);

 private:
  Program& program_;
  Function& function_;
  std::vector<int> labels_;
  std::unordered_map<uint64_t, Row> constants_;
  std::vector<RegisterUse> register_uses_;

  const Statement* statement_ = nullptr;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  int operands_used_ = 0;
  RegisterUse use_;
  Row next_temporary_ = kFirstTemporary;
};

// Each family lists its opcodes. Where two have the same one, the type decides.
struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};
std::span<const Opcode> IntegerOpcodes();
std::span<const Opcode> FloatOpcodes();
std::span<const Opcode> MoveOpcodes();
std::span<const Opcode> ConvertOpcodes();
std::span<const Opcode> MemoryOpcodes();
std::span<const Opcode> AtomicOpcodes();
std::span<const Opcode> WarpOpcodes();
std::span<const Opcode> MatrixOpcodes();
std::span<const Opcode> WarpGroupOpcodes();
std::span<const Opcode> MbarrierOpcodes();
std::span<const Opcode> BulkOpcodes();
std::span<const Opcode> ControlOpcodes();

// `setp` and `set` compare into the row that the first of these gives. The other then combines that
// with a predicate and writes it, as a `set_type` if there is one. `second` compares the high
// halves.
Row ComparisonResult(Decoder& d, std::optional<Type> set_type);
void FinishComparison(Decoder& d, Row holds, std::optional<Type> set_type, Row second = kNoRow);

}  // namespace hlocc::sim
