// A limited view is a gate before its base: work passes with a ticket, and the ticket comes back
// when that stretch has run. So the base still decides the thread, and pinned fibers stay pinned.
#include <deque>
#include <stdexcept>
#include <weft/dispatch/limited_dispatcher.hpp>

#include "fiber/schedule.hpp"
#include "job/census.hpp"
#include "time/alarm.hpp"

namespace weft {
namespace detail {

class Limiter {
 public:
  Limiter(Dispatcher& base, std::size_t limit) : base_{base}, limit_{limit} {}

  void enter(Runnable& runnable) {
    Thread& thread = this_thread();
    Pass* pass = nullptr;
    {
      const Locked locked{thread.bias, lock_};
      if (running_ == limit_) return waiting_.push(DispatchAccess::unwrap(runnable));
      if (spare_.empty()) spare_.push(passes_.emplace_back(*this));
      pass = spare_.pop();
      ++running_;
    }
    admit(thread, DispatchAccess::unwrap(runnable), *pass);
  }

  bool is_quiet() noexcept {
    const Locked locked{this_thread().bias, lock_};
    return running_ == 0;
  }

 private:
  struct Pass final : Ticket {
    explicit Pass(Limiter& owner) noexcept : limiter{owner} {}
    void give_back() noexcept override { limiter.pass_on(*this); }

    Limiter& limiter;
    Pass* next = nullptr;
  };

  void admit(Thread& thread, Work& work, Pass& pass) noexcept {
    pass.outer = std::exchange(work.ticket, &pass);
    announce_release(&work);  // its stretch follows the one that gave the pass back
    hand_to(thread, base_, work);
  }

  void pass_on(Pass& pass) noexcept {
    Thread& thread = this_thread();
    Work* work = nullptr;
    {
      const Locked locked{thread.bias, lock_};
      work = waiting_.pop();
      if (work == nullptr) {
        --running_;
        return spare_.push(pass);
      }
    }
    admit(thread, *work, pass);
  }

  Dispatcher& base_;
  const std::size_t limit_;
  BiasedLock lock_;  // guards all below
  std::size_t running_ = 0;
  Queue<Work> waiting_;
  Queue<Pass> spare_;
  std::deque<Pass> passes_;
};

}  // namespace detail

using detail::DispatchAccess;

LimitedDispatcher::LimitedDispatcher(Dispatcher& base, std::size_t n)
    : limiter_{std::make_unique<detail::Limiter>(base, n)} {
  if (n == 0) throw std::invalid_argument{"weft: a LimitedDispatcher's limit must be at least 1"};
  DispatchAccess::pool_of(*this) = DispatchAccess::pool_of(base);
}

LimitedDispatcher::~LimitedDispatcher() {
  detail::expect_outside_of(*this, "LimitedDispatcher");
  detail::join_simulated_jobs_of(*this);
  detail::poll_until(
      [](void* subject) {
        auto& self = *static_cast<LimitedDispatcher*>(subject);
        return DispatchAccess::jobs_of(self).load(detail::acquire) == 0 &&
               self.limiter_->is_quiet();
      },
      this);
}

void LimitedDispatcher::dispatch(Runnable work) { limiter_->enter(work); }

}  // namespace weft
