// A million co_awaits, nested or back to back, on a small stack. It is built without optimisation,
// where no compiler makes tail calls, and with it.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <weft/coro/foreign.hpp>
#include <weft/coro/sync.hpp>
#include <weft/dispatch/dispatchers.hpp>

namespace {

constexpr long million = 1'000'000;

std::uintptr_t lowest = UINTPTR_MAX;
std::uintptr_t highest = 0;

[[gnu::noinline]] long note_stack() {
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  lowest = std::min(lowest, here);
  highest = std::max(highest, here);
  return 1;
}

weft::Task<long> nested(long depth) {
  note_stack();
  if (depth == 0) co_return 0;
  const long below = co_await nested(depth - 1);
  co_return below + note_stack();
}

weft::Task<long> back_to_back() {
  long count = 0;
  for (long i = 0; i < million; ++i) count += co_await nested(1);
  co_return count;
}

weft::Task<long> ready_waits() {
  weft::Channel<long> channel{1};
  long count = 0;
  for (long i = 0; i < million; i += 2) {
    co_await weft::co::send(channel, note_stack());
    const auto one = co_await weft::co::receive(channel);
    count += 2 * *one;
  }
  co_return count;
}

template <class F>
bool stays_flat(const char* name, F start) {
  lowest = UINTPTR_MAX;
  highest = 0;
  const long count = weft::spawn(weft::StackSize{64 << 10}, start).await();
  std::printf("%s: %ld awaits within %zu bytes of stack\n", name, count, highest - lowest);
  return count == million && highest - lowest < 2048;
}

}  // namespace

int main() {
  const bool flat = stays_flat("nested", [] { return nested(million); }) &&
                    stays_flat("back to back", back_to_back) &&
                    stays_flat("ready waits", ready_waits) &&
                    stays_flat("in place", [] { return weft::await(nested(million)); });
  return flat ? 0 : 1;
}
