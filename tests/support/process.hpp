// What this process holds, as /proc reports it. Under an emulator that includes the emulator's own.
#pragma once

#include <cstddef>

namespace weft::test {

std::size_t resident_bytes();
std::size_t page_table_bytes();
std::size_t address_space_bytes();
std::size_t thread_count();
std::size_t descriptor_count();
std::size_t mapping_count();

}  // namespace weft::test
