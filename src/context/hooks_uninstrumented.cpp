// The switch when rotating guards or sanitizers must see it. Uninstrumented, because these frames
// begin in one of the sanitizers' fibers and go on in another.
#include <link.h>

#include <cstdlib>
#include <span>
#include <utility>

#include "context/leak_roots.hpp"
#include "context/sanitizer.hpp"
#include "context/switch.hpp"
#include "stack/guard.hpp"

namespace weft::detail {

/// What the sanitizers know about a context that is not running.
struct SanitizerState {
  const void* bottom = nullptr;
  std::size_t size = 0;
  void* fake_stack = nullptr;
  void* leak_roots = nullptr;
  void* tsan_fiber = nullptr;
};

namespace {

// Null on the thread's own stack.
[[gnu::tls_model("initial-exec")]] thread_local Stack* running_stack = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local bool thread_locals_excused = false;

// Returns the stack that is left. Out of line, so that the address of the thread-local variable is
// not carried across a switch.
[[gnu::noinline]] Stack* move_to(Stack* stack) noexcept {
  Stack* left = std::exchange(running_stack, stack);
  move_guard(left, stack);
  return left;
}

// Fibers of one thread take turns at its errno and thread_local variables, which is no race.
[[gnu::noinline]] void excuse_thread_locals() noexcept {
  if (std::exchange(thread_locals_excused, true)) return;
  const auto excuse = [](dl_phdr_info* module, std::size_t, void*) {
    for (const auto& segment : std::span{module->dlpi_phdr, module->dlpi_phnum}) {
      if (segment.p_type != PT_TLS || module->dlpi_tls_data == nullptr) continue;
      AnnotateBenignRaceSized(__FILE__, __LINE__, module->dlpi_tls_data, segment.p_memsz,
                              "thread-local storage that fibers share");
    }
    return 0;
  };
  dl_iterate_phdr(excuse, nullptr);
}

SanitizerState bounds_of(Stack& stack) noexcept {
  const auto* end = static_cast<std::byte*>(stack.record()) + Stack::record_bytes;
  return {.bottom = stack.bottom(), .size = static_cast<std::size_t>(end - stack.lowest)};
}

// ASan tells the bounds of a stack only on leaving it, so pretend to leave and come back.
SanitizerState bounds_of_foreign_stack() noexcept {
  SanitizerState state;
  if (!under_asan()) return state;
  __sanitizer_start_switch_fiber(&state.fake_stack, nullptr, 0);
  __sanitizer_finish_switch_fiber(state.fake_stack, &state.bottom, &state.size);
  __sanitizer_start_switch_fiber(&state.fake_stack, state.bottom, state.size);
  __sanitizer_finish_switch_fiber(state.fake_stack, nullptr, nullptr);
  return state;
}

SanitizerState describe_running(Stack* stack) noexcept {
  SanitizerState state = stack != nullptr ? bounds_of(*stack) : bounds_of_foreign_stack();
  if (under_tsan()) state.tsan_fiber = __tsan_get_current_fiber();
  if (under_lsan() && state.bottom != nullptr) {
    state.leak_roots = copy_leak_roots(static_cast<const std::byte*>(state.bottom) + state.size);
  }
  return state;
}

SanitizerState describe_fresh(Stack& stack) noexcept {
  SanitizerState state = bounds_of(stack);
  if (under_asan()) {
    // Looking first spares the shadow memory of a clean stack from being written, and so allocated.
    if (__asan_region_is_poisoned(stack.bottom(), state.size) != nullptr) {
      __asan_unpoison_memory_region(state.bottom, state.size);
    }
  }
  if (under_tsan()) {
    excuse_thread_locals();
    if (stack.tsan_fiber == nullptr) {
      AnnotateIgnoreSyncBegin(__FILE__, __LINE__);  // whoever ran last is not its parent
      stack.tsan_fiber = __tsan_create_fiber(0);
      AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
    }
    state.tsan_fiber = stack.tsan_fiber;
  }
  return state;
}

// A null `fake_stack` says that the running stack is finished.
void depart(void** fake_stack, const SanitizerState& to, Ordering ordering) noexcept {
  if (under_asan()) __sanitizer_start_switch_fiber(fake_stack, to.bottom, to.size);
  if (under_tsan()) {
    constexpr unsigned no_sync = 1;
    __tsan_switch_to_fiber(to.tsan_fiber, ordering == Ordering::ordered ? 0 : no_sync);
  }
}

void arrive(const SanitizerState& state) noexcept {
  if (under_asan()) __sanitizer_finish_switch_fiber(state.fake_stack, nullptr, nullptr);
  std::free(state.leak_roots);
}

template <class Switch>
[[gnu::noinline]] void* switch_sanitized(ExecutionContext& from, const SanitizerState& to,
                                         Ordering ordering, Switch machine_switch) noexcept {
  SanitizerState state = describe_running(from.suspended_on);
  from.sanitizers = &state;
  depart(&state.fake_stack, to, ordering);
  void* message = machine_switch();
  arrive(state);
  return message;
}

[[gnu::noinline]] void* switch_fully_hooked(ExecutionContext& from, ExecutionContext& to,
                                            void* message, MachineSwitch* machine,
                                            Ordering ordering) noexcept {
  from.suspended_on = move_to(to.suspended_on);
  if (to.sanitizers == nullptr) return machine(&from.sp, to.sp, message);
  return switch_sanitized(from, *to.sanitizers, ordering,
                          [=, &from, &to] { return machine(&from.sp, to.sp, message); });
}

struct Launch {
  Entry entry;
  void* argument;
  Ordering ordering;
  Stack* stack;
};

Exit enter_hooked(void* launch_on_old_stack) noexcept {
  const Launch launch = *static_cast<Launch*>(launch_on_old_stack);
  if (under_sanitizer()) arrive({});
  // TSan remembers a stack's accesses even after its pages and its TSan fiber are gone.
  if (under_tsan()) __tsan_acquire(launch.stack);
  const Exit exit = launch.entry(launch.argument);
  if (under_tsan()) __tsan_release(launch.stack);
  move_to(exit.to->suspended_on);
  if (under_sanitizer()) depart(nullptr, *exit.to->sanitizers, launch.ordering);
  return exit;
}

// Out of line, or its variables would be gaps in start_hooked()'s frame when there is no sanitizer,
// and a stale word in a gap can hold a Migrating fiber back.
[[gnu::noinline]] void* start_sanitized(ExecutionContext& from, Launch& launch,
                                        MachineStart* machine) noexcept {
  Stack& stack = *launch.stack;
  return switch_sanitized(from, describe_fresh(stack), launch.ordering,
                          [&] { return machine(&from.sp, stack.top(), enter_hooked, &launch); });
}

}  // namespace

// Most switches on an old kernel have nothing to do, and take this path without making a frame.
void* switch_hooked(ExecutionContext& from, ExecutionContext& to, void* message,
                    MachineSwitch* machine, Ordering ordering) noexcept {
  if (to.sanitizers != nullptr || has_rotating_guard(running_stack) ||
      has_rotating_guard(to.suspended_on)) [[unlikely]] {
    return switch_fully_hooked(from, to, message, machine, ordering);
  }
  from.suspended_on = std::exchange(running_stack, to.suspended_on);
  return machine(&from.sp, to.sp, message);
}

void* start_hooked(ExecutionContext& from, Stack& stack, Entry entry, void* argument,
                   MachineStart* machine, Ordering ordering) noexcept {
  from.suspended_on = move_to(&stack);
  Launch launch{entry, argument, ordering, &stack};
  if (under_sanitizer()) return start_sanitized(from, launch, machine);
  return machine(&from.sp, stack.top(), enter_hooked, &launch);
}

}  // namespace weft::detail
