// Connections over loopback, and ways to hold them at a known point.
#pragma once

#include <functional>
#include <string>
#include <system_error>
#include <utility>
#include <weft/job/job.hpp>
#include <weft/net.hpp>
#include <weft/sync/event.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

/// A test whose body is a fiber on dispatchers::cpu().
#define FIBER_TEST(suite, name)                          \
  struct suite##name {                                   \
    static void body();                                  \
  };                                                     \
  TEST(suite, name) { ::weft::run(&suite##name::body); } \
  void suite##name::body()

namespace weft::test {

using net::TcpListener;
using net::TcpStream;

/// Its buffers are small, so that a megabyte takes many partial writes.
struct Connection {
  Connection() {
    TcpListener listener = TcpListener::bind("127.0.0.1", 0);
    near = TcpStream::connect("127.0.0.1", listener.port());
    far = listener.accept();
    for (TcpStream* end : {&near, &far}) {
      end->set_send_buffer_size(64 << 10);
      end->set_receive_buffer_size(128 << 10);
    }
  }
  TcpStream near;
  TcpStream far;
};

/// A listener whose backlog is full, so that the kernel ignores further connections.
struct DeafListener {
  explicit DeafListener(const char* ip = "127.0.0.1", std::uint16_t port = 0)
      : listener{TcpListener::bind(ip, port, {.backlog = 0})},
        queued{TcpStream::connect(listener.local_address())} {
    wait_readable(listener.native_handle());
  }
  TcpListener listener;
  TcpStream queued;
};

inline std::string pattern(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}

inline std::string read_text(net::Stream& stream, std::size_t size) {
  std::string text(size, '\0');
  stream.read_exact(text);
  return text;
}

inline std::string read_to_end(net::Stream& stream) {
  std::string text;
  std::string piece(16'384, '\0');
  while (const std::size_t size = stream.read_some(piece)) text.append(piece, 0, size);
  return text;
}

/// Writes until the stream takes no more, and returns how much that was.
inline std::size_t fill(net::Stream& stream) {
  const std::string piece(65'536, 'f');
  std::size_t total = 0;
  while (const auto size = try_with_timeout(60ms, [&] { return stream.write_some(piece); })) {
    total += *size;
  }
  return total;
}

/// Starts `body` on this very thread and returns at its first wait. It continues where it is woken.
template <class F>
auto start_waiting(F body) {
  return spawn(dispatchers::unconfined(), std::move(body));
}

/// The code of the std::system_error that `code` throws.
inline std::error_code error_of(const std::function<void()>& code) {
  try {
    code();
    return {};
  } catch (const std::system_error& error) {
    return error.code();
  }
}

}  // namespace weft::test
