#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <csignal>
#include <string>
#include <thread>
#include <vector>
#include <weft/weft.hpp>

#include "stack/hosts.hpp"

namespace weft::test {
namespace {

constexpr std::size_t kib = 1024;
constexpr const char* overflow_report =
    "weft: stack overflow in fiber \"victim\", whose stack is 128 KiB.* larger StackSize";

// The victim has live neighbours on both sides, so a frame that jumped its guard would not fault.
template <class F>
void run_victim(F body, std::string_view name = "victim") {
  std::vector<RawFiber> fibers;
  while (fibers.size() < 30) {
    fibers.emplace_back([&](auto&) { body(); },
                        RawFiber::Options{.stack_size = 128 * kib, .name = name});
  }
  fibers[15].resume();
}

void recurse_for_ever() {
  descend(SIZE_MAX, [] {});
}

template <std::size_t bytes>
[[gnu::noinline]] void enter_frame() {
  std::array<volatile char, bytes> frame;
  frame[0] = 1;
  asm volatile("" : : "r"(frame.data()) : "memory");
}

void read_forbidden_page() {
  *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

class Overflow : public testing::TestWithParam<bool> {
 protected:
  template <class F>
  static void expect_report(F action, const char* report = overflow_report) {
    EXPECT_EXIT((GetParam() ? deny_guard_advice() : void(), action()),
                testing::KilledBySignal(SIGSEGV), report);
  }
};

INSTANTIATE_TEST_SUITE_P(OnAnOldKernel, Overflow, testing::Bool());

TEST_P(Overflow, EndlessRecursionIsReported) {
  expect_report([] { run_victim(recurse_for_ever); });
}

TEST_P(Overflow, AScheduledFiberIsNamed) {
  expect_report([] { run(Name{"victim"} + StackSize{128 * kib}, recurse_for_ever); });
  expect_report([] {
    run(Name{"parent"} + StackSize{128 * kib} + Migrating{}, [] {
      spawn([] {}).await();
      spawn(Name{"victim"}, [] {
        sleep_for(std::chrono::microseconds{100});
        recurse_for_ever();
      }).await();
    });
  });
}

TEST_P(Overflow, ALargeFrameCannotJumpTheGuard) {
  if (getpagesize() > 16384) GTEST_SKIP() << "a page this large has room for the frame";
  // ASan may move a frame this small to its fake stack.
  if (!under_asan())
    expect_report([] { run_victim([] { descend(120 * kib, enter_frame<48 * kib>); }); });
  expect_report([] { run_victim([] { descend(120 * kib, enter_frame<1024 * kib>); }); });
}

TEST_P(Overflow, IsReportedInLockedMemory) {
  for (const bool used_before : {false, true}) {
    expect_report([&] {
      if (used_before) RawFiber{[](auto&) {}}.resume();
      ASSERT_EQ(mlockall(MCL_FUTURE), 0);
      run_victim(recurse_for_ever);
    });
  }
}

TEST(OverflowReport, ComesFromAThreadThatBlocksAllSignals) {
  const auto blocked = [] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    run_victim(recurse_for_ever);
  };
  EXPECT_DEATH(std::thread{blocked}.join(), overflow_report);
}

TEST(OverflowReport, NamesAGeneratorRatherThanItsReader) {
  EXPECT_DEATH(run(Name{"reader"}, [] { run_victim(recurse_for_ever); }), overflow_report);
}

TEST(OverflowReport, ComesWhenASignalFindsNoRoom) {
  if (under_emulator() || under_tsan()) GTEST_SKIP() << "the kernel does not deliver these signals";
  const auto signal_ever_deeper = [] {
    std::signal(SIGUSR1, [](int) {});
    for (std::size_t depth = 120 * kib;; depth += 256) descend(depth, [] { std::raise(SIGUSR1); });
  };
  EXPECT_DEATH(run_victim(signal_ever_deeper), overflow_report);
}

TEST(OverflowReport, EscapesTheName) {
  EXPECT_DEATH(run_victim(recurse_for_ever, "a\nb {}"), testing::HasSubstr(R"(fiber "a\nb {}")"));
  EXPECT_DEATH(run_victim(recurse_for_ever, ""), "in an unnamed fiber");
}

TEST(OtherFaults, ReachTheApplicationsHandler) {
  const auto with_handler = [](void (*body)()) {
    struct sigaction action {};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t* info, void*) {
      _exit(info->si_code == SEGV_ACCERR ? 42 : 1);
    };
    sigaction(SIGSEGV, &action, nullptr);
    run_victim(body);
  };
  EXPECT_EXIT(with_handler(read_forbidden_page), testing::ExitedWithCode(42), "");
  EXPECT_DEATH(with_handler(recurse_for_ever), overflow_report);
}

TEST(OtherFaults, KillAsUsualWithoutAHandler) {
  const auto by_default = [](void (*body)()) {
    std::signal(SIGSEGV, SIG_DFL);
    run_victim(body);
  };
  const auto no_report = testing::Not(testing::HasSubstr("weft"));
  EXPECT_EXIT(by_default(read_forbidden_page), testing::KilledBySignal(SIGSEGV), no_report);
  EXPECT_EXIT(by_default([] { std::raise(SIGSEGV); }), testing::KilledBySignal(SIGSEGV), no_report);
}

TEST(OtherFaults, AThreadKeepsItsOwnSignalStack) {
  std::thread{[] {
    std::vector<char> memory(256 * kib);
    const stack_t own{memory.data(), 0, memory.size()};
    stack_t before{};
    ASSERT_EQ(sigaltstack(&own, &before), 0);
    run_victim([] {});
    stack_t after{};
    sigaltstack(&before, &after);
    EXPECT_EQ(after.ss_sp, own.ss_sp);
  }}.join();
}

}  // namespace
}  // namespace weft::test
