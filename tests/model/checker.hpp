// Runs ordinary threaded code many times under Relacy's version of the C++ memory model.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "probe/atomic.hpp"

namespace weft::model {

using probe::Site;

/// The accesses of one kind in one function. They become relaxed; a fence is left out.
struct Weakening {
  std::string_view file;
  std::string_view function;
  probe::Access access;
};

/// Leaves out the fence that membarrier() stands for.
inline constexpr Weakening no_membarrier{"host.cpp", "membarrier", probe::Access::full_fence};

/// Code that has to be right in every execution. Each weakening has to break it.
struct Check {
  std::string_view name;
  void (*run)();
  unsigned executions;
  std::vector<Weakening> weakenings;
};

std::vector<Check> protocol_checks();
std::vector<Check> runtime_checks();

struct Verdict {
  std::string_view fault;  // empty if there was none
  std::uint64_t executions;
};

/// Stops at the first fault, after which the process can do nothing else with the library.
Verdict explore(void (*run)(), unsigned executions, const Weakening*);
/// Prints the accesses that led to the fault.
void print_trace();

// The rest is for the code under test.

/// Below `limit`, and part of what is explored.
unsigned choose(unsigned limit);
void expect(bool condition, Site = Site::here());

/// Plain data. Two accesses that nothing orders are a fault.
class Data {
 public:
  Data();
  Data(const Data&) = delete;
  Data& operator=(const Data&) = delete;
  ~Data();

  int read(Site = Site::here()) const;
  void write(int value, Site = Site::here());

 private:
  struct Accesses;
  Accesses* accesses_;
  int value_ = 0;
};

// What host.cpp builds the kernel and the C library from. None of them orders anything, except as
// its name says.

/// Sleeps until wake(address). Returns false if it is `timed`, and woke by itself.
bool sleep_on(const void* address, bool timed);
void wake(const void* address);
void heavy_fence(Site);
void start_thread(void* (*body)(void*), void* argument);
/// While this is above zero, the running thread is not preempted.
extern int preemption_bans;
/// Called by each thread as it ends.
void run_exit_hooks();
/// Called once, before the first execution.
void prepare_host();

}  // namespace weft::model
