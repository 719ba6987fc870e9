#pragma once

#include <stdexcept>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>

namespace weft {

namespace detail {
WEFT_API void simulate(Callback<> body);
}

namespace sim {

/// Every fiber waits and no timer is left. The message names the fibers and what they wait for.
class WEFT_API DeadlockError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs `body` as a fiber on the calling thread, in virtual time. Whatever it sends to a ThreadPool
/// or to main_thread() runs there too, first in, first out, and the clock jumps when all of it
/// waits. Fibers that outlive `body` are cancelled. Throws std::logic_error if it is called from a
/// fiber.
///
/// On a deadlock it cancels everything and throws DeadlockError. Stacks that cannot be unwound even
/// so are abandoned, not freed.
template <class F>
ResultOf<F> run(F body) {
  return detail::call_through(body, detail::simulate);
}

}  // namespace sim
}  // namespace weft
