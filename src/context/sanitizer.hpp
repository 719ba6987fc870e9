#pragma once

#include "base/tsan.hpp"
#include "stack/tools.hpp"

namespace weft::detail {

inline bool under_sanitizer() noexcept { return under_asan() || under_lsan() || under_tsan(); }

}  // namespace weft::detail
