#include "io/doubts.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/watch.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t polls_of_grace = 12;
constexpr std::size_t most_settled_at_once = 64;

}  // namespace

// A number may have been closed or reused meanwhile. At worst a reader then tries in vain.
void Doubts::settle(Thread& thread, bool has_other_work) noexcept {
  polls_ += has_other_work ? 1 : polls_of_grace;
  std::array<pollfd, most_settled_at_once> polled;
  std::array<Watch*, most_settled_at_once> watches;
  std::size_t count = 0;
  for (; !empty() && count < polled.size(); ++oldest_) {
    const Doubt& doubt = ring_[oldest_ % ring_.size()];
    if (doubt.watch->read_edges() != doubt.edges) continue;
    if (polls_ - doubt.polls < polls_of_grace) break;
    watches[count] = doubt.watch;
    polled[count++] = {.fd = doubt.fd, .events = POLLIN, .revents = 0};
  }
  if (count == 0) return;
  const ErrnoKeeper keeper;
  timespec at_once{};
  const bool failed = syscall(SYS_ppoll, polled.data(), count, &at_once, nullptr, 0L) < 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (failed || polled[i].revents != 0) watches[i]->notify_of_leftovers(thread);
  }
}

}  // namespace weft::detail
