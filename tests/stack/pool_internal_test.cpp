#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/chore.hpp"
#include "stack/slab.hpp"
#include "stack/stack_cache.hpp"
#include "support/environment.hpp"

namespace weft::detail {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// No other test uses this size, so idle workers' caches do not disturb what is counted here.
constexpr SizeClass own_class = 1;

std::vector<Stack*> take_many(StackCache& cache, std::size_t count) {
  std::vector<Stack*> stacks(count);
  for (Stack*& stack : stacks) stack = cache.take(own_class);
  return stacks;
}

bool is_mapped(const Stack* stack) { return Slab::find(std::uintptr_t(stack)) == stack; }

TEST(StackSizes, RoundUpToAPowerOfTwo) {
  EXPECT_EQ(stack_bytes(default_size_class), 256U << 10);
  EXPECT_EQ(stack_bytes(size_class_for(16384)), 16384U);
  EXPECT_EQ(stack_bytes(size_class_for(16385)), 32768U);
  EXPECT_EQ(stack_bytes(size_class_for(1 << 30)), 1U << 30);
  for (const std::size_t bad : {0UL, 16383UL, (1UL << 30) + 1, SIZE_MAX}) {
    EXPECT_THAT([&] { size_class_for(bad); },
                ThrowsMessage<std::invalid_argument>(
                    AllOf(HasSubstr("StackSize of " + std::to_string(bad)), HasSubstr("1 GiB"))));
  }
}

TEST(StackCache, EveryStackHasItsFullSizeAndTheTopsAreStaggered) {
  StackCache cache;
  std::set<std::uintptr_t> offsets;
  for (Stack* stack : take_many(cache, 64)) {
    const auto top = std::uintptr_t(stack->top());
    EXPECT_GE(top - std::uintptr_t(stack->bottom()), stack_bytes(own_class));
    EXPECT_EQ(std::uintptr_t(stack->record()) % 64, 0U);
    offsets.insert(top % 4096);
    std::memset(stack->bottom(), 1, top - std::uintptr_t(stack->bottom()));
    std::memset(stack->record(), 1, Stack::record_bytes);
    cache.give(stack);
  }
  EXPECT_GE(offsets.size(), 24U);
  cache.flush();
}

TEST(StackCache, AllButTheFirstStacksHaveRoomForAWaitingFiberInOnePage) {
  StackCache cache;
  std::size_t cramped = 0;
  for (Stack* stack : take_many(cache, 2000)) {
    if (std::uintptr_t(stack->top()) % 4096 < 1700) ++cramped;
    cache.give(stack);
  }
  EXPECT_LT(cramped, 300U);
  cache.flush();
}

TEST(StackCache, KeepsTheStackJustGivenHoweverFullItIs) {
  for (const std::size_t capacity : {0, 1, 8}) {
    StackCache cache;
    cache.set_capacity(capacity);
    for (Stack* stack : take_many(cache, 40)) {
      cache.give(stack);
      EXPECT_LE(cache.size(), std::max<std::size_t>(capacity, 1));
      EXPECT_EQ(cache.take(own_class), stack);
      cache.give(stack);
    }
    cache.flush();
    EXPECT_EQ(cache.size(), 0U);
  }
}

TEST(StackCache, GrowsToKeepWhatItFetchedUpToItsLimit) {
  StackCache cache;
  cache.set_capacity(8, 100);
  for (Stack* stack : take_many(cache, 60)) cache.give(stack);
  EXPECT_GE(cache.size(), 60U);
  for (Stack* stack : take_many(cache, 300)) cache.give(stack);
  EXPECT_LE(cache.size(), 100U);
  cache.flush();
}

TEST(StackCache, SweepsAgeOnlyUnusedStacks) {
  StackCache cache;
  cache.set_capacity(100);
  for (Stack* stack : take_many(cache, 50)) cache.give(stack);
  const std::size_t before = cache.size();
  cache.sweep();
  EXPECT_EQ(cache.size(), before);
  cache.give(cache.take(own_class));
  cache.sweep();
  EXPECT_EQ(cache.size(), 1U);
  cache.flush();
}

TEST(OldPool, UnmapsEmptySlabsAndSparesStacksInUse) {
  StackCache cache;
  std::vector<Stack*> stacks = take_many(cache, 300);
  Stack* kept = stacks[150];
  static_cast<char*>(kept->top())[-1] = 42;
  for (Stack* stack : stacks) {
    if (stack != kept) cache.give(stack);
  }
  cache.flush();
  stop_chores();
  EXPECT_EQ(static_cast<char*>(kept->top())[-1], 42);
  EXPECT_LE(std::count_if(stacks.begin(), stacks.end(), is_mapped), 64);
  cache.give(kept);
  cache.flush();
  stop_chores();
  EXPECT_FALSE(is_mapped(kept));
}

TEST(OldPool, NeverHandsOneStackToTwoThreads) {
  const auto seed = test::seed();
  const auto churn = [seed](unsigned id) {
    std::mt19937_64 random{seed + id};
    StackCache cache;
    for (std::size_t round = 0; round < test::scaled(200); ++round) {
      cache.set_capacity(random() % 64);
      const std::vector<Stack*> stacks = take_many(cache, random() % 100);
      for (Stack* stack : stacks) *static_cast<unsigned*>(stack->record()) = id;
      if (random() % 8 == 0 && id == 1) stop_chores();
      for (Stack* stack : stacks) {
        EXPECT_EQ(*static_cast<unsigned*>(stack->record()), id);
        cache.give(stack);
      }
    }
    cache.flush();
  };
  std::vector<std::jthread> threads;
  for (unsigned id = 1; id <= 4; ++id) threads.emplace_back(churn, id);
}

}  // namespace
}  // namespace weft::detail
