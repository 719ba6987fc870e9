// How far the caller is from the end of whichever stack it is on.
#include <pthread.h>

#include <cstdint>
#include <system_error>
#include <weft/inspect/stack_use.hpp>

#include "fiber/fiber.hpp"
#include "stack/slab.hpp"

namespace weft {
namespace detail {
namespace {

[[gnu::noinline]] std::uintptr_t bottom_of_other_stack(Thread& thread, std::uintptr_t here) {
  if (thread.own_stack.empty()) {
    pthread_attr_t attributes;
    if (const int error = pthread_getattr_np(pthread_self(), &attributes); error != 0) {
      throw std::system_error{error, std::generic_category(),
                              "weft: cannot find the bounds of this thread's stack"};
    }
    void* lowest = nullptr;
    std::size_t size = 0;
    pthread_attr_getstack(&attributes, &lowest, &size);
    thread.own_stack = {static_cast<std::byte*>(lowest), size};
    pthread_attr_destroy(&attributes);
  }
  const auto bottom = reinterpret_cast<std::uintptr_t>(thread.own_stack.data());
  if (here - bottom < thread.own_stack.size()) return bottom;
  const Stack* const raw = Slab::find(here);
  return raw != nullptr ? reinterpret_cast<std::uintptr_t>(raw->bottom()) : here;
}

}  // namespace
}  // namespace detail

std::size_t remaining_stack() {
  detail::Thread& thread = detail::this_thread_on_entry();
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const detail::Stack* const stack = context_of(*thread.strand).stack;
  if (stack != nullptr && stack->holds(here)) {
    return here - reinterpret_cast<std::uintptr_t>(stack->bottom());
  }
  return here - detail::bottom_of_other_stack(thread, here);
}

}  // namespace weft
