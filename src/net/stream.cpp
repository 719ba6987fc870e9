#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <weft/net/stream.hpp>

#include "context/sanitizer.hpp"
#include "io/call_kind.hpp"
#include "net/socket.hpp"

namespace weft {
namespace detail {
namespace {

constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;
constexpr std::size_t most_pieces_at_once = 128;
constexpr std::int64_t longest_keep_alive_seconds = 32'767;  // the kernel's limit

// The C library's recv() and send() are cancellation points, which costs two atomic operations and
// a return. Sanitizers have to see them, though.
[[gnu::always_inline]] inline ssize_t receive_bytes(int fd, void* data, std::size_t size) noexcept {
  if (under_sanitizer()) [[unlikely]]
    return recv(fd, data, size, MSG_DONTWAIT);
  return syscall(SYS_recvfrom, fd, data, size, MSG_DONTWAIT, nullptr, nullptr);
}

[[gnu::always_inline]] inline ssize_t send_bytes(int fd, net::ConstBuffer bytes) noexcept {
  if (under_sanitizer()) [[unlikely]]
    return send(fd, bytes.data, bytes.size, send_flags);
  return syscall(SYS_sendto, fd, bytes.data, bytes.size, send_flags, nullptr, 0L);
}

[[gnu::always_inline]] inline Step read_step(Call& base) noexcept {
  auto& call = static_cast<ReadCall&>(base);
  const std::size_t wanted = call.buffer.size - call.done;
  if (wanted == 0) return {.finished = true};
  const ssize_t got = receive_bytes(call.handle.fd, call.buffer.data + call.done, wanted);
  if (got < 0) return failed_step(call);
  if (got == 0) {
    if (call.amount == Amount::all) call.error = encode(IoError::end_of_stream);
    return {.finished = true};
  }
  call.done += static_cast<std::size_t>(got);
  const bool ran_short = call.done < call.buffer.size;
  return {.finished = !ran_short || call.amount == Amount::some, .ran_short = ran_short};
}

// Not inlined, to keep the array out of the frame of a plain write.
[[gnu::noinline]] ssize_t send_pieces(const WriteCall& call) noexcept {
  std::array<iovec, most_pieces_at_once> pieces;
  msghdr message{};
  message.msg_iov = pieces.data();
  const auto add = [&](net::ConstBuffer piece) {
    pieces[message.msg_iovlen++] = {const_cast<std::byte*>(piece.data), piece.size};
  };
  add(call.first);
  std::ranges::for_each(call.rest.first(std::min(call.rest.size(), pieces.size() - 1)), add);
  return sendmsg(call.handle.fd, &message, send_flags);
}

/// Afterwards `first` is empty only if nothing is left.
void advance(WriteCall& call, std::size_t sent) noexcept {
  call.done += sent;
  while (sent >= call.first.size && !call.rest.empty()) {
    sent -= call.first.size;
    call.first = call.rest.front();
    call.rest = call.rest.subspan(1);
  }
  call.first = {call.first.data + sent, call.first.size - sent};
}

[[gnu::always_inline]] inline Step write_step(Call& base) noexcept {
  auto& call = static_cast<WriteCall&>(base);
  const ssize_t sent =
      call.rest.empty() ? send_bytes(call.handle.fd, call.first) : send_pieces(call);
  if (sent < 0) return failed_step(call);
  advance(call, static_cast<std::size_t>(sent));
  return {.finished = call.first.size == 0 || call.amount == Amount::some};
}

struct StreamRead {
  static constexpr const char* name = "socket read";
  static constexpr const char* action = "read from a socket";
  static constexpr Direction direction = Direction::in;
  static constexpr bool on_stream = true;
  static constexpr auto step = read_step;
  static const void* destination(const Call& call) noexcept {
    return static_cast<const ReadCall&>(call).buffer.data;
  }
};

struct StreamWrite {
  static constexpr const char* name = "socket write";
  static constexpr const char* action = "write to a socket";
  static constexpr Direction direction = Direction::out;
  static constexpr bool on_stream = true;
  static constexpr auto step = write_step;
};

void shut_down(const Descriptor& socket, int how, ErrorSink sink) {
  use(socket, sink, "shut a socket down", [&](int fd) { return ::shutdown(fd, how); });
}

}  // namespace

ReadCall read_call(net::Stream& stream, net::MutableBuffer buffer, Amount amount,
                   ErrorSink sink) noexcept {
  ReadCall call{{kind_of<StreamRead>, handle_of(stream), sink}, buffer, amount};
  // A read from a Unix socket also stops short where descriptors or credentials were passed.
  call.trusts_edges = stream.is_tcp_ && buffer.size != 0;
  return call;
}

WriteCall write_call(net::Stream& stream, net::ConstBuffer first,
                     std::span<const net::ConstBuffer> rest, Amount amount,
                     ErrorSink sink) noexcept {
  return {{kind_of<StreamWrite>, handle_of(stream), sink}, first, rest, amount};
}

}  // namespace detail

namespace net {

void Stream::shutdown_write(ErrorSink error) { detail::shut_down(*this, SHUT_WR, error); }
void Stream::shutdown_read(ErrorSink error) { detail::shut_down(*this, SHUT_RD, error); }

void TcpStream::set_no_delay(bool on, ErrorSink error) {
  set_option(IPPROTO_TCP, TCP_NODELAY, on ? 1 : 0, error);
}

void TcpStream::set_keep_alive(AnyDuration period, ErrorSink error) {
  const auto seconds = static_cast<int>(
      std::clamp<std::int64_t>(std::chrono::ceil<std::chrono::seconds>(period.get()).count(), 0,
                               detail::longest_keep_alive_seconds));
  detail::use(*this, error, "set keep-alive", [&](int fd) {
    for (const int name : {TCP_KEEPIDLE, TCP_KEEPINTVL}) {
      if (seconds != 0 && setsockopt(fd, IPPROTO_TCP, name, &seconds, sizeof seconds) != 0) {
        return -1;
      }
    }
    return setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &seconds, sizeof seconds);
  });
}

void TcpStream::reset() noexcept {
  std::error_code ignored;
  detail::use(*this, ignored, "reset a connection", [](int fd) {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  });
  close();
}

std::pair<UnixStream, UnixStream> UnixStream::pair(ErrorSink error) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data());
  std::array<std::error_code, 2> failures;
  UnixStream one{detail::own(ends[0], failures[0])};
  UnixStream other{detail::own(ends[1], failures[1])};
  if (!failures[0] && !failures[1]) return {std::move(one), std::move(other)};
  error.report(failures[0] ? failures[0] : failures[1], "make a pair of sockets");
  return {};
}

}  // namespace net
}  // namespace weft
