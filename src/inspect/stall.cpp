// The stall report. A chore looks at the workers of fixed pools a few times in each time limit, for
// as long as any of them is awake. It counts looks, not time, so that a process that was stopped
// and continued is not taken for one that was stuck.
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include "base/check.hpp"
#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "base/os_thread.hpp"
#include "base/peek.hpp"
#include "base/setting.hpp"
#include "inspect/blocked_thread.hpp"
#include "inspect/dump.hpp"
#include "inspect/pools.hpp"
#include "inspect/tools.hpp"
#include "io/reactor.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t default_stall_ms = 3000;
constexpr unsigned looks_per_limit = 3;
// A loop that polls and sleeps is as much in the way as one long block.
constexpr Nanos idle_share_of_cpu = 50;

// Set before any worker exists. 0 turns the report off.
Nanos stall_limit = 0;

// Whether the chore is due. Workers set it, and the chore clears it. With Worker::state it forms a
// pair of seq_cst flags: the chore sees that a worker is awake, or that one sees no chore.
constinit Atomic<bool> watching{false};

Nanos between_looks_at_workers() noexcept { return stall_limit / looks_per_limit; }

struct Stall {
  std::string pool;
  const Dispatcher* face = nullptr;
  std::vector<const Thread*> threads;
  bool whole_pool = false;
  bool on_lock = false;  // which any suspended fiber may hold, even if none is ready to run

  bool is_blocking(const FiberSighting& fiber) const {
    return fiber.activity.state == Activity::State::running && is_on_blocked_thread(fiber);
  }

  bool is_held_up(const FiberSighting& fiber) const {
    if (fiber.activity.state == Activity::State::running) return false;
    if (fiber.pinned && is_on_blocked_thread(fiber)) return true;
    if (fiber.dispatcher != face) return false;
    return fiber.activity.state == Activity::State::waiting ? on_lock : whole_pool;
  }

  bool is_on_blocked_thread(const FiberSighting& fiber) const {
    return std::ranges::find(threads, fiber.activity.thread) != threads.end();
  }
};

void report(const Stall& stall) {
  const auto describe = [&](auto chosen) {
    return list_fibers([&](const FiberSighting& fiber) { return (stall.*chosen)(fiber); }, false);
  };
  const std::size_t count = stall.threads.size();
  const std::string who = count == 1 ? "a worker" : fmt::format("{} workers", count);
  warn(fmt::format(
      "stall: {} of pool {} {} for {:g} s, using no CPU.\nBlocking:\n{}Held up{}:\n{}"
      "Move a call that blocks into weft::with_context(weft::dispatchers::io(), ...). If a fiber "
      "waits while it holds a std::mutex or initialises a static, use weft::Mutex or weft::Once. "
      "WEFT_STALL_MS=0 turns this report off.",
      who, quoted(stall.pool), stall.on_lock ? "waited for a lock" : "kept ready fibers waiting",
      static_cast<double>(stall_limit) / second, describe(&Stall::is_blocking),
      stall.on_lock ? ", or holding the lock" : "", describe(&Stall::is_held_up)));
}

// Reading debug information is slow, and takes the loader's lock, which a stuck thread may hold.
// So backtraces come second, and from a thread that nothing waits for.
void report_backtraces(const Stall& stall) {
  start_thread("weft-stall", [stall] {
    try {
      const auto involved = [&](const FiberSighting& fiber) {
        return stall.is_blocking(fiber) || stall.is_held_up(fiber);
      };
      if (!can_show_backtraces()) return;
      std::string text = list_fibers(involved, true);
      if (text.empty()) return;
      text.pop_back();
      warn("where those fibers are:\n" + text);
    } catch (const std::exception& error) {
      warn(error.what());
    }
  }).detach();
}

bool is_blocked(const Worker& worker, const Thread& thread, WorkerHistory& history) {
  timespec used{};
  if (clock_gettime(peek(thread.cpu_clock), &used) != 0) return false;
  const Nanos cpu_time = used.tv_sec * second + used.tv_nsec;
  const Nanos spent = cpu_time - std::exchange(history.cpu_time, cpu_time);
  const Worker::Progress progress = worker.progress(thread);
  if (progress != std::exchange(history.progress, progress) || progress.last_seen == never) {
    history.reported = false;
    return false;
  }
  return spent < between_looks_at_workers() / idle_share_of_cpu && !wants_cpu(peek(thread.id));
}

struct Findings {
  std::vector<const Thread*> blocked;
  std::vector<Stall> stalls;  // that have just reached the limit
};

void look_at(KnownPool& known, Nanos now, Findings& findings) {
  const Pool& pool = *known.pool;
  known.history.resize(pool.worker_count());
  Stall stall{known.name, known.face, {}};
  bool is_news = false;
  std::size_t blocked = 0;
  for (std::size_t i = 0; i < known.history.size(); ++i) {
    const Worker& worker = pool.worker(i);
    WorkerHistory& history = known.history[i];
    const Thread* const thread = worker.is_awake() ? worker.thread() : nullptr;
    history.blocked = thread != nullptr && is_blocked(worker, *thread, history);
    if (!history.blocked) continue;
    ++blocked;
    findings.blocked.push_back(thread);
  }
  stall.whole_pool = blocked == pool.options.max_threads;
  for (std::size_t i = 0; i < known.history.size(); ++i) {
    const Worker& worker = pool.worker(i);
    WorkerHistory& history = known.history[i];
    const Thread* const thread = worker.thread();
    const bool blocks = history.blocked && thread != nullptr;
    const bool on_lock = blocks && waits_for_lock(peek(thread->id));
    const bool in_the_way = on_lock || (blocks && (worker.keeps_work_waiting(*thread, now) ||
                                                   (stall.whole_pool && pool.has_injected())));
    stall.on_lock |= on_lock;
    history.looks_in_the_way = in_the_way ? history.looks_in_the_way + 1 : 0;
    is_news |= history.looks_in_the_way > looks_per_limit && !history.reported;
    if (in_the_way || stall.whole_pool) stall.threads.push_back(thread);
  }
  if (!is_news) return;
  for (WorkerHistory& history : known.history) {
    history.reported |= history.looks_in_the_way != 0 || stall.whole_pool;
  }
  findings.stalls.push_back(std::move(stall));
}

bool is_any_worker_awake() noexcept {
  KnownPools& pools = known_pools();
  const std::lock_guard lock{pools.mutex};
  for (const KnownPool* known = pools.list.front(); known != nullptr; known = known->next) {
    if (known->pool->is_elastic()) continue;
    for (std::size_t i = 0; i < known->pool->worker_count(); ++i) {
      if (known->pool->worker(i).is_awake()) return true;
    }
  }
  return false;
}

class StallWatch final : public Chore {
  Nanos run(Nanos now) noexcept override {
    try {
      const Findings findings = look_at_pools(now);
      // So that the next look sees the fibers whose sockets have become ready.
      for (const Thread* thread : findings.blocked) Reactor::stand_in_for(*thread);
      for (const Stall& stall : findings.stalls) {
        report(stall);
        report_backtraces(stall);
      }
    } catch (const std::exception& error) {
      warn(error.what());
    }
    return finish() ? never : monotonic_now() + between_looks_at_workers();
  }

  bool finish() noexcept override {
    watching.store(false, seq_cst);
    if (!is_any_worker_awake()) return true;
    watching.store(true, seq_cst);
    return false;
  }

  static Findings look_at_pools(Nanos now) {
    Findings findings;
    KnownPools& pools = known_pools();
    const std::lock_guard lock{pools.mutex};
    for (KnownPool* known = pools.list.front(); known != nullptr; known = known->next) {
      if (!known->pool->is_elastic()) look_at(*known, now, findings);
    }
    return findings;
  }
};

}  // namespace

void watch_for_stalls() noexcept {
  if (stall_limit == 0 || watching.load(seq_cst) || watching.exchange(true, seq_cst)) return;
  if (!immortal<StallWatch>().try_schedule(monotonic_now() + between_looks_at_workers())) {
    watching.store(false, seq_cst);
  }
}

void configure_stall_report() {
  const auto limit =
      number_from_environment("WEFT_STALL_MS", 0, 86'400'000, "report stalls after 3 seconds");
  stall_limit = static_cast<Nanos>(limit.value_or(default_stall_ms)) * millisecond;
}

}  // namespace weft::detail
