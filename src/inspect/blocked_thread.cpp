#include "inspect/blocked_thread.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace weft::detail {
namespace {

std::string read_task_file(pid_t thread, std::string_view name) {
  const std::string path = fmt::format("/proc/self/task/{}/{}", thread, name);
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 256> text;
  const ssize_t size = read(file, text.data(), text.size());
  close(file);
  return {text.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

}  // namespace

// The file says "running", or ends in the two addresses.
std::optional<BlockedAt> where_blocked(pid_t thread) {
  const std::string text = read_task_file(thread, "syscall");
  const std::size_t last = text.rfind(' ');
  if (last == std::string::npos) return std::nullopt;
  const auto number_after = [&](std::size_t space) {
    return static_cast<std::uintptr_t>(std::strtoull(text.c_str() + space + 1, nullptr, 16));
  };
  return BlockedAt{number_after(text.rfind(' ', last - 1)), number_after(last)};
}

// Each is known by the value that its futex waits on, in glibc and in libstdc++.
bool waits_for_lock(pid_t thread) {
  constexpr unsigned long contended_mutex = 2;
  constexpr unsigned long contended_guard = 0x10100;
  long call = 0;
  unsigned long operation = 0;
  unsigned long value = 0;
  const std::string text = read_task_file(thread, "syscall");
  if (std::sscanf(text.c_str(), "%ld %*x %lx %lx", &call, &operation, &value) != 3) return false;
  return call == SYS_futex && ((operation == FUTEX_WAIT_PRIVATE && value == contended_mutex) ||
                               (operation == FUTEX_WAIT && value == contended_guard));
}

// The state follows the thread's name, which is in parentheses.
bool wants_cpu(pid_t thread) {
  const std::string text = read_task_file(thread, "stat");
  const std::size_t name_end = text.rfind(')');
  return name_end != std::string::npos && text.compare(name_end, 3, ") R") == 0;
}

}  // namespace weft::detail
