// Short uses of the library that check their own results. Any of them may be cancelled, or may
// fail for want of a resource, at any point.
#pragma once

#include <cstdint>
#include <span>
#include <weft/weft.hpp>

#include "soak/mischief.hpp"

namespace weft::soak {

using Episode = void (*)(Random);

extern const std::span<const Episode> episodes;

/// Any dispatcher, affinity and stack size.
Context any_context(Random&);

/// The messages, closures and results that exist now.
std::int64_t live_tokens();

/// Aborts unless `condition` holds.
void expect(bool condition, const char* what);

/// Aborts unless the failure is one that the episode planted, or that the round's Mischief
/// explains.
void expect_explained(const std::exception_ptr&) noexcept;

}  // namespace weft::soak
