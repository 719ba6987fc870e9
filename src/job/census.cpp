#include "job/census.hpp"

#include <fmt/format.h>

#include <map>
#include <vector>
#include <weft/job/scope.hpp>

#include "base/check.hpp"
#include "base/peek.hpp"
#include "job/thread_jobs.hpp"

namespace weft::detail {
namespace {

std::vector<Job> topmost_jobs(JobFilter matches, const void* subject) {
  std::vector<Job> found;
  auto search = [&](Node& root) {
    walk(this_thread(), root, [&](Node& node) {
      if (node.kind != Node::Kind::job) return true;
      auto& job = static_cast<JobNode&>(node);
      if (job.has(Node::finished) || !matches(job, subject)) return true;
      found.emplace_back();
      ++job.references;
      found.back() = JobAccess::adopt(&job);
      return false;
    });
  };
  for_each_root(Callback<Node&>{&search});
  return found;
}

std::string in_words(const Activity& activity) {
  if (activity.state == Activity::State::unstarted) return "has not started";
  if (activity.state != Activity::State::waiting) return "is running or ready to run";
  return fmt::format("waits for: {}", activity.waits_for);
}

}  // namespace

// In a BlockingSection the thread's strand is not the fiber, but lies on its stack.
bool is_running(const Fiber& fiber) noexcept {
  const Strand* const strand = peek(peek(fiber.thread)->strand);
  const auto depth = reinterpret_cast<std::uintptr_t>(peek(fiber.context.stack)) -
                     reinterpret_cast<std::uintptr_t>(strand);
  return strand == &fiber || depth < stack_bytes(fiber.size_class);
}

Activity activity_of(const Node& job) noexcept {
  const Waiter* const waiter = job.waiter.load(acquire);
  if (waiter == nullptr) return {};
  const auto& fiber = *static_cast<const Fiber*>(waiter->work);
  Activity activity{Activity::State::ready, waiter->waits_for.load(relaxed), nullptr,
                    peek(fiber.thread)};
  if (waiter->is_open() && activity.waits_for != nullptr) activity.state = Activity::State::waiting;
  if (peek(fiber.kind) != nullptr) return activity;  // a coroutine, between two stretches
  activity.fiber = &fiber;
  if (is_running(fiber)) activity.state = Activity::State::running;
  return activity;
}

std::string describe_jobs(JobFilter matches, const void* subject) {
  std::map<std::string, std::size_t> lines;
  for (const Job& top : topmost_jobs(matches, subject)) {
    walk(this_thread(), *JobAccess::node_of(top), [&](const Node& node) {
      if (node.kind == Node::Kind::job && !node.has(Node::finished)) {
        ++lines[fmt::format("{} {}", fiber_title(node.elements()), in_words(activity_of(node)))];
      }
      return true;
    });
  }
  std::string text;
  for (const auto& [line, count] : lines) {
    text +=
        count == 1 ? fmt::format("\n  {}", line) : fmt::format("\n  {} ({} times)", line, count);
  }
  return text;
}

void cancel_jobs(JobFilter matches, const void* subject) {
  for (const Job& job : topmost_jobs(matches, subject)) job.cancel();
}

bool any_job(JobFilter matches, const void* subject) {
  return !topmost_jobs(matches, subject).empty();
}

void join_simulated_jobs_of(const Dispatcher& dispatcher) noexcept {
  if (this_thread().simulator == nullptr) return;
  const auto sent_there = [](const JobNode& job, const void* target) {
    return job.context->dispatcher() == target && job.spawner == this_thread().simulator;
  };
  while (any_job(sent_there, &dispatcher)) {
    for (const Job& job : topmost_jobs(sent_there, &dispatcher)) shield([&] { job.join(); });
  }
}

bool is_inside_job_on(const Dispatcher& dispatcher) noexcept {
  for (Node* node = innermost_node(*this_thread().strand); node != nullptr; node = node->parent) {
    if (node->kind != Node::Kind::job) continue;
    Dispatcher* const own = static_cast<JobNode*>(node)->dispatcher;
    if (own == &dispatcher || DispatchAccess::pool_of(*own) == &dispatcher) return true;
  }
  return false;
}

void expect_outside_of(Dispatcher& dispatcher, std::string_view type_name) noexcept {
  if (is_inside_job_on(dispatcher)) {
    fatal(fmt::format(
        "a {} was destroyed by one of its own fibers, which it would wait for; destroy it from "
        "outside",
        type_name));
  }
}

}  // namespace weft::detail
