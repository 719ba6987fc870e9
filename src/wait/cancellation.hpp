// Asking whether a strand is cancelled.
#pragma once

#include "fiber/thread.hpp"

namespace weft::detail {

/// Starts the timer of a scope that is `unarmed`. job/ defines it.
void arm_deadline(Thread&, CancelScope&) noexcept;

inline std::int32_t exceptions_in_flight(const Thread& thread) noexcept {
  return static_cast<std::int32_t>(thread.slots.exceptions->uncaught);
}

/// True in a destructor that runs during unwinding, in a job's clean-up, and outside any job.
inline bool is_shielded(const Thread& thread, const CancelScope& scope) noexcept {
  return exceptions_in_flight(thread) > scope.unwinding;
}

bool notice_cancellation_slowly(Strand&) noexcept;
/// Undoes the record that notice_cancellation() made, for an operation that took effect after all.
void forget_cancellation(Strand&) noexcept;

/// Whether the strand is cancelled. If so, its scope remembers that it was told.
[[gnu::always_inline]] inline bool notice_cancellation(Strand& strand) noexcept {
  if (!strand.scope->has(CancelScope::needs_attention)) [[likely]]
    return false;
  return notice_cancellation_slowly(strand);
}

}  // namespace weft::detail
