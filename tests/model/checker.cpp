// Relacy schedules the threads and keeps each atomic's history. The atomics themselves keep their
// layout, so the histories are in a table beside them.
#include "model/checker.hpp"

#include <cxxabi.h>
#include <fmt/format.h>
#include <link.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <sstream>
#include <unordered_map>

#include "context/switch.hpp"

// The parts of relacy.hpp, without its macros for new, errno and the memory orders.
// clang-format off
#include <relacy/context.hpp>
#include <relacy/context_base_impl.hpp>
#include <relacy/atomic.hpp>
#include <relacy/var.hpp>
#include <relacy/stdlib/mutex.hpp>
#include <relacy/stdlib/condition_variable.hpp>
#include <relacy/stdlib/semaphore.hpp>
#include <relacy/stdlib/event.hpp>
// clang-format on

namespace weft::model {
namespace {

using probe::Access;
using probe::Operation;

constexpr rl::thread_id_t most_threads = 5;
constexpr unsigned line_classes = 31;
using ThreadInfo = rl::thread_info<most_threads>;

ThreadInfo& running() { return static_cast<ThreadInfo&>(*rl::ctx().threadx_); }

/// The last few values of one atomic.
struct History : rl::atomic_data_impl<most_threads> {
  explicit History(std::uint64_t first) : latest{first} {
    const unsigned index = static_cast<rl::thread_info_base&>(running()).atomic_init(this);
    std::ranges::fill(history_[index].first_seen_order_, rl::timestamp_t(-1));
    values[index] = first;
  }

  std::array<std::uint64_t, rl::atomic_history_size> values{};
  std::uint64_t latest;
};

struct Execution {
  std::unordered_map<const void*, History> histories;
  std::array<const void*, most_threads> sleeping_on{};
  std::array<char, most_threads> fence_lines{};  // see heavy_fence()
  unsigned steps_between_preemptions = 0;
  unsigned slow_lines = 0;  // modulo line_classes
  std::vector<std::pair<rl::thread_id_t, Operation>> trace;
};

Execution* execution = nullptr;
void (*code_under_test)() = nullptr;
const Weakening* weakening = nullptr;

/// Relacy's threads share one real one, so each takes its thread-local state along.
class ThreadState {
 public:
  static ThreadState current() {
    ThreadState state{errno, exceptions()};
    std::ranges::copy(segment().live, state.locals_.begin());
    return state;
  }

  static ThreadState fresh() {
    ThreadState state{0, {}};
    std::ranges::copy(segment().image, state.locals_.begin());
    return state;
  }

  void install() const {
    errno = error_number_;
    exceptions() = exceptions_;
    std::copy_n(locals_.begin(), segment().live.size(), segment().live.begin());
  }

 private:
  struct Segment {
    std::span<char> image;
    std::span<char> live;
  };

  ThreadState(int error_number, detail::ExceptionState in_flight)
      : error_number_{error_number}, exceptions_{in_flight} {}

  static detail::ExceptionState& exceptions() {
    return *reinterpret_cast<detail::ExceptionState*>(abi::__cxa_get_globals());
  }

  static const Segment& segment() {
    static constinit Segment found;
    const auto of_program = [](dl_phdr_info* program, std::size_t, void*) {
      for (const auto& part : std::span{program->dlpi_phdr, program->dlpi_phnum}) {
        if (part.p_type != PT_TLS || part.p_memsz > sizeof(locals_)) continue;
        found = {{reinterpret_cast<char*>(program->dlpi_addr + part.p_vaddr), part.p_filesz},
                 {static_cast<char*>(program->dlpi_tls_data), part.p_memsz}};
        return 1;
      }
      throw std::length_error{"the program has more thread-local storage than ThreadState holds"};
    };
    if (found.live.empty()) dl_iterate_phdr(of_program, nullptr);
    return found;
  }

  int error_number_;
  detail::ExceptionState exceptions_;
  std::array<char, 256> locals_{};
};

void let_others_run(auto switch_away) {
  const ThreadState state = ThreadState::current();
  switch_away();
  state.install();
}

bool is_weakened(const Operation& operation) {
  const Access access =
      operation.access == Access::failed_update ? Access::update : operation.access;
  return weakening != nullptr && weakening->access == access &&
         weakening->function == operation.site.function &&
         std::string_view{operation.site.file}.ends_with(weakening->file);
}

History& history_of(const void* address, std::uint64_t latest) {
  History* history = &execution->histories.try_emplace(address, latest).first->second;
  if (history->latest != latest) {  // a new object of zero bytes
    std::destroy_at(history);
    std::construct_at(history, latest);
  }
  return *history;
}

// Relacy follows C++11, in which a thread's own stores continue its release sequence. C++20 dropped
// that, so hide the previous store from it.
unsigned store_relaxed(History& history) {
  bool& previous_exists = history.history_[history.current_index_ % rl::atomic_history_size].busy_;
  previous_exists = false;
  const unsigned index =
      static_cast<rl::thread_info_base&>(running()).atomic_store_relaxed(&history);
  previous_exists = true;
  return index;
}

/// Returns the place in the history that was read or written.
unsigned apply(Access access, std::memory_order order, History& history) {
  rl::thread_info_base& thread = running();
  const bool relaxed = order == std::memory_order_relaxed;
  const bool seq_cst = order == std::memory_order_seq_cst;
  bool unseen = false;
  switch (access) {
    case Access::load:
      if (relaxed) return thread.atomic_load_relaxed(&history);
      return seq_cst ? thread.atomic_load_seq_cst(&history) : thread.atomic_load_acquire(&history);
    case Access::store:
      if (relaxed) return store_relaxed(history);
      return seq_cst ? thread.atomic_store_seq_cst(&history)
                     : thread.atomic_store_release(&history);
    case Access::failed_update:
      if (relaxed) return thread.atomic_load_relaxed_rmw(&history);
      return thread.atomic_load_acquire_rmw(&history);
    default:
      if (relaxed) return thread.atomic_rmw_relaxed(&history, unseen);
      if (seq_cst) return thread.atomic_rmw_seq_cst(&history, unseen);
      if (order == std::memory_order_acquire) return thread.atomic_rmw_acquire(&history, unseen);
      if (order == std::memory_order_release) return thread.atomic_rmw_release(&history, unseen);
      return thread.atomic_rmw_acq_rel(&history, unseen);
  }
}

void touch(const char& fence_line, std::memory_order order) {
  apply(Access::update, order, history_of(&fence_line, 0));
}

void fail(rl::test_result_e result, Site site) {
  execution->trace.push_back({running().index_, {Access::load, detail::relaxed, site}});
  rl::ctx().fail_test("", result, {});
}

void run_thread(auto body) {
  ThreadState::fresh().install();
  body();
  run_exit_hooks();
}

struct Suite : rl::test_suite<Suite, 1> {
  static constexpr rl::thread_id_t dynamic_thread_count = most_threads - 1;

  // Relacy takes what the library keeps for the next execution for a leak.
  struct Allocations : rl::context {
    static void ignore() { rl::ctx().*& Allocations::disable_alloc_ = 1; }
  };

  static void before() {
    Allocations::ignore();
    const bool first = execution == nullptr;
    delete std::exchange(execution, new Execution);
    execution->steps_between_preemptions = 2U << 2 * choose(4);
    execution->slow_lines = choose(line_classes);
    if (first) prepare_host();
  }

  static void thread(unsigned) { run_thread(code_under_test); }
};

}  // namespace

int preemption_bans = 0;

Verdict explore(void (*run)(), unsigned executions, const Weakening* weakened) {
  code_under_test = run;
  weakening = weakened;
  std::ostream nowhere{nullptr};
  rl::test_params parameters;
  parameters.iteration_count = executions;
  parameters.execution_depth_limit = 200'000;
  parameters.output_stream = parameters.progress_stream = &nowhere;
  parameters.output_history = true;  // or it would replay the fault, on the state that it left
  const bool passed = rl::simulate<Suite>(parameters);
  return {passed ? "" : rl::test_result_str(parameters.test_result), parameters.stop_iteration};
}

void print_trace() {
  constexpr std::array names{"load", "store", "update", "failed update", "fence", "light fence"};
  const std::span trace{execution->trace};
  for (const auto& [thread, operation] : trace.last(std::min<std::size_t>(trace.size(), 400))) {
    fmt::print("  [{}] {}:{} {}: {} {} {:#x} {:#x}\n", thread, basename(operation.site.file),
               operation.site.line, operation.site.function,
               names.at(std::size_t(operation.access)), operation.address, operation.before,
               operation.after);
  }
}

unsigned choose(unsigned limit) { return rl::rand(limit); }

void expect(bool condition, Site site) {
  if (!condition) fail(rl::test_result_user_assert_failed, site);
}

struct Data::Accesses : rl::var_data_impl<most_threads> {};

Data::Data() : accesses_{new Accesses} {}
Data::~Data() { delete accesses_; }

int Data::read(Site site) const {
  if (!accesses_->load(running())) fail(rl::test_result_data_race, site);
  return value_;
}

void Data::write(int value, Site site) {
  if (!accesses_->store(running())) fail(rl::test_result_data_race, site);
  value_ = value;
}

bool sleep_on(const void* address, bool timed) {
  const void*& sleeping_on = execution->sleeping_on[std::size_t(running().index_)];
  sleeping_on = address;
  let_others_run([&] { rl::ctx().park_current_thread(timed, false, false, {}); });
  return std::exchange(sleeping_on, nullptr) == nullptr;
}

void wake(const void* address) {
  for (rl::thread_id_t thread = 0; thread < most_threads; ++thread) {
    const void*& sleeping_on = execution->sleeping_on[std::size_t(thread)];
    if (sleeping_on != address) continue;
    sleeping_on = nullptr;
    rl::ctx().unpark_thread(thread, false, {});
  }
}

// Each thread has a line that its light fences update, and a heavy fence updates them all. So of a
// light and a heavy fence one happens before the other, while two light ones order nothing.
void heavy_fence(Site site) {
  if (is_weakened({Access::full_fence, detail::seq_cst, site})) return;
  for (const char& line : execution->fence_lines) touch(line, detail::release);
  for (const char& line : execution->fence_lines) touch(line, detail::acquire);
}

void start_thread(void* (*body)(void*), void* argument) {
  using Start = std::pair<void* (*)(void*), void*>;
  rl::ctx().create_thread(
      [](void* pointer) -> void* {
        const std::unique_ptr<Start> start{static_cast<Start*>(pointer)};
        run_thread([&] { start->first(start->second); });
        return nullptr;
      },
      new Start{body, argument});
}

}  // namespace weft::model

namespace weft::probe {

using namespace model;

// Switching at every step would almost never let one thread get far ahead of another. So threads
// run in bursts, and in each execution they tend to stall at a few lines of the source.
void step(Site site) noexcept {
  if (!rl::is_ctx() || preemption_bans != 0) return;
  const bool stalls = unsigned(site.line) % line_classes == execution->slow_lines && choose(2) == 0;
  if (!stalls && choose(execution->steps_between_preemptions) != 0) return;
  let_others_run([&] {
    for (unsigned turns = stalls ? 4U << choose(5) : 1; turns > 0; --turns) rl::ctx().sched();
  });
}

void spin() noexcept {
  let_others_run([] { rl::ctx().yield(1, {}); });
}

void create(const void* address) noexcept {
  if (rl::is_ctx()) execution->histories.erase(address);
}

std::uint64_t record(const Operation& operation) noexcept {
  if (!rl::is_ctx()) return operation.before;
  Operation& traced = execution->trace.emplace_back(running().index_, operation).second;
  const bool weakened = is_weakened(operation);
  if (operation.access == Access::full_fence) {
    if (!weakened) running().atomic_thread_fence_seq_cst(rl::ctx().seq_cst_fence_order_);
  } else if (operation.access == Access::light_fence) {
    if (!weakened) touch(execution->fence_lines[std::size_t(running().index_)], detail::acq_rel);
  } else {
    History& history = history_of(operation.address, operation.before);
    const unsigned index =
        apply(operation.access, weakened ? detail::relaxed : operation.order, history);
    if (operation.access == Access::store || operation.access == Access::update) {
      history.latest = history.values[index] = operation.after;
    } else {
      traced.before = history.values[index];
    }
  }
  return traced.before;
}

}  // namespace weft::probe
