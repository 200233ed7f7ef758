// Computations and instructions, by recursive descent. What an instruction may hold comes from its
// row of the op table; the values themselves are read by the other *_parser.cc files.
#include "lib/text/parser.h"

#include "lib/ir/shape_inference.h"
#include "lib/support/containment.h"
#include "lib/support/diagnostic.h"
#include "lib/support/remedy.h"
#include "lib/support/string_map.h"
#include "lib/text/attribute_parser.h"
#include "lib/text/base_two.h"
#include "lib/text/foreign_formats.h"
#include "lib/text/header_parser.h"
#include "lib/text/lexer.h"
#include "lib/text/literal_parser.h"
#include "lib/text/markdown.h"
#include "lib/text/metadata_text.h"
#include "lib/text/provenance.h"
#include "lib/text/shape_parser.h"
#include "lib/text/spellings.h"

namespace hlocc {
namespace {

constexpr std::string_view kControlPredecessors = "control-predecessors";

constexpr size_t kUsualComputationSize = 14;

// A shape that the text leaves out can double with each line, as in `b = tuple(a, a)`.
constexpr int64_t kMaxInferredParts = 10'000;

bool IsWithinLimits(const Shape& shape, int depth, int64_t& parts) {
  if (depth > kMaxNesting || ++parts > kMaxInferredParts || shape.rank() > Shape::kMaxRank)
    return false;
  return std::ranges::all_of(shape.elements(), [&](const Shape& element) {
    return IsWithinLimits(element, depth + 1, parts);
  });
}

// XLA gives an inferred transpose the layout under which no byte moves, and a bitcast can tell.
std::shared_ptr<const Layout> TransposedLayout(const Instruction& transpose) {
  const Layout* given = transpose.operand(0)->shape().layout();
  Dims order = Iota(transpose.operand(0)->rank());
  std::ranges::reverse(order);
  return std::make_shared<const Layout>(Pick(InversePermutation(transpose.Get(attr::kDimensions)),
                                             given != nullptr ? given->minor_to_major : order));
}

// Sorted, so that the nearest of them does not depend on hash order.
template <typename Map>
std::vector<std::string_view> SortedKeys(const Map& map) {
  std::vector<std::string_view> keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  std::ranges::sort(keys);
  return keys;
}

class Parser {
 public:
  Parser(std::shared_ptr<const SourceFile> source, const ParseOptions& options)
      : options_(options), lexer_(source->text()), module_(std::make_unique<Module>("")) {
    module_->header.source = std::move(source);
  }

  // Leaves the provenance of the instructions with `shown`, the file in which errors are shown.
  absl::StatusOr<std::unique_ptr<Module>> Parse(const SourceFile& shown);

 private:
  // The computation being read, and the names that its text has defined.
  struct Scope {
    Computation* computation;
    // In instructions pasted without a computation, an unknown operand becomes a parameter.
    bool is_snippet = false;
    int64_t parameter_count = 0;
    StringViewMap<Instruction*> names;
  };

  void RecoverProvenance(Location error);
  bool StartsInstruction() const;
  Computation* ParseSnippet();
  Computation* ParseComputations();
  Computation* ParseComputation();
  void ParseBody(Computation& computation);
  Computation* ParseCallee();
  Computation* ComputationNamed(std::string_view name);
  void CheckCalleesAreDefined();

  void ParseInstruction(Scope& scope);
  Instruction* ParseOperation(Scope& scope, std::optional<Shape> shape, std::string_view name);
  Instruction* ParseOperand(Scope& scope);
  Instruction* Lookup(const Scope& scope, std::string_view name);
  void ParseAttribute(Scope& scope, const OpSpelling& spelling, Instruction& inst);
  void FailOnAttribute(std::string_view name, Opcode opcode);
  void Complete(const OpSpelling& spelling, Instruction& inst);
  void InferOmittedShape(Instruction& inst);

  const ParseOptions options_;
  Lexer lexer_;
  ShapeParser shapes_{lexer_};
  MetadataParser metadata_;
  std::unique_ptr<Module> module_;
  std::shared_ptr<ProvenanceTable> provenance_ = std::make_shared<ProvenanceTable>();
  // A computation may be named before it is defined. Until then it has no root.
  StringViewMap<Computation*> computations_;
};

absl::StatusOr<std::unique_ptr<Module>> Parser::Parse(const SourceFile& shown) {
  const bool says_if_partitioned = ParseHeader(lexer_, module_->header);
  Computation* entry = StartsInstruction() ? ParseSnippet() : ParseComputations();
  CheckCalleesAreDefined();
  absl::Status status;
  if (!lexer_.ok()) {
    HLOCC_RETURN_IF_ERROR(ExplainForeignFormat(*module_->header.source));
    status = lexer_.Diagnosis();
    RecoverProvenance(LocationOf(status));
  }
  provenance_->stack_tables = module_->header.stack_tables;
  module_->header.source->RememberOrigins(provenance_);
  shown.RememberOrigins(provenance_);
  HLOCC_RETURN_IF_ERROR(status);
  module_->set_entry(entry);
  if (!says_if_partitioned) module_->header.is_partitioned = IsNamedAsPartitioned(*entry);
  if (module_->name().empty()) module_->header.name = "module_" + entry->name();
  return std::move(module_);
}

// Metadata comes last, so the parser has seldom reached that of the instruction with the error.
void Parser::RecoverProvenance(Location error) {
  const std::string_view text = module_->header.source->text();
  if (!error.known() || error.offset > std::ssize(text)) return;
  if (Lexer rest(text, error.offset); SeekMetadata(rest)) {
    provenance_->Add(error.offset, error.offset + 1, ParseMetadata(rest));
  }
}

bool Parser::StartsInstruction() const {
  Lexer ahead = lexer_;
  if (ahead.AcceptWord("ROOT") || StartsShape(ahead)) return true;
  ahead.Name("");
  return ahead.Peek() == '=' || (ahead.Accept('(') && StartsShape(ahead));
}

Computation* Parser::ParseSnippet() {
  Scope scope{module_->AddComputation("main"), /*is_snippet=*/true};
  Computation& computation = *scope.computation;
  computation.location = lexer_.Here();
  if (StartsShape(lexer_) || lexer_.PeekAfterWord() == '(') {
    std::optional<Shape> shape;
    if (StartsShape(lexer_)) shape = shapes_.Parse();
    ParseOperation(scope, std::move(shape), "result");
  }
  while (!lexer_.AtEnd()) ParseInstruction(scope);
  if (lexer_.ok() && computation.root() == nullptr)
    computation.set_root(computation.instructions().back());
  return &computation;
}

// Returns the entry: the one that is marked, or else the last.
Computation* Parser::ParseComputations() {
  Computation* entry = nullptr;
  Computation* last = nullptr;
  do {
    const Location location = lexer_.Here();
    if (lexer_.PeekWord() == "HloModule") {
      lexer_.Fail(
          WithRemedy(Remedy::kSplitAtMarkers, ErrorAt(location, "a second module starts here")));
    }
    const bool is_entry = lexer_.AcceptWord("ENTRY");
    if (is_entry && entry != nullptr)
      lexer_.Fail(location, "'{}' is already the entry", entry->name());
    last = ParseComputation();
    if (is_entry) entry = last;
  } while (!lexer_.AtEnd());
  return entry != nullptr ? entry : last;
}

Computation* Parser::ParseComputation() {
  Computation* computation = nullptr;
  if (lexer_.Peek() == '{') {  // A fingerprint has no names.
    computation = module_->AddComputation("computation");
    computation->location = lexer_.Here();
  } else {
    const std::string_view name = lexer_.Name("a computation");
    computation = ComputationNamed(name);
    computation->location = lexer_.Of(name);
    if (computation->root() != nullptr) {
      lexer_.Fail(lexer_.Of(name), "computation '{}' is defined twice", name);
    }
    constexpr std::string_view kKeywords[] = {"HloModule", "ENTRY"};
    if (!lexer_.PeekWord().empty()) {
      lexer_.Fail(lexer_.Of(name), "'{}' is not a keyword, and no computation's body follows it{}",
                  name, DidYouMean(name, kKeywords));
    }
  }
  std::optional<Shape> result;
  if (lexer_.Peek() == '(') {
    lexer_.List('(', ')', [&] {
      lexer_.Name("a parameter's name");
      lexer_.Expect(':');
      shapes_.Parse();
    });
    if (!lexer_.Accept("->")) lexer_.Expected("'->'");
    result = shapes_.Parse();
  }
  ParseBody(*computation);
  if (lexer_.ok() && result && !Compatible(*result, computation->root()->shape())) {
    lexer_.Fail(computation->root()->location(),
                "the root of '{}' is {}, but its signature says {}", computation->name(),
                computation->root()->shape(), *result);
  }
  if (lexer_.Accept(',')) {
    if (!lexer_.AcceptWord("execution_thread")) lexer_.Expected("'execution_thread'");
    lexer_.Expect('=');
    if (std::string thread = lexer_.String(); thread != "main")
      computation->execution_thread = thread;
  }
  return computation;
}

void Parser::ParseBody(Computation& computation) {
  Scope scope{&computation};
  scope.names.reserve(kUsualComputationSize);
  const Location open = lexer_.Here();
  lexer_.Expect('{');
  do {
    ParseInstruction(scope);
    if (lexer_.AtEnd())
      lexer_.Fail(open, "the body of '{}' has no closing '}}'", computation.name());
  } while (lexer_.ok() && !lexer_.Accept('}'));
  if (lexer_.ok() && computation.root() == nullptr)
    computation.set_root(computation.instructions().back());
}

Computation* Parser::ComputationNamed(std::string_view name) {
  Computation*& computation = computations_[name];
  if (computation == nullptr) {
    computation = module_->AddComputation(std::string(name));
    computation->location = lexer_.Of(name);
  }
  return computation;
}

Computation* Parser::ParseCallee() {
  if (lexer_.Peek() != '{') return ComputationNamed(lexer_.Name("a computation's name"));
  const Lexer::Nested nested(lexer_);
  Computation* computation = module_->AddComputation("region");
  computation->location = lexer_.Here();
  ParseBody(*computation);
  return computation;
}

void Parser::CheckCalleesAreDefined() {
  if (!lexer_.ok()) return;
  const Computation* first = nullptr;
  for (auto it = computations_.begin(); it != computations_.end();) {
    const auto entry = it++;
    const Computation* computation = entry->second;
    if (computation->root() != nullptr) continue;
    if (first == nullptr || computation->location.offset < first->location.offset)
      first = computation;
    computations_.erase(entry);
  }
  if (first == nullptr) return;
  lexer_.Fail(first->location, "no computation is named '{}'{}", first->name(),
              DidYouMean(first->name(), SortedKeys(computations_)));
}

void Parser::ParseInstruction(Scope& scope) {
  if (lexer_.PeekWord() == "ENTRY") {
    lexer_.Expected(Format("'}}' to end '{}'", scope.computation->name()));
  }
  const bool is_root = lexer_.AcceptWord("ROOT");
  const std::string_view name = lexer_.Name("an instruction");
  if (lexer_.Peek() != '=' && (name == "root" || name == "return")) {
    lexer_.Fail(lexer_.Of(name), "a computation's result is marked as in 'ROOT name = ...'");
  }
  lexer_.Expect('=');
  if (lexer_.ok() && !StartsShape(lexer_) && lexer_.PeekAfterWord() != '(' &&
      std::ranges::count(AllAttributes(), name, &AttrInfo::name) > 0) {
    lexer_.Fail(lexer_.Of(name), "expected ',' before the attribute '{}'", name);
  }
  std::optional<Shape> shape;
  if (StartsShape(lexer_)) shape = shapes_.Parse();
  Instruction* inst = ParseOperation(scope, std::move(shape), name);
  if (inst == nullptr) return;
  if (!scope.names.emplace(name, inst).second) {
    lexer_.Fail(lexer_.Of(name), "'{}' is defined twice in '{}'", name, scope.computation->name());
  }
  if (!is_root) return;
  if (const Instruction* root = scope.computation->root()) {
    lexer_.Fail(lexer_.Of(name), "'{}' is already the root of '{}'", root->name(),
                scope.computation->name());
  }
  scope.computation->set_root(inst);
}

// `opcode(operands), attributes`. One nested in an operand has neither a name nor attributes.
// Returns null after an error.
Instruction* Parser::ParseOperation(Scope& scope, std::optional<Shape> shape,
                                    std::string_view name) {
  const std::string_view word = lexer_.Word("an opcode");
  const std::optional<OpSpelling> spelling = FindOpSpelling(word);
  if (!spelling) {
    lexer_.Fail(lexer_.Of(word), "{}", ExplainUnknownOpcode(word));
    return nullptr;
  }
  const bool has_shape = shape.has_value();
  if (!has_shape && HasTrait(spelling->opcode, kNeedsShape)) {
    lexer_.Fail(lexer_.Of(word), "{} needs the shape of its result written before it", word);
  }
  auto inst = std::make_unique<Instruction>(spelling->opcode, std::move(shape).value_or(Shape()));
  inst->set_location(lexer_.Of(word));

  if (inst->Is(Opcode::kParameter) || inst->Is(Opcode::kConstant)) {
    lexer_.Expect('(');
    inst->Set(inst->Is(Opcode::kParameter) ? attr::kParameterNumber(lexer_.Int())
                                           : attr::kLiteral(ParseValues(lexer_, inst->shape())));
    lexer_.Expect(')');
  } else {
    lexer_.List('(', ')', [&] { inst->mutable_operands().push_back(ParseOperand(scope)); });
  }
  if (spelling->direction) inst->Set(attr::kDirection(*spelling->direction));
  while (!name.empty() && lexer_.Accept(',')) ParseAttribute(scope, *spelling, *inst);
  if (inst->Has(attr::kMetadata)) {
    provenance_->Add(inst->location().offset, lexer_.offset(), inst->Get(attr::kMetadata));
  }
  if (lexer_.ok()) Complete(*spelling, *inst);
  // XLA ignores the shape written for a recv-done, so text exists in which it is wrong.
  if (lexer_.ok() && (!has_shape || inst->Is(Opcode::kRecvDone))) InferOmittedShape(*inst);
  if (!lexer_.ok()) return nullptr;

  Computation& computation = *scope.computation;
  if (spelling->is_tuple_select) {
    const absl::StatusOr<Instruction*> selected = ExpandTupleSelect(computation, *inst);
    lexer_.Fail(selected.status());
    return selected.value_or(nullptr);
  }
  if (spelling->is_base_two) {
    absl::StatusOr<std::unique_ptr<Instruction>> last = ToBaseTwo(computation, *inst);
    lexer_.Fail(last.status());
    if (!last.ok()) return nullptr;
    inst = *std::move(last);
  }
  if (!options_.verbatim) SplitIndexVector(computation, *inst);
  if (name.empty()) return computation.Add(std::move(inst), Format("{}.anon", word));
  // XLA reserves the names of element types, which old text gave to instructions.
  if (FindElementType(name)) return computation.Add(std::move(inst), Format("{}_", name));
  return computation.AddDistinct(std::move(inst), std::string(name));
}

// Fills in what the spelling implies, and checks the instruction against its row of the op table.
void Parser::Complete(const OpSpelling& spelling, Instruction& inst) {
  if (spelling.wrapped) lexer_.Fail(WrapAsyncOp(*module_, inst, *spelling.wrapped));
  if (inst.Is(Opcode::kSort) && !inst.Has(attr::kToApply)) {
    lexer_.Fail(AddDefaultComparator(*module_, inst));
  }
  const absl::Status status = CheckOperandsAndAttributes(inst);
  if (status.ok()) return NormalizeOrder(inst);
  if (FindAttribute(inst.opcode(), lexer_.PeekWord()) && lexer_.PeekAfterWord() == '=') {
    lexer_.Fail(lexer_.Here(), "expected ',' before the attribute '{}'", lexer_.PeekWord());
  }
  lexer_.Fail(status);
}

void Parser::InferOmittedShape(Instruction& inst) {
  for (const Computation* callee : inst.CalledComputations()) {
    if (callee->root() == nullptr) {
      return lexer_.Fail(inst.location(),
                         "the shape of this {} is not written, and '{}' is not defined above it",
                         inst.opcode(), callee->name());
    }
  }
  // The rule of a dot or a convolution leaves the type open. It is that of the wider operand.
  for (const Instruction* operand : inst.operands()) {
    if (BitWidth(operand->type()) > BitWidth(inst.type())) inst.set_shape(Shape(operand->type()));
  }
  absl::StatusOr<Shape> shape = InferShape(inst);
  if (!shape.ok()) return lexer_.Fail(shape.status());
  if (int64_t parts = 0; !IsWithinLimits(*shape, 0, parts) || !HasRepresentableSize(*shape)) {
    return lexer_.Fail(
        LimitErrorAt(inst.location(), "the shape of this {} is too large to infer", inst.opcode()));
  }
  if (inst.Is(Opcode::kTranspose)) shape->set_layout(TransposedLayout(inst));
  inst.set_shape(*std::move(shape));
}

Instruction* Parser::ParseOperand(Scope& scope) {
  const int64_t start = lexer_.offset();
  std::optional<Shape> shape;
  if (StartsShape(lexer_)) shape = shapes_.Parse();
  if (StartsWord(lexer_.Peek()) && lexer_.PeekAfterWord() == '(') {
    const Lexer::Nested nested(lexer_);
    return ParseOperation(scope, std::move(shape), "");
  }
  if (IsDigit(lexer_.Peek()) || lexer_.Peek() == '-') {
    lexer_.Fail(lexer_.Here(), "an operand is a name; write a number as in 'f32[] constant({})'",
                lexer_.PeekAtom());
  }
  const bool may_declare = scope.is_snippet && shape;
  const bool is_unnamed = may_declare && (lexer_.Peek() == ',' || lexer_.Peek() == ')');
  const std::string_view name = is_unnamed ? "" : lexer_.Name("an operand");
  if (may_declare && !scope.names.contains(name)) {
    Instruction parameter(Opcode::kParameter, *shape, {},
                          {attr::kParameterNumber(scope.parameter_count++)});
    parameter.set_location(lexer_.Of(lexer_.Since(start)));
    Instruction* added = scope.computation->Add(parameter, std::string(name));
    return is_unnamed ? added : scope.names[name] = added;
  }
  Instruction* operand = Lookup(scope, name);
  while (lexer_.Peek() == '#' && IsDigit(lexer_.Rest().data()[1])) {  // `t#1` is an element of `t`.
    auto element =
        std::make_unique<Instruction>(Opcode::kGetTupleElement, Shape(), Operands{operand});
    element->set_location(lexer_.Of(lexer_.Take(1)));
    element->Set(attr::kIndex(lexer_.Int()));
    InferOmittedShape(*element);
    operand = scope.computation->Add(std::move(element));
  }
  if (lexer_.ok() && shape && !Compatible(*shape, operand->shape())) {
    lexer_.Fail(lexer_.Of(lexer_.Since(start)), "'{}' is {}, but is written here as {}", name,
                operand->shape(), *shape);
  }
  return operand;
}

Instruction* Parser::Lookup(const Scope& scope, std::string_view name) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
  if (lexer_.ok()) {
    lexer_.Fail(lexer_.Of(name), "'{}' is not defined above this point in '{}'{}", name,
                scope.computation->name(), DidYouMean(name, SortedKeys(scope.names)));
  }
  return nullptr;
}

void Parser::ParseAttribute(Scope& scope, const OpSpelling& spelling, Instruction& inst) {
  const std::string_view name = lexer_.Word("an attribute");
  if (name == kControlPredecessors) {
    if (!inst.control_predecessors().empty())
      lexer_.Fail(lexer_.Of(name), "'{}' is given twice", name);
    lexer_.Expect('=');
    return lexer_.List('{', '}', [&] {
      inst.mutable_control_predecessors().push_back(Lookup(scope, lexer_.Name("an instruction")));
    });
  }
  const Opcode owner = spelling.wrapped.value_or(spelling.opcode);
  std::optional<AttrId> id = FindAttribute(owner, ModernAttributeName(name));
  if (!id && spelling.wrapped && name != "calls") id = FindAttribute(spelling.opcode, name);
  if (!id) return FailOnAttribute(name, owner);
  if (inst.Has(*id)) lexer_.Fail(lexer_.Of(name), "'{}' is given twice", name);
  lexer_.Expect('=');
  if (id == AttrId::kMetadata) return inst.Set(attr::kMetadata(metadata_.Parse(lexer_)));
  if (name == "replica_group_ids")
    return inst.Set(attr::kReplicaGroups(ParseReplicaGroupIds(lexer_)));
  std::optional<AttrValue> value =
      ParseAttributeValue(lexer_, *id, inst.shape(), [&] { return ParseCallee(); });
  if (value) inst.Set(Attribute(*id, *std::move(value)));
}

void Parser::FailOnAttribute(std::string_view name, Opcode opcode) {
  std::vector<std::string_view> own;
  for (const AttrSpec& spec : GetOpInfo(opcode).attributes)
    own.push_back(GetAttrInfo(spec.id).name);
  std::vector<std::string_view> all = own;
  all.push_back(kControlPredecessors);
  for (const AttrInfo& info : AllAttributes()) {
    if (IsCommonAttribute(info.id)) all.push_back(info.name);
  }
  std::string advice = DidYouMean(name, all);
  if (advice.empty() && !own.empty() && opcode != Opcode::kParameter &&
      opcode != Opcode::kConstant) {
    advice = Format("; it has {}", fmt::join(own, ", "));
  }
  lexer_.Fail(lexer_.Of(name), "{} has no attribute '{}'{}", opcode, name, advice);
}

template <typename Parse>
auto ParseWhole(std::string_view text, Parse parse)
    -> absl::StatusOr<std::invoke_result_t<Parse, Lexer&>> {
  const std::string terminated(text);
  Lexer lexer(terminated);
  auto value = parse(lexer);
  lexer.ExpectEnd();
  HLOCC_RETURN_IF_ERROR(lexer.Diagnosis());
  return value;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> ParseModule(std::shared_ptr<const SourceFile> source,
                                                    const ParseOptions& options) {
  return Contain([&]() -> absl::StatusOr<std::unique_ptr<Module>> {
    absl::StatusOr<std::unique_ptr<Module>> module = Parser(source, options).Parse(*source);
    if (module.ok()) return module;
    HLOCC_ASSIGN_OR_RETURN(std::shared_ptr<const SourceFile> block, WithoutMarkdown(*source));
    return block ? Parser(std::move(block), options).Parse(*source) : std::move(module);
  });
}

absl::StatusOr<std::unique_ptr<Module>> ParseModule(std::string_view text) {
  return CatchFailures(
      [&] { return ParseModule(SourceFile::FromText("<text>", std::string(text))); });
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  return Contain(
      [&] { return ParseWhole(text, [](Lexer& lexer) { return ShapeParser(lexer).Parse(); }); });
}

absl::StatusOr<Literal> ParseLiteral(std::string_view text) {
  return Contain([&] { return ParseWhole(text, ParseShapedLiteral); });
}

}  // namespace hlocc
