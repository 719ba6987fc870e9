// Copying the stack of a fiber that nothing holds still.
#pragma once

#include "fiber/fiber.hpp"
#include "inspect/blocked_thread.hpp"
#include "inspect/symbols.hpp"

namespace weft::detail {

// For these two the caller holds the lock of the fiber's job, which keeps its stack mapped. They
// return false if it ran meanwhile, or if its frames cannot be found.
bool copy_suspended(const Fiber&, StackCopy&);
/// Of a running fiber whose thread is blocked. The frame pointer is not known.
bool copy_blocked(const Fiber&, BlockedAt, StackCopy&);

}  // namespace weft::detail
