// The system calls on memory that stacks need.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <string_view>

namespace weft::detail {

std::size_t page_size() noexcept;

/// Maps zero pages that cost nothing until touched. Returns null and sets errno on failure.
std::byte* map_pages(std::size_t bytes) noexcept;

/// Throws a std::system_error that names the limit behind a failed map_pages(bytes) or mprotect.
[[noreturn]] void throw_out_of_memory(int error, std::size_t bytes, std::string_view what);

/// madvise() for many ranges in one system call. False if the kernel cannot do that, or failed.
bool advise_together(std::span<const iovec> ranges, int advice) noexcept;

/// The kernel's limit on a process's mappings, vm.max_map_count.
std::size_t mapping_limit() noexcept;

}  // namespace weft::detail
