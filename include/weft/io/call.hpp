// How headers describe a call on a descriptor, so that waiting, select and co_await share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <system_error>
#include <type_traits>
#include <utility>
#include <weft/io/error.hpp>
#include <weft/wait/cancellation.hpp>
#include <weft/wait/operation.hpp>

namespace weft::detail {

/// A descriptor number, and which of its successive owners is meant.
struct Handle {
  int fd = -1;
  std::uint32_t generation = 0;
};

struct CallKind;

constexpr int encode(IoError error) noexcept { return -static_cast<int>(error); }

/// A system call that is repeated until it no longer would block. Each kind derives from it, and
/// adds its arguments and a result().
struct WEFT_API Call {
  Call(const CallKind& what, Handle target, ErrorSink errors) noexcept
      : kind{&what}, handle{target}, sink{errors} {}
  /// Only before it has started.
  Call(Call&&) noexcept = default;
  ~Call() {
    if (has_turn) abandon();
  }

  Operation operation() noexcept;
  /// Returns false if the caller is cancelled.
  WEFT_HOT_API bool wait();

  void fail(int cause) noexcept {
    error = cause;
    finished = true;
  }
  /// Returns whether it succeeded, unless that throws.
  bool check() const {
    if (error != 0) report();
    return error == 0;
  }
  std::error_code error_code() const noexcept;

  const CallKind* kind;
  Handle handle;
  ErrorSink sink;
  int error = 0;              // an errno value, or an encoded IoError
  std::size_t done = 0;       // bytes
  std::int64_t pause = 0;     // nanoseconds until the next try, if no edge is to be waited for
  bool will_wait = true;      // false in a select, which has to know whether it is ready right now
  bool trusts_edges = false;  // a short result means that the next call would find nothing
  bool has_turn = false;
  bool finished = false;

 private:
  void abandon() noexcept;
  void report() const;
};

/// A call with no result.
struct VoidCall : Call {
  using Call::Call;
  void result() const { check(); }
};

/// A call as a clause of select().
template <class C, class F>
class CallClause {
 public:
  CallClause(C call, F handler) : call_{std::move(call)}, handler_{std::move(handler)} {
    call_.will_wait = false;
  }

  Operation operation() noexcept {
    call_.finished = false;
    call_.done = 0;
    call_.error = 0;
    return call_.operation();
  }

  decltype(auto) finish() {
    if constexpr (std::is_void_v<decltype(call_.result())>) {
      call_.result();
      return handler_();
    } else {
      return handler_(call_.result());
    }
  }

 private:
  C call_;
  [[no_unique_address]] F handler_;
};

template <class C>
auto complete(C call) {
  throw_if_not(call.wait());
  return call.result();
}

}  // namespace weft::detail
