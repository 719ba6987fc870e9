// Limited views, event loops, the main thread, unconfined() and users' own dispatchers.
#include <poll.h>

#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"
#include "support/new_process.hpp"

namespace weft::test {
namespace {

void expect_first_in_first_out(Dispatcher& dispatcher) {
  Log log;
  run(dispatcher, [&] {
    Event event;
    scope([&](Scope& s) {
      s.launch([&] {
        log("a1");
        event.wait();
        log("a2");
      });
      s.launch([&] {
        log("b1");
        event.set();
        log("b2");
        yield();
        log("b3");
      });
      s.launch([&] { log("c"); });
      log("block");
    });
  });
  EXPECT_EQ(log.text(), "block a1 b1 b2 c a2 b3");
}

TEST(SerialDispatchers, AreStrictlyFirstInFirstOut) {
  LimitedDispatcher limited{dispatchers::cpu(), 1};
  EventLoop loop;
  expect_first_in_first_out(limited);
  expect_first_in_first_out(loop);
  expect_first_in_first_out(dispatchers::main_thread());
  sim::run([] { expect_first_in_first_out(dispatchers::cpu()); });
}

TEST(LimitedViews, RunExactlyTheirLimitAtOnce) {
  LimitedDispatcher three{dispatchers::io(), 3};
  std::atomic<int> running{0};
  std::atomic<int> started{0};
  run(three, [&] {
    parallel_for(30, 30, [&](std::size_t) {
      EXPECT_LE(++running, 3);
      ++started;
      EXPECT_TRUE(hold_thread_until([&] { return started >= 3; }));
      std::this_thread::sleep_for(200us);
      --running;
    });
  });
}

TEST(LimitedViews, DoNotCountSuspendedFibers) {
  LimitedDispatcher one{dispatchers::cpu(), 1};
  Latch all_waiting{20};
  run(one, [&] {
    parallel_for(20, 20, [&](std::size_t) {
      all_waiting.count_down();
      all_waiting.wait();
    });
  });
  EXPECT_TRUE(all_waiting.try_wait());
}

TEST(LimitedViews, OfOneOrderEachStretchBeforeTheNext) {
  LimitedDispatcher two{dispatchers::cpu(), 2};
  LimitedDispatcher one{two, 1};
  const std::size_t turns = scaled(400);
  for (const Context& context : {one + Pinned{}, one + Migrating{}}) {
    std::size_t unguarded = 0;
    run(context, [&] {
      parallel_for(16, 16, [&](std::size_t) {
        for (std::size_t i = 0; i < turns; ++i, yield()) ++unguarded;
      });
    });
    EXPECT_EQ(unguarded, 16 * turns);
  }
}

TEST(LimitedViews, WaitForTheirFibersWhenDestroyedAndRejectZero) {
  std::atomic<bool> finished{false};
  {
    LimitedDispatcher one{dispatchers::cpu(), 1};
    global_scope().launch(one, [&] {
      sleep_for(5ms);
      finished = true;
    });
  }
  EXPECT_TRUE(finished);
  EXPECT_THAT(outcome_of([] {
                LimitedDispatcher{dispatchers::cpu(), 0};
              }),
              HasSubstr("at least 1"));
}

bool is_readable(const EventLoop& loop, std::chrono::milliseconds patience = 0ms) {
  pollfd watched{loop.fd(), POLLIN, 0};
  return poll(&watched, 1, static_cast<int>(patience.count())) == 1;
}

TEST(EventLoops, AreReadableWhileWorkIsPendingAndRunOnlyWhatWasQueued) {
  EventLoop loop;
  EXPECT_FALSE(is_readable(loop));
  EXPECT_EQ(loop.run_pending(), 0U);
  const auto job = spawn(loop, [] {
    yield();
    sleep_for(1ms);
  });
  for (int stretch = 0; stretch < 3; ++stretch) {
    EXPECT_TRUE(is_readable(loop, stretch < 2 ? 0s : 20s));
    EXPECT_EQ(loop.run_pending(), 1U);
  }
  EXPECT_TRUE(job.job().is_completed());
  EXPECT_FALSE(is_readable(loop));
}

TEST(EventLoops, ArePumpedByTheirOwnerWhileItWaits) {
  EventLoop loop;
  EXPECT_EQ(spawn(loop, this_thread_id).await(), this_thread_id());
  EXPECT_EQ(run([&] { return with_context(loop, this_thread_id); }), this_thread_id());
}

TEST(EventLoops, CanBeHandedToAnotherThread) {
  EventLoop loop;
  loop.disown();
  auto job = spawn(loop, this_thread_id);
  sleep_for(1ms);
  EXPECT_TRUE(job.job().is_active());
  const std::jthread host{[&] { loop.run_pending(); }};
  EXPECT_EQ(job.await(), host.get_id());
}

TEST(EventLoops, RunTheirFibersToTheEndWhenDestroyed) {
  Job job;
  {
    EventLoop loop;
    job = global_scope().launch(loop, [] { sleep_for(2ms); });
  }
  EXPECT_TRUE(job.is_completed() && !job.is_cancelled());
}

TEST(MainThread, IsServedWhileItWaitsInRun) {
  EXPECT_EQ(run([] { return with_context(dispatchers::main_thread(), this_thread_id); }),
            this_thread_id());
}

TEST(MainThread, FailsItsJobsWhenNothingWillServeThem) {
  const auto visit = [] { with_context(dispatchers::main_thread(), [] {}); };
  const auto unserved = HasSubstr("served only while");
  EXPECT_THAT(outcome_of(visit), unserved);
  std::thread{[&] { EXPECT_THAT(outcome_of([&] { run(visit); }), unserved); }}.join();

  Event later;
  auto straggler = run([&] {
    auto job = global_scope().async(dispatchers::main_thread(), [&] { later.wait(); });
    visit();
    return job;
  });
  later.set();
  EXPECT_THAT(outcome_of([&] { straggler.await(); }), unserved);
}

TEST(Unconfined, StartsInTheCallerAndContinuesInTheWaker) {
  Event event;
  std::vector<std::thread::id> threads;
  const auto job = spawn(dispatchers::unconfined(), [&] {
    threads.push_back(this_thread_id());
    event.wait();
    threads.push_back(this_thread_id());
  });
  const auto waker = run([&] {
    event.set();
    EXPECT_TRUE(job.job().is_completed());
    return this_thread_id();
  });
  EXPECT_TRUE(threads == (std::vector{this_thread_id(), waker}));
}

TEST(Unconfined, QueuesNestedStartsAndDrainsThemInOrder) {
  Log log;
  OwnedScope owned{dispatchers::unconfined()};
  owned.launch([&] {
    owned.launch([&] {
      owned.launch([&] { log("c"); });
      log("a");
    });
    owned.launch([&] { log("b"); });
    log("outer");
  });
  EXPECT_EQ(log.text(), "outer a b c");
}

TEST(Unconfined, KeepsTheWakersStackFlatAlongAChainOfWakes) {
  std::vector<Event> links(scaled_fibers(3000));
  run(StackSize{64 << 10}, [&] {
    scope([&](Scope& s) {
      for (std::size_t i = 1; i < links.size(); ++i) {
        s.launch(dispatchers::unconfined(), [&, i] {
          links[i - 1].wait();
          links[i].set();
        });
      }
      links.front().set();
      EXPECT_TRUE(links.back().is_set());
    });
  });
}

/// Keeps its work for the test to run, or treats it as `mode` says.
struct ManualDispatcher final : Dispatcher {
  enum class Mode { keep, drop, refuse };

  void dispatch(Runnable work) override {
    if (mode == Mode::refuse) fail_with("queue is full");
    if (mode == Mode::keep) kept.emplace(std::move(work));
  }

  void run_kept() { (*std::exchange(kept, std::nullopt))(); }

  Mode mode = Mode::keep;
  std::optional<Runnable> kept;
};

TEST(CustomDispatchers, ChooseTheThreadOfEachStretch) {
  ManualDispatcher manual;
  auto job = spawn(manual, [] {
    yield();
    return this_thread_id();
  });
  std::thread{[&] { manual.run_kept(); }}.join();
  Runnable last = std::move(*manual.kept);
  last();
  EXPECT_EQ(job.await(), this_thread_id());
  EXPECT_THAT(outcome_of([&] { last(); }), HasSubstr("already run"));
}

TEST(CustomDispatchers, ThatDropOrRefuseWorkFailItsJobWhichUnwindsOnIo) {
  using Mode = ManualDispatcher::Mode;
  for (const Mode mode : {Mode::keep, Mode::drop, Mode::refuse}) {
    for (const bool started : {false, true}) {
      ManualDispatcher manual;
      manual.mode = started ? Mode::keep : mode;
      Event event;
      std::array<char, 16> thread_name{};
      const auto note_thread = [&] {
        pthread_getname_np(pthread_self(), thread_name.data(), thread_name.size());
      };
      auto job = spawn(manual, [&, capture = on_exit(note_thread)] {
        event.wait();
        await_cancellation();
      });
      if (started) {
        manual.run_kept();
        manual.mode = mode;
        event.set();
      }
      manual.kept.reset();
      EXPECT_THAT(outcome_of([&] { job.await(); }),
                  HasSubstr(mode == Mode::refuse ? "queue is full" : "dropped"));
      EXPECT_THAT(thread_name.data(), HasSubstr("weft-io"));
    }
  }
}

TEST(CustomDispatchers, ThatRefuseUnderALimitedViewHangNoneOfTheTree) {
  ManualDispatcher manual;
  LimitedDispatcher limited{manual, 1};
  std::atomic<std::size_t> failures{0};
  const std::size_t count = scaled_fibers(5000);
  run(OnError{[&](const auto&) { ++failures; }} + StackSize{64 << 10}, [&] {
    supervisor_scope([&](Scope& s) {
      for (std::size_t i = 0; i < count; ++i) s.launch(limited, [] {});
      manual.mode = ManualDispatcher::Mode::refuse;
      manual.kept.reset();
    });
  });
  EXPECT_EQ(failures, count);
}

TEST(ExecutorDispatchers, RunFibersOnAnythingThatTakesACallable) {
  std::deque<std::function<void()>> queue;
  ExecutorDispatcher executor{[&](auto work) { queue.emplace_back(work); }};
  auto job = spawn(executor, [] { return spawn([] { return 6; }).await(); });
  for (; !queue.empty(); queue.pop_front()) queue.front()();
  EXPECT_EQ(job.await(), 6);
}

void destroy_from_inside(Dispatcher* dispatcher) {
  run(*dispatcher, [dispatcher] { delete dispatcher; });
}

TEST(Misuse, DestroyingADispatcherUnderItsFibersAborts) {
  EXPECT_DEATH(destroy_from_inside(new ThreadPool{{}}), "ThreadPool was destroyed by one of its");
  EXPECT_DEATH(destroy_from_inside(new EventLoop), "EventLoop was destroyed by one of its");
  EXPECT_DEATH(destroy_from_inside(new LimitedDispatcher{dispatchers::cpu(), 1}),
               "LimitedDispatcher was destroyed by one of its");
  const auto destroy_custom = [] {
    ManualDispatcher manual;
    global_scope().launch(manual, await_cancellation);
    manual.run_kept();
  };
  EXPECT_DEATH(destroy_custom(), "destroyed with 1 unfinished");
}

TEST(Shutdown, MayBeCalledBySeveralThreadsAtOnce) {
  in_new_process([] {
    std::array<std::jthread, 4> callers;
    for (std::jthread& caller : callers) {
      caller = std::jthread{[] {
        for (std::size_t round = 0; round < scaled(200); ++round) {
          try_with_timeout(1h, check_cancelled);  // its timer starts the background thread
          EXPECT_TRUE(shutdown(1min));
        }
      }};
    }
  });
}

}  // namespace
}  // namespace weft::test
