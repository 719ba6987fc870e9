// How headers hand a closure to the library. The closure, its result and the job share one block.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/job/context.hpp>
#include <weft/wait/cancellation.hpp>

namespace weft::detail {

struct Driver;
struct JobNode;
struct Node;

/// Who learns of a job's failure.
enum class Role : std::uint8_t {
  launched,  // its scope, or else OnError
  async,     // its scope and its Deferred
  spawned,   // its Deferred
  in_place,  // its parent, which waits for it as for a call
};

/// A payload is a Slot for the result, followed by the closure.
struct BodyType {
  bool (*invoke)(void* payload);                    // false if it ended with Cancelled
  void (*destroy_closure)(void* payload) noexcept;  // null if trivial
  void (*destroy_result)(void* payload) noexcept;   // null if trivial
  std::size_t size;                                 // a multiple of 16
  std::size_t alignment;
  void (*create_task)(void* payload, Driver&) = nullptr;  // instead of `invoke`, for a Task
};

WEFT_HOT_API void* allocate_payload(const BodyType&);
WEFT_API void free_payload(void* payload, const BodyType&) noexcept;

/// Takes the payload over, even if it throws. With no `scope`, the parent is the caller's
/// innermost. The caller gets one reference to the job.
WEFT_HOT_API JobNode* start_job(void* payload, const BodyType&, Node* scope, const Context* overlay,
                                Role);

template <class F, class R>
class Body {
  using Call = Returned<std::invoke_result_t<F>>;

  static constexpr std::size_t round_up(std::size_t size, std::size_t step) {
    return (size + step - 1) / step * step;
  }
  static constexpr std::size_t closure_offset =
      std::is_void_v<R> ? 0 : round_up(sizeof(Slot<R>), alignof(F));

  static void* closure_address(void* payload) noexcept {
    return static_cast<std::byte*>(payload) + closure_offset;
  }
  static F& closure(void* payload) noexcept {
    return *std::launder(static_cast<F*>(closure_address(payload)));
  }
  static Slot<R>& result(void* payload) noexcept {
    return *std::launder(static_cast<Slot<R>*>(payload));
  }

  // Cancelled is caught right here, since each frame makes a throw dearer.
  static bool invoke(void* payload) {
    try {
      if constexpr (std::is_void_v<R>) {
        static_cast<void>(std::move(closure(payload))());
      } else {
        result(payload).fill(std::move(closure(payload)));
      }
      return true;
    } catch (const Cancelled&) {
      return false;
    }
  }
  static void create_task(void* payload, Driver& driver) {
    Call::release(std::move(closure(payload))())
        .start(driver, nullptr, std::is_void_v<R> ? nullptr : payload);
  }
  static void destroy_closure(void* payload) noexcept { closure(payload).~F(); }
  static void destroy_result(void* payload) noexcept { result(payload).~Slot(); }

  static constexpr BodyType type = [] {
    BodyType described{
        nullptr,
        std::is_trivially_destructible_v<F> ? nullptr : destroy_closure,
        std::is_trivially_destructible_v<Slot<R>> ? nullptr : destroy_result,
        round_up(closure_offset + sizeof(F), 16),
        std::max(alignof(F), alignof(Slot<R>)),
    };
    if constexpr (Call::is_task) {
      described.create_task = create_task;
    } else {
      described.invoke = invoke;
    }
    return described;
  }();

 public:
  static JobNode* start(F&& body, Node* scope, const Context* overlay, Role role) {
    void* const payload = allocate_payload(type);
    try {
      new (closure_address(payload)) F(std::move(body));
    } catch (...) {
      free_payload(payload, type);
      throw;
    }
    if constexpr (!std::is_void_v<R>) new (payload) Slot<R>;
    if constexpr (Call::is_task) {
      return Call::start_job(payload, type, scope, overlay, role);
    } else {
      return start_job(payload, type, scope, overlay, role);
    }
  }
};

}  // namespace weft::detail
