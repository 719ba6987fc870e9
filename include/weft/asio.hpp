// Calling Boost.Asio and Beast operations as if they blocked. It needs Boost 1.77 or later, and
// nothing else in weft depends on it.
#pragma once

#include <atomic>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/system/system_error.hpp>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <weft/job/scope.hpp>
#include <weft/sync/event.hpp>

namespace weft {

/// The type of use_fiber.
struct UseFiber {
  /// A token that sets or clears `code` instead of throwing it.
  constexpr UseFiber operator[](boost::system::error_code& code) const noexcept { return {&code}; }

  boost::system::error_code* error = nullptr;  ///< null if errors are thrown
};

/// A completion token. The operation suspends the calling fiber, or blocks a plain thread, while
/// another thread runs the io_context:
///
///     std::size_t size = socket.async_read_some(buffer, weft::use_fiber);
///
/// It returns nothing, the one result, or a tuple of several. A leading error_code is thrown as
/// boost::system::system_error, and a leading exception_ptr is rethrown.
///
/// If the caller is cancelled, so is the operation, where Asio supports that. The call returns only
/// when the operation has ended: it throws Cancelled if that was aborted, and else gives its
/// result.
inline constexpr UseFiber use_fiber;

namespace detail {

/// What the caller shares with an operation, whatever its results.
class AsioOperation : public std::enable_shared_from_this<AsioOperation> {
 public:
  /// Keeps the first executor that it is shown.
  template <class Executor>
  void runs_on(const Executor& executor) {
    if constexpr (std::is_convertible_v<Executor, boost::asio::any_io_executor> &&
                  !std::is_same_v<Executor, boost::asio::system_executor>) {
      const std::lock_guard lock{mutex_};
      if (!executor_) executor_ = executor;
    }
  }

  /// Returns false if the caller was cancelled meanwhile.
  bool wait() {
    const bool undisturbed = wait_unnoticed(wait_operation(released));
    if (!undisturbed) {
      pass_cancellation_on();
      shield([&] { released.wait(); });  // it may still be using the caller's buffers
    }
    const std::lock_guard lock{mutex_};
    executor_ = nullptr;  // it may count as work, and must not outlive its context
    return undisturbed;
  }

  boost::asio::cancellation_signal signal;
  // The handler sets it, and then `signal` has no target. The executor orders it with the emit.
  std::atomic<bool> completed{false};
  std::exception_ptr failure_to_start;
  Event released;  // Asio holds nothing of the caller's any more

 private:
  // A signal may only be emitted where the operation runs.
  void pass_cancellation_on() noexcept {
    std::unique_lock lock{mutex_};
    const boost::asio::any_io_executor executor = executor_;
    lock.unlock();
    if (!executor || released.is_set()) return;
    boost::asio::post(executor, [self = shared_from_this()] {
      if (!self->completed) self->signal.emit(boost::asio::cancellation_type::all);
    });
  }

  std::mutex mutex_;
  boost::asio::any_io_executor executor_;
};

template <class... Values>
struct AsioResults : AsioOperation {
  std::optional<std::tuple<Values...>> values;
};

template <class... Values>
struct AsioHandler {
  using cancellation_slot_type = boost::asio::cancellation_slot;

  cancellation_slot_type get_cancellation_slot() const noexcept { return hold->signal.slot(); }

  void operator()(Values... values) {
    hold->completed = true;
    hold->values.emplace(std::move(values)...);
    hold.reset();
  }

  std::shared_ptr<AsioResults<Values...>> hold;  // the last copy sets `released`
};

/// The executor of the first of these that has one: an initiation, and then its arguments.
template <class First, class... Rest>
boost::asio::any_io_executor asio_executor_of(First& first, Rest&... rest) {
  using Any = boost::asio::any_io_executor;
  if constexpr (requires { Any{first.get_executor()}; }) {
    return first.get_executor();
  } else if constexpr (requires { Any{first->get_executor()}; }) {
    return first->get_executor();
  } else if constexpr (requires { Any{first->stream().get_executor()}; }) {  // a Beast WebSocket
    return first->stream().get_executor();
  } else if constexpr (sizeof...(Rest) != 0) {
    return asio_executor_of(rest...);
  } else {
    return {};
  }
}

template <class... Values>
auto asio_value(Values&&... values) {
  if constexpr (sizeof...(Values) == 1) {
    return (std::forward<Values>(values), ...);
  } else if constexpr (sizeof...(Values) > 1) {
    return std::tuple<Values...>{std::forward<Values>(values)...};
  }
}

/// Returns false if the token has no place for it. Throws Cancelled if that is what it means.
inline bool store_asio_error(UseFiber token, bool undisturbed, boost::system::error_code error) {
  if (!undisturbed && error == boost::asio::error::operation_aborted) check_cancelled();
  if (token.error != nullptr) *token.error = error;
  return token.error != nullptr;
}

inline void asio_result(UseFiber, bool) {}

template <class First, class... Rest>
auto asio_result(UseFiber token, bool undisturbed, First first, Rest... rest) {
  if constexpr (std::is_same_v<First, boost::system::error_code>) {
    if (!store_asio_error(token, undisturbed, first) && first) {
      throw boost::system::system_error{first};
    }
    return asio_value(std::move(rest)...);
  } else if constexpr (std::is_same_v<First, std::exception_ptr>) {
    try {
      if (first) std::rethrow_exception(first);
    } catch (const boost::system::system_error& error) {
      if (!store_asio_error(token, undisturbed, error.code())) throw;
    }
    return asio_value(std::move(rest)...);
  } else {
    return asio_value(std::move(first), std::move(rest)...);
  }
}

template <class... Values, class Initiation, class... Arguments>
auto run_asio_operation(UseFiber token, Initiation&& initiation, Arguments&&... arguments) {
  check_cancelled();
  if (token.error != nullptr) token.error->clear();
  const auto operation = std::make_shared<AsioResults<Values...>>();
  {
    AsioHandler<Values...> handler{
        {operation.get(), [operation](AsioOperation*) { operation->released.set(); }}};
    auto start = [&, handler = std::move(handler)] {
      try {
        std::forward<Initiation>(initiation)(AsioHandler<Values...>{handler.hold},
                                             std::forward<Arguments>(arguments)...);
      } catch (...) {
        handler.hold->failure_to_start = std::current_exception();
      }
    };
    // Asio's objects are not thread-safe, and their other operations run on that executor.
    if (const auto executor = asio_executor_of(initiation, arguments...)) {
      operation->runs_on(executor);
      boost::asio::post(executor, std::move(start));
    } else {
      start();
    }
  }
  const bool undisturbed = operation->wait();
  if (operation->failure_to_start) std::rethrow_exception(std::move(operation->failure_to_start));
  if (!operation->values) {
    throw boost::system::system_error{
        boost::asio::error::operation_aborted,
        "weft: Asio dropped the operation; keep its io_context alive until the fiber has ended"};
  }
  return std::apply(
      [&](Values&... values) { return asio_result(token, undisturbed, std::move(values)...); },
      *operation->values);
}

}  // namespace detail
}  // namespace weft

/// An operation names its own executor when it asks for its handler's. That is how cancellation
/// finds one whose initiation did not tell.
template <class... Values, class Executor>
struct boost::asio::associated_executor<weft::detail::AsioHandler<Values...>, Executor> {
  using type = Executor;
  static type get(const weft::detail::AsioHandler<Values...>& handler,
                  const Executor& executor = Executor{}) noexcept {
    if (handler.hold) handler.hold->runs_on(executor);
    return executor;
  }
};

/// What makes use_fiber a completion token.
template <class R, class... Values>
class boost::asio::async_result<weft::UseFiber, R(Values...)> {
 public:
  using return_type =
      decltype(weft::detail::asio_result({}, true, std::declval<std::decay_t<Values>>()...));

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation&& initiation, weft::UseFiber token,
                              Arguments&&... arguments) {
    return weft::detail::run_asio_operation<std::decay_t<Values>...>(
        token, std::forward<Initiation>(initiation), std::forward<Arguments>(arguments)...);
  }
};
