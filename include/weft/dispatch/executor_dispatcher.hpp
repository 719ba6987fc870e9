#pragma once

#include <memory>
#include <utility>
#include <weft/fiber/dispatcher.hpp>

namespace weft {

/// Runs fibers on any executor that accepts a callable:
///
///     weft::ExecutorDispatcher on_asio{[&](auto work) { asio::post(io_context, work); }};
///
/// `submit` is called from any thread. What it gets can be copied, and must be called once, later.
template <class Submit>
class ExecutorDispatcher final : public Dispatcher {
 public:
  /// Keeps `submit`.
  explicit ExecutorDispatcher(Submit submit) : submit_{std::move(submit)} {}

  /// Calls `submit`. If that throws, or drops what it gets, the job fails.
  void dispatch(Runnable work) override {
    submit_([shared = std::make_shared<Runnable>(std::move(work))] { (*shared)(); });
  }

 private:
  Submit submit_;
};

}  // namespace weft
