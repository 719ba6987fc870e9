// Contexts and fiber-local values.
#include <cerrno>
#include <weft/weft.hpp>

#include "support/fibers.hpp"

namespace weft::test {
namespace {

const ContextKey<int> trace_id;
const ContextKey<int> tenant_id;

TEST(Contexts, HoldOneElementOfEachKindAndTheRightSideWins) {
  const Context left = Name{"left"} + dispatchers::io() + StackSize{1 << 20} + Migrating{};
  const Context sum = left + Name{"right"} + Pinned{};
  EXPECT_EQ(sum.name(), "right");
  EXPECT_EQ(sum.dispatcher(), &dispatchers::io());
  EXPECT_GE(sum.stack_size(), 1U << 20);
  EXPECT_TRUE(left.is_migrating() && !sum.is_migrating());
  with_context(trace_id(1) + tenant_id(2) + trace_id(3),
               [] { EXPECT_EQ(*trace_id.get() * 10 + *tenant_id.get(), 32); });
  EXPECT_EQ(trace_id.get(), nullptr);
}

SIM_TEST(Contexts, AreInheritedByChildrenUnderTheirOwnElements) {
  Log log;
  const auto describe = [&] {
    log(std::string{current_context().name()} + std::to_string(*trace_id.get()));
  };
  with_context(Name{"outer"} + trace_id(1), [&] {
    scope([&](Scope& s) {
      s.launch(describe).join();
      s.launch(trace_id(2), [&] { spawn(Name{"inner"}, describe).await(); }).join();
      with_context(trace_id(3), [&] { s.launch(describe).join(); });
    });
    describe();
  });
  EXPECT_EQ(log.text(), "outer1 inner2 outer1 outer1");
}

SIM_TEST(Contexts, NeverCarryAJob) {
  static_assert(!std::is_constructible_v<Context, Job>);
  Context borrowed;
  when_cancelled([&] { borrowed = current_context(); });
  EXPECT_FALSE(spawn(borrowed, is_cancelled).await());
}

TEST(Contexts, RejectAStackSizeOutOfRange) {
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{100}, SIZE_MAX}) {
    EXPECT_THAT(outcome_of([&] { run(StackSize{bytes}, [] {}); }), HasSubstr("StackSize"));
  }
}

TEST(WithContext, RunsInPlaceUnlessItNeedsAnotherDispatcherOrALargerStack) {
  run([] {
    const auto runs_in_place = [](const Context& context) {
      return with_context(context, current_job) == current_job();
    };
    EXPECT_TRUE(runs_in_place(Name{"x"} + dispatchers::cpu() + StackSize{64 << 10} + Migrating{}));
    EXPECT_FALSE(runs_in_place(dispatchers::io()));
    EXPECT_FALSE(runs_in_place(StackSize{4 << 20}));
    with_context(StackSize{4 << 20}, [] {
      std::array<volatile char, 3 << 20> large;
      large.front() = 1;
      EXPECT_EQ(char{large.front()}, 1);
    });
  });
}

TEST(WithContext, BringsTheCallerBackToItsThreadWithTheBlocksErrno) {
  run([] {
    const auto home = this_thread_id();
    errno = 0;
    const auto away = with_context(dispatchers::io(), [] {
      errno = ENOENT;
      return this_thread_id();
    });
    const int error = errno;
    EXPECT_EQ(error, ENOENT);
    EXPECT_TRUE(away != home && this_thread_id() == home);
    EXPECT_EQ(outcome_of([] { with_context(dispatchers::io(), [] { fail_with("bad"); }); }), "bad");
  });
}

struct Farewell {
  std::function<void()> action;
  ~Farewell() {
    if (action) action();
  }
};

TEST(FiberLocals, AreBuiltOnFirstUseInEachFiberAndNotInherited) {
  FiberLocal<int> counter;
  run([&] {
    *counter = 100;
    parallel_for(16, 16, [&](std::size_t) {
      const auto count = [&] {
        for (int i = 0; i < 50; ++i, yield()) ++*counter;
        return *counter;
      };
      EXPECT_EQ(spawn(Migrating{}, count).await(), 50);
    });
    EXPECT_EQ(*counter, 100);
  });
}

SIM_TEST(FiberLocals, AreDestroyedOnTheirFiberBeforeItIsComplete) {
  FiberLocal<Farewell> first;
  FiberLocal<Farewell> second;
  Log log;
  auto job = spawn([&] {
    first->action = [&, own = current_job()] {
      sleep_for(1s);
      log(current_job() == own ? "first" : "elsewhere");
      second->action = [&] { log("second"); };
    };
    await_cancellation();
  });
  yield();
  job.cancel();
  job.job().join();
  EXPECT_EQ(log.text(), "first second");
}

TEST(FiberLocals, ActAsThreadLocalsOnPlainThreads) {
  FiberLocal<Farewell> local;
  Log log;
  const auto use = [&] {
    log(local->action ? "stale" : "fresh");
    local->action = [&] { log("destroyed"); };
  };
  std::thread{use}.join();
  std::thread{[&] {
    thread_local const Farewell uses_it_last{use};
    use();
  }}.join();
  std::thread{use}.join();
  EXPECT_EQ(log.text(), "fresh destroyed fresh destroyed fresh destroyed fresh destroyed");
}

SIM_TEST(FiberLocals, NeverShowTheValueOfAnEarlierVariable) {
  for (int i = 0; i < 3; ++i) {
    FiberLocal<int> local;
    EXPECT_EQ(std::exchange(*local, 9), 0);
  }
}

}  // namespace
}  // namespace weft::test
