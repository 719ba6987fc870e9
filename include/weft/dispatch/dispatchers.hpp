// The dispatchers that every program has, and entering and leaving the runtime.
#pragma once

#include <weft/base/result.hpp>
#include <weft/dispatch/thread_pool.hpp>
#include <weft/job/context.hpp>

namespace weft {

/// These last as long as the process.
namespace dispatchers {

/// The default: one worker for each CPU that the affinity mask and the cgroup quota allow, or as
/// many as WEFT_WORKERS says. Throws std::invalid_argument if that is not a number from 1 to 4096.
WEFT_API ThreadPool& cpu();

/// For calls that block a thread. It grows to 64 threads, or one for each CPU if that is more.
WEFT_API ThreadPool& io();

/// First in, first out on the main thread, while that waits in run(). At other times a job that is
/// sent here fails.
WEFT_API Dispatcher& main_thread();

/// Starts a fiber in the caller, and continues it in whoever wakes it. After a timer, that may be
/// a thread of io().
WEFT_API Dispatcher& unconfined();

}  // namespace dispatchers

namespace detail {
WEFT_HOT_API void run_root(const Context&, Callback<> body);
}

/// Runs `body` as a fiber, with `context` laid over dispatchers::cpu(), and returns its value or
/// rethrows its failure. A plain thread blocks meanwhile. A fiber suspends, and is the parent.
template <class F>
ResultOf<F> run(const Context& context, F body) {
  return detail::call_through(body, [&](auto call) { detail::run_root(context, call); });
}

/// The same, on dispatchers::cpu().
template <class F>
ResultOf<F> run(F body) {
  return run(Context{}, std::move(body));
}

/// Cancels the children of global_scope(), waits for them, and stops the threads of cpu() and io().
/// If that takes longer than `limit`, it names the stragglers on stderr and returns false. Later
/// use starts the threads again. Throws std::logic_error if it is called from a fiber.
WEFT_API bool shutdown(AnyDuration limit);

}  // namespace weft
