#include "support/environment.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <random>
#include <sstream>
#include <string_view>

namespace weft::test {

bool under_asan() { return dlsym(RTLD_DEFAULT, "__asan_init") != nullptr; }
bool under_tsan() { return dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr; }
bool under_emulator() { return !std::string_view{WEFT_TEST_EMULATOR}.empty(); }

std::size_t scaled(std::size_t count) {
  static const bool slow = under_asan() || under_tsan() || under_emulator();
  return slow ? std::max<std::size_t>(count / 20, 1) : count;
}

std::size_t scaled_fibers(std::size_t count) {
  constexpr std::size_t tsan_limit = 1000;  // each one also costs TSan about a megabyte
  return under_tsan() ? std::min(scaled(count), tsan_limit) : scaled(count);
}

std::uint64_t seed() {
  static const std::uint64_t value = [] {
    const char* given = std::getenv("WEFT_SEED");
    const std::uint64_t chosen = given != nullptr ? std::stoull(given) : std::random_device{}();
    std::cout << "Replay with WEFT_SEED=" << chosen << '\n' << std::flush;
    return chosen;
  }();
  return value;
}

std::vector<std::string> command_for(const std::string& program) {
  std::istringstream emulator{WEFT_TEST_EMULATOR};
  std::vector<std::string> words{std::istream_iterator<std::string>{emulator}, {}};
  words.push_back(program);
  return words;
}

}  // namespace weft::test
