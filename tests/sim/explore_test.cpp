#include <gmock/gmock.h>

#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

void require(bool condition, const char* what) {
  if (!condition) fail_with(what);
}

void side_by_side(const std::function<void()>& first, const std::function<void()>& second,
                  const Context& context = {}) {
  scope([&](Scope& both) {
    both.launch(context, first);
    both.launch(context, second);
  });
}

struct Finding {
  std::string outcome;
  std::uint64_t seed = 0;
  std::string printed;
};

Finding explored(std::size_t schedules, const std::function<void()>& body) {
  Finding finding;
  testing::internal::CaptureStderr();
  finding.outcome = outcome_of([&] {
    sim::explore(schedules, [&] {
      finding.seed = sim::current_seed().value();
      body();
    });
  });
  finding.printed = testing::internal::GetCapturedStderr();
  return finding;
}

/// First in, first out, `body` passes. Some schedule has to fail it, and again when it is replayed.
void expect_found(const std::function<void()>& body, const std::string& failure,
                  std::size_t schedules = 200) {
  EXPECT_EQ(outcome_of([&] { sim::run(body); }), "returned");
  const Finding finding = explored(schedules, body);
  EXPECT_THAT(finding.outcome, HasSubstr(failure));
  EXPECT_THAT(finding.printed, HasSubstr("WEFT_SIM_SEED=" + std::to_string(finding.seed) + " "));
  EXPECT_EQ(outcome_of([&] { sim::replay(finding.seed, body); }), finding.outcome);
}

TEST(Explore, FindsACounterUpdatedAcrossAYield) {
  expect_found(
      [] {
        int counter = 0;
        const auto increment = [&] {
          const int seen = counter;
          yield();
          counter = seen + 1;
        };
        side_by_side(increment, [&] {
          yield();
          increment();
        });
        require(counter == 2, "lost update");
      },
      "lost update");
}

TEST(Explore, SwitchesBetweenTasksToo) {
  expect_found(
      [] {
        Channel<int> channel{1};
        bool written = false;
        scope([&](Scope& both) {
          both.launch([&]() -> Task<> {
            co_await co::send(channel, 1);
            written = true;
          });
          both.launch([&]() -> Task<> {
            co_await co::receive(channel);
            require(written, "too early");
          });
        });
      },
      "too early");
}

TEST(Explore, FindsALockOrderInversion) {
  // The fibers of a deadlock on locks are abandoned, so their locks must stay too.
  static auto& kept = *new std::vector<std::unique_ptr<Mutex>>;
  expect_found(
      [] {
        Mutex& a = *kept.emplace_back(new Mutex);
        Mutex& b = *kept.emplace_back(new Mutex);
        const auto lock_both = [](Mutex& outer, Mutex& inner) {
          const std::lock_guard first{outer};
          const std::lock_guard second{inner};
        };
        side_by_side([&] { lock_both(a, b); }, [&] { lock_both(b, a); }, Name{"transfer"});
      },
      "fiber \"transfer\" waits for: Mutex (2 times)");
}

/// The writer signals before it has written.
template <class Primitive, class Signal, class Wait>
void expect_early_signal_found(Signal signal, Wait wait, auto... arguments) {
  expect_found(
      [=] {
        Primitive primitive(arguments...);
        bool written = false;
        side_by_side([&] { signal(primitive), written = true; },
                     [&] { wait(primitive), require(written, "too early"); });
      },
      "too early");
}

TEST(Explore, SwitchesAfterEachKindOfSignal) {
  const auto wait = [](auto& primitive) { primitive.wait(); };
  const auto receive = [](Channel<int>& channel) { channel.receive(); };
  expect_early_signal_found<Event>([](Event& event) { event.set(); }, wait);
  expect_early_signal_found<Latch>([](Latch& latch) { latch.count_down(); }, wait, 1);
  expect_early_signal_found<Semaphore>([](Semaphore& permits) { permits.release(); },
                                       [](Semaphore& permits) { permits.acquire(); }, 0);
  expect_early_signal_found<Channel<int>>([](auto& channel) { channel.send(1); }, receive, 1U);
  expect_early_signal_found<Channel<int>>([](auto& channel) { channel.try_send(1); }, receive, 1U);
  expect_early_signal_found<Channel<int>>([](auto& channel) { channel.close(); }, receive, 1U);
}

TEST(Explore, SwitchesAtAMutexThatThisThreadHasUsedALot) {
  Mutex mutex;
  for (int i = 0; i < 200'000; ++i) const std::lock_guard warming{mutex};
  expect_found(
      [&] {
        int balance = 0;
        const auto deposit = [&] {
          const int before = (std::lock_guard{mutex}, balance);
          std::lock_guard{mutex}, balance = before + 1;
        };
        side_by_side(deposit, deposit);
        require(balance == 2, "lost");
      },
      "lost");
}

TEST(Explore, SwitchesAfterAnUnlockASpawnAndACancel) {
  const auto expect_late_write_found = [](auto scene) {
    expect_found(
        [=] {
          bool written = false;
          scene([&] { written = true; }, [&] { require(written, "too early"); });
        },
        "too early");
  };
  expect_late_write_found([](auto write, auto check) {
    Mutex mutex;
    mutex.lock();
    auto reader = spawn([&] { std::lock_guard{mutex}, check(); });
    sleep_for(1s);
    mutex.unlock(), write();
    reader.await();
  });
  expect_late_write_found([](auto write, auto check) {
    auto reader = spawn(check);
    write();
    reader.await();
  });
  expect_late_write_found([](auto write, auto check) {
    auto reader = spawn([&] { outcome_of(await_cancellation), check(); });
    sleep_for(1s);
    reader.cancel(), write();
    const std::string outcome = outcome_of([&] { reader.await(); });
    require(outcome == "JobCancelledError", outcome.c_str());
  });
}

TEST(Explore, SwitchesAtAWaitThatDoesNotHaveToWait) {
  expect_found(
      [] {
        Event open;
        open.set();
        int inside = 0;
        const auto visit = [&] {
          require(++inside == 1, "two inside");
          with_timeout(1h, [&] { shield([&] { open.wait(); }); });
          --inside;
        };
        side_by_side(visit, visit, dispatchers::io());
      },
      "two inside");
}

TEST(Explore, FindsARaceThatNeedsOneFiberHeldBackForLong) {
  expect_found(
      [] {
        bool started = false;
        side_by_side([&] { started = true; },
                     [&] {
                       for (int i = 0; i < 50; ++i) yield();
                       require(started, "overtaken");
                     });
      },
      "overtaken", 2000);
}

std::string interleaving() {
  std::string order;
  Channel<char> left{4};
  Channel<char> right{4};
  const auto send_twice = [](Channel<char>& channel, char letter) {
    for (int i = 0; i < 2; ++i) channel.send(letter);
  };
  auto a = spawn([&] { send_twice(left, 'a'); });
  auto b = spawn([&] { send_twice(right, 'b'); });
  const auto note = [&](std::optional<char> letter) { order += *letter; };
  for (int i = 0; i < 4; ++i) select_fairly(on_receive(left, note), on_receive(right, note));
  return order;
}

TEST(Explore, ReachesEveryInterleavingAndRepeatsEachExactly) {
  std::vector<std::string> orders;
  sim::explore(
      200, [&] { orders.push_back(interleaving()); }, 1000);
  ASSERT_EQ(orders.size(), 200U);
  EXPECT_EQ(std::set(orders.begin(), orders.end()).size(), 6U);
  for (std::size_t i = 0; i < orders.size(); ++i) {
    ASSERT_EQ(sim::replay(1000 + i, interleaving), orders[i]);
  }
}

TEST(Explore, PassesCorrectCodeThatUsesEveryPrimitive) {
  const auto body = [] {
    constexpr int members = 3;
    Mutex mutex;
    SharedMutex shared;
    ConditionVariable changed;
    Semaphore permit{1};
    Barrier barrier{members};
    Once once;
    Channel<int> results;
    int turn = 0;
    int guarded = 0;
    int calls = 0;
    int sum = 0;
    const auto add_slowly = [](int& number) {
      const int seen = number;
      yield();
      number = seen + 1;
    };
    scope([&](Scope& all) {
      for (int id = 0; id < members; ++id) {
        all.launch([&, id] {
          once.call([&] { add_slowly(calls); });
          permit.acquire(), add_slowly(guarded), permit.release();
          barrier.arrive_and_wait();
          std::lock_guard{shared}, add_slowly(guarded);
          std::unique_lock lock{mutex};
          changed.wait(lock, [&] { return turn == id; });
          add_slowly(turn);
          lock.unlock();
          changed.notify_all();
          results.send(id + 1);
        });
      }
      require(!try_with_timeout(1ms, [] { sleep_for(1s); }), "no timeout");
      for (int i = 0; i < members; ++i) sum += *results.receive();
    });
    require(calls == 1 && guarded == 2 * members && turn == members && sum == 6, "wrong result");
  };
  EXPECT_NO_THROW(sim::explore(scaled(2000), body, seed()));
}

TEST(Explore, KeepsWhatDispatchersPromise) {
  ThreadPool one_thread{{.core_threads = 1}};
  LimitedDispatcher one_at_a_time{dispatchers::cpu(), 1};
  for (Dispatcher* serial : std::initializer_list<Dispatcher*>{&dispatchers::main_thread(),
                                                               &one_thread, &one_at_a_time}) {
    const auto body = [&] {
      std::string order;
      Mutex mutex;
      scope([&](Scope& all) {
        for (const char letter : {'a', 'b', 'c'}) {
          all.launch(*serial, [&, letter] {
            order += letter;
            std::lock_guard{mutex}, order += letter;
          });
        }
      });
      require(order == "aabbcc", order.c_str());
    };
    EXPECT_NO_THROW(sim::explore(scaled(200), body, seed()));
  }
}

TEST(Explore, StarvesNoFiberThatAnotherPollsFor) {
  int finished = 0;
  sim::explore(100, [&] {
    auto polling = spawn([] {
      while (!is_cancelled()) {
      }
    });
    yield();
    polling.cancel();
    polling.job().join();
    ++finished;
  });
  EXPECT_EQ(finished, 100);
}

TEST(Explore, TakesItsOneSeedFromTheEnvironment) {
  std::vector<std::uint64_t> seeds;
  const auto run = [&] { sim::explore(5, [&] { seeds.push_back(*sim::current_seed()); }); };
  setenv("WEFT_SIM_SEED", "18446744073709551615", 1);
  run();
  EXPECT_THAT(seeds, testing::ElementsAre(UINT64_MAX));
  setenv("WEFT_SIM_SEED", "seven", 1);
  EXPECT_THAT(outcome_of(run), HasSubstr("WEFT_SIM_SEED is \"seven\""));
  unsetenv("WEFT_SIM_SEED");
  EXPECT_FALSE(sim::current_seed());
  EXPECT_FALSE(sim::run(sim::current_seed));
}

TEST(Explore, NamesTheSeedWhenTheProgramAborts) {
  const auto body = [] {
    if (sim::current_seed() == 3) std::abort();
  };
  EXPECT_DEATH(sim::explore(5, body), "failed with seed 3\\.");
}

TEST(Explore, RunsABodyThatIsATask) {
  int runs = 0;
  sim::explore(3, [&]() -> Task<> {
    co_await co::sleep_for(1s);
    ++runs;
  });
  EXPECT_EQ(runs, 3);
}

TEST(Explore, RejectsMisuse) {
  EXPECT_THROW(sim::explore(0, [] {}), std::invalid_argument);
  EXPECT_THROW(run([] { sim::explore(1, [] {}); }), std::logic_error);
}

}  // namespace
}  // namespace weft::test
