// Fibers against Tasks, on one worker of the same scheduler.
#include <deque>
#include <memory>
#include <semaphore>
#include <weft/coro/blocks.hpp>
#include <weft/coro/sync.hpp>
#include <weft/coro/time.hpp>
#include <weft/dispatch/dispatchers.hpp>

#include "stackful.hpp"

namespace comparison {
namespace {

using weft::Task;
namespace co = weft::co;

weft::Context on_one_worker() {
  static weft::ThreadPool pool{{.name = "compare", .core_threads = 1}};
  return pool + weft::StackSize{stack_bytes};
}

[[gnu::noinline]] Task<long> task_descend(long layers, class Carousel* carousel);

/// Jobs that yield in turn. Between runs, the one whose turn it is blocks their worker.
class Carousel {
 public:
  Carousel(const Variant& variant, long jobs, long depth) : depth_{depth}, left_{jobs} {
    scope_.launch([this, &variant, jobs] {
      for (long i = 0; i < jobs; ++i) {
        if (&variant == &variants::task) {
          scope_.launch([this] { return ride_as_task(); });
        } else {
          scope_.launch([this] { ride(); });
        }
      }
    });
    halted_.acquire();
    while (started_ != jobs) run(jobs - started_);
  }
  ~Carousel() {
    stop_ = true;
    go_.release();
    scope_.join();
  }

  void run(long yields) {
    const long expected = total_ + (yields + started_) * depth_;
    left_ = yields;
    go_.release();
    halted_.acquire();
    check(total_ + started_ * depth_ == expected);  // a job's first yield ends no descent
  }

  void take_turn() {
    if (--left_ != 0) [[likely]]
      return;
    halted_.release();
    go_.acquire();
  }

 private:
  void ride() {
    for (++started_; !stop_;) {
      const auto yield = [this] {
        take_turn();
        weft::yield();
      };
      long below = 0;
      if (depth_ == 1) {
        yield();
      } else {
        below = descend(depth_ - 1, yield);
      }
      total_ += below + 1;
    }
  }

  Task<> ride_as_task() {
    for (++started_; !stop_;) {
      long below = 0;
      if (depth_ == 1) {
        take_turn();
        co_await co::yield();
      } else {
        below = co_await task_descend(depth_ - 1, this);
      }
      total_ += below + 1;
    }
  }

  const long depth_;
  long left_;
  long started_ = 0;
  long total_ = 0;
  bool stop_ = false;
  std::binary_semaphore go_{0};
  std::binary_semaphore halted_{0};
  weft::ThreadPool pool_{{.name = "compare", .core_threads = 1}};
  weft::OwnedScope scope_{pool_ + weft::StackSize{stack_bytes}};
};

/// As descend(). It yields at the bottom if there is a `carousel`.
Task<long> task_descend(long layers, Carousel* carousel) {
  if (layers > 1) co_return opaque(co_await task_descend(layers - 1, carousel)) + 1;
  if (carousel != nullptr) {
    carousel->take_turn();
    co_await co::yield();
  }
  co_return opaque(1L);
}

void add_carousels(Cases& cases, const Variant& variant) {
  const auto riding = [&variant](long jobs, long depth) {
    return [=, &variant]() -> Subject {
      return [carousel = std::make_shared<Carousel>(variant, jobs, depth)](long count) {
        carousel->run(count);
      };
    };
  };
  for (const long depth : depths) {
    cases.push_back({&experiments::yield_depth, &variant, depth, riding(100, depth)});
  }
  for (const long jobs : populations) {
    cases.push_back(
        {&experiments::yield_live, &variant, jobs, riding(jobs, 1), 0, bytes_for(variant, jobs)});
  }
  for (const long depth : weighed_depths) {
    const auto prepare = [&variant, depth]() -> Subject {
      return [&variant, depth, kept = std::make_shared<std::deque<Carousel>>()](long count) {
        kept->emplace_back(variant, count, depth);
      };
    };
    cases.push_back(
        {&experiments::memory, &variant, depth, prepare, count_to_weigh(variant, depth)});
  }
}

// Each of these returns how many operations came out right.

long fiber_ping_pong(long count) {
  weft::Channel<long> there;
  weft::Channel<long> back;
  const auto partner = weft::spawn([&] {
    while (const auto n = there.receive()) back.send(*n + 1);
  });
  long n = 0;
  for (long i = 0; i < count; ++i) {
    there.send(n);
    n = *back.receive();
  }
  return n;
}

Task<long> task_ping_pong(long count) {
  weft::Channel<long> there;
  weft::Channel<long> back;
  const auto partner = weft::spawn([&]() -> Task<> {
    while (const auto n = co_await co::receive(there)) co_await co::send(back, *n + 1);
  });
  long n = 0;
  for (long i = 0; i < count; ++i) {
    co_await co::send(there, n);
    n = *co_await co::receive(back);
  }
  co_return n;
}

long fiber_spawns(long count) {
  long n = 0;
  for (long i = 0; i < count; ++i) n = weft::spawn([n] { return n + 1; }).await();
  return n;
}

Task<long> task_spawns(long count) {
  long n = 0;
  for (long i = 0; i < count; ++i) {
    auto child = weft::spawn([n]() -> Task<long> { co_return n + 1; });
    n = co_await child;
  }
  co_return n;
}

long launch_in_batches(long count, auto body) {
  long ended = 0;
  for (long left = count; left > 0; left -= 1000) {
    weft::scope([&](weft::Scope& batch) {
      for (long i = std::min(left, 1000L); i > 0; --i) batch.launch([&] { return body(ended); });
    });
  }
  return ended;
}

long fiber_launches(long count) {
  return launch_in_batches(count, [](long& ended) {
    weft::yield();
    ++ended;
  });
}

long task_launches(long count) {
  return launch_in_batches(count, [](long& ended) -> Task<> {
    co_await co::yield();
    ++ended;
  });
}

void add_job(Cases& cases, const Experiment& experiment, const Variant& variant, auto body,
             long size = 1) {
  const auto subject = [=](long count) {
    check(weft::spawn(on_one_worker(), [=] { return body(count); }).await() == count * size);
  };
  cases.push_back({&experiment, &variant, size, [subject] { return Subject{subject}; }});
}

}  // namespace

void add_scheduled(Cases& cases) {
  add_carousels(cases, variants::fiber);
  add_carousels(cases, variants::task);
  add_job(cases, experiments::channel, variants::fiber, fiber_ping_pong);
  add_job(cases, experiments::channel, variants::task, task_ping_pong);
  add_job(cases, experiments::spawn, variants::fiber, fiber_spawns);
  add_job(cases, experiments::spawn, variants::task, task_spawns);
  add_job(cases, experiments::launch, variants::fiber, fiber_launches);
  add_job(cases, experiments::launch, variants::task, task_launches);
  for (const long depth : depths) {
    const auto descents = [depth](long count) -> Task<long> {
      long total = 0;
      for (long i = 0; i < count; ++i) total += co_await task_descend(depth, nullptr);
      co_return total;
    };
    add_job(cases, experiments::calls, variants::task, descents, depth);
  }
}

}  // namespace comparison
