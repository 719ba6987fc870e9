#include "job/timeout.hpp"

#include <algorithm>
#include <weft/job/timeout.hpp>

namespace weft {
namespace detail {
namespace {

void expire(Thread& thread, void* target, WakeList& woken) noexcept {
  auto& timeout = *static_cast<Timeout*>(target);
  timeout.expired = true;
  cancel(thread, timeout, woken);
}

[[gnu::always_inline]] inline bool run_until(Strand& strand, Nanos now, Nanos deadline,
                                             Callback<> code) {
  throw_if_not(!notice_cancellation(strand));
  if (deadline <= now) return false;
  Timeout timeout{*strand.thread, deadline};
  timeout.enter(strand);
  timeout.run(strand, code);
  timeout.drain(strand);
  return timeout.leave(strand);
}

}  // namespace

void arm_deadline(Thread& thread, CancelScope& scope) noexcept {
  auto& timeout = static_cast<Timeout&>(scope);
  {
    const Locked locked{thread.bias, timeout.lock};
    timeout.clear(Node::unarmed);
  }
  if (now_on(thread) >= timeout.deadline) {
    WakeList woken{thread};
    return expire(thread, &timeout, woken);
  }
  timeout.timer = {expire, &timeout, nullptr, Timer::not_queued};
  try {
    start_timer(thread, timeout.timer, timeout.deadline, FiredBy::any_thread);
  } catch (...) {
    timeout.fail(thread, std::current_exception());
  }
}

bool run_with_timeout(Duration limit, Callback<> block) {
  Thread& thread = this_thread_on_entry();
  const Nanos now = now_on(thread);
  return run_until(*thread.strand, now, after(now, limit.count()), block);
}

bool run_with_deadline(TimePoint deadline, Callback<> block) {
  Thread& thread = this_thread_on_entry();
  return run_until(*thread.strand, now_on(thread), deadline.time_since_epoch().count(), block);
}

void throw_timeout() { throw TimeoutError{"weft: the block did not finish before its deadline"}; }

}  // namespace detail

std::optional<TimePoint> current_deadline() noexcept {
  using detail::Node;
  const detail::Thread& thread = detail::this_thread();
  if (detail::is_shielded(thread, *thread.strand->scope)) return std::nullopt;
  detail::Nanos nearest = detail::never;
  for (const Node* node = innermost_node(*thread.strand); node != nullptr; node = node->parent) {
    if (node->kind == Node::Kind::timeout) {
      nearest = std::min(nearest, static_cast<const detail::Timeout*>(node)->deadline);
    }
    if (node->has(Node::shielded)) break;
  }
  if (nearest == detail::never) return std::nullopt;
  return TimePoint{Duration{nearest}};
}

std::optional<Duration> time_left() noexcept {
  const std::optional<TimePoint> deadline = current_deadline();
  if (!deadline) return std::nullopt;
  return std::max(*deadline - now(), Duration::zero());
}

}  // namespace weft
