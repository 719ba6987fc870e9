#include "net/socket.hpp"

#include <fmt/format.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstddef>

#include "base/check.hpp"

namespace weft {
namespace detail {
namespace {

int set_flag(int fd, int level, int name, bool on) noexcept {
  const int value = on ? 1 : 0;
  return setsockopt(fd, level, name, &value, sizeof value);
}

Descriptor bind_to(int type, const net::Address& address, const net::BindOptions& options,
                   std::error_code& error) noexcept {
  Descriptor socket = open_socket(address.family(), type, error);
  if (error) return {};
  const int fd = socket.native_handle();
  const bool listens = type == SOCK_STREAM;
  // A restarted server needs SO_REUSEADDR. For UDP it would let a second one take the traffic.
  if ((listens && set_flag(fd, SOL_SOCKET, SO_REUSEADDR, true) != 0) ||
      (options.reuse_port && set_flag(fd, SOL_SOCKET, SO_REUSEPORT, true) != 0) ||
      (address.family() == AF_INET6 &&
       set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, options.v6_only) != 0) ||
      bind(fd, address.native(), address.native_size()) != 0 ||
      (listens && listen(fd, options.backlog) != 0)) {
    error = last_error();
    return {};
  }
  return socket;
}

template <class Query>
net::Address address_from(Query query, const Descriptor& socket, ErrorSink sink) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto& native = reinterpret_cast<sockaddr&>(storage);
  use(socket, sink, "get a socket's address", [&](int fd) { return query(fd, &native, &size); });
  return net::Address::from_native(native);
}

}  // namespace

Descriptor own(int fd, std::error_code& error) noexcept {
  error = fd < 0 ? last_error() : std::error_code{};
  try {
    if (fd >= 0) return Descriptor{fd};
  } catch (const std::exception&) {
    error = std::make_error_code(std::errc::not_enough_memory);
  }
  return {};
}

Descriptor open_socket(int family, int type, std::error_code& error) noexcept {
  Descriptor opened = own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), error);
  if (!error && type == SOCK_STREAM && family != AF_UNIX) {
    set_flag(opened.native_handle(), IPPROTO_TCP, TCP_NODELAY, true);  // accepted ones inherit it
  }
  return opened;
}

Descriptor bind_to_host(int type, std::string_view host, std::uint16_t port,
                        const net::BindOptions& options, ErrorSink sink) {
  std::error_code error;
  std::vector<net::Address> addresses = net::resolve(host, port, error);
  std::stable_partition(addresses.begin(), addresses.end(),
                        [](const auto& one) { return one.family() == AF_INET; });
  for (const net::Address& address : addresses) {
    Descriptor socket = bind_to(type, address, options, error);
    if (!error) return socket;
    // Going on would start a second server beside the one that has the port.
    if (error == std::errc::address_in_use) break;
  }
  sink.report(error, "bind to " + describe_host(host, port));
  return {};
}

std::string describe_host(std::string_view host, std::uint16_t port) {
  return fmt::format("{} port {}", quoted(host), port);
}

UnixAddress::UnixAddress(std::string_view path, std::error_code& error) noexcept {
  const bool abstract = path.starts_with('\0');
  const std::size_t length = path.size() + (abstract ? 0 : 1);
  if (path.empty() || (!abstract && path.find('\0') != std::string_view::npos)) {
    error = std::make_error_code(std::errc::invalid_argument);
  } else if (length > sizeof address.sun_path) {
    error = std::make_error_code(std::errc::filename_too_long);
  } else {
    address.sun_family = AF_UNIX;
    path.copy(address.sun_path, path.size());
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
  }
}

}  // namespace detail

namespace net {

void Socket::set_option(int level, int name, int value, ErrorSink error) {
  detail::use(*this, error, "set a socket option",
              [&](int fd) { return setsockopt(fd, level, name, &value, sizeof value); });
}

int Socket::option(int level, int name, ErrorSink error) const {
  int value = 0;
  socklen_t size = sizeof value;
  detail::use(*this, error, "get a socket option",
              [&](int fd) { return getsockopt(fd, level, name, &value, &size); });
  return value;
}

Address Socket::local_address(ErrorSink error) const {
  return detail::address_from(getsockname, *this, error);
}

Address Socket::peer_address(ErrorSink error) const {
  return detail::address_from(getpeername, *this, error);
}

}  // namespace net
}  // namespace weft
