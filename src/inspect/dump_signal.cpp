// The handler only posts a semaphore, since a dump allocates and takes locks.
#include <fmt/format.h>
#include <semaphore.h>

#include <csignal>
#include <stdexcept>
#include <weft/inspect/dump.hpp>

#include "base/check.hpp"
#include "base/immortal.hpp"
#include "base/kernel.hpp"
#include "base/os_thread.hpp"

namespace weft {
namespace detail {
namespace {

sem_t dump_requests;

void request_dump(int) {
  const ErrnoKeeper keeper;
  sem_post(&dump_requests);
}

[[noreturn]] void serve_dump_requests() noexcept {
  while (true) {
    if (sem_wait(&dump_requests) != 0) continue;
    while (sem_trywait(&dump_requests) == 0) {
    }
    try {
      std::string text = dump_fibers();
      text.pop_back();
      warn(text);
    } catch (const std::exception& error) {
      warn(fmt::format("cannot dump the fibers: {}", error.what()));
    }
  }
}

struct DumpThread {
  DumpThread() {
    sem_init(&dump_requests, 0, 0);
    start_thread("weft-dump", serve_dump_requests).detach();
  }
};

}  // namespace
}  // namespace detail

void dump_fibers_on_signal(int signal) {
  const auto reject = [&] {
    throw std::invalid_argument{fmt::format(
        "weft: signal {} cannot ask for a dump; use one such as SIGQUIT or SIGUSR1", signal)};
  };
  // After these the program would not carry on for long enough.
  for (const int fatal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGKILL, SIGSTOP}) {
    if (signal == fatal) reject();
  }
  if (sigaction(signal, nullptr, nullptr) != 0) reject();
  detail::check_not_forked();
  detail::immortal<detail::DumpThread>();
  struct sigaction action {};
  action.sa_handler = detail::request_dump;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  if (sigaction(signal, &action, nullptr) != 0) reject();
}

}  // namespace weft
