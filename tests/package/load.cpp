// This program does not link the library, so that it can look at the process before and after.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <vector>

#include "support/process.hpp"

namespace weft::test {
namespace {

std::vector<sighandler_t> signal_handlers() {
  std::vector<sighandler_t> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST(Loading, CreatesNoThreadHandlerOrDescriptor) {
  const char* library = std::getenv("WEFT_LIBRARY");
  ASSERT_NE(library, nullptr) << "set WEFT_LIBRARY to the path of libweft.so";
  ASSERT_EQ(dlopen(library, RTLD_NOW | RTLD_NOLOAD), nullptr);
  const auto threads = thread_count();
  const auto descriptors = descriptor_count();
  const auto handlers = signal_handlers();

  ASSERT_NE(dlopen(library, RTLD_NOW), nullptr) << dlerror();

  EXPECT_EQ(thread_count(), threads);
  EXPECT_EQ(descriptor_count(), descriptors);
  EXPECT_EQ(signal_handlers(), handlers);
}

}  // namespace
}  // namespace weft::test
