// Stands in for base/atomic.hpp, and shows each operation to the program that links the library:
// the model checker decides who runs and what a load sees, and the soak test adds delays.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weft::probe {

/// As a default argument, the place of the call.
struct Site {
  static constexpr Site here(const char* file = __builtin_FILE(),
                             const char* function = __builtin_FUNCTION(),
                             int line = __builtin_LINE()) noexcept {
    return {file, function, line};
  }

  const char* file;
  const char* function;
  int line;
};

enum class Access : std::uint8_t { load, store, update, failed_update, full_fence, light_fence };

struct Operation {
  Access access;
  std::memory_order order;
  Site site;
  const void* address = nullptr;
  std::uint64_t before = 0;
  std::uint64_t after = 0;
};

// The program defines these four.
/// Other threads may run here: before each access, and after each write that publishes.
void step(Site) noexcept;
/// The access has been made. For a load, returns the value that it is to see.
std::uint64_t record(const Operation&) noexcept;
/// A new atomic begins at `address`.
void create(const void* address) noexcept;
/// The caller is spinning.
void spin() noexcept;

}  // namespace weft::probe

namespace weft::detail {

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquire = std::memory_order_acquire;
inline constexpr auto release = std::memory_order_release;
inline constexpr auto acq_rel = std::memory_order_acq_rel;
inline constexpr auto seq_cst = std::memory_order_seq_cst;

/// Laid out as a std::atomic, so that zero bytes are a valid one.
template <class T>
class Atomic {
  using Access = probe::Access;
  using Order = std::memory_order;
  using Site = probe::Site;

 public:
  constexpr Atomic(T value = T{}) noexcept : value_{value} {
    if (!std::is_constant_evaluated()) probe::create(this);
  }

  Atomic(const Atomic&) = delete;

  T load(Order order = seq_cst, Site site = Site::here()) const noexcept {
    probe::step(site);
    T value = value_.load(order);
    const std::uint64_t seen = probe::record({Access::load, order, site, this, bits(value)});
    __builtin_memcpy(&value, &seen, sizeof(T));
    return value;
  }

  void store(T value, Order order = seq_cst, Site site = Site::here()) noexcept {
    probe::step(site);
    const T before = value_.load(relaxed);
    // Not the caller's order as a variable, which GCC would take for seq_cst.
    order == seq_cst ? value_.store(value) : value_.store(value, release);
    wrote(Access::store, before, value, order, site);
  }

  T exchange(T value, Order order = seq_cst, Site site = Site::here()) noexcept {
    return update(order, site, [&](T) { return value; });
  }
  T fetch_add(T value, Order order = seq_cst, Site site = Site::here()) noexcept {
    return update(order, site, [&](T old) { return old + value; });
  }
  T fetch_sub(T value, Order order = seq_cst, Site site = Site::here()) noexcept {
    return update(order, site, [&](T old) { return old - value; });
  }
  T fetch_or(T value, Order order = seq_cst, Site site = Site::here()) noexcept {
    return update(order, site, [&](T old) { return old | value; });
  }
  T fetch_and(T value, Order order = seq_cst, Site site = Site::here()) noexcept {
    return update(order, site, [&](T old) { return old & value; });
  }

  bool compare_exchange_strong(T& expected, T value, Order order, Order on_failure,
                               Site site = Site::here()) noexcept {
    probe::step(site);
    const bool exchanged = value_.compare_exchange_strong(expected, value);
    if (exchanged) {
      wrote(Access::update, expected, value, order, site);
    } else {
      probe::record({Access::failed_update, on_failure, site, this, bits(expected)});
    }
    return exchanged;
  }
  bool compare_exchange_strong(T& expected, T value, Order order = seq_cst,
                               Site site = Site::here()) noexcept {
    const Order on_failure = order == release ? relaxed : order == acq_rel ? acquire : order;
    return compare_exchange_strong(expected, value, order, on_failure, site);
  }
  bool compare_exchange_weak(T& expected, T value, Order order, Order on_failure,
                             Site site = Site::here()) noexcept {
    return compare_exchange_strong(expected, value, order, on_failure, site);
  }
  bool compare_exchange_weak(T& expected, T value, Order order = seq_cst,
                             Site site = Site::here()) noexcept {
    return compare_exchange_strong(expected, value, order, site);
  }

  void operator=(T value) noexcept { store(value); }
  operator T() const noexcept { return load(); }
  T operator++() noexcept { return fetch_add(1) + 1; }
  T operator--() noexcept { return fetch_sub(1) - 1; }
  void operator+=(T value) noexcept { fetch_add(value); }
  void operator-=(T value) noexcept { fetch_sub(value); }
  void operator|=(T value) noexcept { fetch_or(value); }
  void operator&=(T value) noexcept { fetch_and(value); }

 private:
  static std::uint64_t bits(T value) noexcept {
    static_assert(sizeof(T) <= sizeof(std::uint64_t));
    std::uint64_t word = 0;
    __builtin_memcpy(&word, &value, sizeof(T));
    return word;
  }

  T update(Order order, Site site, auto change) noexcept {
    probe::step(site);
    T before = value_.load(relaxed);
    while (!value_.compare_exchange_weak(before, static_cast<T>(change(before)))) {
    }
    wrote(Access::update, before, static_cast<T>(change(before)), order, site);
    return before;
  }

  void wrote(Access access, T before, T after, Order order, Site site) noexcept {
    probe::record({access, order, site, this, bits(before), bits(after)});
    if (order != relaxed) probe::step(site);
  }

  std::atomic<T> value_;
};

inline void full_fence(probe::Site site = probe::Site::here()) noexcept {
  std::atomic_thread_fence(seq_cst);
  probe::record({probe::Access::full_fence, seq_cst, site});
}

inline void light_fence(probe::Site site = probe::Site::here()) noexcept {
  std::atomic_signal_fence(seq_cst);
  probe::record({probe::Access::light_fence, seq_cst, site});
}

inline void cpu_relax() noexcept { probe::spin(); }

inline constexpr std::size_t cache_line = 64;

}  // namespace weft::detail
