#include "stack/slab.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <new>

#include "stack/guard.hpp"
#include "stack/pages.hpp"
#include "stack/tools.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_slab_bytes = std::size_t{256} << 20;
constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older headers lack

// A wide stagger uses nearly all sets of the L1 cache, which speeds up switching among a hundred
// fibers by a fifth. Beyond a few hundred that cache is lost anyway, and memory counts: a narrow
// stagger leaves 1,728 bytes of frames in the header's 4 KiB page, a waiting fiber's only one.
constexpr std::size_t wide_stagger_lines = 59;
constexpr std::size_t narrow_stagger_lines = 32;
constexpr std::size_t wide_slabs = 8;

Atomic<std::size_t> mapped_slabs{0};  // counted by map() and unmap(); orders nothing

// Pushed with release by each Slab's constructor; pairs with newest().
Atomic<Slab*> newest_slab{nullptr};

}  // namespace

Slab::Slab(SizeClass size_class) noexcept
    : slot_bytes_{slot_bytes_for(size_class)}, older_{newest()}, size_class_{size_class} {
  while (!newest_slab.compare_exchange_weak(older_, this, acq_rel)) {
  }
}

std::size_t Slab::slot_bytes_for(SizeClass size_class) noexcept {
  const std::size_t pages = stack_bytes(size_class) / page_size() + 1;  // and one for the header
  return guard_bytes() + pages * page_size();
}

Slab* Slab::newest() noexcept { return newest_slab.load(acquire); }

Stack* Slab::find(std::uintptr_t address) noexcept {
  for (const Slab* slab = newest(); slab != nullptr; slab = slab->older_) {
    const auto base = reinterpret_cast<std::uintptr_t>(slab->base_.load(acquire));
    if (base != 0 && address - base < slab->slots_.load(relaxed) * slab->slot_bytes_) {
      return slab->stack_at(static_cast<unsigned>((address - base) / slab->slot_bytes_));
    }
  }
  return nullptr;
}

bool Slab::map() noexcept {
  std::size_t slots = std::clamp<std::size_t>(max_slab_bytes / slot_bytes_, 1, max_slots);
  std::byte* base = nullptr;
  while ((base = map_pages(slots * slot_bytes_)) == nullptr) {
    slots /= 2;
    if (slots == 0) return false;
  }
  const bool wide = mapped_slabs.fetch_add(1, relaxed) < wide_slabs;
  stagger_lines_.store(wide ? wide_stagger_lines : narrow_stagger_lines, relaxed);
  slots_.store(slots, relaxed);
  base_.store(base, release);

  std::array<iovec, max_slots> guards;
  for (std::size_t slot = 0; slot < slots; ++slot) guards[slot] = {slot_at(slot), guard_bytes()};
  advised_ = advise_guards({guards.data(), slots});
  return true;
}

bool Slab::unmap() noexcept {
  std::byte* base = base_.exchange(nullptr, relaxed);
  if (munmap(base, slots_.load(relaxed) * slot_bytes_) == 0) {
    mapped_slabs.fetch_sub(1, relaxed);
    return true;
  }
  // Neighbouring slabs merge into one mapping, and a hole in that needs one more.
  base_.store(base, release);
  return false;
}

SlotSet Slab::open(SlotSet slots) noexcept {
  if (advised_) {  // one system call is cheaper than a page fault for each header
    std::array<iovec, max_slots> pages;
    std::size_t count = 0;
    for_each_slot(slots, [&](unsigned slot) {
      pages[count++] = {slot_at(slot + 1) - page_size(), page_size()};
    });
    advise_together({pages.data(), count}, populate_write);
  }
  SlotSet opened = 0;
  for_each_slot(slots, [&](unsigned slot) {
    auto* stack = new (stack_at(slot)) Stack{.lowest = slot_at(slot) + guard_bytes(),
                                             .slab = this,
                                             .size_class = size_class_,
                                             .slot = static_cast<std::uint8_t>(slot)};
    if (!advised_ && !protect_guard(*stack)) return;
    introduce_to_tools(*stack);
    opened |= SlotSet{1} << slot;
  });
  return opened;
}

void Slab::close(SlotSet slots) noexcept {
  for_each_slot(slots, [&](unsigned slot) {
    withdraw_from_tools(*stack_at(slot));
    if (!advised_) unprotect_guard(*stack_at(slot));
  });
}

void Slab::discard(SlotSet slots) noexcept {
  while (slots != 0) {  // guard markers survive this, so each run of slots takes one call
    const auto first = static_cast<std::size_t>(std::countr_zero(slots));
    const auto count = static_cast<std::size_t>(std::countr_one(slots >> first));
    madvise(slot_at(first), count * slot_bytes_, MADV_DONTNEED);
    slots &= slots + (SlotSet{1} << first);
  }
}

Stack* Slab::stack_at(unsigned slot) const noexcept {
  // The step is coprime to the number of lines, and keeps consecutive stacks well apart.
  const std::size_t stagger = std::size_t{slot} * 11 % stagger_lines_.load(relaxed) * cache_line;
  return reinterpret_cast<Stack*>(slot_at(slot + 1) - stagger - Stack::record_bytes) - 1;
}

}  // namespace weft::detail
