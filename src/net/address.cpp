#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <weft/dispatch/dispatchers.hpp>
#include <weft/job/continuation.hpp>
#include <weft/job/scope.hpp>
#include <weft/net/address.hpp>

#include "base/check.hpp"
#include "io/watch.hpp"

namespace weft::net {
namespace {

struct Answer {
  std::vector<Address> addresses;
  std::error_code error;
};

std::error_code error_of_lookup(int status) noexcept {
  if (status == EAI_SYSTEM && detail::last_error()) return detail::last_error();
  if (status == EAI_MEMORY) return std::make_error_code(std::errc::not_enough_memory);
  const bool unknown = status == EAI_NONAME || status == EAI_NODATA || status == EAI_ADDRFAMILY;
  return unknown ? IoError::host_not_found : IoError::lookup_failed;
}

Answer look_up(const std::string& host, std::uint16_t port, int flags) {
  if (host.empty() || host.find('\0') != std::string::npos) return {{}, IoError::host_not_found};
  addrinfo hints{};
  hints.ai_flags = flags | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
  if (status != 0) return {{}, error_of_lookup(status)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list{first, freeaddrinfo};
  Answer answer;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const Address address = Address::from_native(*entry->ai_addr);
    if (std::ranges::count(answer.addresses, address) == 0) answer.addresses.push_back(address);
  }
  return answer;
}

// getaddrinfo cannot be interrupted, so it is no child of the caller's, who would have to wait.
Answer look_up_on_io(std::string_view host, std::uint16_t port) {
  return suspend<Answer>([&](const Continuation<Answer>& caller) {
    // Whatever keeps the job from running, the caller hears of it.
    const auto reply = [caller](Answer* answer) {
      caller.resume(std::move(*std::unique_ptr<Answer>{answer}));
    };
    std::unique_ptr<Answer, decltype(reply)> answer{new Answer{{}, IoError::lookup_failed}, reply};
    const Job job =
        global_scope().launch(dispatchers::io() + Name{fmt::format("look-up of {}", host)},
                              [name = std::string{host}, port, answer = std::move(answer)] {
                                *answer = look_up(name, port, 0);
                              });
    caller.on_cancel([job] { job.cancel(); });
  });
}

}  // namespace

Address::Address(std::string_view ip, std::uint16_t port) {
  const std::optional<Address> parsed = parse(ip, port);
  if (!parsed) {
    throw std::invalid_argument{
        fmt::format("weft: {} is not a numeric IP address; for a name, use weft::net::resolve",
                    detail::quoted(ip))};
  }
  *this = *parsed;
}

std::optional<Address> Address::parse(std::string_view ip, std::uint16_t port) {
  if (ip.find('\0') != std::string_view::npos) return {};
  const std::string text{ip};
  if (sockaddr_in v4{AF_INET, htons(port), {}, {}};
      inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1) {
    return from_native(reinterpret_cast<const sockaddr&>(v4));
  }
  if (ip.find(':') == std::string_view::npos) return {};
  const Answer v6 = look_up(text, port, AI_NUMERICHOST);
  return v6.error ? std::nullopt : std::optional{v6.addresses.front()};
}

Address Address::from_native(const sockaddr& native) noexcept {
  Address address;
  std::memcpy(&address.native_, &native, sizeof(sa_family_t));
  if (address.family() != AF_INET && address.family() != AF_INET6) return {};
  // Padding stays zero, so that equal addresses have equal bytes.
  const bool v4 = address.family() == AF_INET;
  std::memcpy(&address.native_, &native,
              v4 ? offsetof(sockaddr_in, sin_zero) : sizeof(sockaddr_in6));
  return address;
}

std::string Address::ip() const {
  std::array<char, 64> text{};
  getnameinfo(native(), native_size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::string Address::to_string() const {
  return family() == AF_INET6 ? fmt::format("[{}]:{}", ip(), port())
                              : fmt::format("{}:{}", ip(), port());
}

bool Address::operator==(const Address& other) const noexcept {
  return std::memcmp(&native_, &other.native_, sizeof native_) == 0;
}

std::vector<Address> resolve(std::string_view host, std::uint16_t port, ErrorSink error) {
  if (const std::optional<Address> numeric = Address::parse(host, port)) return {*numeric};
  Answer answer = look_up_on_io(host, port);
  if (answer.error) error.report(answer.error, "resolve " + detail::quoted(host));
  return std::move(answer.addresses);
}

}  // namespace weft::net
