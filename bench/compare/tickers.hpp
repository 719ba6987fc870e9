// The same work in each style: until told to stop, call down to a depth, suspend there, and on the
// way back add the depth to a tally. At depth 1 the body itself suspends.
#pragma once

#include <coroutine>
#include <memory>

#include "stackful.hpp"
#include "stackless.hpp"

namespace comparison {

struct Tally {
  long total = 0;
  bool stop = false;
};

/// A suspended context. After n calls of resume(), its total is n times its depth.
template <class Style>
class Ticker {
 public:
  explicit Ticker(long depth) : style_{tally_, depth} { resume(); }
  Ticker(const Ticker&) = delete;
  ~Ticker() {
    const long before = total();
    tally_.stop = true;
    resume();
    check(total() > before);
  }

  [[gnu::always_inline]] void resume() { style_.resume(); }
  long total() const { return tally_.total; }

 private:
  Tally tally_;
  Style style_;
};

template <class Host>
struct StackfulStyle : Host {
  StackfulStyle(Tally& tally, long depth)
      : Host{[&tally, depth](auto suspend) { body(tally, depth, suspend); }} {}

  [[gnu::always_inline]] static void body(Tally& tally, long depth, auto suspend) {
    while (!tally.stop) {
      long below = 0;
      if (depth == 1) {
        suspend();
      } else {
        below = descend(depth - 1, suspend);
      }
      tally.total += below + 1;
    }
  }
};

/// As descend(). It suspends at the bottom if there is an `innermost`.
template <class Frames>
[[gnu::noinline]] Coroutine<Frames> co_descend(long layers, std::coroutine_handle<>* innermost) {
  if (layers > 1) co_return opaque(co_await co_descend<Frames>(layers - 1, innermost)) + 1;
  if (innermost != nullptr) co_await SuspendInto{*innermost};
  co_return opaque(1L);
}

template <class Frames>
class CoroutineStyle {
 public:
  CoroutineStyle(Tally& tally, long depth)
      : outermost_{body(tally, depth, innermost_)}, innermost_{outermost_.start()} {}
  [[gnu::always_inline]] void resume() { innermost_.resume(); }

 private:
  [[gnu::noinline]] static Coroutine<Frames> body(Tally& tally, long depth,
                                                  std::coroutine_handle<>& innermost) {
    while (!tally.stop) {
      long below = 0;
      if (depth == 1) {
        co_await SuspendInto{innermost};
      } else {
        below = co_await co_descend<Frames>(depth - 1, &innermost);
      }
      tally.total += below + 1;
    }
    co_return 0;
  }

  Coroutine<Frames> outermost_;
  std::coroutine_handle<> innermost_;
};

/// What Kotlin's compiler makes of a suspending function: an object with a label, the locals and
/// the caller's continuation. A call is an ordinary one, which may return `suspended`.
struct Machine : PooledFrames {
  static constexpr long suspended = -1;

  explicit Machine(Machine* caller) noexcept : completion{caller} {}
  virtual ~Machine() = default;
  /// Goes on from the label, with the result of the call that had suspended.
  virtual long invoke(long result) = 0;

  Machine* completion;
  int label = 0;
};

/// As co_descend().
class Descent final : public Machine {
 public:
  [[gnu::noinline]] static long call(long layers, Machine** innermost, Machine* caller) {
    Descent* const frame = opaque(new Descent{layers, innermost, caller});
    const long result = frame->invoke(0);
    if (result != suspended) delete frame;
    return result;
  }

  long invoke(long result) override {
    if (std::exchange(label, 1) == 0) {
      if (layers_ > 1) {
        result = call(layers_ - 1, innermost_, this);
        if (result == suspended) return suspended;
      } else if (innermost_ != nullptr) {
        *innermost_ = this;
        return suspended;
      }
    }
    return opaque(result) + 1;
  }

 private:
  Descent(long layers, Machine** innermost, Machine* caller) noexcept
      : Machine{caller}, layers_{layers}, innermost_{innermost} {}

  long layers_;
  Machine** innermost_;
};

class MachineStyle {
 public:
  MachineStyle(Tally& tally, long depth) : innermost_{opaque(new Body{tally, depth, innermost_})} {}

  [[gnu::always_inline]] void resume() {
    long result = 0;
    for (Machine* frame = innermost_; frame != nullptr;) {
      result = frame->invoke(result);
      if (result == Machine::suspended) return;
      delete std::exchange(frame, frame->completion);
    }
  }

 private:
  struct Body final : Machine {
    Body(Tally& counted, long layers, Machine*& slot) noexcept
        : Machine{nullptr}, tally{counted}, depth{layers}, innermost{slot} {}

    long invoke(long below) override {
      if (std::exchange(label, 1) == 1) tally.total += below + 1;
      if (tally.stop) return 0;
      if (depth > 1) return Descent::call(depth - 1, &innermost, this);
      innermost = this;
      return suspended;
    }

    Tally& tally;
    long depth;
    Machine*& innermost;
  };

  Machine* innermost_;
};

}  // namespace comparison
