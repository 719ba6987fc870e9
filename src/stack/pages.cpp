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

namespace weft::detail {
namespace {

// Reads without allocating, since memory may have run out.
template <class Consume>
void read_chunks(const char* path, Consume consume) noexcept {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  std::array<char, 1024> buffer;
  for (ssize_t got = 0; (got = read(file, buffer.data(), buffer.size())) > 0;) {
    consume(buffer.data(), buffer.data() + got);
  }
  close(file);
}

std::size_t read_number(const char* path, std::size_t otherwise) noexcept {
  std::size_t number = otherwise;
  read_chunks(path, [&](const char* from, const char* to) { std::from_chars(from, to, number); });
  return number;
}

std::size_t mappings_in_use() noexcept {
  std::size_t lines = 0;
  read_chunks("/proc/self/maps", [&](const char* from, const char* to) {
    lines += static_cast<std::size_t>(std::count(from, to, '\n'));
  });
  return lines;
}

rlim_t soft_limit(decltype(RLIMIT_AS) resource) noexcept {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

// The kernel says ENOMEM for nearly all of them, so look at which one is near.
std::string limit_reached(int error, std::size_t bytes) {
  if (error == EAGAIN) return "the limit on locked memory (RLIMIT_MEMLOCK, ulimit -l)";
  if (mappings_in_use() + 2 >= mapping_limit()) {
    return fmt::format("the limit of {} mappings (vm.max_map_count)", mapping_limit());
  }
  const std::size_t mapped = read_number("/proc/self/statm", 0) * page_size();
  if (mapped + bytes > soft_limit(RLIMIT_AS)) {
    return "the limit on address space (RLIMIT_AS, ulimit -v)";
  }
  if (soft_limit(RLIMIT_DATA) != RLIM_INFINITY) return "the limit on data (RLIMIT_DATA, ulimit -d)";
  return "the limit on committed memory (vm.overcommit_memory) or address space (RLIMIT_AS)";
}

}  // namespace

std::size_t page_size() noexcept { return static_cast<std::size_t>(getpagesize()); }

std::byte* map_pages(std::size_t bytes) noexcept {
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
