#include <array>
#include <weft/net.hpp>

#include "echo.hpp"
#include "harness.hpp"
#include "workloads/group.hpp"

namespace bench {
namespace {

using weft::net::TcpListener;
using weft::net::TcpStream;

void echo_back(TcpStream& peer) {
  Message buffer{};
  while (const std::size_t size = peer.read_some(buffer)) peer.write_all({buffer.data(), size});
}

template <class Clock>
long echo(Clock& clock) {
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  weft::scope([&](weft::Scope& server) {
    server.launch([&] {
      for (int i = 0; i < echo_clients; ++i) {
        server.launch([peer = listener.accept()]() mutable { echo_back(peer); });
      }
    });
    group(echo_clients, [&](int client) {
      TcpStream stream = TcpStream::connect("127.0.0.1", listener.port());
      Message buffer{};
      for (int trip = 0; trip < echo_trips; ++trip) {
        clock.start(client, trip);
        stream.write_all(buffer);
        stream.read_exact(buffer);
        clock.stop(client, trip);
      }
    });
  });
  return long{echo_clients} * echo_trips;
}

const Workload echo_workload{"echo", throughput_of<echo>()};
const Workload echo_p99_workload{"echo-p99", p99_of<echo>()};

}  // namespace
}  // namespace bench
