// Channels and select in a Task. Each is like the call that it is named after, but is awaited.
#pragma once

#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <weft/coro/driver.hpp>
#include <weft/sync/channel.hpp>
#include <weft/sync/select.hpp>

namespace weft {

namespace detail {

/// `Held` is T or T&.
template <class T, class Held>
struct SendWait : Wait {
  template <class V>
  SendWait(Channel<T>& channel, V&& sent)
      : core{ChannelAccess::core_of(channel)}, value(std::forward<V>(sent)) {}

  bool begin(Caller caller) {
    operation = core.send_operation(parcel_of(value));
    return begin_waiting(caller, operation);
  }

  AnyChannel& core;
  Held value;
  Operation operation;
};

template <class T>
struct ReceiveWait : Wait {
  explicit ReceiveWait(Channel<T>& channel) noexcept : core{ChannelAccess::core_of(channel)} {}

  bool begin(Caller caller) {
    receipt.address_to(element);
    operation = core.receive_operation(receipt);
    return begin_waiting(caller, operation);
  }

  std::optional<T> finish(Driver& driver) {
    Wait::finish(driver);
    receipt.unpack(element);
    return std::move(element);
  }

  AnyChannel& core;
  Receipt receipt;
  std::optional<T> element;
  Operation operation;
};

/// A clause's handler is the last argument of its template.
template <class Part>
inline constexpr bool handler_survives = true;
template <template <class...> class C, class... A>
requires Clause<C<A...>>
inline constexpr bool handler_survives<C<A...>> =
    survives_co_await<std::tuple_element_t<sizeof...(A) - 1, std::tuple<A...>>>;
template <Turn When, class F>
inline constexpr bool handler_survives<FallbackClause<When, F>> = survives_co_await<F>;

/// `Parts` are as deduced for `Parts&&`.
template <Order How, class... Parts>
struct SelectWait : Wait {
  static_assert((handler_survives<Parts> && ...),
                "weft: GCC 12 destroys the captures of a lambda inside co_await twice; capture "
                "with [&], or keep the clause in a variable");

  explicit SelectWait(Parts&... parts) : selection{parts...} {}

  bool begin(Caller caller) { return begin_selecting(caller, selection.operations()); }
  decltype(auto) finish(Driver& driver) {
    rethrow_any_error(driver);
    return selection.finish(driver.outcome);
  }

  Selection<How, std::remove_reference_t<Parts>...> selection;
};

}  // namespace detail

namespace co {

/// Waits until a receiver or the buffer takes `value`, which stays with the caller if that throws.
/// `std::ref(value)` is the same as `std::move(value)`. Throws Cancelled or ChannelClosedError.
template <class T, class V = T>
[[nodiscard]] auto send(Channel<T>& channel, V&& value) {
  static_assert(!std::is_aggregate_v<V> || detail::survives_co_await<V>,
                "weft: GCC 12 destroys an aggregate that is made inside co_await twice; keep it in "
                "a variable, and send std::ref(variable) to move from it");
  if constexpr (std::is_same_v<V, T>) {
    return detail::SendWait<T, T&>{channel, value};
  } else if constexpr (std::is_same_v<std::remove_cvref_t<V>, std::reference_wrapper<T>> &&
                       !std::is_same_v<std::remove_cvref_t<V>, T>) {
    return detail::SendWait<T, T&>{channel, value.get()};
  } else {
    static_assert(std::is_convertible_v<V, T>,
                  "weft: the channel cannot take this value; is "
                  "std::move missing?");
    return detail::SendWait<T, T>{channel, std::forward<V>(value)};
  }
}

/// Gives the next element as a std::optional<T>, which is empty once the channel is closed and
/// drained. Throws Cancelled, or the cause that the channel was closed with.
template <class T>
[[nodiscard]] auto receive(Channel<T>& channel) {
  return detail::ReceiveWait<T>{channel};
}

/// Waits for the first of the clauses, and gives what its handler returns.
template <Selectable First, Selectable... Rest>
[[nodiscard]] auto select(First&& first, Rest&&... rest) {
  return detail::SelectWait<detail::Order::as_listed, First, Rest...>{first, rest...};
}

/// The same, but each ready clause is equally likely to be chosen.
template <Selectable First, Selectable... Rest>
[[nodiscard]] auto select_fairly(First&& first, Rest&&... rest) {
  return detail::SelectWait<detail::Order::random, First, Rest...>{first, rest...};
}

}  // namespace co
}  // namespace weft
