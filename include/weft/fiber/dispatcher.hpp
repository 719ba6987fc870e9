// Where fibers run: the interface that a custom dispatcher implements.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>
#include <weft/base/export.hpp>

namespace weft {

namespace detail {
struct Work;
struct DispatchAccess;
}  // namespace detail

/// One stretch of a fiber, from its start or a wake-up to its next suspension. Move-only.
///
/// Destroying one that has not run fails its job, and the fiber unwinds on `dispatchers::io()`.
class WEFT_API Runnable {
 public:
  /// Leaves `other` with nothing to run.
  Runnable(Runnable&& other) noexcept : work_{std::exchange(other.work_, nullptr)} {}
  /// Also drops the old work, as the destructor does.
  Runnable& operator=(Runnable&& other) noexcept {
    Runnable taken{std::move(other)};
    std::swap(work_, taken.work_);
    return *this;
  }
  ~Runnable() {
    if (work_ != nullptr) drop();
  }

  /// Runs the fiber on the calling thread until it suspends or ends. The fiber's exceptions never
  /// come out here. Throws std::logic_error if this was run or moved from before.
  void operator()();

 private:
  friend struct detail::DispatchAccess;
  explicit Runnable(detail::Work* work) noexcept : work_{work} {}
  void drop() noexcept;

  detail::Work* work_;
};

/// Decides on which thread, and when, fibers run. It must outlive them: destroying one that has
/// unfinished fibers aborts with a message.
class WEFT_API Dispatcher {
 public:
  Dispatcher() = default;
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  virtual ~Dispatcher();

  /// Arranges for `work` to be called once, after this function has queued it. Any thread may call
  /// this. To refuse, throw: the job fails with that exception. A wait in here blocks the thread.
  virtual void dispatch(Runnable work) = 0;

 private:
  friend struct detail::DispatchAccess;

  // The ThreadPool that this is, or is a view of. The main thread counts as a pool.
  Dispatcher* pool_ = nullptr;
  // Unfinished jobs, unless this is a pool. Whoever starts or ends one writes it, and the release
  // of a decrement pairs with the acquire in a destructor.
  std::atomic<std::size_t> jobs_{0};
};

}  // namespace weft
