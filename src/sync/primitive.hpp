// What the primitives share: a lock, and for most of them one queue of waiters.
#pragma once

#include <string_view>

#include "base/opaque.hpp"
#include "base/tsan.hpp"
#include "wait/wait.hpp"

namespace weft::detail {

/// Throws std::logic_error.
[[noreturn, gnu::cold]] void throw_misuse(std::string_view message);

/// The base of a source that is its own Operation::object. Zero bytes are a valid one.
template <class Self>
class Primitive {
 public:
  static void withdraw(Thread& thread, WaitNode& node) noexcept {
    Primitive& self = of(*node.operation);
    const Locked locked{thread.bias, self.lock_};
    self.waiters_.withdraw(node);
  }

  /// Taking the lock also waits out a waker whose work a waiter has already seen.
  void destroy(std::string_view name = Self::name) noexcept {
    const Locked locked{this_thread().bias, lock_};
    waiters_.expect_no_waiters(name);
  }

 protected:
  static Self& of(const Operation& operation) noexcept {
    return *static_cast<Self*>(operation.object);
  }

  BiasedLock lock_;
  WaitQueue waiters_;
};

}  // namespace weft::detail
