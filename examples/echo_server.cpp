// Sends back whatever it receives, with one fiber for each connection. Usage: echo_server [PORT]
#include <sys/resource.h>

#include <array>
#include <cstdio>
#include <string>
#include <weft/net.hpp>
#include <weft/weft.hpp>

namespace {

void echo(weft::net::TcpStream& peer) {
  std::array<std::byte, 2048> buffer;
  std::error_code error;  // a peer that vanishes is nothing to report
  while (const std::size_t size = peer.read_some(buffer, error)) {
    peer.write_all({buffer.data(), size}, error);
    if (error) return;
  }
}

void allow_many_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int main(int argc, char** argv) {
  allow_many_descriptors();
  auto listener = weft::net::TcpListener::bind("127.0.0.1", argc > 1 ? std::stoi(argv[1]) : 0);
  std::printf("Listening on %s\n", listener.local_address().to_string().c_str());
  std::fflush(stdout);

  weft::run([&] {
    weft::supervisor_scope([&](weft::Scope& connections) {
      while (true) {
        try {
          connections.launch([peer = listener.accept()]() mutable { echo(peer); });
        } catch (const std::system_error& error) {
          std::fprintf(stderr, "%s\n", error.what());  // such as no descriptor being free
        }
      }
    });
  });
}
