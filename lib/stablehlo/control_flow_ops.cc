// Calls, loops and branches, and the ops that only order or place values.
#include "lib/stablehlo/ops.h"

namespace hlocc::stablehlo {
namespace {

using enum Opcode;

// A region as a computation of one tuple: its arguments, and then the values that it captures.
// `finish` gets what the region returns and those values, and makes the root.
Computation* OnTuple(Site& site, std::string_view name, const Region& region, const Shape& tuple,
                     const std::vector<Value>& captures,
                     absl::FunctionRef<Instruction*(Operands, const Operands&)> finish) {
  Importer& importer = site.importer();
  return importer.Define(name, site.op().location, [&] {
    Operands arguments = site.Elements(site.Parameter(0, tuple));
    Operands captured(arguments.end() - std::ssize(captures), arguments.end());
    arguments.resize(arguments.size() - captures.size());
    const auto swap_bindings = [&] {
      for (size_t i = 0; i < captures.size(); ++i)
        std::swap(importer.Binding(captures[i]), captured[i]);
    };
    swap_bindings();
    Operands results = importer.Inline(site.op(), region, arguments);
    swap_bindings();
    return finish(std::move(results), captured);
  });
}

Instruction* TupleWith(Site& site, Operands values, const std::vector<Value>& captures) {
  for (Value value : captures) values.push_back(site.importer().Binding(value));
  return site.Tuple(std::move(values));
}

Operands While(Site& site) {
  const std::vector<Value> captures = site.importer().Captures(site.op().regions);
  Instruction* state = TupleWith(site, site.operands, captures);
  Computation* condition = OnTuple(
      site, "condition", site.RegionAt(0), state->shape(), captures,
      [&](Operands results, const Operands&) { return site.OneOrTuple(std::move(results)); });
  Computation* body = OnTuple(site, "body", site.RegionAt(1), state->shape(), captures,
                              [&](Operands results, const Operands& captured) {
                                results.insert(results.end(), captured.begin(), captured.end());
                                return site.Tuple(std::move(results));
                              });
  Operands results =
      site.Elements(site.Emit(kWhile, {state}, {attr::kCondition(condition), attr::kBody(body)}));
  results.resize(site.operands.size());
  return results;
}

// A module for several platforms has a branch for each, of which only one may be readable.
Operands Branch(Site& site, bool is_if) {
  site.ExpectOperands(1);
  const std::vector<Region>& regions = site.op().regions;
  if (is_if ? regions.size() != 2 : regions.empty()) site.Fail("has {} region(s)", regions.size());
  Importer& importer = site.importer();
  const bool may_be_known =
      importer.specializes() && site.Array(0)->shape() == Shape(ElementType::kS32);
  if (const Literal* index = may_be_known && !is_if ? importer.Fold(site.Array(0)) : nullptr) {
    const size_t taken = std::min<uint64_t>(index->GetInt(0), regions.size() - 1);
    return importer.Inline(site.op(), regions[taken], {});
  }
  Operands operands = site.operands;
  std::vector<Computation*> branches;
  for (const Region& region : regions) {
    const std::vector<Value> captures = importer.Captures({&region, 1});
    operands.push_back(TupleWith(site, {}, captures));
    branches.push_back(
        OnTuple(site, "branch", region, operands.back()->shape(), captures,
                [&](Operands results, const Operands&) { return site.Tuple(std::move(results)); }));
  }
  return site.Elements(site.Emit(
      kConditional, operands,
      is_if ? std::vector{attr::kTrueComputation(branches[0]), attr::kFalseComputation(branches[1])}
            : std::vector{attr::kBranchComputations(branches)}));
}

Operands If(Site& site) { return Branch(site, true); }
Operands Case(Site& site) { return Branch(site, false); }

Operands Call(Site& site) { return site.Call(site.String("callee"), site.operands); }

// Bytecode has no CHLO, and holds such an op as a composite of that name.
Operands Composite(Site& site) {
  constexpr std::string_view kRaggedDotLists[] = {
      "lhs_batching_dimensions",    "rhs_batching_dimensions", "lhs_contracting_dimensions",
      "rhs_contracting_dimensions", "lhs_ragged_dimensions",   "rhs_group_dimensions"};
  const std::string_view name = site.String("name");
  const ImportFunction import = name.starts_with("chlo.") ? FindRule(name) : nullptr;
  if (import == nullptr) return site.Call(site.String("decomposition"), site.operands);
  const Op& composite = site.op();
  Op op{name, composite.operands, composite.first_result, composite.result_count, {},
        {},   composite.location, composite.origin};
  if (const Attr* attributes = site.Find("composite_attributes")) op.attributes = attributes->items;
  if (const Attr* lists = Find(op.attributes, "ragged_dot_dimension_numbers")) {
    for (size_t i = 0; i < std::min(lists->items.size(), std::size(kRaggedDotLists)); ++i)
      op.attributes.push_back({kRaggedDotLists[i], lists->items[i].value});
  }
  Site inner(site.importer(), op, site.operands);
  return import(inner);
}

Operands OptimizationBarrier(Site& site) {
  return site.Elements(site.Emit(kOptBarrier, {site.Tuple(site.operands)}));
}

Operands InlineRegion(Site& site) {
  return site.importer().Inline(site.op(), site.RegionAt(0), site.operands);
}

Operands Identity(Site& site) { return site.operands; }

constexpr OpRule kRules[] = {
    {"builtin.unrealized_conversion_cast", Identity},
    {"func.call", Call},
    {"sdy.propagation_barrier", Identity},
    {"sdy.sharding_group", Identity},
    {"stablehlo.async_done", Identity},
    {"stablehlo.async_start", InlineRegion},
    {"stablehlo.case", Case},
    {"stablehlo.composite", Composite},
    {"stablehlo.if", If},
    {"stablehlo.optimization_barrier", OptimizationBarrier},
    {"stablehlo.while", While},
};

}  // namespace

std::span<const OpRule> ControlFlowOps() { return kRules; }

}  // namespace hlocc::stablehlo
