#include <memory>
#include <stdexcept>
#include <weft/sim/run.hpp>

#include "dispatch/mailbox.hpp"
#include "job/census.hpp"
#include "job/thread_jobs.hpp"
#include "time/timers.hpp"

namespace weft::detail {
namespace {

class Simulator final : public Dispatcher {
 public:
  explicit Simulator(Thread& thread) noexcept : thread_{thread} { time_.now = monotonic_now(); }

  void dispatch(Runnable work) override {
    const std::lock_guard lock{mailbox_.mutex};
    mailbox_.push(work);
  }

  void take_over() noexcept {
    thread_.simulator = this;
    thread_.virtual_time = &time_;
  }

  void step_down() noexcept {
    thread_.simulator = nullptr;
    thread_.virtual_time = nullptr;
  }

  /// Returns false if nothing can run, now or at any later time, before `done` says so.
  template <class Done>
  bool run_until(Done done) noexcept {
    while (!done()) {
      if (Work* work = mailbox_.pop()) {
        run_hosted(thread_, *work);
      } else if (const Nanos due = time_.timers.earliest(); due != never) {
        time_.now = std::max(time_.now, due);
        time_.timers.fire_due(thread_, time_.now);
      } else {
        return false;
      }
    }
    return true;
  }

  /// Cancels its fibers, and runs them as far as they get.
  void wind_down() {
    cancel_jobs(runs_here, this);
    run_until([] { return false; });
  }

  bool has_jobs() const { return any_job(runs_here, this); }

  std::string describe() const { return describe_jobs(runs_here, this); }

 private:
  static bool runs_here(const JobNode& job, const void* self) { return job.spawner == self; }

  Thread& thread_;
  Mailbox mailbox_;
  VirtualTime time_;
};

}  // namespace

void simulate(Callback<> body) {
  Thread& thread = this_thread();
  if (thread.strand != &thread.own_strand) {
    throw std::logic_error{"weft: sim::run needs a thread of its own; call it from a plain thread"};
  }
  // Abandoned fibers keep pointing at their simulator, so it is freed only if there are none.
  const auto end = [](Simulator* simulator) {
    simulator->step_down();
    if (!simulator->has_jobs()) delete simulator;
  };
  const std::unique_ptr<Simulator, decltype(end)> simulator{new Simulator{thread}, end};
  simulator->take_over();
  JobNode& root = start_call(thread, &thread_root(thread), Context{}, body);
  const bool finished = simulator->run_until([&] { return root.has(Node::finished); });
  const std::string stuck = finished ? "" : simulator->describe();
  simulator->wind_down();
  if (finished) return finish_call(thread.own_strand, root);
  if (root.has(Node::finished)) dismiss_job(&root);
  throw sim::DeadlockError{"weft: deadlock. Every fiber waits, and no timer is left:" + stuck};
}

}  // namespace weft::detail
