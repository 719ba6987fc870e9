// The least that C++20 coroutines need in order to call each other and suspend at any depth.
#pragma once

#include <array>
#include <coroutine>
#include <cstddef>
#include <exception>
#include <new>
#include <utility>

#include "cases.hpp"

namespace comparison {

/// Frames from a free list for each size: the best that an allocator can do for them.
class PooledFrames {
 public:
  static void* operator new(std::size_t bytes) {
    Free*& top = tops[bytes / step];
    if (top == nullptr) [[unlikely]]
      return ::operator new(bytes);
    return std::exchange(top, top->next);
  }
  static void operator delete(void* frame, std::size_t bytes) noexcept {
    Free*& top = tops[bytes / step];
    top = ::new (frame) Free{top};
  }

 private:
  struct Free {
    Free* next;
  };
  static constexpr std::size_t step = alignof(void*);
  static inline std::array<Free*, 128> tops{};
};

struct HeapFrames {};

/// Suspends, and leaves the innermost frame for the driver, which resumes it directly.
struct SuspendInto : std::suspend_always {
  explicit SuspendInto(std::coroutine_handle<>& innermost) noexcept : slot{innermost} {}
  void await_suspend(std::coroutine_handle<> self) const noexcept { slot = self; }
  std::coroutine_handle<>& slot;
};

/// A lazy coroutine that gives a long. Calls and returns are symmetric transfers.
template <class Frames>
class Coroutine {
 public:
  struct promise_type : Frames {
    struct Return : std::suspend_always {
      std::coroutine_handle<> await_suspend(
          std::coroutine_handle<promise_type> self) const noexcept {
        return self.promise().caller;
      }
    };

    Coroutine get_return_object() noexcept {
      return Coroutine{std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    static std::suspend_always initial_suspend() noexcept { return {}; }
    static Return final_suspend() noexcept { return {}; }
    static void unhandled_exception() noexcept { std::terminate(); }
    void return_value(long result) noexcept { value = result; }

    std::coroutine_handle<> caller;
    long value;
  };

  Coroutine(Coroutine&& other) noexcept : handle_{std::exchange(other.handle_, nullptr)} {}
  ~Coroutine() {
    if (handle_) handle_.destroy();
  }

  /// For the outermost: a handle about which the compiler knows nothing.
  std::coroutine_handle<> start() noexcept {
    handle_.promise().caller = std::noop_coroutine();
    return std::coroutine_handle<>::from_address(opaque(handle_.address()));
  }

  static bool await_ready() noexcept { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) noexcept {
    handle_.promise().caller = caller;
    return handle_;
  }
  long await_resume() const noexcept { return handle_.promise().value; }

 private:
  explicit Coroutine(std::coroutine_handle<promise_type> handle) noexcept : handle_{handle} {}

  std::coroutine_handle<promise_type> handle_;
};

}  // namespace comparison
