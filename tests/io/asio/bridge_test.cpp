#include <array>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <optional>
#include <thread>
#include <weft/asio.hpp>

#include "io/sockets.hpp"

namespace weft::test {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

/// An io_context with a thread, and a connection on it.
struct Asio : testing::Test {
  Asio() {
    tcp::acceptor acceptor{io, {asio::ip::address_v4::loopback(), 0}};
    near.async_connect(acceptor.local_endpoint(), use_fiber);
    far = acceptor.async_accept(use_fiber);
  }
  ~Asio() override { work.reset(); }

  asio::io_context io;
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
  std::jthread thread{[this] { io.run(); }};
  tcp::socket near{io};
  tcp::socket far{io};
  std::string text = "....";
};

/// An operation that gives its handler to `start`.
template <class Signature, class Start>
auto custom_operation(Start start) {
  return asio::async_initiate<const UseFiber&, Signature>(start, use_fiber);
}

TEST_F(Asio, AnOperationSuspendsOnlyItsFiber) {
  ThreadPool one{{.core_threads = 1}};
  run(one, [&] {
    auto reader = spawn([&] { return asio::async_read(far, asio::buffer(text), use_fiber); });
    asio::steady_timer{io, 1ms}.async_wait(use_fiber);
    EXPECT_EQ(asio::async_write(near, asio::buffer("ping", 4), use_fiber), 4);
    EXPECT_EQ(reader.await(), 4);
  });
  EXPECT_EQ(text, "ping");
}

// Each on a connection of its own: after an end of stream, Asio waits for an edge that is past.
TEST_F(Asio, AnErrorIsThrown) {
  near.close();
  EXPECT_THROW(far.async_read_some(asio::buffer(text), use_fiber), boost::system::system_error);
}

TEST_F(Asio, AnErrorIsStored) {
  near.close();
  error_code error;
  EXPECT_EQ(far.async_read_some(asio::buffer(text), use_fiber[error]), 0);
  EXPECT_EQ(error, asio::error::eof);
  asio::post(io, use_fiber[error]);
  EXPECT_FALSE(error);
}

TEST_F(Asio, CancellationAbortsTheOperation) {
  const std::vector<std::function<void()>> calls{
      [&] { far.async_read_some(asio::buffer(text), use_fiber); },
      [&] { asio::async_read(far, asio::buffer(text), use_fiber); },
      [&] {
        asio::steady_timer{io, 1h}.async_wait(use_fiber);
      },
      [&] {  // this initiation hides its executor
        const auto [error, size] =
            far.async_read_some(asio::buffer(text), asio::as_tuple(use_fiber));
        EXPECT_EQ(error, asio::error::operation_aborted);
        check_cancelled();
      },
  };
  for (const auto& call : calls) {
    auto job = start_waiting([&] { EXPECT_EQ(outcome_of(call), "Cancelled"); });
    job.cancel();
    job.job().join();
    EXPECT_EQ(outcome_of([&] { with_timeout(1ms, call); }), "TimeoutError");
  }
  asio::async_write(near, asio::buffer("kept", 4), use_fiber);
  asio::async_read(far, asio::buffer(text), use_fiber);
  EXPECT_EQ(text, "kept");
}

TEST_F(Asio, AnOperationThatCannotBeCancelledKeepsItsResult) {
  std::jthread finisher;
  const auto finish_late = [&](auto handler) {
    finisher = std::jthread{[handler = std::move(handler)]() mutable {
      std::this_thread::sleep_for(100ms);
      handler(error_code{}, 1, 'b');
    }};
  };
  const auto call = [&] { return custom_operation<void(error_code, int, char)>(finish_late); };
  EXPECT_EQ(with_timeout(50ms, call), std::tuple(1, 'b'));
}

TEST_F(Asio, TimeoutsThatRaceWithDataLoseNoByte) {
  const std::string sent = pattern(scaled(1'000));
  near.set_option(tcp::no_delay{true});
  auto writer = spawn([&] {
    for (const char& byte : sent) asio::async_write(near, asio::buffer(&byte, 1), use_fiber);
  });
  std::string received;
  const auto read = [&] { return far.async_read_some(asio::buffer(text), use_fiber); };
  run([&] {
    for (int round = 1; received.size() < sent.size(); ++round) {
      received.append(text, 0, try_with_timeout(round % 200 * 1us, read).value_or(0));
    }
  });
  writer.await();
  EXPECT_TRUE(received == sent);
}

TEST_F(Asio, AFailureToStartOrToFinishReachesTheCaller) {
  EXPECT_EQ(outcome_of([] { custom_operation<void()>([](auto) { fail_with("early"); }); }),
            "early");
  EXPECT_THAT(outcome_of([] { custom_operation<void()>([](auto) {}); }), HasSubstr("dropped"));
  const auto fail_late = [](auto handler) {
    handler(std::make_exception_ptr(std::runtime_error{"late"}));
  };
  EXPECT_EQ(outcome_of([&] { custom_operation<void(std::exception_ptr)>(fail_late); }), "late");
}

TEST_F(Asio, ASystemErrorIsRethrownWithItsMessage) {
  const auto fail = [](auto handler) {
    handler(std::make_exception_ptr(boost::system::system_error{asio::error::eof, "handshake"}));
  };
  EXPECT_THAT(outcome_of([&] { custom_operation<void(std::exception_ptr)>(fail); }),
              HasSubstr("handshake"));
}

}  // namespace
}  // namespace weft::test
