#include "docs/runner.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>

namespace weft::test {
namespace {

[[noreturn]] void run_as_program(const Example& example) {
  alarm(20);  // catches a hang
  std::exit(example.main());
}

TEST(Manual, EachExampleSucceedsInAProcessOfItsOwn) {
  ASSERT_FALSE(examples().empty());
  for (const Example& example : examples()) {
    EXPECT_EXIT(run_as_program(example), testing::ExitedWithCode(0), "") << example.place;
  }
}

}  // namespace
}  // namespace weft::test
