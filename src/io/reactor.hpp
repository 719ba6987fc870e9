// One epoll instance, and the thread that sleeps in it.
//
// Each thread that waits for a descriptor gets a reactor, and polls it whenever it has nothing else
// to do. So a pinned fiber is woken by its own worker, and workers share nothing. A guest is a
// waiter that could go on without that worker, such as a Migrating fiber: while there are any, the
// background thread polls for a worker that has stopped doing so. Fibers on other people's threads
// use the background thread's own reactor.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <mutex>
#include <span>

#include "base/counter.hpp"
#include "fiber/thread.hpp"
#include "io/doubts.hpp"

namespace weft::detail {

class Watch;

/// Never freed. It opens on first use, and again after close().
class Reactor final : public Poller {
 public:
  /// The calling thread's.
  static Reactor& of(Thread& thread) {
    if (thread.reactor == nullptr) [[unlikely]]
      make_for(thread);
    return *thread.reactor;
  }
  static Reactor& background();
  /// From the background thread: wakes the waiters whose events `stuck` is not collecting.
  static void stand_in_for(const Thread& stuck) noexcept;

  /// Has edges of `events` sent to `watch`, and returns 0 or an errno value. Only its own thread
  /// calls this, unless it is the background reactor.
  int subscribe(Thread&, int fd, std::uint32_t events, Watch& watch, bool is_subscribed) noexcept;
  /// Keeps only `events`, which may be none.
  void narrow(int fd, std::uint32_t events, Watch& watch) noexcept;

  /// Whether its thread polls even when it is not waiting for one of these descriptors itself.
  bool takes_guests() const noexcept { return on_worker_.get(); }
  void add_guest() noexcept;
  void remove_guest() noexcept { guests_.fetch_sub(1, relaxed); }

  void wait(Nanos deadline) noexcept override;
  void deliver() noexcept override;
  void poll() noexcept override;
  void interrupt() noexcept override;
  void close() noexcept override;

  Doubts doubts;  // of its own thread

 private:
  friend class Reactors;
  using Events = std::array<epoll_event, 128>;

  static void make_for(Thread&);
  int open() noexcept;
  void close_descriptors() noexcept;
  bool needs_backstop() const noexcept;
  void arm_backstop() noexcept;
  /// The background thread's visit. Returns when it has to come again.
  Nanos back_up(Nanos now) noexcept;
  void stand_in() noexcept;

  // Guards the two descriptors against closing. The reactor's own thread reads them without it.
  std::mutex mutex_;
  int epoll_ = -1;
  int bell_ = -1;                 // an eventfd, which is never read: each write is an edge
  Counter<std::size_t> watches_;  // written under the mutex
  // The thread that polls it writes these two.
  Counter<bool> on_worker_;
  Counter<std::uint32_t> polls_;

  // Waiters write guests_, the reactor's thread asleep_, and they and the background thread armed_.
  // All are seq_cst: whoever disarms looks at the other two again, and whoever changes those looks
  // at armed_.
  Atomic<std::uint32_t> guests_{0};
  Atomic<bool> asleep_{false};
  Atomic<bool> armed_{false};

  // The background thread's own.
  std::uint32_t polls_seen_ = 0;
  Nanos next_visit_ = 0;

  Reactor* next_ = nullptr;
  std::size_t collected_ = 0;
  Events events_;
};

}  // namespace weft::detail
