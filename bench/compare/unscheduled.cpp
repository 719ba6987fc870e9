// Contexts that a loop resumes, with no scheduler.
#include <algorithm>
#include <deque>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "tickers.hpp"

namespace comparison {
namespace {

template <class Style>
Subject one_ticker(long depth) {
  return [depth, ticker = std::make_shared<Ticker<Style>>(depth)](long count) {
    Ticker<Style>& own = *ticker;
    const long before = own.total();
    for (long i = 0; i < count; ++i) own.resume();
    check(own.total() - before == count * depth);
  };
}

template <class Style>
class Crowd {
 public:
  explicit Crowd(long size) {
    for (long i = 0; i < size; ++i) order_.push_back(&tickers_.emplace_back(1));
    std::shuffle(order_.begin(), order_.end(), std::mt19937{1});
  }

  void resume(long count) {
    long ticks = 0;
    std::size_t position = position_;
    const std::span order{order_};
    for (long i = 0; i < count; ++i) {
      Ticker<Style>& ticker = *order[position];
      if (++position == order.size()) position = 0;
      ticks -= ticker.total();
      ticker.resume();
      ticks += ticker.total();
    }
    position_ = position;
    check(ticks == count);
  }

 private:
  std::deque<Ticker<Style>> tickers_;
  std::vector<Ticker<Style>*> order_;
  std::size_t position_ = 0;
};

template <class Style>
Subject many_tickers(long size) {
  return [crowd = std::make_shared<Crowd<Style>>(size)](long count) { crowd->resume(count); };
}

template <class Style>
Subject short_lives() {
  return [](long count) {
    for (long i = 0; i < count; ++i) Ticker<Style>{1};  // NOLINT(bugprone-unused-raii)
  };
}

template <class Style>
Subject kept_tickers(long depth) {
  return [depth, kept = std::make_shared<std::deque<Ticker<Style>>>()](long count) {
    for (long i = 0; i < count; ++i) kept->emplace_back(depth);
  };
}

template <class Style>
void add_style(Cases& cases, const Variant& variant, long largest = 1'000'000) {
  using namespace experiments;
  cases.push_back({&bare_switch, &variant, 1, [] { return one_ticker<Style>(1); }});
  cases.push_back({&create, &variant, 1, short_lives<Style>});
  for (const long size : depths) {
    cases.push_back({&depth, &variant, size, [size] { return one_ticker<Style>(size); }});
  }
  if (&variant == &variants::heap_coroutine) return;  // a live frame is the same as a pooled one
  for (const long size : populations) {
    if (size > largest) break;
    cases.push_back({&live, &variant, size, [size] { return many_tickers<Style>(size); }, 0,
                     bytes_for(variant, size)});
  }
  if (&variant == &variants::weft_bare) return;
  for (const long size : weighed_depths) {
    cases.push_back({&memory, &variant, size, [size] { return kept_tickers<Style>(size); },
                     count_to_weigh(variant, size)});
  }
}

long plain_descents(long count, long depth) {
  long total = 0;
  for (long i = 0; i < count; ++i) total += descend(depth, [] {});
  return total;
}

long machine_descents(long count, long depth) {
  long total = 0;
  for (long i = 0; i < count; ++i) total += Descent::call(depth, nullptr, nullptr);
  return total;
}

// It suspends now and then, since a compiler that makes no tail calls would overflow the stack.
template <class Frames>
Coroutine<Frames> descend_often(long count, long depth, long& total,
                                std::coroutine_handle<>& innermost) {
  for (long i = 1; i <= count; ++i) {
    total += co_await co_descend<Frames>(depth, nullptr);
    if (i % 256 == 0) co_await SuspendInto{innermost};
  }
  co_return 0;
}

template <class Frames>
long coroutine_descents(long count, long depth) {
  long total = 0;
  std::coroutine_handle<> innermost;
  Coroutine<Frames> loop = descend_often<Frames>(count, depth, total, innermost);
  for (innermost = loop.start(); !innermost.done();) innermost.resume();
  return total;
}

void add_descents(Cases& cases, const Variant& variant, long (*descents)(long, long)) {
  for (const long depth : depths) {
    const auto subject = [=](long count) { check(descents(count, depth) == count * depth); };
    cases.push_back({&experiments::calls, &variant, depth, [subject] { return Subject{subject}; }});
  }
}

}  // namespace

void add_unscheduled(Cases& cases) {
  add_style<StackfulStyle<WeftHost<true>>>(cases, variants::weft);
  add_style<StackfulStyle<WeftHost<false>>>(cases, variants::weft_bare, 65536);
  add_style<StackfulStyle<BoostHost>>(cases, variants::boost, 65536);
  add_style<StackfulStyle<UcontextHost>>(cases, variants::ucontext, 65536);
  add_style<StackfulStyle<ThreadHost>>(cases, variants::thread, 1024);
  add_style<CoroutineStyle<PooledFrames>>(cases, variants::coroutine);
  add_style<CoroutineStyle<HeapFrames>>(cases, variants::heap_coroutine);
  add_style<MachineStyle>(cases, variants::machine);

  add_descents(cases, variants::plain, plain_descents);
  add_descents(cases, variants::coroutine, coroutine_descents<PooledFrames>);
  add_descents(cases, variants::heap_coroutine, coroutine_descents<HeapFrames>);
  add_descents(cases, variants::machine, machine_descents);
}

}  // namespace comparison
