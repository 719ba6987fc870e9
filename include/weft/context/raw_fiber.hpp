#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "weft/base/export.hpp"

namespace weft {

/// How a RawFiber or a Generator is set up.
struct RawFiberOptions {
  /// From 16 KiB to 1 GiB, rounded up to a power of two. Only the pages it touches cost memory.
  std::size_t stack_size = std::size_t{256} * 1024;

  /// Whether it has floating-point modes (rounding, traps) of its own, starting with its creator's.
  /// If false it switches faster, but a change of modes on either side may reach the other.
  bool keep_float_modes = true;

  /// Shown if its stack overflows. The first 64 bytes are copied.
  std::string_view name = {};
};

namespace detail {

enum class RawStatus : std::uint8_t { suspended, running, unwinding, done };

// The part of a raw fiber's state that inline code reads.
struct RawState {
  void* yielded = nullptr;
  RawStatus status = RawStatus::running;
};

using RawBody = void (*)(void* argument, RawState& state);

// Those that switch return straight to the user's code, so what follows a switch is inline: a
// result other than null is passed to raw_rethrow() or raw_unwind().
WEFT_API RawState* raw_create(RawBody body, void* argument, const RawFiberOptions& options);
WEFT_API void raw_destroy(RawState* state) noexcept;
WEFT_HOT_API void* raw_resume(RawState* state);
WEFT_HOT_API void* raw_suspend(RawState* state);
WEFT_HOT_API void* raw_switch(RawState* state, RawState* next);
[[noreturn]] WEFT_API void raw_rethrow(void* failed);
WEFT_API void raw_unwind(RawState* state);

}  // namespace detail

/// A function with a guarded stack of its own, which runs when it is resumed and until it suspends
/// itself. There is no scheduler: it is part of the thread or fiber that resumes it, and may wait
/// wherever that may. It keeps its own `errno` and exception state.
///
/// Move-only, and used by one thread at a time. If different threads resume it, its body must not
/// use a `thread_local` or `errno` on both sides of a suspension.
class RawFiber {
 public:
  /// Its stack size, name and floating-point modes.
  using Options = RawFiberOptions;

  /// What the body suspends itself with, from any call depth. Valid until the body ends.
  class Self {
   public:
    Self(const Self&) = delete;
    Self& operator=(const Self&) = delete;

    /// Returns from the pending resume(). If the fiber is then destroyed, this throws an exception
    /// of a private type to unwind it: a `catch (...)` must rethrow, and a caller that is
    /// `noexcept` ends the program. Throws std::logic_error inside a scope, timeout, shield or
    /// with_context that the body has opened.
    [[gnu::always_inline]] void suspend() {
      if (detail::raw_suspend(&state_) != nullptr) [[unlikely]] {
        detail::raw_unwind(&state_);
      }
    }

    /// Suspends, and runs `next` in this fiber's place: the pending resume() returns when `next`
    /// suspends or ends. Fastest when all fibers call it from one place, as in a scheduler. Throws
    /// std::logic_error unless `next` is suspended and has the same `keep_float_modes`.
    [[gnu::always_inline]] void switch_to(RawFiber& next) {
      if (detail::raw_switch(&state_, next.state_) != nullptr) [[unlikely]] {
        detail::raw_unwind(&state_);
      }
    }

   private:
    friend RawFiber;
    template <class>
    friend class Generator;

    explicit Self(detail::RawState& state) noexcept : state_{state} {}

    detail::RawState& state_;
  };

  /// A fiber that is done.
  RawFiber() = default;

  /// Moves `body` to a new stack, where the first resume() calls `body(self)`. Throws
  /// std::invalid_argument for a bad stack size, and std::system_error if no stack can be mapped.
  template <std::invocable<Self&> F>
  explicit RawFiber(F body, const Options& options = {})
      : state_{detail::raw_create(enter<F>, std::addressof(body), options)} {}

  /// Leaves `other` done. The body stays on its stack.
  RawFiber(RawFiber&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}

  /// Also ends the old body, as the destructor does.
  RawFiber& operator=(RawFiber&& other) noexcept {
    RawFiber old{std::move(other)};
    std::swap(state_, old.state_);
    return *this;
  }

  /// Unwinds the body if it is suspended. Aborts if it is running.
  ~RawFiber() {
    if (state_ != nullptr) detail::raw_destroy(state_);
  }

  /// Runs the body until it suspends or ends, and rethrows an exception that ends it. Throws
  /// std::logic_error if the fiber is done or already running.
  [[gnu::always_inline]] void resume() {
    if (void* failed = detail::raw_resume(state_)) [[unlikely]] {
      detail::raw_rethrow(failed);
    }
  }

  /// True once the body has returned or thrown, and for a fiber that was moved from.
  bool done() const noexcept {
    return state_ == nullptr || state_->status == detail::RawStatus::done;
  }

 private:
  template <class>
  friend class Generator;

  template <class F>
  static void enter(void* argument, detail::RawState& state) {
    F body(std::move(*static_cast<F*>(argument)));
    Self self{state};
    if (detail::raw_suspend(&state) == nullptr) body(self);
  }

  detail::RawState* state_ = nullptr;
};

}  // namespace weft
