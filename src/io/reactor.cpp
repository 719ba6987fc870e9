#include "io/reactor.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "base/peek.hpp"
#include "io/watch.hpp"

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441  // headers before Linux 5.11 lack it
#endif

// The reactor makes raw system calls: the C library's are cancellation points, and a sanitizer's
// would order unrelated fibers.
namespace weft::detail {
namespace {

// The backstop looks at a lively worker rarely, since each look preempts somebody.
constexpr Nanos between_looks = 4 * millisecond;
constexpr Nanos between_stand_ins = 500 * microsecond;

// Reads cost less back to back than between the fibers' writes, as long as their bytes are still in
// the cache when the fibers get to them.
constexpr std::size_t most_read_ahead = std::size_t{64} << 10;

// Any thread sets it, once. It orders nothing.
std::atomic<bool> lacks_epoll_pwait2{false};

long control(int epoll, int operation, int fd, std::uint32_t events, Watch* watch) noexcept {
  epoll_event event{.events = events | EPOLLET, .data = {.ptr = watch}};
  return syscall(SYS_epoll_ctl, epoll, operation, fd, &event);
}

std::size_t collect(int epoll, std::span<epoll_event> events, int milliseconds) noexcept {
  const long count =
      syscall(SYS_epoll_pwait, epoll, events.data(), events.size(), milliseconds, nullptr, 0);
  return static_cast<std::size_t>(std::max(count, 0L));
}

std::size_t collect_until(int epoll, std::span<epoll_event> events, Nanos deadline) noexcept {
  if (deadline == never) return collect(epoll, events, -1);
  timespec limit = to_timespec(std::max<Nanos>(deadline - monotonic_now(), 0));
  if (!lacks_epoll_pwait2.load(std::memory_order_relaxed)) {
    const long count =
        syscall(SYS_epoll_pwait2, epoll, events.data(), events.size(), &limit, nullptr, 0);
    if (count >= 0 || errno == EINTR) return static_cast<std::size_t>(std::max(count, 0L));
    lacks_epoll_pwait2.store(true, std::memory_order_relaxed);
  }
  // epoll_pwait would round a short sleep up to a millisecond.
  pollfd readable{.fd = epoll, .events = POLLIN, .revents = 0};
  return syscall(SYS_ppoll, &readable, 1, &limit, nullptr, 0) > 0 ? collect(epoll, events, 0) : 0;
}

/// Returns whether the bell was among the events.
bool notify_watches(std::span<const epoll_event> events) noexcept {
  Thread& thread = this_thread();
  bool rung = false;
  for (const epoll_event& event : events) {
    if (const auto* watch = static_cast<const Watch*>(event.data.ptr)) watch->prefetch();
  }
  for (const epoll_event& event : events) {
    if (const auto* watch = static_cast<const Watch*>(event.data.ptr)) watch->prefetch_reader();
  }
  const ErrnoKeeper keeper;
  const bool is_scheduling = thread.processor != nullptr && thread.strand == &thread.own_strand;
  std::size_t bytes_read = 0;
  for (const epoll_event& event : events) {
    auto* const watch = static_cast<Watch*>(event.data.ptr);
    rung |= watch == nullptr;
    if (watch == nullptr) continue;
    const Watch::ReadAhead read_ahead{is_scheduling && bytes_read < most_read_ahead};
    bytes_read += watch->notify(thread, event.events, read_ahead);
  }
  return rung;
}

}  // namespace

/// All reactors, and what the background thread does for them.
class Reactors final : public Chore {
 public:
  Reactors() {
    add(background);
    pthread_atfork(nullptr, nullptr, [] { immortal<Reactors>().part_from_parent(); });
  }

  void add(Reactor& reactor) noexcept {
    reactor.next_ = all_.load(relaxed);
    while (!all_.compare_exchange_weak(reactor.next_, &reactor, release, relaxed)) {
    }
  }

  /// Starts the background thread, and has it sleep in its reactor if that is open.
  bool serve_background() noexcept { return serving_.load(seq_cst) || try_schedule(0); }

  void stand_in_for(const Thread& stuck) noexcept {
    for (Reactor* reactor = all_.load(acquire); reactor != nullptr; reactor = reactor->next_) {
      if (reactor == peek(stuck.reactor)) reactor->stand_in();
    }
  }

  Reactor background;

 private:
  Nanos run(Nanos now) noexcept override {
    if (!serving_.load(relaxed) && background_is_open()) {
      chore_parker().start_polling(background);
      serving_.store(true, seq_cst);
    }
    // A chore that is never due would not be asked to finish.
    Nanos due = serving_.load(relaxed) ? never - 1 : never;
    for (Reactor* reactor = all_.load(acquire); reactor != nullptr; reactor = reactor->next_) {
      due = std::min(due, reactor->back_up(now));
    }
    return due;
  }

  bool finish() noexcept override {
    run(monotonic_now());
    serving_.store(false, seq_cst);
    chore_parker().stop_polling();
    return run(monotonic_now()) == never;
  }

  bool background_is_open() noexcept {
    const std::lock_guard lock{background.mutex_};
    return background.epoll_ >= 0;
  }

  // A forked child shares its parent's epoll instances, and would take their events or, by closing
  // a socket, their subscriptions. It has one thread, and others may have died holding locks.
  void part_from_parent() noexcept {
    for (Reactor* reactor = all_.load(acquire); reactor != nullptr; reactor = reactor->next_) {
      new (&reactor->mutex_) std::mutex;
      reactor->close_descriptors();
    }
    Watch::forget_all_reactors();
    if (current_thread != nullptr) current_thread->parker.stop_polling();
  }

  // Threads only ever add to it. Their release pairs with the acquire of those who walk it.
  Atomic<Reactor*> all_{nullptr};
  // The background thread clears it before it closes its reactor, so whoever opens that again sees
  // that the thread has to be told.
  Atomic<bool> serving_{false};
};

void Reactor::make_for(Thread& thread) {
  thread.reactor = new Reactor;
  immortal<Reactors>().add(*thread.reactor);
}

Reactor& Reactor::background() { return immortal<Reactors>().background; }

void Reactor::stand_in_for(const Thread& stuck) noexcept {
  if (peek(stuck.reactor) != nullptr) immortal<Reactors>().stand_in_for(stuck);
}

int Reactor::open() noexcept {
  epoll_ = static_cast<int>(syscall(SYS_epoll_create1, EPOLL_CLOEXEC));
  if (epoll_ >= 0) bell_ = static_cast<int>(syscall(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (bell_ >= 0 && control(epoll_, EPOLL_CTL_ADD, bell_, EPOLLIN, nullptr) == 0) return 0;
  const int error = errno;
  close_descriptors();
  return error;
}

void Reactor::close_descriptors() noexcept {
  for (int* fd : {&epoll_, &bell_}) {
    if (*fd >= 0) syscall(SYS_close, std::exchange(*fd, -1));
  }
  watches_.set(0);
}

void Reactor::close() noexcept {
  std::unique_lock lock{mutex_};
  const bool in_use = watches_.get() != 0;
  close_descriptors();
  lock.unlock();
  if (in_use) Watch::evict_all(this_thread(), *this);
}

int Reactor::subscribe(Thread& thread, int fd, std::uint32_t events, Watch& watch,
                       bool is_subscribed) noexcept {
  const ErrnoKeeper keeper;
  // Only the background thread closes its reactor, so that must not open without the thread.
  if (this != thread.reactor && !immortal<Reactors>().serve_background()) return EAGAIN;
  int error = 0;
  {
    const std::lock_guard lock{mutex_};
    if (epoll_ < 0 && (error = open()) != 0) return error;
    // The reactor may have been closed and opened again since the watch subscribed.
    if (!is_subscribed || control(epoll_, EPOLL_CTL_MOD, fd, events, &watch) != 0) {
      if (control(epoll_, EPOLL_CTL_ADD, fd, events, &watch) == 0) {
        watches_.add();
      } else if (errno != EEXIST || control(epoll_, EPOLL_CTL_MOD, fd, events, &watch) != 0) {
        error = errno;
      }
    }
  }
  if (this == thread.reactor) {
    on_worker_.set(thread.processor != nullptr);
    thread.parker.start_polling(*this);
  } else if (!immortal<Reactors>().serve_background()) {
    error = EAGAIN;
  }
  return error;
}

void Reactor::narrow(int fd, std::uint32_t events, Watch& watch) noexcept {
  const ErrnoKeeper keeper;
  const std::lock_guard lock{mutex_};
  if (epoll_ < 0) return;
  const int operation = events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  if (control(epoll_, operation, fd, events, &watch) == 0 && events == 0) watches_.subtract();
}

void Reactor::wait(Nanos deadline) noexcept {
  const ErrnoKeeper keeper;
  asleep_.store(true, relaxed);
  collected_ = collect_until(epoll_, events_, doubts.empty() ? deadline : 0);
  polls_.add();
  asleep_.store(false, seq_cst);
  if (needs_backstop()) arm_backstop();
}

void Reactor::deliver() noexcept {
  const std::size_t count = std::exchange(collected_, 0);
  notify_watches(std::span{events_}.first(count));
  if (!doubts.empty()) doubts.settle(this_thread(), count != 0);
}

// The thread is awake, so a ring that this swallows was meant for a sleep that is over.
void Reactor::poll() noexcept {
  if (watches_.get() == 0 && doubts.empty()) return;
  polls_.add();
  collected_ = collect(epoll_, events_, 0);
  deliver();
}

void Reactor::interrupt() noexcept {
  const std::lock_guard lock{mutex_};
  const std::uint64_t one = 1;
  if (bell_ >= 0) syscall(SYS_write, bell_, &one, sizeof one);
}

void Reactor::add_guest() noexcept {
  guests_.fetch_add(1, seq_cst);
  arm_backstop();
}

bool Reactor::needs_backstop() const noexcept {
  return guests_.load(seq_cst) != 0 && !asleep_.load(seq_cst);
}

void Reactor::arm_backstop() noexcept {
  if (armed_.load(seq_cst) || armed_.exchange(true, seq_cst)) return;
  const ErrnoKeeper keeper;
  // With no thread to spare, the guests depend on their worker until the next try.
  if (!immortal<Reactors>().try_schedule(monotonic_now() + between_looks)) armed_.store(false);
}

Nanos Reactor::back_up(Nanos now) noexcept {
  if (!armed_.load(seq_cst)) return never;
  if (!needs_backstop()) {
    armed_.store(false, seq_cst);
    if (!needs_backstop()) return never;
    armed_.store(true, seq_cst);
  }
  if (now < next_visit_) return next_visit_;
  const std::uint32_t polls = polls_.get();
  const bool stuck = std::exchange(polls_seen_, polls) == polls;
  if (stuck) stand_in();
  return next_visit_ = now + (stuck ? between_stand_ins : between_looks);
}

void Reactor::stand_in() noexcept {
  Events events;
  for (std::size_t count = events.size(); count == events.size();) {
    {
      const std::lock_guard lock{mutex_};
      count = collect(epoll_, events, 0);
    }
    // The worker may have fallen asleep just now, and then the ring was meant for it.
    if (notify_watches(std::span{events}.first(count))) interrupt();
  }
  doubts.stand_in(this_thread());
}

}  // namespace weft::detail
