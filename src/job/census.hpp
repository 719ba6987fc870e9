// Finding and naming unfinished jobs, for reports and for tearing down.
#pragma once

#include <string>
#include <weft/job/job.hpp>

#include "job/job.hpp"

namespace weft::detail {

/// What an unfinished job was doing a moment ago.
struct Activity {
  enum class State : std::uint8_t { unstarted, ready, running, waiting };

  State state = State::unstarted;
  const char* waits_for = nullptr;
  const Fiber* fiber = nullptr;    // if it has a stack; usable while the job stays locked
  const Thread* thread = nullptr;  // where it last ran
};

/// The job is locked for these two.
Activity activity_of(const Node& job) noexcept;
bool is_running(const Fiber&) noexcept;

using JobFilter = bool (*)(const JobNode&, const void* subject);

/// One line for each unfinished job that `matches`, or that descends from one that does, saying
/// what it waits for. Equal lines are counted, not repeated.
std::string describe_jobs(JobFilter matches, const void* subject);

/// Cancels each job that `matches`.
void cancel_jobs(JobFilter matches, const void* subject);

/// Whether any unfinished job `matches`.
bool any_job(JobFilter matches, const void* subject);

/// Under sim::run, waits for the jobs that were sent to `dispatcher`, which is being destroyed.
void join_simulated_jobs_of(const Dispatcher& dispatcher) noexcept;

/// Aborts if the calling code is in a job that runs on `dispatcher`, which is being destroyed.
void expect_outside_of(Dispatcher& dispatcher, std::string_view type_name) noexcept;

/// Whether the calling code is in a job that runs on `dispatcher` or a view of it.
bool is_inside_job_on(const Dispatcher& dispatcher) noexcept;

}  // namespace weft::detail
