// Large and random trees of jobs, on real threads.
#include <weft/weft.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace weft::test {
namespace {

void nest(std::size_t depth, Event& bottom, std::atomic<std::size_t>& unwound) {
  const auto count = on_exit([&] { ++unwound; });
  if (depth == 1) {
    bottom.set();
    await_cancellation();
  }
  scope([&](Scope& s) { s.launch([&] { nest(depth - 1, bottom, unwound); }); });
}

TEST(LargeTrees, AHundredThousandDeepAreCancelledFromTheRootOnASmallStack) {
  const std::size_t depth = under_tsan() ? 200 : scaled(100'000);
  std::atomic<std::size_t> unwound{0};
  run(StackSize{64 << 10}, [&] {
    Event bottom;
    const auto root = spawn([&] { nest(depth, bottom, unwound); });
    bottom.wait();
  });
  EXPECT_EQ(unwound, depth);
}

TEST(LargeTrees, AMillionWideAreLaunchedWithoutYielding) {
  const std::size_t width = under_tsan() ? 5000 : scaled(1'000'000);
  std::atomic<std::size_t> ran{0};
  run([&] {
    scope([&](Scope& s) {
      for (std::size_t i = 0; i < width; ++i) s.launch([&] { ++ran; });
    });
  });
  EXPECT_EQ(ran, width);
}

/// One tree, whose shape is a function of its seed, and the books that it has to balance.
class RandomTree {
 public:
  explicit RandomTree(std::span<const Context> contexts) : contexts_{contexts} {}

  void grow_and_check(std::uint64_t tree_seed) {
    const OnError handler{[](const std::exception_ptr& failure) {
      absorb([&] { std::rethrow_exception(failure); });
    }};
    Alive root{0};
    absorb([&] { run(handler, [&] { visit(tree_seed, 4, root); }); });
    EXPECT_EQ(root, 0) << "an object was not destroyed exactly once";
    for (const std::atomic<int>& sightings : failures_) EXPECT_EQ(sightings, 1);
  }

 private:
  using Random = std::minstd_rand;
  using Alive = std::atomic<int>;

  struct Planted {
    std::atomic<int>* sightings;
  };

  /// Counts as alive from its construction to the end of its destructor, which may wait.
  static auto track(Alive& alive, bool waits) {
    ++alive;
    return on_exit([&alive, waits] {
      if (waits) yield();
      --alive;
    });
  }

  template <class Code>
  static void absorb(Code code) {
    try {
      code();
    } catch (const Planted& failure) {
      ++*failure.sightings;
    } catch (const JobCancelledError&) {
    } catch (const TimeoutError&) {
    }
  }

  [[noreturn]] void plant_failure() {
    const std::lock_guard lock{mutex_};
    throw Planted{&failures_.emplace_back(0)};
  }

  const Context& any_context(Random& random) const {
    return contexts_[random() % contexts_.size()];
  }

  auto child(Random& random, int depth, Alive& alive) {
    const bool waits = random() % 4 == 0;
    return [this, seed = random(), depth, &alive, capture = track(alive, waits)] {
      visit(seed, depth - 1, alive);
    };
  }

  void visit(std::uint64_t node_seed, int depth, Alive& alive) {
    Random random{static_cast<Random::result_type>(std::mt19937_64{node_seed}())};
    const auto local = track(alive, false);
    for (auto steps = 1 + random() % 2; steps > 0; --steps) {
      if (depth == 0 || random() % 8 == 0) {
        act_as_leaf(random);
        continue;
      }
      Alive below{0};
      const auto check = on_exit([&] { EXPECT_EQ(below, 0) << "a child outlived its parent"; });
      act_as_parent(random, depth, below);
    }
  }

  void act_as_leaf(Random& random) {
    const auto choice = random() % 16;
    if (choice < 2) plant_failure();
    if (choice == 2) current_job().cancel();
    if (choice == 3 && outcome_of([] { sleep_for(200us); }) == "Cancelled") plant_failure();
    choice < 8 ? sleep_for(random() % 100 * 1us) : yield();
  }

  void fill_scope(Scope& s, Random& random, int depth, Alive& alive) {
    std::vector<Job> jobs;
    std::vector<Deferred<void>> deferreds;
    for (auto count = 1 + random() % 3; count > 0; --count) {
      const Context& context = any_context(random);
      if (random() % 3 != 0) {
        jobs.push_back(s.launch(context, child(random, depth, alive)));
      } else {
        jobs.push_back(deferreds.emplace_back(s.async(context, child(random, depth, alive))).job());
      }
    }
    act_as_leaf(random);
    if (random() % 4 == 0) s.launch([victim = jobs.front()] { victim.cancel(); });
    if (random() % 8 == 0) s.cancel_children();
    if (random() % 2 == 0) jobs.back().join();
    if (random() % 4 != 0) await_all(std::move(deferreds));
  }

  void act_as_parent(Random& random, int depth, Alive& alive) {
    const auto block = [&](Scope& s) { fill_scope(s, random, depth, alive); };
    const auto subtree = [&] { visit(random(), depth - 1, alive); };
    const Context& context = any_context(random);
    const Duration limit = random() % 300 * 1us;
    switch (random() % 12) {
      case 0:
        return supervisor_scope(block);
      case 1:
        return with_timeout(limit, subtree);
      case 2:
        return static_cast<void>(try_with_timeout(limit, [&] { scope(block); }));
      case 3:
        return with_context(context, subtree);
      case 4:
        return shield(subtree);
      case 5:
        return absorb(subtree);
      case 6: {
        auto awaited = spawn(context, child(random, depth, alive));
        const auto abandoned = spawn(child(random, depth, alive));
        return awaited.await();
      }
      case 7: {
        OwnedScope owned{current_context()};
        return block(owned);
      }
      case 8:
        return first_success([&, seed = random()] { visit(seed, depth - 1, alive); },
                             [&, seed = random()] { visit(seed, depth - 1, alive); });
      default:
        return scope(block);
    }
  }

  std::span<const Context> contexts_;
  std::mutex mutex_;
  std::deque<std::atomic<int>> failures_;
};

TEST(RandomTrees, DestroyEverythingOnceOutliveTheirChildrenAndShowEachFailureOnce) {
  ThreadPool elastic{{.core_threads = 1, .max_threads = 3, .keep_alive = 100us}};
  LimitedDispatcher limited{dispatchers::cpu(), 2};
  const std::array<Context, 10> contexts{Context{},
                                         Context{},
                                         Migrating{},
                                         Pinned{},
                                         dispatchers::cpu(),
                                         dispatchers::io(),
                                         elastic,
                                         limited,
                                         dispatchers::unconfined(),
                                         StackSize{512 << 10}};
  parallel_for(scaled(1200), 4,
               [&](std::size_t i) { RandomTree{contexts}.grow_and_check(seed() + i); });
}

}  // namespace
}  // namespace weft::test
