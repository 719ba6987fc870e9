#include <algorithm>
#include <weft/net/udp.hpp>

#include "io/call_kind.hpp"
#include "net/socket.hpp"

namespace weft {
namespace detail {
namespace {

Step receive_from_step(Call& base) noexcept {
  auto& call = static_cast<ReceiveFromCall&>(base);
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto& sender = reinterpret_cast<sockaddr&>(storage);
  const ssize_t got = recvfrom(call.handle.fd, call.buffer.data, call.buffer.size,
                               MSG_DONTWAIT | MSG_TRUNC, &sender, &size);
  if (got < 0) return failed_step(call);
  const auto whole = static_cast<std::size_t>(got);
  call.datagram = {std::min(whole, call.buffer.size), net::Address::from_native(sender),
                   whole > call.buffer.size};
  return {.finished = true};
}

Step send_to_step(Call& base) noexcept {
  auto& call = static_cast<SendToCall&>(base);
  const bool addressed = call.receiver.family() != AF_UNSPEC;
  const ssize_t sent = sendto(
      call.handle.fd, call.bytes.data, call.bytes.size, MSG_DONTWAIT | MSG_NOSIGNAL,
      addressed ? call.receiver.native() : nullptr, addressed ? call.receiver.native_size() : 0);
  return sent < 0 ? failed_step(call) : Step{.finished = true};
}

struct DatagramReceive {
  static constexpr const char* name = "datagram receive";
  static constexpr const char* action = "receive a datagram";
  static constexpr Direction direction = Direction::in;
  static constexpr bool on_stream = false;
  static constexpr auto step = receive_from_step;
};

struct DatagramSend {
  static constexpr const char* name = "datagram send";
  static constexpr const char* action = "send a datagram";
  static constexpr Direction direction = Direction::out;
  static constexpr bool on_stream = false;
  static constexpr auto step = send_to_step;
};

}  // namespace

ReceiveFromCall receive_from_call(const Descriptor& socket, net::MutableBuffer buffer,
                                  ErrorSink sink) noexcept {
  return {{kind_of<DatagramReceive>, handle_of(socket), sink}, buffer, {}};
}

SendToCall send_to_call(const Descriptor& socket, net::ConstBuffer bytes,
                        const net::Address& receiver, ErrorSink sink) noexcept {
  return {{kind_of<DatagramSend>, handle_of(socket), sink}, bytes, receiver};
}

}  // namespace detail

namespace net {

UdpSocket UdpSocket::bind(std::string_view host, std::uint16_t port, const BindOptions& options,
                          ErrorSink error) {
  return UdpSocket{detail::bind_to_host(SOCK_DGRAM, host, port, options, error)};
}

void UdpSocket::connect(const Address& peer, ErrorSink error) {
  detail::use(*this, error, "connect to " + peer.to_string(),
              [&](int fd) { return ::connect(fd, peer.native(), peer.native_size()); });
}

}  // namespace net
}  // namespace weft
