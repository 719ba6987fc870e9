// Each protocol by itself, where nothing else can supply an ordering that it lacks.
#include <array>
#include <thread>

#include "base/biased_lock.hpp"
#include "base/parker.hpp"
#include "fiber/deque.hpp"
#include "fiber/inbox.hpp"
#include "fiber/strand.hpp"
#include "model/checker.hpp"

namespace weft::model {
namespace {

using namespace detail;
using probe::Access;

/// Runs the bodies at once, the first on the calling thread.
void race(auto first, auto... others) {
  std::array threads{std::thread{others}...};
  first();
  for (std::thread& thread : threads) thread.join();
}

struct Item {
  Item* next = nullptr;
  Item* prev = nullptr;
  Data state;

  void fill() { state.write(1); }
  void consume() {
    expect(state.read() == 1);
    state.write(2);
  }
};

// Two locks, so that one's revoker meets a suspension that the other's has made or is making.
void biased_lock() {
  std::array<Bias, 3> biases;
  std::array<BiasedLock, 2> locks{BiasedLock{biases[0]}, BiasedLock{biases[0]}};
  std::array<Data, 2> guarded;
  const auto enter = [&](Bias& me, unsigned which) {
    const Locked locked{me, locks[which]};
    guarded[which].write(guarded[which].read() + 1);
  };
  const auto owner = [&] {
    for (int i = 0; i < 3; ++i) {
      if (choose(2) == 0) biases[0].resume();
      enter(biases[0], choose(2));
    }
  };
  if (choose(2) == 0) biases[0].resume();
  race(
      owner, [&] { enter(biases[1], 0); }, [&] { enter(biases[2], choose(2)); });
  expect(guarded[0].read() + guarded[1].read() == 5);
}

// An unbiased lock comes to favour its habitual user, who also holds another at times.
void bias_by_habit() {
  std::array<Bias, 2> biases;
  BiasedLock outer{biases[0]};
  BiasedLock lock;
  Data guarded;
  const auto enter = [&](Bias& me) {
    const Locked locked{me, lock};
    guarded.write(guarded.read() + 1);
  };
  biases[0].resume();
  for (int i = 0; i < 15; ++i) enter(biases[0]);
  const auto habitual = [&] {
    for (int i = 0; i < 4; ++i) enter(biases[0]);
    const Locked locked{biases[0], outer};
    enter(biases[0]);
  };
  race(habitual, [&] { enter(biases[1]); });
  expect(guarded.read() == 21);
}

// The inner of two biased locks has a slot of its own, which its revoker has to watch.
void nested_bias() {
  std::array<Bias, 2> biases;
  BiasedLock outer{biases[0]};
  BiasedLock inner{biases[0]};
  Data guarded;
  const auto add_one = [&] { guarded.write(guarded.read() + 1); };
  biases[0].resume();
  const auto owner = [&] {
    const Locked first{biases[0], outer};
    const Locked second{biases[0], inner};
    add_one();
  };
  race(owner, [&] {
    const Locked locked{biases[1], inner};
    add_one();
  });
  expect(guarded.read() == 2);
}

void deque() {
  std::array<Bias, 3> biases;
  Deque<Item> work;
  std::array<Item, 4> items;
  biases[0].resume();
  for (int i = 0; i < 17; ++i) expect(work.is_empty(biases[0]));  // which biases its lock
  const auto owner = [&] {
    for (Item& item : items) {
      item.fill();
      work.push(biases[0], Lane::spawned, item);
      if (choose(3) == 0 && work.pop_if_newest(biases[0], Lane::spawned, item)) item.consume();
    }
    while (Item* item = work.pop_newest(biases[0], Lane::spawned)) item->consume();
  };
  const auto thief = [&] {
    Queue<Item> loot = work.steal(biases[1], Lane::spawned, 2);
    while (Item* item = loot.pop()) item->consume();
  };
  race(owner, thief, [&] {
    if (Item* item = work.pop_oldest(biases[2], Lane::spawned)) item->consume();
  });
  for (const Item& item : items) expect(item.state.read() == 2);
  expect(work.looks_empty());
}

// Two threads post to one that sleeps whenever it has nothing.
void inbox() {
  Inbox<Item> box;
  Parker parker;
  std::array<Item, 4> items;
  const auto post = [&](Item& newest, Item& oldest) {
    newest.fill(), oldest.fill();
    newest.next = &oldest;
    if (box.push(newest, oldest)) parker.unpark();
  };
  const auto owner = [&] {
    for (std::size_t taken = 0; taken < items.size();) {
      Queue<Item> arrived;
      box.move_to(arrived);
      for (; Item* item = arrived.pop(); ++taken) {
        expect(item == &items[0] || item == &items[3] || (item - 1)->state.read() == 2);
        item->consume();
      }
      if (taken < items.size() && box.empty()) parker.park_until(never);
    }
  };
  race(
      owner, [&] { post(items[0], items[0]), post(items[2], items[1]); },
      [&] { post(items[3], items[3]); });
}

// A stray wake-up comes too, so the real one may find the Parker notified already.
void parker() {
  Parker sleeper;
  Waiter waiter;
  Item message;
  waiter.open_uncancellable(true);
  const auto wait = [&] {
    while (!waiter.is_signalled()) sleeper.park_until(never);
    message.consume();
  };
  const auto waker = [&] {
    message.fill();
    waiter.signal();
    sleeper.unpark();
  };
  race(wait, waker, [&] { sleeper.unpark(); });
}

// Two sources and a canceller race for a fiber that is still saving its registers.
void waiter() {
  Waiter contested;
  const CancelScope scope;
  Item registers;
  Data result;
  const auto resume_if_second = [&] {
    if (!contested.meet()) return;
    registers.consume();
    expect(result.read() == contested.outcome());
  };
  const auto complete_if = [&](bool won, Outcome outcome) {
    if (!won) return;
    result.write(outcome);
    resume_if_second();
  };
  contested.open_cancellable(&scope);
  race([&] { registers.fill(), resume_if_second(); }, [&] { complete_if(contested.claim(1), 1); },
       [&] { complete_if(contested.claim(2), 2); },
       [&] { complete_if(contested.claim_as_cancelled(&scope), outcome_cancelled); });
  expect(registers.state.read() == 2);
}

}  // namespace

std::vector<Check> protocol_checks() {
  const Weakening unlock{"biased_lock.hpp", "unlock", Access::store};
  const Weakening revoke{"biased_lock.cpp", "revoke", Access::load};
  const Weakening lock_fence{"biased_lock.hpp", "lock_by_bias", Access::light_fence};
  const Weakening unpark{"parker.hpp", "unpark", Access::load};
  return {
      {"biased_lock",
       biased_lock,
       50'000,
       {no_membarrier,
        lock_fence,
        unlock,
        revoke,
        {"biased_lock.hpp", "lock_by_bias", Access::store},
        {"biased_lock.cpp", "lock_by_spinning", Access::update},
        {"biased_lock.cpp", "resume", Access::full_fence},
        {"biased_lock.cpp", "revoke", Access::full_fence},
        {"biased_lock.cpp", "suspend", Access::load},
        {"biased_lock.cpp", "suspend", Access::store}}},
      {"bias_by_habit", bias_by_habit, 5'000, {no_membarrier, lock_fence}},
      {"nested_bias",
       nested_bias,
       5'000,
       {no_membarrier, revoke, {"biased_lock.cpp", "unlock_slowly", Access::store}}},
      {"deque", deque, 5'000, {no_membarrier, unlock, revoke}},
      {"inbox",
       inbox,
       50'000,
       {unpark,
        {"inbox.hpp", "push", Access::update},
        {"inbox.hpp", "empty", Access::load},
        {"inbox.hpp", "move_to", Access::update}}},
      {"parker",
       parker,
       50'000,
       {unpark,
        {"parker.hpp", "park_until", Access::update},
        {"waiter.hpp", "signal", Access::store},
        {"waiter.hpp", "is_signalled", Access::load}}},
      {"waiter",
       waiter,
       10'000,
       {{"waiter.hpp", "meet", Access::load}, {"waiter.hpp", "meet", Access::update}}},
  };
}

}  // namespace weft::model
