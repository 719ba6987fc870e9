// Seeded schedules.
//
// Each fiber that becomes ready, or reaches a switch point, draws the step at which it is due, and
// the earliest runs. The delays have a long tail: one of n steps or more has a chance of about 1/n.
// So most schedules interleave finely, a race that needs one fiber held back for a hundred steps is
// still found in some hundreds of schedules, and no fiber is held back for ever.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <queue>
#include <stdexcept>
#include <tuple>
#include <weft/dispatch/dispatchers.hpp>
#include <weft/sim/explore.hpp>

#include "base/random.hpp"
#include "base/setting.hpp"
#include "sim/simulator.hpp"
#include "wait/switch_point.hpp"

namespace weft {
namespace detail {
namespace {

class Explorer final : public Simulator {
 public:
  Explorer(Thread& thread, std::uint64_t chosen)
      : Simulator{thread}, seed{chosen}, random_{chosen}, pace_{1U << random_below(random_, 5)} {
    select_seed = next_random(random_);
    explores = true;
  }

  /// Null unless the thread is under sim::explore.
  static Explorer* of(const Thread& thread) noexcept {
    return thread.exploring ? static_cast<Explorer*>(thread.simulator) : nullptr;
  }

  void dispatch(Runnable work) override { queue(work, nullptr); }

  /// What stands in for a pool, or for main_thread().
  Dispatcher& stand_in_for(Dispatcher& pool) noexcept {
    if (&pool == &dispatchers::cpu()) return *this;  // whatever its size on this machine
    const auto* const threads = dynamic_cast<const ThreadPool*>(&pool);
    if (threads != nullptr && threads->options().max_threads > 1) return *this;
    return serials_.try_emplace(&pool, *this).first->second;
  }

  void consider_switching(Thread& thread, Fiber& fiber) noexcept {
    {
      const std::lock_guard lock{mutex_};
      ++step_;
      if (ready_.empty()) return;
      switched_until_ = draw_step();
      if (switched_until_ < ready_.top().step) return;
    }
    suspend_then(thread, fiber, [](Thread& host, Fiber& switched) noexcept {
      Explorer& self = *of(host);
      const std::lock_guard lock{self.mutex_};
      self.ready_.push({self.switched_until_, self.arrivals_++, &switched});
    });
  }

  const std::uint64_t seed;

 private:
  /// A dispatcher with one thread, whose fibers keep their order and are never switched early.
  struct Serial final : Dispatcher {
    explicit Serial(Explorer& owner) noexcept : explorer{owner} {}
    void dispatch(Runnable work) override { explorer.queue(work, &last_step); }

    Explorer& explorer;
    std::uint64_t last_step = 0;
  };

  struct Turn {
    std::uint64_t step;
    std::uint64_t arrival;
    Work* work;

    bool operator>(const Turn& other) const noexcept {
      return std::tie(step, arrival) > std::tie(other.step, other.arrival);
    }
  };

  // In fractions of a step, so that delays of a few steps seldom tie.
  std::uint64_t draw_step() noexcept {
    constexpr std::uint64_t fractions = 256;
    constexpr std::uint64_t longest = 4096;
    return fractions * step_ + fractions * pace_ * longest / (1 + random_below(random_, longest));
  }

  void queue(Runnable& work, std::uint64_t* not_before) {
    const std::lock_guard lock{mutex_};
    std::uint64_t step = draw_step();
    if (not_before != nullptr) step = *not_before = std::max(step, *not_before);
    Work& unwrapped = DispatchAccess::unwrap(work);
    try {
      ready_.push({step, arrivals_++, &unwrapped});
    } catch (const std::bad_alloc&) {
      work = DispatchAccess::wrap(unwrapped);  // so that its job fails
      throw;
    }
  }

  Work* take_next() noexcept override {
    const std::lock_guard lock{mutex_};
    if (ready_.empty()) return nullptr;
    ++step_;
    Work* const work = ready_.top().work;
    ready_.pop();
    return work;
  }

  std::map<const Dispatcher*, Serial> serials_;

  std::mutex mutex_;  // guards all below, since any thread may wake a fiber
  std::uint64_t random_;
  const unsigned pace_;  // the shortest delay, in steps
  std::uint64_t step_ = 0;
  std::uint64_t arrivals_ = 0;
  std::uint64_t switched_until_ = 0;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready_;
};

/// Safe in a signal handler.
void print_seed(std::uint64_t seed) noexcept {
  fmt::memory_buffer text;
  fmt::format_to(fmt::appender{text},
                 "weft: sim::explore failed with seed {0}. To repeat it, set WEFT_SIM_SEED={0} or "
                 "call sim::replay({0}, body).\n",
                 seed);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

/// While this lives, an abort names the seed, unless the program handles aborts itself.
class AbortNotice {
 public:
  AbortNotice() noexcept {
    sigaction(SIGABRT, nullptr, &previous_);
    if (previous_.sa_handler != SIG_DFL) return;
    struct sigaction action {};
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    action.sa_handler = [](int signal) {
      const Explorer* const explorer = current_thread ? Explorer::of(*current_thread) : nullptr;
      if (explorer != nullptr) print_seed(explorer->seed);
      std::raise(signal);
    };
    sigaction(SIGABRT, &action, nullptr);
  }
  AbortNotice(const AbortNotice&) = delete;
  AbortNotice& operator=(const AbortNotice&) = delete;
  ~AbortNotice() {
    if (previous_.sa_handler == SIG_DFL) sigaction(SIGABRT, &previous_, nullptr);
  }

 private:
  struct sigaction previous_ {};
};

}  // namespace

void consider_switching(Thread& thread) noexcept {
  Explorer* const explorer = Explorer::of(thread);
  if (explorer == nullptr || thread.strand->is_thread()) return;
  auto& fiber = static_cast<Fiber&>(*thread.strand);
  if (fiber.dispatcher == explorer) explorer->consider_switching(thread, fiber);
}

Dispatcher& explored_stand_in_for(Thread& thread, Dispatcher& pool) noexcept {
  return Explorer::of(thread)->stand_in_for(pool);
}

void run_schedule(std::uint64_t seed, Callback<> body) {
  Thread& thread = thread_for_simulation();
  Simulator::run(std::make_unique<Explorer>(thread, seed), body);
}

void explore_schedules(std::uint64_t first_seed, std::size_t schedules, Callback<> body) {
  if (schedules == 0) throw std::invalid_argument{"weft: sim::explore needs at least 1 schedule"};
  thread_for_simulation();
  if (const auto only = number_from_environment("WEFT_SIM_SEED", 0, SIZE_MAX, "try every seed")) {
    first_seed = *only;
    schedules = 1;
  }
  const AbortNotice notice;
  for (std::uint64_t seed = first_seed; seed - first_seed < schedules; ++seed) {
    try {
      run_schedule(seed, body);
    } catch (...) {
      print_seed(seed);
      throw;
    }
  }
}

}  // namespace detail

std::optional<std::uint64_t> sim::current_seed() noexcept {
  const detail::Explorer* const explorer = detail::Explorer::of(detail::this_thread());
  return explorer != nullptr ? std::optional{explorer->seed} : std::nullopt;
}

}  // namespace weft
