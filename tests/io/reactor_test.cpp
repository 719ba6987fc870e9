// Who waits for descriptors, on which threads, and at what cost.
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <latch>
#include <optional>
#include <thread>
#include <vector>
#include <weft/dispatch/event_loop.hpp>
#include <weft/dispatch/limited_dispatcher.hpp>
#include <weft/job/combinators.hpp>
#include <weft/sync/select.hpp>

#include "io/sockets.hpp"
#include "support/new_process.hpp"
#include "support/process.hpp"
#include "support/sandbox.hpp"
#include "support/thread_limit.hpp"

namespace weft::test {
namespace {

/// Each side has to wait for the other, on the dispatchers given.
void converse(const Context& asker, const Context& answerer, std::size_t trips = 50) {
  Connection link;
  auto answers = spawn(answerer, [&] {
    for (std::size_t i = 0; i < trips; ++i) link.far.write_all(read_text(link.far, 2));
  });
  run(asker, [&] {
    for (std::size_t i = 0; i < trips; ++i) {
      const std::string message{static_cast<char>(i), 'x'};
      link.near.write_all(message);
      ASSERT_EQ(read_text(link.near, 2), message);
    }
  });
  answers.await();
}

struct Pipe {
  Pipe() { EXPECT_EQ(pipe2(ends.data(), O_NONBLOCK), 0); }
  ~Pipe() {
    for (const int end : ends) close(end);
  }
  std::array<int, 2> ends{};
};

TEST(Reactor, ServesEveryKindOfDispatcher) {
  LimitedDispatcher limited{dispatchers::cpu(), 1};
  EventLoop loop;
  const std::vector<Context> kinds{Pinned{}, Migrating{}, dispatchers::io(),
                                   limited,  loop,        dispatchers::unconfined()};
  for (const Context& asker : kinds) {
    for (const Context& answerer : kinds) converse(asker, answerer, 20);
  }
  converse(dispatchers::main_thread(), Pinned{});
}

/// Binds the calling thread to the CPU with this position among those that are allowed.
void bind_to_cpu(const cpu_set_t& allowed, int position) {
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed) || position-- != 0) ++cpu;
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
}

/// Holds the thread until another worker has begun a tick and ended it. Each adds to `switches`.
void see_a_whole_tick(const ThreadPool& pool) {
  for (int changes = 0; changes < 3; ++changes) {
    const auto switches = pool.counters().switches;
    while (pool.counters().switches == switches) {
    }
  }
}

TEST(Reactor, StartsAConnectionsHandlerWhereItsPacketsArrive) {
  cpu_set_t allowed{};
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "it needs two CPUs";
  ThreadPool pool{{.core_threads = 2}};
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  std::atomic<int> bound{0};
  std::atomic<bool> connected{false};
  std::atomic<bool> finished{false};
  const auto become_resident_on = [&](int position) {
    bind_to_cpu(allowed, position);
    ++bound;
    EXPECT_TRUE(hold_thread_until([&] { return bound == 2; }));
    sleep_for(1ms);  // meanwhile its worker polls, and so notes its CPU
  };
  auto client = spawn(pool, [&] {
    become_resident_on(0);
    for (TcpStream stream; !finished; yield()) {
      if (connected) continue;
      stream = TcpStream::connect(listener.local_address());
      connected = true;
    }
    return this_thread_id();
  });
  ASSERT_TRUE(hold_thread_until([&] { return bound == 1; }));
  std::thread::id handlers_thread;
  run(pool, [&] {
    become_resident_on(1);
    // Nothing is sent to a worker that has not ticked for over 4 ms, as on a loaded machine. So the
    // handler that counts is the first that is spawned sooner after a tick, wherever it runs.
    for (const auto give_up = now() + 20s; now() < give_up; connected = false) {
      EXPECT_TRUE(hold_thread_until([&] { return connected.load(); }));
      TcpStream accepted = listener.accept();
      const auto steals = pool.counters().steals;
      const auto before_tick = now();
      see_a_whole_tick(pool);
      auto handler = spawn([stream = std::move(accepted)] { return this_thread_id(); });
      const bool counts = now() - before_tick < 4ms;
      EXPECT_TRUE(hold_thread_until([&] { return handler.job().is_completed(); }));
      if (!counts) continue;
      EXPECT_EQ(pool.counters().steals, steals) << "it should have been sent, and not stolen";
      handlers_thread = handler.await();
      break;
    }
    finished = true;
  });
  EXPECT_EQ(handlers_thread, client.await());
}

TEST(Reactor, ServesAThreadWhoseLoopIsNeverIdle) {
  Connection link;
  EventLoop loop;
  auto busy = spawn(loop, [&] {
    link.far.write_all("a");  // it first runs once the read below is waiting
    while (true) yield();
  });
  EXPECT_EQ(read_text(link.near, 1), "a");
}

TEST(Reactor, ServesPlainThreadsAndLeavesNothingBehindThem) {
  Connection link;
  EXPECT_FALSE(try_with_timeout(1ms, [&] { read_text(link.near, 1); }));
  const std::size_t descriptors = descriptor_count();
  for (int i = 0; i < 20; ++i) {
    std::thread answerer{[&] { link.far.write_all(read_text(link.far, 1)); }};
    sleep_for(200us);
    link.near.write_all("a");
    EXPECT_EQ(read_text(link.near, 1), "a");
    answerer.join();
  }
  EXPECT_EQ(descriptor_count(), descriptors);
}

FIBER_TEST(Reactor, AReaderAndAWriterMayBeOnDifferentWorkers) {
  Connection link;
  const std::string sent = pattern(2 << 20);
  ThreadPool other{{.core_threads = 1}};
  auto mirror = spawn([&] {
    for (std::size_t i = 0; i < sent.size(); i += 4096)
      link.far.write_all(read_text(link.far, 4096));
  });
  auto writer = spawn(other, [&] { link.near.write_all(sent); });
  EXPECT_TRUE(read_text(link.near, sent.size()) == sent);
}

FIBER_TEST(Reactor, ManyAcceptorsShareAListener) {
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  const auto greet = [&] {
    const std::error_code error = error_of([&] {
      while (true) listener.accept().write_all("hi");
    });
    EXPECT_EQ(error, std::errc::bad_file_descriptor);
  };
  std::thread plain{greet};
  scope([&](Scope& acceptors) {
    for (int i = 0; i < 6; ++i) acceptors.launch(i < 4 ? Context{} : Migrating{}, greet);
    parallel_for(scaled(400), 8, [&](std::size_t) {
      TcpStream client = TcpStream::connect(listener.local_address());
      EXPECT_EQ(read_to_end(client), "hi");
    });
    listener.close();
  });
  plain.join();
}

TEST(Reactor, AWaiterOutlivesTheThreadThatItSharedADescriptorWith) {
  for (const bool first_is_worker : {true, false}) {
    Connection link;
    const auto wait = [&] { wait_readable(link.far.native_handle()); };
    std::optional<ThreadPool> passing{std::in_place, ThreadPool::Options{.core_threads = 1}};
    const auto briefly = [&] { EXPECT_FALSE(try_with_timeout(20ms, wait)); };
    std::thread first{[&] { first_is_worker ? run(*passing, briefly) : briefly(); }};
    sleep_for(5ms);
    auto second = spawn(wait);
    first.join();
    passing.reset();
    link.near.write_all("a");
    EXPECT_EQ(outcome_of([&] { second.await(); }), "returned");
  }
}

TEST(Reactor, ASocketIsServedWhileTheOnlyWorkerIsNeverIdle) {
  ThreadPool one{{.core_threads = 1}};
  Connection link;
  std::atomic<bool> served{false};
  const std::vector<std::function<void()>> busy_work{
      [] { yield(); },
      [] { spawn([] {}).await(); },
      [udp = std::make_shared<net::UdpSocket>(net::UdpSocket::bind("127.0.0.1", 0))] {
        udp->send_to("always ready", udp->local_address());
      },
  };
  for (const auto& step : busy_work) {
    served = false;
    Event begun;
    auto reader = spawn(one, [&] { served = read_text(link.far, 1) == "a"; });
    auto hog = spawn(one, [&] {
      for (begun.set(); !served;) step();
    });
    begun.wait();
    link.near.write_all("a");
    EXPECT_TRUE(hold_thread_until([&] { return served.load(); }));
  }
}

/// One of two workers is held until stage 2, so what a test spawns starts on the other.
class AStuckWorker : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(reach(1)); }

  bool reach(int wanted) const {
    return hold_thread_until([&] { return stage >= wanted; });
  }
  /// Blocks the calling worker, and returns whether the reader went on without it.
  bool block_until_read() const {
    return hold_thread_until([&] { return stage == 3 || held_back_by_tool(two); });
  }

  ThreadPool two{{.core_threads = 2}};
  Connection link;
  std::atomic<int> stage{0};
  Deferred<void> other_worker = spawn(two, [this] {
    stage = 1;
    EXPECT_TRUE(reach(2));
  });
};

// The reader waits on the same worker that is then blocked, and has to finish on the other one.
TEST_F(AStuckWorker, DelaysOnlyItsPinnedFibers) {
  auto reader = spawn(two + Migrating{}, [&] {
    char byte = 0;
    link.far.read_exact({&byte, 1});
    stage = 3;
  });
  auto blocker = spawn(two, [&] {
    sleep_for(1ms);
    stage = 2;
    return block_until_read();
  });
  ASSERT_TRUE(reach(2));
  link.near.write_all("a");
  EXPECT_TRUE(blocker.await());
}

// Its last read waits for an edge that has been used up, and the worker never polls again.
TEST_F(AStuckWorker, DoesNotKeepLeftoversFromAMigratingFiber) {
  Event answered;
  auto reader = spawn(two + Migrating{}, [&] {
    char byte = 0;
    link.far.read_exact({&byte, 1});
    link.far.write_all({&byte, 1});
    answered.set();
    link.far.read_exact({&byte, 1});
    stage = 3;
  });
  auto blocker = spawn(two, [&] {
    sleep_for(1ms);
    link.near.write_all("ab");
    answered.wait();
    if (stage < 2) stage = 2;
    return block_until_read();
  });
  EXPECT_TRUE(blocker.await());
}

long context_switches() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

TEST(Reactor, IdleWaitersCostNoWakeUps) {
  if (under_tsan()) GTEST_SKIP() << "its own thread wakes ten times a second";
  in_new_process([] {
    std::array<Connection, 4> links;
    TcpListener listener = TcpListener::bind("127.0.0.1", 0);
    OwnedScope waiters;
    waiters.launch([&] { listener.accept(); });
    waiters.launch([&] { read_text(links[0].far, 1); });
    waiters.launch(Migrating{}, [&] { read_text(links[1].far, 1); });
    waiters.launch(dispatchers::unconfined(), [&] { read_text(links[2].far, 1); });
    waiters.launch([&] { with_timeout(1h, [&] { read_text(links[3].far, 1); }); });
    // Memory is returned for some seconds, so this looks for one quiet spell.
    bool quiet = false;
    for (int spell = 0; spell < 60 && !quiet; ++spell) {
      const long switches = context_switches();
      const std::clock_t cpu = std::clock();
      std::this_thread::sleep_for(250ms);
      quiet = context_switches() - switches <= 1 && std::clock() - cpu < CLOCKS_PER_SEC / 100;
    }
    EXPECT_TRUE(quiet);
  });
}

TEST(Reactor, ShutdownLeavesNoDescriptorOrThread) {
  in_new_process([] {
    std::thread{[] {}}.join();  // a sanitizer starts a thread of its own with the first
    const std::size_t descriptors = descriptor_count();
    const std::size_t threads = thread_count();
    for (int round = 0; round < 5; ++round) {
      converse(Pinned{}, Migrating{});
      converse(dispatchers::io(), dispatchers::unconfined());
      ASSERT_TRUE(shutdown(20s));
      EXPECT_EQ(descriptor_count(), descriptors);
      EXPECT_TRUE(hold_thread_until([&] { return thread_count() == threads; }));
    }
  });
}

TEST(Reactor, AWaitThatGetsNoBackgroundThreadLeavesNoDescriptor) {
  if (under_asan() || under_tsan()) GTEST_SKIP() << "the tool cannot survive the failed start";
  in_new_process([] {
    auto [near, far] = net::UnixStream::pair();
    const std::size_t descriptors = descriptor_count();
    const auto limit = forbid_new_threads();
    const auto read = [&far = far] {
      std::array<char, 1> byte;
      far.read_some(byte);
    };
    EXPECT_THAT(outcome_of([&] { run(dispatchers::unconfined(), read); }),
                testing::HasSubstr("RLIMIT_NPROC"));
    ASSERT_TRUE(shutdown(20s));
    EXPECT_EQ(descriptor_count(), descriptors);
  });
}

TEST(Reactor, WorksWithoutEpollPwait2) {
  for (const unsigned error : {ENOSYS, EPERM}) {
    in_new_process([error] {
      if (!under_emulator()) deny(SYS_epoll_pwait2, error);  // it has neither seccomp nor that call
      converse(Pinned{}, Migrating{});
      Connection link;
      run([&] {
        const std::clock_t cpu = std::clock();
        EXPECT_GE(time_of([&] { try_with_timeout(100ms, [&] { read_text(link.far, 1); }); }),
                  100ms);
        EXPECT_LT(std::clock() - cpu, CLOCKS_PER_SEC / 20);
      });
    });
  }
}

// The socket must not go back to the reactor of the thread that ended. The next new thread inherits
// that one, and would take the socket for subscribed.
TEST(Reactor, ASubscriptionMayFailWhileTheThreadThatHadItEnds) {
  if (under_emulator()) GTEST_SKIP() << "it has no seccomp";
  in_new_process([] {
    Connection link;
    const auto wait_in_vain = [](TcpStream& end) {
      EXPECT_FALSE(try_with_timeout(5ms, [&] { read_text(end, 1); }));
    };
    std::latch subscribed{1}, may_end{1}, filtered{1}, refusal_seen{1}, finished{1};
    std::thread leaving{[&] { wait_in_vain(link.far), subscribed.count_down(), may_end.wait(); }};
    subscribed.wait();

    pollfd subscribing{.fd = -1, .events = POLLIN, .revents = 0};
    std::thread refused{[&] {
      wait_in_vain(link.near);  // which opens its reactor
      subscribing.fd = suspend_calls_of(SYS_epoll_ctl);
      filtered.count_down();
      EXPECT_EQ(error_of([&] { read_text(link.far, 1); }), std::errc::function_not_supported);
      refusal_seen.count_down();
      finished.wait();
    }};
    filtered.wait();
    ASSERT_EQ(poll(&subscribing, 1, 20'000), 1);
    may_end.count_down();
    std::this_thread::sleep_for(20ms);  // it should now be waiting for the outcome
    close(subscribing.fd);
    leaving.join();
    refusal_seen.wait();

    std::thread{[&] {
      EventLoop loop;
      auto writer = spawn(loop, [&] { link.near.write_all("a"); });  // once the read is waiting
      EXPECT_EQ(try_with_timeout(20s, [&] { return read_text(link.far, 1); }), "a");
    }}.join();
    finished.count_down();
    refused.join();
  });
}

TEST(Reactor, AForkedChildLeavesItsParentsSubscriptionsAlone) {
  in_new_process([] {
    Connection link;
    const auto answer_later = [&] {
      return std::jthread{[&] {
        std::this_thread::sleep_for(5ms);
        link.near.write_all("a");
      }};
    };
    answer_later(), read_text(link.far, 1);
    const pid_t child = fork();
    if (child == 0) {
      link.far.close();
      _exit(0);
    }
    ASSERT_EQ(waitpid(child, nullptr, 0), child);
    const std::jthread answerer = answer_later();
    EXPECT_EQ(with_timeout(20s, [&] { return read_text(link.far, 1); }), "a");
  });
}

TEST(Reactor, ASimulationRefusesToWaitForARealSocket) {
  Connection link;
  EXPECT_THAT(outcome_of([&] { sim::run([&] { read_text(link.far, 1); }); }),
              HasSubstr("virtual time cannot wait for a real descriptor"));
}

// ---- Any descriptor.

FIBER_TEST(Readiness, ABorrowedNumberMayBeReusedAfterEachWait) {
  for (int round = 0; round < 3; ++round) {
    const Pipe pipe;
    wait_writable(pipe.ends[1]);
    EXPECT_FALSE(try_with_timeout(1ms, [&] { wait_readable(pipe.ends[0]); }));
    auto writer = spawn([&] { EXPECT_EQ(write(pipe.ends[1], "a", 1), 1); });
    wait_readable(pipe.ends[0]);
    wait_readable(pipe.ends[0]);  // the byte is still there
    char byte = 0;
    EXPECT_EQ(read(pipe.ends[0], &byte, 1), 1);
    writer.await();
  }
}

FIBER_TEST(Readiness, SelectsAmongDescriptorsAndChannels) {
  const Pipe pipe;
  Channel<int> channel{1};
  const auto choose = [&] {
    return select(on_readable(pipe.ends[0], [] { return 0; }),
                  on_receive(channel, [](std::optional<int> value) { return *value; }));
  };
  auto first = start_waiting(choose);
  channel.send(7);
  EXPECT_EQ(first.await(), 7);
  auto second = start_waiting(choose);
  EXPECT_EQ(select(on_writable(pipe.ends[1], [&] { return write(pipe.ends[1], "a", 1); })), 1);
  EXPECT_EQ(second.await(), 0);
}

FIBER_TEST(Readiness, AFileIsAlwaysReadyAndABadNumberIsAnError) {
  const Descriptor file{open("/proc/self/exe", O_RDONLY | O_CLOEXEC)};
  EXPECT_FALSE(error_of([&] { wait_readable(file.native_handle()); }));
  for (const int fd : {-1, 250, INT_MAX}) {
    EXPECT_EQ(error_of([&] { wait_readable(fd); }), std::errc::bad_file_descriptor);
  }
}

// ---- Signals.

FIBER_TEST(Signals, ReachEverySetThatNamesThem) {
  SignalSet both{SIGUSR1, SIGUSR2};
  SignalSet one{SIGUSR1};
  auto waiting = start_waiting([&] { return one.wait(); });
  kill(getpid(), SIGUSR1);
  EXPECT_EQ(waiting.await(), SIGUSR1);
  EXPECT_EQ(both.wait(), SIGUSR1);
  kill(getpid(), SIGUSR2);
  const auto number = [](int signal) { return signal; };
  EXPECT_EQ(select(on_signal(one, number), on_signal(both, number)), SIGUSR2);
  EXPECT_FALSE(try_with_timeout(1ms, [&] { return both.wait(); }));
}

TEST(Signals, AreKeptUntilTakenAndThenTheOldActionIsBack) {
  std::signal(SIGUSR1, SIG_IGN);
  {
    SignalSet signals{SIGUSR1};
    raise(SIGUSR1);
    when_cancelled([&] { EXPECT_EQ(outcome_of([&] { signals.wait(); }), "Cancelled"); });
    EXPECT_EQ(signals.wait(), SIGUSR1);
  }
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), SIG_IGN);
  for (const int signal : {SIGKILL, SIGSEGV, 0, -1, 32, 65}) {
    EXPECT_THROW(SignalSet{signal}, std::invalid_argument);
  }
}

}  // namespace
}  // namespace weft::test
