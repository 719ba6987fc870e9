#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <weft/dispatch/event_loop.hpp>

#include "dispatch/mailbox.hpp"
#include "job/census.hpp"
#include "time/alarm.hpp"

namespace weft {
namespace detail {

class Loop final : public Pump, public std::enable_shared_from_this<Loop> {
 public:
  Loop() : fd{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    if (fd < 0) {
      throw std::system_error{errno, std::system_category(),
                              "weft: no descriptor for an EventLoop; raise RLIMIT_NOFILE"};
    }
  }
  ~Loop() override { close(fd); }

  void post(Runnable& work) {
    const std::lock_guard lock{mailbox_.mutex};
    mailbox_.push(work);
    if (!std::exchange(readable_, true)) eventfd_write(fd, 1);
    if (owner_ != nullptr) owner_->parker.unpark();
  }

  std::size_t run_pending() noexcept {
    const std::size_t ran = mailbox_.run_queued();
    const std::lock_guard lock{mailbox_.mutex};
    if (eventfd_t count = 0; mailbox_.empty() && std::exchange(readable_, false)) {
      eventfd_read(fd, &count);
    }
    return ran;
  }

  /// A fiber cannot own a loop: its thread does not wait when it does.
  void adopt(Thread& thread) {
    if (!thread.strand->is_thread()) return;
    pump_while_waiting(thread, weak_from_this());
    set_owner(&thread);
  }

  void set_owner(Thread* thread) noexcept {
    const std::lock_guard lock{mailbox_.mutex};
    owner_ = thread;
  }

  Nanos pump(Thread& thread) noexcept override {
    {
      const std::lock_guard lock{mailbox_.mutex};
      if (owner_ != &thread || mailbox_.empty()) return never;
    }
    run_pending();
    return 0;
  }

  const int fd;

 private:
  Mailbox mailbox_;
  Thread* owner_ = nullptr;
  bool readable_ = false;
};

}  // namespace detail

EventLoop::EventLoop() : loop_{std::make_shared<detail::Loop>()} {
  loop_->adopt(detail::this_thread());
}

EventLoop::~EventLoop() {
  detail::expect_outside_of(*this, "EventLoop");
  detail::poll_until(
      [](void* subject) {
        auto& self = *static_cast<EventLoop*>(subject);
        while (self.run_pending() != 0) {
        }
        return detail::DispatchAccess::jobs_of(self).load(detail::acquire) == 0;
      },
      this);
  disown();
}

int EventLoop::fd() const noexcept { return loop_->fd; }

std::size_t EventLoop::run_pending() {
  const std::shared_ptr<detail::Loop> loop = loop_;  // its last fiber's waiter may destroy us
  loop->adopt(detail::this_thread());
  return loop->run_pending();
}

void EventLoop::disown() noexcept { loop_->set_owner(nullptr); }

void EventLoop::dispatch(Runnable work) { loop_->post(work); }

}  // namespace weft
