// The unit that queues hold and dispatchers run.
#pragma once

#include <cstdint>
#include <exception>
#include <string_view>
#include <weft/fiber/dispatcher.hpp>

#include "stack/stack.hpp"

namespace weft::detail {

class Processor;
class Thread;
struct Fiber;
struct Work;

/// What the layers above tell the scheduler about a body.
struct WorkKind {
  /// Runs on `fiber`. Returns false if the body lives on without the stack, as a coroutine does.
  bool (*run)(Fiber& fiber, Work&) noexcept;
  /// Fails and cancels a body that is not running. It still has to run, or be discarded.
  void (*fail)(Thread&, Work&, std::exception_ptr) noexcept;
  /// Ends a failed body for which there is no stack or no thread.
  void (*discard)(Thread&, Work&) noexcept;
  /// Safe in a signal handler.
  std::string_view (*name)(const Work&) noexcept;
};

/// Permission to run one stretch, which a limited dispatcher wants back afterwards.
class Ticket {
 public:
  virtual void give_back() noexcept = 0;
  Ticket* outer = nullptr;

 protected:
  ~Ticket() = default;
};

/// A body that needs a stack to run on, or a suspended Fiber, which has one.
struct Work {
  Work* next;
  Work* prev;
  const WorkKind* kind;  // null for a Fiber
  Dispatcher* dispatcher;
  Processor* home;     // the worker that counts it as its own, once started on one of weft's pools
  Thread* resumes_on;  // where a direct Fiber last ran, and can go on with no word from a worker
  Ticket* ticket;
  const void* spawner;  // only compared, for placement
  SizeClass size_class;
  bool pinned;
  bool placed;          // its worker has been chosen
  bool resident;        // pinned, and has waited for something other than its children
  std::uint32_t arrow;  // when tracing: from whoever made it runnable, or 0

  bool is_fiber() const noexcept { return kind == nullptr; }
};

struct DispatchAccess {
  static Runnable wrap(Work& work) noexcept { return Runnable{&work}; }
  /// Throws std::logic_error if `runnable` is empty.
  static Work& unwrap(Runnable& runnable);
  static Dispatcher*& pool_of(Dispatcher& dispatcher) noexcept { return dispatcher.pool_; }
  static bool is_pool(const Dispatcher& dispatcher) noexcept {
    return dispatcher.pool_ == &dispatcher;
  }
  static std::atomic<std::size_t>& jobs_of(Dispatcher& dispatcher) noexcept {
    return dispatcher.jobs_;
  }
};

}  // namespace weft::detail
