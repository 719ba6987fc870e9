#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace weft::detail {

/// The number in an environment variable, if that is set. Anything but a number from `least` to
/// `most` throws a std::invalid_argument, which offers to "unset it to <otherwise>".
std::optional<std::size_t> number_from_environment(const char* variable, std::size_t least,
                                                   std::size_t most, std::string_view otherwise);

}  // namespace weft::detail
