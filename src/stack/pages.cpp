#include "stack/pages.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <string>
#include <system_error>

#include "base/tsan.hpp"

namespace weft::detail {
namespace {

// The first number in a file. It does not allocate, since memory may have run out.
std::size_t read_number(const char* path, std::size_t otherwise) noexcept {
  std::array<char, 32> text{};
  if (const int file = open(path, O_RDONLY | O_CLOEXEC); file >= 0) {
    const ssize_t size = std::max<ssize_t>(read(file, text.data(), text.size()), 0);
    std::from_chars(text.data(), text.data() + size, otherwise);
    close(file);
  }
  return otherwise;
}

// Tries to make a few more. Counting them in /proc would take milliseconds for each failed job.
bool out_of_mappings() noexcept {
  const std::size_t page = page_size();
  std::byte* pages = map_pages(5 * page);
  if (pages == nullptr) return true;
  const bool split = mprotect(pages + page, page, PROT_NONE) == 0 &&
                     mprotect(pages + 3 * page, page, PROT_NONE) == 0;
  munmap(pages, 5 * page);
  return !split;
}

rlim_t soft_limit(decltype(RLIMIT_AS) resource) noexcept {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

// The kernel says ENOMEM for nearly all of them, so look at which one is near.
std::string limit_reached(int error, std::size_t bytes) {
  if (error == EAGAIN) return "the limit on locked memory (RLIMIT_MEMLOCK, ulimit -l)";
  const auto exceeds = [&](auto resource) {
    return read_number("/proc/self/statm", 0) * page_size() + bytes > soft_limit(resource);
  };
  if (exceeds(RLIMIT_AS)) return "the limit on address space (RLIMIT_AS, ulimit -v)";
  if (exceeds(RLIMIT_DATA)) return "the limit on data (RLIMIT_DATA, ulimit -d)";
  if (out_of_mappings()) {
    return fmt::format("the limit of {} mappings (vm.max_map_count)", mapping_limit());
  }
  return "the limit on committed memory (vm.overcommit_memory) or address space (RLIMIT_AS)";
}

}  // namespace

std::size_t page_size() noexcept { return static_cast<std::size_t>(getpagesize()); }

std::byte* map_pages(std::size_t bytes) noexcept {
  const Unobserved unobserved;  // or TSan would count it as a write to every stack
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_NOHUGEPAGE);  // MAP_STACK implies this only since Linux 6.7
  return static_cast<std::byte*>(memory);
}

void throw_out_of_memory(int error, std::size_t bytes, std::string_view what) {
  throw std::system_error{
      error, std::generic_category(),
      fmt::format("weft: cannot map {}; raise {}, or use fewer fibers or a smaller StackSize", what,
                  limit_reached(error, bytes))};
}

bool advise_together(std::span<const iovec> ranges, int advice) noexcept {
  constexpr long process_madvise = 440;  // the same on all architectures
  constexpr int this_thread = -10000;    // PIDFD_SELF, Linux 6.15
  long bytes = 0;
  for (const iovec& range : ranges) bytes += static_cast<long>(range.iov_len);
  return syscall(process_madvise, this_thread, ranges.data(), ranges.size(), advice, 0) == bytes;
}

std::size_t mapping_limit() noexcept { return read_number("/proc/sys/vm/max_map_count", 65530); }

}  // namespace weft::detail
