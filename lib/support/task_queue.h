// Threads that take tasks which nobody waits for here. They start when there is work for them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace hlocc {

class TaskQueue {
 public:
  explicit TaskQueue(int max_threads) : max_threads_(max_threads) {}
  ~TaskQueue();  // Finishes all tasks.

  // Runs it on the calling thread if no other can be had.
  void Add(std::function<void()> task);

 private:
  void Work();

  const int max_threads_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  size_t idle_ = 0;
  bool is_ending_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace hlocc
