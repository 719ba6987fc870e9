// C++20 coroutines as jobs.
#pragma once

#include <coroutine>
#include <type_traits>
#include <utility>
#include <weft/base/result.hpp>
#include <weft/coro/driver.hpp>
#include <weft/job/job.hpp>

namespace weft {

namespace detail {
template <class T>
struct Promise;
[[noreturn]] WEFT_API void throw_empty_task();
}  // namespace detail

/// A C++20 coroutine that gives a T. Move-only. It does nothing until it is awaited, once.
///
/// A callable that returns a Task may be given to `launch`, `async` or `spawn`. It is then a job
/// like any other, but holds no stack while it is suspended in a `co_await`. The callable lives
/// until the Task has ended, so a lambda's captures are safe.
///
/// A Task can `co_await` another Task, a Job, a Deferred, whatever is in weft::co, and any
/// standard awaitable. It may also make any call that blocks a fiber, and holds a stack meanwhile.
template <class T = void>
class [[nodiscard]] Task {
 public:
  /// For the compiler.
  using promise_type = detail::Promise<T>;

  /// Leaves `other` empty. Awaiting an empty Task throws std::logic_error.
  Task(Task&& other) noexcept : handle_{std::exchange(other.handle_, nullptr)} {}
  Task& operator=(Task&& other) noexcept {
    Task taken{std::move(other)};
    std::swap(handle_, taken.handle_);
    return *this;
  }
  /// A Task that was never awaited never runs.
  ~Task() {
    if (handle_) handle_.destroy();
  }

 private:
  friend promise_type;
  friend struct detail::Returned<Task>;
  explicit Task(std::coroutine_handle<promise_type> handle) noexcept : handle_{handle} {}

  std::coroutine_handle<promise_type> handle_;
};

namespace detail {

template <class T>
struct Returned<Task<T>> {
  using Value = T;
  static constexpr bool is_task = true;
  static constexpr auto start_job = start_task_job;

  static Frame release(Task<T>&& task) {
    if (!task.handle_) [[unlikely]]
      throw_empty_task();
    const auto handle = std::exchange(task.handle_, nullptr);
    return {handle, &handle.promise()};
  }

  static T run_in_place(Task<T>&& task) {
    Slot<T> result;
    run_task_in_place(release(std::move(task)), &result);
    return result.take();
  }
};

template <class T>
class TaskAwaiter {
 public:
  TaskAwaiter(Task<T>&& task, Driver& driver)
      : frame_{Returned<Task<T>>::release(std::move(task))}, driver_{driver} {}

  bool await_ready() const noexcept { return false; }
  void await_suspend(std::coroutine_handle<> self) noexcept {
    frame_.start(driver_, self, &result_);
  }
  T await_resume() {
    rethrow_any_error(driver_);
    return result_.take();
  }

 private:
  Frame frame_;
  Driver& driver_;
  [[no_unique_address]] Slot<T> result_;
};

/// `Handle` is a const Job or a Deferred.
template <class Handle>
struct JobWait : Wait {
  explicit JobWait(Handle& awaited) noexcept : handle{awaited} {}

  bool begin(Caller caller) { return begin_joining(caller, room, JobAccess::node_of(handle)); }
  decltype(auto) finish(Driver& driver) {
    Wait::finish(driver);
    if constexpr (!std::is_const_v<Handle>) return handle.await();
  }

  Handle& handle;
  Operation room;
};

template <class A>
inline constexpr bool is_job_handle = std::is_same_v<A, Job>;
template <class T>
inline constexpr bool is_job_handle<Deferred<T>> = true;

/// In <weft/coro/foreign.hpp>.
template <class A>
auto await_foreign(A&& awaitable);

template <class T>
struct PromiseOf : PromiseBase {
  template <class U = T>
  requires std::is_convertible_v<U, T>
  void return_value(U&& value) {
    if (result == nullptr) return;
    static_cast<Slot<T>*>(result)->fill([&]() -> T { return std::forward<U>(value); });
  }
};

template <>
struct PromiseOf<void> : PromiseBase {
  void return_void() const noexcept {}
};

template <class T>
struct Promise : PromiseOf<T> {
  Task<T> get_return_object() noexcept {
    return Task<T>{std::coroutine_handle<Promise>::from_promise(*this)};
  }

  template <class A>
  auto await_transform(A&& awaitable) {
    using Plain = std::remove_cvref_t<A>;
    Driver& own_driver = *this->driver;
    if constexpr (std::is_base_of_v<Wait, Plain>) {
      return WaitAwaiter<Plain&>{awaitable, own_driver};
    } else if constexpr (Returned<Plain>::is_task) {
      return TaskAwaiter{static_cast<Plain&&>(awaitable), own_driver};
    } else if constexpr (is_job_handle<Plain>) {
      static_assert(
          survives_co_await<A>,
          "weft: GCC 12 destroys the captures in `co_await spawn([captures] {...})` twice; "
          "keep the Job or Deferred in a variable, and co_await that");
      using Handle = std::conditional_t<std::is_same_v<Plain, Job>, const Job, Plain>;
      return WaitAwaiter<JobWait<Handle>>{JobWait<Handle>{awaitable}, own_driver};
    } else {
      // It may resume its caller on any thread, so it never gets this frame's handle.
      return TaskAwaiter{await_foreign(std::forward<A>(awaitable)), own_driver};
    }
  }
};

}  // namespace detail
}  // namespace weft
