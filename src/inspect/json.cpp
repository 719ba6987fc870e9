#include "inspect/json.hpp"

#include <bit>
#include <cstdint>

namespace weft::detail {
namespace {

/// The length of the well-formed sequence of several bytes at the start of `text`, or 0.
std::size_t utf8_sequence(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  std::uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (static_cast<std::uint32_t>(byte) & 0x3F);
  }
  constexpr std::uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

void append_json_string(std::string& json, std::string_view text) {
  json += '"';
  for (std::size_t taken = 0; !text.empty(); text.remove_prefix(taken)) {
    const auto byte = static_cast<std::uint8_t>(text.front());
    taken = 1;
    if (byte < 0x20 || byte == 0x7F || byte == '"' || byte == '\\') {
      constexpr std::string_view digits = "0123456789abcdef";
      json += {'\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 0xF]};
    } else if (byte < 0x80) {
      json += text.front();
    } else if (const std::size_t length = utf8_sequence(text); length != 0) {
      json += text.substr(0, taken = length);
    } else {
      json += "\\ufffd";
    }
  }
  json += '"';
}

}  // namespace weft::detail
