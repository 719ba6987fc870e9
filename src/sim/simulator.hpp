// The dispatcher and the clock of a thread under sim::run or sim::explore.
#pragma once

#include <cstdint>
#include <memory>
#include <weft/base/result.hpp>

#include "job/job.hpp"
#include "time/timers.hpp"

namespace weft::detail {

/// The caller's. Throws std::logic_error unless that is a plain thread.
Thread& thread_for_simulation();

/// What derives from it decides which of the ready fibers runs next.
class Simulator : public Dispatcher {
 public:
  /// Runs `body` and all that it starts, and gives the caller its outcome.
  static void run(std::unique_ptr<Simulator>, Callback<> body);

 protected:
  explicit Simulator(Thread& thread) noexcept : thread_{thread} { time_.now = monotonic_now(); }

  std::uint64_t select_seed = 0;
  bool explores = false;

 private:
  /// Null if nothing is ready.
  virtual Work* take_next() noexcept = 0;

  void take_over() noexcept;
  void step_down() noexcept;
  template <class Done>
  bool run_until(Done done) noexcept;

  Thread& thread_;
  VirtualTime time_;
};

}  // namespace weft::detail
