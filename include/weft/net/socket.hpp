// What all sockets have in common.
#pragma once

#include <utility>
#include <weft/io/descriptor.hpp>
#include <weft/net/address.hpp>

namespace weft::net {

/// How a socket is bound.
struct BindOptions {
  /// The most connections that may wait for accept(). The kernel caps it at net.core.somaxconn.
  int backlog = 65'535;
  /// Lets several sockets share the port. The kernel spreads the traffic over them.
  bool reuse_port = false;
  /// Keeps a socket that is bound to "::" from taking IPv4 as well.
  bool v6_only = false;
};

/// Move-only, and closed when destroyed. Any fiber or thread may use it, several at once. It never
/// raises SIGPIPE, and one that weft has opened is not inherited across exec.
class WEFT_API Socket : public Descriptor {
 public:
  /// Sets an option that takes an int, as setsockopt() does.
  void set_option(int level, int name, int value, ErrorSink error = {});
  /// Reads such an option.
  int option(int level, int name, ErrorSink error = {}) const;

  /// SO_RCVBUF.
  void set_receive_buffer_size(int bytes, ErrorSink error = {}) {
    set_option(SOL_SOCKET, SO_RCVBUF, bytes, error);
  }
  /// SO_SNDBUF.
  void set_send_buffer_size(int bytes, ErrorSink error = {}) {
    set_option(SOL_SOCKET, SO_SNDBUF, bytes, error);
  }

 protected:
  Socket() noexcept = default;
  explicit Socket(Descriptor socket) noexcept : Descriptor{std::move(socket)} {}

  /// The address that it is bound to.
  Address local_address(ErrorSink error = {}) const;
  /// The address that it is connected to.
  Address peer_address(ErrorSink error = {}) const;
};

}  // namespace weft::net
