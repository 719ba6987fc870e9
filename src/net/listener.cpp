#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <weft/net/listener.hpp>

#include "base/check.hpp"
#include "io/call_kind.hpp"
#include "net/socket.hpp"

namespace weft {
namespace detail {
namespace {

constexpr Nanos pause_when_exhausted = 10 * millisecond;

constexpr std::array exhausted_limits{EMFILE, ENFILE, ENOBUFS, ENOMEM};
// These are about one connection, which is gone, and not about the listener.
constexpr std::array lost_connections{EINTR,       ECONNABORTED, EPROTO,    ENETDOWN,
                                      ENETUNREACH, EHOSTUNREACH, EHOSTDOWN, ENONET};

bool has_connection(int listener) noexcept {
  pollfd polled{.fd = listener, .events = POLLIN, .revents = 0};
  return poll(&polled, 1, 0) != 0;
}

void tell_worker_of(int connection) noexcept {
  const Thread& thread = this_thread();
  if (thread.strand->waiter.sleep != Waiter::Sleep::stays) return;
  int cpu = -1;
  socklen_t size = sizeof cpu;
  getsockopt(connection, SOL_SOCKET, SO_INCOMING_CPU, &cpu, &size);
  if (cpu >= 0) thread.processor->note_accept(*thread.strand->waiter.work, cpu);
}

Step accept_step(Call& base) noexcept {
  auto& call = static_cast<AcceptCall&>(base);
  const int fd = accept4(call.handle.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  std::error_code error;
  call.accepted = own(fd, error);
  if (error.value() == EAGAIN) return {.blocked = true};
  if (std::ranges::count(lost_connections, error.value()) != 0) return {};
  if (std::ranges::count(exhausted_limits, error.value()) != 0) {
    // The kernel looks for a descriptor before it looks for a connection.
    if (!has_connection(call.handle.fd)) return {.blocked = true};
    if (!std::exchange(call.has_paused, true)) return {.pause = pause_when_exhausted};
  }
  if (!error) tell_worker_of(fd);
  call.has_paused = false;
  call.error = error.value();
  return {.finished = true};
}

struct Accept {
  static constexpr const char* name = "socket accept";
  static constexpr const char* action = "accept a connection";
  static constexpr Direction direction = Direction::in;
  static constexpr bool on_stream = false;
  static constexpr std::uint8_t weight = 8;
  static constexpr auto step = accept_step;
};

}  // namespace

AcceptCall accept_call(const Descriptor& listener, ErrorSink sink) noexcept {
  return {{kind_of<Accept>, handle_of(listener), sink}, {}};
}

Descriptor prepare_listener(Descriptor socket) {
  int on = 1;
  if (socket.is_open()) use(socket, {}, "listen", [&](int fd) { return ioctl(fd, FIONBIO, &on); });
  return socket;
}

}  // namespace detail

namespace net {

TcpListener::TcpListener(Descriptor socket) : Listener{std::move(socket)} {
  if (is_open()) port_ = local_address().port();
}

TcpListener TcpListener::bind(std::string_view host, std::uint16_t port, const BindOptions& options,
                              ErrorSink error) {
  return TcpListener{detail::bind_to_host(SOCK_STREAM, host, port, options, error)};
}

UnixListener UnixListener::bind(std::string_view path, const BindOptions& options,
                                ErrorSink error) {
  std::error_code failure;
  const detail::UnixAddress address{path, failure};
  Descriptor socket = failure ? Descriptor{} : detail::open_socket(AF_UNIX, SOCK_STREAM, failure);
  if (!failure) {
    const int fd = socket.native_handle();
    if (::bind(fd, address.native(), address.size) == 0 && listen(fd, options.backlog) == 0) {
      return UnixListener{std::move(socket)};
    }
    failure = detail::last_error();
  }
  error.report(failure, "bind to " + detail::quoted(path));
  return {};
}

}  // namespace net
}  // namespace weft
