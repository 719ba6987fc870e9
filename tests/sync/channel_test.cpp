#include <array>
#include <numeric>
#include <thread>
#include <vector>
#include <weft/sync/select.hpp>

#include "support/fibers.hpp"

namespace weft::test {
namespace {

using Box = std::unique_ptr<int>;

static_assert(std::input_iterator<Channel<Box>::Iterator>);

template <class T>
std::vector<T> drain(Channel<T>& channel) {
  return {channel.begin(), channel.end()};
}

SIM_TEST(Channels, HoldAsManyAsTheirCapacityAndKeepTheOrder) {
  for (const std::size_t capacity : {0, 1, 3, 16, 129, 1000}) {
    Channel<int> channel{capacity};
    std::vector<int> numbers(3000);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::size_t sent = 0;
    const auto sender = spawn([&] {
      for (; sent < numbers.size(); ++sent) channel.send(numbers[sent]);
      channel.close();
    });
    sleep_for(1s);
    EXPECT_EQ(sent, capacity);
    EXPECT_EQ(channel.size(), capacity);
    EXPECT_EQ(channel.capacity(), capacity);
    EXPECT_EQ(drain(channel), numbers);
  }
}

TEST(Channels, NeverMakeASenderWaitWhenUnlimited) {
  constexpr int burst = 300'000;  // more than it keeps room for
  Channel<int> channel{unlimited};
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < burst; ++i) channel.send(i);
    int next = 0;
    while (channel.try_receive() == next) ++next;
    EXPECT_EQ(next, burst);
  }
}

TEST(Channels, RefuseANegativeCapacityAndReserveNothingForAHugeOne) {
  EXPECT_THAT(outcome_of([] { Channel<int>{static_cast<std::size_t>(-5)}; }), HasSubstr("is -5"));
  Channel<int> huge{std::size_t{1} << 60};
  huge.send(1);
  EXPECT_EQ(huge.receive(), 1);
}

SIM_TEST(Channels, ServeWaitersInOrderOfArrival) {
  for (const std::size_t capacity : {0, 1}) {
    Channel<int> channel{capacity};
    Log log;
    scope([&](Scope& s) {
      for (const std::string name : {"a", "b", "c"}) {
        s.launch([&, name] { log(name + std::to_string(channel.receive().value_or(0))); });
      }
      sleep_for(1s);
      for (const int i : {1, 2, 3}) channel.send(i);
      EXPECT_EQ(channel.try_receive(), std::nullopt) << "a newcomer took a waiter's element";
      for (const int i : {4, 5, 6}) s.launch([&, i] { channel.send(i); });
      sleep_for(1s);
      EXPECT_EQ(channel.receive(), 4);
      EXPECT_FALSE(channel.try_send(7)) << "a newcomer took a waiter's place";
      channel.close();
      EXPECT_THAT(drain(channel), testing::ElementsAre(5, 6));
    });
    EXPECT_EQ(log.text(), "a1 b2 c3");
  }
}

SIM_TEST(Channels, LetTheTryFormsMeetAWaitingPeerEvenWhenCancelled) {
  Channel<int> channel;
  EXPECT_FALSE(channel.try_send(1));
  EXPECT_EQ(channel.try_receive(), std::nullopt);
  auto peer = spawn([&] { channel.send(channel.receive().value_or(0) + 1); });
  sleep_for(1s);
  when_cancelled([&] { EXPECT_TRUE(channel.try_send(1)); });
  sleep_for(1s);
  when_cancelled([&] { EXPECT_EQ(channel.try_receive(), 2); });
  peer.await();
}

SIM_TEST(Channels, LeaveTheValueWithASenderThatFails) {
  Channel<Box> channel;
  Box box = std::make_unique<int>(7);
  const auto send = [&] { channel.send(std::move(box)); };
  const auto try_send = [&] { EXPECT_FALSE(channel.try_send(std::move(box))); };
  try_send();
  EXPECT_FALSE(try_with_timeout(1s, send));
  when_cancelled([&] { EXPECT_EQ(outcome_of(send), "Cancelled"); });
  channel.close();
  EXPECT_THROW(send(), ChannelClosedError);
  EXPECT_THROW(try_send(), ChannelClosedError);
  EXPECT_THAT(box, testing::Pointee(7));
}

SIM_TEST(Channels, CheckForCancellationOnEntryButKeepWhatHasCommitted) {
  Channel<int> buffered{2};
  buffered.send(1);
  when_cancelled([&] {
    EXPECT_EQ(outcome_of([&] { buffered.send(2); }), "Cancelled");
    EXPECT_EQ(outcome_of([&] { buffered.receive(); }), "Cancelled");
  });
  EXPECT_EQ(buffered.size(), 1);

  Channel<int> channel;
  std::optional<int> received;
  auto receiver = spawn([&] { received = channel.receive(); });
  sleep_for(1s);
  channel.send(3);
  receiver.cancel();
  receiver.job().join();
  EXPECT_EQ(received, 3);
}

SIM_TEST(Channels, PassOverAWaiterThatIsCancelledButHasNotWoken) {
  Channel<int> channel;
  auto cancelled = spawn([&] { return channel.receive(); });
  auto next = spawn([&] { return channel.receive(); });
  sleep_for(1s);
  cancelled.cancel();
  channel.send(1);
  EXPECT_EQ(next.await(), 1);
  EXPECT_THROW(cancelled.await(), JobCancelledError);
}

SIM_TEST(Channels, GiveTheCauseOfTheFirstCloseOnceDrained) {
  Channel<std::string> channel{1};
  channel.send("buffered");
  auto sender = spawn([&] { channel.send("waiting"); });
  sleep_for(1s);
  EXPECT_FALSE(channel.is_closed());
  EXPECT_TRUE(channel.close(std::make_exception_ptr(std::runtime_error{"disk full"})));
  EXPECT_FALSE(channel.close());
  EXPECT_TRUE(channel.is_closed());
  Log log;
  const auto read_all = [&] {
    for (const std::string& word : channel) log(word);
  };
  EXPECT_EQ(outcome_of(read_all), "disk full");
  EXPECT_EQ(log.text(), "buffered waiting");
  EXPECT_EQ(outcome_of([&] { channel.try_receive(); }), "disk full");
  sender.await();
}

SIM_TEST(Channels, MayBeDestroyedAsSoonAsTheyAreClosed) {
  auto channel = std::make_unique<Channel<int>>();
  auto receiver = spawn([&] { return outcome_of([&] { channel->receive(); }); });
  sleep_for(1s);
  channel->close(std::make_exception_ptr(std::runtime_error{"gone"}));
  channel.reset();
  EXPECT_EQ(receiver.await(), "gone");
}

TEST(Channels, DestroyEachElementOnceAndNoLaterThanItsTurnOfTheLoop) {
  const auto token = std::make_shared<int>();
  {
    Channel<std::shared_ptr<int>> channel{unlimited};
    for (int i = 0; i < 500; ++i) channel.send(token);
    auto position = channel.begin();
    for (int i = 0; i < 200; ++i) ++position;
    EXPECT_EQ(token.use_count(), 301);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST(Channels, CarryElementsOfAnySizeAndAlignment) {
  struct alignas(128) Aligned {
    Aligned() = default;
    Aligned(Aligned&&) noexcept { EXPECT_EQ(reinterpret_cast<std::uintptr_t>(this) % 128, 0); }
  };
  Channel<Aligned> aligned{20};
  for (int i = 0; i < 20; ++i) aligned.send({});

  const auto round_trips = []<std::size_t Size>(std::array<char, Size> element) {
    Channel<std::array<char, Size>> channel{3};
    for (char fill = 0; fill < 100; ++fill) {
      element.fill(fill);
      channel.send(element);
      EXPECT_TRUE(channel.receive() == element) << Size;
    }
  };
  round_trips(std::array<char, 3>{});
  round_trips(std::array<char, 9>{});
  round_trips(std::array<char, 5000>{});
}

/// Throws from its first `failures` moves.
struct Fragile {
  Fragile(int number, int failing_moves) : value{number}, failures{failing_moves} {}
  // NOLINTNEXTLINE(performance-noexcept-move-constructor,bugprone-exception-escape)
  Fragile(Fragile&& other) : value{other.value} {
    if (other.failures-- > 0) fail_with("cannot move");
  }
  int value;
  int failures = 0;
};

SIM_TEST(Channels, LoseNothingWhenAMoveThrows) {
  const auto value_from = [](Channel<Fragile>& channel) { return channel.receive().value().value; };
  Channel<Fragile> rendezvous;
  auto receiver = spawn([&] { return value_from(rendezvous); });
  sleep_for(1s);
  EXPECT_EQ(outcome_of([&] { rendezvous.send({1, 1}); }), "cannot move");
  rendezvous.send({2, 0});
  EXPECT_EQ(receiver.await(), 2);

  auto sender = spawn([&] { rendezvous.send({3, 1}); });
  sleep_for(1s);
  EXPECT_EQ(outcome_of([&] { rendezvous.receive(); }), "cannot move");
  EXPECT_EQ(value_from(rendezvous), 3);

  Channel<Fragile> buffered{1};
  buffered.send({4, 0});
  auto failing = spawn([&] { buffered.send({5, 2}); });
  sleep_for(1s);
  EXPECT_EQ(value_from(buffered), 4);
  EXPECT_EQ(outcome_of([&] { failing.await(); }), "cannot move");
  EXPECT_EQ(buffered.size(), 0);
}

// Enough rounds for the lock to favour this fiber's thread, and to cross the buffer's chunks.
TEST(Channels, StayOpenToOtherThreadsWhenAMoveThrowsInAHotLoop) {
  run([] {
    Channel<Fragile> channel{8};
    for (int round = 0; round < 1000; ++round) {
      channel.send({round, 0});
      ASSERT_EQ(outcome_of([&] { channel.send({-1, 1}); }), "cannot move");
      ASSERT_EQ(channel.receive().value().value, round);
    }
    std::thread{[&] { channel.send({7, 0}); }}.join();
    EXPECT_EQ(channel.receive().value().value, 7);
    EXPECT_EQ(channel.size(), 0);
  });
}

}  // namespace
}  // namespace weft::test
