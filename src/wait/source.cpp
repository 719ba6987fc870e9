#include "wait/source.hpp"

#include <fmt/format.h>

#include "base/check.hpp"

namespace weft::detail {

void WaitQueue::destroyed_with_waiters(std::string_view owner) noexcept {
  fatal(
      fmt::format("a weft::{} was destroyed while it had waiters; wake or cancel them, and join "
                  "them, first",
                  owner));
}

}  // namespace weft::detail
