#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <random>
#include <vector>
#include <weft/coro/blocks.hpp>
#include <weft/sync/select.hpp>

#include "io/sockets.hpp"
#include "support/new_process.hpp"
#include "support/process.hpp"

namespace weft::test {
namespace {

using net::Address;
using net::UdpSocket;
using net::UnixListener;
using net::UnixStream;

bool has_ipv6() {
  std::error_code error;
  TcpListener::bind("::1", 0, error);
  return !error;
}

std::string abstract_name() { return std::string{'\0'} + "weft-test-" + std::to_string(getpid()); }

/// A worker reads ahead only into such a buffer.
template <std::size_t Size>
std::string read_onto_stack(net::Stream& stream) {
  std::array<char, Size> buffer{};
  stream.read_exact(buffer);
  return {buffer.data(), Size};
}

void expect_round_trip(net::Stream& near, net::Stream& far) {
  near.write_all("ping");
  EXPECT_EQ(read_text(far, 4), "ping");
  far.write_all("pong");
  EXPECT_EQ(read_text(near, 4), "pong");
}

FIBER_TEST(Tcp, ConnectsAndKnowsBothAddresses) {
  for (const std::string ip : {"127.0.0.1", "::1"}) {
    if (ip == "::1" && !has_ipv6()) continue;
    TcpListener listener = TcpListener::bind(ip, 0);
    TcpStream near = TcpStream::connect(ip, listener.port());
    TcpStream far = listener.accept();
    expect_round_trip(near, far);
    EXPECT_EQ(near.peer_address(), Address(ip, listener.port()));
    EXPECT_EQ(near.local_address(), far.peer_address());
    EXPECT_EQ(far.local_address().ip(), ip);
  }
}

FIBER_TEST(Tcp, TakesEveryKindOfBuffer) {
  Connection link;
  const std::array<std::byte, 2> bytes{std::byte{'a'}, std::byte{0}};
  const char* const pointer = "d";
  char raw[2] = {'e', '\0'};
  link.near.write_all(std::span<const std::byte>{bytes});
  link.near.write_all("b");
  link.near.write_all(std::vector<unsigned char>{'c'});
  link.near.write_all(pointer);
  link.near.write_all(raw);
  link.near.write_all({bytes.data(), 1});
  link.near.write_all({"f", "", std::string{"g"}});
  link.near.write_all("");
  EXPECT_EQ(link.far.read_some(std::span<std::byte>{}), 0);
  EXPECT_EQ(read_text(link.far, 10), std::string("a\0bcde\0afg", 10));
}

FIBER_TEST(Tcp, ASlowReaderGetsEveryByteOfAGatheredWrite) {
  Connection link;
  const std::string sent = pattern(2 << 20);
  std::mt19937_64 random{seed()};
  std::vector<net::ConstBuffer> pieces;
  for (std::size_t at = 0; at < sent.size(); at += pieces.back().size) {
    const std::size_t size = random() % 4 == 0 ? 0 : random() % (1 << random() % 15);
    pieces.emplace_back(sent.data() + at, std::min(size, sent.size() - at));
  }
  auto writer = spawn([&] {
    link.near.write_all(pieces);
    link.near.shutdown_write();
  });
  std::string received;
  while (received.size() < sent.size()) {
    received += read_text(link.far, std::min(random() % 50'000, sent.size() - received.size()));
    sleep_for(50us);
  }
  writer.await();
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(read_to_end(link.far), "");
}

FIBER_TEST(Tcp, WriteSomeTellsHowMuchWasTaken) {
  Connection link;
  const std::string sent = pattern(4 << 20);
  const std::size_t taken = link.near.write_some(sent);
  EXPECT_LT(taken, sent.size());
  link.near.close();
  EXPECT_TRUE(read_to_end(link.far) == sent.substr(0, taken));
}

FIBER_TEST(Tcp, ConcurrentWritesNeitherInterleaveNorStarve) {
  constexpr std::size_t size = 300'000;
  Connection link;
  scope([&](Scope& writers) {
    for (const char letter : {'a', 'b', 'c', 'd'}) {
      writers.launch(letter < 'c' ? Context{} : Migrating{}, [&link, letter] {
        const std::string message(size, letter);
        // One that is running as they are cancelled may first find that another was cut short.
        std::error_code error;
        while (!error) link.near.write_all(message, error);
        EXPECT_EQ(error, IoError::transfer_cut_short);
      });
    }
    std::string letters;
    const auto heard = [&](char letter) { return std::ranges::count(letters, letter) >= 3; };
    while (!std::ranges::all_of(std::string{"abcd"}, heard) && letters.size() < 2'000) {
      const std::string message = read_text(link.far, size);
      EXPECT_EQ(message.find_first_not_of(message[0]), std::string::npos);
      letters += message[0];
    }
    EXPECT_LT(letters.size(), 2'000);
    writers.cancel_children();
  });
}

FIBER_TEST(Tcp, AHalfClosedPeerStillReceives) {
  Connection link;
  link.near.write_all("question");
  link.near.shutdown_write();
  EXPECT_EQ(read_to_end(link.far), "question");
  link.far.write_all("answer");
  EXPECT_EQ(read_text(link.near, 6), "answer");
  EXPECT_EQ(error_of([&] { link.near.write_all("more"); }), std::errc::broken_pipe);
}

FIBER_TEST(Tcp, ShuttingReadsDownEndsAWaitingRead) {
  Connection link;
  auto reader = start_waiting([&] { return read_to_end(link.far); });
  link.far.shutdown_read();
  EXPECT_EQ(reader.await(), "");
}

TEST(Tcp, DataAndTheEndMayComeAsOneEdge) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    Connection link;
    auto reader = spawn([&] { return read_to_end(link.far); });
    sleep_for(1ms);
    link.near.write_all("last words");
    link.near.close();
    EXPECT_EQ(reader.await(), "last words");
  });
}

TEST(Tcp, RequestsThatCameAsOneEdgeAreAllRead) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    Connection link;
    const std::string requests = pattern(200);
    auto server = spawn([&] {
      for (std::size_t i = 0; i < requests.size(); ++i) link.far.write_all(read_text(link.far, 1));
    });
    sleep_for(1ms);
    link.near.write_all(requests);
    EXPECT_TRUE(read_text(link.near, requests.size()) == requests);
  });
}

TEST(Tcp, AReadThatStopsAtUrgentDataLosesNoEdge) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    Connection link;
    auto reader = spawn([&] { return read_text(link.far, 4); });
    sleep_for(1ms);
    link.near.write_all("ab");
    ASSERT_EQ(send(link.near.native_handle(), "!", 1, MSG_OOB), 1);
    link.near.write_all("cd");
    EXPECT_EQ(reader.await(), "abcd");
  });
}

// Each poll brings more sockets and bytes than a worker reads ahead, and few reads end at once.
TEST(Tcp, ACrowdOfReadersGetsEveryByteAndEveryEnding) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    const std::string sent = pattern(6'000);
    std::vector<Connection> links(150);
    std::vector<std::string_view> unsent(links.size(), sent);
    std::vector<Deferred<std::error_code>> readers;
    for (Connection& link : links) {
      readers.push_back(spawn(readers.size() % 3 == 0 ? Migrating{} : Context{}, [&] {
        for (std::size_t at = 0; at < sent.size(); at += 1'000) {
          EXPECT_TRUE(read_onto_stack<1'000>(link.far) == sent.substr(at, 1'000));
          link.far.write_all("k");
        }
        return error_of([&] { read_onto_stack<1>(link.far); });
      }));
    }
    std::mt19937_64 random{seed()};
    for (; !std::ranges::all_of(unsent, &std::string_view::empty); sleep_for(100us)) {
      for (std::size_t i = 0; i < links.size(); ++i) {
        const std::string_view piece = unsent[i].substr(0, random() % 2'500);
        links[i].near.write_all(piece);
        unsent[i].remove_prefix(piece.size());
      }
    }
    for (Connection& link : links) EXPECT_EQ(read_text(link.near, 6), "kkkkkk");
    for (std::size_t i = 0; i < links.size(); ++i) {
      i % 2 == 0 ? links[i].near.reset() : links[i].near.close();
    }
    for (std::size_t i = 0; i < links.size(); ++i) {
      EXPECT_EQ(readers[i].await(), i % 2 == 0 ? std::error_code(ECONNRESET, std::system_category())
                                               : make_error_code(IoError::end_of_stream));
    }
  });
}

TEST(Tcp, FibersAndTasksOnOneThreadMayShareABuffer) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    std::array<Connection, 4> links;
    std::array<char, 8> shared{};
    std::vector<Deferred<std::string>> readers;
    for (const std::size_t i : {0U, 1U}) {
      readers.push_back(
          spawn([&, i] { return std::string(shared.data(), links[i].far.read_some(shared)); }));
    }
    for (const std::size_t i : {2U, 3U}) {
      readers.push_back(spawn([&, i]() -> Task<std::string> {
        const std::size_t size = co_await co::read_some(links[i].far, shared);
        co_return std::string(shared.data(), size);
      }));
    }
    sleep_for(1ms);
    for (std::size_t i = 0; i < links.size(); ++i) links[i].near.write_all(std::to_string(i));
    for (std::size_t i = 0; i < links.size(); ++i) EXPECT_EQ(readers[i].await(), std::to_string(i));
  });
}

FIBER_TEST(Tcp, AnEarlyEndFailsReadExact) {
  Connection link;
  link.near.write_all("abc");
  link.near.close();
  EXPECT_EQ(error_of([&] { read_text(link.far, 4); }), IoError::end_of_stream);
}

FIBER_TEST(Tcp, AResetIsAnErrorAndNoSignal) {
  Connection link;
  auto reader = start_waiting([&] { return error_of([&] { read_text(link.near, 1); }); });
  link.far.reset();
  EXPECT_EQ(reader.await(), std::errc::connection_reset);
  EXPECT_EQ(error_of([&] { link.near.write_all("a"); }), std::errc::broken_pipe);
  EXPECT_EQ(error_of([&] { link.near.write_all({"a", "b"}); }), std::errc::broken_pipe);
}

FIBER_TEST(Tcp, AResetEndsAWaitingWrite) {
  Connection link;
  auto writer =
      start_waiting([&] { return error_of([&] { link.near.write_all(pattern(4 << 20)); }); });
  link.far.reset();
  EXPECT_EQ(writer.await(), std::errc::connection_reset);
}

FIBER_TEST(Tcp, ARefusalNamesTheTarget) {
  // It keeps the port taken, and does not listen.
  const Connection link;
  const Address target = link.near.local_address();
  const std::size_t descriptors = descriptor_count();
  EXPECT_THAT(outcome_of([&] { TcpStream::connect(target); }),
              HasSubstr("cannot connect to " + target.to_string() + ": Connection refused"));
  std::error_code error;
  EXPECT_FALSE(TcpStream::connect("127.0.0.1", target.port(), error).is_open());
  EXPECT_EQ(error, std::errc::connection_refused);
  EXPECT_LE(descriptor_count(), descriptors + 2);  // this worker's reactor may be new
}

FIBER_TEST(Tcp, AnErrorCodeIsClearedOnSuccess) {
  Connection link;
  std::error_code error = IoError::end_of_stream;
  link.near.write_all("a", error);
  EXPECT_FALSE(error);
}

FIBER_TEST(Tcp, APortIsSharedOnlyOnRequest) {
  const TcpListener first = TcpListener::bind("127.0.0.1", 0, {.reuse_port = true});
  EXPECT_EQ(error_of([&] { TcpListener::bind("localhost", first.port()); }),
            std::errc::address_in_use);
  EXPECT_TRUE(TcpListener::bind("127.0.0.1", first.port(), {.reuse_port = true}).is_open());
}

FIBER_TEST(Tcp, HasSafeDefaultsAndTheUsualOptions) {
  Connection link;
  for (TcpStream* end : {&link.near, &link.far}) {
    EXPECT_EQ(end->option(IPPROTO_TCP, TCP_NODELAY), 1);
    EXPECT_EQ(fcntl(end->native_handle(), F_GETFD), FD_CLOEXEC);
  }
  link.near.set_no_delay(false);
  link.near.set_keep_alive(1500ms);
  EXPECT_EQ(link.near.option(IPPROTO_TCP, TCP_NODELAY), 0);
  EXPECT_EQ(link.near.option(SOL_SOCKET, SO_KEEPALIVE), 1);
  EXPECT_EQ(link.near.option(IPPROTO_TCP, TCP_KEEPIDLE), 2);
  link.near.set_keep_alive(0s);
  EXPECT_EQ(link.near.option(SOL_SOCKET, SO_KEEPALIVE), 0);
  EXPECT_TRUE(error_of([&] { link.near.set_option(IPPROTO_TCP, -1, 1); }));
}

FIBER_TEST(Tcp, SocketsCanBeReleasedAndTakenOver) {
  TcpListener original = TcpListener::bind("127.0.0.1", 0);
  const int fd = original.release();
  EXPECT_FALSE(original.is_open());
  fcntl(fd, F_SETFL, 0);  // blocking, as it would come from another program
  TcpListener listener{Descriptor{fd}};
  EXPECT_EQ(listener.port(), original.port());
  EXPECT_FALSE(try_with_timeout(1ms, [&] { return listener.accept(); }));
  EXPECT_EQ(error_of([] { Descriptor{-1}.close(); }), std::errc::bad_file_descriptor);
}

// ---- Cancellation.

FIBER_TEST(SocketCancellation, AWaitingCallHasNoEffect) {
  Connection link;
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  const DeafListener deaf;
  UdpSocket udp = UdpSocket::bind("127.0.0.1", 0);
  auto [full, unread] = UnixStream::pair();
  const std::size_t filled = fill(full);
  std::array<char, 4> buffer{};
  const std::vector<std::function<void()>> calls{
      [&] { link.far.read_some(buffer); },
      [&] { link.far.read_exact(buffer); },
      [&, &stream = full] { stream.write_some("x"); },
      [&, &stream = full] { stream.write_all("x"); },
      [&, &stream = full] {
        stream.write_all({"x", "y"});
      },
      [&] { listener.accept(); },
      [&] { TcpStream::connect(deaf.listener.local_address()); },
      [&] { TcpStream::connect("127.0.0.1", deaf.listener.port()); },
      [&] { udp.receive_from(buffer); },
      [&] { wait_readable(link.far.native_handle()); },
      [&, &stream = full] { wait_writable(stream.native_handle()); },
  };
  for (const auto& call : calls) {
    EXPECT_EQ(outcome_of([&] { with_timeout(1ms, call); }), "TimeoutError");
    auto job = start_waiting([&] { EXPECT_EQ(outcome_of(call), "Cancelled"); });
    job.cancel();
    job.job().join();
  }
  expect_round_trip(link.near, link.far);
  EXPECT_EQ(read_text(unread, filled), std::string(filled, 'f'));
  expect_round_trip(full, unread);
}

FIBER_TEST(SocketCancellation, IsCheckedEvenIfTheCallNeedNotWait) {
  Connection link;
  link.near.write_all("kept");
  UdpSocket udp = UdpSocket::bind("127.0.0.1", 0);
  when_cancelled([&] {
    std::error_code error;
    EXPECT_EQ(outcome_of([&] { read_text(link.far, 4); }), "Cancelled");
    EXPECT_EQ(outcome_of([&] { link.far.write_all("no", error); }), "Cancelled");
    EXPECT_EQ(outcome_of([&] { udp.send_to("no", udp.local_address()); }), "Cancelled");
  });
  EXPECT_EQ(read_text(link.far, 4), "kept");
  expect_round_trip(link.near, link.far);
}

FIBER_TEST(SocketCancellation, AfterPartialProgressTheStreamFails) {
  for (const bool reading : {true, false}) {
    Connection link;
    link.far.write_all("ab");
    wait_readable(link.near.native_handle());
    const std::string large = pattern(4 << 20);
    const auto transfer = [&] {
      reading ? void(read_text(link.near, 4)) : link.near.write_all(large);
    };
    auto first = start_waiting(transfer);
    auto queued = start_waiting([&] { return error_of(transfer); });
    first.cancel();
    EXPECT_EQ(queued.await(), IoError::transfer_cut_short);
    EXPECT_EQ(error_of([&] { read_text(link.near, 1); }), IoError::transfer_cut_short);
    EXPECT_EQ(error_of([&] { link.near.write_all("a"); }), IoError::transfer_cut_short);
  }
}

FIBER_TEST(SocketCancellation, TimeoutsThatRaceWithDataLoseNoByte) {
  Connection link;
  const std::string sent = pattern(scaled(2'000));
  auto writer = spawn(dispatchers::io(), [&] {
    std::mt19937_64 random{seed()};
    for (const char& byte : sent) {
      link.near.write_all({&byte, 1});
      sleep_for(random() % 40 * 1us);
    }
  });
  std::string received;
  for (std::array<char, 8> buffer{}; received.size() < sent.size();) {
    try_with_timeout(20us, [&] { received.append(buffer.data(), link.far.read_some(buffer)); });
  }
  writer.await();
  EXPECT_TRUE(received == sent);
}

// One poll wakes both readers, and whichever runs first cancels the other.
TEST(SocketCancellation, AReaderThatIsCancelledAfterItsEdgeLosesNoByte) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    std::array<Connection, 2> links;
    std::array<std::string, 2> received;
    scope([&](Scope& readers) {
      for (const std::size_t i : {0U, 1U}) {
        readers.launch([&, i] {
          received[i] = read_onto_stack<2>(links[i].far);
          readers.cancel_children();
        });
      }
      sleep_for(1ms);
      for (Connection& link : links) link.near.write_all("ab");
    });
    for (const std::size_t i : {0U, 1U}) {
      links[i].near.close();
      EXPECT_EQ(received[i] + read_to_end(links[i].far), "ab");
    }
  });
}

// ---- Closing.

FIBER_TEST(SocketClose, AWaitingReaderFailsAndNeverSeesTheNextSocket) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [] {
    Connection old;
    Connection fresh;
    auto reader = spawn([&] { return error_of([&] { read_text(old.far, 3); }); });
    sleep_for(1ms);
    const int number = old.far.native_handle();
    const Descriptor duplicate{dup(number)};
    old.far.close();
    TcpStream reused{Descriptor{dup2(fresh.far.native_handle(), number)}};
    old.near.write_all("old");
    fresh.near.write_all("new");
    EXPECT_EQ(reader.await(), std::errc::bad_file_descriptor);
    EXPECT_EQ(error_of([&] { old.far.write_all("old"); }), std::errc::bad_file_descriptor);
    old.far.close();
    EXPECT_EQ(read_text(reused, 3), "new");
    EXPECT_FALSE(try_with_timeout(1ms, [&] { wait_readable(number); }));
  });
}

FIBER_TEST(SocketClose, WakesEveryKindOfWaiter) {
  Connection link;
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  std::vector<Deferred<std::error_code>> waiters;
  const auto add = [&](const std::function<void()>& call) {
    waiters.push_back(start_waiting([call] { return error_of(call); }));
  };
  for (int i = 0; i < 3; ++i) {
    add([&] { read_text(link.near, 1); });
    add([&] { link.near.write_all(pattern(1 << 20)); });
    add([&] { wait_readable(link.near.native_handle()); });
    add([&] { listener.accept(); });
  }
  link.near = {};
  listener.close();
  for (auto& waiter : waiters) EXPECT_EQ(waiter.await(), std::errc::bad_file_descriptor);
}

FIBER_TEST(SocketClose, RacesWithCallsOnOtherThreads) {
  for (std::size_t round = 0; round < scaled(300); ++round) {
    auto old = UnixStream::pair();
    std::atomic<bool> started{false};
    auto writer = spawn(dispatchers::io(), [&] {
      std::error_code error;
      for (; !error; started = true) old.first.write_all("old", error);
      return error;
    });
    ASSERT_TRUE(hold_thread_until([&] { return started.load(); }));
    old.first.close();
    auto fresh = UnixStream::pair();
    EXPECT_EQ(writer.await(), std::errc::bad_file_descriptor);
    fresh.first.close();
    EXPECT_EQ(read_to_end(fresh.second), "");
  }
}

TEST(Accept, OutOfDescriptorsItNeitherSpinsNorLosesTheConnection) {
  in_new_process([] {
    TcpListener listener = TcpListener::bind("127.0.0.1", 0);
    const auto stays_waiting = [&] { return !try_with_timeout(20ms, [&] { listener.accept(); }); };
    EXPECT_TRUE(stays_waiting());
    // UBSan needs a descriptor the first time that it checks a type.
    EXPECT_THAT(outcome_of([] { TcpListener{}.accept(); }), HasSubstr("descriptor is closed"));
    const rlimit few{64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    std::vector<Descriptor> hoard;
    for (int fd = 0; (fd = dup(2)) >= 0;) hoard.emplace_back(fd);
    EXPECT_TRUE(stays_waiting());

    hoard.pop_back();
    TcpStream near = TcpStream::connect(listener.local_address());
    const Duration taken = time_of([&] {
      for (int i = 0; i < 3; ++i) {
        EXPECT_THAT(outcome_of([&] { listener.accept(); }), HasSubstr("raise RLIMIT_NOFILE"));
      }
    });
    EXPECT_GE(taken, 30ms);
    hoard.clear();
    TcpStream far = listener.accept();
    expect_round_trip(near, far);
  });
}

// ---- select.

FIBER_TEST(SocketSelect, OnlyTheChosenClauseTakesAnything) {
  Connection link;
  TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  std::string buffer(8, '\0');
  const auto choose = [&](auto last) {
    return select(
        net::on_accept(listener, [](const TcpStream&) -> std::string { return "accepted"; }),
        net::on_read(link.far, buffer, [&](std::size_t size) { return buffer.substr(0, size); }),
        last);
  };
  const auto nothing = [] { return std::string{"nothing"}; };
  EXPECT_EQ(choose(on_timeout(1ms, nothing)), "nothing");
  auto writer = spawn([&] { link.near.write_all("one"); });
  EXPECT_EQ(choose(on_timeout(1h, nothing)), "one");

  link.near.write_all("two");
  const TcpStream client = TcpStream::connect(listener.local_address());
  wait_readable(listener.native_handle());
  wait_readable(link.far.native_handle());
  EXPECT_EQ(choose(otherwise(nothing)), "accepted");
  EXPECT_EQ(choose(otherwise(nothing)), "two");
  EXPECT_EQ(choose(otherwise(nothing)), "nothing");
}

// ---- Tasks.

Task<> mirror_one_peer(TcpListener& listener) {
  TcpStream peer = co_await co::accept(listener);
  std::string piece(4096, '\0');
  while (const std::size_t size = co_await co::read_some(peer, piece)) {
    co_await co::write_all(peer, {piece.data(), size});
  }
}

FIBER_TEST(SocketTask, TalksOverTcp) {
  for (const Context& kind : {Context{}, Context{Migrating{}}}) {
    TcpListener listener = TcpListener::bind("127.0.0.1", 0);
    auto server = spawn(kind, [&] { return mirror_one_peer(listener); });
    auto client = spawn(kind, [&]() -> Task<std::string> {
      TcpStream stream = co_await co::connect(listener.local_address());
      const std::array<net::ConstBuffer, 2> pieces{"b", "c"};
      std::string reply(3, '\0');
      EXPECT_EQ(co_await co::write_some(stream, "a"), 1);
      co_await co::wait_readable(stream.native_handle());
      co_await co::wait_writable(stream.native_handle());
      co_await co::write_all(stream, pieces);
      co_await co::read_exact(stream, reply);
      co_return reply;
    });
    EXPECT_EQ(client.await(), "abc");
    server.await();
  }
}

FIBER_TEST(SocketTask, SeesTimeoutsErrorsDatagramsAndSignals) {
  Connection link;
  UdpSocket udp = UdpSocket::bind("127.0.0.1", 0);
  SignalSet signals{SIGUSR1};
  spawn([&]() -> Task<> {
    std::string text(4, '\0');
    const auto read = [&]() -> Task<> { co_await co::read_exact(link.far, text); };
    EXPECT_FALSE(co_await co::try_with_timeout(1ms, read));
    link.near.write_all("kept");
    co_await read();
    EXPECT_EQ(text, "kept");

    std::error_code error;
    co_await co::connect_unix(abstract_name(), error);
    EXPECT_EQ(error, std::errc::connection_refused);
    co_await co::send_to(udp, "ab", udp.local_address());
    EXPECT_EQ((co_await co::receive_from(udp, text)).size, 2);
    raise(SIGUSR1);
    EXPECT_EQ(co_await co::wait(signals), SIGUSR1);
  }).await();
}

// ---- Unix sockets and UDP.

FIBER_TEST(Unix, ConnectsByPathAndByAbstractName) {
  const std::string path = testing::TempDir() + abstract_name().substr(1);
  for (const std::string& name : {path, abstract_name()}) {
    UnixListener listener = UnixListener::bind(name);
    UnixStream near = UnixStream::connect(name);
    UnixStream far = listener.accept();
    expect_round_trip(near, far);
    EXPECT_EQ(error_of([&] { UnixListener::bind(name); }), std::errc::address_in_use);
  }
  EXPECT_EQ(unlink(path.c_str()), 0);
  EXPECT_THAT(outcome_of([&] { UnixStream::connect(path); }), HasSubstr(path + "\": No such file"));
  EXPECT_EQ(error_of([&] { UnixStream::connect(std::string(200, 'a')); }),
            std::errc::filename_too_long);
  EXPECT_EQ(error_of([&] { UnixListener::bind(""); }), std::errc::invalid_argument);
}

FIBER_TEST(Unix, ConnectWaitsWhileTheBacklogIsFull) {
  UnixListener listener = UnixListener::bind(abstract_name(), {.backlog = 0});
  const UnixStream first = UnixStream::connect(abstract_name());
  EXPECT_FALSE(try_with_timeout(5ms, [] { UnixStream::connect(abstract_name()); }));
  auto second = start_waiting([] { return UnixStream::connect(abstract_name()); });
  listener.accept();
  EXPECT_TRUE(second.await().is_open());
}

FIBER_TEST(Udp, KeepsDatagramsApartAndTellsOfTruncation) {
  for (const std::string ip : {"127.0.0.1", "::1"}) {
    if (ip == "::1" && !has_ipv6()) continue;
    UdpSocket server = UdpSocket::bind(ip, 0);
    UdpSocket client = UdpSocket::bind(ip, 0);
    std::string buffer(4, '\0');
    auto waiting = start_waiting([&] { return server.receive_from(buffer); });
    for (const char* text : {"ab", "", "too long"}) client.send_to(text, {ip, server.port()});
    const net::Datagram first = waiting.await();
    EXPECT_EQ(buffer.substr(0, first.size), "ab");
    EXPECT_EQ(first.sender, client.local_address());
    EXPECT_FALSE(first.truncated);
    EXPECT_EQ(server.receive_from(buffer).size, 0);
    EXPECT_TRUE(server.receive_from(buffer).truncated);
    EXPECT_EQ(buffer, "too ");
  }
}

FIBER_TEST(Udp, AConnectedSocketHearsOfARefusal) {
  UdpSocket client = UdpSocket::bind("127.0.0.1", 0);
  UdpSocket server = UdpSocket::bind("127.0.0.1", 0);
  EXPECT_EQ(error_of([&] { client.send("a"); }), std::errc::destination_address_required);
  client.connect(server.local_address());
  server.connect(server.local_address());  // it keeps the port, and takes nothing from the client
  std::array<char, 4> buffer{};
  client.send("a");
  EXPECT_EQ(error_of([&] { client.receive_from(buffer); }), std::errc::connection_refused);
}

}  // namespace
}  // namespace weft::test
