// The part of the job tree that belongs to one thread.
#pragma once

#include <cstddef>

#include "job/node.hpp"

namespace weft::detail {

struct ThreadJobs {
  explicit ThreadJobs(Thread&);

  /// The parent of the scopes that the thread makes outside any job. Nobody cancels it.
  Node root;
  Queue<Node> closed_scopes;
  std::size_t closed_scope_count = 0;
};

inline ThreadJobs& jobs_of(Thread& thread) {
  if (thread.jobs == nullptr) [[unlikely]]
    thread.jobs = new ThreadJobs{thread};
  return *thread.jobs;
}

inline Node& thread_root(Thread& thread) { return jobs_of(thread).root; }

/// The nodes that have no parent, linked through `next`. Threads only ever add to it, and their
/// release pairs with the acquire in for_each_root().
extern constinit Atomic<Node*> newest_root;

void add_root(Node&);
void for_each_root(Callback<Node&> visit);

}  // namespace weft::detail
