// WEFT_TRACE. Each thread fills a batch of bounded size, and a chore takes those to the file.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "base/check.hpp"
#include "base/chore.hpp"
#include "base/os_thread.hpp"
#include "base/setting.hpp"
#include "fiber/observation.hpp"
#include "inspect/tools.hpp"
#include "inspect/trace_file.hpp"
#include "job/node.hpp"

namespace weft::detail {

struct ThreadTrace {
  std::mutex mutex;  // guards the batch and what was dropped from it
  TraceBatch batch;
  pid_t thread = 0;
  std::uint32_t dropped = 0;
  Nanos dropped_at = 0;

  // Only its thread touches these.
  unsigned open_slices = 0;
  std::uint32_t last_arrow = 0;

  ThreadTrace* next = nullptr;
};

namespace {

using EventKind = TraceEvent::Kind;

constexpr std::size_t most_bytes_per_batch = std::size_t{4} << 20;
constexpr std::size_t bytes_worth_writing = most_bytes_per_batch / 8;
constexpr Nanos longest_unwritten = 100 * millisecond;
constexpr std::uint32_t arrows_per_claim = 4096;
constexpr std::size_t default_limit_mb = 256;

class Tracer final : public Chore {
 public:
  Tracer(const std::string& path, std::size_t limit) : file_{path, limit} {}

  ThreadTrace& trace_of(Thread& thread) {
    if (thread.trace != nullptr) return *thread.trace;
    thread.trace = new ThreadTrace;
    thread.trace->next = traces_.load(relaxed);
    while (!traces_.compare_exchange_weak(thread.trace->next, thread.trace, release, relaxed)) {
    }
    return *thread.trace;
  }

  /// Never 0.
  std::uint32_t new_arrow(ThreadTrace& trace) noexcept {
    if (++trace.last_arrow % arrows_per_claim <= 1) {
      trace.last_arrow = unclaimed_arrows_.fetch_add(arrows_per_claim, relaxed) + 1;
    }
    return trace.last_arrow;
  }

  /// Returns false if the event was dropped. The end of a slice is not, so that slices nest.
  bool record(Thread& thread, TraceEvent event, std::string_view name = {}) {
    ThreadTrace& trace = trace_of(thread);
    std::unique_lock lock{trace.mutex};
    const std::size_t before = trace.batch.bytes();
    if (before >= most_bytes_per_batch && event.kind != EventKind::end) {
      if (trace.dropped++ == 0) trace.dropped_at = event.time;
      return false;
    }
    if (trace.thread != thread.id) {
      std::array<char, 17> title{};
      prctl(PR_GET_NAME, title.data());
      append(trace, {event.time, EventKind::thread, std::uint32_t(thread.id)}, title.data());
      trace.thread = thread.id;
    }
    append(trace, event, name);
    const bool urgent = before < bytes_worth_writing && trace.batch.bytes() >= bytes_worth_writing;
    lock.unlock();
    if (before == 0 || urgent) try_schedule(urgent ? 0 : event.time + longest_unwritten);
    return true;
  }

  void conclude() noexcept {
    if (!file_.is_ours()) return;
    write_all();
    const std::lock_guard lock{file_mutex_};
    file_.seal();
    if (file_.dropped() == 0) return;
    warn(std::to_string(file_.dropped()) +
         " events were dropped from the trace, because they came faster than they could be "
         "written; it marks where");
  }

 private:
  static void append(ThreadTrace& trace, TraceEvent event, std::string_view name) {
    event.name_size = name.size();
    trace.batch.names.reserve(trace.batch.names.size() + name.size());  // so both or neither
    trace.batch.events.push_back(event);
    trace.batch.names += name;
  }

  Nanos run(Nanos) noexcept override {
    write_all();
    return never;
  }

  bool finish() noexcept override {
    write_all();
    return true;
  }

  void write_all() noexcept try {
    const std::lock_guard file_lock{file_mutex_};
    for (ThreadTrace* trace = traces_.load(acquire); trace != nullptr; trace = trace->next) {
      spare_.events.clear();
      spare_.names.clear();
      {
        const std::lock_guard lock{trace->mutex};
        spare_.thread = trace->thread;
        std::swap(spare_, trace->batch);
        if (const std::uint32_t count = std::exchange(trace->dropped, 0); count != 0) {
          spare_.events.push_back({trace->dropped_at, EventKind::dropped, count});
        }
      }
      if (!file_.write(spare_)) tracing.store(false, relaxed);
    }
  } catch (const std::bad_alloc&) {
    warn("there is no memory for the trace, so events were dropped");
  }

  // Threads only ever add to it. Their release pairs with the acquire in write_all().
  Atomic<ThreadTrace*> traces_{nullptr};
  // Any thread advances it. It orders nothing.
  Atomic<std::uint32_t> unclaimed_arrows_{0};
  std::mutex file_mutex_;  // guards the two below
  TraceFile file_;
  TraceBatch spare_;
};

// Set before any job exists.
Tracer* tracer = nullptr;

template <class Record>
bool record_safely(Record record) noexcept {
  if (threads_lost_to_fork()) return false;
  const ErrnoKeeper keeper;
  try {
    return record();
  } catch (const std::bad_alloc&) {
    if (tracing.exchange(false, relaxed)) {
      warn("there is no memory for the trace, so all later events were dropped");
    }
    return false;
  }
}

}  // namespace

void trace_wake(Thread& thread, Work& work) noexcept {
  record_safely([&] {
    ThreadTrace& trace = tracer->trace_of(thread);
    const std::uint32_t arrow = tracer->new_arrow(trace);
    const EventKind kind = trace.open_slices != 0 ? EventKind::wake : EventKind::wake_outside;
    work.arrow = tracer->record(thread, {monotonic_now(), kind, arrow}) ? arrow : 0;
    return true;
  });
}

bool TracedStretch::begin(Thread& thread, Work& work) noexcept {
  TraceEvent event{monotonic_now(), EventKind::begin, std::exchange(work.arrow, 0), 0, &work};
  std::string_view name;
  if (work.is_fiber()) {
    const auto& fiber = static_cast<const Fiber&>(work);
    event.job = fiber.body;
    if (event.number != 0) event.waited_for = fiber.waiter.waits_for.load(relaxed);
    if (const Node* node = innermost_node(fiber)) name = node->context->name();
  } else {
    name = work.kind->name(work);
  }
  if (!record_safely([&] { return tracer->record(thread, event, name); })) return false;
  ++thread.trace->open_slices;
  return true;
}

void TracedStretch::end(Thread& thread) noexcept {
  --thread.trace->open_slices;
  record_safely([&] { return tracer->record(thread, {monotonic_now(), EventKind::end}); });
}

void configure_trace() {
  const char* const setting = secure_getenv("WEFT_TRACE");  // a set-uid program must not obey it
  if (setting == nullptr || *setting == '\0') return;
  std::string path = setting;
  if (const std::size_t at = path.find("%p"); at != std::string::npos) {
    path.replace(at, 2, std::to_string(getpid()));
  }
  const auto limit = number_from_environment("WEFT_TRACE_LIMIT_MB", 1, 1 << 20, "allow 256 MiB");
  tracer = new Tracer{path, limit.value_or(default_limit_mb) << 20};
  std::atexit([] { tracer->conclude(); });
  tracing.store(true, relaxed);
  observing_spawns.store(true, relaxed);
}

}  // namespace weft::detail
