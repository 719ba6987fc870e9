#pragma once

#include <weft/sync/mutex.hpp>

#include "fiber/thread.hpp"

namespace weft::detail {

bool is_held_by_caller(Thread&, Mutex&) noexcept;

}  // namespace weft::detail
