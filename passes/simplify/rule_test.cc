// Checks every rule, alone, against the evaluator on edge values. A rule that is written as an
// identity is tried on every element type. The others are tried on each module of the passes' text
// tests, which must hold a case for it.

#include "passes/simplify/rule.h"

#include <cmath>
#include <cstring>
#include <filesystem>

#include "lib/debug/test_case.h"
#include "lib/eval/evaluator.h"
#include "lib/ir/shape_inference.h"
#include "lib/text/testing.h"

namespace hlocc {
namespace {

Rules ExactRules() {
  Rules all;
  for (const Rules& family :
       {EmptyArrayRules(), ArithmeticRules(), ConversionRules(), ShapeRules(), SliceRules(),
        IndexingRules(), UpdateRules(), ReductionRules(), WindowRules(), ProductRules(),
        UnitDimRules(), TransposeRules(), VectorizingRules()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  return all;
}

// Element i is edge value `first + i / period`, counted round and round.
Literal Edges(const Shape& shape, int64_t first, int64_t period) {
  const Literal edges = EdgeValues(shape.type());
  const int width = ByteWidth(shape.type());
  Literal literal(shape);
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    const int64_t edge = (first + i / period) % edges.shape().element_count();
    std::memcpy(literal.mutable_data() + i * width, edges.data() + edge * width, width);
  }
  return literal;
}

bool Identical(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// The sign of a zero counts; the bits of a NaN do not.
bool Identical(const Literal& a, const Literal& b) {
  if (!IsFloat(ComponentType(a.type()))) return a == b;
  for (int64_t i = 0; i < a.shape().element_count(); ++i) {
    const std::complex<double> x = a.GetComplex(i);
    const std::complex<double> y = b.GetComplex(i);
    if (!Identical(x.real(), y.real()) || !Identical(x.imag(), y.imag())) return false;
  }
  return true;
}

// Returns whether the rule applied.
bool CheckRule(const RuleSet& rule, const Module& module, bool all_pairs) {
  const std::unique_ptr<Module> rewritten = module.Clone();
  if (!rule.Apply(*rewritten)) return false;
  INFO(PrintModule(module) << "became\n" << PrintModule(*rewritten));
  RequireOk(Verify(*rewritten));
  const int64_t edge_count = EdgeValues(ElementType::kF32).shape().element_count();
  for (int64_t round = 0; round < (all_pairs ? 2 : edge_count); ++round) {
    std::vector<Literal> arguments;
    for (const Instruction* parameter : module.entry()->Parameters()) {
      const int64_t n = std::ssize(arguments);
      arguments.push_back(
          Edges(parameter->shape(), round * (n + 1) + n, all_pairs && n == 1 ? edge_count : 1));
    }
    const Literal want = RequireOk(Evaluate(module, arguments));
    const Literal got = RequireOk(Evaluate(*rewritten, arguments));
    const auto same = [](const Literal& a, const Literal& b) { return Identical(a, b); };
    if (!std::ranges::equal(got.Leaves(), want.Leaves(), same)) {
      FAIL(PrintLiteral(got) << " is not " << PrintLiteral(want));
    }
  }
  return true;
}

// Builds the left side of an identity. Null if its ops do not take the type.
Instruction* Instantiate(Builder& b, const Pattern& pattern, const Operands& variables,
                         const Shape& shape) {
  if (pattern.kind == Pattern::kAny || pattern.kind == Pattern::kNoSplat)
    return variables[pattern.variable];
  if (pattern.kind == Pattern::kAnySplat) return b.SplatInt(shape, 100 + pattern.variable);
  if (pattern.kind == Pattern::kSplat) {
    if (!std::isinf(pattern.value) || !IsInteger(shape.type()))
      return b.Splat(shape, pattern.value);
    const uint64_t lowest =
        IsSigned(shape.type()) ? uint64_t{1} << (BitWidth(shape.type()) - 1) : 0;
    return b.SplatInt(shape, static_cast<int64_t>(pattern.value < 0 ? lowest : lowest - 1));
  }
  Operands operands;
  for (const Pattern& operand : pattern.operands) {
    const bool is_condition = pattern.opcode == Opcode::kSelect && operands.empty();
    operands.push_back(
        Instantiate(b, operand, variables, is_condition ? variables[2]->shape() : shape));
    if (operands.back() == nullptr) return nullptr;
  }
  Instruction* inst = b.Op(pattern.opcode, shape, operands);
  if (pattern.opcode == Opcode::kCompare) inst->Set(attr::kDirection(pattern.direction));
  const absl::StatusOr<Shape> inferred = InferShape(*inst);
  if (!inferred.ok()) return nullptr;
  inst->set_shape(*inferred);
  return inst;
}

TEST_CASE("each identity holds for every element type") {
  const int64_t edge_count = EdgeValues(ElementType::kF32).shape().element_count();
  for (const Rule& rule : ExactRules()) {
    if (!rule.identity()) continue;
    INFO(rule.name());
    const RuleSet alone({Rules{rule}});
    int applied = 0;
    for (const TypeInfo& type : AllTypes()) {
      if (type.kind == TypeKind::kOther) continue;
      const Shape shape(type.type, {edge_count * edge_count});
      Module module("identity");
      module.set_entry(module.AddComputation("main"));
      Builder b(module.entry());
      const Operands variables = {b.Parameter(0, shape), b.Parameter(1, shape),
                                  b.Parameter(2, shape.WithType(ElementType::kPred))};
      module.entry()->set_root(Instantiate(b, rule.identity()->from, variables, shape));
      if (module.entry()->root() != nullptr && CheckRule(alone, module, true)) ++applied;
    }
    CHECK(applied > 0);
  }
}

std::vector<std::unique_ptr<Module>> Examples() {
  constexpr std::string_view kPrefixes[] = {"algsimp_", "transpose_folding", "concatenate_vec"};
  constexpr std::string_view kSeparator = "// -----";
  std::vector<std::unique_ptr<Module>> modules;
  for (const auto& file : std::filesystem::directory_iterator("testdata/passes")) {
    const std::string name = file.path().filename();
    if (std::ranges::none_of(kPrefixes, [&](auto p) { return name.starts_with(p); })) continue;
    const auto source = RequireOk(SourceFile::Load(file.path()));
    for (size_t begin = 0, end = 0; end != std::string::npos; begin = end) {
      end = source->text().find(kSeparator, begin + 1);
      modules.push_back(ParseAndVerify(source->text().substr(begin, end - begin)));
    }
  }
  return modules;
}

TEST_CASE("each rule keeps the values of the examples that it changes") {
  const std::vector<std::unique_ptr<Module>> examples = Examples();
  for (const Rule& rule : ExactRules()) {
    INFO(rule.name());
    const RuleSet alone({Rules{rule}});
    int applied = 0;
    for (const auto& example : examples) applied += CheckRule(alone, *example, false) ? 1 : 0;
    CHECK((applied > 0 || rule.identity()));
  }
}

}  // namespace
}  // namespace hlocc
