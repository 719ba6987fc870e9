#include "job/thread_jobs.hpp"

namespace weft::detail {
namespace {

// Threads only ever add to it. Their release pairs with the acquire in for_each_root().
constinit Atomic<ThreadJobs*> all_thread_jobs{nullptr};

}  // namespace

ThreadJobs::ThreadJobs(Thread& thread) : root{thread, Node::Kind::root} {
  root.parent = nullptr;
  root.context = &default_context();
  next = all_thread_jobs.load(relaxed);
  while (!all_thread_jobs.compare_exchange_weak(next, this, release, relaxed)) {
  }
}

void for_each_root(Callback<Node&> visit) {
  visit(global_node());
  for (ThreadJobs* jobs = all_thread_jobs.load(acquire); jobs != nullptr; jobs = jobs->next) {
    visit(jobs->root);
  }
}

}  // namespace weft::detail
