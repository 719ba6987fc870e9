// Makes the creation of threads fail.
#pragma once

#include <gtest/gtest.h>
#include <pthread.h>

#include "support/fibers.hpp"

namespace weft::test {

/// While this lives, each new thread asks for more stack than the address space holds.
inline auto forbid_new_threads() {
  const auto set_stack_size = [](std::size_t bytes) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    EXPECT_EQ(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
  };
  set_stack_size(std::size_t{1} << 60);
  return on_exit([=] { set_stack_size(8 << 20); });
}

}  // namespace weft::test
