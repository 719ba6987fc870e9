#include <array>
#include <vector>
#include <weft/sync/event.hpp>
#include <weft/sync/select.hpp>
#include <weft/sync/semaphore.hpp>

#include "support/fibers.hpp"

namespace weft::test {
namespace {

/// A handler for any clause.
auto gives(int result) {
  return [result](auto&&...) { return result; };
}

int element_or_end(std::optional<int> element) { return element.value_or(-1); }

SIM_TEST(Select, TakesTheFirstListedOfThoseReadyAndNoOther) {
  Channel<int> empty{1};
  Channel<int> first{1};
  Channel<int> second{1};
  first.send(1);
  second.send(2);
  const auto next = [&] {
    return select(otherwise(gives(0)), on_receive(first, element_or_end),
                  on_receive(second, element_or_end), on_send(empty, 9, gives(3)));
  };
  for (const int expected : {1, 2, 3, 0}) EXPECT_EQ(next(), expected);
  second.close();
  EXPECT_EQ(next(), -1);
  first.close(std::make_exception_ptr(std::runtime_error{"cause"}));
  EXPECT_EQ(outcome_of(next), "cause");
  EXPECT_THROW(select(on_send(first, 1, gives(0)), otherwise(gives(1))), ChannelClosedError);
}

SIM_TEST(Select, WithdrawsTheLosersBeforeTheHandlerRuns) {
  Channel<int> winner;
  auto loser = std::make_unique<Channel<int>>();
  const auto peer = spawn([&] {
    sleep_for(1s);
    winner.send(1);
    EXPECT_FALSE(loser->try_send(2)) << "a second clause took effect";
  });
  const auto destroy_loser = [&](auto) {
    peer.job().join();
    loser.reset();
    return 1;
  };
  EXPECT_EQ(select(on_receive(*loser, gives(0)), on_timeout(2s, gives(0)),
                   on_receive(winner, destroy_loser)),
            1);
  EXPECT_EQ(time_of([] { sleep_for(1h); }), 1h);
}

SIM_TEST(Select, MeetsAnotherSelectButNeverItself) {
  Channel<int> channel;
  const auto swap = [&](int offer) {
    return select(on_send(channel, offer, gives(0)), on_receive(channel, element_or_end),
                  on_timeout(1h, gives(-2)));
  };
  EXPECT_EQ(swap(1), -2);
  auto peer = spawn([&] { return swap(1); });
  sleep_for(1s);
  EXPECT_EQ(swap(2), 0);
  EXPECT_EQ(peer.await(), 2);

  peer = spawn([&] { return swap(3); });
  sleep_for(1s);
  EXPECT_EQ(select(on_receive(channel, element_or_end), otherwise(gives(0))), 3);
}

SIM_TEST(Select, MovesOnlyTheValueThatItSends) {
  std::array<Channel<std::unique_ptr<int>>, 2> channels;
  auto box = std::make_unique<int>(7);
  const auto offer = [&] {
    return select(on_send(channels[0], std::move(box), gives(0)), on_timeout(1s, gives(1)));
  };
  EXPECT_EQ(offer(), 1);
  ASSERT_NE(box, nullptr);

  auto receiver = spawn([&] {
    return select(on_receive(channels[1], [](auto received) { return *received.value(); }));
  });
  std::vector<decltype(on_send(channels[0], std::ref(box), gives(0)))> offers;
  for (const int i : {0, 1}) offers.push_back(on_send(channels[i], std::ref(box), gives(i)));
  EXPECT_EQ(select(offers), 1);
  EXPECT_EQ(receiver.await(), 7);
  EXPECT_EQ(box, nullptr);

  Channel<std::string> words{1};
  std::string word = "copied";
  select(on_send(words, word, [] {}));
  EXPECT_EQ(words.receive(), word);
}

SIM_TEST(Select, JoinsAndAwaits) {
  const auto after = [](Duration delay, int value) {
    return spawn([=] {
      sleep_for(delay);
      return value != 0 ? value : (fail_with("failed"), 0);
    });
  };
  const auto same = [](int value) { return value; };
  auto slow = after(2s, 2);
  auto fast = after(1s, 1);
  EXPECT_EQ(select(on_await(slow, same), on_await(fast, same)), 1);
  EXPECT_THROW(select(on_await(fast, same)), std::logic_error);
  EXPECT_EQ(select(on_join(slow.job(), gives(3)), on_timeout(1h, gives(0))), 3);
  EXPECT_EQ(slow.await(), 2);
  EXPECT_EQ(select(on_join(Job{}, gives(4))), 4);

  auto failing = after(1s, 0);
  EXPECT_EQ(outcome_of([&] { select(on_await(failing, same)); }), "failed");
  auto cancelled = spawn([] { await_cancellation(); });
  cancelled.cancel();
  EXPECT_THROW(select(on_await(cancelled, [] {})), JobCancelledError);
}

SIM_TEST(Select, TimesOutAtTheEarliestTime) {
  const TimePoint start = now();
  EXPECT_EQ(select(on_timeout(Duration::max(), gives(0)), on_timeout(3s, gives(3)),
                   on_deadline(start + 2s, gives(2))),
            2);
  EXPECT_EQ(select(on_timeout(1s, gives(1)), on_timeout(-1s, gives(0))), 0);
  EXPECT_EQ(now() - start, 2s);
  auto reused = on_timeout(1s, [] {});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(time_of([&] { select(reused); }), 1s);
}

SIM_TEST(Select, ReportsCancellationByThrowingOrThroughItsClause) {
  Channel<int> ready{1};
  ready.send(1);
  when_cancelled([&] {
    EXPECT_EQ(outcome_of([&] { select(on_receive(ready, gives(0)), otherwise(gives(1))); }),
              "Cancelled");
    EXPECT_EQ(select(on_receive(ready, gives(0)), on_cancel(gives(1))), 1);
    EXPECT_EQ(shield([] { return select(on_cancel(gives(1)), on_timeout(1s, gives(2))); }), 2);
  });
  EXPECT_EQ(select(on_cancel(gives(0)), on_receive(ready, element_or_end)), 1);

  int handled = 0;
  const auto count = [&] { return ++handled; };
  EXPECT_FALSE(try_with_timeout(1s, [&] { select(on_cancel(count)); }));
  EXPECT_FALSE(
      try_with_timeout(1s, [&] { select(on_receive(ready, gives(0)), on_cancel(count)); }));
  EXPECT_EQ(handled, 2);
}

SIM_TEST(Select, WaitsForEventsLatchesAndPermits) {
  Event event;
  Latch latch{1};
  Semaphore semaphore{0};
  const auto peer = spawn([&] {
    semaphore.release(2);
    sleep_for(1s);
    latch.count_down();
    sleep_for(1s);
    event.set();
  });
  const auto next = [&] {
    return select(on_set(event, gives(0)), on_zero(latch, gives(1)),
                  on_acquire(semaphore, gives(2)));
  };
  for (const int expected : {2, 2, 1}) EXPECT_EQ(next(), expected);
  semaphore.release();
  peer.job().join();
  EXPECT_EQ(next(), 0);
  EXPECT_EQ(semaphore.available(), 1);
}

SIM_TEST(Select, TakesRangesOfAnySizeBesideOtherClauses) {
  for (const int size : {0, 1, 8, 500}) {
    std::vector<Channel<int>> channels(size);
    std::vector<decltype(on_receive(channels[0], gives(0)))> clauses;
    clauses.reserve(size);
    for (int i = 0; i < size; ++i) clauses.push_back(on_receive(channels[i], gives(i)));
    const auto sender = spawn([&] {
      for (int i = size; i-- > 0;) channels[i].send(0);
    });
    for (int i = size; i-- > 0;) {
      EXPECT_EQ(select(on_timeout(1h, gives(-1)), clauses, on_cancel(gives(-2))), i);
    }
    EXPECT_EQ(select(clauses, on_timeout(1s, gives(-1))), -1);
    EXPECT_FALSE(try_with_timeout(1s, [&] { select(clauses); }));
  }
}

TEST(Select, ReturnsWhatTheHandlersHaveInCommon) {
  int number = 0;
  EXPECT_EQ(&select(otherwise([&]() -> int& { return number; })), &number);
  EXPECT_EQ(select(on_timeout(0s, [] { return "text"; }), otherwise([] { return std::string{}; })),
            "text");
}

SIM_TEST(Select, FairlyGivesEachReadyClauseAnEqualShare) {
  Channel<int> ready;
  Channel<int> idle;
  ready.close();
  std::array several{on_receive(idle, gives(3)), on_receive(ready, gives(2))};
  std::array<int, 4> chosen{};
  for (int i = 0; i < 3000; ++i) {
    ++chosen.at(select_fairly(on_receive(ready, gives(0)), otherwise(gives(3)),
                              on_receive(ready, gives(1)), several));
  }
  for (const int clause : {0, 1, 2}) EXPECT_NEAR(chosen[clause], 1000, 200);  // 7.7 deviations
  EXPECT_EQ(chosen[3], 0);
}

}  // namespace
}  // namespace weft::test
