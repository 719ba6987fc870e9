#pragma once

#include <cstddef>
#include <memory>
#include <weft/fiber/dispatcher.hpp>

namespace weft {

namespace detail {
class Limiter;
}

/// A view of another dispatcher on which at most `n` fibers run at once, first in, first out. A
/// suspended fiber does not count. With n = 1, each stretch between suspensions happens before the
/// next.
class WEFT_API LimitedDispatcher : public Dispatcher {
 public:
  /// `base` must outlive it. Throws std::invalid_argument if `n` is 0.
  LimitedDispatcher(Dispatcher& base, std::size_t n);
  /// Waits for its fibers, without cancelling them. From one of them, it aborts with a message.
  ~LimitedDispatcher() override;

  /// Passes `work` to the base, once fewer than `n` fibers run.
  void dispatch(Runnable work) override;

 private:
  std::unique_ptr<detail::Limiter> limiter_;
};

}  // namespace weft
