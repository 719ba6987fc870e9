// Frames: their memory, their failures, and running them on the caller's stack.
#include <cxxabi.h>

#include <stdexcept>
#include <typeinfo>
#include <weft/coro/task.hpp>

#include "coro/task_fiber.hpp"

namespace weft::detail {

void* allocate_frame(std::size_t bytes) { return this_thread_on_entry().blocks.allocate(bytes); }

void free_frame(void* frame, std::size_t bytes) noexcept {
  this_thread_on_entry().blocks.free(frame, bytes);
}

void keep_error(Driver& driver) noexcept {
  driver.error = std::current_exception();
  // Asking for the type spares a throw.
  const std::type_info* const type = abi::__cxa_current_exception_type();
  driver.error_is_cancellation = type != nullptr && *type == typeid(Cancelled);
}

void rethrow_error(Driver& driver) {
  const auto destroy = [](void* frame) { std::coroutine_handle<>::from_address(frame).destroy(); };
  const std::unique_ptr<void, decltype(destroy)> failed{
      std::exchange(driver.failed, nullptr).address()};
  std::rethrow_exception(std::exchange(driver.error, nullptr));
}

void run_task_in_place(Frame frame, void* result) {
  Driver driver;
  frame.start(driver, nullptr, result);
  for (run_frames(driver); driver.paused; run_frames(driver)) {  // only a yield pauses it
    driver.outcome = yield_unless_cancelled() ? 0 : outcome_cancelled;
    driver.successor = std::exchange(driver.paused, nullptr);
  }
  rethrow_any_error(driver);
}

void throw_empty_task() {
  throw std::logic_error{"weft: this Task was already awaited or moved from; await each one once"};
}

}  // namespace weft::detail
