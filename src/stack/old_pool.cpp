#include "stack/old_pool.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <utility>

#include "base/chore.hpp"
#include "base/immortal.hpp"
#include "stack/pages.hpp"
#include "stack/slab.hpp"

namespace weft::detail {
namespace {

constexpr Nanos aging_period = second;

// What a slab can offer. Each has a list of slabs for each size class.
enum Offer { warm_stacks, cold_slots, no_memory, offer_count };

// The fields are guarded by the pool's mutex. A slot that is in no set is in use, or in the hands
// of a thread that opens or closes it outside the lock.
struct PooledSlab : Slab {
  using Slab::Slab;

  SlotSet warm = 0;   // free, with a header and pages
  SlotSet stale = 0;  // of those, unused since the last aging
  SlotSet cold = 0;   // free, without
  std::array<PooledSlab*, offer_count> next{};
  std::array<bool, offer_count> listed{};
};

std::size_t size_of(SlotSet slots) { return static_cast<std::size_t>(std::popcount(slots)); }

SlotSet remove_lowest(SlotSet& slots, std::size_t count) {
  const SlotSet before = slots;
  for (; count > 0 && slots != 0; --count) slots &= slots - 1;
  return before ^ slots;
}

void prepend(StackList& list, const Slab& slab, SlotSet slots) {
  for_each_slot(slots, [&](unsigned slot) {
    Stack* stack = slab.stack_at(slot);
    stack->next = std::exchange(list.first, stack);
    ++list.count;
  });
}

class OldPool final : Chore {
 public:
  OldPool() {
    pthread_atfork([] { immortal<OldPool>().mutex_.lock(); },
                   [] { immortal<OldPool>().mutex_.unlock(); },
                   [] { immortal<OldPool>().mutex_.unlock(); });
  }

  StackList take(SizeClass size_class, std::size_t wanted) {
    StackList list = take_warm(size_class, wanted);
    if (list.count == 0) list = take_cold(size_class, wanted);
    if (list.count == 0) {
      finish();  // free stacks of other sizes may be what fills the limit
      list = take_cold(size_class, 1);
    }
    if (list.count == 0) {
      const int error = errno;
      stacks_are_scarce.store(true, relaxed);
      throw_out_of_memory(error, Slab::slot_bytes_for(size_class),
                          fmt::format("a stack of {} KiB", stack_bytes(size_class) / 1024));
    }
    return list;
  }

  std::size_t give(Stack* first) noexcept {
    std::size_t total = 0;
    bool start_aging = false;
    while (first != nullptr) {
      // The headers are cold in the cache, so read a batch of them before taking the lock.
      std::array<Stack*, 32> batch;
      std::size_t count = 0;
      for (; first != nullptr && count < batch.size(); first = first->next) batch[count++] = first;
      const std::lock_guard lock{mutex_};
      for (const Stack* stack : std::span{batch.data(), count}) {
        auto& slab = static_cast<PooledSlab&>(*stack->slab);
        slab.warm |= SlotSet{1} << stack->slot;
        enlist(slab, warm_stacks);
      }
      counts_.old += count;
      total += count;
      start_aging |= !std::exchange(aging_, true);
    }
    if (start_aging && !try_schedule(monotonic_now() + aging_period)) finish();
    return total;
  }

  StackCounts counts() {
    const std::lock_guard lock{mutex_};
    return counts_;
  }

 private:
  StackList take_warm(SizeClass size_class, std::size_t wanted) {
    StackList list;
    while (list.count < wanted) {
      std::unique_lock lock{mutex_};
      PooledSlab* slab = first_with(&PooledSlab::warm, warm_stacks, size_class);
      if (slab == nullptr) break;
      const SlotSet slots = remove_lowest(slab->warm, wanted - list.count);
      slab->stale &= ~slots;
      counts_.old -= size_of(slots);
      lock.unlock();
      prepend(list, *slab, slots);
    }
    return list;
  }

  // Returns an empty list and sets errno on failure.
  StackList take_cold(SizeClass size_class, std::size_t wanted) {
    std::unique_lock lock{mutex_};
    PooledSlab* slab = first_with(&PooledSlab::cold, cold_slots, size_class);
    if (slab == nullptr) slab = map_slab(size_class, lock);
    if (slab == nullptr) return {};
    const SlotSet slots = remove_lowest(slab->cold, wanted);
    lock.unlock();

    const SlotSet opened = slab->open(slots);
    const int error = errno;
    lock.lock();
    counts_.mapped += size_of(opened);
    if (opened != slots) release_slots(*slab, slots & ~opened, lock);
    lock.unlock();

    StackList list;
    prepend(list, *slab, opened);
    errno = error;
    return list;
  }

  PooledSlab* map_slab(SizeClass size_class, std::unique_lock<std::mutex>& lock) {
    PooledSlab* slab = pop(no_memory, size_class);
    if (slab == nullptr) slab = new (std::nothrow) PooledSlab{size_class};
    if (slab == nullptr) return nullptr;
    lock.unlock();
    const bool mapped = slab->map();
    lock.lock();
    enlist(*slab, mapped ? cold_slots : no_memory);
    if (!mapped) return nullptr;
    slab->cold = slab->all_slots();
    return slab;
  }

  // Returns the pages of closed slots, or the whole slab if they were its last.
  void release_slots(PooledSlab& slab, SlotSet slots, std::unique_lock<std::mutex>& lock) {
    if ((slab.cold | slots) != slab.all_slots()) {
      lock.unlock();
      slab.discard(slots);
      lock.lock();
    }
    slab.cold |= slots;
    if (slab.cold == slab.all_slots()) {
      slab.cold = 0;
      lock.unlock();
      const bool unmapped = slab.unmap();
      if (!unmapped) slab.discard(slots);
      lock.lock();
      if (unmapped) return enlist(slab, no_memory);
      slab.cold = slab.all_slots();
    }
    enlist(slab, cold_slots);
  }

  void release_all(SlotSet PooledSlab::*which) noexcept {
    for (Slab* each = Slab::newest(); each != nullptr; each = each->older()) {
      std::unique_lock lock{mutex_};
      auto& slab = static_cast<PooledSlab&>(*each);
      const SlotSet slots = slab.*which;
      slab.warm &= ~slots;
      slab.stale = slab.warm;
      if (slots == 0) continue;
      lock.unlock();
      slab.close(slots);
      lock.lock();
      release_slots(slab, slots, lock);
      counts_.old -= size_of(slots);
      counts_.mapped -= size_of(slots);
    }
  }

  Nanos run(Nanos now) noexcept override {
    stacks_are_scarce.store(false, relaxed);
    release_all(&PooledSlab::stale);
    const std::lock_guard lock{mutex_};
    aging_ = counts_.old != 0;
    return aging_ ? now + aging_period : never;
  }

  bool finish() noexcept override {
    {
      const std::lock_guard lock{mutex_};
      aging_ = false;  // first, so that a give() from now on schedules the chore again
    }
    release_all(&PooledSlab::warm);
    return true;
  }

  void enlist(PooledSlab& slab, Offer offer) {
    if (std::exchange(slab.listed[offer], true)) return;
    slab.next[offer] = std::exchange(lists_[offer][slab.size_class()], &slab);
  }

  PooledSlab* pop(Offer offer, SizeClass size_class) {
    PooledSlab* slab = lists_[offer][size_class];
    if (slab == nullptr) return nullptr;
    lists_[offer][size_class] = slab->next[offer];
    slab->listed[offer] = false;
    return slab;
  }

  // A slab stays listed when its set runs empty, until this comes across it.
  PooledSlab* first_with(SlotSet PooledSlab::*slots, Offer offer, SizeClass size_class) {
    PooledSlab* const& first = lists_[offer][size_class];
    while (first != nullptr && first->*slots == 0) pop(offer, size_class);
    return first;
  }

  std::mutex mutex_;
  std::array<std::array<PooledSlab*, size_class_count>, offer_count> lists_{};
  StackCounts counts_{};
  bool aging_ = false;  // the chore is scheduled
};

}  // namespace

constinit Atomic<bool> stacks_are_scarce{false};

StackList take_old_stacks(SizeClass size_class, std::size_t wanted) {
  return immortal<OldPool>().take(size_class, wanted);
}

std::size_t give_old_stacks(Stack* first) noexcept {
  return first == nullptr ? 0 : immortal<OldPool>().give(first);
}

StackCounts stack_counts() { return immortal<OldPool>().counts(); }

}  // namespace weft::detail
