#include "job/scope.hpp"

#include <memory>
#include <stdexcept>

#include "base/check.hpp"
#include "base/immortal.hpp"
#include "job/thread_jobs.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t scopes_in_quarantine = 32;
constexpr std::size_t most_scopes_kept = 1024;

struct GlobalScope {
  GlobalScope() { add_root(node); }
  ScopeNode node{this_thread(), Node::Kind::supervisor};
};

Node* open_owned_scope(const Context& overlay) {
  Thread& thread = this_thread();
  Node& root = thread_root(thread);
  auto context = std::make_unique<const Context>(*root.context + overlay);
  ScopeNode& node = ScopeNode::obtain(thread, Node::Kind::supervisor);
  node.context = context.release();
  node.waiter.store(nullptr, relaxed);
  link(thread, root, node, 0);
  return &node;
}

}  // namespace

ScopeNode& ScopeNode::obtain(Thread& thread, Kind kind) {
  ThreadJobs& jobs = jobs_of(thread);
  if (jobs.closed_scope_count <= scopes_in_quarantine) return *new ScopeNode{thread, kind};
  --jobs.closed_scope_count;
  return *new (static_cast<ScopeNode*>(jobs.closed_scopes.pop())) ScopeNode{thread, kind};
}

void ScopeNode::recycle(Thread& thread, ScopeNode& node) noexcept {
  if (thread.jobs == nullptr) [[unlikely]] {
    delete &node;
    return;
  }
  ThreadJobs& jobs = *thread.jobs;
  jobs.closed_scopes.push(node);
  if (jobs.closed_scope_count < most_scopes_kept) [[likely]] {
    ++jobs.closed_scope_count;
  } else {
    delete static_cast<ScopeNode*>(jobs.closed_scopes.pop());
  }
}

void ScopeNode::destroy_possessions() noexcept {
  while (possessions != nullptr) {
    const std::unique_ptr<Possession> newest{std::exchange(possessions, possessions->older)};
    newest->destroy(newest->object);
  }
}

void throw_scope_finished() {
  throw std::logic_error{
      "weft: this scope has finished; use it only from its block and its children, or use an "
      "OwnedScope"};
}

Node& global_node() { return immortal<GlobalScope>().node; }

void run_scope(Callback<Scope&> block, Supervised supervised) {
  Strand& strand = *this_thread_on_entry().strand;
  throw_if_not(!notice_cancellation(strand));
  const BorrowedScope node = borrow_scope(strand, supervised);
  node->enter(strand, 0);
  node->run(strand, [&] { block(*node); });
  node->close(strand);
  node->leave(strand);
  node->destroy_possessions();
  node->rethrow();
}

}  // namespace detail

using detail::ScopeAccess;
using detail::ScopeNode;

void Scope::keep(const void* object, void (*destroy)(const void*) noexcept) {
  auto& node = static_cast<ScopeNode&>(*node_);
  auto possession = std::make_unique<ScopeNode::Possession>();
  const detail::Locked locked{detail::this_thread().bias, node.lock};
  if (node.has(ScopeNode::finished)) detail::throw_scope_finished();
  *possession = {object, destroy, node.possessions};
  node.possessions = possession.release();
}

void Scope::cancel_children() noexcept {
  cancel_child_jobs(detail::SwitchPoints{detail::this_thread()}.thread, *node_);
}

OwnedScope::OwnedScope(const Context& context) : Scope{detail::open_owned_scope(context)} {}

OwnedScope::~OwnedScope() {
  auto& node = static_cast<ScopeNode&>(ScopeAccess::node_of(*this));
  detail::Strand& strand = *detail::this_thread().strand;
  if (is_inside(*strand.thread, node)) {
    detail::fatal(
        "an OwnedScope was destroyed by one of its own fibers, which it would wait for; destroy it "
        "from outside");
  }
  cancel(*strand.thread, node);
  node.close(strand);
  {
    detail::WakeList woken{*strand.thread};
    unlink(*strand.thread, node, woken);
    const detail::Locked locked{strand.thread->bias, node.lock};
    node.waiters.expect_no_waiters("OwnedScope");
  }
  node.destroy_possessions();
  delete node.context;
  ScopeNode::recycle(*strand.thread, node);
}

void OwnedScope::join() {
  detail::Thread& thread = detail::this_thread();
  detail::Node& node = ScopeAccess::node_of(*this);
  if (is_inside(thread, node)) {
    throw std::logic_error{"weft: a fiber cannot join its own OwnedScope; join it from outside"};
  }
  detail::throw_if_not(wait_for_children(thread, node, detail::Cancellable::yes));
}

Scope& global_scope() { return static_cast<ScopeNode&>(detail::global_node()); }

}  // namespace weft
