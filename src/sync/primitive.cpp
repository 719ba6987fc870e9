#include "sync/primitive.hpp"

#include <stdexcept>
#include <string>

namespace weft::detail {

void throw_misuse(std::string_view message) {
  throw std::logic_error{std::string{"weft: "}.append(message)};
}

}  // namespace weft::detail
