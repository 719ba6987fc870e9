#pragma once

#include "fiber/strand.hpp"

namespace weft::detail {

/// Destroys the strand's FiberLocal values, newest first, including any that their destructors
/// make.
void destroy_locals(Strand&) noexcept;

}  // namespace weft::detail
