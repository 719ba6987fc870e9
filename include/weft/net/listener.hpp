// Accepting connections.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <weft/net/stream.hpp>

namespace weft {
namespace detail {

struct AcceptCall : Call {
  Descriptor accepted;
  bool has_paused = false;
};

WEFT_API AcceptCall accept_call(const Descriptor& listener, ErrorSink) noexcept;

template <class S>
struct AcceptCallOf : AcceptCall {
  S result() { return check() ? S{std::move(accepted)} : S{}; }
};

/// Makes a listening socket non-blocking.
WEFT_API Descriptor prepare_listener(Descriptor);

}  // namespace detail

namespace net {

/// What TcpListener and UnixListener have in common. `S` is the kind of stream.
template <class S>
class Listener : public Socket {
 public:
  /// Waits for a connection. If descriptors have run out, it gives them 10 ms to come back, so a
  /// loop that goes on after that error does not spin. The connection stays queued.
  S accept(ErrorSink error = {}) {
    return detail::complete(detail::AcceptCallOf<S>{detail::accept_call(*this, error)});
  }

 protected:
  Listener() noexcept = default;
  explicit Listener(Descriptor socket) : Socket{detail::prepare_listener(std::move(socket))} {}
};

/// Listens for TCP connections.
class WEFT_API TcpListener : public Listener<TcpStream> {
 public:
  /// A closed one.
  TcpListener() noexcept = default;
  /// Takes over a listening TCP socket, such as one from systemd.
  explicit TcpListener(Descriptor socket);

  /// Listens on one address of `host`, IPv4 first. "0.0.0.0" means every IPv4 interface, and "::"
  /// every interface of both kinds. With port 0 the kernel chooses one.
  static TcpListener bind(std::string_view host, std::uint16_t port, ErrorSink error = {}) {
    return bind(host, port, BindOptions{}, error);
  }
  /// The same, with options.
  static TcpListener bind(std::string_view host, std::uint16_t port, const BindOptions& options,
                          ErrorSink error = {});

  /// The port that it was bound to.
  std::uint16_t port() const noexcept { return port_; }
  using Socket::local_address;

 private:
  std::uint16_t port_ = 0;
};

/// Listens on a Unix stream socket.
class WEFT_API UnixListener : public Listener<UnixStream> {
 public:
  /// A closed one.
  UnixListener() noexcept = default;
  /// Takes over a listening stream socket.
  explicit UnixListener(Descriptor socket) : Listener{std::move(socket)} {}

  /// Makes a file at `path`, which must not exist, and which stays after close(). A path that
  /// begins with a zero byte is an abstract name, and makes no file.
  static UnixListener bind(std::string_view path, ErrorSink error = {}) {
    return bind(path, BindOptions{}, error);
  }
  /// The same, with a backlog. The other options mean nothing here.
  static UnixListener bind(std::string_view path, const BindOptions& options, ErrorSink error = {});
};

/// A clause of select() that accepts a connection, and calls `handler(stream)`.
template <class S, class F>
[[nodiscard]] auto on_accept(Listener<S>& listener, F handler) {
  return detail::CallClause{detail::AcceptCallOf<S>{detail::accept_call(listener, {})},
                            std::move(handler)};
}

}  // namespace net
}  // namespace weft
