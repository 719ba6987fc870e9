// Datagrams.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <weft/net/buffer.hpp>
#include <weft/net/socket.hpp>

namespace weft {

namespace net {

/// What UdpSocket::receive_from() got.
struct Datagram {
  std::size_t size = 0;    ///< the bytes that are now in the buffer
  Address sender;          ///< where it came from
  bool truncated = false;  ///< it was longer than the buffer, and the rest is lost
};

}  // namespace net

namespace detail {

struct ReceiveFromCall : Call {
  net::Datagram result() const { return check() ? datagram : net::Datagram{}; }

  net::MutableBuffer buffer;
  net::Datagram datagram;
};

struct SendToCall : VoidCall {
  net::ConstBuffer bytes;
  net::Address receiver;  // none means the connected peer
};

WEFT_API ReceiveFromCall receive_from_call(const Descriptor&, net::MutableBuffer,
                                           ErrorSink) noexcept;
WEFT_API SendToCall send_to_call(const Descriptor&, net::ConstBuffer, const net::Address&,
                                 ErrorSink) noexcept;

}  // namespace detail

namespace net {

/// A UDP socket over IPv4 or IPv6.
class WEFT_API UdpSocket : public Socket {
 public:
  /// A closed one.
  UdpSocket() noexcept = default;
  /// Takes over a datagram socket.
  explicit UdpSocket(Descriptor socket) noexcept : Socket{std::move(socket)} {}

  /// Binds in the same way as TcpListener::bind().
  static UdpSocket bind(std::string_view host, std::uint16_t port, ErrorSink error = {}) {
    return bind(host, port, BindOptions{}, error);
  }
  /// The same, with options.
  static UdpSocket bind(std::string_view host, std::uint16_t port, const BindOptions& options,
                        ErrorSink error = {});

  /// From now on it receives only from `peer`, and send() goes there.
  void connect(const Address& peer, ErrorSink error = {});

  /// Sends one datagram, waiting for room if need be.
  void send_to(ConstBuffer bytes, const Address& receiver, ErrorSink error = {}) {
    detail::complete(detail::send_to_call(*this, bytes, receiver, error));
  }
  /// The same, to the connected peer.
  void send(ConstBuffer bytes, ErrorSink error = {}) { send_to(bytes, Address{}, error); }

  /// Waits for one datagram.
  Datagram receive_from(MutableBuffer buffer, ErrorSink error = {}) {
    return detail::complete(detail::receive_from_call(*this, buffer, error));
  }

  /// The port that it is bound to.
  std::uint16_t port(ErrorSink error = {}) const { return local_address(error).port(); }
  using Socket::local_address;
  using Socket::peer_address;
};

}  // namespace net
}  // namespace weft
