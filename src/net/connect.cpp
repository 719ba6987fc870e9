#include <cstring>
#include <list>
#include <weft/net/stream.hpp>

#include "base/check.hpp"
#include "io/call_kind.hpp"
#include "net/socket.hpp"
#include "time/alarm.hpp"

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
  const int error = last_error().value();
  if (error == EINPROGRESS || error == EINTR) return {};  // on loopback, it is done
  if (error == EALREADY) return {.blocked = true};
  if (error == EAGAIN && call.address.ss_family == AF_UNIX) {
    return {.pause = between_tries_at_full_backlog};
  }
  if (error != EISCONN) call.error = error;
  return {.finished = true};
}

struct Connect {
  static constexpr const char* name = "connection";
  static constexpr const char* action = "connect";
  static constexpr Direction direction = Direction::out;
  static constexpr bool on_stream = false;
  static constexpr auto step = connect_step;
};

ConnectCall start_connecting(const sockaddr* address, socklen_t size, std::error_code error,
                             ErrorSink sink) noexcept {
  ConnectCall call{{kind_of<Connect>, {}, sink}, {}, {}, size};
  std::memcpy(&call.address, address, size);
  if (!error) call.socket = open_socket(call.address.ss_family, SOCK_STREAM, error);
  call.handle = handle_of(call.socket);
  if (error) call.fail(error.value());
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
    if (!error || ended->error == 0) error = ended->error_code();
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
  if (error == 0) return std::move(socket);
  sink.report(error_code(),
              "connect to " + (address_size != 0 ? describe_target(*this) : "that path"));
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
