#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>
#include <weft/weft.hpp>

#include "stack/hosts.hpp"
#include "support/process.hpp"

namespace weft::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t default_stack = RawFiber::Options{}.stack_size;

bool is_instrumented() { return under_asan() || under_tsan() || under_emulator(); }

std::size_t max_map_count() {
  std::size_t count = 0;
  std::ifstream{"/proc/sys/vm/max_map_count"} >> count;
  return count;
}

void fill(std::vector<RawFiber>& fibers) {
  while (fibers.size() < fibers.capacity()) fibers.emplace_back([](auto&) {});
}

void expect_a_fiber_to_run(std::size_t stack_size) {
  bool guarded = false;
  RawFiber{[&](auto&) { guarded = is_guarded(stack_size); }, {.stack_size = stack_size}}.resume();
  EXPECT_TRUE(guarded);
}

// Has `count` fibers call `before`, all wait at once, call `at_peak` meanwhile, and call `after`.
template <class Before, class AtPeak, class After>
void crowd(const Context& context, std::size_t count, Before before, AtPeak at_peak, After after) {
  Latch arrived{static_cast<std::ptrdiff_t>(count)};
  Event go;
  run(context, [&] {
    scope([&](Scope& fibers) {
      for (std::size_t index = 0; index < count; ++index) {
        fibers.launch([&] {
          before();
          arrived.count_down();
          go.wait();
          after();
        });
      }
      arrived.wait();
      at_peak();
      go.set();
    });
  });
}

void nothing() {}

class Limits : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (is_instrumented()) GTEST_SKIP() << "the tool itself would run into the limit";
  }

  template <class F>
  static void on_this_kernel(F body) {
    in_new_process([&] {
      if (GetParam()) deny_guard_advice();
      body();
    });
  }
};

INSTANTIATE_TEST_SUITE_P(OnAnOldKernel, Limits, testing::Bool());

TEST_P(Limits, RunningOutOfAddressSpaceIsNamedAndSurvived) {
  on_this_kernel([] {
    std::vector<RawFiber> fibers;
    fibers.reserve(1000);
    const rlimit limit{address_space_bytes() + (100 << 20), RLIM_INFINITY};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
    EXPECT_THAT([&] { fill(fibers); },
                ThrowsMessage<std::system_error>(HasSubstr("RLIMIT_AS, ulimit -v")));
    EXPECT_GT(fibers.size(), 300U);
    fibers.clear();
    expect_a_fiber_to_run(default_stack);
    expect_a_fiber_to_run(64 << 20);  // in the room that the free stacks held
  });
}

TEST_P(Limits, AJobThatGetsNoStackFailsAndTheRuntimeGoesOn) {
  on_this_kernel([] {
    const Context quiet = OnError{[](const std::exception_ptr&) {}};
    crowd(quiet, 100, nothing, nothing, nothing);
    const rlimit limit{address_space_bytes() + (std::size_t{2} << 30), RLIM_INFINITY};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
    EXPECT_THAT([&] { crowd(quiet + StackSize{64 << 20}, 100, nothing, nothing, nothing); },
                ThrowsMessage<std::system_error>(HasSubstr("RLIMIT_AS")));
    crowd(quiet, 100, nothing, nothing, nothing);
  });
}

TEST_P(Limits, RunningOutOfMappingsIsNamedAndSurvived) {
  if (max_map_count() > 1'100'000) GTEST_SKIP() << "vm.max_map_count is too large to reach";
  on_this_kernel([] {
    std::vector<RawFiber> fibers;
    fibers.reserve(1000);
    expect_a_fiber_to_run(default_stack);
    std::vector<void*> pages;
    pages.reserve(max_map_count());
    // Neighbours that differ in access cannot merge.
    for (void* page = nullptr; page != MAP_FAILED;) {
      page = mmap(nullptr, 1, pages.size() % 2 == 0 ? PROT_READ : PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (page != MAP_FAILED) pages.push_back(page);
    }
    EXPECT_THAT([&] { fill(fibers); },
                ThrowsMessage<std::system_error>(HasSubstr("vm.max_map_count")));
    for (void* page : pages) munmap(page, 1);
    fill(fibers);
    expect_a_fiber_to_run(default_stack);
  });
}

TEST(Guards, EachSizeOfStackIsUsableAndGuarded) {
  for (const std::size_t size : {std::size_t{16} << 10, default_stack, std::size_t{1} << 30}) {
    if (size < std::size_t(getpagesize())) continue;
    expect_a_fiber_to_run(size);
  }
  bool reached = false;
  RawFiber{[&](auto&) { descend(default_stack - 4096, [&] { reached = true; }); }}.resume();
  EXPECT_TRUE(reached);
}

// More than the 32,765 that could each have two mappings by default.
TEST(Guards, OnAnOldKernelEveryRunningFiberOfManyHasOne) {
  if (under_tsan()) GTEST_SKIP() << "TSan cannot hold that many fibers";
  in_new_process([] {
    deny_guard_advice();
    constexpr std::size_t stack_size = 64 << 10;
    const std::size_t each = is_instrumented() ? 9'000 : 17'000;
    std::atomic<std::size_t> guarded{0};
    const auto host = [&] {
      std::vector<RawFiber> fibers(each);
      RawFiber{[&](auto&) {  // it is guarded again whenever another returns to it
        for (RawFiber& fiber : fibers) {
          fiber = RawFiber{[&](auto&) { guarded += is_guarded(stack_size) ? 1 : 0; },
                           {.stack_size = stack_size}};
        }
        if (max_map_count() == 65530) {
          EXPECT_LT(mapping_count(), 36'000U);
        }
        for (RawFiber& fiber : fibers) {
          fiber.resume();
          guarded += is_guarded(default_stack) ? 1 : 0;
        }
      }}
          .resume();
    };
    std::thread other{host};
    host();
    other.join();
    EXPECT_EQ(guarded, 4 * each);
  });
}

TEST(Guards, OnAnOldKernelTheyFollowTheScheduler) {
  if (under_tsan()) GTEST_SKIP() << "TSan cannot hold that many fibers";
  in_new_process([] {
    deny_guard_advice();
    const std::size_t count = is_instrumented() ? 18'000 : 36'000;
    std::atomic<std::size_t> guarded{0};
    const auto check = [&] { guarded += is_guarded(default_stack) ? 1 : 0; };
    crowd(Migrating{}, count, check, check, check);
    EXPECT_EQ(guarded, 2 * count + 1);
  });
}

TEST(StackMemory, AWaitingFiberTakesOnePage) {
  if (is_instrumented() || getpagesize() != 4096) GTEST_SKIP() << "frames or pages are larger here";
  in_new_process([] {
    constexpr std::size_t count = 20'000;
    const auto used = [] { return resident_bytes() + page_table_bytes(); };
    std::size_t before = 0;
    // Measured beside a first crowd, which bears the costs that do not grow.
    const auto second_crowd = [&] {
      before = used();
      crowd(
          {}, count, nothing, [&] { EXPECT_LE((used() - before) / count, 5'200U); }, nothing);
    };
    crowd({}, 1000, nothing, second_crowd, nothing);
  });
}

TEST(StackMemory, ReturnsWhenTheRuntimeGoesIdle) {
  if (is_instrumented()) GTEST_SKIP() << "the tool keeps memory of its own for each page";
  in_new_process([] {
    constexpr std::size_t count = 10'000;
    constexpr std::size_t touched = 48 << 10;
    const auto touch = [] {
      std::array<volatile char, touched> frame;
      for (std::size_t at = 0; at < touched; at += 4096) frame[at] = 1;
    };
    run(nothing);
    const std::size_t resident = resident_bytes();
    const std::size_t tables = page_table_bytes();
    crowd(
        {}, count, touch, [&] { EXPECT_GT(resident_bytes(), count * touched); }, nothing);
    const auto returned = [&] {
      return resident_bytes() < resident + (10 << 20) && page_table_bytes() < tables + (1 << 20);
    };
    for (int poll = 0; poll < 500 && !returned(); ++poll) sleep_for(std::chrono::milliseconds{20});
    EXPECT_TRUE(returned()) << resident_bytes() - resident << " more bytes are resident";
  });
}

TEST(Guards, AThreadThatUsedFibersLeavesNothingBehind) {
  if (is_instrumented()) GTEST_SKIP() << "the tool keeps memory of its own for each thread";
  in_new_process([] {
    const auto use = [] { std::thread{expect_a_fiber_to_run, default_stack}.join(); };
    use();
    use();
    const std::size_t before = address_space_bytes();
    for (int round = 0; round < 500; ++round) use();
    // The chore thread's malloc arena may come late.
    EXPECT_LT(address_space_bytes(), before + (100 << 20));
  });
}

}  // namespace
}  // namespace weft::test
