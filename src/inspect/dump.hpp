// Dumps of chosen fibers, for the library's own reports.
#pragma once

#include <functional>
#include <string>

#include "job/census.hpp"

namespace weft::detail {

struct FiberSighting {
  Activity activity;
  const Dispatcher* dispatcher;  // or the pool that it is a view of; only to be compared
  bool pinned;
};

/// Called with the fiber's job locked.
using FiberFilter = std::function<bool(const FiberSighting&)>;

/// The lines of a dump for the chosen fibers, without the tree. Call it from a thread's own stack.
std::string list_fibers(const FiberFilter& chosen, bool backtraces);

bool can_show_backtraces() noexcept;

}  // namespace weft::detail
