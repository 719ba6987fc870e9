#pragma once

#include <string>
#include <string_view>

namespace weft::detail {

/// Appends `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
void append_json_string(std::string& json, std::string_view text);

}  // namespace weft::detail
