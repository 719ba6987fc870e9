#pragma once

#include <cstddef>
#include <memory>
#include <weft/fiber/dispatcher.hpp>

namespace weft {

namespace detail {
class Loop;
}

/// Runs fibers, first in, first out, on a thread that has a main loop of its own.
///
/// Its owner is the plain thread that made it, or that last called run_pending(). The owner also
/// pumps it whenever it waits in weft.
class WEFT_API EventLoop : public Dispatcher {
 public:
  /// Throws std::system_error if descriptors have run out.
  EventLoop();
  /// Runs its fibers to their end, without cancelling them. From one of them, it aborts.
  ~EventLoop() override;

  /// Readable while work is pending. Only poll it.
  int fd() const noexcept;

  /// Runs what was queued on entry, and returns how much that was. It never blocks.
  std::size_t run_pending();

  /// Leaves it without an owner until the next run_pending(). Call this before you hand it to
  /// another thread, so that this one does not pump it meanwhile.
  void disown() noexcept;

  /// Queues `work`, and makes fd() readable.
  void dispatch(Runnable work) override;

 private:
  std::shared_ptr<detail::Loop> loop_;
};

}  // namespace weft
