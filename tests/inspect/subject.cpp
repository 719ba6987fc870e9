// The program that tools_test.py looks into. Its one argument names a scene.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <weft/net.hpp>
#include <weft/weft.hpp>

using namespace std::chrono_literals;
using weft::Name;

namespace {

constexpr auto awkward_name = "a \"quoted\" \\ name\nin two lines: grüß 繊維 🧵";

// These keep their frames: none is inlined, and none ends in a tail call.
[[gnu::noinline]] void wait_for_reply(weft::Event& reply, int request) {
  volatile int request_id = request;
  reply.wait();
  request_id = request_id + 1;
}

[[gnu::noinline]] void handle_request(weft::Event& reply) {
  wait_for_reply(reply, 4242);
  asm volatile("");
}

[[gnu::noinline]] void take_the_lock(std::mutex& mutex) { const std::lock_guard lock{mutex}; }

[[gnu::noinline]] void sleep_holding(std::mutex& mutex, weft::Event& held) {
  const std::lock_guard lock{mutex};
  held.set();
  while (true) weft::sleep_for(1ms);
}

[[gnu::noinline]] void burn_inner(std::chrono::milliseconds time) {
  const auto until = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < until) {
    for (int i = 0; i < 100'000; ++i) asm volatile("");
  }
}

[[gnu::noinline]] void burn_outer() {
  for (int round = 0; round < 20; ++round) {
    burn_inner(5ms);
    weft::yield();
  }
}

weft::ThreadPool& solo() {
  static auto& pool = *new weft::ThreadPool{{.name = "solo", .core_threads = 1}};
  return pool;
}

void wait_until_dump_has(const std::string& text) {
  while (weft::dump_fibers({.backtraces = false}).find(text) == std::string::npos) {
    std::this_thread::sleep_for(1ms);
  }
}

/// Two fibers wait for each other, a third blocks its thread, and a fourth never starts.
void deadlock() {
  static auto& left = *new weft::Event;
  static auto& right = *new weft::Event;
  static std::mutex mutex;
  mutex.lock();
  weft::global_scope().launch(Name{"blocker"} + solo(), [] { take_the_lock(mutex); });
  wait_until_dump_has("\"blocker\" on solo: running");
  weft::global_scope().launch(Name{"late"} + solo(), [] {});
  weft::global_scope().launch(Name{"server"}, [] {
    weft::scope([](weft::Scope& scope) {
      scope.launch(Name{"left"}, [] {
        handle_request(right);
        left.set();
      });
      scope.launch(Name{awkward_name}, [] {
        left.wait();
        right.set();
      });
    });
  });
  wait_until_dump_has("waiting for children");
  wait_until_dump_has("2 fibers on weft-cpu: waiting for Event");
  std::this_thread::sleep_for(50ms);  // a thread says that it will block a moment before it does
}

void hang() {
  std::puts("ready");
  std::fflush(stdout);
  while (true) pause();
}

void stall_on_mutex(const weft::Context& context) {
  static std::mutex mutex;
  static weft::Event held;
  weft::global_scope().launch(context + Name{"holder"}, [] { sleep_holding(mutex, held); });
  held.wait();
  for (int i = 0; i < 16; ++i) {
    weft::global_scope().launch(context + Name{"taker"}, [] { take_the_lock(mutex); });
  }
  hang();
}

void stall_in_static_initialiser() {
  const auto initialise = [] {
    [[maybe_unused]] static const bool done = [] {
      while (true) weft::sleep_for(1ms);
      return true;
    }();
  };
  weft::global_scope().launch(solo() + Name{"first"}, initialise);
  weft::global_scope().launch(solo() + Name{"second"}, initialise);
  hang();
}

/// No fiber is ever ready to run again.
template <void (*Guarded)(void (*)())>
void stall_on_own_child() {
  weft::global_scope().launch(Name{"holder"}, [] {
    Guarded([] { weft::spawn(Name{"taker"}, [] { Guarded([] {}); }).await(); });
  });
  hang();
}

void under_mutex(void (*code)()) {
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  code();
}

void in_initialiser(void (*code)()) { [[maybe_unused]] static const bool done = (code(), true); }

void stall_on_socket() {
  static auto listener = weft::net::TcpListener::bind("127.0.0.1", 0);
  weft::global_scope().launch(solo() + Name{"acceptor"}, [] { listener.accept(); });
  weft::global_scope().launch(solo() + Name{"blocker"}, [] { pause(); });
  wait_until_dump_has("\"blocker\" on solo: running");
  const auto client = weft::net::TcpStream::connect("127.0.0.1", listener.port());
  hang();
}

/// Keeps a worker of `pool` in `busy` while another fiber is ready to run there.
void hold_up(weft::Dispatcher& pool, void (*busy)()) {
  weft::run(pool, [&] {
    weft::Deferred<void> waiting = weft::spawn(Name{"waiting"}, [] { weft::sleep_for(1ms); });
    weft::yield();
    busy();
    waiting.await();
  });
}

void block() { std::this_thread::sleep_for(400ms); }

void harmless() {
  const std::jthread computing{[] { hold_up(solo(), [] { burn_inner(400ms); }); }};
  const std::jthread on_io{[] {
    weft::ThreadPool elastic{{.core_threads = 1, .max_threads = 2}};
    weft::scope([&](weft::Scope& scope) {
      for (int i = 0; i < 70; ++i) scope.launch(weft::dispatchers::io(), block);
      for (int i = 0; i < 3; ++i) scope.launch(elastic, block);
    });
  }};
  weft::run(block);  // with nothing behind it
}

void converse() {
  weft::run(Name{"main"}, [] {
    weft::Channel<int> channel;
    weft::scope([&](weft::Scope& scope) {
      scope.launch(Name{awkward_name}, [&] {
        for (int i = 0; i < 50; ++i) channel.send(i);
        channel.close();
      });
      scope.launch(Name{"receiver"} + solo(), [&] {
        while (channel.receive()) {
        }
      });
      scope.launch(Name{"bad: \xff\xc0\x80\xed\xa0\x80\xe2\x82"} + weft::dispatchers::main_thread(),
                   [] { weft::sleep_for(20ms); });
    });
  });
}

/// Records faster than anything could be written, since each byte of this name becomes six.
void flood() {
  weft::run(Name{std::string(std::size_t{1} << 18, '\1')}, [] {
    for (int i = 0; i < 200; ++i) weft::yield();
  });
}

void use_stack() {
  weft::run(Name{"deep"}, [] {
    char buffer[40 * 1024];
    buffer[0] = 1;
    asm volatile("" : : "r"(buffer) : "memory");
  });
}

}  // namespace

int main(int, char** arguments) try {
  const std::map<std::string, void (*)()> scenes{
      {"deadlock", [] { deadlock(), weft::dump_fibers_on_signal(SIGUSR1), hang(); }},
      {"crash", [] { deadlock(), std::abort(); }},
      {"mutex", [] { stall_on_mutex({}); }},
      {"migrating", [] { stall_on_mutex(weft::Migrating{}); }},
      {"socket", stall_on_socket},
      {"child-mutex", stall_on_own_child<under_mutex>},
      {"child-static", stall_on_own_child<in_initialiser>},
      {"static", stall_in_static_initialiser},
      {"blocking", [] { hold_up(solo(), [] { block(), block(); }); }},
      {"harmless", harmless},
      {"converse", converse},
      {"converse-and-hang", [] { converse(), hang(); }},
      {"flood", flood},
      {"stack", use_stack},
      {"burn", [] { weft::run([] { weft::spawn(burn_outer).await(), burn_outer(); }); }},
  };
  scenes.at(arguments[1])();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
