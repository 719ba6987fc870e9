// A user's program with one clean case, which shares plain data through every kind of hand-off, and
// some with a planted fault. Usage: subject CASE
#include <array>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>
#include <weft/net.hpp>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using namespace weft;

// Too long for a string's own buffer, so that it also crosses between fibers as heap memory.
const std::string text(100, 'x');
constexpr int crowd_size = 6;

void require(bool condition) {
  if (!condition) std::abort();
}

void crowd(const Context& context, auto body) {
  scope([&](Scope& members) {
    for (int i = 0; i < crowd_size; ++i) members.launch(context, [&body, i] { body(i); });
  });
}

void jobs() {
  std::string data = text;
  require(spawn([&, copy = text] { return data += copy; }).await() == data);
  std::array<std::string, crowd_size> parts;
  crowd(Name{text}, [&](int i) { spawn([&] { parts[i] = data; }).await(); });
  require(parts.back() == data);

  auto polled = spawn([&] { data = text; });
  while (!polled.job().is_completed()) yield();
  data.clear();
  {
    auto dropped = spawn([&, copy = text] { data = copy; });
  }
  data.clear();
  require(first_success([] { return text; }, [] { return sleep_for(1h), text; }) == text);
  global_scope().launch([&] { data = text; }).join();
  data.clear();
}

void failure_and_cancellation() {
  static const ContextKey<std::string> key;
  try {
    crowd(key(text) + OnError{[copy = text](const std::exception_ptr&) {}},
          [](int i) { i % 2 == 0 ? throw std::runtime_error{*key.get()} : await_cancellation(); });
  } catch (const std::runtime_error& error) {
    require(error.what() == text);
  }
  std::string reason;
  Event started;
  auto worker = spawn([&] {
    for (started.set(); !is_cancelled();) shield(yield);
    require(reason == text);
  });
  started.wait();
  reason = text;
  worker.cancel();
  crowd({},
        [](int i) { try_with_timeout(i * 100us, [] { crowd({}, [](int) { sleep_for(1h); }); }); });
}

// One side writes and then signals, and the other waits and then writes.
void hand_over(auto signal, auto wait) {
  std::string data;
  crowd({}, [&](int i) {
    if (i == 0) data = text, signal();
    if (i == 1) wait(), data.clear();
  });
}

void primitives() {
  Event event;
  hand_over([&] { event.set(); }, [&] { event.wait(); });
  Semaphore semaphore{0};
  hand_over([&] { semaphore.release(); }, [&] { semaphore.acquire(); });
  Channel<int> rendezvous;
  hand_over([&] { rendezvous.send(1); }, [&] { rendezvous.receive(); });
  hand_over([&] { rendezvous.receive(); }, [&] { rendezvous.send(1); });
  hand_over([&] { rendezvous.close(); }, [&] { select(on_receive(rendezvous, [](auto) {})); });
  auto ends = net::UnixStream::pair();
  std::array<char, 1> byte;
  hand_over([&] { ends.first.write_all("x"); }, [&] { ends.second.read_exact(byte); });

  Latch latch{crowd_size};
  Barrier barrier{crowd_size};
  Once once;
  Mutex mutex;
  SharedMutex shared;
  ConditionVariable changed;
  Channel<std::string> queue{unlimited};
  std::array<std::string, crowd_size> parts;
  std::string setting;
  std::string log;
  int turn = 0;
  crowd({}, [&](int i) {
    parts[i] = text;
    latch.count_down(), latch.wait();
    require(parts[crowd_size - 1 - i] == text);
    barrier.arrive_and_wait();
    parts[i].clear();
    once.call([&] { setting = text; });
    require(setting == text);
    for (int n = 0; n < 20; ++n) queue.send(text);
    require(queue.receive() == text);
    (std::unique_lock{shared}, log += 'y');
    require((std::shared_lock{shared}, log.size()) != 0);
    std::unique_lock lock{mutex};
    changed.wait(lock, [&] { return turn == i; });
    ++turn;
    changed.notify_all();
  });

  std::jthread callback;
  require(text == suspend<std::string>([&](const Continuation<std::string>& waiter) {
            callback = std::jthread{[&, waiter] { setting.clear(), waiter.resume(text); }};
          }));
  require(setting.empty());
}

void confinement() {
  const auto share = [](Dispatcher& serial) {
    std::string data;
    crowd(serial, [&](int) { data += text, yield(), data += text; });
    require(data.size() == 2 * crowd_size * text.size());
  };
  LimitedDispatcher view{dispatchers::cpu(), 1};
  share(view);
  share(dispatchers::main_thread());
  std::string last_words;
  {
    ThreadPool one{{.core_threads = 1}};
    share(one);
    global_scope().launch(one, [&] { last_words = text; });
  }
  require(last_words == text);
  with_context(dispatchers::io(), [&] { last_words.clear(); });
  with_context(dispatchers::unconfined(), [&] { sleep_for(10us), last_words = text; });
}

void state_of_threads_and_fibers() {
  static thread_local int visits = 0;
  static FiberLocal<std::string> own;
  crowd(Pinned{}, [](int i) { ++visits, errno = i, yield(), require(errno == i), ++visits; });
  crowd({}, [](int) {
    *own = text;
    Generator<std::string> lines{[](Generator<std::string>::Yield& give) {
      while (true) sleep_for(10us), give(*own);
    }};
    require(*lines.begin() == text);
  });
}

Task<> append(std::string& data, Mutex& mutex) {
  const std::string copy = text;
  co_await co::sleep_for(10us);
  const auto lock = co_await co::lock(mutex);
  co_await co::yield();
  data += copy;
}

void coroutines() {
  std::string data;
  Mutex mutex;
  scope([&](Scope& tasks) {
    for (int i = 0; i < crowd_size; ++i) tasks.launch([&] { return append(data, mutex); });
  });
  require(data.size() == crowd_size * text.size());
}

void clean() {
  // Stopping in between makes the later rounds run on stacks that were given back.
  for (const Context& affinity : {Context{Pinned{}}, Context{Migrating{}}, Context{Pinned{}}}) {
    for (const auto part : {jobs, failure_and_cancellation, primitives, confinement,
                            state_of_threads_and_fibers, coroutines}) {
      for (int round = 0; round < 4; ++round) run(affinity, part);
    }
    require(shutdown(1min));
  }
}

// Only the waiting fiber's stack points at the memory, which is therefore no leak.
void exit_while_waiting() {
  Event& holding = global_scope().own<Event>();
  global_scope().launch([&] {
    const std::vector<char> memory(4321);
    holding.set();
    await_cancellation();
  });
  holding.wait();
  sleep_for(20ms);
}

void thread_local_heap() {
  static thread_local std::string buffer;
  run([] { crowd(Pinned{}, [](int) { buffer += text, yield(), buffer += text; }); });
}

volatile std::size_t one_too_many = 16;
int contested = 0;

void stack_overflow() {
  run([] {
    std::array<char, 16> local{};
    yield();
    local.data()[one_too_many] = 1;
  });
}

void heap_overflow() {
  run([] { yield(), std::vector<char>(16).data()[one_too_many] = 1; });
}

void leak() {
  run([] { new char[4321]; });
}

void race() {
  run([] {
    scope([](Scope& both) {
      both.launch([] { ++contested; });
      both.launch([] { ++contested; });
    });
  });
}

void race_across_waits() {
  run([] {
    auto early = spawn([] { yield(), ++contested, sleep_for(1ms); });
    auto late = spawn([] { sleep_for(20ms), ++contested; });
    late.await();
    early.await();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> cases{
      {"clean", clean},
      {"exit_while_waiting", exit_while_waiting},
      {"thread_local_heap", thread_local_heap},
      {"stack_overflow", stack_overflow},
      {"heap_overflow", heap_overflow},
      {"leak", leak},
      {"race", race},
      {"race_across_waits", race_across_waits},
  };
  cases.at(argc == 2 ? argv[1] : "")();
}
