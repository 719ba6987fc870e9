// Three dispatchers that run one fiber at a time, so that its fibers share data without a lock.
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <mutex>
#include <set>
#include <stop_token>
#include <thread>
#include <utility>
#include <weft/weft.hpp>

namespace {

class OwnThread final : public weft::Dispatcher {
 public:
  void dispatch(weft::Runnable work) override {
    // Notifies under the lock: once the work has run, this object may be destroyed.
    const std::lock_guard lock{mutex_};
    queue_.push_back(std::move(work));
    filled_.notify_one();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    while (filled_.wait(lock, stop, [&] { return !queue_.empty(); })) {
      weft::Runnable work = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      work();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::deque<weft::Runnable> queue_;
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

bool count_on(const char* title, weft::Dispatcher& dispatcher) {
  constexpr int fibers = 10;
  constexpr int turns = 1000;
  int total = 0;
  std::set<std::thread::id> threads;
  weft::scope([&](weft::Scope& s) {
    for (int i = 0; i < fibers; ++i) {
      s.launch(dispatcher, [&] {
        threads.insert(std::this_thread::get_id());
        for (int turn = 0; turn < turns; ++turn) {
          ++total;
          weft::yield();
        }
      });
    }
  });
  std::cout << title << " counted to " << total << " on " << threads.size() << " thread(s)\n";
  return total == fibers * turns;
}

}  // namespace

int main() {
  OwnThread subclass;
  weft::ThreadPool pool_of_one{{.name = "solo", .core_threads = 1}};
  // It has no thread of its own, and different fibers may use different workers.
  weft::LimitedDispatcher view{weft::dispatchers::cpu(), 1};

  const bool right = count_on("A subclass", subclass) && count_on("A pool of one", pool_of_one) &&
                     count_on("A limited view", view);
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
