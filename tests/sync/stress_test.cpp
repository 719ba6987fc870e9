// Pinned fibers, Migrating fibers and plain threads on the same primitives, with timeouts and
// cancellations racing every wake-up.
#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <random>
#include <shared_mutex>
#include <vector>
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

constexpr int actors = 6;

class Actor {
 public:
  Actor(int number, std::uint64_t round)
      : index{number}, random_{seed() + round * actors + number} {}

  int below(int bound) { return static_cast<int>(random_() % bound); }
  Duration moment() { return Duration{1 + below(20'000)}; }

  /// Runs `wait` plainly, under a short timeout, or in a job that is cancelled at some point.
  void disturb(const std::function<void()>& wait) {
    switch (below(8)) {
      case 0:
        try_with_timeout(moment(), wait);
        return expect_whole_sleep();
      case 1: {
        auto job = spawn(below(2) == 0 ? Context{Migrating{}} : Context{Pinned{}}, wait);
        if (below(2) == 0) sleep_for(moment());
        job.cancel();
        return;
      }
      default:
        wait();
    }
  }

  const int index;

 private:
  /// A wake-up that lost its race must not end the next wait.
  void expect_whole_sleep() {
    const Duration nap = moment();
    EXPECT_GE(time_of([&] { sleep_for(nap); }), nap);
  }

  std::mt19937_64 random_;
};

/// Runs `body` on two of each kind of caller, so that even and odd indices have one of each.
void on_each_kind(const std::function<void(Actor&)>& body, std::uint64_t round = 0) {
  const auto act = [&](int index) {
    Actor actor{index, round};
    body(actor);
  };
  const std::array threads{std::jthread{act, 0}, std::jthread{act, 1}};
  run([&] {
    scope([&](Scope& s) {
      for (const int index : {2, 3}) s.launch([&, index] { act(index); });
      for (const int index : {4, 5}) s.launch(Migrating{}, [&, index] { act(index); });
    });
  });
}

/// One round of senders and receivers on three channels, which a sender closes at some point.
template <class Element>
class Traffic {
 public:
  void play(std::uint64_t round) {
    on_each_kind([&](Actor& actor) { actor.index % 2 == 0 ? produce(actor) : consume(actor); },
                 round);
    std::vector<int> sent;
    std::vector<int> received;
    for (int i = 0; i < actors; ++i) {
      auto& all = i % 2 == 0 ? sent : received;
      all.insert(all.end(), ledgers_[i].begin(), ledgers_[i].end());
    }
    std::ranges::sort(sent);
    std::ranges::sort(received);
    EXPECT_EQ(sent, received);
    EXPECT_FALSE(sent.empty());
  }

 private:
  static constexpr int sends = 300;

  static Element wrap(int number) {
    if constexpr (std::is_same_v<Element, int>) {
      return number;
    } else {
      return std::make_unique<int>(number);
    }
  }
  static int unwrap(int number) { return number; }
  static int unwrap(const std::unique_ptr<int>& box) { return *box; }

  void produce(Actor& actor) {
    const int close_at = sends / 2 + actor.below(4 * sends);
    for (int i = 0; i < sends; ++i) {
      if (i == close_at) channels_[actor.below(3)].close();
      actor.disturb([&, number = i * actors + actor.index, way = actor.below(9)] {
        try {
          if (offer(number, way / 3, way % 3)) ledgers_[actor.index].push_back(number);
        } catch (const ChannelClosedError&) {
          return;
        }
      });
    }
    if (++finished_senders_ == actors / 2) {
      for (auto& channel : channels_) channel.close();
    }
  }

  bool offer(int number, int way, int which) {
    Element element = wrap(number);
    if (way == 0) return channels_[which].try_send(std::move(element));
    if (way == 1) return channels_[which].send(std::move(element)), true;
    const auto sent = [] { return true; };
    return select_fairly(on_send(channels_[0], std::ref(element), sent),
                         on_send(channels_[1], std::ref(element), sent),
                         on_timeout(30us, [] { return false; }));
  }

  void consume(Actor& actor) {
    std::array<bool, 3> ended{};
    std::map<std::pair<int, int>, int> latest;  // by channel and sender
    const auto from = [&](int which) {
      return [&, which](std::optional<Element> element) {
        ended[which] = !element;
        if (!element) return;
        const int number = unwrap(*element);
        EXPECT_LE(std::exchange(latest[{which, number % actors}], number), number);
        ledgers_[actor.index].push_back(number);
      };
    };
    while (ended != std::array{true, true, true}) {
      actor.disturb([&, which = actor.below(3), way = actor.below(8), limit = actor.moment()] {
        if (way == 0) {
          try_with_timeout(limit, [&] { from(which)(channels_[which].receive()); });
        } else if (way > 1) {
          select_fairly(on_receive(channels_[0], from(0)), on_receive(channels_[1], from(1)),
                        on_receive(channels_[2], from(2)), on_timeout(limit, [] {}));
          if (ended != std::array<bool, 3>{}) yield();
        } else if (auto element = channels_[which].try_receive()) {
          from(which)(std::move(element));
        }
      });
    }
  }

  std::array<Channel<Element>, 3> channels_{Channel<Element>{0}, Channel<Element>{2},
                                            Channel<Element>{unlimited}};
  std::array<std::vector<int>, actors> ledgers_;
  std::atomic<int> finished_senders_{0};
};

TEST(Stress, EachElementIsReceivedOnceAndInItsSendersOrder) {
  for (std::uint64_t round = 0; round < scaled(5); ++round) {
    Traffic<int>{}.play(2 * round);
    Traffic<std::unique_ptr<int>>{}.play(2 * round + 1);
  }
}

TEST(Stress, SelectsThatBothSendAndReceivePairUp) {
  std::array<Channel<int>, 2> channels;
  std::atomic<long> sent{0};
  std::atomic<long> received{0};
  on_each_kind([&](Actor& actor) {
    for (std::size_t i = 0; i < scaled(2000); ++i) {
      actor.disturb([&, out = actor.below(2), in = actor.below(2)] {
        select(on_send(channels[out], actor.index + 1, [&] { sent += actor.index + 1; }),
               on_receive(channels[in],
                          [&](std::optional<int> sender) {
                            EXPECT_NE(sender, actor.index + 1);
                            received += sender.value_or(0);
                          }),
               on_timeout(50us, [] {}));
      });
    }
  });
  EXPECT_EQ(sent, received);
}

TEST(Stress, MutexesExclude) {
  Mutex first;
  Mutex second;
  SharedMutex shared;
  std::size_t locked = 0;
  std::array<std::size_t, 2> written{};
  const std::size_t turns = scaled(4000);
  on_each_kind([&](Actor& actor) {
    const auto add_slowly = [&](std::size_t& count) {
      const std::size_t before = count;
      if (actor.below(64) == 0) sleep_for(1us);
      count = before + 1;
    };
    for (std::size_t i = 0; i < turns; ++i) {
      {
        const bool flip = actor.below(2) == 0;
        const std::scoped_lock both{flip ? first : second, flip ? second : first};
        add_slowly(locked);
      }
      if (i % 4 == 0) {
        const std::lock_guard writer{shared};
        for (std::size_t& count : written) add_slowly(count);
      } else {
        const std::shared_lock reader{shared};
        EXPECT_EQ(written[0], written[1]);
      }
    }
  });
  EXPECT_EQ(locked, actors * turns);
  EXPECT_EQ(written[0], actors * turns / 4);
}

TEST(Stress, NoPermitIsLostOrInvented) {
  Semaphore semaphore{2};
  std::atomic<int> inside{0};
  on_each_kind([&](Actor& actor) {
    for (std::size_t i = 0; i < scaled(2000); ++i) {
      actor.disturb([&] {
        const std::lock_guard permit{semaphore};
        EXPECT_LE(++inside, 2);
        const auto leave = on_exit([&] { --inside; });
        if (i % 8 == 0) sleep_for(1us);
      });
    }
  });
  EXPECT_EQ(semaphore.available(), 2);
}

TEST(Stress, NoNotificationIsLost) {
  Mutex mutex;
  ConditionVariable changed;
  Semaphore room{1};
  std::size_t tokens = 0;
  on_each_kind([&](Actor& actor) {
    for (std::size_t done = 0; done < scaled(1000);) {
      if (actor.index % 2 == 0) {
        room.acquire();
        const std::lock_guard lock{mutex};
        ++tokens;
        ++done;
        changed.notify_one();
        continue;
      }
      actor.disturb([&] {
        std::unique_lock lock{mutex};
        changed.wait(lock, [&] { return tokens > 0; });
        --tokens;
        ++done;
        room.release();
      });
    }
  });
  EXPECT_EQ(tokens, 0);
}

TEST(Stress, BarrierPhasesAndOncesHappenExactlyOnce) {
  std::vector<Once> onces(scaled(600));
  std::size_t phases = 0;
  std::size_t calls = 0;
  Barrier barrier{actors, [&] { EXPECT_EQ(++phases, calls); }};
  on_each_kind([&](Actor& actor) {
    const auto insist = [&](const std::function<void()>& wait) {
      for (bool done = false; !done;) actor.disturb([&] { wait(), done = true; });
    };
    for (std::size_t phase = 0; phase < onces.size(); ++phase) {
      insist([&] { onces[phase].call([&] { yield(), ++calls; }); });
      EXPECT_EQ(calls, phase + 1);
      insist([&] { barrier.arrive_and_wait(); });
      EXPECT_EQ(phases, phase + 1);
    }
  });
}

}  // namespace
}  // namespace weft::test
