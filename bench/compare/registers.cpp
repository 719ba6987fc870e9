// weft's assembly alone, linked into this program. It does the same work as Boost.Context, whereas
// a RawFiber also checks its state, and swaps errno and the exceptions.
#include <array>
#include <cstddef>

#include "cases.hpp"
#include "context/machine.hpp"

namespace comparison {
namespace {

using namespace weft::detail;

template <MachineStart* start, MachineSwitch* in, MachineSwitch* out>
void bounce(long count) {
  alignas(64) static std::array<std::byte, stack_bytes> stack;
  static void* outer = nullptr;
  static void* inner = nullptr;
  long turns = 0;
  const Entry entry = [](void* counter) noexcept -> Exit {
    while (true) {
      out(&inner, outer, nullptr);
      ++*static_cast<long*>(counter);
    }
  };
  start(&outer, stack.data() + stack.size(), entry, &turns);
  for (long i = 0; i < count; ++i) in(&outer, inner, nullptr);
  check(turns == count);
}

}  // namespace

void add_registers(Cases& cases) {
  cases.push_back({&experiments::bare_switch, &variants::registers, 1,
                   [] { return bounce<weft_start, weft_jump_in, weft_jump_out>; }});
  cases.push_back({&experiments::bare_switch, &variants::registers_bare, 1,
                   [] { return bounce<weft_start_bare, weft_jump_in_bare, weft_jump_out_bare>; }});
}

}  // namespace comparison
