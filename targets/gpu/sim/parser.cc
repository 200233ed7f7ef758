// Reads PTX in one pass: declarations bind names in nested scopes, and each statement goes to the
// decoder with its names resolved.
#include "targets/gpu/sim/parser.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <unordered_map>

#include "targets/gpu/sim/decoder.h"
#include "targets/gpu/sim/error.h"
#include "targets/gpu/sim/lexer.h"
#include "targets/gpu/sim/linker.h"
#include "targets/gpu/sim/register_watch.h"

namespace hlocc::sim {
namespace {

constexpr int64_t kMaxFrameSize = 512 << 10;
constexpr int64_t kMaxRegisters = 1 << 24;
constexpr int kDynamicShared = 0;  // The variable that all `.extern .shared` arrays name.

int64_t RoundUp(int64_t size, int64_t alignment) { return (size + alignment - 1) & -alignment; }

Operand Register(Row row, int bits) {
  return {.kind = Operand::kRegister, .bits = bits, .row = row};
}
Operand Variable(Space space, uint64_t address) {
  return {.kind = Operand::kVariable, .space = space, .value = static_cast<int64_t>(address)};
}

// `.align 8 .b8 name[16]`
struct Declaration {
  std::string_view name;
  Type type;
  int alignment;
  int64_t size;  // Negative for `[]`.
};

// `.reg .b32 %r<9>`. A register gets its rows when it is first named.
struct RegisterFamily {
  int bits;
  std::vector<Row> rows;
};

struct Scope {
  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, RegisterFamily> families;
  std::unordered_map<std::string_view, int> labels;  // Placed in this scope, or named in it.
};

class Parser {
 public:
  Parser(Program& program, DeviceMemory& memory)
      : program_(program), memory_(memory), lexer_(program.text.c_str()), scopes_(1) {}

  int line() const { return lexer_.line(); }

  void ParseModule() {
    lexer_.Next();
    ParseHeader();
    DeclareSpecialRegisters();
    program_.shared_variables.push_back({"dynamic shared memory", -1, 16});
    while (!lexer_.token().empty()) {
      if (SkipDebugDirective()) continue;
      const bool external = lexer_.Accept(".extern");
      if (!external && !lexer_.Accept(".visible") && !lexer_.Accept(".weak")) {
        lexer_.Accept(".common");
      }
      if (lexer_.token() == ".entry" || lexer_.token() == ".func") {
        ParseFunction(lexer_.Next() == ".entry");
      } else {
        ParseVariable(external);
      }
    }
  }

 private:
  void ParseHeader() {
    lexer_.Expect(".version");
    if (std::bit_cast<double>(lexer_.ExpectNumber().value) >= 8.1) parameter_limit_ = 32764;
    lexer_.Expect(".target");
    const std::string_view target = lexer_.ExpectName();
    if (target.starts_with("sm_")) {
      std::from_chars(target.data() + 3, target.data() + target.size(), program_.architecture);
    }
    program_.specific = target.ends_with('a');
    if (program_.architecture < 50) Reject("unknown target {}", target);
    while (lexer_.Accept(",")) lexer_.ExpectName();
    lexer_.Expect(".address_size");
    lexer_.Expect("64");
  }

  void DeclareSpecialRegisters() {
    static constexpr std::pair<std::string_view, Row> kSpecial[] = {
        {"%tid.x", kTid},
        {"%tid.y", kTid + 1},
        {"%tid.z", kTid + 2},
        {"%ntid.x", kNtid},
        {"%ntid.y", kNtid + 1},
        {"%ntid.z", kNtid + 2},
        {"%ctaid.x", kCtaid},
        {"%ctaid.y", kCtaid + 1},
        {"%ctaid.z", kCtaid + 2},
        {"%nctaid.x", kNctaid},
        {"%nctaid.y", kNctaid + 1},
        {"%nctaid.z", kNctaid + 2},
        {"%laneid", kLaneId},
        {"%warpid", kWarpId},
        {"%dynamic_smem_size", kDynamicSharedSize},
    };
    for (const auto& [name, row] : kSpecial) Declare(name, Register(row, 32));
    // Each block is a cluster by itself.
    static constexpr std::pair<std::string_view, Row> kOfClusters[] = {
        {"%clusterid.x", kCtaid},    {"%clusterid.y", kCtaid + 1},   {"%clusterid.z", kCtaid + 2},
        {"%nclusterid.x", kNctaid},  {"%nclusterid.y", kNctaid + 1}, {"%nclusterid.z", kNctaid + 2},
        {"%cluster_ctaid.x", kZero}, {"%cluster_ctaid.y", kZero},    {"%cluster_ctaid.z", kZero},
        {"%cluster_ctarank", kZero},
    };
    if (program_.architecture >= 90) {
      for (const auto& [name, row] : kOfClusters) Declare(name, Register(row, 32));
    }
    Declare("%globaltimer", Register(kGlobalTimer, 64));
    Declare("WARP_SZ", {.value = kLanes});
    Declare("_", {.kind = Operand::kSink});
  }

  bool SkipDebugDirective() {
    if (lexer_.Accept(".file") || lexer_.Accept(".loc")) {
      lexer_.SkipLine();
    } else if (lexer_.Accept(".section")) {
      while (!lexer_.token().empty() && lexer_.Next() != "}") continue;
    } else {
      return false;
    }
    return true;
  }

  void Declare(std::string_view name, Operand meaning) {
    if (!scopes_.back().names.emplace(name, std::move(meaning)).second) {
      Reject("{} is declared twice", name);
    }
  }

  Type ParseType() {
    const auto type = lexer_.AtDirective() ? TypeNamed(lexer_.token().substr(1)) : std::nullopt;
    if (!type) lexer_.Unexpected("a type");
    lexer_.Next();
    return *type;
  }

  Declaration ParseDeclaration() {
    int alignment = lexer_.Accept(".align") ? lexer_.ExpectCount(1 << 16) : 1;
    const Type type = ParseType();
    if (type == kPred || !std::has_single_bit(static_cast<unsigned>(alignment))) {
      Reject("a variable cannot have this type or alignment");
    }
    // What a pointer parameter points to: `.ptr .global .align 16`.
    while (lexer_.AtDirective()) {
      if (lexer_.Next().ends_with(".align")) lexer_.ExpectCount(1 << 30);
    }
    Declaration result = {lexer_.ExpectName(), type, std::max(alignment, type.bits / 8),
                          type.bits / 8};
    while (result.size >= 0 && lexer_.Accept("[")) {
      const int64_t limit = (int64_t{1} << 40) / std::max<int64_t>(result.size, 1);
      result.size = lexer_.token() == "]" ? -1 : result.size * lexer_.ExpectCount(limit);
      lexer_.Expect("]");
    }
    return result;
  }

  void ParseVariable(bool external) {
    const auto space = lexer_.AtDirective() ? SpaceNamed(lexer_.token().substr(1)) : std::nullopt;
    const bool in_frame = space == Space::kLocal || space == Space::kParam;
    if (!space || (in_frame && function_ == nullptr)) lexer_.Unexpected("a declaration");
    lexer_.Next();
    const Declaration variable = ParseDeclaration();
    if (in_frame) {
      Declare(variable.name, Variable(Space::kLocal, LocalAddress(NewLocal(variable))));
    } else if (space == Space::kShared) {
      DeclareShared(variable, external);
    } else if (external) {
      Reject("{} is not defined", variable.name);
    } else {
      DefineGlobal(variable, *space);
    }
    lexer_.Expect(";");
  }

  int NewLocal(const Declaration& variable) {
    int32_t& used = function_->is_kernel ? function_->frame_size : device_frames_;
    if (variable.size < 0 || used + variable.size > kMaxFrameSize) {
      Reject("{} does not fit in local memory", variable.name);
    }
    const int32_t size = variable.size;
    const int32_t offset = function_->is_kernel ? used : -used - size;
    used += size;
    program_.lowest_frame_offset = -device_frames_;
    program_.local_variables.push_back({offset, size});
    return program_.local_variables.size() - 1;
  }

  void DeclareShared(const Declaration& variable, bool dynamic) {
    std::vector<SharedVariable>& all = program_.shared_variables;
    if (dynamic != (variable.size < 0)) Reject("only an .extern .shared array has no size");
    if (all.size() == kMaxSharedVariables) Reject("too many shared variables");
    // Dynamic memory is where its first declaration says, since all of them name the same bytes.
    // Code for Hopper counts on its being aligned for a swizzle, without asking.
    if (dynamic && !std::exchange(has_dynamic_shared_, true)) {
      all[kDynamicShared].alignment = std::max(variable.alignment, program_.specific ? 1024 : 16);
      all[kDynamicShared].address = kSharedOrigin + all[kDynamicShared].alignment;
    }
    if (!dynamic) {
      all.push_back(
          {std::string(variable.name), variable.size, variable.alignment,
           static_cast<uint32_t>(all.size() << kSharedVariableBits) + PlaceStaticShared(variable)});
    }
    Declare(variable.name,
            Variable(Space::kShared, all[dynamic ? kDynamicShared : all.size() - 1].address));
  }

  // Below the last one while there is room, and no better aligned than it asks to be.
  uint32_t PlaceStaticShared(const Declaration& variable) {
    const int64_t alignment = variable.alignment;
    auto below = [&](int64_t top) {
      return ((top - variable.size - alignment) & -(2 * alignment)) + alignment;
    };
    if (below(static_shared_top_) < kSharedOrigin / 4) static_shared_top_ = kSharedOrigin;
    return static_shared_top_ = std::max(below(static_shared_top_), alignment);
  }

  void DefineGlobal(const Declaration& variable, Space space) {
    std::vector<uint8_t> bytes;
    if (lexer_.Accept("=")) ParseInitializer(variable.type, bytes);
    const int64_t size = variable.size < 0 ? bytes.size() : variable.size;
    if (bytes.size() > size) Reject("{} has too many initializers", variable.name);
    Buffer& buffer = memory_.Allocate(size, space, std::string(variable.name));
    program_.globals.push_back({buffer.name(), buffer.address(), size});
    uint8_t* data = buffer.Write(0, size);
    std::fill(std::copy(bytes.begin(), bytes.end(), data), data + size, 0);
    Declare(variable.name, Variable(space, buffer.address()));
  }

  void ParseInitializer(Type type, std::vector<uint8_t>& bytes) {
    int depth = 0;
    do {
      while (lexer_.Accept("{")) ++depth;
      if (depth == 0 || lexer_.token() != "}") {
        const bool generic = lexer_.Accept("generic") && lexer_.Accept("(");
        Operand value = ParseScalar();
        if (generic) lexer_.Expect(")");
        if (generic && lexer_.Accept("+")) value.value += lexer_.ExpectCount(int64_t{1} << 40);
        const bool fits = value.kind == Operand::kFloat     ? value.bits == type.bits
                          : value.kind == Operand::kInteger ? !type.is_float() || value.value == 0
                                                            : value.kind == Operand::kVariable;
        if (!fits || type.bits > 64) Reject("an initializer is not of its variable's type");
        for (int bit = 0; bit < type.bits; bit += 8) bytes.push_back(value.value >> bit);
      }
      while (depth > 0 && lexer_.Accept("}")) --depth;
    } while (depth > 0 && lexer_.Accept(","));
    if (depth > 0) lexer_.Unexpected("'}'");
  }

  std::vector<Declaration> ParseParameters() {
    std::vector<Declaration> list;
    if (!lexer_.Accept("(") || lexer_.Accept(")")) return list;
    do {
      lexer_.Expect(".param");
      list.push_back(ParseDeclaration());
    } while (lexer_.Accept(","));
    lexer_.Expect(")");
    return list;
  }

  // Gives parameters their places, unless a prototype has, and binds their names.
  void DeclareParameters(const std::vector<Declaration>& list, bool is_new,
                         std::vector<Parameter>& places) {
    if (!is_new && list.size() != places.size()) Reject("{} is declared twice", function_->name);
    for (size_t i = 0; i < list.size(); ++i) {
      const int32_t size = list[i].size;
      if (is_new && function_->is_kernel) {
        const int32_t offset = RoundUp(function_->parameter_size, list[i].alignment);
        if (list[i].size < 0 || offset + list[i].size > parameter_limit_) {
          Reject("the parameters of {} take more than {} bytes", function_->name, parameter_limit_);
        }
        places.push_back({offset, size});
        function_->parameter_size = offset + size;
      } else if (is_new) {
        places.push_back({NewLocal(list[i]), size});
      }
      Declare(list[i].name, function_->is_kernel
                                ? Variable(Space::kParam, places[i].place)
                                : Variable(Space::kLocal, LocalAddress(places[i].place)));
    }
  }

  void ParseFunction(bool is_kernel) {
    const std::vector<Declaration> results =
        is_kernel ? std::vector<Declaration>() : ParseParameters();
    const std::string_view name = lexer_.ExpectName();
    const Operand fresh = {.kind = Operand::kFunction,
                           .value = static_cast<int64_t>(program_.functions.size())};
    const auto [entry, is_new] = scopes_[0].names.emplace(name, fresh);
    if (entry->second.kind != Operand::kFunction) Reject("{} is declared twice", name);
    if (is_new) program_.functions.push_back({.name = std::string(name), .is_kernel = is_kernel});
    function_ = &program_.functions[entry->second.value];
    if (function_->defined || function_->is_kernel != is_kernel)
      Reject("{} is declared twice", name);

    decoder_.emplace(program_, *function_);
    if (is_new && !is_kernel) function_->return_row = decoder_->NewRows(1);
    scopes_.emplace_back();
    DeclareParameters(results, is_new, function_->results);
    DeclareParameters(ParseParameters(), is_new, function_->parameters);
    while (lexer_.AtDirective()) ParseFunctionDirective();
    const int64_t top = static_shared_top_;
    if (!lexer_.Accept(";")) ParseBody();
    if (is_kernel) static_shared_top_ = top;
    scopes_.resize(1);
    function_ = nullptr;
  }

  void ParseFunctionDirective() {
    const std::string_view directive = lexer_.Next();
    if (directive == ".maxntid" || directive == ".reqntid") {
      Dim3 shape = {1, 1, 1};
      int rank = 0;
      do {
        shape[rank++] = lexer_.ExpectCount(1024);
      } while (rank < 3 && lexer_.Accept(","));
      function_->max_threads = std::min(shape[0] * shape[1] * shape[2], 1024u);
      if (directive == ".reqntid") function_->required_block = shape;
    } else if (directive == ".minnctapersm" || directive == ".maxnreg") {
      lexer_.ExpectCount(1024);
    } else if (directive == ".pragma") {
      ParsePragma();
    } else if (directive != ".noreturn") {
      Reject("unknown directive {}", directive);
    }
  }

  void ParseBody() {
    lexer_.Expect("{");
    label_aliases_.clear();
    while (scopes_.size() > 1) {
      if (lexer_.Accept("{")) {
        scopes_.emplace_back();
      } else if (lexer_.Accept("}")) {
        CloseScope();
      } else if (!lexer_.AtDirective()) {
        ParseStatement();
      } else if (lexer_.Accept(".reg")) {
        ParseRegisters(ParseType());
      } else if (lexer_.token().starts_with(".reg.")) {
        const std::optional<Type> type = TypeNamed(lexer_.Next().substr(5));
        if (!type) lexer_.Unexpected("a type");
        ParseRegisters(*type);
      } else if (lexer_.Accept(".pragma")) {
        ParsePragma();
      } else if (!SkipDebugDirective()) {
        ParseVariable(/*external=*/false);
      }
    }
    decoder_->Decode({.line = line(), .opcode = "ret"});
    const std::span<int> labels = decoder_->labels();
    for (auto alias = label_aliases_.rbegin(); alias != label_aliases_.rend(); ++alias) {
      labels[alias->first] = labels[alias->second];
    }
    WatchRegisters(program_, *function_, decoder_->register_uses());
    OrderBlocks(function_->code, labels);
    function_->defined = true;
  }

  // A label that a scope names but does not place belongs to the one around it.
  void CloseScope() {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    std::vector<std::pair<int, std::string_view>> open;
    for (const auto& [name, label] : scope.labels) {
      if (decoder_->labels()[label] < 0) open.emplace_back(label, name);
    }
    std::sort(open.begin(), open.end());
    for (const auto& [label, name] : open) {
      if (scopes_.size() == 1) Reject("{} is not declared in {}", name, function_->name);
      label_aliases_.emplace_back(label, Label(name));
    }
  }

  int Label(std::string_view name) {
    const auto [entry, is_new] = scopes_.back().labels.try_emplace(name);
    if (is_new) entry->second = decoder_->NewLabel();
    return entry->second;
  }

  void ParseRegisters(Type type) {
    do {
      const std::string_view name = lexer_.ExpectName();
      if (lexer_.Accept("<")) {
        scopes_.back().families[name] = {type.bits,
                                         std::vector<Row>(lexer_.ExpectCount(kMaxRegisters))};
        lexer_.Expect(">");
      } else {
        Declare(name, Register(decoder_->NewRows((type.bits + 31) / 32), type.bits));
      }
    } while (lexer_.Accept(","));
    lexer_.Expect(";");
  }

  void ParsePragma() {
    constexpr std::string_view kUsedBytes = "\"used_bytes_mask ";
    do {
      const std::string_view text = lexer_.Next();
      if (!text.starts_with(kUsedBytes)) continue;
      const std::string digits(text.substr(kUsedBytes.size()));
      statement_.used_bytes = std::strtoul(digits.c_str(), nullptr, 0);
    } while (lexer_.Accept(","));
    lexer_.Expect(";");
  }

  void ParseStatement() {
    statement_.guard = kNoRow;
    statement_.guard_negated = false;
    if (lexer_.Accept("@")) {
      const Operand guard = ParseScalar();
      if (guard.kind != Operand::kRegister || guard.bits != 1)
        Reject("a guard must be a predicate");
      statement_.guard = guard.row;
      statement_.guard_negated = guard.negated;
    }
    statement_.opcode = lexer_.ExpectName();
    statement_.line = line();
    if (statement_.guard == kNoRow && lexer_.Accept(":")) return ParseLabel(statement_.opcode);
    statement_.operands.clear();
    if (statement_.opcode == "bra" || statement_.opcode == "bra.uni") {
      statement_.operands.push_back({.kind = Operand::kLabel, .value = Label(lexer_.ExpectName())});
    } else if (lexer_.token() != ";") {
      do {
        statement_.operands.push_back(ParseOperand());
      } while (lexer_.Accept(","));
    }
    lexer_.Expect(";");
    decoder_->Decode(statement_);
    statement_.used_bytes = ~0u;
  }

  void ParseLabel(std::string_view name) {
    if (lexer_.Accept(".branchtargets")) {
      Operand list = {.kind = Operand::kList};
      do {
        list.elements.push_back({.kind = Operand::kLabel, .value = Label(lexer_.ExpectName())});
      } while (lexer_.Accept(","));
      lexer_.Expect(";");
      return Declare(name, std::move(list));
    }
    const int label = Label(name);
    if (decoder_->labels()[label] >= 0) Reject("{} is declared twice", name);
    decoder_->PlaceLabel(label);
  }

  Operand ParseOperand() {
    if (lexer_.Accept("{")) return ParseList(Operand::kVector, "}");
    if (lexer_.Accept("(")) return ParseList(Operand::kList, ")");
    if (lexer_.Accept("[")) {
      Operand address = {.kind = Operand::kAddress};
      address.elements.push_back(ParseScalar());
      if (lexer_.Accept("+") || lexer_.AtNumber()) address.value = lexer_.ExpectNumber().value;
      if (lexer_.Accept(",")) {
        address.kind = Operand::kTensor;
        lexer_.Expect("{");
        address.elements.push_back(ParseList(Operand::kVector, "}"));
      }
      lexer_.Expect("]");
      return address;
    }
    Operand scalar = ParseScalar();
    if (!lexer_.Accept("|")) return scalar;
    return {.kind = Operand::kPair, .elements = {scalar, ParseScalar()}};
  }

  Operand ParseList(Operand::Kind kind, std::string_view end) {
    Operand list = {.kind = kind};
    if (lexer_.Accept(end)) return list;
    do {
      list.elements.push_back(ParseScalar());
    } while (lexer_.Accept(","));
    lexer_.Expect(end);
    return list;
  }

  Operand ParseScalar() {
    if (lexer_.AtNumber()) {
      const auto [value, bits] = lexer_.ExpectNumber();
      return {.kind = bits ? Operand::kFloat : Operand::kInteger, .bits = bits, .value = value};
    }
    const bool negated = lexer_.Accept("!");
    Operand result = Resolve(lexer_.ExpectName());
    if (negated && result.bits != 1) Reject("only a predicate can be negated");
    result.negated = negated;
    if (result.kind != Operand::kVariable) return result;
    if (result.space == Space::kShared && function_ != nullptr) {
      function_->shared_variables.push_back(result.value >> kSharedVariableBits);
    }
    if (lexer_.Accept("+")) result.value += static_cast<uint64_t>(lexer_.ExpectNumber().value);
    return result;
  }

  Operand Resolve(std::string_view name) {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    size_t index = -1;
    std::from_chars(name.data() + stem.size(), name.data() + name.size(), index);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      const auto family = scope->families.find(stem);
      if (family != scope->families.end() && index < family->second.rows.size()) {
        const int bits = family->second.bits;
        Row& row = family->second.rows[index];
        if (row == kNoRow) row = decoder_->NewRows((bits + 31) / 32);
        return Register(row, bits);
      }
      if (const auto found = scope->names.find(name); found != scope->names.end()) {
        return found->second;
      }
    }
    Reject("{} is not declared", name);
  }

  Program& program_;
  DeviceMemory& memory_;
  Lexer lexer_;
  std::vector<Scope> scopes_;
  int parameter_limit_ = 4096;
  int32_t device_frames_ = 0;
  bool has_dynamic_shared_ = false;
  int64_t static_shared_top_ = kSharedOrigin;

  Function* function_ = nullptr;
  std::optional<Decoder> decoder_;
  std::vector<std::pair<int, int>> label_aliases_;
  Statement statement_;
};

}  // namespace

void ParseProgram(Program& program, DeviceMemory& memory) {
  Parser parser(program, memory);
  try {
    parser.ParseModule();
  } catch (Error& error) {
    error.message = Format("line {} of the PTX: {}", parser.line(), error.message);
    throw;
  }
  Link(program);
}

}  // namespace hlocc::sim
