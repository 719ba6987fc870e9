// Each kind of stack behind one interface. The constructor takes `body(suspend)`, and resume()
// runs that until it calls `suspend()` or returns. It has returned before the host is destroyed.
#pragma once

#include <ucontext.h>

#include <boost/context/fiber.hpp>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <weft/context/raw_fiber.hpp>

#include "cases.hpp"

namespace comparison {

template <bool KeepsFloatModes>
class WeftHost {
 public:
  explicit WeftHost(auto body)
      : fiber_{[body](weft::RawFiber::Self& self) { body([&self] { self.suspend(); }); },
               {.stack_size = stack_bytes, .keep_float_modes = KeepsFloatModes}} {}
  [[gnu::always_inline]] void resume() { fiber_.resume(); }

 private:
  weft::RawFiber fiber_;
};

class BoostHost {
 public:
  explicit BoostHost(auto body)
      : fiber_{std::allocator_arg, boost::context::fixedsize_stack{stack_bytes},
               [body](boost::context::fiber&& caller) {
                 body([&caller] { caller = std::move(caller).resume(); });
                 return std::move(caller);
               }} {}
  [[gnu::always_inline]] void resume() { fiber_ = std::move(fiber_).resume(); }

 private:
  boost::context::fiber fiber_;
};

class UcontextHost {
 public:
  explicit UcontextHost(auto body)
      : body_{[this, body] { body([this] { swapcontext(&inside_, &outside); }); }} {
    getcontext(&inside_);
    inside_.uc_stack = {.ss_sp = stack_.get(), .ss_flags = 0, .ss_size = stack_bytes};
    inside_.uc_link = &outside;
    makecontext(&inside_, enter, 0);
  }
  void resume() {
    resumed = this;
    swapcontext(&outside, &inside_);
  }

 private:
  static void enter() { resumed->body_(); }

  static inline ucontext_t outside;
  static inline UcontextHost* resumed;
  std::function<void()> body_;
  std::unique_ptr<std::byte[]> stack_ = std::make_unique_for_overwrite<std::byte[]>(stack_bytes);
  ucontext_t inside_;
};

class ThreadHost {
 public:
  explicit ThreadHost(auto body)
      : thread_{[this, body] {
          wait_for(Side::inside);
          body([this] {
            give_to(Side::outside);
            wait_for(Side::inside);
          });
          give_to(Side::outside);
        }} {}
  void resume() {
    give_to(Side::inside);
    wait_for(Side::outside);
  }

 private:
  enum class Side { outside, inside };

  void give_to(Side side) {
    {
      const std::lock_guard lock{mutex_};
      turn_ = side;
    }
    changed_.notify_one();
  }
  void wait_for(Side side) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return turn_ == side; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Side turn_ = Side::outside;
  std::jthread thread_;
};

/// Calls `leaf` from `layers` frames down, and returns how many those were.
template <class Leaf>
[[gnu::noinline]] long descend(long layers, Leaf leaf) {
  if (layers > 1) return opaque(descend(layers - 1, leaf)) + 1;
  leaf();
  return opaque(1L);
}

}  // namespace comparison
