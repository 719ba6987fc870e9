// Sockets, descriptors and signals for a Task. Each is like the call that it is named after, but is
// awaited.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <weft/coro/driver.hpp>
#include <weft/io/signals.hpp>
#include <weft/net/listener.hpp>
#include <weft/net/udp.hpp>

namespace weft {
namespace detail {

/// Gives the result of a C as an R.
template <class R, class C>
struct CallWait : Wait {
  explicit CallWait(C&& unstarted) noexcept : call{std::move(unstarted)} {}

  bool begin(Caller caller) {
    operation = call.operation();
    return begin_waiting(caller, operation);
  }

  R finish(Driver& driver) {
    Wait::finish(driver);
    return static_cast<R>(call.result());
  }

  C call;
  Operation operation{};
};

template <class R, class C>
CallWait<R, C> wait_of(C call) noexcept {
  return CallWait<R, C>{std::move(call)};
}

}  // namespace detail

namespace co {

/// Stream::read_some().
[[nodiscard]] inline auto read_some(net::Stream& stream, net::MutableBuffer buffer,
                                    ErrorSink error = {}) {
  return detail::wait_of<std::size_t>(read_call(stream, buffer, detail::Amount::some, error));
}

/// Stream::read_exact().
[[nodiscard]] inline auto read_exact(net::Stream& stream, net::MutableBuffer buffer,
                                     ErrorSink error = {}) {
  return detail::wait_of<void>(read_call(stream, buffer, detail::Amount::all, error));
}

/// Stream::write_some().
[[nodiscard]] inline auto write_some(net::Stream& stream, net::ConstBuffer bytes,
                                     ErrorSink error = {}) {
  return detail::wait_of<std::size_t>(write_call(stream, bytes, {}, detail::Amount::some, error));
}

/// Stream::write_all().
[[nodiscard]] inline auto write_all(net::Stream& stream, net::ConstBuffer bytes,
                                    ErrorSink error = {}) {
  return detail::wait_of<void>(write_call(stream, bytes, {}, detail::Amount::all, error));
}

/// The same for several pieces.
[[nodiscard]] inline auto write_all(net::Stream& stream, std::span<const net::ConstBuffer> pieces,
                                    ErrorSink error = {}) {
  return detail::wait_of<void>(
      write_call(stream, {nullptr, 0}, pieces, detail::Amount::all, error));
}

/// Listener::accept().
template <class S>
[[nodiscard]] auto accept(net::Listener<S>& listener, ErrorSink error = {}) {
  return detail::wait_of<S>(detail::AcceptCallOf<S>{detail::accept_call(listener, error)});
}

/// TcpStream::connect(), to one address.
[[nodiscard]] inline auto connect(const net::Address& address, ErrorSink error = {}) {
  return detail::wait_of<net::TcpStream>(detail::connect_call(address, error));
}

/// UnixStream::connect().
[[nodiscard]] inline auto connect_unix(std::string_view path, ErrorSink error = {}) {
  return detail::wait_of<net::UnixStream>(detail::connect_call(path, error));
}

/// UdpSocket::send_to().
[[nodiscard]] inline auto send_to(net::UdpSocket& socket, net::ConstBuffer bytes,
                                  const net::Address& receiver, ErrorSink error = {}) {
  return detail::wait_of<void>(detail::send_to_call(socket, bytes, receiver, error));
}

/// UdpSocket::send().
[[nodiscard]] inline auto send(net::UdpSocket& socket, net::ConstBuffer bytes,
                               ErrorSink error = {}) {
  return send_to(socket, bytes, {}, error);
}

/// UdpSocket::receive_from().
[[nodiscard]] inline auto receive_from(net::UdpSocket& socket, net::MutableBuffer buffer,
                                       ErrorSink error = {}) {
  return detail::wait_of<net::Datagram>(detail::receive_from_call(socket, buffer, error));
}

/// weft::wait_readable().
[[nodiscard]] inline auto wait_readable(int fd, ErrorSink error = {}) {
  return detail::wait_of<void>(detail::readable_call(fd, error));
}

/// weft::wait_writable().
[[nodiscard]] inline auto wait_writable(int fd, ErrorSink error = {}) {
  return detail::wait_of<void>(detail::writable_call(fd, error));
}

/// SignalSet::wait().
[[nodiscard]] inline auto wait(SignalSet& signals, ErrorSink error = {}) {
  return detail::wait_of<int>(detail::signal_call(signals, error));
}

}  // namespace co
}  // namespace weft
