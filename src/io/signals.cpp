// A handler rings each interested set's eventfd. A signalfd would need the signals blocked in every
// thread, which a library cannot arrange, and child processes would inherit that.
#include <fmt/format.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <mutex>
#include <stdexcept>
#include <weft/io/signals.hpp>

#include "base/immortal.hpp"
#include "io/call_kind.hpp"

namespace weft {
namespace detail {

/// What handlers see of a set. It is never freed, but handed to a later set.
struct SignalSlot {
  // The set writes `wanted`, and handlers `handlers`. Both are seq_cst: either a handler sees that
  // the set is gone, or the set waits for that handler before it closes the bell.
  Atomic<std::uint64_t> wanted{0};
  Atomic<unsigned> handlers{0};
  // Handlers set bits before they ring, so the waiter that an edge wakes sees them, and clears one.
  Atomic<std::uint64_t> arrived{0};
  int bell = -1;
  SignalSlot* next = nullptr;
};

namespace {

constexpr int last_signal = 64;

// Added to under the mutex. The release pairs with the acquire in the handler.
Atomic<SignalSlot*> signal_slots{nullptr};

constexpr std::uint64_t bit_of(int signal) noexcept { return std::uint64_t{1} << (signal - 1); }

void catch_signal(int signal) {
  const ErrnoKeeper keeper;
  for (SignalSlot* slot = signal_slots.load(acquire); slot != nullptr; slot = slot->next) {
    ++slot->handlers;
    if ((slot->wanted & bit_of(signal)) != 0) {
      slot->arrived |= bit_of(signal);
      eventfd_write(slot->bell, 1);
    }
    --slot->handlers;
  }
}

std::uint64_t mask_of(std::initializer_list<int> signals) {
  constexpr std::array refused{SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  std::uint64_t mask = 0;
  for (const int signal : signals) {
    if (signal > last_signal || sigaction(signal, nullptr, nullptr) != 0 || signal < 1 ||
        std::ranges::count(refused, signal) != 0) {
      throw std::invalid_argument{
          fmt::format("weft: a SignalSet cannot wait for signal {}; leave it out", signal)};
    }
    mask |= bit_of(signal);
  }
  if (mask == 0) throw std::invalid_argument{"weft: a SignalSet is empty; name a signal"};
  return mask;
}

class SignalActions {
 public:
  SignalSlot& add(std::uint64_t mask, int bell) {
    const std::lock_guard lock{mutex_};
    SignalSlot* slot = signal_slots.load(relaxed);
    while (slot != nullptr && slot->wanted != 0) slot = slot->next;
    if (slot == nullptr) {
      slot = new SignalSlot{.next = signal_slots.load(relaxed)};
      signal_slots.store(slot, release);
    }
    slot->bell = bell;
    slot->arrived = 0;
    slot->wanted = mask;

    struct sigaction action {};
    action.sa_handler = catch_signal;
    action.sa_flags = SA_RESTART | SA_ONSTACK;
    for_each_in(mask, [&](int signal, Catcher& catcher) {
      if (catcher.sets++ == 0) sigaction(signal, &action, &catcher.earlier);
    });
    return *slot;
  }

  void remove(SignalSlot& slot) noexcept {
    const std::lock_guard lock{mutex_};
    for_each_in(slot.wanted, [](int signal, Catcher& catcher) {
      if (--catcher.sets == 0) sigaction(signal, &catcher.earlier, nullptr);
    });
    slot.wanted = 0;
    for (Backoff backoff; slot.handlers != 0;) backoff.pause();
  }

 private:
  struct Catcher {
    std::size_t sets;
    struct sigaction earlier;
  };

  template <class Visit>
  void for_each_in(std::uint64_t mask, Visit visit) noexcept {
    for (int signal = 1; signal <= last_signal; ++signal) {
      if ((mask & bit_of(signal)) != 0) visit(signal, catchers_[signal - 1]);
    }
  }

  std::mutex mutex_;
  std::array<Catcher, last_signal> catchers_{};
};

// The bell is never read: each write to it is an edge.
Step take_signal(Call& base) noexcept {
  auto& call = static_cast<SignalCall&>(base);
  for (std::uint64_t arrived = call.slot->arrived; arrived != 0;) {
    if (call.slot->arrived.compare_exchange_weak(arrived, arrived & (arrived - 1))) {
      call.signal = std::countr_zero(arrived) + 1;
      return {.finished = true};
    }
  }
  return {.blocked = true};
}

struct SignalArrival {
  static constexpr const char* name = "signal";
  static constexpr const char* action = "wait for a signal";
  static constexpr Direction direction = Direction::in;
  static constexpr bool on_stream = false;
  static constexpr auto step = take_signal;
};

}  // namespace
}  // namespace detail

SignalSet::SignalSet(std::initializer_list<int> signals) {
  const std::uint64_t mask = detail::mask_of(signals);
  const int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (bell < 0) ErrorSink{}.report(detail::last_error(), "make a SignalSet");
  bell_ = Descriptor{bell};
  slot_ = &detail::immortal<detail::SignalActions>().add(mask, bell);
}

SignalSet::~SignalSet() {
  // Waiters are turned away before the slot can go to another set, and handlers before the close.
  const int bell = bell_.release();
  detail::immortal<detail::SignalActions>().remove(*slot_);
  close(bell);
}

detail::SignalCall detail::signal_call(SignalSet& set, ErrorSink sink) noexcept {
  return {{kind_of<SignalArrival>, handle_of(set.bell_), sink}, set.slot_};
}

}  // namespace weft
