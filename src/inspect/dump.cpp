// A dump goes over the jobs twice. The first pass holds the tree's locks, and only takes a handle
// to each job. The second locks one job at a time to copy its stack, and does all else with no
// lock.
#include "inspect/dump.hpp"

#include <execinfo.h>
#include <fmt/format.h>

#include <optional>
#include <typeinfo>
#include <weft/context/raw_fiber.hpp>
#include <weft/dispatch/dispatchers.hpp>
#include <weft/inspect/dump.hpp>

#include "base/check.hpp"
#include "base/os_thread.hpp"
#include "base/peek.hpp"
#include "inspect/fiber_groups.hpp"
#include "inspect/pools.hpp"
#include "inspect/stack_copy.hpp"
#include "job/thread_jobs.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t stack_for_symbols = std::size_t{8} << 20;
constexpr std::size_t most_groups_listed = 12;
constexpr int attempts_to_copy = 3;

struct JobEntry {
  static constexpr std::size_t no_parent = SIZE_MAX;

  Job job;  // none for a heading
  const char* heading;
  std::size_t parent;
  std::shared_ptr<const Elements> elements;  // of the innermost block that its code is in
  FiberGroups::Index group;
};

/// Parents come before their children.
std::vector<JobEntry> unfinished_jobs() {
  std::vector<JobEntry> entries;
  std::vector<std::pair<const Node*, std::size_t>> path;  // with the entry that each belongs to
  const Node* const global = &global_node();
  const auto enter = [&](Node& node) {
    while (!path.empty() && path.back().first != node.parent) path.pop_back();
    std::size_t owner = path.empty() ? JobEntry::no_parent : path.back().second;
    const auto add = [&](const char* heading) -> JobEntry& {
      entries.push_back({{}, heading, std::exchange(owner, entries.size()), {}, FiberGroups::top});
      return entries.back();
    };
    if (node.kind == Node::Kind::job) {
      if (node.has(Node::finished)) return false;
      auto& job = static_cast<JobNode&>(node);
      JobEntry& entry = add(nullptr);  // first, since it may throw
      ++job.references;
      entry.job = JobAccess::adopt(&job);
    } else if (node.kind == Node::Kind::supervisor && !node.has(Node::in_place)) {
      add(&node == global ? "global_scope()" : "in an OwnedScope");
    }
    if (owner != JobEntry::no_parent) {
      entries[owner].elements = ContextAccess::elements(*node.context);
    }
    path.emplace_back(&node, owner);
    return true;
  };
  auto search = [&](Node& root) { walk(this_thread(), root, enter); };
  for_each_root(Callback<Node&>{&search});
  return entries;
}

// Its destructor, which waits for the job, may be changing the type.
__attribute__((no_sanitize("thread", "vptr"))) const std::type_info& type_of(
    const Dispatcher& dispatcher) noexcept {
  return typeid(dispatcher);
}

class Dump {
 public:
  /// `caller` and its `calls` stand in for the stack that the dump itself runs on.
  Dump(const DumpOptions& options, const Strand* caller, std::vector<std::uintptr_t> calls)
      : symbols_{options.backtraces ? Symbols::open() : nullptr},
        caller_{caller},
        own_calls_{std::move(calls)},
        groups_{options.names_per_group} {
    if (symbols_ != nullptr) backtraces_.emplace(*symbols_);
  }

  /// With a filter, the fibers are listed side by side.
  void survey(const FiberFilter& chosen) {
    std::vector<JobEntry> entries = unfinished_jobs();
    name_dispatchers();
    for (JobEntry& entry : entries) {
      const bool has_parent = entry.parent != JobEntry::no_parent && !chosen;
      entry.group = has_parent ? entries[entry.parent].group : FiberGroups::top;
      if (entry.heading == nullptr) {
        add_fiber(entry, chosen);
      } else if (!chosen) {
        entry.group = groups_.add_heading(entry.heading);
      }
    }
  }

  std::string text(std::size_t most_groups) const {
    return groups_.text(backtraces_ ? &*backtraces_ : nullptr, most_groups);
  }
  std::size_t fiber_count() const noexcept { return groups_.fiber_count(); }
  bool has_backtraces() const noexcept { return backtraces_.has_value(); }

 private:
  struct Look : FiberSighting {
    const std::type_info* dispatcher_type = nullptr;  // unless it is a pool
    bool cancelled = false;
    bool is_task = false;
    bool copied = false;
  };

  void name_dispatchers() {
    dispatchers_ = {{&dispatchers::main_thread(), "the main thread"},
                    {&rescue_dispatcher(), "weft-io"}};
    KnownPools& pools = known_pools();
    const std::lock_guard lock{pools.mutex};
    for (const KnownPool* pool = pools.list.front(); pool != nullptr; pool = pool->next) {
      const std::string name = quoted(pool->name);
      dispatchers_[pool->face] = name.substr(1, name.size() - 2);
    }
  }

  /// Empty if the job has finished since the first pass, or is not chosen.
  std::optional<Look> look_at(JobNode& job, const FiberFilter& chosen,
                              std::optional<BlockedAt> blocked = {}) {
    const Locked locked{this_thread().bias, job.lock};
    if (job.has(Node::finished)) return std::nullopt;
    Look look{{activity_of(job), peek(job.dispatcher), job.pinned}};
    look.cancelled = job.has(Node::cancelled);
    look.is_task = job.type->create_task != nullptr;
    if (peek(job.counted)) {  // which keeps the dispatcher alive
      Dispatcher& dispatcher = *peek(job.dispatcher);
      look.dispatcher_type = &type_of(dispatcher);
      look.dispatcher = DispatchAccess::pool_of(dispatcher);
    }
    if (chosen && !chosen(look)) return std::nullopt;
    if (const Fiber* const fiber = look.activity.fiber; fiber != nullptr && backtraces_) {
      look.copied = look.activity.state == Activity::State::running
                        ? blocked && copy_blocked(*fiber, *blocked, copy_)
                        : copy_suspended(*fiber, copy_);
    }
    return look;
  }

  void add_fiber(JobEntry& entry, const FiberFilter& chosen) {
    auto& job = static_cast<JobNode&>(*JobAccess::node_of(entry.job));
    std::optional<Look> look = look_at(job, chosen);
    const auto lacks_stack = [&] {
      return look && backtraces_ && !look->copied && look->activity.fiber != nullptr &&
             look->activity.fiber != caller_;
    };
    for (int attempt = 1; attempt < attempts_to_copy && lacks_stack(); ++attempt) {
      const pid_t thread = peek(look->activity.thread->id);
      const std::optional<BlockedAt> blocked = where_blocked(thread);
      look = look_at(job, chosen, blocked);
      if (look && blocked && where_blocked(thread) != blocked) look->copied = false;
    }
    if (!look) return;
    entry.group = groups_.add_fiber(entry.group, entry.elements.get(), describe(*look),
                                    backtraces_ ? backtrace_of(job, *look) : Backtraces::none);
  }

  Backtraces::Id backtrace_of(const JobNode& job, const Look& look) {
    const Activity& activity = look.activity;
    if (activity.fiber == nullptr) {
      return backtraces_->of_body(look.is_task
                                      ? reinterpret_cast<std::uintptr_t>(job.type->create_task)
                                      : reinterpret_cast<std::uintptr_t>(job.type->invoke));
    }
    if (activity.fiber == caller_) return backtraces_->of_calls(own_calls_);
    if (!look.copied) return Backtraces::none;
    return activity.state == Activity::State::running ? backtraces_->of_blocked(copy_)
                                                      : backtraces_->of_suspended(copy_);
  }

  /// Valid until the next call.
  std::string_view describe(const Look& look) {
    doing_.clear();
    if (look.dispatcher_type != nullptr) {
      const auto [name, is_new] = type_names_.try_emplace(look.dispatcher_type);
      if (is_new) name->second = plain_name(*look.dispatcher_type);
      doing_.append("on ").append(name->second);
    }
    if (const auto pool = dispatchers_.find(look.dispatcher); pool != dispatchers_.end()) {
      doing_.append(doing_.empty() ? "on " : " over ").append(pool->second);
    }
    if (doing_.empty()) doing_ = "between dispatchers";
    if (look.is_task) doing_ += ", a Task";
    if (!look.pinned) doing_ += ", migrating";
    if (look.cancelled) doing_ += ", cancelled";
    switch (look.activity.state) {
      case Activity::State::unstarted:
        return doing_ += ": not started";
      case Activity::State::ready:
        return doing_ += ": ready to run";
      case Activity::State::running:
        return doing_ += fmt::format(": running on thread {}", peek(look.activity.thread->id));
      case Activity::State::waiting:
        break;
    }
    return doing_.append(": waiting for ").append(look.activity.waits_for);
  }

  static std::string plain_name(const std::type_info& type) {
    std::string name = demangled(type.name());
    for (const std::string_view noise : {"(anonymous namespace)::", "weft::detail::"}) {
      if (const std::size_t at = name.find(noise); at != name.npos) name.erase(at, noise.size());
    }
    return name;
  }

  const std::unique_ptr<Symbols> symbols_;
  std::optional<Backtraces> backtraces_;
  const Strand* const caller_;
  const std::vector<std::uintptr_t> own_calls_;
  FiberGroups groups_;
  std::map<const Dispatcher*, std::string> dispatchers_;
  std::map<const std::type_info*, std::string> type_names_;
  StackCopy copy_;
  std::string doing_;
};

std::vector<std::uintptr_t> calls_so_far() {
  std::vector<void*> addresses(Symbols::most_calls);
  addresses.resize(static_cast<std::size_t>(backtrace(addresses.data(), Symbols::most_calls)));
  std::vector<std::uintptr_t> calls;
  for (void* address : addresses) calls.push_back(reinterpret_cast<std::uintptr_t>(address) - 1);
  return calls;
}

}  // namespace

std::string list_fibers(const FiberFilter& chosen, bool backtraces) {
  Dump dump{{.backtraces = backtraces}, nullptr, {}};
  dump.survey(chosen);
  return dump.text(most_groups_listed);
}

bool can_show_backtraces() noexcept { return Symbols::is_available(); }

}  // namespace detail

std::string dump_fibers(const DumpOptions& options) {
  detail::check_not_forked();
  const detail::ErrnoKeeper keeper;
  const detail::Strand* const caller = detail::this_thread().strand;
  std::vector<std::uintptr_t> calls;
  if (options.backtraces && !caller->is_thread()) calls = detail::calls_so_far();

  std::string text;
  const auto write = [&](RawFiber::Self&) {
    detail::Dump dump{options, caller, std::move(calls)};
    dump.survey(nullptr);
    const std::size_t count = dump.fiber_count();
    const bool lacks_libdw = options.backtraces && !dump.has_backtraces();
    text =
        fmt::format("{} fiber{}{}\n{}", count, count == 1 ? "" : "s",
                    lacks_libdw ? " (for backtraces, build and run weft with libdw installed)" : "",
                    dump.text(SIZE_MAX));
  };
  RawFiber{write, {.stack_size = detail::stack_for_symbols, .name = "dump_fibers"}}.resume();
  return text;
}

}  // namespace weft
