// The list of living pools.
#pragma once

#include <mutex>
#include <vector>

#include "base/clock.hpp"
#include "base/list.hpp"
#include "dispatch/worker.hpp"

namespace weft::detail {

/// What the stall report remembers of a worker from one look to the next.
struct WorkerHistory {
  Worker::Progress progress;
  Nanos cpu_time = 0;
  bool blocked = false;
  unsigned looks_in_the_way = 0;  // in a row
  bool reported = false;
};

struct KnownPool {
  KnownPool* next;
  KnownPool* prev;
  const Dispatcher* face;
  const char* name;
  Pool* pool;
  std::vector<WorkerHistory> history;
};

struct KnownPools {
  std::mutex mutex;  // guards the list and its elements, and keeps those pools alive
  List<KnownPool> list;
};

KnownPools& known_pools();

}  // namespace weft::detail
