// run(), and the dispatcher that the main thread serves while it waits in there.
#include <unistd.h>

#include <stdexcept>
#include <weft/dispatch/dispatchers.hpp>

#include "base/immortal.hpp"
#include "base/os_thread.hpp"
#include "dispatch/mailbox.hpp"
#include "job/job.hpp"

namespace weft {
namespace detail {
namespace {

std::logic_error not_served() {
  return std::logic_error{
      "weft: dispatchers::main_thread() is served only while the main thread waits in weft::run(); "
      "call run() from main(), or use an EventLoop"};
}

class MainThread final : public Dispatcher, public Pump {
 public:
  MainThread() { DispatchAccess::pool_of(*this) = this; }

  void dispatch(Runnable work) override {
    if (Dispatcher* simulator = this_thread().simulator)
      return simulator->dispatch(std::move(work));
    const std::lock_guard lock{mailbox_.mutex};
    if (server_ == nullptr) throw not_served();
    mailbox_.push(work);
    server_->parker.unpark();
  }

  Nanos pump(Thread&) noexcept override { return mailbox_.run_queued() != 0 ? 0 : never; }

  void open(Thread& thread) {
    pump_while_waiting(thread, handle_);  // each time, since a fork may make another the main one
    const std::lock_guard lock{mailbox_.mutex};
    server_ = &thread;
  }

  void close(Thread& thread) noexcept {
    {
      const std::lock_guard lock{mailbox_.mutex};
      server_ = nullptr;
    }
    while (Work* work = mailbox_.pop())
      refuse(thread, *work, std::make_exception_ptr(not_served()));
  }

 private:
  Mailbox mailbox_;
  Thread* server_ = nullptr;
  const std::shared_ptr<Pump> handle_{this, [](Pump*) {}};
};

/// Serves main_thread() for its lifetime, if the caller is the main thread itself.
class MainThreadService {
 public:
  explicit MainThreadService(Thread& thread) {
    if (thread.strand != &thread.own_strand || gettid() != getpid()) return;
    immortal<MainThread>().open(thread);
    thread_ = &thread;
  }
  MainThreadService(const MainThreadService&) = delete;
  MainThreadService& operator=(const MainThreadService&) = delete;
  ~MainThreadService() {
    if (thread_ != nullptr) immortal<MainThread>().close(*thread_);
  }

 private:
  Thread* thread_ = nullptr;
};

}  // namespace

void run_root(const Context& context, Callback<> body) {
  Thread& thread = this_thread_on_entry();
  check_not_forked();
  const MainThreadService service{thread};
  call_on_new_fiber(*thread.strand, dispatchers::cpu() + context, body);
}

}  // namespace detail

Dispatcher& dispatchers::main_thread() { return detail::immortal<detail::MainThread>(); }

}  // namespace weft
