#include "context/switch.hpp"

#include <cxxabi.h>

#include <cerrno>
#include <cstdlib>

#include "context/sanitizer.hpp"
#include "stack/guard.hpp"

namespace weft::detail {

// Both lookups are declared const, so a compiler that saw them could reuse a result from before a
// switch. Out of line and with a side effect, this function is called each time.
[[gnu::noinline]] ThreadSlots ThreadSlots::of_this_thread() noexcept {
  asm volatile("");
  const int error = errno;
  const bool hooked = guards_rotate() || under_sanitizer();
  // An instrumented scheduler's own per-thread data passes from fiber to fiber.
  const bool ordered =
      under_tsan() && (!announcing() || std::getenv("WEFT_TSAN_BY_THREAD") != nullptr);
  errno = error;
  return {&errno, reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals()), hooked,
          ordered ? Ordering::ordered : Ordering::unordered};
}

}  // namespace weft::detail
