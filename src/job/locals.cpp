#include "job/locals.hpp"

#include <memory>
#include <mutex>
#include <utility>
#include <vector>
#include <weft/job/fiber_local.hpp>

#include "base/immortal.hpp"
#include "fiber/thread.hpp"

namespace weft::detail {
namespace {

// An id is a dense index, and above it how often that index has been given out.
constexpr std::uint64_t one_generation = std::uint64_t{1} << 32;
constexpr std::size_t index_of(std::uint64_t id) { return id % one_generation; }

class LocalIds {
 public:
  std::uint64_t assign(LocalKey& key) {
    const std::lock_guard lock{mutex_};
    if (key.id.load(relaxed) == 0) {
      if (retired_.empty()) {
        retired_.reserve(2 * (indices_ + 1));  // so that retire() cannot fail
        retired_.push_back(indices_++);
      }
      key.id.store(retired_.back() + one_generation, relaxed);
      retired_.pop_back();
    }
    return key.id.load(relaxed);
  }

  void retire(std::uint64_t id) noexcept {
    const std::lock_guard lock{mutex_};
    retired_.push_back(id);
  }

 private:
  std::mutex mutex_;
  std::vector<std::uint64_t> retired_;
  std::uint64_t indices_ = 0;
};

}  // namespace

class Locals {
 public:
  void* find(std::uint64_t id) const noexcept {
    const std::size_t index = index_of(id);
    return index < table_.size() && table_[index].id == id ? table_[index].value : nullptr;
  }

  void* create(LocalKey& key, std::uint64_t id) {
    std::unique_ptr<void, void (*)(void*) noexcept> value{key.create(), key.destroy};
    if (index_of(id) >= table_.size()) table_.resize(index_of(id) + 1);
    owned_.push_back({id, value.get(), key.destroy});
    table_[index_of(id)] = {id, value.get()};
    return value.release();
  }

  void destroy_all() noexcept {
    while (!owned_.empty()) {
      const Owned newest = owned_.back();
      owned_.pop_back();
      newest.destroy(newest.value);
      if (find(newest.id) != nullptr) table_[index_of(newest.id)] = {};
    }
  }

 private:
  struct Entry {
    std::uint64_t id = 0;
    void* value = nullptr;
  };
  struct Owned {
    std::uint64_t id;
    void* value;
    void (*destroy)(void*) noexcept;
  };

  std::vector<Entry> table_;
  std::vector<Owned> owned_;
};

namespace {

struct LocalsOfThread {
  ~LocalsOfThread() { destroy_locals(this_thread().own_strand); }
};

[[gnu::noinline]] void destroy_at_thread_exit(Thread& thread) {
  thread.destroy_locals = destroy_locals;  // for those that later thread_local destructors make
  thread_local const LocalsOfThread owner;
  static_cast<void>(owner);
}

[[gnu::noinline]] void* find_or_create(Thread& thread, LocalKey& key) {
  Strand& strand = thread.strand->is_thread() ? thread.own_strand : *thread.strand;
  if (strand.locals == nullptr) {
    if (strand.is_thread()) destroy_at_thread_exit(thread);
    strand.locals = new Locals;
  }
  std::uint64_t id = key.id.load(relaxed);
  if (id == 0) id = immortal<LocalIds>().assign(key);
  void* const value = strand.locals->find(id);
  return value != nullptr ? value : strand.locals->create(key, id);
}

}  // namespace

void destroy_locals(Strand& strand) noexcept {
  if (strand.locals == nullptr) return;
  strand.locals->destroy_all();
  delete std::exchange(strand.locals, nullptr);
}

void* local_value(LocalKey& key) {
  Thread& thread = this_thread_on_entry();
  const Locals* const locals = thread.strand->locals;
  void* const value = locals != nullptr ? locals->find(key.id.load(relaxed)) : nullptr;
  return value != nullptr ? value : find_or_create(thread, key);
}

void retire_local(LocalKey& key) noexcept {
  if (const std::uint64_t id = key.id.exchange(0, relaxed); id != 0)
    immortal<LocalIds>().retire(id);
}

}  // namespace weft::detail
