// A measured fiber zeroes the unused part of its stack as it starts, so its peak is the deepest
// word that is not zero. Pages that were never touched are left alone, and cost nothing.
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <weft/inspect/stack_use.hpp>

#include "base/check.hpp"
#include "base/immortal.hpp"
#include "base/os_thread.hpp"
#include "base/setting.hpp"
#include "fiber/observation.hpp"
#include "inspect/tools.hpp"
#include "job/job.hpp"
#include "stack/pages.hpp"

namespace weft {
namespace detail {
namespace {

using StackWord [[gnu::may_alias]] = volatile std::uintptr_t;

constexpr std::size_t most_names = 10'000;

// Set once, by any thread. It orders nothing.
constinit Atomic<bool> measuring{false};

StackWord* lowest_resident(Stack& stack) noexcept {
  const ErrnoKeeper keeper;
  const std::size_t page = page_size();
  auto* const top = static_cast<std::byte*>(stack.top());
  std::array<unsigned char, 128> resident;
  auto* from = static_cast<std::byte*>(stack.bottom());
  for (; from < top; from += resident.size() * page) {
    const std::size_t bytes = std::min<std::size_t>(top - from, resident.size() * page);
    if (mincore(from, bytes, resident.data()) != 0) break;
    for (std::size_t i = 0; i * page < bytes; ++i) {
      if ((resident[i] & 1) != 0) return reinterpret_cast<StackWord*>(from + i * page);
    }
  }
  return static_cast<StackWord*>(stack.bottom());
}

/// Calls nothing, since that would run on the memory that it zeroes.
__attribute__((noinline, no_sanitize("address", "thread", "undefined"))) void zero_up_to_here(
    StackWord* word) noexcept {
  constexpr std::size_t own_frame = 256;
  const auto end = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - own_frame;
  for (; reinterpret_cast<std::uintptr_t>(word) < end; ++word) {
    if (*word != 0) *word = 0;
  }
}

/// The fiber may be running on another thread.
__attribute__((no_sanitize("address", "thread"))) std::size_t peak_of(Stack& stack) noexcept {
  StackWord* const top = static_cast<StackWord*>(stack.top());
  StackWord* word = lowest_resident(stack);
  while (word < top && *word == 0) ++word;
  return static_cast<std::size_t>(top - word) * sizeof(*word);
}

/// A fiber that is being measured. It lives on that fiber's stack.
struct Gauge {
  Gauge* next;
  Gauge* prev;
  Stack& stack;
  StackUse* use;
};

class StackLedger {
 public:
  bool open(Gauge& gauge, std::string_view name) noexcept try {
    const std::lock_guard lock{mutex_};
    Key key{name, stack_bytes(gauge.stack.size_class)};
    if (uses_.size() >= most_names && !uses_.contains(key)) key.first = "(other names)";
    gauge.use = &uses_.try_emplace(key, StackUse{key.first, key.second}).first->second;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// Once its stack is clean.
  void watch(Gauge& gauge) noexcept {
    const std::lock_guard lock{mutex_};
    ++gauge.use->fibers;
    live_.push_back(gauge);
  }

  void close(Gauge& gauge, std::size_t peak) noexcept {
    const std::lock_guard lock{mutex_};
    gauge.use->peak = std::max(gauge.use->peak, peak);
    live_.remove(gauge);
  }

  std::vector<StackUse> uses() {
    const std::lock_guard lock{mutex_};
    for (Gauge* gauge = live_.front(); gauge != nullptr; gauge = gauge->next) {
      gauge->use->peak = std::max(gauge->use->peak, peak_of(gauge->stack));
    }
    std::vector<StackUse> all;
    for (const auto& [key, use] : uses_) {
      if (use.fibers != 0) all.push_back(use);
    }
    std::ranges::stable_sort(all, std::greater{}, &StackUse::peak);
    return all;
  }

 private:
  using Key = std::pair<std::string, std::size_t>;

  std::mutex mutex_;
  std::map<Key, StackUse> uses_;
  List<Gauge> live_;
};

bool run_measured(Fiber& fiber, Work& job) noexcept {
  StackLedger& ledger = immortal<StackLedger>();
  Gauge gauge{nullptr, nullptr, *fiber.context.stack, nullptr};
  if (!ledger.open(gauge, fiber_job_kind().name(job))) return fiber_job_kind().run(fiber, job);
  zero_up_to_here(lowest_resident(gauge.stack));
  ledger.watch(gauge);
  const bool ended = fiber_job_kind().run(fiber, job);
  ledger.close(gauge, peak_of(gauge.stack));
  return ended;
}

void print_stack_report() {
  if (threads_lost_to_fork()) return;
  std::string text = "peak stack use by name:\n      peak        of    fibers  name";
  for (const StackUse& use : stack_use()) {
    text +=
        fmt::format("\n{:6} KiB {:5} KiB {:9}  {}", (use.peak + 1023) / 1024, use.stack_size / 1024,
                    use.fibers, use.name.empty() ? "(unnamed)" : quoted(use.name));
  }
  warn(text);
}

}  // namespace

void measure_if_asked(Work& job) noexcept {
  if (!measuring.load(relaxed) || job.kind != &fiber_job_kind()) return;
  static const WorkKind measured = [] {
    WorkKind kind = fiber_job_kind();
    kind.run = run_measured;
    return kind;
  }();
  job.kind = &measured;
}

void configure_stack_report() {
  if (number_from_environment("WEFT_STACK_REPORT", 0, 1, "measure nothing") != 1) return;
  measure_stack_use();
  static std::once_flag once;
  std::call_once(once, [] { std::atexit(print_stack_report); });
}

}  // namespace detail

void measure_stack_use() noexcept {
  detail::measuring.store(true, detail::relaxed);
  detail::observing_spawns.store(true, detail::relaxed);
}

std::vector<StackUse> stack_use() { return detail::immortal<detail::StackLedger>().uses(); }

}  // namespace weft
