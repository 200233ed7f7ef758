// The structs are those of XLA's xla/ffi/api/c_api.h, up to its version 0.6.
#include "tools/pjrt/ffi.h"

#include <future>
#include <map>
#include <mutex>

#include "lib/proto/values.h"
#include "lib/support/diagnostic.h"
#include "lib/support/parallel.h"
#include "lib/support/task_queue.h"
#include "tools/pjrt/ffi_attributes.h"

namespace hlocc::pjrt::ffi {

struct Failure {
  absl::StatusCode code;
  std::string message;
};

namespace {

enum Stage : int32_t { kInstantiate, kPrepare, kInitialize, kExecute };

struct TypeInfo : Arguments {
  void (*destroy)(void* object);
};

struct Registry {
  std::mutex mutex;
  std::map<std::string, Handlers> handlers;
  std::map<int64_t, void (*)(void*)> destructors;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

// What a handler's questions are answered from.
struct Context {
  const Caller* caller;
  // For each stage but the last. The first lasts as long as the program, and the others for a call.
  std::array<std::shared_ptr<void>, kExecute> states;
};

// Whoever completes it may still be in that call when the waiting thread frees it.
struct Future {
  std::shared_ptr<std::promise<Failure*>> promise = std::make_shared<std::promise<Failure*>>();
  std::future<Failure*> result = promise->get_future();
};

struct Buffer : Arguments {
  int32_t type;
  void* data;
  int64_t rank;
  const int64_t* sizes;
};

struct BufferList : Values {
  const Buffer* const* buffers;
};

}  // namespace

struct Frame : Arguments {
  const void* api;
  Context* context;
  Stage stage;
  BufferList operands;
  BufferList results;
  Dictionary attributes;
  Future* future;  // A handler that is not done when it returns sets this.
};

namespace {

Failure* Fail(std::string_view what) {
  return new Failure{absl::StatusCode::kUnimplemented,
                     Format("hlocc has no {} for FFI handlers", what)};
}

struct NewFailure : Arguments {
  const char* message;
  absl::StatusCode code;
};
struct Details : On<Failure> {
  const char* message;
  absl::StatusCode code;
};
struct Registration : Arguments {
  Text name;
  Text platform;
  Handlers handlers;
};
struct TypeRegistration : Arguments {
  Text name;
  int64_t* id;
  const TypeInfo* info;
};
struct Allocation : On<Context> {
  size_t size;
  size_t alignment;
  void* data;
};
struct Release : On<Context> {
  size_t size;
  void* data;
};
struct Task : On<Context> {
  void (*run)(void* data);
  void* data;
};

// Before version 0.3 there was no stage, and the rest started there.
struct State : On<Context> {
  struct Rest {
    const int64_t* type;
    void* object;
  };
  Rest& rest() { return Has(staged_rest) ? staged_rest : *reinterpret_cast<Rest*>(&stage); }
  std::shared_ptr<void>* Find() {
    const Stage of = Has(staged_rest) ? stage : kInstantiate;
    return of >= 0 && of < kExecute ? &self->states[of] : nullptr;
  }

  Stage stage;
  Rest staged_rest;
};

Failure* SetState(State* state) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto destructor = registry.destructors.find(*state->rest().type);
  if (destructor == registry.destructors.end() || state->Find() == nullptr)
    return new Failure{
        absl::StatusCode::kNotFound,
        "the type of a handler's state must be registered with jax.ffi.register_ffi_type"};
  *state->Find() = {state->rest().object, destructor->second};
  return nullptr;
}

Failure* GetState(State* state) {
  state->rest().object = state->Find() != nullptr ? state->Find()->get() : nullptr;
  return state->rest().object != nullptr
             ? nullptr
             : new Failure{absl::StatusCode::kNotFound, "the handler has set no state"};
}

Failure* Schedule(Task* task) {
  static auto* const queue = new TaskQueue(AvailableCores());
  queue->Add([run = task->run, data = task->data] { run(data); });
  return nullptr;
}

Failure* Complete(Future& future, Failure* failure) {
  const std::shared_ptr<std::promise<Failure*>> promise = future.promise;
  promise->set_value(failure);
  return nullptr;
}

template <typename Args>
using Function = Failure* (*)(Args*);

// The functions that handlers call, in the order of XLA_FFI_Api.
struct Api {
  Arguments start = {sizeof(Api)};
  struct : Arguments {
    int32_t major = 0;
    int32_t minor = 6;
  } version = {{sizeof version}};
  const void* internal = nullptr;
  Function<NewFailure> new_failure = [](NewFailure* args) {
    return new Failure{
        args->code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : args->code,
        args->message};
  };
  void (*details)(Details*) = [](Details* args) {
    args->message = args->self->message.c_str();
    if (args->Has(args->code)) args->code = args->self->code;
  };
  void (*destroy_failure)(On<Failure>*) = [](On<Failure>* args) { delete args->self; };
  Function<Registration> register_handlers = [](Registration* args) -> Failure* {
    return RegisterHandlers(std::string(args->name.view()), args->handlers), nullptr;
  };
  Function<Arguments> stream = [](Arguments*) { return Fail("stream"); };
  Function<TypeRegistration> register_type = [](TypeRegistration* args) -> Failure* {
    return RegisterType(args->id, args->info), nullptr;
  };
  Function<Arguments> user_data = [](Arguments*) { return Fail("user data"); };
  Function<State> set_state = SetState;
  Function<State> get_state = GetState;
  Function<Allocation> allocate = [](Allocation* args) -> Failure* {
    const int64_t alignment = std::max<int64_t>(static_cast<int64_t>(args->alignment), 64);
    args->data =
        std::aligned_alloc(alignment, RoundUp(static_cast<int64_t>(args->size) + 1, alignment));
    return args->data != nullptr
               ? nullptr
               : new Failure{absl::StatusCode::kResourceExhausted, "out of memory"};
  };
  Function<Release> release = [](Release* args) -> Failure* {
    return std::free(args->data), nullptr;
  };
  Function<Task> schedule = Schedule;
  Function<Query<Context, int64_t*>> thread_count = [](auto* args) -> Failure* {
    return *args->value = AvailableCores(), nullptr;
  };
  Function<On<Future>> new_future = [](auto* args) -> Failure* {
    return args->self = new Future, nullptr;
  };
  Function<On<Future>> complete = [](auto* args) { return Complete(*args->self, nullptr); };
  Function<Query<Future, Failure*>> fail = [](auto* args) {
    return Complete(*args->self, args->value);
  };
  Function<Query<Context, int64_t>> run = [](auto* args) -> Failure* {
    return args->value = args->self->caller->run, nullptr;
  };
  Function<Query<Context, int32_t>> device = [](auto* args) -> Failure* {
    return args->value = args->self->caller->device, nullptr;
  };
  Function<Arguments> extension = [](Arguments*) { return Fail("extensions"); };
  Function<Query<Context, const Dictionary*>> custom_options = [](auto* args) -> Failure* {
    static const Dictionary none = {{{sizeof(Dictionary)}}};
    return args->value = &none, nullptr;
  };
  Function<Query<Context, std::array<int32_t, 4>>> place = [](auto* args) -> Failure* {
    return args->value = args->self->caller->place, nullptr;
  };
};

class EncodedBuffers {
 public:
  explicit EncodedBuffers(const Buffers& given) : kinds_(given.size(), 1) {
    for (const auto [data, shape] : given) {
      const auto type = static_cast<int32_t>(proto::TypeNumber(
          shape != nullptr ? static_cast<ElementType>(shape->type) : ElementType::kToken));
      buffers_.push_back({{sizeof(Buffer)},
                          type,
                          data,
                          shape != nullptr ? shape->rank : 0,
                          shape != nullptr ? shape->dims : nullptr});
    }
    for (const Buffer& buffer : buffers_) pointers_.push_back(&buffer);
  }
  EncodedBuffers(const EncodedBuffers&) = delete;

  BufferList list() const {
    return {{{sizeof(BufferList)}, std::ssize(kinds_), kinds_.data()}, pointers_.data()};
  }

 private:
  absl::InlinedVector<int32_t, 8> kinds_;
  absl::InlinedVector<Buffer, 8> buffers_;
  absl::InlinedVector<const Buffer*, 8> pointers_;
};

// Does nothing for a null handler.
void Invoke(Handler handler, Stage stage, Context& context, const EncodedBuffers& operands,
            const EncodedBuffers& results, const Attributes& attributes) {
  static const Api api;
  if (handler == nullptr) return;
  // Handlers want exactly the size that the struct had before its last field.
  Frame frame = {
      {sizeof(Frame) - sizeof(void*)}, &api, &context, stage, operands.list(), results.list(),
      attributes.dictionary()};
  std::unique_ptr<Failure> failure(handler(&frame));
  if (const std::unique_ptr<Future> future(frame.future); future != nullptr && failure == nullptr)
    failure.reset(future->result.get());
  if (failure != nullptr) Refuse(absl::Status(failure->code, failure->message));
}

}  // namespace

void RegisterHandlers(std::string name, const Handlers& handlers) {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().handlers[std::move(name)] = handlers;
}

std::optional<Handlers> FindHandlers(const std::string& name) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.handlers.find(name);
  return found != registry.handlers.end() ? std::optional(found->second) : std::nullopt;
}

void RegisterType(int64_t* id, const void* info) {
  const std::lock_guard lock(TheRegistry().mutex);
  if (*id == 0) *id = reinterpret_cast<intptr_t>(id);
  const auto destroy = info != nullptr ? static_cast<const TypeInfo*>(info)->destroy : nullptr;
  TheRegistry().destructors[*id] = destroy != nullptr ? destroy : +[](void*) {};
}

struct BoundHandler::Parts {
  Handlers handlers;
  Attributes attributes;
  std::shared_ptr<void> state;
};

BoundHandler::BoundHandler(const std::string& name, const stablehlo::Attr& attributes) {
  const std::optional<Handlers> handlers = FindHandlers(name);
  if (!handlers)
    Refuse(absl::NotFoundError(Format("No FFI handler registered for {}", Printable(name))));
  parts_ = std::make_unique<Parts>(Parts{*handlers, Attributes(attributes)});
  const Caller nobody;
  Context context{&nobody};
  const EncodedBuffers none({});
  Invoke(handlers->instantiate, kInstantiate, context, none, none, parts_->attributes);
  parts_->state = context.states[kInstantiate];
}

BoundHandler::~BoundHandler() = default;

void BoundHandler::Call(const Buffers& operands, const Buffers& results,
                        const Caller& caller) const {
  const Handlers& handlers = parts_->handlers;
  Context context{&caller, {parts_->state}};
  const EncodedBuffers in(operands), out(results);
  for (const auto& [handler, stage] : {std::pair(handlers.prepare, kPrepare),
                                       {handlers.initialize, kInitialize},
                                       {handlers.execute, kExecute}})
    Invoke(handler, stage, context, in, out, parts_->attributes);
}

}  // namespace hlocc::pjrt::ffi
