// What the ABI promises across a call, and what debuggers and profilers expect of a stack.
#include <gtest/gtest.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <optional>
#include <utility>
#include <vector>
#include <weft/weft.hpp>

#include "support/environment.hpp"

namespace weft::test {
namespace {

class Handler {
 public:
  Handler(int signal, void (*handle)(int))
      : signal_{signal}, before_{std::signal(signal, handle)} {}
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  ~Handler() { std::signal(signal_, before_); }

 private:
  int signal_;
  void (*before_)(int);
};

std::atomic<int> storm_signals;

// Interrupts the calling thread 10,000 times a second, on whatever stack it is.
class SignalStorm {
 public:
  SignalStorm() {
    std::signal(SIGURG, [](int) { ++storm_signals; });
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();
    const itimerspec period{{0, 100'000}, {0, 100'000}};
    EXPECT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer_), 0);
    EXPECT_EQ(timer_settime(timer_, 0, &period, nullptr), 0);
  }
  SignalStorm(const SignalStorm&) = delete;
  SignalStorm& operator=(const SignalStorm&) = delete;
  ~SignalStorm() { timer_delete(timer_); }

 private:
  timer_t timer_{};
};

template <class F, class... Values>
[[gnu::always_inline]] inline bool survive(F& suspend, long expected, Values... values) {
  suspend();
  return ((values == static_cast<Values>(expected++)) && ...);
}

// Holds more values across the call than there are callee-saved registers of either kind.
template <class F, std::size_t... index>
[[gnu::noinline]] bool registers_survive(F& suspend, long seed, std::index_sequence<index...>) {
  constexpr long count = sizeof...(index);
  const volatile long integers[] = {seed + long{index}...};
  const volatile double reals[] = {static_cast<double>(seed + count + long{index})...};
  return survive(suspend, seed, long{integers[index]}..., double{reals[index]}...);
}

// These tell the rounding modes apart by effect, on both of x86's floating-point units.
std::array<long double, 4> rounded_quotients() {
  const volatile double ten = 10;
  const volatile long double long_ten = 10;
  const std::array<volatile long double, 4> got{1 / ten, -1 / ten, 1 / long_ten, -1 / long_ten};
  return {got[0], got[1], got[2], got[3]};
}

constexpr std::array rounding_modes{FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

template <class F>
void check_registers(std::size_t id, bool own_modes, F suspend) {
  const int mode = own_modes ? rounding_modes[id % rounding_modes.size()] : FE_TONEAREST;
  std::fesetround(mode);
  const auto quotients = rounded_quotients();
  do {
    ASSERT_TRUE(registers_survive(suspend, long(id) * 1000, std::make_index_sequence<12>{}));
    ASSERT_EQ(std::fegetround(), mode);
    ASSERT_TRUE(rounded_quotients() == quotients);
  } while (storm_signals < 200);
}

TEST(Registers, SurviveRawSwitchesUnderSignals) {
  for (const bool keep : {true, false}) {
    storm_signals = 0;
    const SignalStorm storm;
    std::array<RawFiber, 4> fibers;
    for (std::size_t id = 0; id < fibers.size(); ++id) {
      const auto body = [&, id](RawFiber::Self& self) {
        check_registers(id + 1, keep, [&] {
          const bool pass_on = id == 0 && !fibers[1].done();
          pass_on ? self.switch_to(fibers[1]) : self.suspend();
        });
      };
      fibers[id] = RawFiber{body, {.keep_float_modes = keep}};
    }
    std::size_t turn = 0;
    check_registers(0, keep, [&] {
      RawFiber& next = fibers[turn++ % fibers.size()];
      if (!next.done()) next.resume();
    });
  }
}

TEST(Registers, SurviveTheSchedulerUnderSignals) {
  for (const Context& kind : {Context{Pinned{}}, Context{Migrating{}}}) {
    storm_signals = 0;
    run(kind, [] {
      scope([](Scope& fibers) {
        for (std::size_t id = 0; id < 16; ++id) {
          fibers.launch([id] {
            EXPECT_EQ(std::fegetround(), FE_TONEAREST) << "it has a finished fiber's modes";
            std::optional<SignalStorm> storm;
            if (id % 8 == 0) storm.emplace();
            check_registers(id, true, yield);
          });
        }
      });
    });
  }
}

#if !defined(WEFT_CONTEXT_BOOST)
TEST(Registers, OneFibersFlagsDoNotSpringAnothersTraps) {
  volatile long double zero = 0;
  volatile long double result = 0;
  RawFiber trapping{[&](RawFiber::Self& self) {
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_DIVBYZERO);
    self.suspend();
    result = zero + 1;
  }};
  trapping.resume();
  result = 1 / zero;
  trapping.resume();
  EXPECT_TRUE(result == 1);
}

TEST(Registers, AFiberThatOptsOutSharesTheRounding) {
  RawFiber{[](auto&) { std::fesetround(FE_UPWARD); }, {.keep_float_modes = false}}.resume();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}
#endif

struct Walk {
  _Unwind_Reason_Code ending = _URC_NO_REASON;
  std::uintptr_t last_code = 0;
  std::uintptr_t last_frame = 0;
  int frames = 0;
  std::uintptr_t last_function = 0;  // only the tables know it
};

Walk walk_by_tables() {
  Walk walk;
  const auto visit = [](_Unwind_Context* frame, void* argument) {
    auto& walk = *static_cast<Walk*>(argument);
    if (_Unwind_GetIP(frame) != 0) {
      walk.last_code = _Unwind_GetIP(frame);
      walk.last_frame = _Unwind_GetCFA(frame);
      walk.last_function = _Unwind_GetRegionStart(frame);
    }
    return ++walk.frames < 1000 ? _URC_NO_REASON : _URC_NORMAL_STOP;
  };
  walk.ending = _Unwind_Backtrace(visit, &walk);
  return walk;
}

[[gnu::noinline, gnu::no_sanitize_address]] Walk walk_by_frame_pointers() {
  Walk walk;
  for (auto* frame = static_cast<std::uintptr_t*>(__builtin_frame_address(0));
       frame != nullptr && walk.frames < 1000; frame = *reinterpret_cast<std::uintptr_t**>(frame)) {
    walk = {_URC_END_OF_STACK, frame[1], std::uintptr_t(frame), walk.frames + 1};
  }
  return walk;
}

Walk profiled_by_tables;
Walk profiled_by_frame_pointers;

[[gnu::noinline]] void litter_stack() {
  std::array<char, 8192> litter;
  std::memset(litter.data(), 0x5a, litter.size());
  asm volatile("" : : "r"(litter.data()) : "memory");
}

// Called near the top of a fiber's stack.
[[gnu::noinline]] void expect_walks_to_end_at_entry() {
  const Handler profiler{SIGPROF, [](int) {
                           profiled_by_tables = walk_by_tables();
                           profiled_by_frame_pointers = walk_by_frame_pointers();
                         }};
  std::raise(SIGPROF);
  const auto here = std::uintptr_t(__builtin_frame_address(0));
  for (const Walk& walk : {profiled_by_tables, profiled_by_frame_pointers}) {
    EXPECT_EQ(walk.ending, _URC_END_OF_STACK);
    EXPECT_LT(walk.frames, 30);
    EXPECT_LT(walk.last_frame - here, 4096U);
  }
  EXPECT_EQ(profiled_by_tables.last_code, profiled_by_frame_pointers.last_code);
}

TEST(StackWalks, EndAtARawFibersEntry) {
  if (under_tsan()) GTEST_SKIP() << "TSan's own frames have no frame pointers";
  RawFiber{[](auto&) { litter_stack(); }}.resume();
  RawFiber{[](auto&) { expect_walks_to_end_at_entry(); }}.resume();
}

TEST(StackWalks, EndAtAScheduledFibersEntry) {
  if (under_tsan()) GTEST_SKIP() << "TSan's own frames have no frame pointers";
  run([] {
    for (int round = 0; round < 10; ++round) {
      spawn(litter_stack).await();
      spawn(expect_walks_to_end_at_entry).await();
    }
  });
}

#if defined(__x86_64__) && !defined(WEFT_CONTEXT_BOOST)

// Its frame pointer keeps it walkable while the flags are on the stack.
[[gnu::noinline]] void toggle_single_stepping() {
  asm volatile("pushfq; xorq $0x100, (%%rsp); popfq"
               :
               : "r"(__builtin_frame_address(0))
               : "memory");
}

std::vector<Walk> stepped_walks;

TEST(StackWalks, SucceedAtEveryInstructionOfAFibersLife) {
  if (under_asan() || under_tsan()) GTEST_SKIP() << "that would step through the sanitizer";
  for (const bool keep : {true, false}) {
    std::uintptr_t fiber_root = 0;
    const auto find_root = [&](auto&) { fiber_root = walk_by_tables().last_function; };
    RawFiber{find_root, {.keep_float_modes = keep}}.resume();
    const auto live = [keep] {
      RawFiber second{[](auto& self) { self.suspend(); }, {.keep_float_modes = keep}};
      RawFiber first{[&](auto& self) { self.switch_to(second); }, {.keep_float_modes = keep}};
      first.resume();
      first.resume();
      second.resume();
    };
    live();  // binds the symbols
    stepped_walks.clear();
    stepped_walks.reserve(100'000);
    const Handler stepper{SIGTRAP, [](int) { stepped_walks.push_back(walk_by_tables()); }};
    toggle_single_stepping();
    live();
    toggle_single_stepping();

    const std::uintptr_t thread_root = walk_by_tables().last_function;
    EXPECT_GT(stepped_walks.size(), 300U);
    for (const Walk& walk : stepped_walks) {
      ASSERT_EQ(walk.ending, _URC_END_OF_STACK);
      ASSERT_TRUE(walk.last_function == thread_root || walk.last_function == fiber_root)
          << "at step " << &walk - stepped_walks.data();
    }
  }
}

#endif

}  // namespace
}  // namespace weft::test
