#include "base/chore.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/immortal.hpp"
#include "base/os_thread.hpp"
#include "base/parker.hpp"

namespace weft::detail {

namespace {
constinit thread_local bool serves_chores = false;
}  // namespace

/// Gives the thread its state, which chores need where they cannot throw. fiber/ defines it.
bool try_attach_thread() noexcept;

class ChoreThread {
 public:
  void schedule(Chore& chore, Nanos when) {
    check_not_forked();
    const std::lock_guard lock{mutex_};
    if (!thread_.joinable()) thread_ = start_thread("weft-chores", [this] { serve(); });
    if (!std::exchange(chore.listed_, true)) chore.next_ = std::exchange(chores_, &chore);
    chore.due_ = std::min(chore.due_, when);
    if (when < wake_at_) parker.unpark();
  }

  /// Returns whether it joined a thread.
  bool stop() {
    const std::lock_guard turn{stopping_};
    std::unique_lock lock{mutex_};
    if (!thread_.joinable()) return false;
    stop_requested_ = true;
    parker.unpark();
    stop_answered_.wait(lock, [&] { return !stop_requested_; });
    std::thread stopped = std::move(stopped_);
    lock.unlock();
    if (!stopped.joinable()) return false;
    stopped.join();
    return true;
  }

  Parker parker;

 private:
  void serve() {
    for (Backoff backoff; !try_attach_thread();) backoff.pause();
    serves_chores = true;
    std::unique_lock lock{mutex_};
    while (true) {
      const Nanos now = monotonic_now();
      run_due(lock, now, [&](Chore& chore) { return chore.run(now); });
      if (stop_requested_ && try_stop(lock)) return;
      const Nanos due = wake_at_ = earliest();
      lock.unlock();
      parker.park_until(due);
      lock.lock();
      wake_at_ = 0;
    }
  }

  bool try_stop(std::unique_lock<std::mutex>& lock) {
    run_due(lock, never - 1, [](Chore& chore) { return chore.finish() ? never : 0; });
    const bool done = earliest() == never;
    if (done) stopped_ = std::move(thread_);
    stop_requested_ = false;
    stop_answered_.notify_all();
    return done;
  }

  template <class Action>
  void run_due(std::unique_lock<std::mutex>& lock, Nanos limit, Action action) {
    for (Chore* chore = chores_; chore != nullptr; chore = chore->next_) {
      if (chore->due_ > limit) continue;
      chore->due_ = never;
      lock.unlock();
      const Nanos next = action(*chore);
      lock.lock();
      chore->due_ = std::min(chore->due_, next);
    }
  }

  Nanos earliest() const {
    Nanos due = never;
    for (const Chore* chore = chores_; chore != nullptr; chore = chore->next_) {
      due = std::min(due, chore->due_);
    }
    return due;
  }

  std::mutex stopping_;  // one stop() at a time, since stopped_ holds one thread
  std::mutex mutex_;     // guards all below
  std::condition_variable stop_answered_;
  std::thread thread_;
  std::thread stopped_;  // handed to stop(), which joins it
  Chore* chores_ = nullptr;
  Nanos wake_at_ = 0;  // 0 while the thread is awake
  bool stop_requested_ = false;
};

void Chore::schedule(Nanos when) { immortal<ChoreThread>().schedule(*this, when); }

bool Chore::try_schedule(Nanos when) noexcept {
  try {
    schedule(when);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

bool on_chore_thread() noexcept { return serves_chores; }

Parker& chore_parker() noexcept { return immortal<ChoreThread>().parker; }

void stop_chores() {
  // As the thread exits it gives up any stacks that it has cached, which starts another.
  while (immortal<ChoreThread>().stop()) {
  }
}

}  // namespace weft::detail
