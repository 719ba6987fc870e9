// An order assembled from five callback-based repositories, in parallel and under one timeout.
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <stop_token>
#include <string>
#include <weft/weft.hpp>

#include "callback_service.hpp"

namespace {

using namespace std::chrono_literals;

struct Repository {
  std::string table;
  std::chrono::milliseconds latency = 5ms;
  CallbackService service{};

  std::stop_source find(const std::string& key, std::function<void(std::string)> found) {
    return service.call_after(latency, [row = table + "(" + key + ")", found] { found(row); });
  }
};

std::atomic<int> requests_withdrawn{0};

// The one place that knows about callbacks. Cancelling the fiber withdraws its request.
std::string fetch(Repository& repository, const std::string& key) {
  return weft::suspend<std::string>([&](weft::Continuation<std::string> continuation) {
    std::stop_source request = repository.find(
        key, [continuation](std::string row) { continuation.resume(std::move(row)); });
    continuation.on_cancel([request]() mutable {
      request.request_stop();
      ++requests_withdrawn;
    });
  });
}

struct Shop {
  Repository orders{"order"};
  Repository customers{"customer"};
  Repository addresses{"address"};
  Repository items{"items"};
  Repository payments{"payment"};

  // If one lookup fails or is cancelled, all are, and none outlives this call.
  std::string assemble(const std::string& id) {
    const std::string order = fetch(orders, id);
    const auto [address, goods, payment] =
        weft::await_all(weft::spawn([&] { return fetch(addresses, fetch(customers, order)); }),
                        weft::spawn([&] { return fetch(items, order); }),
                        weft::spawn([&] { return fetch(payments, order); }));
    return "send " + goods + " to " + address + ", paid by " + payment;
  }
};

}  // namespace

int main() {
  Shop shop;
  return weft::run([&] {
    std::cout << weft::with_timeout(30s, [&] { return shop.assemble("17"); }) << '\n';

    shop.payments.latency = 1h;
    try {
      weft::with_timeout(200ms, [&] { return shop.assemble("18"); });
      return EXIT_FAILURE;
    } catch (const weft::TimeoutError&) {
      std::cout << "Order 18 timed out. Requests withdrawn: " << requests_withdrawn << '\n';
      return EXIT_SUCCESS;
    }
  });
}
