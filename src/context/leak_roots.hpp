// Keeping what a suspended stack points to alive for LeakSanitizer, which scans only running ones.
#pragma once

namespace weft::detail {

/// Copies the caller's registers, its stack up to `end` and its fake frames into a block that
/// LeakSanitizer takes for a root. The caller frees it with std::free() once it runs again.
///
/// Registering whole stacks as roots would take quadratic time, miss the fake frames, and hide real
/// leaks behind the stale pointers of dead frames.
void* copy_leak_roots(const void* end) noexcept;

}  // namespace weft::detail
