#include "context/switch.hpp"

#include <cxxabi.h>

#include <cerrno>

#include "context/sanitizer.hpp"
#include "stack/guard.hpp"

namespace weft::detail {

#if defined(__SANITIZE_THREAD__)
const bool built_with_tsan = true;
#elif defined(__has_feature)
const bool built_with_tsan = __has_feature(thread_sanitizer);
#else
const bool built_with_tsan = false;
#endif

// Both lookups are declared const, so a compiler that saw them could reuse a result from before a
// switch. Out of line and with a side effect, this function is called each time.
[[gnu::noinline]] ThreadSlots ThreadSlots::of_this_thread() noexcept {
  asm volatile("");
  const int error = errno;
  const bool hooked = guards_rotate() || under_sanitizer();
  errno = error;
  return {&errno, reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals()), hooked};
}

}  // namespace weft::detail
