// The clauses of select() for channels, jobs, time and cancellation.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <weft/job/job.hpp>
#include <weft/sync/channel.hpp>
#include <weft/time/time.hpp>
#include <weft/wait/clause.hpp>

namespace weft {
namespace detail {

[[gnu::const]] WEFT_API const Source* ready_source() noexcept;
[[gnu::const]] WEFT_API const Source* timeout_source() noexcept;
[[gnu::const]] WEFT_API const Source* deadline_source() noexcept;
WEFT_API Operation join_operation(JobNode*) noexcept;
/// Of a complete job: like await_job(), but it does not check for cancellation first.
WEFT_API void* take_job_result(JobNode*);

template <class T, class F>
class ReceiveClause {
 public:
  ReceiveClause(Channel<T>& channel, F handler)
      : core_{&ChannelAccess::core_of(channel)}, handler_{std::move(handler)} {}

  Operation operation() noexcept {
    receipt_.filled = false;
    receipt_.address_to(element_);
    return core_->receive_operation(receipt_);
  }

  decltype(auto) finish() {
    receipt_.unpack(element_);
    std::optional<T> element = std::move(element_);
    element_.reset();
    return handler_(std::move(element));
  }

 private:
  AnyChannel* core_;
  Receipt receipt_;
  std::optional<T> element_;
  [[no_unique_address]] F handler_;
};

/// A reference to what may be a temporary. It cannot be moved, so no container can outlive it.
template <class T>
class Borrowed {
 public:
  explicit Borrowed(T&& value) noexcept : value_{value} {}
  Borrowed(Borrowed&&) = delete;
  T& get() const noexcept { return value_; }

 private:
  T& value_;
};

/// `Held` is T, Borrowed<T> or std::reference_wrapper<T>.
template <class T, class Held, class F>
class SendClause {
 public:
  template <class V>
  SendClause(Channel<T>& channel, V&& value, F handler)
      : core_{&ChannelAccess::core_of(channel)},
        held_(std::forward<V>(value)),
        handler_{std::move(handler)} {}

  Operation operation() noexcept {
    if constexpr (std::is_same_v<Held, T>) {
      return core_->send_operation(parcel_of(held_));
    } else {
      return core_->send_operation(parcel_of(held_.get()));
    }
  }

  decltype(auto) finish() { return handler_(); }

 private:
  AnyChannel* core_;
  Held held_;
  [[no_unique_address]] F handler_;
};

template <class F>
class JoinClause {
 public:
  JoinClause(Job job, F handler) : job_{std::move(job)}, handler_{std::move(handler)} {}

  Operation operation() const noexcept { return join_operation(JobAccess::node_of(job_)); }
  decltype(auto) finish() { return handler_(); }

 private:
  Job job_;
  [[no_unique_address]] F handler_;
};

template <class T, class F>
class AwaitClause {
 public:
  AwaitClause(Deferred<T>& deferred, F handler)
      : deferred_{&deferred}, handler_{std::move(handler)} {}

  Operation operation() const noexcept { return join_operation(JobAccess::node_of(*deferred_)); }

  decltype(auto) finish() {
    void* const payload = take_job_result(JobAccess::node_of(*deferred_));
    throw_if_not(payload != nullptr);
    if constexpr (std::is_void_v<T>) {
      return handler_();
    } else {
      return handler_(static_cast<Slot<T>*>(payload)->take());
    }
  }

 private:
  Deferred<T>* deferred_;
  [[no_unique_address]] F handler_;
};

/// When a part of a select has its turn.
enum class Turn { listed, last, when_cancelled };

template <Turn When, class F>
struct FallbackClause {
  static constexpr Turn turn = When;

  Operation operation() const noexcept { return {ready_source(), nullptr, nullptr, 0}; }
  decltype(auto) finish() { return handler(); }

  [[no_unique_address]] F handler;
};

}  // namespace detail

/// Receives, and calls `handler(std::optional<T>)` with what Channel::receive() would return.
template <class T, class F>
[[nodiscard]] auto on_receive(Channel<T>& channel, F handler) {
  return detail::ReceiveClause<T, F>{channel, std::move(handler)};
}

/// Sends `value`, and calls `handler()`. If the channel is closed, the select throws
/// ChannelClosedError in this clause's turn.
///
/// An rvalue T is borrowed, and moved from only if this clause is chosen; such a clause cannot be
/// put in a container. `std::ref(value)` is the same, for a clause that can. Anything else is
/// copied or converted at once.
template <class T, class V, class F>
[[nodiscard]] auto on_send(Channel<T>& channel, V&& value, F handler) {
  using Reference = std::reference_wrapper<T>;
  constexpr bool borrows = std::is_same_v<V, T> && !std::is_trivially_copyable_v<T>;
  constexpr bool refers = std::is_same_v<std::remove_cvref_t<V>, Reference>;
  static_assert(refers || std::is_convertible_v<V, T>,
                "on_send needs a value that Channel::send would take; is std::move missing?");
  using Held =
      std::conditional_t<borrows, detail::Borrowed<T>, std::conditional_t<refers, Reference, T>>;
  return detail::SendClause<T, Held, F>{channel, std::forward<V>(value), std::move(handler)};
}

/// Calls `handler()` once the job is complete, however it ended.
template <class F>
[[nodiscard]] auto on_join(const Job& job, F handler) {
  return detail::JoinClause<F>{job, std::move(handler)};
}

/// Calls `handler(T)` with what Deferred::await() would return, or throws what it would throw. If
/// another clause is chosen, the job carries on and can still be awaited.
template <class T, class F>
[[nodiscard]] auto on_await(Deferred<T>& deferred, F handler) {
  return detail::AwaitClause<T, F>{deferred, std::move(handler)};
}

/// Calls `handler()` once the select has waited for `duration`. Zero or less is ready at once.
template <class F>
[[nodiscard]] auto on_timeout(AnyDuration duration, F handler) {
  return detail::PlainClause<F>{
      {detail::timeout_source(), nullptr, nullptr, duration.get().count()}, std::move(handler)};
}

/// Calls `handler()` once now() has reached `time`.
template <class F>
[[nodiscard]] auto on_deadline(AnyTimePoint time, F handler) {
  return detail::PlainClause<F>{
      {detail::deadline_source(), nullptr, nullptr, time.get().time_since_epoch().count()},
      std::move(handler)};
}

/// Calls `handler()` where the select would throw Cancelled, so in a cancelled job it wins wherever
/// it is listed. Under a timeout, that counts as having seen it.
template <class F>
[[nodiscard]] auto on_cancel(F handler) {
  return detail::FallbackClause<detail::Turn::when_cancelled, F>{std::move(handler)};
}

/// Calls `handler()` where the select would wait, wherever it is listed.
template <class F>
[[nodiscard]] auto otherwise(F handler) {
  return detail::FallbackClause<detail::Turn::last, F>{std::move(handler)};
}

}  // namespace weft
