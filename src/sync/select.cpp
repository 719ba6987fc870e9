#include <array>
#include <memory>
#include <utility>
#include <weft/sync/select.hpp>

#include "base/random.hpp"
#include "job/job.hpp"
#include "time/alarm.hpp"
#include "wait/wait.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t most_nodes_on_stack = 8;

struct Ready {
  static constexpr const char* name = "nothing";
  static bool attempt(Thread&, Operation&) noexcept { return true; }
  static bool enlist(Thread&, WaitNode&) noexcept { return false; }
  static void withdraw(Thread&, WaitNode&) noexcept {}
};

/// Operation::value is a duration. The first attempt turns it into an Alarm, so a select that ends
/// at an earlier clause never reads the clock.
struct Countdown : Alarm {
  static bool attempt(Thread& thread, Operation& operation) noexcept {
    if (operation.value <= 0) return true;
    operation.value = after(now_on(thread), operation.value);
    operation.source = &source_of<Alarm>;
    return false;
  }
};

[[gnu::noinline]] Outcome wait_for_many(Strand& strand, std::span<Operation> operations) {
  const auto nodes = std::make_unique_for_overwrite<WaitNode[]>(operations.size());
  ManySources sources{operations, nodes.get()};
  return wait(strand, sources, Cancellable::yes);
}

}  // namespace

std::int32_t wait_for_any(std::span<Operation> operations) {
  static_assert(outcome_cancelled == -1);
  Strand& strand = *this_thread_on_entry().strand;
  if (operations.size() > most_nodes_on_stack) return wait_for_many(strand, operations);
  std::array<WaitNode, most_nodes_on_stack> nodes;
  ManySources sources{operations, nodes.data()};
  return wait(strand, sources, Cancellable::yes);
}

void shuffle(std::span<Operation> operations, std::int32_t* origins) noexcept {
  std::uint64_t& state = this_thread_on_entry().random;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const std::size_t other = random_below(state, i + 1);
    origins[i] = static_cast<std::int32_t>(i);
    std::swap(origins[i], origins[other]);
    std::swap(operations[i], operations[other]);
  }
}

const Source* ready_source() noexcept { return &source_of<Ready>; }
const Source* timeout_source() noexcept { return &source_of<Countdown>; }
const Source* deadline_source() noexcept { return &source_of<Alarm>; }

Operation join_operation(JobNode* job) noexcept {
  return {job != nullptr ? &source_of<Completion> : &source_of<Ready>, job, nullptr, job_completes};
}

void* take_job_result(JobNode* job) {
  return job != nullptr ? take_result(*this_thread().strand, *job) : await_job(nullptr);
}

}  // namespace weft::detail
