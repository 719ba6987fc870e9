// An HTTP server on Boost.Beast, in straight-line code. Asio's thread does the I/O, and each
// connection's fiber runs on weft's workers. Usage: http_server [PORT]
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <string>
#include <thread>
#include <weft/asio.hpp>
#include <weft/net.hpp>
#include <weft/weft.hpp>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using namespace std::chrono_literals;

http::response<http::string_body> respond_to(const http::request<http::string_body>& request) {
  http::response<http::string_body> response{http::status::ok, request.version()};
  response.set(http::field::content_type, "text/plain");
  response.keep_alive(request.keep_alive());
  response.body() = request.method() == http::verb::post ? request.body() : "Hello from a fiber\n";
  response.prepare_payload();
  if (request.method() == http::verb::head) response.body().clear();
  return response;
}

void converse(tcp::socket& peer) {
  boost::beast::flat_buffer buffer;
  // Returns whether the connection stays open.
  const auto exchange = [&] {
    boost::system::error_code error;
    http::request<http::string_body> request;
    http::async_read(peer, buffer, request, weft::use_fiber[error]);
    if (error) return false;
    http::async_write(peer, respond_to(request), weft::use_fiber[error]);
    return !error && request.keep_alive();
  };
  while (weft::try_with_timeout(30s, exchange).value_or(false)) {
  }
}

}  // namespace

int main(int argc, char** argv) {
  weft::SignalSet stop{SIGTERM, SIGINT};
  asio::io_context io;
  const auto port = static_cast<std::uint16_t>(argc > 1 ? std::stoi(argv[1]) : 0);
  tcp::acceptor acceptor{io, {asio::ip::address_v4::loopback(), port}};
  std::printf("Listening on 127.0.0.1:%d\n", acceptor.local_endpoint().port());
  std::fflush(stdout);

  // These end in reverse: the fibers are cancelled, the context runs dry, and its thread is joined.
  std::jthread io_thread;
  const auto keep_running = asio::make_work_guard(io);
  io_thread = std::jthread{[&] { io.run(); }};
  weft::OwnedScope server;
  server.launch([&] {
    while (true) {
      boost::system::error_code error;
      tcp::socket peer = acceptor.async_accept(weft::use_fiber[error]);
      if (error) {
        std::fprintf(stderr, "Cannot accept: %s\n", error.message().c_str());
        weft::sleep_for(10ms);
      } else {
        server.launch([peer = std::move(peer)]() mutable { converse(peer); });
      }
    }
  });
  stop.wait();
}
