// A gateway in front of three shards, which run in this process too. It sends each request to all
// of them, asks a shard's backup if the primary is slow, gives up at a deadline, and on SIGTERM
// finishes the requests that it has. Usage: gateway [PORT]
//
// A request is one line. The shards answer any word; "slow" stalls the primaries, and "stuck" the
// backups too.
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>
#include <weft/net.hpp>
#include <weft/weft.hpp>

namespace {

using namespace std::chrono_literals;
using weft::net::Address;
using weft::net::TcpListener;
using weft::net::TcpStream;

constexpr auto backup_delay = 200ms;
constexpr auto request_limit = 1s;
constexpr auto client_limit = 10s;
constexpr auto drain_limit = 5s;

/// A connection carries one line each way, so nothing follows the newline.
std::string read_line(TcpStream& stream) {
  std::string line;
  std::array<char, 256> piece;
  while (line.find('\n') == std::string::npos) {
    const std::size_t size = stream.read_some(piece);
    if (size == 0 || line.size() > 4096) throw std::runtime_error{"expected one short line"};
    line.append(piece.data(), size);
  }
  return line.substr(0, line.find('\n'));
}

/// Gives each connection a fiber in `scope`, until it is cancelled.
[[noreturn]] void serve(TcpListener& listener, weft::Scope& scope, auto handle) {
  while (true) {
    try {
      scope.launch([handle, peer = listener.accept()]() mutable { handle(peer); });
    } catch (const std::system_error& error) {
      std::fprintf(stderr, "%s\n", error.what());
    }
  }
}

Address start_back_end(weft::Scope& scope, const std::string& name, bool is_backup) {
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  const Address address = listener.local_address();
  const auto answer = [name, is_backup](TcpStream& gateway) {
    const std::string request = read_line(gateway);
    if (request == "stuck" || (request == "slow" && !is_backup)) {
      return weft::wait_readable(gateway.native_handle());  // until the gateway hangs up
    }
    gateway.write_all({name, ":", request, "\n"});
  };
  scope.launch([&scope, answer, listener = std::move(listener)]() mutable {
    serve(listener, scope, answer);
  });
  return address;
}

struct Shard {
  Address primary;
  Address backup;
};

std::string ask(const Address& back_end, const std::string& request) {
  TcpStream stream = TcpStream::connect(back_end);
  stream.write_all({request, "\n"});
  return read_line(stream);
}

/// The loser is cancelled wherever it is, and its socket closed.
std::string ask_with_backup(const Shard& shard, const std::string& request) {
  return weft::first_success([&] { return ask(shard.primary, request); },
                             [&] {
                               weft::sleep_for(backup_delay);
                               return ask(shard.backup, request);
                             });
}

std::string ask_all(const std::vector<Shard>& shards, const std::string& request) {
  std::vector<weft::Deferred<std::string>> parts;
  for (const Shard& shard : shards) {
    parts.push_back(weft::spawn([&] { return ask_with_backup(shard, request); }));
  }
  std::string reply = "ok";
  for (const std::string& part : weft::await_all(std::move(parts))) reply += " " + part;
  return reply;
}

void handle_client(TcpStream& client, const std::vector<Shard>& shards) {
  const std::string request = weft::with_timeout(client_limit, [&] { return read_line(client); });
  const auto reply =
      weft::try_with_timeout(request_limit, [&] { return ask_all(shards, request); });
  client.write_all({reply.value_or("timeout"), "\n"});
}

}  // namespace

int main(int argc, char** argv) {
  weft::SignalSet stop{SIGTERM, SIGINT};
  weft::OwnedScope back_ends;
  std::vector<Shard> shards;
  for (const std::string name : {"a", "b", "c"}) {
    shards.push_back({start_back_end(back_ends, name, false),
                      start_back_end(back_ends, name + "-backup", true)});
  }

  TcpListener listener = TcpListener::bind("127.0.0.1", argc > 1 ? std::stoi(argv[1]) : 0);
  std::printf("Listening on %s\n", listener.local_address().to_string().c_str());
  std::fflush(stdout);

  weft::OwnedScope requests;  // its destructor cancels whatever outlasts the drain
  {
    const auto accepting = weft::spawn([&] {
      serve(listener, requests, [&](TcpStream& client) { handle_client(client, shards); });
    });
    stop.wait();
  }
  listener.close();
  const bool drained = weft::try_with_timeout(drain_limit, [&] { requests.join(); });
  std::puts(drained ? "Drained" : "Cancelling the remaining requests");
}
