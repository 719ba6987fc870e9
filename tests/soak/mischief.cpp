#include "soak/mischief.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <thread>

#include "base/kernel.hpp"

namespace weft::soak {
namespace {

using detail::relaxed;

/// Its counters are relaxed, so that they lend the code under test no ordering.
struct Hazard {
  std::atomic<unsigned> odds{0};
  std::atomic<std::uint64_t> strikes{0};
};

constexpr unsigned line_classes = 31;

std::atomic<std::uint64_t> thread_seeds{0};
std::atomic<unsigned> slow_lines{0};  // modulo line_classes
std::atomic<bool> failing{false};
Hazard delay;
Hazard mapping;
Hazard thread_creation;
Hazard allocation;

// Not inlined: its caller may be a fiber that moves.
[[gnu::noinline]] unsigned draw(unsigned limit) noexcept {
  thread_local Random random{Random{thread_seeds.fetch_add(1, relaxed)}.next()};
  return random.below(limit);
}

bool strikes(Hazard& hazard) noexcept {
  const unsigned odds = hazard.odds.load(relaxed);
  if (odds == 0 || draw(odds) != 0) return false;
  hazard.strikes.fetch_add(1, relaxed);
  return true;
}

void dawdle() noexcept {
  const detail::ErrnoKeeper keeper;
  const unsigned how = draw(16);
  if (how == 0) {
    usleep(1U << draw(10));
  } else if (how < 4) {
    std::this_thread::yield();
  } else {
    const detail::Nanos until = detail::monotonic_now() + (100 << draw(8));
    while (detail::monotonic_now() < until) {
    }
  }
}

}  // namespace

Mischief::Mischief(Random& random) {
  thread_seeds = random.next();
  slow_lines = random.below(line_classes);
  delay.odds = random.one_in(4) ? 0 : 4U << random.below(6);
  const unsigned failure = random.below(8);
  failing = failure < 4;
  mapping.odds = failure == 0 ? 2 : 0;
  thread_creation.odds = failure == 1 ? 2 : 0;
  allocation.odds = failure == 2 || failure == 3 ? 4U << random.below(7) : 0;
}

Mischief::~Mischief() {
  for (Hazard* hazard : {&delay, &mapping, &thread_creation, &allocation}) hazard->odds = 0;
}

Injected injected() {
  return {delay.strikes, mapping.strikes, thread_creation.strikes, allocation.strikes};
}

bool failures_are_expected() { return failing; }

}  // namespace weft::soak

namespace weft::probe {

void step(Site site) noexcept {
  using namespace soak;
  if (unsigned(site.line) % line_classes == slow_lines.load(relaxed) && strikes(delay)) dawdle();
}

std::uint64_t record(const Operation& operation) noexcept { return operation.before; }
void create(const void*) noexcept {}
void spin() noexcept {}

}  // namespace weft::probe

using weft::soak::strikes;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" decltype(mmap) __real_mmap;

extern "C" void* __wrap_mmap(void* at, size_t size, int protection, int flags, int fd, off_t from) {
  if (!strikes(weft::soak::mapping)) return __real_mmap(at, size, protection, flags, fd, from);
  errno = ENOMEM;
  return MAP_FAILED;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

int pthread_create(pthread_t* id, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) {
  static const auto real =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return strikes(weft::soak::thread_creation) ? EAGAIN : real(id, attributes, body, argument);
}

[[gnu::noinline]] void* operator new(std::size_t size, std::align_val_t alignment) {
  void* memory = nullptr;
  if (strikes(weft::soak::allocation) ||
      posix_memalign(&memory, std::size_t(alignment), size) != 0) {
    errno = ENOMEM;
    throw std::bad_alloc{};
  }
  return memory;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  return operator new (size, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__});
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  operator delete(memory);
}
