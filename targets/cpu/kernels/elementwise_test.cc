// Runs ElementwiseEmitter's code for every op and type, and holds it against the evaluator.
#include "targets/codegen/arithmetic/elementwise.h"

#include <dlfcn.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>

#include <numbers>
#include <random>

#include "lib/eval/evaluator.h"
#include "lib/ir/builder.h"
#include "lib/ir/shape_inference.h"
#include "lib/support/testing.h"
#include "targets/codegen/llvm_passes.h"
#include "targets/cpu/kernels/routine_call.h"
#include "targets/execution/loaded_object.h"
#include "targets/host/cpu_machine.h"

namespace hlocc {
namespace {

using enum ElementType;

constexpr int kLaneCounts[] = {1, 5};
constexpr int64_t kCount = 4000;
constexpr int kMaxUlps = 4;
constexpr ArithmeticOptions kPlainMachine = {.has_fma = false, .has_f16_conversions = false};

std::vector<ElementType> ArrayTypes() {
  std::vector<ElementType> types;
  for (const TypeInfo& info : AllTypes()) {
    if (info.kind != TypeKind::kOther) types.push_back(info.type);
  }
  return types;
}

// The first elements of operands 0 and 1 pair each edge case with every other. The rest are random:
// any bits, moderate numbers, and numbers beside a tie of some rounding.
Literal TestValues(ElementType type, int operand) {
  static const std::vector<double> kEdges = {0,        -0.0,
                                             1,        -1,
                                             2,        -2,
                                             3,        -3,
                                             0.5,      -0.5,
                                             1.5,      2.5,
                                             7,        8,
                                             31,       32,
                                             64,       127,
                                             -128,     255,
                                             65520,    0x1p31,
                                             -0x1p31,  0x1p63,
                                             -0x1p63,  1e-40,
                                             1e-310,   88.7,
                                             -103.5,   709.7,
                                             -745,     3.4e38,
                                             1.7e308,  std::numbers::pi,
                                             HUGE_VAL, -HUGE_VAL,
                                             NAN};
  const int64_t edges = std::ssize(kEdges);
  const ElementType part = ComponentType(type);
  const int64_t parts = IsComplex(type) ? 2 : 1;
  Literal values(Shape(part, {kCount * parts}));
  std::mt19937_64 random(operand);
  const uint64_t mask = ~uint64_t{0} >> (64 - BitWidth(part));
  for (int64_t i = 0; i < kCount * parts; ++i) {
    const bool is_edge = i < edges * edges;
    const double moderate = std::ldexp(static_cast<int32_t>(random()), random() % 12 - 36);
    const double value = is_edge ? kEdges[operand == 0 ? i % edges : i / edges] : moderate;
    if (is_edge || i % 3 == 0 || IsComplex(type)) {
      if (IsFloat(part)) {
        values.SetDouble(i, value);
      } else {
        values.SetInt(i, std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
      }
    } else if (i % 3 == 1) {
      values.SetBits(i, random() & mask);
    } else {
      const int shift = random() % BitWidth(part);
      const uint64_t bits = IsFloat(part) ? EncodeFloat(part, moderate) : random() >> random() % 64;
      values.SetBits(i, (((bits >> shift | 1) << shift) + random() % 3 - 1) & mask);
    }
  }
  return values.Reshaped(Shape(type, {kCount}));
}

bool SameNumber(ElementType type, double a, double b, int ulps) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  if (std::signbit(a) != std::signbit(b)) return false;
  const uint64_t x = EncodeFloat(type, a);
  const uint64_t y = EncodeFloat(type, b);
  return std::max(x, y) - std::min(x, y) <= static_cast<uint64_t>(ulps);
}

bool SameElement(const Literal& a, const Literal& b, int64_t i, int ulps = 0) {
  const ElementType part = ComponentType(a.type());
  if (!IsFloat(part)) return a.GetBits(i) == b.GetBits(i);
  return SameNumber(part, a.GetComplex(i).real(), b.GetComplex(i).real(), ulps) &&
         SameNumber(part, a.GetComplex(i).imag(), b.GetComplex(i).imag(), ulps);
}

bool Agrees(const Instruction& inst, std::span<const Literal> operands, const Literal& got,
            const Literal& want, int64_t i, bool has_f64) {
  const bool is_function = inst.HasTrait(kMathFunction) && !inst.Is(Opcode::kRemainder);
  const bool rounds_often = is_function || inst.Is(Opcode::kMultiply) || inst.Is(Opcode::kDivide) ||
                            inst.Is(Opcode::kSign);
  if (inst.Is(Opcode::kBitcastConvert) && !IsComplex(inst.type())) {
    return got.GetBits(i) == want.GetBits(i);
  }
  if (IsComplex(inst.type()) && rounds_often) {
    // The error of complex arithmetic is small beside the whole number, and for moderate operands.
    for (const Literal& operand : operands) {
      const double size = std::abs(operand.GetComplex(i));
      if (!(size > 1e-6 && size < 30)) return true;
    }
    const double size = std::abs(want.GetComplex(i));
    // Without f64, a c64 has no spare bits for what cancels.
    const double single = has_f64 || !is_function ? 1e-6 : 2e-5;
    return SameElement(got, want, i) || !(size > 1e-30 && size < 1e30) ||
           std::abs(got.GetComplex(i) - want.GetComplex(i)) <=
               size * (inst.type() == kC64 ? single : 1e-13);
  }
  if (inst.Is(Opcode::kPower) && got.GetDouble(i) == 1 && std::isnan(want.GetDouble(i))) {
    // For a signalling NaN, C lets pow(1, NaN) and pow(NaN, 0) be either.
    return operands[0].GetDouble(i) == 1 || operands[1].GetDouble(i) == 0;
  }
  const bool is_magnitude = inst.Is(Opcode::kAbs) && IsComplex(operands[0].type());
  const int ulps = IsNarrowFloat(inst.type()) ? 1 : kMaxUlps;
  return SameElement(got, want, i, is_function || is_magnitude ? ulps : 0);
}

// A batch of instructions, compiled together.
class Cases {
 public:
  explicit Cases(std::optional<ArithmeticOptions> options = std::nullopt)
      : machine_(RequireOk(ResolveMachine({}))),
        options_(options.value_or(
            ArithmeticOptions{.has_fma = machine_.features.has_fma,
                              .has_f16_conversions = machine_.features.has_f16_conversions})),
        ir_(NewIrModule(machine_.target, "test", context_)) {}

  // Ignores a combination that the shape rules refuse. If `constant` is given, it is the last
  // operand, and the emitter knows it.
  void Add(Opcode opcode, const std::vector<ElementType>& types, ElementType result,
           std::vector<Attribute> attributes = {}, std::optional<Literal> constant = std::nullopt) {
    Builder b(hlo_.AddComputation("case"));
    Operands operands;
    std::vector<Literal> values;
    for (size_t i = 0; i < types.size(); ++i) {
      operands.push_back(b.Parameter(i, Shape(types[i], {kCount})));
      Literal& known = values_[{types[i], i}];
      if (known.shape().is_tuple()) known = TestValues(types[i], i);
      values.push_back(known);
    }
    if (constant) {
      values.back() = Literal(values.back().shape());
      for (int64_t i = 0; i < kCount; ++i) values.back().SetBits(i, constant->GetBits(0));
    }
    Instruction inst(opcode, Shape(result, {kCount}), operands, std::move(attributes));
    const absl::StatusOr<Shape> shape = InferShape(inst);
    if (!shape.ok()) return;
    inst.set_shape(*shape);
    if (!inst.IsElementwise()) return;
    cases_.push_back({b.computation()->Add(inst), values});
    for (int lanes : kLaneCounts) Define(*cases_.back().inst, constant, lanes);
  }

  void AddPlainOps(ElementType type) {
    for (const OpInfo& op : AllOps()) {
      if (!HasTrait(op.opcode, kElementwise) ||
          (op.opcode == Opcode::kRemainder && IsComplex(type)) ||
          std::ranges::any_of(op.attributes, &AttrSpec::required)) {
        continue;
      }
      std::vector<ElementType> types(op.operand_count, type);
      if (op.opcode == Opcode::kSelect) types[0] = kPred;
      Add(op.opcode, types, type);
    }
  }

  void Check() {
    REQUIRE(!cases_.empty());
    REQUIRE(!llvm::verifyModule(*ir_, &llvm::errs()));
    const std::unique_ptr<llvm::TargetMachine> target = NewTargetMachine(machine_.target);
    OptimizeFunctions(*ir_, *target);
    const std::string code = RequireOk(GenerateCode(*ir_, *target, CodeForm::kObject));
    const auto object =
        RequireOk(LoadedObject::Load(code, [](const std::string& name) -> absl::StatusOr<void*> {
          if (name.starts_with("__")) return Error("{} is a compiler's helper", name);
          return dlsym(RTLD_DEFAULT, name.c_str());
        }));
    for (size_t i = 0; i < cases_.size(); ++i) {
      const auto& [inst, operands] = cases_[i];
      std::vector<Literal> results;
      for (int lanes : kLaneCounts) {
        const void* pointers[3] = {};
        std::ranges::transform(operands, pointers, &Literal::data);
        reinterpret_cast<void (*)(const void**, void*)>(object->Find(Name(i, lanes)))(
            pointers, results.emplace_back(inst->shape()).mutable_data());
      }
      const std::string mismatch = FirstMismatch(*inst, operands, results);
      INFO(mismatch);
      CHECK(mismatch.empty());
    }
  }

 private:
  struct Case {
    const Instruction* inst;
    std::vector<Literal> operands;
  };

  static std::string Name(size_t index, int lanes) { return Format("case{}x{}", index, lanes); }

  std::string FirstMismatch(const Instruction& inst, std::span<const Literal> operands,
                            std::span<const Literal> results) {
    const Literal want = RequireOk(EvaluateInstruction(inst, operands));
    for (int64_t i = 0; i < kCount; ++i) {
      if (SameElement(results[0], results[1], i) &&
          Agrees(inst, operands, results[0], want, i, options_.has_f64)) {
        continue;
      }
      std::string text = Format("{}:", inst.opcode());
      auto show = [&](std::string_view role, const Literal& x) {
        const std::complex<double> z = x.GetComplex(i);
        text += Format(" {} {} ({}, {})", role, x.type(), z.real(), z.imag());
      };
      for (const Literal& operand : operands) show("of", operand);
      show("is", results[0]);
      show("and in a vector", results[1]);
      show("but should be", want);
      return text;
    }
    return "";
  }

  void Define(const Instruction& inst, const std::optional<Literal>& constant, int lanes) {
    llvm::IRBuilder<> b(context_);
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getPtrTy()}, false),
        llvm::Function::ExternalLinkage, Name(cases_.size() - 1, lanes), *ir_);
    b.SetInsertPoint(llvm::BasicBlock::Create(context_, "", function));
    const lanes::Context context{b, options_};
    ElementwiseEmitter emitter(b, options_);
    EmitLoop({context, b.getInt64(0)}, {context, b.getInt64(kCount)}, lanes, [&](lanes::Lanes i) {
      std::vector<llvm::Value*> operands;
      for (const Instruction* operand : inst.operands()) {
        const ElementType type = operand->type();
        llvm::Value* array = b.CreateLoad(
            b.getPtrTy(), b.CreateConstGEP1_64(b.getPtrTy(), function->getArg(0), operands.size()));
        operands.push_back(emitter.FromStorage(
            b.CreateAlignedLoad(StorageType(context_, type, lanes),
                                ElementAddress(array, i, ByteWidth(type)), llvm::Align(1)),
            type));
      }
      if (constant) operands.back() = emitter.Constant(*constant, 0, lanes);
      b.CreateAlignedStore(emitter.ToStorage(emitter.Emit(inst, operands), inst.type()),
                           ElementAddress(function->getArg(1), i, ByteWidth(inst.type())),
                           llvm::Align(1));
    });
    b.CreateRetVoid();
  }

  CpuMachine machine_;
  ArithmeticOptions options_;
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::Module> ir_;
  Module hlo_{"cases"};
  std::map<std::pair<ElementType, size_t>, Literal> values_;
  std::vector<Case> cases_;
};

TEST_CASE("Emitted ops agree with the evaluator on every type", "[elementwise]") {
  Cases cases;
  // The other formats of a byte or less share the code of these, which the conversions test.
  for (ElementType type : ArrayTypes()) {
    if (!IsFloat(type) || BitWidth(type) > 8 ||
        Contains(std::array{kF8E5M2, kF8E4M3FN, kF8E4M3FNUZ, kF8E8M0FNU, kF4E2M1FN}, type)) {
      cases.AddPlainOps(type);
    }
  }
  cases.Check();
}

TEST_CASE("Emitted ops need neither fused multiply-add nor f16 instructions", "[elementwise]") {
  Cases cases(kPlainMachine);
  for (ElementType type : {kF16, kF32, kF64}) cases.AddPlainOps(type);
  for (ElementType type : {kF32, kF64, kS32, kU16}) {
    for (Opcode opcode : {Opcode::kConvert, Opcode::kBitcastConvert}) {
      cases.Add(opcode, {type}, kF16);
      cases.Add(opcode, {kF16}, type);
    }
  }
  cases.Check();
}

TEST_CASE("Emitted ops on narrower types need no f64", "[elementwise]") {
  for (const bool has_fma : {true, false}) {
    Cases cases(ArithmeticOptions{.has_fma = has_fma,
                                  .has_f16_conversions = false,
                                  .has_f64 = false,
                                  .widens_functions = false});
    for (ElementType type : {kF32, kC64, kS32}) cases.AddPlainOps(type);
    cases.Check();
  }
}

TEST_CASE("Emitted conversions round once and saturate", "[elementwise]") {
  Cases cases;
  for (ElementType type : ArrayTypes()) {
    for (ElementType other : {kPred, kS4, kS16, kS32, kU32, kS64, kU64, kBF16, kF32, kF64, kC64}) {
      cases.Add(Opcode::kConvert, {type}, other);
      cases.Add(Opcode::kConvert, {other}, type);
    }
    if (type == kPred || IsComplex(type) || BitWidth(type) == 6) continue;
    const ElementType bits = IntegerType(BitWidth(type), /*is_signed=*/false);
    cases.Add(Opcode::kBitcastConvert, {type}, bits);
    cases.Add(Opcode::kBitcastConvert, {bits}, type);
    for (ElementType to : {kS8, kS64}) cases.Add(Opcode::kStochasticConvert, {type, bits}, to);
    for (const auto& [exponent, mantissa] : {std::pair{5, 10}, {3, 2}, {8, 0}, {1, 60}}) {
      cases.Add(Opcode::kReducePrecision, {type}, type,
                {attr::kExponentBits(exponent), attr::kMantissaBits(mantissa)});
    }
  }
  cases.Check();
}

TEST_CASE("Emitted comparisons agree with the evaluator", "[elementwise]") {
  Cases cases;
  for (ElementType type : {kPred, kS4, kU8, kS64, kU64, kF16, kF8E4M3FNUZ, kF32, kF64, kC64}) {
    for (Direction direction : {Direction::kEq, Direction::kNe, Direction::kLt, Direction::kLe,
                                Direction::kGt, Direction::kGe}) {
      cases.Add(Opcode::kCompare, {type, type}, kPred, {attr::kDirection(direction)});
      cases.Add(Opcode::kCompare, {type, type}, kPred,
                {attr::kDirection(direction), attr::kComparisonType(ComparisonType::kTotalOrder)});
    }
  }
  cases.Check();
}

TEST_CASE("Short cuts for a constant operand keep the result", "[elementwise]") {
  Cases cases;
  for (double value : {0.0, -0.0, 2.0, -HUGE_VAL, double{NAN}}) {
    for (Opcode opcode : {Opcode::kMaximum, Opcode::kMinimum}) {
      for (ElementType type : {kBF16, kF32}) {
        cases.Add(opcode, {type, type}, type, {}, Literal::FromDouble(type, value));
      }
    }
  }
  for (int64_t value : {0, -1, 7, 32}) {
    for (Opcode opcode :
         {Opcode::kDivide, Opcode::kRemainder, Opcode::kShiftLeft, Opcode::kShiftRightArithmetic}) {
      for (ElementType type : {kS4, kS32, kU32}) {
        cases.Add(opcode, {type, type}, type, {}, Literal::FromInt(type, value));
      }
    }
  }
  cases.Check();
}

}  // namespace
}  // namespace hlocc
