#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <stdexcept>

#include "io/sockets.hpp"

namespace {
std::atomic<bool> lookup_is_stuck{false};
}

// Stands in for the C library's, so that no name ever reaches a DNS server.
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                           addrinfo** result) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const std::string_view name = host;
  if ((hints->ai_flags & AI_NUMERICHOST) != 0) return real(host, service, hints, result);
  if (name == "localhost") return real("127.0.0.1", service, hints, result);
  if (name == "two.test") {
    real("127.0.0.2", service, hints, result);
    return real("127.0.0.1", service, hints, &(*result)->ai_next);
  }
  if (name != "stuck.test") return EAI_NONAME;
  lookup_is_stuck = true;
  weft::test::hold_thread_until([] { return !lookup_is_stuck; });
  return EAI_AGAIN;
}

namespace weft::test {
namespace {

TEST(Address, ParsesAndPrints) {
  EXPECT_EQ(net::Address("127.0.0.1", 80).to_string(), "127.0.0.1:80");
  EXPECT_EQ(net::Address("0:0::1", 80).to_string(), "[::1]:80");
  EXPECT_EQ(net::Address("fe80::1%lo", 80).ip(), "fe80::1%lo");
  EXPECT_NE(net::Address("127.0.0.1", 80), net::Address("127.0.0.1", 81));
  EXPECT_FALSE(net::Address::parse(std::string_view{"127.0.0.1\0x", 11}, 80));
  EXPECT_FALSE(net::Address::parse("1:2", 80));
  EXPECT_THROW(net::Address("localhost", 80), std::invalid_argument);
}

TEST(Address, IgnoresThePaddingOfANativeOne) {
  const sockaddr_in native{AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}, {1, 2, 3}};
  EXPECT_EQ(net::Address::from_native(reinterpret_cast<const sockaddr&>(native)),
            net::Address("127.0.0.1", 80));
}

TEST(Lookup, WorksFromAFiberAndFromAThread) {
  const auto look_up = [] { return net::resolve("localhost", 80); };
  EXPECT_THAT(look_up(), testing::ElementsAre(net::Address{"127.0.0.1", 80}));
  EXPECT_EQ(run(look_up), look_up());
}

FIBER_TEST(Lookup, AnUnknownNameIsAnErrorThatQuotesIt) {
  EXPECT_THAT(outcome_of([] { TcpStream::connect("no\nsuch.test", 80); }),
              HasSubstr(R"("no\nsuch.test" port 80: host not found)"));
  EXPECT_EQ(error_of([] { TcpListener::bind("", 0); }), IoError::host_not_found);
  EXPECT_EQ(error_of([] { net::resolve({"localhost\0x", 11}, 0); }), IoError::host_not_found);
}

FIBER_TEST(Lookup, ACancelledCallerDoesNotWaitForAStuckOne) {
  auto caller = start_waiting([] { TcpStream::connect("stuck.test", 80); });
  ASSERT_TRUE(hold_thread_until([] { return lookup_is_stuck.load(); }));
  caller.cancel();
  caller.job().join();
  EXPECT_EQ(outcome_of([] { with_timeout(5ms, [] { net::resolve("stuck.test", 80); }); }),
            "TimeoutError");
  EXPECT_TRUE(lookup_is_stuck.exchange(false));
}

FIBER_TEST(Lookup, ConnectGoesOnPastARefusingOrASilentAddress) {
  const TcpListener listener = TcpListener::bind("127.0.0.1", 0);
  const auto reached = [&] {
    return TcpStream::connect("two.test", listener.port()).peer_address();
  };
  EXPECT_EQ(reached(), listener.local_address());
  const DeafListener silent{"127.0.0.2", listener.port()};
  EXPECT_EQ(reached(), listener.local_address());
}

}  // namespace
}  // namespace weft::test
