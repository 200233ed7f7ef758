#include "lib/support/task_queue.h"

#include "lib/support/parallel.h"

namespace hlocc {

TaskQueue::~TaskQueue() {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  changed_.notify_all();
}

void TaskQueue::Add(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (idle_ <= tasks_.size() && std::ssize(threads_) < max_threads_) {
    if (auto thread = StartThread([this] { Work(); }); thread.ok())
      threads_.push_back(*std::move(thread));
  }
  if (threads_.empty()) return lock.unlock(), task();
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

void TaskQueue::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    changed_.wait(lock, [&] { return is_ending_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace hlocc
