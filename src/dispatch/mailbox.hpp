// The queue of a dispatcher that one thread serves, first in, first out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/list.hpp"
#include "fiber/fiber.hpp"

namespace weft::detail {

class Mailbox {
 public:
  /// Guards the queue, and whatever the dispatcher keeps beside it.
  mutable std::mutex mutex;

  // The mutex is held for these two.
  bool empty() const noexcept { return size_ == 0; }
  void push(Runnable& runnable) {
    queue_.push(DispatchAccess::unwrap(runnable));
    ++size_;
  }

  /// Null if it is empty.
  Work* pop() noexcept {
    const std::lock_guard lock{mutex};
    if (empty()) return nullptr;
    --size_;
    return queue_.pop();
  }

  /// Runs what is queued now, and returns how much that was.
  std::size_t run_queued() noexcept {
    std::unique_lock lock{mutex};
    const std::size_t queued = size_;
    lock.unlock();
    std::size_t ran = 0;
    for (Work* work = nullptr; ran < queued && (work = pop()) != nullptr; ++ran) {
      run_hosted(this_thread(), *work);
    }
    return ran;
  }

 private:
  Queue<Work> queue_;
  std::size_t size_ = 0;
};

/// Has a plain thread pump `loop` whenever it waits, unless it does already.
inline void pump_while_waiting(Thread& thread, const std::weak_ptr<Pump>& loop) {
  const auto is_same = [&](const std::weak_ptr<Pump>& known) {
    return !known.owner_before(loop) && !loop.owner_before(known);
  };
  if (std::ranges::any_of(thread.loops, is_same)) return;
  std::erase_if(thread.loops, [](const std::weak_ptr<Pump>& known) { return known.expired(); });
  thread.loops.push_back(loop);
}

}  // namespace weft::detail
