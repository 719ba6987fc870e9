// How the library reports what it cannot throw.
#pragma once

#include <string>
#include <string_view>

namespace weft::detail {

/// Writes "weft: <message>" to stderr as one line.
void warn(std::string_view message) noexcept;

/// Warns and aborts. For misuse that cannot be thrown, as in a destructor.
[[noreturn, gnu::cold]] void fatal(std::string_view message) noexcept;

/// A user's text in quotes, with control characters escaped so that it cannot forge a line.
std::string quoted(std::string_view text);

}  // namespace weft::detail
