// Ending the process's own jobs and threads.
#include <stdexcept>
#include <weft/dispatch/dispatchers.hpp>

#include "base/check.hpp"
#include "base/chore.hpp"
#include "base/os_thread.hpp"
#include "dispatch/pool.hpp"
#include "job/census.hpp"
#include "time/alarm.hpp"

namespace weft {
namespace detail {
namespace {

/// For its lifetime, whatever is in global_scope() or is put there is cancelled.
class GlobalCancellation {
 public:
  GlobalCancellation() { cancel(this_thread(), root_); }
  GlobalCancellation(const GlobalCancellation&) = delete;
  GlobalCancellation& operator=(const GlobalCancellation&) = delete;
  ~GlobalCancellation() {
    const Locked locked{this_thread().bias, root_.lock};
    root_.clear(Node::cancelled | Node::reached_child);
  }

  bool wait(Nanos deadline) const {
    return poll_until(
        [](void* root) {
          Operation children{nullptr, root, nullptr, children_end};
          return Childless::attempt(this_thread(), children);
        },
        &root_, deadline);
  }

 private:
  Node& root_ = global_node();
};

bool holds_up_shutdown(const JobNode& job, const void*) {
  const Dispatcher* const own = job.context->dispatcher();
  return job.parent == &global_node() || own == &dispatchers::cpu() || own == &dispatchers::io();
}

}  // namespace
}  // namespace detail

bool shutdown(AnyDuration limit) {
  using detail::Pool;
  if (!detail::this_thread().strand->is_thread()) {
    throw std::logic_error{
        "weft: shutdown() would wait for its caller; call it from a plain thread"};
  }
  detail::check_not_forked();
  const detail::Nanos deadline = detail::after(detail::monotonic_now(), limit.get().count());
  const detail::GlobalCancellation cancellation;
  if (cancellation.wait(deadline) && Pool::of(dispatchers::cpu()).drain(deadline) &&
      Pool::of(dispatchers::io()).drain(deadline)) {
    detail::this_thread().parker.stop_polling();
    detail::stop_chores();
    return true;
  }
  detail::warn("shutdown() ran out of time. Still unfinished:" +
               detail::describe_jobs(detail::holds_up_shutdown, nullptr));
  return false;
}

}  // namespace weft
