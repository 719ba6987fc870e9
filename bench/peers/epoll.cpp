// The floor of the echo workload: a bare epoll loop on each thread, with no fibers. A thread has
// both ends of its connections, and makes no system call that could be avoided.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <span>
#include <thread>

#include "echo.hpp"

namespace bench {
namespace {

int threads = 1;

struct End {
  int fd;
  int client;  // or -1 at the server
  int trip = 0;
};

/// The client's end and the server's.
std::array<int, 2> connect_over_loopback() {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  auto* const native = reinterpret_cast<sockaddr*>(&address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  check(bind(listener, native, size) == 0 && listen(listener, 1) == 0 &&
        getsockname(listener, native, &size) == 0 && connect(client, native, size) == 0);
  const std::array ends{client, accept(listener, nullptr, nullptr)};
  close(listener);
  const int on = 1;
  for (const int fd : ends) check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
  return ends;
}

template <class Clock>
void loop(int first_client, Clock& clock) {
  const int epoll = epoll_create1(0);
  Message buffer{};
  const auto send_from = [&](const End& end) {
    if (end.client >= 0) clock.start(end.client, end.trip);
    check(send(end.fd, buffer.data(), buffer.size(), MSG_DONTWAIT) == std::ssize(buffer));
  };

  std::deque<End> ends;
  for (int client = first_client; client < echo_clients; client += threads) {
    const auto [near, far] = connect_over_loopback();
    for (const End end : {End{far, -1}, End{near, client}}) {
      epoll_event event{EPOLLIN | EPOLLET, {&ends.emplace_back(end)}};
      check(epoll_ctl(epoll, EPOLL_CTL_ADD, end.fd, &event) == 0);
    }
    send_from(ends.back());
  }

  std::array<epoll_event, 128> events;
  for (std::size_t busy = ends.size() / 2; busy > 0;) {
    const int count = epoll_wait(epoll, events.data(), events.size(), -1);
    for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
      End& end = *static_cast<End*>(event.data.ptr);
      check(recv(end.fd, buffer.data(), buffer.size(), MSG_DONTWAIT) == std::ssize(buffer));
      if (end.client >= 0) clock.stop(end.client, end.trip++);
      if (end.trip < echo_trips) {
        send_from(end);
      } else {
        --busy;
      }
    }
  }
  for (const End& end : ends) close(end.fd);
  close(epoll);
}

template <class Clock>
long echo(Clock& clock) {
  std::vector<std::jthread> running;
  for (int i = 0; i < threads; ++i) running.emplace_back([i, &clock] { loop(i, clock); });
  return long{echo_clients} * echo_trips;
}

const Workload echo_workload{"echo", throughput_of<echo>()};
const Workload echo_p99_workload{"echo-p99", p99_of<echo>()};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const auto request = bench::parse_command_line(argc, argv);
  bench::threads = request.workers;
  bench::print_figure(request.measure());
}
