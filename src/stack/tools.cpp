#include "stack/tools.hpp"

#include "stack/stack.hpp"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_STACK_REGISTER(lowest, highest) 0
#define VALGRIND_STACK_DEREGISTER(id)
#define VALGRIND_MAKE_MEM_DEFINED(address, size) 0
#endif

namespace weft::detail {

bool under_valgrind() noexcept { return RUNNING_ON_VALGRIND != 0; }

bool vouch_for(bool answer) noexcept {
  static_cast<void>(VALGRIND_MAKE_MEM_DEFINED(&answer, sizeof(answer)));
  return answer;
}

void introduce_to_tools(Stack& stack) noexcept {
  stack.valgrind_id = VALGRIND_STACK_REGISTER(stack.bottom(), stack.top());
}

void withdraw_from_tools(Stack& stack) noexcept {
  VALGRIND_STACK_DEREGISTER(stack.valgrind_id);
  if (stack.tsan_fiber != nullptr) __tsan_destroy_fiber(stack.tsan_fiber);
}

}  // namespace weft::detail
