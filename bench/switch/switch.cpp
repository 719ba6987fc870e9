// The cost of one switch beside Boost.Context's. The "weft" rows use RawFiber through the shared
// library, which also checks its state and swaps errno and the exceptions. The "registers" rows
// call the assembly alone, linked into this program, and so do the same work as Boost. Each
// iteration is a round trip or a lap; the "switch" column is the time of one switch.
#include <benchmark/benchmark.h>

#include <array>
#include <boost/context/fiber.hpp>
#include <cstddef>
#include <span>
#include <utility>
#include <weft/context/generator.hpp>
#include <weft/context/raw_fiber.hpp>

#include "context/machine.hpp"

namespace {

namespace context = boost::context;
using benchmark::State;
using weft::RawFiber;
using namespace weft::detail;

constexpr std::size_t ring_size = 100;

void report(State& state, std::size_t per_iteration, std::size_t counted) {
  if (counted != static_cast<std::size_t>(state.iterations()) * per_iteration) {
    state.SkipWithError("the fibers did not run as often as they were resumed");
  }
  state.counters["switch"] = {static_cast<double>(counted),
                              benchmark::Counter::kIsRate | benchmark::Counter::kInvert};
}

// Two places take turns.

void ping_pong_weft(State& state, bool keep_float_modes) {
  std::size_t turns = 0;
  RawFiber fiber{[&](RawFiber::Self& self) {
                   while (true) {
                     ++turns;
                     self.suspend();
                   }
                 },
                 {.keep_float_modes = keep_float_modes}};
  for ([[maybe_unused]] auto _ : state) fiber.resume();
  report(state, 2, 2 * turns);
}

template <MachineStart* start, MachineSwitch* in, MachineSwitch* out>
void ping_pong_registers(State& state) {
  alignas(64) static std::array<std::byte, 16384> stack;
  static void* outer = nullptr;
  static void* inner = nullptr;
  std::size_t turns = 0;
  const Entry entry = [](void* counter) noexcept -> Exit {
    while (true) {
      out(&inner, outer, nullptr);
      ++*static_cast<std::size_t*>(counter);
    }
  };
  start(&outer, stack.data() + stack.size(), entry, &turns);
  for ([[maybe_unused]] auto _ : state) in(&outer, inner, nullptr);
  report(state, 2, 2 * turns);
}

void ping_pong_boost(State& state) {
  std::size_t turns = 0;
  context::fiber fiber{[&](context::fiber&& caller) {
    while (true) {
      ++turns;
      caller = std::move(caller).resume();
    }
    return std::move(caller);
  }};
  for ([[maybe_unused]] auto _ : state) fiber = std::move(fiber).resume();
  report(state, 2, 2 * turns);
}

// Many fibers pass control round a ring through one yield function, as under a scheduler. The first
// of them counts the laps.

std::size_t ring_position = 0;
std::size_t ring_switches = 0;
std::array<RawFiber, ring_size> weft_ring;
std::array<context::fiber, ring_size> boost_ring;

std::size_t advance_ring() {
  return ring_position = ring_position + 1 == ring_size ? 0 : ring_position + 1;
}

[[gnu::noinline]] void yield_weft(RawFiber::Self& self) {
  self.switch_to(weft_ring[advance_ring()]);
  ++ring_switches;
}

void store_previous(context::fiber&& previous) {
  boost_ring[(ring_position == 0 ? ring_size : ring_position) - 1] = std::move(previous);
}

[[gnu::noinline]] void yield_boost() {
  store_previous(std::move(boost_ring[advance_ring()]).resume());
  ++ring_switches;
}

template <class Yield>
void run_laps(State& state, Yield yield) {
  yield();  // starts the others
  ring_switches = 0;
  for ([[maybe_unused]] auto _ : state) yield();
  report(state, ring_size, ring_switches);
}

void ring_weft(State& state, bool keep_float_modes) {
  const RawFiber::Options options{.keep_float_modes = keep_float_modes};
  weft_ring[0] = RawFiber{[&](auto& self) { run_laps(state, [&] { yield_weft(self); }); }, options};
  for (RawFiber& fiber : std::span{weft_ring}.subspan(1)) {
    fiber = RawFiber{[](auto& self) {
                       while (true) yield_weft(self);
                     },
                     options};
  }
  weft_ring[0].resume();
  for (RawFiber& fiber : weft_ring) fiber = {};
  ring_position = 0;
}

void ring_boost(State& state) {
  for (context::fiber& fiber : std::span{boost_ring}.subspan(1)) {
    fiber = context::fiber{[](context::fiber&& previous) -> context::fiber {
      store_previous(std::move(previous));
      while (true) yield_boost();
    }};
  }
  run_laps(state, yield_boost);
  for (context::fiber& fiber : boost_ring) fiber = {};
  ring_position = 0;
}

void generator_weft(State& state, bool keep_float_modes) {
  weft::Generator<std::size_t> numbers{[](auto& yield) {
                                         for (std::size_t n = 0;; ++n) yield(n);
                                       },
                                       {.keep_float_modes = keep_float_modes}};
  auto number = numbers.begin();
  for ([[maybe_unused]] auto _ : state) ++number;
  report(state, 2, 2 * *number);
}

// Making a fiber, running it to its end and destroying it.

void lifetime_weft(State& state) {
  std::size_t runs = 0;
  for ([[maybe_unused]] auto _ : state) RawFiber{[&](RawFiber::Self&) { ++runs; }}.resume();
  benchmark::DoNotOptimize(runs);
}

void lifetime_boost(State& state) {
  std::size_t runs = 0;
  for ([[maybe_unused]] auto _ : state) {
    context::fiber{[&](context::fiber&& caller) {
      ++runs;
      return std::move(caller);
    }}.resume();
  }
  benchmark::DoNotOptimize(runs);
}

BENCHMARK(ping_pong_boost);
BENCHMARK(ping_pong_registers<weft_start, weft_jump_in, weft_jump_out>)
    ->Name("ping_pong_registers/keeping_float_modes");
BENCHMARK(ping_pong_registers<weft_start_bare, weft_jump_in_bare, weft_jump_out_bare>)
    ->Name("ping_pong_registers/sharing_float_modes");
BENCHMARK_CAPTURE(ping_pong_weft, keeping_float_modes, true);
BENCHMARK_CAPTURE(ping_pong_weft, sharing_float_modes, false);
BENCHMARK(ring_boost);
BENCHMARK_CAPTURE(ring_weft, keeping_float_modes, true);
BENCHMARK_CAPTURE(ring_weft, sharing_float_modes, false);
BENCHMARK_CAPTURE(generator_weft, keeping_float_modes, true);
BENCHMARK_CAPTURE(generator_weft, sharing_float_modes, false);
BENCHMARK(lifetime_boost);
BENCHMARK(lifetime_weft);

}  // namespace

BENCHMARK_MAIN();
