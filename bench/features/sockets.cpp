#include <array>
#include <cstddef>
#include <vector>
#include <weft/net.hpp>

#include "features/feature.hpp"

namespace bench {
namespace {

using weft::net::TcpListener;
using weft::net::TcpStream;

/// A connection whose far end, a fiber, reads each message and answers with one byte.
struct Acknowledged {
  explicit Acknowledged(std::size_t size) : message(size) {}

  void acknowledge() {
    TcpStream peer = listener.accept();
    std::vector<std::byte> buffer(message.size());
    for (std::error_code error; peer.read_exact(buffer, error), !error;) peer.write_all("k");
  }

  std::vector<std::byte> message;
  std::array<char, 1> answer{};
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  TcpStream stream = TcpStream::connect(listener.local_address());
  weft::Deferred<void> far_end = weft::spawn([this] { acknowledge(); });
};

template <std::size_t Size>
void tcp_exchange(benchmark::State& state) {
  Acknowledged link{Size};
  for (auto _ : state) {
    link.stream.write_all(link.message);
    link.stream.read_exact(link.answer);
  }
}

template <std::size_t Size>
void tcp_exchange_in_task(benchmark::State& state) {
  weft::spawn([&]() -> weft::Task<> {
    Acknowledged link{Size};
    while (state.KeepRunning()) {
      co_await weft::co::write_all(link.stream, link.message);
      co_await weft::co::read_exact(link.stream, link.answer);
    }
  }).await();
}

void tcp_connect(benchmark::State& state) {
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  for (auto _ : state) {
    TcpStream client = TcpStream::connect("127.0.0.1", listener.port());
    listener.accept().reset();  // so that no port is left in TIME_WAIT
  }
}

const Feature small_exchange{"tcp_exchange/64B", tcp_exchange<64>};
const Feature large_exchange{"tcp_exchange/1MiB", tcp_exchange<1 << 20>};
const Feature connect_and_accept{"tcp_connect", tcp_connect};
[[maybe_unused]] const bool socket_tasks_added = [] {
  Feature::add("tcp_exchange/64B/coroutine", tcp_exchange_in_task<64>);
  Feature::add("tcp_exchange/1MiB/coroutine", tcp_exchange_in_task<1 << 20>);
  return true;
}();

}  // namespace
}  // namespace bench
