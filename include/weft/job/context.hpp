// What a fiber inherits: Name{"db"} + dispatchers::io() + StackSize{1 << 20}
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <weft/base/export.hpp>
#include <weft/fiber/dispatcher.hpp>

namespace weft {

/// Appears in error messages, dumps and traces.
struct Name {
  std::string value;  ///< any text; it need not be unique
};

/// The least usable size of a fiber's stack, from 16 KiB to 1 GiB. The default is 256 KiB. Only the
/// pages that a fiber touches take memory.
struct StackSize {
  std::size_t bytes;  ///< rounded up to a power of two
};

/// Receives each failure that no `await` or scope rethrows. Without one, they go to stderr. It may
/// be called from several threads at once.
struct OnError {
  std::function<void(std::exception_ptr)> handler;  ///< called once for each failure
};

/// The default: any worker may steal the fiber until it starts, and then it stays on that thread.
struct Pinned {};

/// The fiber may change threads at every suspension. Its code must not use a thread_local, or hold
/// a thread's lock, across one.
struct Migrating {};

class Context;

namespace detail {
struct Elements;
struct ContextAccess;
WEFT_API Context context_with(const void* key, std::shared_ptr<const void> value);
WEFT_HOT_API const void* find_in_context(const void* key) noexcept;
}  // namespace detail

/// An immutable set with at most one element of each kind. Children inherit it.
class WEFT_API Context {
 public:
  /// An empty one.
  Context() noexcept = default;
  /// Each of these makes a context of that one element. The dispatcher is borrowed.
  Context(Dispatcher& dispatcher) noexcept : dispatcher_{&dispatcher} {}
  Context(Name);
  /// Throws std::invalid_argument if the size is out of range.
  Context(StackSize);
  Context(OnError);
  Context(Pinned) noexcept : affinity_{Affinity::pinned} {}
  Context(Migrating) noexcept : affinity_{Affinity::migrating} {}

  /// Null if absent.
  Dispatcher* dispatcher() const noexcept { return dispatcher_; }
  /// Empty if absent. It lives as long as this context.
  std::string_view name() const noexcept;
  /// The size as rounded up, or 0 if absent.
  std::size_t stack_size() const noexcept;
  /// Whether it holds Migrating.
  bool is_migrating() const noexcept { return affinity_ == Affinity::migrating; }

 private:
  friend struct detail::ContextAccess;
  enum class Affinity : std::uint8_t { absent, pinned, migrating };
  static constexpr std::uint8_t no_size_class = 0xff;

  Dispatcher* dispatcher_ = nullptr;
  std::shared_ptr<const detail::Elements> elements_;
  std::uint8_t size_class_ = no_size_class;
  Affinity affinity_ = Affinity::absent;
};

/// All elements of both. Where both have one of a kind, the right side wins.
WEFT_API Context operator+(const Context& left, const Context& right);

/// The context that the calling code runs in, and that its children inherit.
WEFT_API Context current_context();

/// A kind of element of your own, such as a trace id. The object is the key, so make it a global.
template <class T>
class ContextKey {
 public:
  constexpr ContextKey() noexcept = default;
  ContextKey(const ContextKey&) = delete;
  ContextKey& operator=(const ContextKey&) = delete;

  /// A context that holds just this element.
  Context operator()(T value) const {
    return detail::context_with(this, std::make_shared<const T>(std::move(value)));
  }

  /// The element in the calling code's context, or null. It lives while that code is in the
  /// context.
  const T* get() const noexcept { return static_cast<const T*>(detail::find_in_context(this)); }
};

}  // namespace weft
