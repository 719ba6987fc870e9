// What weft keeps for each thread that uses it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <vector>

#include "base/biased_lock.hpp"
#include "base/block_cache.hpp"
#include "base/list.hpp"
#include "base/parker.hpp"
#include "context/switch.hpp"
#include "fiber/strand.hpp"
#include "fiber/work.hpp"
#include "stack/overflow.hpp"
#include "stack/stack_cache.hpp"

namespace weft::detail {

class Reactor;
struct Handover;
struct ThreadJobs;
struct ThreadTimers;
struct ThreadTrace;
struct VirtualTime;

/// Something that a plain thread serves while it waits.
class Pump {
 public:
  virtual ~Pump() = default;
  /// Does what is due, and returns when more will be. New work must unpark the thread.
  virtual Nanos pump(Thread&) noexcept = 0;
};

/// Never freed, but handed to a later thread, so that wakers and locks may keep pointing at it.
/// Only its own thread touches it, except where a member says otherwise.
class alignas(cache_line) Thread {
 public:
  Strand* strand = &own_strand;
  Processor* processor = nullptr;  // on a pool's worker
  ThreadSlots slots{};
  bool exploring = false;  // under sim::explore
  Bias bias;
  StackCache stacks;
  BlockCache blocks;
  OverflowWatch overflow;

  ExecutionContext own_context{};
  ThreadStrand own_strand{*this, own_context};

  Pump* own_timers = nullptr;
  std::vector<std::weak_ptr<Pump>> loops;
  Handover* handover = nullptr;
  Ticket* refused_tickets = nullptr;
  bool refusing = false;
  Queue<Work>* unconfined = nullptr;  // while the outermost unconfined fiber runs

  std::uint64_t random = 0;  // the generator that fair selects draw on

  // Under sim::run.
  VirtualTime* virtual_time = nullptr;
  Dispatcher* simulator = nullptr;

  // Made on first use by the layers above, and never freed.
  ThreadTimers* timers = nullptr;
  ThreadJobs* jobs = nullptr;
  ThreadTrace* trace = nullptr;

  // Set as the thread attaches. Reports on other threads peek at the first two.
  pid_t id = 0;
  clockid_t cpu_clock = 0;
  std::span<std::byte> own_stack;  // empty until somebody asks

  void (*destroy_locals)(Strand&) noexcept = nullptr;  // once it has used a FiberLocal
  Reactor* reactor = nullptr;

  alignas(cache_line) Parker parker;  // any thread unparks it

  Thread* next = nullptr;  // while no thread owns it
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Thread* current_thread;

Thread& attach_thread();

/// The same in two steps, so that a new thread's starter meets any lack of memory in its place.
Thread& reserve_thread();
void attach_thread(Thread& reserved) noexcept;
void return_thread(Thread& unused) noexcept;

/// The calling thread, even if the caller has moved since it last asked.
Thread& this_thread();

/// The same, but inline. A compiler may merge two such reads across a switch, so call it only once,
/// at the top of a function that is never inlined, and use Strand::thread after that.
[[gnu::always_inline]] inline Thread& this_thread_on_entry() {
  Thread* const thread = current_thread;
  if (thread == nullptr) [[unlikely]]
    return attach_thread();
  return *thread;
}

}  // namespace weft::detail
