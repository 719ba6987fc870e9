// Waiting for POSIX signals.
#pragma once

#include <initializer_list>
#include <weft/io/descriptor.hpp>

namespace weft {

class SignalSet;

namespace detail {

struct SignalSlot;

struct SignalCall : Call {
  int result() const { return check() ? signal : 0; }

  SignalSlot* slot;
  int signal = 0;
};

WEFT_API SignalCall signal_call(SignalSet&, ErrorSink) noexcept;

}  // namespace detail

/// Catches signals for as long as it lives, on whichever thread they arrive. Every set that names a
/// signal gets it. When the last such set is destroyed, the signal's earlier action is back.
class WEFT_API SignalSet {
 public:
  /// Throws std::invalid_argument for an empty list, or a signal that cannot be caught or that
  /// reports a fault. Throws std::system_error if descriptors have run out.
  SignalSet(std::initializer_list<int> signals);
  SignalSet(const SignalSet&) = delete;
  SignalSet& operator=(const SignalSet&) = delete;
  /// Whoever still waits for it gets an error.
  ~SignalSet();

  /// Takes a signal that has arrived, waiting for one if need be. Repeats of a signal that has not
  /// been taken yet count as one.
  int wait(ErrorSink error = {}) { return detail::complete(detail::signal_call(*this, error)); }

 private:
  friend detail::SignalCall detail::signal_call(SignalSet&, ErrorSink) noexcept;

  Descriptor bell_;
  detail::SignalSlot* slot_;
};

/// A clause of select() that calls `handler(int)` with what SignalSet::wait() would return.
template <class F>
[[nodiscard]] auto on_signal(SignalSet& signals, F handler) {
  return detail::CallClause{detail::signal_call(signals, {}), std::move(handler)};
}

}  // namespace weft
