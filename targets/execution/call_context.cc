#include "targets/execution/call_context.h"

#include "lib/support/containment.h"
#include "lib/support/diagnostic.h"

namespace hlocc {
namespace {

Shape ShapeOf(const hlocc_buffer& buffer) {
  const hlocc_shape& shape = *buffer.shape;
  return Shape(static_cast<ElementType>(shape.type), Dims(shape.dims, shape.dims + shape.rank));
}

std::vector<Literal> ViewsOf(const hlocc_buffer* buffers, int count) {
  std::vector<Literal> views;
  for (const hlocc_buffer& buffer : std::span(buffers, count)) {
    views.push_back(
        Literal::Wrap(ShapeOf(buffer), {static_cast<std::byte*>(buffer.data), [](std::byte*) {}}));
  }
  return views;
}

}  // namespace

template <absl::Status (CallContext::*Transfer)(const hlocc_call&)>
int CallContext::Callback(const hlocc_call* call) {
  auto* self = static_cast<CallContext*>(call->context);
  self->callback_status_ = CatchFailures([&] { return (self->*Transfer)(*call); });
  return self->callback_status_.ok() ? 0 : 1;
}

CallContext::CallContext() : hlocc_context(HLOCC_CONTEXT_INIT) {
  error_message = message_;
  error_message_bytes = sizeof(message_) - 1;
}

CallContext::CallContext(const RunContext& run) : CallContext() {
  run_ = &run;
  if (run.infeed) infeed = Callback<&CallContext::Infeed>;
  if (run.outfeed) outfeed = Callback<&CallContext::Outfeed>;
  if (run.python_callback) python_callback = Callback<&CallContext::Python>;
  collectives = run.collectives;
  user_data = run.user_data;
  if (run.seed) seed = &(seed_ = *run.seed);
}

absl::StatusCode StatusCodeOf(int code) {
  switch (code) {
    case HLOCC_ERROR_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case HLOCC_ERROR_PROCESSOR:
    case HLOCC_ERROR_NO_GPU:
      return absl::StatusCode::kUnimplemented;
    case HLOCC_ERROR_GPU:
      return absl::StatusCode::kUnknown;
    default:
      return absl::StatusCode::kInvalidArgument;
  }
}

absl::Status CallContext::StatusOf(int code) {
  if (code == HLOCC_OK) return absl::OkStatus();
  if (!callback_status_.ok()) return std::exchange(callback_status_, absl::OkStatus());
  if (collectives != nullptr && collectives->error != nullptr)
    return Error("{}", Printable(collectives->error));
  if (code == HLOCC_ERROR_CALLBACK)
    return Error("a custom call failed{}{}", message_[0] ? ": " : "", Printable(message_));
  return {StatusCodeOf(code), Printable(message_[0] ? message_ : hlocc_status_text(code))};
}

absl::Status CallContext::Infeed(const hlocc_call& call) {
  for (const hlocc_buffer& buffer : std::span(call.results, call.result_count)) {
    const Shape shape = ShapeOf(buffer);
    HLOCC_ASSIGN_OR_RETURN(const Literal value, run_->infeed(shape));
    if (value.shape() != shape) return Error("infeed needs {}, not {}", shape, value.shape());
    std::copy_n(value.data(), shape.byte_size(), static_cast<std::byte*>(buffer.data));
  }
  return absl::OkStatus();
}

absl::Status CallContext::Outfeed(const hlocc_call& call) {
  for (const hlocc_buffer& buffer : std::span(call.operands, call.operand_count)) {
    Literal value(ShapeOf(buffer));
    std::copy_n(static_cast<std::byte*>(buffer.data), buffer.shape->bytes, value.mutable_data());
    HLOCC_RETURN_IF_ERROR(run_->outfeed(value));
  }
  return absl::OkStatus();
}

absl::Status CallContext::Python(const hlocc_call& call) {
  PythonCall python{{call.backend_config, call.backend_config_bytes},
                    call.source_line,
                    ViewsOf(call.operands, call.operand_count),
                    ViewsOf(call.results, call.result_count)};
  return run_->python_callback(python);
}

}  // namespace hlocc
