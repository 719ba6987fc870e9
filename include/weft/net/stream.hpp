// Connected byte streams.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>
#include <weft/net/buffer.hpp>
#include <weft/net/socket.hpp>
#include <weft/time/time.hpp>

namespace weft {

namespace net {
class Stream;
}

namespace detail {

enum class Amount : bool { some, all };

struct ReadCall : Call {
  std::size_t result() const { return check() ? done : 0; }

  net::MutableBuffer buffer;
  Amount amount;
};

struct WriteCall : Call {
  std::size_t result() const { return check() ? done : 0; }

  // What is left to write.
  net::ConstBuffer first;
  std::span<const net::ConstBuffer> rest;
  Amount amount;
};

struct WEFT_API ConnectCall : Call {
  /// Closed if it failed.
  Descriptor result();

  Descriptor socket;
  sockaddr_storage address;
  socklen_t address_size;
};

WEFT_API ReadCall read_call(net::Stream&, net::MutableBuffer, Amount, ErrorSink) noexcept;
WEFT_API WriteCall write_call(net::Stream&, net::ConstBuffer first,
                              std::span<const net::ConstBuffer> rest, Amount, ErrorSink) noexcept;
WEFT_API ConnectCall connect_call(const net::Address&, ErrorSink) noexcept;
WEFT_API ConnectCall connect_call(std::string_view path, ErrorSink) noexcept;

}  // namespace detail

namespace net {

/// What TcpStream and UnixStream have in common. Reads take turns in order of arrival, and so do
/// writes, so the bytes of two calls never interleave.
///
/// A call that throws Cancelled has had no effect, except that read_exact() and write_all() cannot
/// undo partial progress. After that, reads and writes fail with IoError::transfer_cut_short.
class WEFT_API Stream : public Socket {
 public:
  /// Waits for at least one byte, and returns how many it read. Returns 0 at the end of the stream,
  /// and for an empty buffer. A buffer on the caller's own stack may be filled while the caller is
  /// suspended, so do not lend that one to other fibers meanwhile.
  std::size_t read_some(MutableBuffer buffer, ErrorSink error = {}) {
    return detail::complete(detail::read_call(*this, buffer, detail::Amount::some, error));
  }

  /// Fills the buffer, or fails with IoError::end_of_stream.
  void read_exact(MutableBuffer buffer, ErrorSink error = {}) {
    detail::complete(detail::read_call(*this, buffer, detail::Amount::all, error));
  }

  /// Waits until the kernel takes at least one byte, and returns how many it took.
  std::size_t write_some(ConstBuffer bytes, ErrorSink error = {}) {
    return detail::complete(detail::write_call(*this, bytes, {}, detail::Amount::some, error));
  }

  /// Waits until the kernel has taken all the bytes.
  void write_all(ConstBuffer bytes, ErrorSink error = {}) {
    detail::complete(detail::write_call(*this, bytes, {}, detail::Amount::all, error));
  }

  /// The same for several pieces, which it gathers into few system calls.
  void write_all(std::span<const ConstBuffer> pieces, ErrorSink error = {}) {
    detail::complete(detail::write_call(*this, {nullptr, 0}, pieces, detail::Amount::all, error));
  }

  /// The same, as in `write_all({header, body})`.
  void write_all(std::initializer_list<ConstBuffer> pieces, ErrorSink error = {}) {
    write_all(std::span{pieces}, error);
  }

  /// Half-closes it: the peer sees the end of the stream, and can still send.
  void shutdown_write(ErrorSink error = {});
  /// Makes reads return 0 instead of waiting.
  void shutdown_read(ErrorSink error = {});

 protected:
  Stream() noexcept = default;
  Stream(Descriptor socket, bool is_tcp) noexcept : Socket{std::move(socket)}, is_tcp_{is_tcp} {}

 private:
  friend detail::ReadCall detail::read_call(net::Stream&, net::MutableBuffer, detail::Amount,
                                            ErrorSink) noexcept;
  bool is_tcp_ = false;
};

/// A TCP connection over IPv4 or IPv6. Those of connect(), and of a listener from bind(), start
/// with TCP_NODELAY set.
class WEFT_API TcpStream : public Stream {
 public:
  /// A closed one.
  TcpStream() noexcept = default;
  /// Takes over a connected TCP socket.
  explicit TcpStream(Descriptor socket) noexcept : Stream{std::move(socket), true} {}

  /// Connects to the first address of `host` that answers. It tries them in turn, and after 250 ms
  /// of silence starts on the next without giving up the earlier ones.
  static TcpStream connect(std::string_view host, std::uint16_t port, ErrorSink error = {});
  /// Connects to one address.
  static TcpStream connect(const Address& address, ErrorSink error = {}) {
    return TcpStream{detail::complete(detail::connect_call(address, error))};
  }

  using Socket::local_address;
  using Socket::peer_address;

  /// With false, the kernel holds small writes back in order to merge them.
  void set_no_delay(bool on, ErrorSink error = {});
  /// Has the kernel probe a silent peer every `period`, rounded up to seconds and at most 32,767 of
  /// them. Zero turns it off.
  void set_keep_alive(AnyDuration period, ErrorSink error = {});
  /// Closes it, drops what has not been sent, and gives the peer a connection reset.
  void reset() noexcept;
};

/// A connection over a Unix stream socket.
class WEFT_API UnixStream : public Stream {
 public:
  /// A closed one.
  UnixStream() noexcept = default;
  /// Takes over a connected stream socket of any kind.
  explicit UnixStream(Descriptor socket) noexcept : Stream{std::move(socket), false} {}

  /// A path that begins with a zero byte is an abstract name. It waits while the backlog is full.
  static UnixStream connect(std::string_view path, ErrorSink error = {}) {
    return UnixStream{detail::complete(detail::connect_call(path, error))};
  }

  /// Two streams that are connected to each other.
  static std::pair<UnixStream, UnixStream> pair(ErrorSink error = {});
};

/// A clause of select() that reads, and calls `handler(std::size_t)` with what read_some() would
/// return. If another clause is chosen, nothing has been read.
template <class F>
[[nodiscard]] auto on_read(Stream& stream, MutableBuffer buffer, F handler) {
  return detail::CallClause{detail::read_call(stream, buffer, detail::Amount::some, {}),
                            std::move(handler)};
}

}  // namespace net
}  // namespace weft
