#include "stack/overflow.hpp"

#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <utility>

#include "base/kernel.hpp"
#include "stack/guard.hpp"
#include "stack/pages.hpp"
#include "stack/slab.hpp"

namespace weft::detail {
namespace {

// Roomy, because the application's own handlers run on it too. Untouched pages cost nothing.
constexpr std::size_t signal_stack_bytes = std::size_t{256} * 1024;

struct sigaction application_action;  // written once, before our handler can run

std::uintptr_t stack_pointer([[maybe_unused]] const ucontext_t& interrupted) noexcept {
#if defined(__x86_64__)
  return static_cast<std::uintptr_t>(interrupted.uc_mcontext.gregs[REG_RSP]);
#elif defined(__aarch64__)
  return interrupted.uc_mcontext.sp;
#else
  return 0;
#endif
}

const Stack* stack_that_overflowed(const siginfo_t& info, const ucontext_t& interrupted) noexcept {
  if (info.si_code <= 0) return nullptr;  // sent by a process
  auto address = reinterpret_cast<std::uintptr_t>(info.si_addr);
  if (info.si_code == SI_KERNEL) {
#if defined(__x86_64__)
    constexpr greg_t general_protection_fault = 13;  // such as a wild pointer, and not our business
    if (interrupted.uc_mcontext.gregs[REG_TRAPNO] == general_protection_fault) return nullptr;
#endif
    // No address comes with this code. One cause is that another signal's frame did not fit.
    constexpr std::size_t red_zone = 128;
    address = stack_pointer(interrupted) - red_zone -
              std::max<std::size_t>(getauxval(AT_MINSIGSTKSZ), 4096);
  }
  const Stack* stack = Slab::find(address);
  const bool in_guard = stack != nullptr && address < std::uintptr_t(stack->bottom());
  return in_guard ? stack : nullptr;
}

// Allocates nothing: the overflow may have happened inside malloc.
void report(const Stack& stack) noexcept {
  constexpr std::size_t max_name = 200;
  const std::string_view name = stack.owner_name != nullptr ? stack.owner_name(stack) : "";
  const std::size_t bytes = stack_bytes(stack.size_class);
  fmt::basic_memory_buffer<char, 4 * max_name + 400> text;
  const fmt::appender out{text};
  if (name.empty()) {
    fmt::format_to(out, "weft: stack overflow in an unnamed fiber");
  } else {
    fmt::format_to(out, "weft: stack overflow in fiber {:?}", name.substr(0, max_name));
  }
  fmt::format_to(out,
                 ", whose stack is {} KiB. Look for runaway recursion or a large local variable, "
                 "or give it a larger StackSize than {} bytes.\n",
                 bytes / 1024, bytes);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

// The signal is delivered when the handler returns, so a core dump shows the faulting frame.
void die_by_default_action() noexcept {
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
}

void pass_on(int signal, siginfo_t* info, void* interrupted) {
  const struct sigaction action = application_action;
  if (action.sa_handler == SIG_IGN && info->si_code <= 0) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    // A real fault happens again on return, and then carries its own address.
    if (info->si_code > 0 && info->si_code != SI_KERNEL) return void(std::signal(signal, SIG_DFL));
    return die_by_default_action();
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) application_action.sa_handler = SIG_DFL;
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(signal, info, interrupted);
  action.sa_handler(signal);
}

void on_fault(int signal, siginfo_t* info, void* interrupted) {
  const Stack* stack = stack_that_overflowed(*info, *static_cast<ucontext_t*>(interrupted));
  if (stack == nullptr) return pass_on(signal, info, interrupted);
  report(*stack);
  die_by_default_action();
}

void install_handler() {
  sigaction(SIGSEGV, nullptr, &application_action);
  struct sigaction action = application_action;  // its handler expects its own mask
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | (action.sa_flags & (SA_NODEFER | SA_RESTART));
  sigaction(SIGSEGV, &action, nullptr);
}

stack_t current_signal_stack() noexcept {
  stack_t current{};
  sigaltstack(nullptr, &current);
  return current;
}

}  // namespace

void OverflowWatch::install() {
  const ErrnoKeeper keeper;
  static std::once_flag installed;
  std::call_once(installed, install_handler);

  if ((current_signal_stack().ss_flags & SS_DISABLE) != 0) {
    const std::size_t bytes = guard_bytes() + signal_stack_bytes;
    mapping_ = map_pages(bytes);
    if (mapping_ == nullptr) throw_out_of_memory(errno, bytes, "a thread's signal stack");
    mprotect(mapping_, guard_bytes(), PROT_NONE);
    stack_t ours{};
    ours.ss_sp = mapping_ + guard_bytes();
    ours.ss_size = signal_stack_bytes;
    sigaltstack(&ours, nullptr);
  }

  // A fault while the signal is blocked kills the process without a word, and threads inherit the
  // mask of an application that blocks everything in favour of sigwait().
  sigset_t faults;
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  armed_ = true;
}

void OverflowWatch::disarm() noexcept {
  armed_ = false;
  std::byte* mapping = std::exchange(mapping_, nullptr);
  if (mapping == nullptr) return;
  if (current_signal_stack().ss_sp == mapping + guard_bytes()) {
    stack_t none{};
    none.ss_flags = SS_DISABLE;
    if (sigaltstack(&none, nullptr) != 0) return;  // a handler is running on it
  }
  munmap(mapping, guard_bytes() + signal_stack_bytes);
}

}  // namespace weft::detail
