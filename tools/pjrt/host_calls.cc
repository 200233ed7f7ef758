// A description is an MLIR dictionary:
//
//   {target = "scale", operand_tokens = [0], result_tokens = [0], aliases = [[1, 2]],
//    attributes = {factor = 2.5 : f32}}
//
// Positions count tokens, which compiled code leaves out. An alias is a result and its operand.
#include "tools/pjrt/host_calls.h"

#include <cstring>

#include "lib/ir/custom_call.h"
#include "lib/ir/lapack_call.h"
#include "lib/stablehlo/attribute_text.h"
#include "lib/support/diagnostic.h"
#include "tools/pjrt/python.h"

namespace hlocc::pjrt {
namespace {

using stablehlo::Attr;

constexpr char kSymbol[] = "jax_host_call";

bool LeavesCompiledCode(const Instruction& call) {
  const bool has_handler = ffi::FindHandlers(call.Get(attr::kCustomCallTarget)).has_value();
  switch (ClassifyCustomCall(call)) {
    case CustomCallKind::kUser:
    case CustomCallKind::kPythonCallback:
      return true;
    case CustomCallKind::kJaxKernel:
      return has_handler;
    case CustomCallKind::kLapack: {
      const absl::StatusOr<LapackCall> lapack = ParseLapackCall(call);
      return has_handler && (!lapack.ok() || lapack->needs_system_library());
    }
    default:
      return false;
  }
}

Dims TokensIn(const std::vector<Shape>& leaves) {
  Dims positions;
  for (int64_t i = 0; i < std::ssize(leaves); ++i) {
    if (!leaves[i].is_array()) positions.push_back(i);
  }
  return positions;
}

absl::StatusOr<std::string> Describe(const Instruction& call, int64_t number) {
  const std::string& target = call.Get(attr::kCustomCallTarget);
  const std::string& config = call.Get(attr::kBackendConfig);
  const bool is_python = IsCustomCall(call, CustomCallKind::kPythonCallback);
  const std::optional<ffi::Handlers> handlers = ffi::FindHandlers(target);
  if (!is_python && !handlers) {
    return absl::NotFoundError(
        Format("No FFI handler registered for {}. hlocc takes those of "
               "jax.ffi.register_ffi_target, with api_version=1",
               Printable(target)));
  }
  if (!config.empty() && call.Get(attr::kApiVersion) != ApiVersion::kTypedFfi)
    return UnsupportedError("the custom call {} is not of XLA's typed FFI", Printable(target));

  std::vector<Shape> operands;
  for (const Instruction* operand : call.operands()) operands.push_back(operand->shape());
  const std::vector<Shape> results = call.shape().Leaves();
  for (const Shape& shape : Shape::Tuple({Shape::Tuple(operands), call.shape()}).Leaves()) {
    // A handler would expect several elements in each byte.
    if (!is_python && shape.is_array() && shape.type() != ElementType::kPred &&
        BitWidth(shape.type()) < 8)
      return UnsupportedError("cannot pass {} to the FFI handler {}", shape, Printable(target));
  }
  if (std::ranges::any_of(operands, &Shape::is_tuple) ||
      std::ranges::any_of(call.shape().elements(), &Shape::is_tuple))
    return UnsupportedError("cannot pass tuples to {}", Printable(target));
  std::vector<std::string> aliases;
  for (const OperandAlias& alias : call.Get(attr::kOutputToOperandAliasing)) {
    const int64_t result = alias.output_index.empty() ? 0 : alias.output_index[0];
    if (result < 0 || result >= std::ssize(results) || alias.operand < 0 ||
        alias.operand >= std::ssize(operands) ||
        results[result].byte_size() != operands[alias.operand].byte_size()) {
      return Error("result {} of {} cannot be its operand {}", result, Printable(target),
                   alias.operand);
    }
    if (results[result].is_array()) aliases.push_back(Format("[{}, {}]", result, alias.operand));
  }
  std::string name;
  for (unsigned char c : target)
    name +=
        std::isalnum(c) || c == '_' ? std::string(1, static_cast<char>(c)) : Format("\\{:02X}", c);
  // Calls that are alike share a site, unless each has a state of its own.
  return Format(
      "{{target = \"{}\", operand_tokens = [{}], result_tokens = [{}], aliases = [{}], site = {}, "
      "attributes = {}}}",
      name, fmt::join(TokensIn(operands), ", "), fmt::join(TokensIn(results), ", "),
      fmt::join(aliases, ", "), handlers && handlers->instantiate != nullptr ? number : 0,
      config.empty() ? "{}" : config);
}

int CallHost(const hlocc_call* call) {
  HostRun& run = *static_cast<HostRun*>(call->context->user_data);
  run.status = CatchFailures([&] {
    try {
      return run.calls->Call(*call, run), absl::OkStatus();
    } catch (const Refusal& refusal) {
      return refusal.status;
    }
  });
  return run.status.ok() ? 0 : 1;
}

}  // namespace

class HostCalls::Site {
 public:
  explicit Site(const std::string& description)
      : program_(SourceFile::FromText("call", description)) {
    stablehlo::Scanner scanner(program_, program_.source()->text());
    stablehlo::AttributeParser(program_, scanner).ParseDictionary(fields_);
    const std::string_view target = Field("target").text;
    if (ClassifyCustomCall(target) != CustomCallKind::kPythonCallback) {
      handler_.emplace(std::string(target), Field("attributes"));
      return;
    }
    const Attr* index = Find(Field("attributes").items, "index");
    if (index == nullptr) Refuse(Error("a Python callback needs an index"));
    python_index_ = index->integer;
    fills_results_ = target.starts_with("xla_buffer_");
  }

  void Call(const hlocc_call& call, const HostRun& run) const {
    ffi::Buffers operands =
        WithTokens({call.operands, size_t(call.operand_count)}, Field("operand_tokens"));
    const ffi::Buffers results =
        WithTokens({call.results, size_t(call.result_count)}, Field("result_tokens"));
    for (const stablehlo::Field& alias : Field("aliases").items) {
      const hlocc_buffer& result = results[alias.value->items[0].value->integer];
      hlocc_buffer& operand = operands[alias.value->items[1].value->integer];
      std::copy_n(static_cast<const std::byte*>(operand.data), result.shape->bytes,
                  static_cast<std::byte*>(result.data));
      operand.data = result.data;
    }
    handler_ ? handler_->Call(operands, results, run.caller)
             : CallPython(run.python_callbacks, python_index_, fills_results_, operands, results);
  }

 private:
  const Attr& Field(std::string_view name) const { return *Find(fields_, name); }

  static ffi::Buffers WithTokens(std::span<const hlocc_buffer> arrays, const Attr& positions) {
    ffi::Buffers all(arrays.begin(), arrays.end());
    for (const stablehlo::Field& position : positions.items)
      all.insert(all.begin() + position.value->integer, hlocc_buffer());
    return all;
  }

  stablehlo::Program program_;
  stablehlo::Fields fields_;
  std::optional<ffi::BoundHandler> handler_;
  int64_t python_index_ = 0;
  bool fills_results_ = false;
};

absl::Status RouteHostCalls(Module& module) {
  int64_t count = 0;
  for (const Computation* computation : module.Computations()) {
    for (Instruction* call : computation->instructions()) {
      if (!call->Is(Opcode::kCustomCall) || !LeavesCompiledCode(*call)) continue;
      const absl::StatusOr<std::string> description = Describe(*call, ++count);
      if (!description.ok()) return Locate(description.status(), call->location());
      call->Set(attr::kBackendConfig(*description));
      call->Set(attr::kCustomCallTarget(kSymbol));
      call->Erase(attr::kOutputToOperandAliasing);
    }
  }
  return absl::OkStatus();
}

void* FindHostCall(const std::string& symbol) {
  return symbol == kSymbol ? reinterpret_cast<void*>(CallHost) : nullptr;
}

HostCalls::HostCalls(const Module& module) {
  for (const Computation* computation : module.Computations()) {
    for (const Instruction* call : computation->instructions()) {
      if (!call->Is(Opcode::kCustomCall) || call->Get(attr::kCustomCallTarget) != kSymbol) continue;
      const std::string& description = call->Get(attr::kBackendConfig);
      std::unique_ptr<const Site>& site = sites_[description];
      if (site == nullptr) site = std::make_unique<Site>(description);
    }
  }
}

HostCalls::~HostCalls() = default;

void HostCalls::Call(const hlocc_call& call, const HostRun& run) const {
  sites_.at(std::string_view(call.backend_config, call.backend_config_bytes))->Call(call, run);
}

}  // namespace hlocc::pjrt
