// Stands in for a callback-based library in the examples. It knows nothing of weft.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

class CallbackService {
 public:
  /// Calls `callback` from another thread after `delay`, unless the request is stopped first.
  std::stop_source call_after(std::chrono::milliseconds delay, std::function<void()> callback) {
    auto serve = [delay, callback = std::move(callback)](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock{mutex};
      std::condition_variable_any{}.wait_for(lock, stop, delay, [] { return false; });
      if (!stop.stop_requested()) callback();
    };
    const std::lock_guard lock{mutex_};
    return requests_.emplace_back(std::move(serve)).get_stop_source();
  }

 private:
  std::mutex mutex_;
  std::vector<std::jthread> requests_;
};
