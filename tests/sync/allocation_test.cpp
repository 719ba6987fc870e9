#include <cstdlib>
#include <new>
#include <weft/sync/select.hpp>

#include "support/environment.hpp"
#include "support/fibers.hpp"

namespace {
thread_local std::size_t allocations = 0;
}

// A sanitizer brings its own operator new.
#ifdef __has_feature
#define HAS_SANITIZER (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define HAS_SANITIZER 0
#endif
#if !HAS_SANITIZER && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  ++allocations;
  void* const block = std::aligned_alloc(static_cast<std::size_t>(alignment), size);
  return block != nullptr ? block : throw std::bad_alloc{};
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  return operator new (size, std::align_val_t{alignof(std::max_align_t)});
}

[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t) noexcept { std::free(block); }

#endif

namespace weft::test {
namespace {

TEST(Channels, AllocateNothingOnceWarm) {
  if (under_asan() || under_tsan()) GTEST_SKIP() << "allocations are not counted under sanitizers";
  for (const std::size_t capacity : {std::size_t{1}, std::size_t{256}, unlimited}) {
    Channel<std::string> channel{capacity};
    const auto fill_and_drain = [&](std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) channel.send("short");
      for (std::size_t i = 1; i < count; ++i) channel.receive();
      select(on_receive(channel, [](const std::optional<std::string>&) {}), on_timeout(1h, [] {}));
    };
    const std::size_t most = std::min<std::size_t>(capacity, 1024);
    const std::size_t cold = allocations;
    fill_and_drain(most);
    const std::size_t warm = allocations;
    for (int round = 0; round < 50; ++round) {
      fill_and_drain(1);
      fill_and_drain(most);
    }
    EXPECT_EQ(allocations, warm);
    EXPECT_GT(warm, cold);
  }
}

}  // namespace
}  // namespace weft::test
