// Doing something once, where it may have to wait.
#pragma once

#include <functional>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/base/result.hpp>
#include <weft/wait/cancellation.hpp>

namespace weft {

/// Like std::once_flag, but the function may wait, and other callers do not block their workers.
/// Destroying it while it has waiters aborts with a message.
class WEFT_API Once {
 public:
  constexpr Once() noexcept = default;
  Once(const Once&) = delete;
  Once& operator=(const Once&) = delete;
  ~Once();

  /// Returns once one call of a function has returned, which may be this one. If a function throws,
  /// its caller gets the exception and the next caller tries. Throws Cancelled, and
  /// std::logic_error if the function calls it again. A Task that it returns is run to its end.
  template <class F, class... A>
  void call(F&& function, A&&... arguments) {
    auto once = [&] {
      detail::call_to_end([&]() -> decltype(auto) {
        return std::invoke(std::forward<F>(function), std::forward<A>(arguments)...);
      });
    };
    detail::throw_if_not(call_unless_cancelled(detail::Callback<>{&once}));
  }

 private:
  WEFT_HOT_API bool call_unless_cancelled(detail::Callback<>);

  detail::Opaque<6> state_;
};

/// The same as once.call(), in the shape of std::call_once.
template <class F, class... A>
void call_once(Once& once, F&& function, A&&... arguments) {
  once.call(std::forward<F>(function), std::forward<A>(arguments)...);
}

}  // namespace weft
