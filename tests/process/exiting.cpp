// Ends with status 7 while fibers are busy. Usage: process_exiting return|exit_from_fiber
#include <cstdlib>
#include <string_view>
#include <weft/weft.hpp>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __tsan_default_options() { return "atexit_sleep_ms=0"; }

namespace {

using namespace std::chrono_literals;

constexpr int status = 7;

void use_weft() {
  const int result =
      weft::run([] { return weft::spawn([] { return weft::sleep_for(1us), 1; }).await(); });
  if (result != 1) std::abort();
}

const struct UsesWeftOutsideMain {
  UsesWeftOutsideMain() { use_weft(); }
  ~UsesWeftOutsideMain() { use_weft(); }
} outside_main;

void keep_busy(weft::Scope& scope) {
  scope.launch([] { weft::await_cancellation(); });
  scope.launch(weft::Migrating{}, [] {
    while (true) weft::sleep_for(10us);
  });
  scope.launch([] {
    while (true) weft::with_timeout(1h, [] { weft::spawn(weft::yield).await(); });
  });
  scope.launch(weft::dispatchers::io(), [] {
    while (true) weft::sleep_for(20us);
  });
}

weft::OwnedScope service;  // whose destructor cancels its fibers and waits

}  // namespace

int main(int, char** argv) {
  keep_busy(weft::global_scope());
  keep_busy(service);
  if (std::string_view{argv[1]} == "exit_from_fiber") weft::run([] { std::exit(status); });
  return status;
}
