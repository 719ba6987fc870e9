#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <weft/io/descriptor.hpp>

#include "io/call_kind.hpp"

namespace weft {
namespace detail {
namespace {

// An edge may be stale, or somebody else may have used it up, so only the kernel knows.
template <short Events>
Step poll_step(Call& call) noexcept {
  pollfd polled{.fd = call.handle.fd, .events = Events, .revents = 0};
  if (poll(&polled, 1, 0) < 0) return failed_step(call);
  if ((polled.revents & POLLNVAL) != 0) call.error = EBADF;
  return {.finished = polled.revents != 0, .blocked = polled.revents == 0};
}

struct Readable {
  static constexpr const char* name = "readable descriptor";
  static constexpr const char* action = "wait to read";
  static constexpr Direction direction = Direction::in;
  static constexpr bool on_stream = false;
  static constexpr auto step = poll_step<POLLIN>;
};

struct Writable {
  static constexpr const char* name = "writable descriptor";
  static constexpr const char* action = "wait to write";
  static constexpr Direction direction = Direction::out;
  static constexpr bool on_stream = false;
  static constexpr auto step = poll_step<POLLOUT>;
};

VoidCall borrowing_call(const CallKind& kind, int fd, ErrorSink sink) noexcept {
  const Watch* const watch = Watch::find_or_make(fd);
  return {kind, watch != nullptr ? watch->current(fd) : Handle{}, sink};
}

}  // namespace

VoidCall readable_call(int fd, ErrorSink sink) noexcept {
  return borrowing_call(kind_of<Readable>, fd, sink);
}

VoidCall writable_call(int fd, ErrorSink sink) noexcept {
  return borrowing_call(kind_of<Writable>, fd, sink);
}

Operation Call::operation() noexcept { return {kind, this, nullptr, 0}; }

bool Call::wait() { return kind->wait(*this); }

std::error_code Call::error_code() const noexcept {
  return error < 0 ? IoError{-error} : std::error_code{error, std::system_category()};
}

void Call::abandon() noexcept { Watch::of(handle.fd).abandon(this_thread(), *this); }

void Call::report() const { sink.report(error_code(), kind->action); }

}  // namespace detail

using detail::Watch;

Descriptor::Descriptor(int fd) {
  Watch* const watch = Watch::find_or_make(fd);
  if (watch == nullptr) {
    const std::error_code error = detail::last_error();
    ::close(fd);
    ErrorSink{}.report(error, "take over a descriptor");
  } else {
    handle_ = watch->adopt(detail::this_thread(), fd);
  }
}

int Descriptor::release() noexcept {
  const int fd = handle_.fd;
  return fd >= 0 && Watch::of(fd).disown(detail::this_thread(), handle_) ? fd : -1;
}

void Descriptor::close() noexcept {
  const detail::ErrnoKeeper keeper;
  if (const int fd = release(); fd >= 0) ::close(fd);
}

int Descriptor::native_handle() const noexcept {
  return handle_.fd >= 0 && Watch::of(handle_.fd).is_current(handle_) ? handle_.fd : -1;
}

}  // namespace weft
