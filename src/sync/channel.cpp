// Whoever comes second does the work for both: it moves the element, and its peer wakes with
// nothing left to do. So receivers wait only at an empty buffer, and senders only at a full one.
#include <fmt/format.h>

#include <new>
#include <weft/sync/channel.hpp>

#include "sync/buffer.hpp"
#include "sync/primitive.hpp"

namespace weft::detail {
namespace {

/// The element type of a channel of Words.
struct Words {
  static void store(void* cell, Word parcel) noexcept { *static_cast<Word*>(cell) = parcel; }
  static void hand(Receipt& receipt, Word parcel) noexcept { receipt.word = parcel; }
  static void take(Receipt& receipt, void* cell) noexcept {
    receipt.word = *static_cast<Word*>(cell);
  }
};

/// Any other element type. Its parcels are addresses, and its moves may throw.
struct Objects {
  void store(void* cell, Word parcel) const {
    type.move_to_cell(cell, reinterpret_cast<void*>(parcel));
  }
  void hand(Receipt& receipt, Word parcel) const {
    type.move_to_optional(receipt.optional, reinterpret_cast<void*>(parcel));
  }
  void take(Receipt& receipt, void* cell) const {
    type.move_to_optional(receipt.optional, cell);
    if (type.destroy != nullptr) type.destroy(cell);
  }

  const ElementType& type;
};

Word parcel_in(const Operation& send) noexcept { return static_cast<Word>(send.value); }
Receipt& receipt_in(const Operation& receive) noexcept {
  return *static_cast<Receipt*>(receive.data);
}

class ChannelState {
 public:
  struct Send;
  struct Receive;

  ChannelState(std::size_t capacity, const ElementType* type) noexcept
      : buffer_{capacity, type != nullptr ? type->size : sizeof(Word),
                type != nullptr ? type->alignment : alignof(Word)},
        type_{type} {}
  ChannelState(const ChannelState&) = delete;
  ChannelState& operator=(const ChannelState&) = delete;

  ~ChannelState() {
    {
      const Locked locked{this_thread().bias, lock_};
      senders_.expect_no_waiters("Channel");
      receivers_.expect_no_waiters("Channel");
    }
    if (type_ == nullptr || type_->destroy == nullptr) return;
    for (; !buffer_.empty(); buffer_.pop()) type_->destroy(buffer_.front());
  }

  /// The state begins on a cache line within its room. The room itself is not over-aligned, since
  /// coroutine frames would ignore that.
  static void* place_in(const void* room) noexcept {
    static_assert(sizeof(ChannelState) + cache_line - alignof(AnyChannel) <= sizeof(AnyChannel));
    const auto address = reinterpret_cast<std::uintptr_t>(room);
    return reinterpret_cast<void*>((address + cache_line - 1) / cache_line * cache_line);
  }

  static ChannelState& in(const void* room) noexcept {
    return *std::launder(static_cast<ChannelState*>(place_in(room)));
  }

  // These two return false if the caller is cancelled. All that needs a frame is in tail calls.
  [[gnu::always_inline]] bool send(Word parcel) {
    if (buffer_.capacity() == 0) return wait_to_send(parcel);
    if (type_ != nullptr) [[unlikely]]
      return send_buffered_object(parcel);
    return send_buffered(Words{}, parcel);
  }
  [[gnu::always_inline]] bool receive(Receipt& receipt) {
    if (buffer_.capacity() == 0) return wait_to_receive(receipt);
    if (type_ != nullptr) [[unlikely]]
      return receive_buffered_object(receipt);
    return receive_buffered(Words{}, receipt);
  }

  [[gnu::always_inline]] bool try_send(Thread& thread, Word parcel) {
    return type_ == nullptr ? send_as(Words{}, thread, parcel) : try_send_object(thread, parcel);
  }

  /// Returns false if the receiver would have to wait.
  [[gnu::always_inline]] bool try_receive(Thread& thread, Receipt& receipt) {
    return type_ == nullptr ? receive_as(Words{}, thread, receipt)
                            : try_receive_object(thread, receipt);
  }

  bool close(Thread& thread, std::exception_ptr& cause) noexcept {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_};
    if (closed_) return false;
    closed_ = true;
    cause_ = std::move(cause);
    while (WaitNode* receiver = receivers_.claim_first()) {
      receipt_in(*receiver->operation).cause = cause_;
      woken.add(*receiver->waiter);
    }
    return true;
  }

  bool is_closed() noexcept {
    const Locked locked{this_thread().bias, lock_};
    return closed_;
  }

  std::size_t size() noexcept {
    const Locked locked{this_thread().bias, lock_};
    return buffer_.size();
  }

  std::size_t capacity() const noexcept { return buffer_.capacity(); }

 private:
  static ChannelState& of(const Operation& operation) noexcept { return in(operation.object); }

  [[noreturn, gnu::cold]] static void throw_closed() {
    throw ChannelClosedError{"weft: send to a closed Channel; close it after its last send"};
  }

  [[gnu::noinline]] bool wait_to_send(Word parcel);
  [[gnu::noinline]] bool wait_to_receive(Receipt&);

  /// Returns what `section` does under the lock, or false if the caller has more to attend to.
  [[gnu::always_inline]] bool at_once(auto section) {
    Thread* const thread = current_thread;
    if (thread == nullptr || thread->strand->scope->has(CancelScope::needs_attention)) [[unlikely]]
      return false;
    return lock_.if_biased(thread->bias, section);
  }

  [[gnu::always_inline]] bool send_buffered(auto elements, Word parcel) {
    const bool sent = at_once([&] {
      if (closed_ || !receivers_.empty()) [[unlikely]]
        return false;
      return buffer_.push_within_chunk([&](void* cell) { elements.store(cell, parcel); });
    });
    return sent || wait_to_send(parcel);
  }

  [[gnu::always_inline]] bool receive_buffered(auto elements, Receipt& receipt) {
    const bool received = at_once([&] {
      if (!senders_.empty()) [[unlikely]]
        return false;
      return buffer_.pop_within_chunk([&](void* cell) { elements.take(receipt, cell); });
    });
    if (!received) return wait_to_receive(receipt);
    return receipt.filled = true;
  }

  [[gnu::noinline]] bool send_buffered_object(Word parcel) {
    return send_buffered(Objects{*type_}, parcel);
  }

  [[gnu::noinline]] bool receive_buffered_object(Receipt& receipt) {
    return receive_buffered(Objects{*type_}, receipt);
  }

  [[gnu::noinline]] bool try_send_object(Thread& thread, Word parcel) {
    return send_as(Objects{*type_}, thread, parcel);
  }

  [[gnu::noinline]] bool try_receive_object(Thread& thread, Receipt& receipt) {
    return receive_as(Objects{*type_}, thread, receipt);
  }

  /// Does `move` for a claimed peer. If that throws, the peer starts its wait afresh.
  [[gnu::always_inline]] static void serve(WaitQueue& queue, WaitNode& peer, WakeList& woken,
                                           auto move) {
    woken.add(*peer.waiter);
    try {
      move();
    } catch (...) {
      queue.send_back(peer);
      throw;
    }
  }

  [[gnu::always_inline]] bool send_as(auto elements, Thread& thread, Word parcel) {
    {
      WakeList woken{thread};
      const Locked locked{thread.bias, lock_, buffer_.capacity()};
      if (!closed_) [[likely]] {
        if (WaitNode* receiver = receivers_.claim_first()) {
          Receipt& receipt = receipt_in(*receiver->operation);
          serve(receivers_, *receiver, woken, [&] { elements.hand(receipt, parcel); });
          return receipt.filled = true;
        }
        if (buffer_.full()) return false;
        elements.store(buffer_.vacancy(), parcel);
        buffer_.push();
        return true;
      }
    }
    throw_closed();
  }

  [[gnu::always_inline]] bool receive_as(auto elements, Thread& thread, Receipt& receipt) {
    WakeList woken{thread};
    const Locked locked{thread.bias, lock_, buffer_.capacity()};
    if (!buffer_.empty()) {
      elements.take(receipt, buffer_.front());
      buffer_.pop();
      if (!senders_.empty()) refill(elements, woken);
    } else if (WaitNode* sender = senders_.claim_first()) {
      serve(senders_, *sender, woken,
            [&] { elements.hand(receipt, parcel_in(*sender->operation)); });
    } else {
      if (closed_) receipt.cause = cause_;
      return closed_;
    }
    return receipt.filled = true;
  }

  /// Gives the cell that has just come free to the first waiting sender.
  [[gnu::always_inline]] void refill(auto elements, WakeList& woken) noexcept {
    while (WaitNode* sender = senders_.claim_first()) {
      woken.add(*sender->waiter);
      try {
        elements.store(buffer_.vacancy(), parcel_in(*sender->operation));
        return buffer_.push();
      } catch (...) {
        senders_.send_back(*sender);  // its own attempt will meet the failure
      }
    }
  }

  // The lock guards all that changes. A buffered operation writes only to the first cache line.
  BiasedLock lock_;
  Buffer buffer_;
  WaitQueue senders_;
  WaitQueue receivers_;
  const ElementType* const type_;
  bool closed_ = false;
  std::exception_ptr cause_;
};

/// Operation::value is the parcel.
struct ChannelState::Send {
  static constexpr const char* name = "Channel send";
  static constexpr bool gives = true;

  [[gnu::always_inline]] static bool attempt(Thread& thread, Operation& operation) {
    return of(operation).try_send(thread, parcel_in(operation));
  }

  [[gnu::always_inline]] static bool enlist(Thread& thread, WaitNode& node) noexcept {
    ChannelState& channel = of(*node.operation);
    const Locked locked{thread.bias, channel.lock_};
    if (channel.closed_ || !channel.buffer_.full()) return false;
    if (channel.receivers_.has_peer_for(node)) return false;
    channel.senders_.push(node);
    return true;
  }

  static void withdraw(Thread& thread, WaitNode& node) noexcept {
    ChannelState& channel = of(*node.operation);
    const Locked locked{thread.bias, channel.lock_};
    channel.senders_.withdraw(node);
  }
};

/// Operation::data is the Receipt.
struct ChannelState::Receive {
  static constexpr const char* name = "Channel receive";

  [[gnu::always_inline]] static bool attempt(Thread& thread, Operation& operation) {
    return of(operation).try_receive(thread, receipt_in(operation));
  }

  [[gnu::always_inline]] static bool enlist(Thread& thread, WaitNode& node) noexcept {
    ChannelState& channel = of(*node.operation);
    const Locked locked{thread.bias, channel.lock_};
    if (channel.closed_ || !channel.buffer_.empty()) return false;
    if (channel.senders_.has_peer_for(node)) return false;
    channel.receivers_.push(node);
    return true;
  }

  static void withdraw(Thread& thread, WaitNode& node) noexcept {
    ChannelState& channel = of(*node.operation);
    const Locked locked{thread.bias, channel.lock_};
    channel.receivers_.withdraw(node);
  }
};

bool ChannelState::wait_to_send(Word parcel) {
  Operation operation{nullptr, this, nullptr, static_cast<std::int64_t>(parcel)};
  return wait_for<Send>(this_thread_on_entry(), operation);
}

bool ChannelState::wait_to_receive(Receipt& receipt) {
  Operation operation{nullptr, this, &receipt, 0};
  return wait_for<Receive>(this_thread_on_entry(), operation);
}

}  // namespace

AnyChannel::AnyChannel(std::size_t capacity, const ElementType* type) {
  if (const auto as_signed = static_cast<std::ptrdiff_t>(capacity); as_signed < -1) {
    throw std::invalid_argument{fmt::format(
        "weft: a Channel's capacity is {}; give 0 or more, or weft::unlimited", as_signed)};
  }
  new (ChannelState::place_in(&state_)) ChannelState{capacity, type};
}

AnyChannel::~AnyChannel() { ChannelState::in(&state_).~ChannelState(); }

bool AnyChannel::send(Word parcel) { return ChannelState::in(&state_).send(parcel); }

bool AnyChannel::receive(Receipt& receipt) { return ChannelState::in(&state_).receive(receipt); }

bool AnyChannel::try_send(Word parcel) {
  const SwitchPoints around{this_thread_on_entry()};
  return ChannelState::in(&state_).try_send(around.thread, parcel);
}

void AnyChannel::try_receive(Receipt& receipt) {
  const SwitchPoints around{this_thread_on_entry()};
  ChannelState::in(&state_).try_receive(around.thread, receipt);
}

bool AnyChannel::close(std::exception_ptr cause) noexcept {
  const SwitchPoints around{this_thread()};
  return ChannelState::in(&state_).close(around.thread, cause);
}

bool AnyChannel::is_closed() const noexcept { return ChannelState::in(&state_).is_closed(); }

std::size_t AnyChannel::size() const noexcept { return ChannelState::in(&state_).size(); }

std::size_t AnyChannel::capacity() const noexcept { return ChannelState::in(&state_).capacity(); }

const Source* AnyChannel::send_source() noexcept { return &source_of<ChannelState::Send>; }

const Source* AnyChannel::receive_source() noexcept { return &source_of<ChannelState::Receive>; }

}  // namespace weft::detail
