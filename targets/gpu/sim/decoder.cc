#include "targets/gpu/sim/decoder.h"

#include <algorithm>
#include <bit>

#include "targets/gpu/sim/error.h"

namespace hlocc::sim {
namespace {

struct Decoders {
  void (*any)(Decoder&) = nullptr;
  void (*floats)(Decoder&) = nullptr;
};

const std::unordered_map<std::string_view, Decoders>& OpcodeTable() {
  static const auto* table = [] {
    auto* table = new std::unordered_map<std::string_view, Decoders>;
    for (auto family : {IntegerOpcodes(), MoveOpcodes(), ConvertOpcodes(), MemoryOpcodes(),
                        AtomicOpcodes(), WarpOpcodes(), MatrixOpcodes(), WarpGroupOpcodes(),
                        MbarrierOpcodes(), BulkOpcodes(), ControlOpcodes()}) {
      for (const Opcode& opcode : family) (*table)[opcode.name].any = opcode.decode;
    }
    for (const Opcode& opcode : FloatOpcodes()) (*table)[opcode.name].floats = opcode.decode;
    return table;
  }();
  return *table;
}

void CheckWidth(const Operand& operand, Type type, bool may_be_wider) {
  if (operand.bits == type.bits) return;
  if (may_be_wider && operand.bits > type.bits && operand.bits <= 64 && type != kPred) return;
  Reject("a register of {} bits stands where one of {} belongs", operand.bits, type.bits);
}

}  // namespace

std::optional<Type> TypeNamed(std::string_view name) {
  using enum Type::Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", kB32},
      {"s32", {kSigned, 32}},
      {"f32", kF32},
      {"u32", {kUnsigned, 32}},
      {"b64", kB64},
      {"s64", {kSigned, 64}},
      {"u64", {kUnsigned, 64}},
      {"f64", kF64},
      {"pred", kPred},
      {"b16", {kBits, 16}},
      {"s16", {kSigned, 16}},
      {"u16", {kUnsigned, 16}},
      {"b8", {kBits, 8}},
      {"s8", {kSigned, 8}},
      {"u8", {kUnsigned, 8}},
      {"b128", {kBits, 128}},
      {"f16", kF16},
      {"bf16", kBf16},
      {"tf32", {kTf32, 32}},
      {"f16x2", {kFloat, 32, true}},
      {"bf16x2", {kBfloat, 32, true}},
      {"f32x2", {kFloat, 64, true}},
      {"s16x2", {kSigned, 32, true}},
      {"u16x2", {kUnsigned, 32, true}},
      {"e4m3x2", {kE4m3, 16, true}},
      {"e5m2x2", {kE5m2, 16, true}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> SpaceNamed(std::string_view name) {
  if (name == "global") return Space::kGlobal;
  if (name == "const") return Space::kConst;
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParam;
  return std::nullopt;
}

void Decoder::Decode(const Statement& statement) {
  statement_ = &statement;
  operands_used_ = 0;
  next_temporary_ = kFirstTemporary;
  modifiers_.clear();
  use_.sources.clear();
  use_.results.clear();
  std::string_view rest = statement.opcode;
  name_ = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(name_.size()); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }

  const auto found = OpcodeTable().find(name_);
  Require(found != OpcodeTable().end());
  auto decode = found->second.any;
  if (found->second.floats && !modifiers_.empty()) {
    const std::optional<Type> type = TypeNamed(modifiers_.back());
    if (type && type->is_float()) decode = found->second.floats;
  }
  Require(decode != nullptr);
  const size_t first = function_.code.size();
  decode(*this);
  Require(modifiers_.empty());
  if (operands_used_ < operand_count()) Reject("{} has too many operands", statement.opcode);

  if (first == function_.code.size()) return;
  Instruction& head = function_.code[first];
  head.first = true;
  head.guard = statement.guard;
  head.guard_negated = statement.guard_negated;
  if (program_.specific && head.flow != Flow::kWarpGroup) {
    use_.instruction = first;
    use_.is_move = name_ == "mov";
    register_uses_.push_back(use_);
  }
}

Row Decoder::NewRows(int count) {
  if (!function_.is_kernel) return program_.lowest_row -= count;
  return std::exchange(function_.end_row, function_.end_row + count);
}

int Decoder::NewLabel() {
  labels_.push_back(-1);
  return labels_.size() - 1;
}

void Decoder::Require(bool condition) const {
  if (!condition) Reject("unknown instruction {}", statement_->opcode);
}

void Decoder::RequireArchitecture(int architecture) const {
  if (program_.architecture >= architecture) return;
  Reject("{} needs sm_{}, but the module's target is sm_{}", statement_->opcode, architecture,
         program_.architecture);
}

void Decoder::RequireSpecificArchitecture(int architecture) const {
  if (program_.specific && program_.architecture == architecture) return;
  Reject("{} needs sm_{}a, but the module's target is sm_{}{}", statement_->opcode, architecture,
         program_.architecture, program_.specific ? "a" : "");
}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::TakeOneOf(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (Take(modifier)) return &modifier - modifiers.begin();
  }
  return -1;
}

std::string_view Decoder::TakeFirst() {
  Require(!modifiers_.empty());
  const std::string_view first = modifiers_.front();
  Take(first);
  return first;
}

Type Decoder::TakeType() {
  for (std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = TypeNamed(modifier); type && Take(modifier)) return *type;
  }
  Reject("unknown instruction {}", statement_->opcode);
}

Space Decoder::TakeSpace() {
  for (std::string_view modifier : modifiers_) {
    if (modifier == "shared::cluster") RequireArchitecture(90);
    if (const auto space = SpaceNamed(modifier); space && Take(modifier)) return *space;
  }
  return Space::kGeneric;
}

const Operand& Decoder::operand(int index) {
  if (index >= operand_count()) Reject("{} has too few operands", statement_->opcode);
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_->operands[index];
}

Row Decoder::Source(const Operand& operand, Type type, bool may_be_wider) {
  if (operand.kind == Operand::kRegister) {
    CheckWidth(operand, type, may_be_wider);
    use_.sources.push_back(operand.row);
    if (!operand.negated) return operand.row;
    return Map(Temporary(), [](uint32_t a) { return ~a; }, operand.row);
  }
  if (type.bits > 64) Reject("a value of {} bits must be in a register", type.bits);
  switch (operand.kind) {
    case Operand::kInteger:
      if (type.is_float()) Reject("an integer stands where a float belongs");
      return Constant(type == kPred ? -(operand.value != 0) : operand.value);
    case Operand::kVariable:
      return Constant(operand.value);
    case Operand::kFloat:
      if (type == kF32 && operand.bits == 64) {
        const float value = static_cast<float>(std::bit_cast<double>(operand.value));
        return Constant(std::bit_cast<uint32_t>(value));
      }
      if (type == kF64 && operand.bits == 32) {
        const double value = std::bit_cast<float>(static_cast<uint32_t>(operand.value));
        return Constant(std::bit_cast<uint64_t>(value));
      }
      if (operand.bits == type.bits) return Constant(operand.value);
      [[fallthrough]];
    default:
      Reject("an operand of {} is not a value of its type", statement_->opcode);
  }
}

Row Decoder::Result(const Operand& operand, Type type, bool may_be_wider) {
  if (operand.kind == Operand::kSink) return kNoRow;
  const bool special = operand.row >= 0 && operand.row < kFirstKernelRow;
  if (operand.kind != Operand::kRegister || operand.negated || special) {
    Reject("the result of {} must be a register", statement_->opcode);
  }
  CheckWidth(operand, type, may_be_wider);
  use_.results.push_back(operand.row);
  return operand.row;
}

int64_t Decoder::Immediate(int index) {
  if (operand(index).kind != Operand::kInteger) {
    Reject("operand {} of {} must be an integer", index + 1, statement_->opcode);
  }
  return operand(index).value;
}

std::span<const Operand> Decoder::Elements(int index, int count) {
  const Operand& vector = operand(index);
  std::span<const Operand> elements(&vector, 1);
  if (vector.kind == Operand::kVector) elements = vector.elements;
  if (elements.size() != count) {
    Reject("operand {} of {} must have {} elements", index + 1, statement_->opcode, count);
  }
  return elements;
}

std::pair<Row, Row> Decoder::ResultPair(int index, Type type) {
  const Operand& pair = operand(index);
  if (pair.kind != Operand::kPair) return {Result(pair, type), kNoRow};
  return {Result(pair.elements[0], type), Result(pair.elements[1], kPred)};
}

Row Decoder::Constant(uint64_t value) {
  if (value == 0) return kZero;
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) {
    entry->second = NewRows(2);
    function_.constants.emplace_back(entry->second, static_cast<uint32_t>(value));
    function_.constants.emplace_back(entry->second + 1, value >> 32);
  }
  return entry->second;
}

Row Decoder::Temporary() {
  Require(next_temporary_ < kFirstKernelRow);
  return std::exchange(next_temporary_, next_temporary_ + 2);
}

Instruction& Decoder::Emit(Handler run, std::initializer_list<Row> rows) {
  Instruction& instruction = function_.code.emplace_back();
  instruction.run = run;
  instruction.line = statement_->line;
  std::copy(rows.begin(), rows.end(), instruction.rows.begin());
  return instruction;
}

Instruction& Decoder::EmitForWarp(Handler run, std::initializer_list<Row> rows, Row members) {
  Instruction& instruction = Emit(run, rows);
  instruction.flow = Flow::kWarpSync;
  instruction.members = members;
  return instruction;
}

Row Decoder::Move(Row result, Row source, int bits) {
  for (int word = 0; word * 32 < bits; ++word) {
    Map(result + word, [](uint32_t a) { return a; }, source + word);
  }
  return result;
}

Row Decoder::Extend(Row result, Row source, Type type, int bits) {
  if (type.bits >= 32) {
    Move(result, source, std::min(type.bits, bits));
  } else if (type.is_signed()) {
    auto extend = [](int32_t a, uint32_t spare) { return a << (spare & 31) >> (spare & 31); };
    Map(result, extend, source, Constant(32 - type.bits));
  } else {
    Map(
        result, [](uint32_t a, uint32_t b) { return a & b; }, source,
        Constant((1 << type.bits) - 1));
  }
  if (bits == 64 && type.bits < 64) {
    Map(result + 1, [](int32_t a) { return a >> 31; }, type.is_signed() ? result : kZero);
  }
  return result;
}

Row Decoder::Pack(Row result, Row low, Row high, int bits) {
  if (bits == 32) {
    return Map(result, [](uint32_t a, uint32_t b) { return uint64_t{b} << 32 | a; }, low, high);
  }
  if (bits == 16) return Map(result, [](uint16_t a, uint32_t b) { return b << 16 | a; }, low, high);
  return Map(result, [](uint8_t a, uint32_t b) { return b << 8 | a; }, low, high);
}

Row Decoder::ShiftDown(Row result, Row source, int bits) {
  auto shift = [](uint32_t a, uint32_t b) { return a >> (b & 31); };
  return Map(result, shift, source + bits / 32, Constant(bits % 32));
}

}  // namespace hlocc::sim
