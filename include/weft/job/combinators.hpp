// Common shapes of concurrency, with failure and cancellation done right.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <exception>
#include <iterator>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>
#include <weft/job/scope.hpp>

namespace weft {

namespace detail {

/// Waits until all are complete, and throws as `await` would as soon as one ends badly.
WEFT_API void wait_for_success(std::span<JobNode*> jobs);
WEFT_API void report_in_context(const std::exception_ptr& failure) noexcept;
WEFT_API void expect_positive(std::size_t value, const char* what);

template <class T>
using ValueOf = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T>
ValueOf<T> await_value(Deferred<T>& deferred) {
  if constexpr (std::is_void_v<T>) {
    deferred.await();
    return {};
  } else {
    return deferred.await();
  }
}

/// `for_each(enter)` calls `enter` with each contestant.
template <class T, class ForEach>
T race(ForEach for_each) {
  // Whoever sets one of these first writes the variables below it. The scope's end publishes that.
  std::atomic<bool> won{false};
  Slot<T> result;
  std::exception_ptr failure_to_move;
  std::atomic<bool> failed{false};
  std::exception_ptr first_failure;

  auto compete = [&](Scope& contest, auto& contestant) {
    if (won.load()) return;
    Slot<T> mine;
    try {
      mine.fill(contestant);
    } catch (const Cancelled&) {
      throw;
    } catch (...) {
      if (failed.exchange(true)) throw;
      first_failure = std::current_exception();
      return;
    }
    if (won.exchange(true)) return;
    try {
      result.fill([&]() -> T { return mine.take(); });
    } catch (...) {
      failure_to_move = std::current_exception();
    }
    contest.cancel_children();
  };
  try {
    supervisor_scope([&](Scope& contest) {
      for_each([&](auto& contestant) {
        contest.launch([&compete, &contest, &contestant] { compete(contest, contestant); });
      });
    });
  } catch (...) {
    if (first_failure) report_in_context(first_failure);
    throw;
  }
  if (!won.load()) {
    if (first_failure) std::rethrow_exception(first_failure);
    throw JobCancelledError{"weft: every contestant of first_success was cancelled or never ran"};
  }
  if (first_failure) report_in_context(first_failure);
  if (failure_to_move) std::rethrow_exception(failure_to_move);
  return result.take();
}

}  // namespace detail

/// Waits for all, and returns their values in order (std::monostate for void). As soon as one fails
/// or is cancelled, it cancels the others, waits for them, and throws as that one's `await` would.
template <class... T>
std::tuple<detail::ValueOf<T>...> await_all(Deferred<T>... deferreds) {
  std::array<detail::JobNode*, sizeof...(T)> jobs{detail::JobAccess::node_of(deferreds)...};
  detail::wait_for_success(jobs);
  return shield(
      [&] { return std::tuple<detail::ValueOf<T>...>{detail::await_value(deferreds)...}; });
}

/// The same for any number of jobs of one type. It returns a std::vector<T>, or nothing for void.
template <class T>
auto await_all(std::vector<Deferred<T>> deferreds) {
  std::vector<detail::JobNode*> jobs;
  jobs.reserve(deferreds.size());
  for (const Deferred<T>& deferred : deferreds)
    jobs.push_back(detail::JobAccess::node_of(deferred));
  detail::wait_for_success(jobs);
  if constexpr (!std::is_void_v<T>) {
    std::vector<T> values;
    values.reserve(deferreds.size());
    shield([&] {
      for (Deferred<T>& deferred : deferreds) values.push_back(deferred.await());
    });
    return values;
  }
}

/// Runs the callables at once, and returns the first value that one gives, after it has cancelled
/// the others and waited for them. If all fail, it rethrows the first failure. Failures that it
/// does not rethrow go to OnError.
template <class... F>
requires(sizeof...(F) > 0 &&
         (std::is_invocable_v<F&> &&
          ...)) std::common_type_t<ResultOf<F&>...> first_success(F... contestants) {
  return detail::race<std::common_type_t<ResultOf<F&>...>>(
      [&](auto enter) { (enter(contestants), ...); });
}

/// The same for any number of callables. Throws std::invalid_argument if there are none.
template <class F>
ResultOf<F&> first_success(std::vector<F> contestants) {
  detail::expect_positive(contestants.size(), "the number of contestants in first_success");
  return detail::race<ResultOf<F&>>([&](auto enter) {
    for (F& contestant : contestants) enter(contestant);
  });
}

/// Calls `body(i)` for each i below `count`, on at most `concurrency` fibers. The first failure
/// cancels the rest and is rethrown. Throws std::invalid_argument if `concurrency` is 0.
template <class F>
void parallel_for(std::size_t count, std::size_t concurrency, F body) {
  detail::expect_positive(concurrency, "the concurrency of parallel_for");
  const std::size_t fibers = std::min(count, concurrency);
  std::atomic<std::size_t> next{0};  // hands out indices, and orders nothing
  auto work = [&] {
    for (std::size_t first = next.load(std::memory_order_relaxed); first < count;) {
      // Long loops take runs of indices, so that the counter is seldom touched.
      const std::size_t last = first + 1 + (count - first) / fibers / 64;
      if (!next.compare_exchange_weak(first, last, std::memory_order_relaxed)) continue;
      for (; first < last; ++first) {
        check_cancelled();
        detail::call_to_end(body, first);
      }
    }
  };
  scope([&](Scope& loop) {
    for (std::size_t i = 0; i < fibers; ++i) loop.launch([&work] { work(); });
  });
}

/// The same for each element of a random-access range.
template <class Range, class F>
requires std::random_access_iterator<decltype(std::begin(std::declval<Range&>()))>
void parallel_for(Range&& range, std::size_t concurrency, F body) {
  const auto first = std::begin(range);
  parallel_for(std::size(range), concurrency, [&](std::size_t i) {
    detail::call_to_end(body, first[static_cast<std::ptrdiff_t>(i)]);
  });
}

}  // namespace weft
