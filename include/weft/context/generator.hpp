#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

#include "weft/context/raw_fiber.hpp"

namespace weft {

/// An input range whose elements a function yields, from any call depth, as they are asked for.
/// It is a RawFiber: an exception from the body reaches whoever asked for the next element, and
/// destroying it part-way unwinds the body. `T` may be an lvalue reference, which is never copied.
template <class T>
class Generator {
  static_assert(!std::is_void_v<T> && !std::is_rvalue_reference_v<T>,
                "a Generator yields objects or lvalue references; for no values, use a RawFiber");

  using Element = std::remove_reference_t<T>;

 public:
  /// Its stack size, name and floating-point modes.
  using Options = RawFiberOptions;

  /// What the body calls with each element. It returns when the next one is asked for, and throws
  /// as RawFiber::Self::suspend() does. Valid until the body ends.
  class Yield {
   public:
    /// Lends `element` to the reader, who may move from it if `T` is not a reference.
    [[gnu::always_inline]] void operator()(T&& element) {
      self_.state_.yielded = const_cast<std::remove_cv_t<Element>*>(std::addressof(element));
      self_.suspend();
    }

    /// Yields a copy, so that the reader cannot change the body's variable.
    [[gnu::always_inline]] void operator()(const Element& element) requires(
        !std::is_reference_v<T>) {
      Element copy(element);
      (*this)(std::move(copy));
    }

   private:
    friend Generator;

    explicit Yield(RawFiber::Self& self) noexcept : self_{self} {}

    RawFiber::Self& self_;
  };

  /// An input iterator. It stays valid when the generator is moved.
  class Iterator {
   public:
    using value_type = std::remove_cv_t<Element>;
    using difference_type = std::ptrdiff_t;

    /// Equal to end().
    Iterator() = default;

    /// The current element, which is valid until the next increment.
    Element& operator*() const noexcept { return *operator->(); }
    /// Its address.
    Element* operator->() const noexcept { return static_cast<Element*>(state_->yielded); }

    /// Runs the body until it yields again or ends.
    [[gnu::always_inline]] Iterator& operator++() {
      if (void* failed = detail::raw_resume(state_)) [[unlikely]] {
        detail::raw_rethrow(failed);
      }
      return *this;
    }
    /// The same, with no copy of the old position.
    void operator++(int) { ++*this; }

    /// Whether the body has ended.
    bool operator==(std::default_sentinel_t) const noexcept {
      return state_ == nullptr || state_->status == detail::RawStatus::done;
    }

   private:
    friend Generator;

    explicit Iterator(detail::RawState* state) noexcept : state_{state} {}

    detail::RawState* state_ = nullptr;
  };

  /// An empty range.
  Generator() = default;

  /// `body(yield)` starts at the first begin(). Throws as RawFiber's constructor does.
  template <std::invocable<Yield&> F>
  explicit Generator(F body, const Options& options = {})
      : fiber_{[body = std::move(body)](RawFiber::Self& self) mutable {
                 Yield yield{self};
                 body(yield);
               },
               options} {}

  /// The current element: the first call runs the body up to its first, and later ones do not move.
  Iterator begin() {
    if (!fiber_.done() && fiber_.state_->yielded == nullptr) fiber_.resume();
    return Iterator{fiber_.state_};
  }

  /// Equal to an iterator once the body has ended.
  std::default_sentinel_t end() const noexcept { return {}; }

 private:
  RawFiber fiber_;
};

}  // namespace weft
