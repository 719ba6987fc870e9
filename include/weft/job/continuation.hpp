// Turning a callback into straight-line code.
#pragma once

#include <exception>
#include <functional>
#include <type_traits>
#include <utility>
#include <weft/base/result.hpp>
#include <weft/wait/cancellation.hpp>

namespace weft {

template <class T>
class Continuation;

namespace detail {

class Suspension;

/// Calls `setup`, which adopts one reference, and waits. Returns false if the caller is cancelled.
WEFT_HOT_API bool run_suspension(void* slot, Callback<Suspension*> setup);

/// All of a Continuation that does not depend on its type.
class WEFT_API Resumer {
 public:
  Resumer(const Resumer&) noexcept;
  Resumer(Resumer&& other) noexcept : suspension_{std::exchange(other.suspension_, nullptr)} {}
  Resumer& operator=(Resumer other) noexcept {
    std::swap(suspension_, other.suspension_);
    return *this;
  }
  ~Resumer();

  /// Makes suspend() throw `error`. Otherwise it is like resume().
  bool fail(std::exception_ptr error) const;

  /// If the waiter is cancelled, it calls `callback`, shielded, before suspend() throws. If it was
  /// already, the caller does so now. A later callback replaces an earlier one.
  void on_cancel(std::function<void()> callback) const;

 protected:
  explicit Resumer(Suspension* adopted) noexcept : suspension_{adopted} {}

  /// If this resume wins, calls `fill` with the waiter's Slot.
  bool complete(Callback<void*> fill) const;

 private:
  Suspension* suspension_;
};

struct ContinuationAccess {
  template <class T>
  static Continuation<T> adopt(Suspension* suspension) noexcept {
    return Continuation<T>{suspension};
  }
};

}  // namespace detail

/// The way to end one suspend(). Any thread may use it, and copies share one state. If every copy
/// is dropped unresumed, suspend() throws std::logic_error.
template <class T>
class Continuation : public detail::Resumer {
  using Value = std::conditional_t<std::is_void_v<T>, std::nullptr_t, T>;

 public:
  /// Makes suspend() return `value`. After cancellation it returns false, and the value stays with
  /// the caller. Throws std::logic_error if it was resumed before.
  bool resume(Value&& value) const requires(!std::is_void_v<T>) { return send(std::move(value)); }
  /// The same, with a copy.
  bool resume(const Value& value) const requires(!std::is_void_v<T>) { return send(value); }
  /// The same, for void.
  bool resume() const requires std::is_void_v<T> {
    auto fill = [](void*) {};
    return complete(detail::Callback<void*>{&fill});
  }

 private:
  friend struct detail::ContinuationAccess;
  explicit Continuation(detail::Suspension* adopted) noexcept : Resumer{adopted} {}

  template <class V>
  bool send(V&& value) const {
    auto fill = [&](void* slot) {
      static_cast<detail::Slot<T>*>(slot)->fill([&]() -> V&& { return std::forward<V>(value); });
    };
    return complete(detail::Callback<void*>{&fill});
  }
};

/// Calls `setup(Continuation<T>)` at once, and waits until that is resumed. Throws Cancelled. A
/// resume from inside `setup` costs no switch.
template <class T, class F>
T suspend(F setup) {
  detail::Slot<T> result;
  auto call = [&](detail::Suspension* suspension) {
    std::move(setup)(detail::ContinuationAccess::adopt<T>(suspension));
  };
  detail::throw_if_not(
      detail::run_suspension(&result, detail::Callback<detail::Suspension*>{&call}));
  return result.take();
}

}  // namespace weft
