#include "tools/pjrt/event.h"

#include <condition_variable>
#include <mutex>

#include "tools/pjrt/table.h"

namespace hlocc::pjrt {
namespace {

struct Listener {
  void (*call)(ApiError* error, void* data);
  void* data;
};

class Future {
 public:
  void Happen() {
    std::unique_lock lock(mutex_);
    has_happened_ = true;
    const std::vector<Listener> listeners = std::move(listeners_);
    lock.unlock();
    changed_.notify_all();
    for (const Listener& listener : listeners) listener.call(nullptr, listener.data);
  }

  // False, and nothing is kept, if it has happened.
  bool Listen(Listener listener) {
    const std::lock_guard lock(mutex_);
    if (!has_happened_) listeners_.push_back(listener);
    return !has_happened_;
  }

  bool HasHappened() {
    const std::lock_guard lock(mutex_);
    return has_happened_;
  }

  void Await() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return has_happened_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_happened_ = false;
  std::vector<Listener> listeners_;
};

}  // namespace

struct Event {
  std::shared_ptr<Future> future;  // Null in the past event.
};

Event* PastEvent() {
  static auto* const past = new Event;
  return past;
}

Event* EventOfRelease(std::shared_ptr<void>& holder) {
  auto future = std::make_shared<Future>();
  holder = {future.get(), [future](void*) { future->Happen(); }};
  return new Event{future};
}

void DefineEvents(Table& table) {
  table.Define(Event_Destroy, [](On<Event>& event) {
    if (event.self != PastEvent()) delete event.self;
  });
  table.Define(Event_IsReady, [](Query<Event, bool>& query) {
    query.value = !query.self->future || query.self->future->HasHappened();
  });
  table.Define(Event_Error, [](On<Event>&) {});
  table.Define(Event_Await, [](On<Event>& event) {
    if (event.self->future) event.self->future->Await();
  });
  table.Define(Event_OnReady, [](Query<Event, Listener>& query) {
    if (!query.self->future || !query.self->future->Listen(query.value))
      query.value.call(nullptr, query.value.data);
  });
}

}  // namespace hlocc::pjrt
