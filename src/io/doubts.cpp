#include "io/doubts.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "io/watch.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t polls_of_grace = 12;
// Each such time between two polls counts as one more, so long turns do not stretch the grace.
constexpr Nanos slow_poll = 500 * microsecond;

/// Asks the kernel about many sockets at once, and wakes the readers of those that can be read. A
/// number may have been closed or reused meanwhile. At worst a reader then tries in vain.
class Inquiry {
 public:
  explicit Inquiry(Thread& thread) noexcept : thread_{thread} {}

  void add(Watch& watch, int fd) noexcept {
    if (count_ == capacity) flush();
    watches_[count_] = &watch;
    polled_[count_++] = {.fd = fd, .events = POLLIN, .revents = 0};
  }
  bool is_full() const noexcept { return count_ == capacity; }

  void flush() noexcept {
    const std::size_t count = std::exchange(count_, 0);
    if (count == 0) return;
    const ErrnoKeeper keeper;
    timespec at_once{};
    const bool failed = syscall(SYS_ppoll, polled_.data(), count, &at_once, nullptr, 0L) < 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (failed || polled_[i].revents != 0) watches_[i]->notify_of_leftovers(thread_);
    }
  }

 private:
  static constexpr std::size_t capacity = 64;

  Thread& thread_;
  std::size_t count_ = 0;
  std::array<pollfd, capacity> polled_;
  std::array<Watch*, capacity> watches_;
};

}  // namespace

Watch* Doubts::Doubt::unanswered() const noexcept {
  Watch* const doubted = watch.get();
  return doubted != nullptr && doubted->read_edges() == edges.get() ? doubted : nullptr;
}

void Doubts::settle(Thread& thread, bool has_other_work) noexcept {
  const Nanos now = monotonic_now();
  const auto delay = static_cast<std::size_t>((now - std::exchange(settled_at_, now)) / slow_poll);
  polls_ += has_other_work ? 1 + delay : polls_of_grace;
  Inquiry inquiry{thread};
  for (; !empty() && !inquiry.is_full(); ++oldest_) {
    const Doubt& doubt = ring_[oldest_ % ring_.size()];
    Watch* const watch = doubt.unanswered();
    if (watch == nullptr) continue;
    if (polls_ - doubt.polls < polls_of_grace) break;
    inquiry.add(*watch, doubt.fd.get());
  }
  inquiry.flush();
}

// It is harmless to ask again about one that has been settled.
void Doubts::stand_in(Thread& thread) const noexcept {
  Inquiry inquiry{thread};
  for (const Doubt& doubt : ring_) {
    if (Watch* const watch = doubt.unanswered()) inquiry.add(*watch, doubt.fd.get());
  }
  inquiry.flush();
}

}  // namespace weft::detail
