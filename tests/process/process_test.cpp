// Exiting, forking, sandboxes, crashes and a heap that runs out.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <weft/net.hpp>
#include <weft/weft.hpp>

#include "stack/hosts.hpp"
#include "support/environment.hpp"
#include "support/process.hpp"
#include "support/sandbox.hpp"

namespace {

// While it is positive it counts allocations down, and at zero they fail.
constinit std::atomic<long> allocations_left{-1};

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  long left = allocations_left.load(std::memory_order_relaxed);
  while (left > 0 && !allocations_left.compare_exchange_weak(left, left - 1)) {
  }
  void* const memory = left == 0 ? nullptr : std::malloc(size);
  return memory != nullptr ? memory : throw std::bad_alloc{};
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return allocations_left == 0 ? nullptr : std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// Jobs on two pools, a timeout, a channel and a socket.
void use_everything() {
  const int sum = run([] {
    Channel<int> numbers;
    auto ends = net::UnixStream::pair();
    return with_timeout(1h, [&] {
      return scope([&](Scope& helpers) {
        helpers.launch(dispatchers::io() + Name{"writer"},
                       [&] { sleep_for(100us), ends.first.write_all("x"); });
        for (int i = 1; i <= 4; ++i) helpers.launch(Migrating{}, [&, i] { numbers.send(i); });
        std::array<char, 1> byte;
        ends.second.read_exact(byte);
        int total = 0;
        for (int i = 1; i <= 4; ++i) total += *numbers.receive();
        return total;
      });
    });
  });
  if (sum != 10) std::abort();
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// Returns what the child wrote to stderr, and how it ended.
std::pair<std::string, int> in_forked_child(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    alarm(60);
    try {
      body();
    } catch (const std::system_error& error) {
      std::fputs(error.what(), stderr);
      _exit(1);
    }
    _exit(0);
  }
  close(ends[1]);
  std::string output;
  for (char next = 0; read(ends[0], &next, 1) == 1;) output += next;
  close(ends[0]);
  return {output, status_of(child)};
}

/// Keeps the workers, their locks and their pollers in use.
struct Load : OwnedScope {
  Load() {
    use_everything();
    for (int i = 0; i < 2; ++i)
      launch([] {
        while (true) use_everything();
      });
  }
};

bool can_fork_with_threads() { return !under_asan() && !under_tsan() && !under_emulator(); }

TEST(Exiting, WithBusyFibersAndGlobalsThatUseWeftNeitherCrashesNorHangs) {
  for (const char* way : {"return", "exit_from_fiber"}) {
    std::vector<std::string> words = command_for(WEFT_EXITING);
    words.emplace_back(way);
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    for (std::size_t left = scaled(20); left > 0; --left) {
      pid_t child = 0;
      ASSERT_EQ(posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ), 0);
      ASSERT_EQ(status_of(child), W_EXITCODE(7, 0)) << way;
    }
  }
}

TEST(Forking, BeforeFirstUseOrAfterShutdownLeavesAChildThatWorks) {
  if (!can_fork_with_threads()) GTEST_SKIP() << "the tool has threads and locks of its own";
  in_new_process([] {
    EXPECT_EQ(thread_count(), 1U);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(in_forked_child(use_everything), std::pair(std::string{}, 0));
      use_everything();
      EXPECT_TRUE(shutdown(1min));
    }
  });
}

TEST(Forking, FromAnotherThreadMakesThatOneServeTheMainThreadsJobs) {
  if (!can_fork_with_threads()) GTEST_SKIP() << "the tool has threads and locks of its own";
  in_new_process([] {
    const auto use_main_thread = [] { run(dispatchers::main_thread(), [] {}); };
    use_main_thread();
    ASSERT_TRUE(shutdown(1min));
    std::thread{[&] { EXPECT_EQ(in_forked_child(use_main_thread).second, 0); }}.join();
  });
}

TEST(Forking, AndExecutingUnderLoadPassesOnNoDescriptor) {
  if (!can_fork_with_threads()) GTEST_SKIP() << "the tool has threads and locks of its own";
  const auto list_descriptors = [] {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execlp("ls", "ls", "/proc/self/fd", nullptr);
  };
  const auto inherited = in_forked_child(list_descriptors);
  ASSERT_THAT(inherited.first, HasSubstr("2\n"));
  const Load load;
  const EventLoop loop;
  const SignalSet signals{SIGUSR1};
  const auto listener = net::TcpListener::bind("127.0.0.1", 0);
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(in_forked_child(list_descriptors), inherited);
    run(dispatchers::io(), [&] { EXPECT_EQ(in_forked_child(list_descriptors), inherited); });
  }
}

TEST(Forking, UnderLoadLeavesAChildInWhichWeftFailsAtOnceWithTheRemedy) {
  if (!can_fork_with_threads()) GTEST_SKIP() << "the tool has threads and locks of its own";
  Load load;
  const Job endless = load.launch([] { await_cancellation(); });
  const auto expect_refusal = [](const std::function<void()>& use) {
    const auto [output, status] = in_forked_child(use);
    EXPECT_THAT(output, HasSubstr("fork before the first use of weft"));
    EXPECT_NE(status, 0);
  };
  for (int round = 0; round < 5; ++round) {
    expect_refusal([] { run([] {}); });
    expect_refusal([] { spawn([] {}).await(); });
    expect_refusal([&] { endless.join(); });
    expect_refusal([] { shutdown(1min); });
    run([&] { expect_refusal(yield); });
  }
}

TEST(Forking, AChildThatWaitsForASocketLeavesItsParentsPollerAlone) {
  if (!can_fork_with_threads()) GTEST_SKIP() << "the tool has threads and locks of its own";
  auto ends = net::UnixStream::pair();
  std::array<char, 1> byte;
  const auto receive_late = [&] {
    auto writer = spawn([&] { sleep_for(1ms), ends.first.write_all("x"); });
    ends.second.read_exact(byte);
  };
  receive_late();
  EXPECT_THAT(in_forked_child([&] { ends.second.read_exact(byte); }).first, HasSubstr("fork"));
  EXPECT_EQ(in_forked_child([&] { ends.second.close(); }).second, 0);
  receive_late();
}

/// Gives a lock time to favour this thread, calls `meanwhile`, and then has others fight for it.
void contend_after(auto meanwhile) {
  constexpr int turns = 20'000;
  Mutex mutex;
  int count = 0;
  const auto add = [&] {
    for (int i = 0; i < turns; ++i) (std::lock_guard{mutex}, ++count);
  };
  add();
  meanwhile();
  scope([&](Scope& others) { others.launch(add), others.launch(dispatchers::io(), add), add(); });
  EXPECT_EQ(count, 4 * turns);
}

TEST(Sandboxes, ThatDenyMembarrierEpollPwait2AndGuardAdviceChangeNothing) {
  if (under_emulator()) GTEST_SKIP() << "it has no seccomp";
  for (const unsigned error : {ENOSYS, EPERM}) {
    in_new_process([=] {
      deny(SYS_membarrier, error);
      deny(SYS_epoll_pwait2, error);
      deny_guard_advice();
      use_everything();
      contend_after([] {});
    });
  }
}

TEST(Sandboxes, MayBeEnteredWhileWeftIsRunning) {
  if (under_emulator()) GTEST_SKIP() << "it has no seccomp";
  in_new_process([] {
    use_everything();
    contend_after([] { deny(SYS_membarrier, EPERM), deny(SYS_epoll_pwait2, EPERM); });
    use_everything();
  });
}

#if defined(__x86_64__)
// The kernel reports this fault as it does a signal whose frame did not fit: with no address.
TEST(Crashing, OnAWildPointerNearTheEndOfAStackIsNotCalledAnOverflow) {
  const auto crash = [](auto&) {
    const auto frame = std::uintptr_t(__builtin_frame_address(0));
    std::uintptr_t end = frame / 4096 * 4096;
    while (!would_fault(end - 1)) end -= 4096;
    descend(frame - end - 2048, [] {
      constexpr std::uintptr_t not_canonical = std::uintptr_t{1} << 63;
      asm volatile("movb $0, (%0)" : : "a"(not_canonical));  // unseen by a sanitizer
    });
  };
  EXPECT_EXIT((std::signal(SIGSEGV, SIG_DFL), RawFiber{crash}.resume()),
              testing::KilledBySignal(SIGSEGV), testing::Not(HasSubstr("weft")));
}
#endif

TEST(RunningOutOfMemory, AtAnyPointThrowsAndTheRuntimeWorksAfterwards) {
  in_new_process([] {
    int failures = 0;
    bool had_enough = false;
    for (long allowed = 0; !had_enough; ++allowed) {
      allocations_left = allowed;
      try {
        use_everything();
      } catch (const std::bad_alloc&) {
        ++failures;
      } catch (const std::system_error&) {
        ++failures;
      }
      had_enough = allocations_left.exchange(-1) > 0;
      EXPECT_TRUE(shutdown(1min));
    }
    EXPECT_GT(failures, 5);
    use_everything();
  });
}

}  // namespace
}  // namespace weft::test
