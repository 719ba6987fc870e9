#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <weft/sync/semaphore.hpp>

#include "sync/primitive.hpp"

namespace weft {
namespace detail {
namespace {

/// A released permit goes straight to the first waiter, so none is free while anybody waits.
class Permits : public Primitive<Permits> {
 public:
  static constexpr const char* name = "Semaphore";

  [[gnu::always_inline]] static bool attempt(Thread& thread, Operation& operation) noexcept {
    return of(operation).try_take(thread);
  }

  static bool enlist(Thread& thread, WaitNode& node) noexcept {
    Permits& permits = of(*node.operation);
    const Locked locked{thread.bias, permits.lock_};
    if (permits.free_ != 0) return false;
    permits.waiters_.push(node);
    return true;
  }

  void start_with(std::ptrdiff_t count) noexcept { free_ = count; }

  [[gnu::always_inline]] bool try_take(Thread& thread) noexcept {
    const Locked locked{thread.bias, lock_};
    if (free_ == 0) return false;
    --free_;
    return true;
  }

  /// Returns false if the count cannot go up by that much.
  [[gnu::always_inline]] bool give(Thread& thread, std::ptrdiff_t count) noexcept {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    if (count < 0 || count > PTRDIFF_MAX - free_) return false;
    for (; count != 0; --count) {
      WaitNode* const first = waiters_.claim_first();
      if (first == nullptr) break;
      woken.add(*first->waiter);
    }
    free_ += count;
    return true;
  }

  std::ptrdiff_t count() noexcept {
    const Locked locked{this_thread().bias, lock_};
    return free_;
  }

 private:
  std::ptrdiff_t free_;  // guarded by the lock
};

[[noreturn, gnu::cold]] void throw_bad_release(std::ptrdiff_t n) {
  throw_misuse(fmt::format(
      "Semaphore::release({}) is negative or overflows the count; release what was acquired", n));
}

}  // namespace

Operation acquire_operation(Semaphore& semaphore) noexcept {
  return {&source_of<Permits>, &semaphore.state_, nullptr, 0};
}

}  // namespace detail

using detail::Permits;
using detail::state_in;
using detail::this_thread_on_entry;

Semaphore::Semaphore(std::ptrdiff_t available) {
  if (available < 0) {
    throw std::invalid_argument{
        fmt::format("weft: a Semaphore's count is {}; give 0 or more", available)};
  }
  state_in<Permits>(state_).start_with(available);
}

Semaphore::~Semaphore() { state_in<Permits>(state_).destroy(); }

bool Semaphore::acquire_unless_cancelled() {
  detail::Operation operation = detail::acquire_operation(*this);
  return detail::wait_for<Permits>(this_thread_on_entry(), operation);
}

bool Semaphore::try_acquire() noexcept {
  const detail::SwitchPoints around{this_thread_on_entry()};
  return state_in<Permits>(state_).try_take(around.thread);
}

void Semaphore::release(std::ptrdiff_t n) {
  const detail::SwitchPoints around{this_thread_on_entry()};
  if (!state_in<Permits>(state_).give(around.thread, n)) detail::throw_bad_release(n);
}

std::ptrdiff_t Semaphore::available() const noexcept { return state_in<Permits>(state_).count(); }

}  // namespace weft
