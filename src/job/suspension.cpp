#include "job/suspension.hpp"

#include <new>
#include <stdexcept>
#include <weft/job/combinators.hpp>

#include "wait/wait.hpp"

namespace weft::detail {
namespace {

Suspension& suspension_of(const Operation& operation) noexcept {
  return *static_cast<Suspension*>(operation.object);
}

Suspension& expect_present(Suspension* suspension) {
  if (suspension == nullptr) {
    throw std::logic_error{"weft: this Continuation was moved from; copy it instead"};
  }
  return *suspension;
}

}  // namespace

bool Suspension::attempt(Thread& thread, Operation& operation) noexcept {
  Suspension& self = suspension_of(operation);
  const Locked locked{thread.bias, self.lock_};
  return self.state_ != State::pending;
}

bool Suspension::enlist(Thread& thread, WaitNode& node) noexcept {
  Suspension& self = suspension_of(*node.operation);
  const Locked locked{thread.bias, self.lock_};
  if (self.state_ != State::pending) return false;
  self.waiting_ = &node;
  return true;
}

void Suspension::withdraw(Thread& thread, WaitNode& node) noexcept {
  Suspension& self = suspension_of(*node.operation);
  const Locked locked{thread.bias, self.lock_};
  self.waiting_ = nullptr;
  self.state_ = State::cancelled;
}

Suspension& Suspension::set_up(Strand& strand, void* slot, Callback<Suspension*> setup) {
  Thread& thread = *strand.thread;
  auto& suspension = *new (thread.blocks.allocate(sizeof(Suspension))) Suspension{thread, slot};
  try {
    setup(&suspension);
  } catch (...) {
    suspension.abandon(strand);
    throw;
  }
  return suspension;
}

void Suspension::destroy() noexcept {
  this->~Suspension();
  this_thread().blocks.free(this, sizeof(Suspension));
}

bool Suspension::finish(Strand& strand) {
  Bias& bias = strand.thread->bias;
  lock_.lock(bias);
  if (state_ == State::pending) state_ = State::cancelled;
  const State outcome = state_;
  const std::exception_ptr error = std::move(error_);
  // It often holds a copy of the continuation, so it must not stay here.
  std::function<void()> on_cancel = std::exchange(on_cancel_, nullptr);
  has_waiter_ = false;
  const bool last = copies_ == 0;
  lock_.unlock(bias);
  if (last) destroy();

  if (error) std::rethrow_exception(error);
  if (outcome == State::dropped) {
    throw std::logic_error{
        "weft: every copy of the Continuation was dropped unresumed; call resume() or fail() on "
        "each path"};
  }
  if (outcome == State::cancelled && on_cancel) run_shielded(Callback<>{&on_cancel});
  return outcome == State::resumed;
}

bool Suspension::finish_wait(Strand& strand, bool saw_nothing_new) {
  const bool resumed = finish(strand);
  if (resumed && !saw_nothing_new) [[unlikely]] {
    // The resume came before the wait, and has committed. A timeout must not throw its value away.
    forget_cancellation(strand);
  }
  return resumed;
}

void Suspension::abandon(Strand& strand) noexcept {
  {
    const Locked locked{strand.thread->bias, lock_};
    if (state_ != State::resumed) state_ = State::cancelled;
  }
  try {
    finish(strand);
  } catch (...) {
    report_in_context(std::current_exception());
  }
}

bool Suspension::settle(State outcome, WakeList& woken) noexcept {
  if (waiting_ != nullptr) {
    if (!waiting_->claim()) return false;
    woken.add(*std::exchange(waiting_, nullptr)->waiter);
  }
  state_ = outcome;
  return true;
}

bool Suspension::resume(Thread& thread, Callback<void*> fill) {
  WakeList woken{thread};
  const Locked locked{thread.bias, lock_};
  if (state_ == State::resumed) {
    throw std::logic_error{"weft: this Continuation was already resumed; resume or fail it once"};
  }
  if (state_ == State::cancelled || !settle(State::resumed, woken)) return false;
  try {
    fill(slot_);
  } catch (...) {
    error_ = std::current_exception();
  }
  return true;
}

void Suspension::set_on_cancel(Thread& thread, std::function<void()> callback) {
  {
    const Locked locked{thread.bias, lock_};
    if (has_waiter_) return on_cancel_.swap(callback);
    if (state_ != State::cancelled) return;
  }
  if (callback) callback();
}

void Suspension::add_copy(Thread& thread) noexcept {
  const Locked locked{thread.bias, lock_};
  ++copies_;
}

void Suspension::drop_copy(Thread& thread) noexcept {
  {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    if (--copies_ != 0) return;
    if (has_waiter_) {
      if (state_ == State::pending) settle(State::dropped, woken);
      return;
    }
  }
  destroy();
}

bool run_suspension(void* slot, Callback<Suspension*> setup) {
  Strand& strand = *this_thread_on_entry().strand;
  if (notice_cancellation(strand)) return false;
  Suspension& suspension = Suspension::set_up(strand, slot, setup);
  Operation operation{nullptr, &suspension, nullptr, 0};
  const bool seen_before = strand.scope->has(CancelScope::seen);
  const bool waited = Suspension::attempt(*strand.thread, operation) ||
                      wait_for<Suspension>(*strand.thread, operation);
  return suspension.finish_wait(strand, waited || seen_before);
}

Resumer::Resumer(const Resumer& other) noexcept : suspension_{other.suspension_} {
  if (suspension_ != nullptr) suspension_->add_copy(this_thread());
}

Resumer::~Resumer() {
  if (suspension_ != nullptr) suspension_->drop_copy(this_thread());
}

bool Resumer::complete(Callback<void*> fill) const {
  return expect_present(suspension_).resume(SwitchPoints{this_thread()}.thread, fill);
}

bool Resumer::fail(std::exception_ptr error) const {
  if (!error) throw std::invalid_argument{"weft: Continuation::fail needs an exception, not null"};
  auto rethrow = [&](void*) { std::rethrow_exception(std::move(error)); };
  return complete(Callback<void*>{&rethrow});
}

void Resumer::on_cancel(std::function<void()> callback) const {
  expect_present(suspension_).set_on_cancel(this_thread(), std::move(callback));
}

}  // namespace weft::detail
