#include "job/thread_jobs.hpp"

namespace weft::detail {

constinit Atomic<Node*> newest_root{nullptr};

void add_root(Node& root) {
  root.parent = nullptr;
  root.context = &default_context();
  root.next = newest_root.load(relaxed);
  while (!newest_root.compare_exchange_weak(root.next, &root, release, relaxed)) {
  }
}

ThreadJobs::ThreadJobs(Thread& thread) : root{thread, Node::Kind::root} { add_root(root); }

void for_each_root(Callback<Node&> visit) {
  for (Node* root = newest_root.load(acquire); root != nullptr; root = root->next) visit(*root);
}

}  // namespace weft::detail
