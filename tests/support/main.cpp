#include <gmock/gmock.h>
#include <sys/resource.h>

#include "support/environment.hpp"

int main(int argc, char** argv) {
  // A death test starts the program afresh, since a forked child would have no workers.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto command = weft::test::command_for(argv[0]);
  command.insert(command.end(), argv + 1, argv + argc);
  testing::InitGoogleMock(&argc, argv);
  testing::internal::SetInjectableArgvs(command);

  const rlimit no_core_dumps{};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  return RUN_ALL_TESTS();
}
