// Between weft and other libraries' coroutines, in both directions.
#pragma once

#include <coroutine>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>
#include <weft/coro/blocks.hpp>
#include <weft/coro/task.hpp>

namespace weft {

namespace detail {
WEFT_BEGIN_COROUTINE_TEMPLATES

template <class A>
decltype(auto) awaiter_of(A&& awaitable) {
  if constexpr (requires { std::forward<A>(awaitable).operator co_await(); }) {
    return std::forward<A>(awaitable).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<A>(awaitable)); }) {
    return operator co_await(std::forward<A>(awaitable));
  } else {
    return std::forward<A>(awaitable);
  }
}

/// An rvalue reference may point into the awaiter, which dies first, so it becomes a value.
template <class Awaiter, class R = decltype(std::declval<Awaiter&>().await_resume())>
using ResultOfAwaiter =
    std::conditional_t<std::is_rvalue_reference_v<R>, std::remove_cvref_t<R>, R>;

/// A coroutine that starts at once, may be resumed by any thread, and frees itself.
struct Bridge {
  struct promise_type {
    static Bridge get_return_object() noexcept { return {}; }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() noexcept {}
    static void unhandled_exception() noexcept { std::terminate(); }
  };
};

/// GCC 12 would copy an awaiter that a function returns by reference.
template <class Awaiter>
struct AwaiterReference {
  bool await_ready() { return awaiter.await_ready(); }
  auto await_suspend(std::coroutine_handle<Bridge::promise_type> self) {
    return awaiter.await_suspend(self);
  }
  decltype(auto) await_resume() { return awaiter.await_resume(); }

  Awaiter& awaiter;
};

template <class R, class Awaiter>
Bridge cross(Awaiter& awaiter, Slot<R>& result, Continuation<void> done) {
  std::exception_ptr error;
  try {
    AwaiterReference<Awaiter> reference{awaiter};
    if constexpr (std::is_void_v<R>) {
      co_await reference;
    } else {
      R value = co_await reference;
      result.fill([&]() -> R { return std::forward<R>(value); });
    }
  } catch (...) {
    error = std::current_exception();
  }
  error ? done.fail(std::move(error)) : done.resume();
}

template <class R, class A>
Task<R> foreign_task(A&& awaitable) {
  check_cancelled();
  decltype(auto) awaiter = awaiter_of(std::forward<A>(awaitable));
  Slot<R> result;
  auto setup = [&](Continuation<void> done) { cross(awaiter, result, std::move(done)); };
  co_await suspend_task<void, decltype(setup)&>(setup, false);
  co_return result.take();
}

template <class A>
auto await_foreign(A&& awaitable) {
  using Awaiter = decltype(awaiter_of(std::forward<A>(awaitable)));
  return foreign_task<ResultOfAwaiter<Awaiter>>(std::forward<A>(awaitable));
}

template <class A>
using ResultOfAwait =
    ResultOfAwaiter<decltype(std::declval<Promise<void>&>().await_transform(std::declval<A>()))>;

template <class A>
Task<ResultOfAwait<A&&>> awaiting_task(A&& awaitable) {
  co_return co_await std::forward<A>(awaitable);
}

/// Lets a coroutine that is no Task await one, as a child of global_scope().
template <class T>
class GlobalAwaiter {
 public:
  explicit GlobalAwaiter(Task<T> task) noexcept : task_{std::move(task)} {}

  bool await_ready() const noexcept { return false; }

  // The closure's destructor resumes the caller, since that runs even if the job never does.
  void await_suspend(std::coroutine_handle<> caller) noexcept {
    const auto resume = [](void* frame) { std::coroutine_handle<>::from_address(frame).resume(); };
    std::unique_ptr<void, decltype(resume)> resumer{caller.address()};
    try {
      global_scope().launch([this, resumer = std::move(resumer)] { return run(); });
    } catch (const std::bad_alloc&) {
      // The caller has already seen that the job never ran.
    }
  }

  T await_resume() {
    if (error_) std::rethrow_exception(error_);
    if (!returned_) throw JobCancelledError{"weft: the awaited Task was cancelled or never ran"};
    return result_.take();
  }

 private:
  Task<> run() {
    try {
      if constexpr (std::is_void_v<T>) {
        co_await task_;
      } else {
        T value = co_await task_;
        result_.fill([&]() -> T { return std::forward<T>(value); });
      }
      returned_ = true;
    } catch (const Cancelled&) {
      throw;
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  Task<T> task_;
  Slot<T> result_;
  std::exception_ptr error_;
  bool returned_ = false;
};

WEFT_END_COROUTINE_TEMPLATES
}  // namespace detail

/// Waits, on a fiber or a plain thread, for anything that a Task can `co_await`, and gives the
/// result. A Task runs in place, as part of the caller's job. Another library's awaitable cannot be
/// cancelled once it has begun, so Cancelled is thrown only before that.
template <class A>
decltype(auto) await(A&& awaitable) {
  if constexpr (detail::Returned<std::remove_cvref_t<A>>::is_task) {
    using Plain = std::remove_cvref_t<A>;
    return detail::Returned<Plain>::run_in_place(static_cast<Plain&&>(awaitable));
  } else if constexpr (detail::is_job_handle<std::remove_cvref_t<A>>) {
    return weft::await(detail::awaiting_task(awaitable));
  } else {
    return weft::await(detail::awaiting_task(std::forward<A>(awaitable)));
  }
}

/// Lets another library's coroutine await a Task. The Task becomes a child of global_scope(), and
/// the coroutine continues on a thread of dispatchers::cpu().
template <class T>
auto operator co_await(Task<T>&& task) noexcept {
  return detail::GlobalAwaiter<T>{std::move(task)};
}

/// The same for the result of a fiber or Task that has been started.
template <class T>
auto operator co_await(Deferred<T>& deferred) {
  return detail::GlobalAwaiter<T>{detail::awaiting_task(deferred)};
}

/// The same for the completion of a job.
inline auto operator co_await(const Job& job) {
  return detail::GlobalAwaiter<void>{detail::awaiting_task(job)};
}

}  // namespace weft
