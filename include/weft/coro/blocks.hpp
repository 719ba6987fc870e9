// Scopes, timeouts and the other blocks, for a Task. Each is like its namesake in weft::, but is
// awaited, and takes a block that returns either a Task or a plain value.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>
#include <weft/coro/task.hpp>
#include <weft/job/continuation.hpp>
#include <weft/job/scope.hpp>
#include <weft/job/timeout.hpp>

// GCC takes a coroutine's frame for a type that other files share, and warns of its local types.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

namespace weft {

namespace detail {
WEFT_BEGIN_COROUTINE_TEMPLATES

/// `call` either leaves a Frame that will fill `result`, or fills `result` itself.
struct BlockCode {
  Callback<Scope*, Frame&> call;
  void* result;
};

// These give false if the block timed out.
WEFT_HOT_API Task<bool> scope_task(BlockCode, Supervised);
WEFT_HOT_API Task<bool> shield_task(BlockCode);
WEFT_HOT_API Task<bool> context_task(BlockCode, const Context&);
WEFT_HOT_API Task<bool> timeout_task(BlockCode, Duration);
WEFT_HOT_API Task<bool> timeout_task(BlockCode, TimePoint);

WEFT_HOT_API Task<> suspension_task(void* slot, Callback<Suspension*> setup, bool cancellable);

/// A block and its result. `F` is a reference if the caller has named the block.
template <class F, class... A>
struct BlockCall {
  using Raw = std::invoke_result_t<F&, A&...>;
  using Value = typename Returned<Raw>::Value;

  void operator()([[maybe_unused]] Scope* scope, Frame& frame) {
    if constexpr (sizeof...(A) == 0) {
      call(frame);
    } else {
      call(frame, *scope);
    }
  }

  void call([[maybe_unused]] Frame& frame, A&... arguments) {
    if constexpr (Returned<Raw>::is_task) {
      frame = Returned<Raw>::release(block(arguments...));
    } else {
      result.fill(block, arguments...);
    }
  }

  BlockCode code() noexcept { return {Callback<Scope*, Frame&>{this}, &result}; }

  F& block;
  Slot<Value> result{};
};

/// `enter(code, setting...)` is one of the library's Tasks above.
template <class F, class... A, class Enter, class... Setting>
Task<ResultOf<F&, A&...>> block_task(F block, Enter enter, Setting... setting) {
  expect_safe_lambda<F>();
  BlockCall<F, A...> call{block};
  const bool in_time = co_await enter(call.code(), setting...);
  if (!in_time) throw_timeout();
  co_return call.result.take();
}

template <class F, class Limit>
Task<Maybe<ResultOf<F&>>> try_block_task(F block, Limit limit) {
  expect_safe_lambda<F>();
  using Result = Maybe<ResultOf<F&>>;
  BlockCall<F> call{block};
  const bool in_time = co_await timeout_task(call.code(), limit);
  if constexpr (std::is_void_v<ResultOf<F&>>) {
    co_return in_time;
  } else {
    co_return in_time ? Result{std::in_place, call.result.take()} : Result{};
  }
}

template <class Limit>
inline constexpr Task<bool> (*timeout_task_for)(BlockCode, Limit) = timeout_task;

template <class T, class F>
Task<T> suspend_task(F setup, bool cancellable) {
  expect_safe_lambda<F>();
  Slot<T> result;
  auto call = [&](Suspension* suspension) { setup(ContinuationAccess::adopt<T>(suspension)); };
  const Callback<Suspension*> callback{&call};
  co_await suspension_task(&result, callback, cancellable);
  co_return result.take();
}

WEFT_END_COROUTINE_TEMPLATES
}  // namespace detail

namespace co {

/// Calls `block(scope)`, waits for all children, and gives the block's value.
template <class F>
Task<ResultOf<F&, Scope&>> scope(F&& block) {
  return detail::block_task<F, Scope>(std::forward<F>(block), detail::scope_task,
                                      detail::Supervised::no);
}

/// Like scope(), but a child's failure leaves the others running.
template <class F>
Task<ResultOf<F&, Scope&>> supervisor_scope(F&& block) {
  return detail::block_task<F, Scope>(std::forward<F>(block), detail::scope_task,
                                      detail::Supervised::yes);
}

/// Calls `block` out of reach of the Task's cancellation.
template <class F>
Task<ResultOf<F&>> shield(F&& block) {
  return detail::block_task<F>(std::forward<F>(block), detail::shield_task);
}

/// Calls `block` with `context` laid over the Task's. If that needs another dispatcher or a larger
/// stack, the block is a new fiber.
template <std::convertible_to<Context> C, class F>
Task<ResultOf<F&>> with_context(C&& context, F&& block) {
  static_assert(
      detail::survives_co_await<C>,
      "weft: GCC 12 destroys a Name or OnError inside co_await twice; keep the Context in "
      "a variable");
  return detail::block_task<F>(std::forward<F>(block), detail::context_task,
                               Context(std::forward<C>(context)));
}

/// Calls `block`, and cancels it after `limit`. If the block saw that, it throws TimeoutError.
template <class F>
Task<ResultOf<F&>> with_timeout(AnyDuration limit, F&& block) {
  return detail::block_task<F>(std::forward<F>(block), detail::timeout_task_for<Duration>,
                               limit.get());
}

/// The same, up to a point in time.
template <class F>
Task<ResultOf<F&>> with_deadline(AnyTimePoint deadline, F&& block) {
  return detail::block_task<F>(std::forward<F>(block), detail::timeout_task_for<TimePoint>,
                               deadline.get());
}

/// Like with_timeout(), but its own deadline gives an empty std::optional, or false for void.
template <class F>
Task<detail::Maybe<ResultOf<F&>>> try_with_timeout(AnyDuration limit, F&& block) {
  return detail::try_block_task<F>(std::forward<F>(block), limit.get());
}

/// The same, up to a point in time.
template <class F>
Task<detail::Maybe<ResultOf<F&>>> try_with_deadline(AnyTimePoint deadline, F&& block) {
  return detail::try_block_task<F>(std::forward<F>(block), deadline.get());
}

/// Calls `setup(Continuation<T>)`, and waits until that is resumed. Throws Cancelled.
template <class T, class F>
Task<T> suspend(F&& setup) {
  return detail::suspend_task<T, F>(std::forward<F>(setup), true);
}

}  // namespace co
}  // namespace weft

#pragma GCC diagnostic pop
