// Keeping a group in step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/wait/cancellation.hpp>
#include <weft/wait/clause.hpp>

namespace weft {
namespace detail {

class WEFT_API AnyBarrier {
 public:
  AnyBarrier(std::ptrdiff_t expected, Callback<> completion);
  AnyBarrier(const AnyBarrier&) = delete;
  AnyBarrier& operator=(const AnyBarrier&) = delete;
  ~AnyBarrier();

  /// Returns the phase that was arrived in.
  std::int64_t arrive(std::ptrdiff_t n, bool drop);
  Operation arrival_operation() noexcept;
  Operation phase_operation(std::int64_t phase) const noexcept;
  /// Waits for one of those two. Returns false if the caller is cancelled.
  WEFT_HOT_API static bool wait(Operation);

 private:
  Opaque<14> state_;
};

struct NoCompletion {
  void operator()() const noexcept {}
};

struct BarrierAccess {
  static AnyBarrier& core_of(auto& barrier) noexcept { return barrier.core_; }
};

}  // namespace detail

/// Like std::barrier. The last to arrive in each phase calls `completion()`, which must not throw,
/// before any waiter goes on. Arriving more often than a phase expects throws std::logic_error.
/// Destroying it while it has waiters aborts with a message.
template <class Completion = detail::NoCompletion>
class Barrier {
 public:
  /// Names the phase that arrive() counted in.
  enum class ArrivalToken : std::int64_t {};

  /// Throws std::invalid_argument if `expected` is negative.
  explicit Barrier(std::ptrdiff_t expected, Completion completion = Completion())
      : completion_{std::move(completion)}, core_{expected, detail::Callback<>{&completion_}} {}

  /// Arrives, and waits for the others. If it throws Cancelled, the caller has not arrived.
  void arrive_and_wait() {
    detail::throw_if_not(detail::AnyBarrier::wait(core_.arrival_operation()));
  }

  /// Arrives `n` times without waiting.
  [[nodiscard]] ArrivalToken arrive(std::ptrdiff_t n = 1) {
    return ArrivalToken{core_.arrive(n, false)};
  }

  /// Waits until the token's phase is over. Throws Cancelled, and the arrival stands.
  void wait(ArrivalToken token) const {
    const auto phase = static_cast<std::int64_t>(token);
    detail::throw_if_not(detail::AnyBarrier::wait(core_.phase_operation(phase)));
  }

  /// Arrives without waiting, and leaves the group: later phases expect one fewer.
  void arrive_and_drop() { core_.arrive(1, true); }

 private:
  friend struct detail::BarrierAccess;

  Completion completion_;
  detail::AnyBarrier core_;
};

/// For select(): like arrive_and_wait(), and then calls `handler()`. If another clause is chosen,
/// the caller has not arrived.
template <class Completion, class F>
[[nodiscard]] auto on_arrive(Barrier<Completion>& barrier, F handler) {
  return detail::PlainClause<F>{detail::BarrierAccess::core_of(barrier).arrival_operation(),
                                std::move(handler)};
}

}  // namespace weft
