// Contexts that pass control round a ring through one function, as they do under a scheduler.
#include <array>
#include <boost/context/fiber.hpp>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <weft/context/raw_fiber.hpp>

#include "cases.hpp"

namespace comparison {
namespace {

using weft::RawFiber;
namespace context = boost::context;

constexpr std::size_t ring_size = 100;

// The first member of a ring counts the laps, and the others only pass control on.
struct Ring {
  std::size_t advance() { return position = position + 1 == ring_size ? 0 : position + 1; }

  void run_laps(long count, auto yield) {
    if (!std::exchange(started, true)) yield();
    switches = 0;
    const long laps = (count + long{ring_size} - 1) / long{ring_size};
    for (long lap = 0; lap < laps; ++lap) yield();
    check(switches == laps * long{ring_size});
  }

  std::size_t position = 0;
  long switches = 0;
  bool started = false;
};

struct WeftRing : Ring {
  explicit WeftRing(bool keep_float_modes) {
    const RawFiber::Options options{.stack_size = stack_bytes,
                                    .keep_float_modes = keep_float_modes};
    members[0] = RawFiber{[this](RawFiber::Self& self) {
                            for (;; self.suspend()) run_laps(wanted, [&] { yield(self); });
                          },
                          options};
    for (RawFiber& member : std::span{members}.subspan(1)) {
      member = RawFiber{[this](RawFiber::Self& self) {
                          while (true) yield(self);
                        },
                        options};
    }
  }

  [[gnu::noinline]] void yield(RawFiber::Self& self) {
    self.switch_to(members[advance()]);
    ++switches;
  }

  void run(long count) {
    wanted = count;
    members[0].resume();
  }

  long wanted = 0;
  std::array<RawFiber, ring_size> members;
};

struct BoostRing : Ring {
  BoostRing() {
    for (context::fiber& member : std::span{members}.subspan(1)) {
      member = context::fiber{[this](context::fiber&& previous) -> context::fiber {
        keep(std::move(previous));
        while (true) yield();
      }};
    }
  }

  void keep(context::fiber&& previous) {
    members[(position == 0 ? ring_size : position) - 1] = std::move(previous);
  }

  [[gnu::noinline]] void yield() {
    keep(std::move(members[advance()]).resume());
    ++switches;
  }

  void run(long count) {
    run_laps(count, [this] { yield(); });
  }

  std::array<context::fiber, ring_size> members;
};

template <class R>
void add_ring(Cases& cases, const Variant& variant, auto... arguments) {
  cases.push_back({&experiments::ring, &variant, 1, [=]() -> Subject {
                     return [ring = std::make_shared<R>(arguments...)](long count) {
                       ring->run(count);
                     };
                   }});
}

}  // namespace

void add_rings(Cases& cases) {
  add_ring<WeftRing>(cases, variants::weft, true);
  add_ring<WeftRing>(cases, variants::weft_bare, false);
  add_ring<BoostRing>(cases, variants::boost);
}

}  // namespace comparison
