// Uninstrumented, because it reads the red zones between other functions' variables.
#include <cstddef>
#include <cstdlib>

#include "context/leak_roots.hpp"
#include "stack/tools.hpp"

namespace weft::detail {
namespace {

using Word = void* const volatile;  // volatile, or the loops could become a checked memcpy

template <class Visit>
void for_each_root(Word* begin, Word* end, Visit visit) {
  void* fake_stack = under_asan() ? __asan_get_current_fake_stack() : nullptr;
  for (Word* word = begin; word < end; ++word) {
    visit(*word);
    void* frame = nullptr;
    void* frame_end = nullptr;
    if (fake_stack != nullptr &&
        __asan_addr_is_in_fake_stack(fake_stack, *word, &frame, &frame_end) != nullptr) {
      for (auto* fake = static_cast<Word*>(frame); fake < frame_end; ++fake) visit(*fake);
    }
  }
}

[[gnu::noinline]] void* copy_callers(const void* stack_end) noexcept {
  auto* begin = static_cast<Word*>(__builtin_frame_address(0));
  const auto* end = static_cast<Word*>(stack_end);
  std::size_t count = 0;
  for_each_root(begin, end, [&](void*) { ++count; });
  __lsan_disable();  // what is allocated meanwhile is a root
  auto** copy = static_cast<void**>(std::calloc(count + 1, sizeof(void*)));
  __lsan_enable();
  if (copy == nullptr) return nullptr;
  // Other threads may write to these frames, so the second pass can find more.
  for_each_root(begin, end, [&](void* root) {
    if (count > 0) copy[--count] = root;
  });
  return copy;
}

}  // namespace

void* copy_leak_roots(const void* end) noexcept {
  __builtin_unwind_init();  // spills the callee-saved registers into this frame
  void* copy = copy_callers(end);
  asm volatile("" ::: "memory");  // and no tail call may pop it
  return copy;
}

}  // namespace weft::detail
