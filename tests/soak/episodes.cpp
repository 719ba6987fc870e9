#include "soak/episodes.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <shared_mutex>
#include <weft/net.hpp>

#include "base/kernel.hpp"
#include "fiber/thread.hpp"

namespace weft::soak {
namespace {

using Count = std::atomic<std::int64_t>;
using detail::relaxed;

Count tokens{0};

/// Counts itself, so that a leak or a second destruction shows.
class Token {
 public:
  explicit Token(std::int64_t held = 0) noexcept : value{held} { tokens.fetch_add(1, relaxed); }
  Token(Token&& other) noexcept : Token{std::exchange(other.value, 0)} {}
  ~Token() { tokens.fetch_sub(1, relaxed); }

  std::int64_t value;
};

struct Planted {};

/// Checks an invariant however the episode ends.
template <class F>
struct AtEnd {
  F check;
  ~AtEnd() { check(); }
};
template <class F>
AtEnd(F) -> AtEnd<F>;

Duration moment(Random& random) { return std::chrono::microseconds{1 << random.below(10)}; }

void pause(Random& random) {
  // The delays slow locks down so much that their own policy would seldom bias them.
  if (random.one_in(16) && detail::heavy_fence_available()) detail::this_thread().bias.resume();
  if (random.one_in(4)) yield();
  if (random.one_in(32)) sleep_for(moment(random));
}

/// Runs `count` fibers in any contexts, and waits for them.
void crowd(Random& random, unsigned count, auto body) {
  scope([&](Scope& members) {
    for (unsigned index = 0; index < count; ++index) {
      members.launch(any_context(random), [&body, index, own = random.split(),
                                           token = Token{}]() mutable { body(own, index); });
    }
  });
}

void messages(Random random) {
  const auto any_capacity = [&] {
    return std::array<std::size_t, 4>{0, 1, 8, unlimited}[random.below(4)];
  };
  std::array<Channel<Token>, 2> lanes{Channel<Token>{any_capacity()},
                                      Channel<Token>{any_capacity()}};
  Count in_flight{0};
  const auto take = [&](std::optional<Token> token) {
    if (token) in_flight.fetch_sub(token->value, relaxed);
    return token.has_value();
  };
  const AtEnd conserved{[&] {
    for (Channel<Token>& lane : lanes) {
      while (lane.size() != 0) take(lane.try_receive());
    }
    expect(in_flight == 0, "sent = received + queued");
  }};
  const auto produce = [&](Random& own, unsigned) {
    for (unsigned left = own.below(100); left > 0; --left) {
      const std::int64_t value = 1 + own.below(1'000'000);
      const auto sent = [&] { in_flight.fetch_add(value, relaxed); };
      const auto send = [&] { lanes[own.below(2)].send(Token{value}), sent(); };
      const unsigned how = own.below(4);
      if (how == 0) try_with_timeout(moment(own), send);
      if (how == 1)
        select(on_send(lanes[0], Token{value}, sent), on_send(lanes[1], Token{value}, sent));
      if (how > 1) send();
      pause(own);
    }
  };
  const auto consume = [&](Random& own, unsigned) {
    while (select_fairly(on_receive(lanes[0], take), on_receive(lanes[1], take),
                         on_timeout(moment(own), [] { return true; }))) {
      if (own.one_in(4))
        try_with_timeout(moment(own), [&] { take(lanes[own.below(2)].receive()); });
      pause(own);
    }
  };
  crowd(random, 2, [&](Random& own, unsigned side) {
    if (side == 0) return crowd(own, 1 + own.below(4), consume);
    crowd(own, 1 + own.below(4), produce);
    for (Channel<Token>& lane : lanes) lane.close();
  });
}

/// Returns 2 to the power of `depth`, unless it throws.
Token branch(Random random, Count& running, int depth) {
  static FiberLocal<Token> local;
  running.fetch_add(1, relaxed);
  const AtEnd counted{[&] { running.fetch_sub(1, relaxed); }};
  ++local->value;
  pause(random);
  if (random.one_in(300)) throw Planted{};
  if (depth == 0) return Token{1};
  const auto child = [&] {
    return [&running, depth, own = random.split()] { return branch(own, running, depth - 1); };
  };
  const auto sum = [](auto left, auto right) {
    return Token{left.await().value + right.await().value};
  };
  switch (random.below(8)) {
    case 0:
      return scope([&](Scope& both) {
        return sum(both.async(child()), both.async(any_context(random), child()));
      });
    case 1:
      return Token{with_context(any_context(random), child()).value + shield(child()).value};
    case 2:
      return Token{2 * first_success(child(), child()).value};
    case 3:
      try_with_timeout(moment(random), child());
      break;
    case 4: {
      OwnedScope owner{any_context(random) + OnError{expect_explained}};
      const Job job = owner.launch(child());
      pause(random);
      if (random.one_in(2)) job.cancel(), job.join();
      break;
    }
    case 5: {
      const auto [left, right] = await_all(spawn(child()), spawn(any_context(random), child()));
      return Token{left.value + right.value};
    }
    default:
      break;
  }
  return sum(spawn(child()), spawn(child()));
}

void tree(Random random) {
  Count running{0};
  const AtEnd structured{[&] { expect(running == 0, "no job outlives its parent"); }};
  const int depth = static_cast<int>(random.below(7));
  expect(branch(random, running, depth).value == 1 << depth, "a tree's result is whole");
}

/// Stays in a critical section for a while, among at most `most`.
void occupy(Random& random, Count& inside, std::int64_t most, std::int64_t weight = 1) {
  const AtEnd left{[&] { inside.fetch_sub(weight, relaxed); }};
  expect(inside.fetch_add(weight, relaxed) + weight <= most, "a lock excludes");
  pause(random);
}

void locks(Random random) {
  constexpr int permits = 3;
  constexpr int everybody = 8;
  Mutex mutex;
  SharedMutex shared;
  Semaphore semaphore{permits};
  std::array<Count, 3> inside{};
  const AtEnd conserved{[&] {
    int left = 0;
    while (semaphore.try_acquire()) ++left;
    expect(left == permits, "no permit is lost or made");
  }};
  crowd(random, 2 + random.below(everybody - 1), [&](Random& own, unsigned) {
    for (unsigned left = own.below(60); left > 0; --left) {
      if (own.one_in(2)) {
        const std::lock_guard lock{mutex};
        occupy(own, inside[0], 1);
      } else if (own.one_in(2)) {
        try_with_timeout(moment(own), [&] {
          semaphore.acquire();
          const AtEnd released{[&] { semaphore.release(); }};
          occupy(own, inside[1], permits);
        });
      } else if (own.one_in(3)) {
        const std::lock_guard lock{shared};
        occupy(own, inside[2], everybody, everybody);
      } else {
        const std::shared_lock lock{shared};
        occupy(own, inside[2], everybody);
      }
    }
  });
}

void turns(Random random) {
  const unsigned players = 2 + random.below(4);
  Mutex mutex;
  ConditionVariable changed;
  unsigned turn = 0;
  unsigned rounds = 0;
  Barrier barrier{players, [&] { expect(turn == ++rounds * players, "a phase ends after all"); }};
  Once once;
  int calls = 0;
  crowd(random, players, [&](Random& own, unsigned player) {
    call_once(once, [&] { pause(own), ++calls; });
    expect(calls == 1, "Once runs once");
    for (int round = 0; round < 8; ++round) {
      std::unique_lock lock{mutex};
      const auto wait = [&] { changed.wait(lock, [&] { return turn % players == player; }); };
      while (!try_with_timeout(16 * moment(own), wait)) {
      }
      ++turn;
      changed.notify_all();
      lock.unlock();
      barrier.arrive_and_wait();
    }
  });
}

// The waiter frees each at once, under the feet of whoever woke it.
void short_lives(Random random) {
  scope([&](Scope& wakers) {
    for (int round = 0; round < 20; ++round) {
      auto latch = std::make_unique<Latch>(2);
      struct CountDown {
        void operator()(Latch* target) const { target->count_down(); }
      };
      std::array<std::unique_ptr<Latch, CountDown>, 2> duties;
      for (auto& duty : duties) duty.reset(latch.get());
      const AtEnd waited{[&] {
        duties = {};
        while (!latch->try_wait()) {
          try {
            shield([&] { latch->wait(); });
          } catch (const std::bad_alloc&) {
          }
        }
      }};
      for (auto& duty : duties) wakers.launch(any_context(random), [held = std::move(duty)] {});
    }
  });
}

void continuations(Random random) {
  Count undelivered{0};
  const AtEnd conserved{[&] { expect(undelivered == 0, "a resume that succeeds is received"); }};
  scope([&](Scope& callbacks) {
    for (int round = 0; round < 20; ++round) {
      try_with_timeout(moment(random), [&] {
        const Token result = suspend<Token>([&](const Continuation<Token>& waiter) {
          callbacks.launch(
              any_context(random), [&undelivered, waiter, own = random.split()]() mutable {
                const AtEnd resumed{
                    [&] { undelivered.fetch_add(waiter.resume(Token{1}) ? 1 : 0, relaxed); }};
                pause(own);
              });
        });
        undelivered.fetch_sub(result.value, relaxed);
      });
    }
  });
}

void pools(Random random) {
  const std::size_t core = 1 + random.below(2);
  ThreadPool pool{
      {.core_threads = core, .max_threads = core + random.below(3), .keep_alive = moment(random)}};
  LimitedDispatcher serial{random.one_in(2) ? pool : dispatchers::cpu(), 1};
  Count inside{0};
  crowd(random, 1 + random.below(12), [&](Random& own, unsigned) {
    with_context(own.one_in(2) ? Context{pool} : pool + Migrating{}, [&] {
      for (int round = 0; round < 8; ++round) {
        const int error_number = errno = 1 + int(own.below(100));
        pause(own);
        expect(errno == error_number, "each fiber keeps its errno");
      }
    });
    with_context(serial, [&] {
      for (int round = 0; round < 8; ++round, pause(own)) {
        expect(inside.fetch_add(1, relaxed) == 0, "a view of one runs one fiber at a time");
        inside.fetch_sub(1, relaxed);
      }
    });
  });
}

void generators(Random random) {
  const std::int64_t count = random.below(50);
  Generator<Token> numbers{[&](Generator<Token>::Yield& give) {
    for (std::int64_t number = 0; number < count; ++number) pause(random), give(Token{number});
  }};
  std::int64_t next = 0;
  for (const Token& number : numbers) {
    expect(number.value == next++, "a generator keeps its order");
    if (random.one_in(100)) return;
    pause(random);
  }
  expect(next == count, "a generator ends at its end");
}

/// Sends a numbered stream one way, and checks that it arrives whole and in order.
void stream_between(Random& random, net::Stream& writer, net::Stream& reader) {
  const std::size_t total = std::size_t{1} << random.below(19);
  crowd(random, 2, [&](Random& own, unsigned side) {
    std::array<unsigned char, 4096> bytes;
    std::size_t done = 0;
    while (side == 0 && done < total) {
      const std::size_t size = std::min<std::size_t>(1 + own.below(bytes.size()), total - done);
      for (std::size_t i = 0; i < size; ++i) bytes[i] = (done++) % 251;
      writer.write_all(std::span{bytes}.first(size));
      pause(own);
    }
    if (side == 0) return writer.shutdown_write();
    for (bool ended = false; !ended; pause(own)) {
      const auto check = [&](std::size_t size) {
        for (std::size_t i = 0; i < size; ++i) expect(bytes[i] == (done++) % 251, "bytes in order");
        ended = size == 0;
      };
      if (own.one_in(2)) {
        select(net::on_read(reader, bytes, check), on_timeout(moment(own), [] {}));
      } else {
        try_with_timeout(moment(own), [&] { check(reader.read_some(bytes)); });
      }
    }
    expect(done == total, "a stream arrives whole");
  });
}

void sockets(Random random) {
  auto [near, far] = net::UnixStream::pair();
  stream_between(random, near, far);
  crowd(random, 2, [&, &near = near](Random& own, unsigned side) {
    pause(own);
    if (side == 0) return near.close();
    std::array<char, 1> byte;
    std::error_code error;
    near.read_some(byte, error);
    expect(bool{error}, "closing a socket fails its reader");
  });
  if (!random.one_in(4)) return;
  auto listener = net::TcpListener::bind("127.0.0.1", 0);
  auto accepted = spawn(any_context(random), [&] { return listener.accept(); });
  auto client = net::TcpStream::connect("127.0.0.1", listener.port());
  auto server = accepted.await();
  const AtEnd no_time_wait{[&] { server.reset(); }};
  stream_between(random, server, client);
}

Task<> add_up(Channel<Token>& numbers, Mutex& mutex, Count& sum, Random random) {
  const auto take = [&]() -> Task<bool> {
    const std::optional<Token> number = co_await co::receive(numbers);
    const auto lock = co_await co::lock(mutex);
    if (number) sum.store(sum.load(relaxed) + number->value, relaxed);
    co_return number.has_value();
  };
  for (std::optional<bool> more; more.value_or(true);) {
    more = co_await co::try_with_timeout(moment(random), take);
    if (random.one_in(4)) co_await co::yield();
  }
}

void coroutines(Random random) {
  Channel<Token> numbers{random.below(3)};
  Mutex mutex;
  Count sum{0};
  const std::int64_t last = random.below(100);
  scope([&](Scope& tasks) {
    for (unsigned left = 1 + random.below(4); left > 0; --left) {
      tasks.launch(any_context(random),
                   [&, own = random.split()] { return add_up(numbers, mutex, sum, own); });
    }
    for (std::int64_t number = 1; number <= last; ++number)
      numbers.send(Token{number}), pause(random);
    numbers.close();
  });
  expect(sum == last * (last + 1) / 2, "coroutines receive each message once");
}

void dumps(Random random) {
  pause(random);
  expect(!dump_fibers({.backtraces = random.one_in(8)}).empty(), "a dump says something");
}

constexpr std::array all_episodes{
    messages, tree,       locks,   turns,      short_lives, continuations,
    pools,    generators, sockets, coroutines, dumps,
};

}  // namespace

const std::span<const Episode> episodes{all_episodes};

Context any_context(Random& random) {
  Context context = random.one_in(2) ? Context{Pinned{}} : Context{Migrating{}};
  if (random.one_in(8)) context = context + StackSize{std::size_t{128 << 10} << random.below(4)};
  if (random.one_in(8)) context = context + Name{"soak"};
  if (random.one_in(16)) return context + dispatchers::unconfined();
  return context + (random.one_in(12) ? dispatchers::io() : dispatchers::cpu());
}

std::int64_t live_tokens() { return tokens; }

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "weft-soak: this did not hold: %s\n", what);
  std::abort();
}

void expect_explained(const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const Planted&) {
  } catch (const Cancelled&) {
  } catch (const JobCancelledError&) {  // a sibling's failure came first
  } catch (const std::bad_alloc&) {
    expect(failures_are_expected(), "memory runs out only when it is made to");
  } catch (const std::system_error& error) {
    expect(failures_are_expected(), error.what());
  } catch (const std::exception& error) {
    // A callback that is cancelled before it starts drops its continuation.
    expect(std::string_view{error.what()}.find("dropped unresumed") != std::string_view::npos,
           error.what());
  }
}

}  // namespace weft::soak
