#include "base/os_thread.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/check.hpp"

namespace weft::detail {
namespace {

// Written only in a forked child, while it has one thread.
bool forked = false;
// Written by each thread's starter and by the thread as it ends. It orders nothing.
std::atomic<std::size_t> live_threads{0};

constexpr const char* forked_message =
    "this process was forked while weft had threads; fork before the first use of weft or after "
    "weft::shutdown(), or exec in the child";

// The default of 50 µs would double a short sleep.
constexpr unsigned long timer_slack_ns = 1'000;

}  // namespace

std::thread start_thread(const std::string& name, std::function<void()> body) {
  static std::once_flag watching_forks;
  std::call_once(watching_forks,
                 [] { pthread_atfork(nullptr, nullptr, [] { forked = live_threads != 0; }); });
  check_not_forked();
  try {
    const auto uncount = [](void*) { --live_threads; };
    ++live_threads;
    std::unique_ptr<void, decltype(uncount)> counted{&live_threads};
    return std::thread{[name, body = std::move(body), counted = std::move(counted)] {
      prctl(PR_SET_NAME, name.c_str());
      prctl(PR_SET_TIMERSLACK, timer_slack_ns);
      body();
    }};
  } catch (const std::system_error& error) {
    throw std::system_error{
        error.code(),
        fmt::format("weft: cannot start thread {}; raise the limit on threads (RLIMIT_NPROC, "
                    "pids.max, kernel.threads-max) or on address space (RLIMIT_AS)",
                    quoted(name))};
  }
}

bool threads_lost_to_fork() noexcept { return forked; }

void check_not_forked() {
  if (forked) {
    throw std::system_error{std::make_error_code(std::errc::operation_not_supported),
                            fmt::format("weft: {}", forked_message)};
  }
}

void expect_not_forked() noexcept {
  if (forked) fatal(forked_message);
}

}  // namespace weft::detail
