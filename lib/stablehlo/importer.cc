#include "lib/stablehlo/importer.h"

#include "lib/eval/evaluator.h"
#include "lib/eval/runnable.h"
#include "lib/ir/collective_call.h"
#include "lib/ir/verifier.h"
#include "lib/stablehlo/ops.h"
#include "lib/text/names.h"

namespace hlocc::stablehlo {
namespace {

// Enough for the padding of an array of the highest rank.
constexpr int64_t kMaxFoldedElements = 2 * Shape::kMaxRank;
// Functions that call each other with ever new sizes could be read without end.
constexpr int64_t kSpareOps = 1 << 20, kReadingsOfEachOp = 64;

int64_t CountOps(const Op& op) {
  int64_t count = 1;
  for (const Region& region : op.regions) {
    for (const Op& inner : region.ops) count += CountOps(inner);
  }
  return count;
}

bool MayFold(const Instruction& inst) {
  return inst.shape().is_array() && inst.shape().is_static() &&
         inst.shape().element_count() <= kMaxFoldedElements && !inst.Is(Opcode::kParameter) &&
         !inst.Is(Opcode::kCustomCall) && !inst.HasTrait(kSideEffect) && !InvolvesDevices(inst) &&
         inst.CalledComputations().empty() && CheckRunnable(inst).ok();
}

void AddCaptures(const Region& region, Value first_inside, std::vector<Value>& captures) {
  for (const Op& op : region.ops) {
    for (Value operand : op.operands) {
      if (operand < first_inside) captures.push_back(operand);
    }
    for (const Region& inner : op.regions) AddCaptures(inner, first_inside, captures);
  }
}

bool IsReturn(const Op& op) {
  return op.name == "func.return" || op.name == "stablehlo.return" || op.name == "sdy.return";
}

}  // namespace

Importer::Importer(const Program& program, Module& module, bool specializes)
    : program_(program),
      module_(module),
      specializes_(specializes),
      values_(program.value_count()),
      ops_left_(kSpareOps + kReadingsOfEachOp * CountOps(program.module)) {
  for (const Op& op : program.module.regions[0].ops) {
    const Attr* name = Find(op.attributes, "sym_name");
    if (name != nullptr && !symbols_.emplace(name->text, &op).second)
      Refuse(op.location, "'@{}' is defined twice", name->text);
  }
}

const Op* Importer::FindSymbol(std::string_view name) const {
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? nullptr : found->second;
}

std::optional<Shared<Provenance>> Importer::Describe(const Origin* origin, Location location) {
  if (origin == nullptr) return std::nullopt;
  const auto [known, is_new] = provenances_.try_emplace(origin);
  if (is_new) known->second = ProvenanceOf(origin);
  const Shared<Provenance>& own = known->second;
  const Shared<Provenance>& shown = own->file.empty() && !caller->file.empty() ? caller : own;
  places_->Add(location.offset, location.offset + location.length, shown);
  return own->op_name.empty() && own->file.empty() ? std::nullopt : std::optional(own);
}

Instruction* Importer::Append(std::unique_ptr<Instruction> inst, std::string_view stem) {
  std::string name(stem);
  name += '.';
  name += fmt::format_int(++names_given_).c_str();
  return computation_->AddDistinct(std::move(inst), std::move(name));
}

Computation* Importer::Define(std::string_view name, Location location,
                              absl::FunctionRef<Instruction*()> body) {
  Computation* const outer = std::exchange(computation_, module_.AddComputation(HloName(name)));
  computation_->location = location;
  Instruction* const root = body();
  computation_->set_root(root);
  return std::exchange(computation_, outer);
}

Instruction* Importer::Lookup(Value value, const Op& user) {
  Instruction* const inst = values_[value];
  if (inst != nullptr && inst->parent() == computation_) return inst;
  if (const Literal* constant = inst != nullptr ? Fold(inst) : nullptr)
    return Site(*this, user, {}).Constant(*constant);
  Refuse(
      UnsupportedErrorAt(user.location,
                         "{} uses a value from outside its region, which only a loop or a branch "
                         "can do unless that is a small constant",
                         user.name));
}

Operands Importer::Inline(const Op& owner, const Region& region, const Operands& arguments) {
  const NestingGuard guard(depth_, kMaxCallDepth, owner.location);
  if (arguments.size() != region.arguments.size()) {
    Refuse(owner.location, "{} takes {} argument(s) here, but is given {}", owner.name,
           region.arguments.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value argument = region.first_value + static_cast<Value>(i);
    if (!Fits(arguments[i]->shape(), program_.TypeOf(argument))) {
      Refuse(owner.location, "argument {} of this {} is {}, but is given {}", i, owner.name,
             program_.TypeOf(argument), arguments[i]->shape());
    }
    values_[argument] = arguments[i];
  }
  if (region.ops.empty() || !IsReturn(region.ops.back()))
    Refuse(owner.location, "a region of this {} does not end in a return", owner.name);
  if ((ops_left_ -= std::ssize(region.ops)) < 0)
    Refuse(LimitErrorAt(owner.location, "functions are called with too many different sizes"));
  for (const Op& op : std::span(region.ops).first(region.ops.size() - 1)) Import(op);
  Operands results;
  for (Value value : region.ops.back().operands)
    results.push_back(Lookup(value, region.ops.back()));
  return results;
}

Operands Importer::InlineFunction(const Op& function, const Operands& arguments) {
  const Site site(*this, function, {});
  if (!open_functions_.insert(&function).second)
    site.Fail("'@{}' calls itself; HLO has no recursion", site.String("sym_name"));
  Operands results = Inline(function, site.RegionAt(0), arguments);
  open_functions_.erase(&function);
  const Fields& types = site.Part(site.Get("function_type"), "results").items;
  const auto fits = [](const Instruction* result, const Field& type) {
    return type.value->shape != nullptr && Fits(result->shape(), *type.value->shape);
  };
  if (!std::ranges::equal(results, types, fits)) {
    Refuse(function.regions[0].ops.back().location,
           "this returns {}, which are not the results that the type of '@{}' has",
           Shape::Tuple(ShapesOf(results)), site.String("sym_name"));
  }
  return results;
}

void Importer::Import(const Op& op) {
  Operands operands;
  for (Value value : op.operands) operands.push_back(Lookup(value, op));
  Site site(*this, op, std::move(operands));
  const Operands results = ImportOp(site);
  // Text need not name results that are unused, and then gives no types for them either.
  if (op.result_count > 0 && op.result_count != std::ssize(results))
    site.Fail("gives {} result(s), but is written with {}", results.size(), op.result_count);
  for (int32_t i = 0; i < op.result_count; ++i) {
    if (!Fits(results[i]->shape(), site.Declared(i)))
      site.Fail("gives {}, but its type is written as {}", results[i]->shape(), site.Declared(i));
    values_[op.first_result + i] = results[i];
  }
}

std::vector<Value> Importer::Captures(std::span<const Region> regions) {
  std::vector<Value> captures;
  for (const Region& region : regions) AddCaptures(region, region.first_value, captures);
  std::ranges::sort(captures);
  captures.erase(std::unique(captures.begin(), captures.end()), captures.end());
  // Lookup reports those that are out of reach.
  std::erase_if(captures, [&](Value value) {
    const Instruction* inst = values_[value];
    return inst == nullptr || inst->parent() != computation_ || Fold(inst) != nullptr;
  });
  return captures;
}

const Literal* Importer::Fold(const Instruction* wanted) {
  std::vector<const Instruction*> pending = {wanted};
  while (!pending.empty()) {
    const Instruction* inst = pending.back();
    if (folded_.contains(inst)) {
      pending.pop_back();
      continue;
    }
    bool is_known = MayFold(*inst);
    std::vector<Literal> operands;
    for (size_t i = 0; is_known && i < inst->operands().size(); ++i) {
      const auto found = folded_.find(inst->operand(i));
      if (found == folded_.end()) pending.push_back(inst->operand(i));
      is_known = found == folded_.end() || found->second != nullptr;
      if (found != folded_.end() && is_known) operands.push_back(*found->second);
    }
    if (is_known && pending.back() != inst) continue;
    std::unique_ptr<Literal>& value = folded_[inst];
    if (is_known)
      value = std::make_unique<Literal>(ValueOrRefuse(EvaluateInstruction(*inst, operands)));
  }
  return folded_[wanted].get();
}

bool Fits(const Shape& shape, const Shape& type) {
  return shape.type() == type.type() &&
         std::ranges::equal(shape.dims(), type.dims(),
                            [](int64_t size, int64_t written) {
                              return size == written || written == Shape::kUnbounded;
                            }) &&
         std::ranges::equal(shape.elements(), type.elements(), Fits);
}

Shape OneOrTuple(std::vector<Shape> shapes) {
  return shapes.size() == 1 ? std::move(shapes[0]) : Shape::Tuple(std::move(shapes));
}

}  // namespace hlocc::stablehlo
