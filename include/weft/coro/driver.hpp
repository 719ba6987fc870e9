// What the frames of one chain of Tasks share with the library, which resumes them.
//
// A frame never resumes another. It names the next one and returns to the library's loop, so the
// stack stays flat whether or not the compiler makes tail calls.
#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <type_traits>
#include <weft/base/export.hpp>
#include <weft/job/body.hpp>
#include <weft/wait/operation.hpp>

// GCC warns about a coroutine template in a header whenever it is given a file-local type, such as
// a lambda. These go around such templates.
#if defined(__clang__)
#define WEFT_BEGIN_COROUTINE_TEMPLATES
#define WEFT_END_COROUTINE_TEMPLATES
#else
#define WEFT_BEGIN_COROUTINE_TEMPLATES \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wsubobject-linkage\"")
#define WEFT_END_COROUTINE_TEMPLATES _Pragma("GCC diagnostic pop")
#endif

namespace weft::detail {

/// Why a Task has suspended.
enum class Pause : std::uint8_t {
  yielding,
  waiting,
  selecting,
  waiting_for_children,  // from here on, it does not become a resident of its worker
  calling,               // the child that it awaits runs first, and may spare it the wait
};

struct Driver {
  std::coroutine_handle<> successor;  // null once the chain has ended or has to wait
  std::coroutine_handle<> paused;     // the frame that waits
  std::coroutine_handle<> failed;     // the frame that `error` came out of, if it did
  std::exception_ptr error;           // for the next frame to rethrow
  std::int32_t outcome = 0;           // of the last wait: the index that won, or negative
  Pause pause = Pause::yielding;
  bool error_is_cancellation = false;
  bool stackless = false;  // or else its waits block the fiber or thread that runs it
};

WEFT_HOT_API void* allocate_frame(std::size_t bytes);
WEFT_HOT_API void free_frame(void* frame, std::size_t bytes) noexcept;

/// Keeps the exception that is being handled.
WEFT_API void keep_error(Driver&) noexcept;
/// Also destroys the failed frame, during unwinding, so that its parameters' destructors may wait.
[[noreturn]] WEFT_API void rethrow_error(Driver&);

inline void rethrow_any_error(Driver& driver) {
  if (driver.error) [[unlikely]]
    rethrow_error(driver);
}

/// The part of a Task's promise that does not depend on its type.
struct PromiseBase {
  /// A frame that returns frees itself. One that fails is left to rethrow_error().
  struct End {
    Driver& driver;
    bool await_ready() const noexcept { return !driver.error; }
    void await_suspend(std::coroutine_handle<> self) const noexcept { driver.failed = self; }
    void await_resume() const noexcept {}
  };

  static void* operator new(std::size_t bytes) { return allocate_frame(bytes); }
  static void operator delete(void* frame, std::size_t bytes) noexcept { free_frame(frame, bytes); }

  std::suspend_always initial_suspend() const noexcept { return {}; }
  End final_suspend() const noexcept {
    driver->successor = parent;
    return {*driver};
  }
  void unhandled_exception() const noexcept { keep_error(*driver); }

  // Set as it starts.
  Driver* driver;
  std::coroutine_handle<> parent;
  void* result;  // a Slot, or null if nobody wants the value
};

/// A Task that has not started, and that the holder has to start.
struct Frame {
  /// Makes this the next frame to run, and `parent` the one after it.
  void start(Driver& driver, std::coroutine_handle<> parent, void* result) const noexcept {
    promise->driver = &driver;
    promise->parent = parent;
    promise->result = result;
    driver.successor = handle;
  }

  std::coroutine_handle<> handle;
  PromiseBase* promise;
};

/// Runs the frame on the caller's stack, and rethrows its failure.
WEFT_HOT_API void run_task_in_place(Frame, void* result);

/// Like start_job(), for a body whose type has `create_task`.
WEFT_HOT_API JobNode* start_task_job(void* payload, const BodyType&, Node* scope,
                                     const Context* overlay, Role);

/// A frame at a co_await. The functions that take one return true if it has to suspend, and leave
/// Driver::outcome and Driver::error for it to read when it goes on.
struct Caller {
  bool suspend(Pause pause) const noexcept {
    driver.pause = pause;
    driver.paused = handle;
    return true;
  }

  Driver& driver;
  std::coroutine_handle<> handle;
};

WEFT_HOT_API bool begin_waiting(Caller, Operation&, bool cancellable = true);
WEFT_HOT_API bool begin_selecting(Caller, std::span<Operation>);
/// It fills `room` in.
WEFT_HOT_API bool begin_joining(Caller, Operation& room, JobNode*);

/// The base of what a Task awaits in order to wait. Each has `bool begin(Caller)`, which returns
/// true if the Task has to suspend, and may have a `finish` of its own.
struct Wait {
  static void finish(Driver& driver) {
    if (driver.outcome >= 0) [[likely]]
      return;
    rethrow_any_error(driver);
    throw_cancelled();
  }
};

/// A wait for one operation.
struct OperationWait : Wait {
  explicit OperationWait(Operation awaited, bool may_be_cancelled = true) noexcept
      : operation{awaited}, cancellable{may_be_cancelled} {}

  bool begin(Caller caller) { return begin_waiting(caller, operation, cancellable); }

  Operation operation;
  bool cancellable;
};

/// The same, but it gives false where that would throw Cancelled.
struct UnthrowingWait : OperationWait {
  using OperationWait::OperationWait;
  static bool finish(Driver& driver) {
    rethrow_any_error(driver);
    return driver.outcome >= 0;
  }
};

/// The awaiter of every wait.
template <class W>
struct WaitAwaiter {
  bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> self) { return wait.begin(Caller{driver, self}); }
  decltype(auto) await_resume() { return wait.finish(driver); }

  W wait;  // often a reference
  Driver& driver;
};

/// GCC 12 copies the bytes of a lambda or an aggregate that is made inside a co_await expression,
/// and destroys both copies. `T` is as deduced for a `T&&` parameter.
template <class T>
inline constexpr bool survives_co_await =
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
    std::is_lvalue_reference_v<T> || std::is_trivially_destructible_v<T>;
#else
    true;
#endif

template <class F>
constexpr void expect_safe_lambda() {
  static_assert(survives_co_await<F>,
                "weft: GCC 12 destroys the captures of a lambda inside co_await twice; capture "
                "with [&], or keep the lambda in a variable");
}

}  // namespace weft::detail
