// For tests that change the process.
#pragma once

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

namespace weft::test {

/// Ends a death test's child, with a status and a message that tell of any failed expectation.
[[noreturn]] inline void exit_with_verdict() {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int part = 0; part < result.total_part_count(); ++part) {
    std::fprintf(stderr, "%s\n", result.GetTestPartResult(part).message());
  }
  std::_Exit(result.Failed() ? 1 : 0);
}

/// Runs `body`, and the expectations in it, in a new process that has not used weft yet.
template <class F>
void in_new_process(F body) {
  EXPECT_EXIT((body(), exit_with_verdict()), testing::ExitedWithCode(0), "");
}

}  // namespace weft::test
