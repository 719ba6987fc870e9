#pragma once

#include "job/block.hpp"
#include "time/timers.hpp"

namespace weft::detail {

/// A block with a deadline. Its timer starts only when something inside first waits, asks about
/// cancellation or starts a child, so that a block that finishes at once costs no timer.
struct Timeout : Block {
  Timeout(Thread& creator, Nanos when) noexcept : Block{creator, Kind::timeout}, deadline{when} {
    timer.queue = nullptr;
  }

  [[gnu::always_inline]] void enter(Strand& strand) {
    Block::enter(strand, deadline == never ? 0U : unarmed);
  }

  /// Once it has no children. Returns false if it timed out, and throws if it ended badly
  /// otherwise.
  [[gnu::always_inline]] bool leave(Strand& strand) {
    if (timer.queue != nullptr) stop_timer(*strand.thread, timer);
    Block::leave(strand);
    if (expired && !failure && (unwound || has(seen | reached_child))) [[unlikely]] {
      throw_if_not(!notice_cancellation(strand));
      return false;
    }
    rethrow();
    return true;
  }

  Nanos deadline;
  Timer timer;
  bool expired = false;  // written as the timer fires, and read after it is stopped
};

}  // namespace weft::detail
