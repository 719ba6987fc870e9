// Thread state across suspensions, in the code that an optimiser makes of it. It is built in
// several ways, and uses no test library, whose calls would change what stays in registers.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;

constexpr std::size_t fibers = 16;
constexpr int rounds = 50;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::abort();
}

// Blocking the worker leaves its queue for the others to steal.
void pause_fiber(int round) {
  if (round % 8 == 0) usleep(100);
  round % 2 == 0 ? weft::yield() : weft::sleep_for(20us);
}

[[gnu::noinline]] bool is_this_thread(pthread_t thread) {
  asm volatile("");
  return pthread_equal(thread, pthread_self()) != 0;
}

void use_the_c_library(std::size_t fiber) {
  const int own = 1000 + static_cast<int>(fiber);
  for (int round = 0; round < rounds; ++round) {
    errno = own;
    pause_fiber(round);
    require(errno == own, "errno keeps its value");
    close(-1);
    require(errno == EBADF, "errno is the one that the C library writes");
    require(std::stoi("12") == 12, "std::stoi accepts a number");
    pause_fiber(round + 1);
    try {
      std::stoi("99999999999999999999999");
      require(false, "std::stoi sees an overflow");
    } catch (const std::out_of_range&) {
    }
    require(is_this_thread(pthread_self()), "pthread_self() is this thread");
  }
}

void use_call_once(std::size_t) {
  int calls = 0;
  for (int round = 0; round < rounds; ++round) {
    std::once_flag once;
    std::call_once(once, [&] { ++calls; });
    pause_fiber(round);
  }
  require(calls == rounds, "std::call_once calls its own function");
}

thread_local const std::string thread_tag = std::to_string(gettid());

void use_thread_locals(std::size_t) {
  for (int round = 0; round < rounds; ++round) {
    thread_local const auto owner = std::make_unique<pid_t>(gettid());
    const std::string before = thread_tag;
    pause_fiber(round);
    require(*owner == gettid(), "a block-scope thread_local is this thread's");
    require(thread_tag == before && before == std::to_string(gettid()), "so is a global one");
  }
}

/// Returns how often it moved. After each move, weft has to know which worker it is on.
int roam() {
  static weft::FiberLocal<int> turns;
  const weft::Job self = weft::current_job();
  int moves = 0;
  for (int round = 0; round < rounds; ++round) {
    const pid_t before = gettid();
    ++*turns;
    pause_fiber(round);
    moves += gettid() != before ? 1 : 0;
    require(*turns == round + 1 && weft::current_job() == self, "it is still the same fiber");
    require(weft::spawn([round] { return round; }).await() == round, "it can spawn");
  }
  return moves;
}

}  // namespace

int main() {
  weft::ThreadPool pool{{.core_threads = 4}};
  const auto on_many = [&](const weft::Context& affinity, auto body) {
    // Not parallel_for(), which may call `body` twice on one fiber.
    weft::run(pool + affinity, [&] {
      weft::scope([&](weft::Scope& all) {
        for (std::size_t i = 0; i < fibers; ++i) all.launch([&body, i] { body(i); });
      });
    });
  };
  on_many(weft::Pinned{}, use_the_c_library);
  on_many(weft::Pinned{}, use_call_once);
  on_many(weft::Pinned{}, use_thread_locals);
  on_many(weft::Pinned{}, [](std::size_t) { require(roam() == 0, "a pinned fiber stays"); });

  // The first runs on fresh stacks, where no stale word can hold it back.
  std::atomic<int> moves{0};
  on_many(weft::Migrating{} + weft::StackSize{1 << 20}, [&](std::size_t) { moves += roam(); });
  require(moves > 0, "Migrating fibers move");
  on_many(weft::Migrating{}, use_the_c_library);
  on_many(weft::Migrating{}, use_call_once);

  const weft::ThreadPool::Counters counters = pool.counters();
  std::printf("%d moves seen, %lu migrations, %lu held back\n", moves.load(), counters.migrations,
              counters.held_back);
}
