#include <algorithm>
#include <cstring>
#include <list>
#include <weft/net/stream.hpp>

#include "base/check.hpp"
#include "net/socket.hpp"
#include "time/alarm.hpp"
#include "wait/wait.hpp"

namespace weft {
namespace detail {
namespace {

constexpr Nanos head_start = 250 * millisecond;  // of one address over the next, from RFC 8305
constexpr Nanos between_tries_at_full_backlog = 2 * millisecond;

// Calling connect() again says how the first call is getting on.
Step connect_step(Call& base) noexcept {
  auto& call = static_cast<ConnectCall&>(base);
  const auto* const address = reinterpret_cast<const sockaddr*>(&call.address);
  if (connect(call.handle.fd, address, call.address_size) == 0) return {.finished = true};
  const std::error_code error = last_error();
  if (error.value() == EINPROGRESS || error.value() == EINTR) return {};  // on loopback, it is done
  if (error.value() == EALREADY) return {.blocked = true};
  if (error.value() == EAGAIN && call.address.ss_family == AF_UNIX) {
    return {.pause = between_tries_at_full_backlog};
  }
  if (error.value() != EISCONN) call.error = error;
  return {.finished = true};
}

constexpr CallKind connect_kind{watch_source("connection"), connect_step, Direction::out,
                                "connect"};

ConnectCall start_connecting(const sockaddr* address, socklen_t size, std::error_code error,
                             ErrorSink sink) noexcept {
  ConnectCall call{{connect_kind, {}, sink}, {}, {}, size};
  std::memcpy(&call.address, address, size);
  if (!error) call.socket = open_socket(call.address.ss_family, SOCK_STREAM, error);
  call.handle = handle_of(call.socket);
  if (error) call.fail(error);
  return call;
}

std::string describe_target(const ConnectCall& call) {
  if (call.address.ss_family != AF_UNIX) {
    return net::Address::from_native(reinterpret_cast<const sockaddr&>(call.address)).to_string();
  }
  const auto* const bytes = reinterpret_cast<const char*>(&call.address);
  std::string_view path{bytes + offsetof(sockaddr_un, sun_path), bytes + call.address_size};
  if (!path.starts_with('\0')) path.remove_suffix(1);
  return quoted(path);
}

/// Returns the attempt that has ended, or end() once `deadline` has come.
std::list<ConnectCall>::iterator first_to_end(std::list<ConnectCall>& attempts, Nanos deadline) {
  std::vector<Operation> operations;
  for (ConnectCall& attempt : attempts) operations.push_back(attempt.operation());
  operations.push_back({&source_of<Alarm>, nullptr, nullptr, deadline});
  std::vector<WaitNode> nodes(operations.size());
  ManySources sources{operations, nodes.data()};
  const Outcome outcome = wait(*this_thread().strand, sources, Cancellable::yes);
  throw_if_not(outcome != outcome_cancelled);
  return std::next(attempts.begin(), outcome);
}

/// Sets `error` to the first failure, if they all fail.
Descriptor connect_to_any(std::span<const net::Address> untried, std::error_code& error) {
  std::list<ConnectCall> attempts;
  while (!untried.empty() || !attempts.empty()) {
    if (!untried.empty()) {
      attempts.push_back(connect_call(untried.front(), {}));
      untried = untried.subspan(1);
    }
    const auto ended =
        first_to_end(attempts, untried.empty() ? never : now_on(this_thread()) + head_start);
    if (ended == attempts.end()) continue;
    if (!error || !ended->error) error = ended->error;
    if (!error) return std::move(ended->socket);
    attempts.erase(ended);
  }
  return {};
}

}  // namespace

ConnectCall connect_call(const net::Address& address, ErrorSink sink) noexcept {
  return start_connecting(address.native(), address.native_size(), {}, sink);
}

ConnectCall connect_call(std::string_view path, ErrorSink sink) noexcept {
  std::error_code error;
  const UnixAddress address{path, error};
  return start_connecting(address.native(), address.size, error, sink);
}

Descriptor ConnectCall::result() {
  if (!error) return std::move(socket);
  sink.report(error, "connect to " + (address_size != 0 ? describe_target(*this) : "that path"));
  return {};
}

}  // namespace detail

net::TcpStream net::TcpStream::connect(std::string_view host, std::uint16_t port, ErrorSink error) {
  std::error_code failure;
  const std::vector<Address> addresses = resolve(host, port, failure);
  TcpStream stream{detail::connect_to_any(addresses, failure)};
  if (failure) error.report(failure, "connect to " + detail::describe_host(host, port));
  return stream;
}

}  // namespace weft
