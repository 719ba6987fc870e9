#include "wait/cancellation.hpp"

#include <weft/wait/cancellation.hpp>

#include "wait/wait.hpp"

namespace weft {
namespace detail {
namespace {

struct Nothing {
  static constexpr const char* name = "cancellation";
  static bool attempt(Thread&, Operation&) noexcept { return false; }
  static bool enlist(Thread&, WaitNode&) noexcept { return true; }
  static void withdraw(Thread&, WaitNode&) noexcept {}
};

}  // namespace

bool notice_cancellation_slowly(Strand& strand) noexcept {
  Thread& thread = *strand.thread;
  CancelScope& scope = *strand.scope;
  switch_point(thread);
  if (is_shielded(thread, scope)) return false;
  if (scope.has(CancelScope::unarmed)) arm_deadline(thread, scope);
  if (!scope.observe_cancellation()) return false;
  if (!scope.has(CancelScope::seen)) {
    const Locked locked{thread.bias, scope.lock};
    scope.set(CancelScope::seen);
  }
  return true;
}

void forget_cancellation(Strand& strand) noexcept {
  const Locked locked{strand.thread->bias, strand.scope->lock};
  strand.scope->clear(CancelScope::seen);
}

bool wait_unnoticed(Operation operation) {
  Strand& strand = *this_thread_on_entry().strand;
  const bool seen_before = strand.scope->has(CancelScope::seen);
  WaitNode node;
  ManySources source{{&operation, 1}, &node};
  if (wait(strand, source, Cancellable::yes) == 0) return true;
  if (!seen_before) forget_cancellation(strand);
  return false;
}

void wait_for_cancellation() {
  Operation nothing{};
  wait_for<Nothing>(this_thread_on_entry(), nothing);
}

}  // namespace detail

bool is_cancelled() noexcept {
  return detail::notice_cancellation(*detail::this_thread_on_entry().strand);
}

}  // namespace weft
