// Blocks that return only when everything they started has ended.
#pragma once

#include <memory>
#include <utility>
#include <weft/base/result.hpp>
#include <weft/job/job.hpp>

namespace weft {

class Scope;

namespace detail {
struct ScopeAccess;
enum class Supervised : bool { no, yes };
WEFT_HOT_API void run_scope(Callback<Scope&> block, Supervised);
WEFT_HOT_API void run_shielded(Callback<> block);
WEFT_HOT_API void run_with_context(const Context&, Callback<> block);
}  // namespace detail

/// Where children are launched. Any thread may use it, its own children included.
///
/// A launched child may borrow only what was declared outside the `scope` call, what `own` made,
/// and the Scope itself: the block's own locals die before the children do.
class WEFT_API Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Queues `body` as a child. Throws std::logic_error if the scope has finished.
  template <class F>
  Job launch(F body) {
    return launch_with(nullptr, body);
  }

  /// The same, with `context` laid over the scope's.
  template <class F>
  Job launch(const Context& context, F body) {
    return launch_with(&context, body);
  }

  /// Like launch(), with a result. A failure also fails the scope, unless that is a supervisor.
  template <class F>
  Deferred<ResultOf<F>> async(F body) {
    return detail::defer(body, node_, nullptr, detail::Role::async);
  }

  /// The same, with `context` laid over the scope's.
  template <class F>
  Deferred<ResultOf<F>> async(const Context& context, F body) {
    return detail::defer(body, node_, &context, detail::Role::async);
  }

  /// Makes an object that is destroyed after all children have ended, newest first.
  template <class T, class... A>
  T& own(A&&... arguments) {
    std::unique_ptr<T> object{new T(std::forward<A>(arguments)...)};
    keep(object.get(), [](const void* kept) noexcept { delete static_cast<const T*>(kept); });
    return *object.release();
  }

  /// Cancels the children that it has now. The scope stays usable, and does not throw because of
  /// it.
  void cancel_children() noexcept;

 protected:
  explicit Scope(detail::Node* node) noexcept : node_{node} {}
  ~Scope() = default;

 private:
  friend struct detail::ScopeAccess;

  template <class F>
  Job launch_with(const Context* overlay, F& body) {
    return detail::JobAccess::adopt(
        detail::Body<F, void>::start(std::move(body), node_, overlay, detail::Role::launched));
  }

  void keep(const void* object, void (*destroy)(const void*) noexcept);

  detail::Node* node_;
};

/// A supervisor with an object's lifetime. Make it the last member of a class, so that it dies
/// first. It inherits nothing from the code that makes it.
class WEFT_API OwnedScope : public Scope {
 public:
  /// Its children inherit `context`.
  explicit OwnedScope(const Context& context = {});
  /// Cancels the children and waits for them. From one of them, it aborts with a message.
  ~OwnedScope();

  /// Waits until there are no children, without cancelling any. Throws Cancelled, and
  /// std::logic_error if the caller is one of them.
  void join();
};

/// The supervisor that lasts as long as the process. shutdown() cancels its children.
WEFT_API Scope& global_scope();

/// Calls `block(scope)`, waits for all children, and returns the block's value.
///
/// The first failure, of the block or a child, cancels the rest and is rethrown. If the caller's
/// cancellation reached a child, this throws Cancelled.
template <class F>
ResultOf<F, Scope&> scope(F block) {
  return detail::call_through<Scope&>(
      block, [](auto call) { detail::run_scope(call, detail::Supervised::no); });
}

/// Like scope(), but a child's failure leaves the others running. It goes to OnError, or for
/// `async` to `await`.
template <class F>
ResultOf<F, Scope&> supervisor_scope(F block) {
  return detail::call_through<Scope&>(
      block, [](auto call) { detail::run_scope(call, detail::Supervised::yes); });
}

/// Calls `block` out of reach of the caller's cancellation, so that clean-up can wait.
template <class F>
ResultOf<F> shield(F block) {
  return detail::call_through(block, detail::run_shielded);
}

/// Calls `block` with `context` laid over the caller's. If that needs another dispatcher or a
/// larger stack, the block is a new fiber, and the caller waits for it and gets its errno.
template <class F>
ResultOf<F> with_context(const Context& context, F block) {
  return detail::call_through(block, [&](auto call) { detail::run_with_context(context, call); });
}

}  // namespace weft
