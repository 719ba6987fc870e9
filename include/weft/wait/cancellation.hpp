// Cancellation as the cancelled code sees it, and yielding.
#pragma once

#include <weft/base/export.hpp>
#include <weft/wait/operation.hpp>

namespace weft {

class Cancelled;

namespace detail {
[[noreturn]] inline void throw_cancelled();
WEFT_HOT_API bool yield_unless_cancelled();
WEFT_HOT_API void wait_for_cancellation();
/// Returns false if the caller is cancelled, but that does not count as having seen it.
WEFT_HOT_API bool wait_unnoticed(Operation);
}  // namespace detail

/// Thrown by every wait in a cancelled job, so that its stack unwinds. The operation that threw had
/// no effect. It is not a std::exception, so that handlers for failures let it pass.
class WEFT_API Cancelled {
  Cancelled() = default;
  friend void detail::throw_cancelled();
};

namespace detail {

// The library returns false and the caller's frame throws, since each frame makes a throw dearer.
[[noreturn, gnu::always_inline]] inline void throw_cancelled() { throw Cancelled(); }

[[gnu::always_inline]] inline void throw_if_not(bool completed) {
  if (!completed) [[unlikely]]
    throw_cancelled();
}

}  // namespace detail

/// Whether a wait here would throw Cancelled. Under a timeout, a true answer counts as having seen
/// it.
WEFT_HOT_API bool is_cancelled() noexcept;

/// Throws Cancelled if the caller is cancelled.
inline void check_cancelled() { detail::throw_if_not(!is_cancelled()); }

/// Lets other fibers run. Throws Cancelled if the caller is cancelled, before or meanwhile.
inline void yield() { detail::throw_if_not(detail::yield_unless_cancelled()); }

/// Waits until the caller is cancelled, and throws Cancelled.
[[noreturn]] inline void await_cancellation() {
  detail::wait_for_cancellation();
  detail::throw_cancelled();
}

}  // namespace weft
