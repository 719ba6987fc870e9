#include "stack/stack_cache.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/kernel.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_refill = 32;
constexpr unsigned sweeps_to_age = 2;

}  // namespace

Stack* StackCache::refill(SizeClass size_class) {
  const ErrnoKeeper keeper;  // the caller may be a fiber that is only suspending
  // Large stacks come in smaller batches, so that idle ones do not hold much address space.
  const std::size_t most = max_refill >> std::max(size_class - default_size_class, 0);
  StackList list;
  try {
    list = take_old_stacks(size_class, std::max<std::size_t>(std::min(capacity_ / 2, most), 1));
  } catch (const std::system_error&) {
    if (size() == 0) throw;
    flush();  // our stacks of other sizes may be what fills the limit
    return refill(size_class);
  }
  size_.add(list.count);
  capacity_ = std::min(capacity_ + list.count, largest_capacity_);
  return list.first;
}

void StackCache::bury_newest(SizeClass size_class) noexcept {
  constexpr int depth = 15;
  Stack** link = &free_[size_class];
  Stack* const newest = std::exchange(*link, (*link)->next);
  for (int i = 0; i < depth && *link != nullptr; ++i) link = &(*link)->next;
  newest->next = std::exchange(*link, newest);
}

void StackCache::sweep() noexcept {
  for (Stack*& first : free_) {
    Stack** link = &first;
    while (*link != nullptr && ++(*link)->idle_sweeps < sweeps_to_age) link = &(*link)->next;
    give_away_from(*link);
  }
}

void StackCache::make_room() noexcept {
  shrink_to(stacks_are_scarce.load(relaxed) ? 0 : capacity_ / 2);
}

void StackCache::shrink_to(std::size_t stacks) noexcept {
  for (Stack*& first : free_) {
    Stack** link = &first;
    for (; *link != nullptr && stacks > 0; --stacks) link = &(*link)->next;
    give_away_from(*link);
  }
}

void StackCache::give_away_from(Stack*& link) noexcept {
  size_.subtract(give_old_stacks(std::exchange(link, nullptr)));
}

}  // namespace weft::detail
