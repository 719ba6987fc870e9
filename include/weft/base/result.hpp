// Carrying a callable's result through the library, which knows no types.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace weft {

namespace detail {

/// Describes what a callable returns. coro/ specialises it for Task.
template <class R>
struct Returned {
  using Value = R;
  static constexpr bool is_task = false;
};

}  // namespace detail

/// What calling an F with these arguments returns, or the T if that is a Task<T>.
template <class F, class... A>
using ResultOf = typename detail::Returned<std::invoke_result_t<F, A...>>::Value;

namespace detail {

/// Calls `callable`. If it returns a Task, and a Task is not what is `Wanted`, this runs it.
template <class Wanted = void, class F, class... A>
[[gnu::always_inline]] inline decltype(auto) call_to_end(F&& callable, A&&... arguments) {
  using R = std::invoke_result_t<F, A...>;
  if constexpr (Returned<R>::is_task && !std::is_same_v<R, Wanted>) {
    return Returned<R>::run_in_place(std::forward<F>(callable)(std::forward<A>(arguments)...));
  } else {
    return std::forward<F>(callable)(std::forward<A>(arguments)...);
  }
}

/// Holds a value, a reference or void, once it has been produced.
template <class T>
class Slot {
 public:
  template <class F, class... A>
  void fill(F&& produce, A&... arguments) {
    value_.emplace(call_to_end<T>(std::forward<F>(produce), arguments...));
  }
  T take() { return std::move(*value_); }

 private:
  std::optional<std::remove_cv_t<T>> value_;
};

template <class T>
requires std::is_reference_v<T>
class Slot<T> {
 public:
  template <class F, class... A>
  void fill(F&& produce, A&... arguments) {
    T result = call_to_end(std::forward<F>(produce), arguments...);
    value_ = std::addressof(result);
  }
  T take() { return static_cast<T>(*value_); }

 private:
  std::remove_reference_t<T>* value_ = nullptr;
};

template <>
class Slot<void> {
 public:
  template <class F, class... A>
  void fill(F&& produce, A&... arguments) {
    call_to_end(std::forward<F>(produce), arguments...);
  }
  void take() {}
};

/// A borrowed callable, passed in two registers.
template <class... A>
class Callback {
 public:
  template <class F>
  explicit Callback(F* callable) noexcept
      : callable_{callable}, call_{[](void* erased, A... arguments) {
          (*static_cast<F*>(erased))(arguments...);
        }} {}

  void operator()(A... arguments) const { call_(callable_, arguments...); }

 private:
  void* callable_;
  void (*call_)(void*, A...);
};

/// Passes `block` to `enter` as a Callback, and returns what the block returned.
template <class... A, class F, class Enter>
ResultOf<F, A...> call_through(F& block, Enter enter) {
  Slot<ResultOf<F, A...>> result;
  auto fill = [&](A... arguments) { result.fill(std::move(block), arguments...); };
  enter(Callback<A...>{&fill});
  return result.take();
}

/// Zeroed room for a primitive's state, whose layout only the library knows.
template <std::size_t Words>
struct Opaque {
  alignas(8) std::byte bytes[Words * 8]{};
};

}  // namespace detail
}  // namespace weft
