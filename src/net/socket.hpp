// Making sockets, and system calls on them that never block.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <string_view>
#include <weft/net/socket.hpp>

#include "io/watch.hpp"

namespace weft::detail {

/// Makes `system_call(fd)` while nobody can close the descriptor, and reports a negative result.
template <class F>
bool use(const Descriptor& socket, ErrorSink sink, std::string_view action, F system_call) {
  const Handle handle = handle_of(socket);
  Thread& thread = this_thread();
  std::error_code error{EBADF, std::system_category()};
  if (handle.fd >= 0 && Watch::of(handle.fd).try_use(thread, handle)) {
    error = system_call(handle.fd) < 0 ? last_error() : std::error_code{};
    Watch::of(handle.fd).end_use(thread);
  }
  if (error) sink.report(error, action);
  return !error;
}

/// Owns `fd`, the result of a system call. Closed, with `error` set, if either has failed.
Descriptor own(int fd, std::error_code& error) noexcept;

/// A socket that does not block. For TCP, it sends small writes at once.
Descriptor open_socket(int family, int type, std::error_code& error) noexcept;

/// A socket on the first address of `host` that works, IPv4 first. A stream socket also listens.
Descriptor bind_to_host(int type, std::string_view host, std::uint16_t port,
                        const net::BindOptions&, ErrorSink);

/// Like `"db" port 5432`, for messages.
std::string describe_host(std::string_view host, std::uint16_t port);

struct UnixAddress {
  /// Sets `error` if `path` cannot be one.
  UnixAddress(std::string_view path, std::error_code& error) noexcept;
  const sockaddr* native() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size = 0;
};

}  // namespace weft::detail
