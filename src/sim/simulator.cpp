#include "sim/simulator.hpp"

#include <stdexcept>
#include <utility>
#include <weft/sim/run.hpp>

#include "dispatch/mailbox.hpp"
#include "job/census.hpp"
#include "job/thread_jobs.hpp"

namespace weft::detail {
namespace {

class FirstInFirstOut final : public Simulator {
 public:
  explicit FirstInFirstOut(Thread& thread) noexcept : Simulator{thread} {}

  void dispatch(Runnable work) override {
    const std::lock_guard lock{mailbox_.mutex};
    mailbox_.push(work);
  }

 private:
  Work* take_next() noexcept override { return mailbox_.pop(); }

  Mailbox mailbox_;
};

bool is_simulated_by(const JobNode& job, const void* simulator) { return job.spawner == simulator; }

}  // namespace

Thread& thread_for_simulation() {
  Thread& thread = this_thread();
  if (thread.strand != &thread.own_strand) {
    throw std::logic_error{"weft: sim::run needs a thread of its own; call it from a plain thread"};
  }
  return thread;
}

void Simulator::take_over() noexcept {
  thread_.simulator = this;
  thread_.virtual_time = &time_;
  thread_.exploring = explores;
  thread_.bias.renounce(explores);  // so that a path that needs a bias needs no switch point
  std::swap(thread_.random, select_seed);
}

void Simulator::step_down() noexcept {
  thread_.simulator = nullptr;
  thread_.virtual_time = nullptr;
  thread_.exploring = false;
  thread_.bias.renounce(false);
  std::swap(thread_.random, select_seed);
}

/// Returns false if nothing can run, now or at any later time, before `done` says so.
template <class Done>
bool Simulator::run_until(Done done) noexcept {
  while (!done()) {
    if (Work* work = take_next()) {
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

void Simulator::run(std::unique_ptr<Simulator> owned, Callback<> body) {
  // Abandoned fibers keep pointing at their simulator, so it is freed only if there are none.
  const auto end = [](Simulator* simulator) {
    simulator->step_down();
    if (!any_job(is_simulated_by, simulator)) delete simulator;
  };
  const std::unique_ptr<Simulator, decltype(end)> self{owned.release(), end};
  Thread& thread = self->thread_;
  self->take_over();
  JobNode& root = start_call(thread, &thread_root(thread), Context{}, body);
  const bool finished = self->run_until([&] { return root.has(Node::finished); });
  const std::string stuck = finished ? "" : describe_jobs(is_simulated_by, self.get());
  cancel_jobs(is_simulated_by, self.get());
  self->run_until([] { return false; });
  if (finished) return finish_call(thread.own_strand, root);
  if (root.has(Node::finished)) dismiss_job(&root);
  throw sim::DeadlockError{"weft: deadlock. Every fiber waits, and no timer is left:" + stuck};
}

void simulate(Callback<> body) {
  Simulator::run(std::make_unique<FirstInFirstOut>(thread_for_simulation()), body);
}

}  // namespace weft::detail
