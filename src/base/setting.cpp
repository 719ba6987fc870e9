#include "base/setting.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "base/check.hpp"

namespace weft::detail {

std::optional<std::size_t> number_from_environment(const char* variable, std::size_t least,
                                                   std::size_t most, std::string_view otherwise) {
  const char* const setting = std::getenv(variable);
  if (setting == nullptr) return std::nullopt;

  const std::string_view text{setting};
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || number < least || number > most) {
    throw std::invalid_argument{
        fmt::format("{} is {}: set it to a number from {} to {}, or unset it to {}", variable,
                    detail::quoted(text), least, most, otherwise)};
  }
  return number;
}

}  // namespace weft::detail
