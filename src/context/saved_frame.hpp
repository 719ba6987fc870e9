// What a switch leaves at a suspended stack pointer, for those who unwind it from outside.
#pragma once

#include <cstddef>
#include <span>

namespace weft::detail {

struct SavedRegister {
  const char* name;
  int dwarf_number;
  std::size_t offset;
};

struct SavedFrame {
  std::size_t size;  // the caller's stack pointer is this far above; 0 if the shape is unknown
  std::size_t return_address;
  std::span<const SavedRegister> registers;  // the frame pointer first
  int stack_pointer_number;
};

extern const SavedFrame saved_frame;

}  // namespace weft::detail
