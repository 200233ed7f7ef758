#include "targets/execution/run_context.h"

#include "lib/support/diagnostic.h"

namespace hlocc {
namespace {

Shape ShapeOf(const hlocc_buffer& buffer) {
  const hlocc_shape& shape = *buffer.shape;
  return Shape(static_cast<ElementType>(shape.type), Dims(shape.dims, shape.dims + shape.rank));
}

}  // namespace

template <absl::Status (RunContext::*Transfer)(const hlocc_call&)>
int RunContext::Callback(const hlocc_call* call) {
  auto* self = static_cast<RunContext*>(call->context);
  self->callback_status_ = (self->*Transfer)(*call);
  return self->callback_status_.ok() ? 0 : 1;
}

RunContext::RunContext(RunOptions options)
    : hlocc_context(HLOCC_CONTEXT_INIT), options_(std::move(options)) {
  if (options_.infeed) infeed = Callback<&RunContext::Infeed>;
  if (options_.outfeed) outfeed = Callback<&RunContext::Outfeed>;
  collectives = options_.collectives;
  if (options_.seed) seed = &seed_;
  error_message = message_;
  error_message_bytes = sizeof(message_) - 1;
}

absl::Status RunContext::StatusOf(int code) {
  if (code == HLOCC_OK) return absl::OkStatus();
  if (!callback_status_.ok()) return std::exchange(callback_status_, absl::OkStatus());
  if (collectives != nullptr && collectives->error != nullptr)
    return Error("{}", Printable(collectives->error));
  if (code == HLOCC_ERROR_CALLBACK)
    return Error("a custom call failed{}{}", message_[0] ? ": " : "", Printable(message_));
  return Error("{}", Printable(message_[0] ? message_ : hlocc_status_text(code)));
}

absl::Status RunContext::Infeed(const hlocc_call& call) {
  for (const hlocc_buffer& buffer : std::span(call.results, call.result_count)) {
    const Shape shape = ShapeOf(buffer);
    HLOCC_ASSIGN_OR_RETURN(const Literal value, options_.infeed(shape));
    if (value.shape() != shape) return Error("infeed needs {}, not {}", shape, value.shape());
    std::copy_n(value.data(), shape.byte_size(), static_cast<std::byte*>(buffer.data));
  }
  return absl::OkStatus();
}

absl::Status RunContext::Outfeed(const hlocc_call& call) {
  for (const hlocc_buffer& buffer : std::span(call.operands, call.operand_count)) {
    Literal value(ShapeOf(buffer));
    std::copy_n(static_cast<std::byte*>(buffer.data), buffer.shape->bytes, value.mutable_data());
    HLOCC_RETURN_IF_ERROR(options_.outfeed(value));
  }
  return absl::OkStatus();
}

}  // namespace hlocc
