// Three nested callbacks (log in, locate, load the profile), and the same as straight-line code.
#include <chrono>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <string>
#include <weft/weft.hpp>

#include "callback_service.hpp"

namespace {

using Reply = std::function<void(std::string)>;

// A library that we cannot change. It answers later, on a thread of its own.
class Backend {
 public:
  void log_in(const std::string& user, Reply reply) { answer(user + "'s token", reply); }
  void locate(const std::string& /*token*/, Reply reply) { answer("Lisbon", reply); }
  void load_profile(const std::string& token, const std::string& city, Reply reply) {
    answer("the profile for " + token + " in " + city, reply);
  }

 private:
  void answer(const std::string& text, const Reply& reply) {
    service_.call_after(std::chrono::milliseconds{5}, [=] { reply(text); });
  }

  CallbackService service_;
};

void with_callbacks(Backend& backend, const Reply& done) {
  backend.log_in("ada", [&backend, done](const std::string& token) {
    backend.locate(token, [&backend, done, token](const std::string& city) {
      backend.load_profile(token, city, done);
    });
  });
}

// Calls `start` with a callback, and suspends until that is called.
std::string reply_to(const std::function<void(Reply)>& start) {
  return weft::suspend<std::string>([&](weft::Continuation<std::string> continuation) {
    start([continuation](std::string text) { continuation.resume(std::move(text)); });
  });
}

std::string in_sequence(Backend& backend) {
  const std::string token = reply_to([&](Reply reply) { backend.log_in("ada", reply); });
  const std::string city = reply_to([&](Reply reply) { backend.locate(token, reply); });
  return reply_to([&](Reply reply) { backend.load_profile(token, city, reply); });
}

}  // namespace

int main() {
  Backend backend;
  const std::string nested = reply_to([&](Reply done) { with_callbacks(backend, done); });
  const std::string sequential = weft::run([&] { return in_sequence(backend); });
  std::cout << "With callbacks: " << nested << "\nIn sequence:    " << sequential << '\n';
  return nested == sequential ? EXIT_SUCCESS : EXIT_FAILURE;
}
