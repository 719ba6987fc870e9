// IP addresses, and finding them by name.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/io/error.hpp>

namespace weft::net {

/// An IPv4 or IPv6 address with a port.
class WEFT_API Address {
 public:
  /// No address, as given by a call that failed.
  Address() noexcept = default;
  /// Throws std::invalid_argument unless `ip` is numeric, like "127.0.0.1" or "fe80::1%eth0".
  Address(std::string_view ip, std::uint16_t port);
  /// Empty unless `ip` is numeric.
  static std::optional<Address> parse(std::string_view ip, std::uint16_t port);
  /// No address, unless `native` is of AF_INET or AF_INET6.
  static Address from_native(const sockaddr& native) noexcept;

  /// The numeric form, without the port.
  std::string ip() const;
  /// In host byte order.
  std::uint16_t port() const noexcept { return ntohs(native_.sin6_port); }
  /// AF_INET, AF_INET6, or AF_UNSPEC for no address.
  int family() const noexcept { return native_.sin6_family; }
  /// Like "127.0.0.1:80" or "[::1]:80".
  std::string to_string() const;

  /// For system calls.
  const sockaddr* native() const noexcept { return reinterpret_cast<const sockaddr*>(&native_); }
  /// The size of what native() points to.
  socklen_t native_size() const noexcept {
    return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  }

  /// Whether family, address and port are the same, and for IPv6 the scope and the flow label.
  bool operator==(const Address&) const noexcept;

 private:
  sockaddr_in6 native_{};  // or a sockaddr_in, which begins in the same way
};

/// The addresses of `host`, best first. A name is looked up on dispatchers::io(), and a caller that
/// is cancelled or times out does not wait for the answer.
WEFT_API std::vector<Address> resolve(std::string_view host, std::uint16_t port,
                                      ErrorSink error = {});

}  // namespace weft::net
