#pragma once

#include <new>
#include <weft/base/result.hpp>

namespace weft::detail {

/// The state inside a public object. All zero bytes must be a valid State.
template <class State, std::size_t Words>
State& state_in(const Opaque<Words>& room) noexcept {
  static_assert(sizeof(State) <= sizeof(room) && alignof(State) <= alignof(Opaque<Words>));
  return *std::launder(reinterpret_cast<State*>(const_cast<std::byte*>(room.bytes)));
}

}  // namespace weft::detail
