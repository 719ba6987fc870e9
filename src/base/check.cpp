#include "base/check.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

namespace weft::detail {

void warn(std::string_view message) noexcept {
  std::fprintf(stderr, "weft: %.*s\n", static_cast<int>(message.size()), message.data());
}

void fatal(std::string_view message) noexcept {
  warn(message);
  std::abort();
}

std::string quoted(std::string_view text) { return fmt::format("{:?}", text); }

}  // namespace weft::detail
