// The state that a waiter in suspend() shares with the copies of its Continuation.
#pragma once

#include <cstdint>
#include <weft/job/continuation.hpp>

#include "wait/source.hpp"

namespace weft::detail {

/// Also a source, whose Operation::object is the Suspension.
class Suspension {
 public:
  static constexpr const char* name = "continuation";
  static bool attempt(Thread&, Operation&) noexcept;
  static bool enlist(Thread&, WaitNode&) noexcept;
  static void withdraw(Thread&, WaitNode&) noexcept;

  /// Makes one, with one waiter and one continuation, which `setup` adopts.
  static Suspension& set_up(Strand&, void* slot, Callback<Suspension*> setup);

  /// The waiter's last call. Returns false if it was cancelled, and throws if the continuation
  /// failed.
  bool finish(Strand&);
  /// The same, after a wait that may have been the first to see the strand's cancellation.
  bool finish_wait(Strand&, bool saw_nothing_new);
  /// Its last call if the set-up threw. That counts as a cancellation.
  void abandon(Strand&) noexcept;

  bool resume(Thread&, Callback<void*> fill);
  void set_on_cancel(Thread&, std::function<void()> callback);
  void add_copy(Thread&) noexcept;
  void drop_copy(Thread&) noexcept;

 private:
  enum class State : std::uint8_t { pending, resumed, dropped, cancelled };

  Suspension(Thread& creator, void* slot) noexcept : lock_{creator.bias}, slot_{slot} {}

  bool settle(State outcome, WakeList&) noexcept;
  void destroy() noexcept;

  BiasedLock lock_;  // guards everything
  State state_ = State::pending;
  bool has_waiter_ = true;
  std::uint32_t copies_ = 1;
  void* slot_;
  WaitNode* waiting_ = nullptr;
  std::exception_ptr error_;
  std::function<void()> on_cancel_;
};

}  // namespace weft::detail
