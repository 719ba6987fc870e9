#include "inspect/stack_copy.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "base/peek.hpp"
#include "context/saved_frame.hpp"
#include "job/census.hpp"
#include "stack/slab.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t most_bytes_copied = std::size_t{1} << 20;

using RawWord [[gnu::may_alias]] = const volatile std::uintptr_t;

// It reads padding and dead variables, and words that the fiber may be writing.
__attribute__((no_sanitize("address", "thread"))) bool copy_and_compare(
    RawWord* from, std::uintptr_t* to, std::size_t count) noexcept {
  bool same = true;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uintptr_t word = from[i];
    same &= word == to[i];
    to[i] = word;
  }
  return same;
}

/// Returns false if the words changed between two readings.
bool copy_from(const Fiber& fiber, std::uintptr_t pointer, StackCopy& copy) {
  Stack* stack = peek(fiber.context.stack);
  // A coroutine borrows its stack, and a generator has one of its own.
  const bool is_elsewhere = stack->record() != &fiber || !stack->holds(pointer);
  if (is_elsewhere) stack = Slab::find(pointer);
  if (stack == nullptr || pointer >= reinterpret_cast<std::uintptr_t>(stack->top())) return false;

  const std::size_t bytes =
      std::min(reinterpret_cast<std::uintptr_t>(stack->top()) - pointer, most_bytes_copied);
  copy.address = pointer;
  copy.words.resize(bytes / sizeof(std::uintptr_t));
  copy.registers.clear();
  if (is_elsewhere) {
    // No lock keeps that stack mapped, so the kernel reads it.
    const iovec to{copy.words.data(), bytes};
    const iovec from{reinterpret_cast<void*>(pointer), bytes};
    return process_vm_readv(gettid(), &to, 1, &from, 1, 0) == static_cast<ssize_t>(bytes);
  }
  auto* const words = reinterpret_cast<RawWord*>(pointer);
  copy_and_compare(words, copy.words.data(), copy.words.size());
  return copy_and_compare(words, copy.words.data(), copy.words.size());
}

}  // namespace

bool copy_suspended(const Fiber& fiber, StackCopy& copy) {
  void* const saved = peek(fiber.context.sp);
  if (saved_frame.size == 0 || !copy_from(fiber, reinterpret_cast<std::uintptr_t>(saved), copy)) {
    return false;
  }
  if (is_running(fiber) || peek(fiber.context.sp) != saved) return false;
  if (copy.words.size() * sizeof(std::uintptr_t) < saved_frame.size) return false;

  const auto word_at = [&](std::size_t offset) {
    return copy.words[offset / sizeof(std::uintptr_t)];
  };
  copy.program_counter = word_at(saved_frame.return_address) - 1;
  copy.registers.emplace_back(saved_frame.stack_pointer_number, copy.address + saved_frame.size);
  for (const SavedRegister& known : saved_frame.registers) {
    copy.registers.emplace_back(known.dwarf_number, word_at(known.offset));
  }
  return true;
}

bool copy_blocked(const Fiber& fiber, BlockedAt at, StackCopy& copy) {
  if (saved_frame.size == 0 || !copy_from(fiber, at.stack_pointer, copy)) return false;
  copy.program_counter = at.program_counter - 1;
  copy.registers.emplace_back(saved_frame.stack_pointer_number, at.stack_pointer);
  return is_running(fiber);
}

}  // namespace weft::detail
