// One algorithm in each style: hand the keys of a tree, in order, to a loop that pulls them.
#include <array>
#include <memory>
#include <vector>
#include <weft/context/generator.hpp>

#include "stackful.hpp"
#include "stackless.hpp"

namespace comparison {
namespace {

struct TreeNode {
  long key;
  const TreeNode* left;
  const TreeNode* right;
};

const TreeNode* grow(std::vector<TreeNode>& nodes, long first, long count) {
  if (count == 0) return nullptr;
  const long half = count / 2;
  TreeNode& node = nodes.emplace_back();
  node = {first + half, grow(nodes, first, half), grow(nodes, first + half + 1, count - half - 1)};
  return &node;
}

/// Counts the keys that come in the right place.
struct Reader {
  void operator()(long key) { in_place += key == in_place ? 1 : 0; }
  long in_place = 0;
};

template <class Visit>
void visit_in_order(const TreeNode& node, Visit& visit) {
  if (node.left != nullptr) visit_in_order(*node.left, visit);
  visit(node.key);
  if (node.right != nullptr) visit_in_order(*node.right, visit);
}

void by_callback(const TreeNode& root, Reader& read) { visit_in_order(root, read); }

template <bool KeepsFloatModes>
void by_generator(const TreeNode& root, Reader& read) {
  weft::Generator<long> keys{[&](auto& yield) { visit_in_order(root, yield); },
                             {.stack_size = stack_bytes, .keep_float_modes = KeepsFloatModes}};
  for (const long key : keys) read(key);
}

constexpr long no_more_keys = -1;

void by_boost(const TreeNode& root, Reader& read) {
  long key = 0;
  BoostHost host{[&](auto suspend) {
    auto yield = [&](long next) {
      key = next;
      suspend();
    };
    visit_in_order(root, yield);
    key = no_more_keys;
  }};
  for (host.resume(); key != no_more_keys; host.resume()) read(key);
}

struct Cursor {
  std::coroutine_handle<> innermost;
  long key = no_more_keys;
};

template <class Frames>
[[gnu::noinline]] Coroutine<Frames> yield_recursively(const TreeNode& node, Cursor& cursor) {
  if (node.left != nullptr) co_await yield_recursively<Frames>(*node.left, cursor);
  cursor.key = node.key;
  co_await SuspendInto{cursor.innermost};
  if (node.right != nullptr) co_await yield_recursively<Frames>(*node.right, cursor);
  co_return 0;
}

/// The recursion, rewritten by hand around a stack of nodes.
class Walker {
 public:
  explicit Walker(const TreeNode& root) : next_{&root} {}

  long next() {
    for (; next_ != nullptr; next_ = next_->left) path_[height_++] = next_;
    if (height_ == 0) return no_more_keys;
    const TreeNode& node = *path_[--height_];
    next_ = node.right;
    return node.key;
  }

 private:
  const TreeNode* next_;
  std::size_t height_ = 0;
  std::array<const TreeNode*, 32> path_;
};

[[gnu::noinline]] Coroutine<PooledFrames> yield_flatly(const TreeNode& root, Cursor& cursor) {
  for (Walker walker{root}; (cursor.key = walker.next()) != no_more_keys;) {
    co_await SuspendInto{cursor.innermost};
  }
  co_return 0;
}

template <auto walk>
void by_coroutine(const TreeNode& root, Reader& read) {
  Cursor cursor;
  auto keys = walk(root, cursor);
  keys.start().resume();
  for (; cursor.key != no_more_keys; cursor.innermost.resume()) {
    read(std::exchange(cursor.key, no_more_keys));
  }
}

void by_machine(const TreeNode& root, Reader& read) {
  Walker walker{root};
  for (long key = walker.next(); key != no_more_keys; key = walker.next()) read(key);
}

void add_walk(Cases& cases, const Variant& variant, void (*walk)(const TreeNode&, Reader&)) {
  for (const long size : {15L, 255L, 4095L}) {
    const auto prepare = [=]() -> Subject {
      const auto nodes = std::make_shared<std::vector<TreeNode>>();
      nodes->reserve(static_cast<std::size_t>(size));
      grow(*nodes, 0, size);
      // A walk cannot stop half way, so the nodes that one call walks too many count for the next.
      return [=, owed = 0L](long count) mutable {
        for (owed += count; owed > 0; owed -= size) {
          Reader read;
          walk(*opaque(nodes->data()), read);
          check(read.in_place == size);
        }
      };
    };
    cases.push_back({&experiments::tree, &variant, size, prepare});
  }
}

}  // namespace

void add_trees(Cases& cases) {
  add_walk(cases, variants::weft, by_generator<true>);
  add_walk(cases, variants::weft_bare, by_generator<false>);
  add_walk(cases, variants::boost, by_boost);
  add_walk(cases, variants::coroutine, by_coroutine<yield_recursively<PooledFrames>>);
  add_walk(cases, variants::heap_coroutine, by_coroutine<yield_recursively<HeapFrames>>);
  add_walk(cases, variants::flat_coroutine, by_coroutine<yield_flatly>);
  add_walk(cases, variants::machine, by_machine);
  add_walk(cases, variants::recursion, by_callback);
}

}  // namespace comparison
