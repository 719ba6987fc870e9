// The watches, indexed by descriptor number. The kernel already hands those out uniquely and
// densely, so sockets need no allocator and no shared lock.
#include <fcntl.h>
#include <sys/mman.h>

#include <span>

#include "io/watch.hpp"

namespace weft::detail {

void Watch::for_each(auto visit) noexcept {
  for (std::size_t segment = 0; segment < segments.size(); ++segment) {
    Watch* const first = segments[segment].load(acquire);
    if (first == nullptr) continue;
    for (Watch& watch : std::span{first, size_of_segment(segment)}) visit(watch);
  }
}

Watch* Watch::find_or_make(int fd) noexcept {
  if (fd >= 0 && segments[segment_of(fd)].load(acquire) != nullptr) return &of(fd);
  if (fcntl(fd, F_GETFD) < 0) return nullptr;
  const std::size_t bytes = size_of_segment(segment_of(fd)) * sizeof(Watch);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  Watch* none = nullptr;
  if (!segments[segment_of(fd)].compare_exchange_strong(none, static_cast<Watch*>(memory))) {
    munmap(memory, bytes);
  }
  return &of(fd);
}

void Watch::evict_all(Thread& thread, Reactor& reactor) noexcept {
  for_each([&](Watch& watch) {
    for (Side& side : watch.sides_) {
      if (side.reactor.get() == nullptr) continue;
      WakeList woken{thread};
      const Locked locked{thread.bias, watch.lock_};
      if (side.reactor.get() != &reactor) continue;  // only now, since a move may yet be undone
      watch.unsubscribe(side);
      side.wake_all(woken);
    }
  });
}

void Watch::forget_all_reactors() noexcept {
  for_each([](Watch& watch) {
    for (Side& side : watch.sides_) {
      if (side.reactor.get() != nullptr) side.reactor.set(nullptr);
    }
    if (watch.users_ != 0) watch.users_ = 0;
  });
}

}  // namespace weft::detail
