#include "inspect/fiber_groups.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/check.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t deepest_indent = 32;
constexpr std::size_t longest_cycle = 16;  // of fibers that spawn each other in turn

}  // namespace

FiberGroups::Index FiberGroups::add_heading(std::string_view title) {
  return find_or_add(top, title, Backtraces::none);
}

FiberGroups::Index FiberGroups::add_fiber(Index parent, const Elements* elements,
                                          std::string_view doing, Backtraces::Id backtrace) {
  // Recursion folds into the ancestor that is doing the same.
  Index index = parent;
  const auto is_same = [&] {
    return groups_[index].backtrace == backtrace && groups_[index].doing == doing;
  };
  for (std::size_t left = longest_cycle; left > 0 && index != top && !is_same(); --left) {
    index = groups_[index].parent;
  }
  const bool nested = is_same();
  if (!nested) index = find_or_add(parent, doing, backtrace);

  Group& group = groups_[index];
  ++fiber_count_;
  ++group.fibers;
  group.nested += nested ? 1 : 0;
  if (elements == nullptr || !elements->name) {
    ++group.unnamed;
  } else if (group.names.size() < std::max<std::size_t>(names_per_group_, 1) ||
             group.names.contains(*elements->name)) {
    ++group.names[*elements->name];
  }
  return index;
}

FiberGroups::Index FiberGroups::find_or_add(Index parent, std::string_view doing,
                                            Backtraces::Id backtrace) {
  std::tuple key{parent, backtrace, std::string{doing}};
  const auto found = indices_.find(key);
  if (found != indices_.end()) return found->second;
  const Index index = groups_.size();
  Group& group = groups_.emplace_back();
  group.parent = parent;
  group.depth = groups_[parent].depth + 1;
  group.doing = doing;
  group.backtrace = backtrace;
  groups_[parent].children.push_back(index);
  indices_.emplace(std::move(key), index);
  return index;
}

std::string FiberGroups::title_of(const Group& group) {
  if (group.fibers == 0) return group.doing;
  if (group.fibers == 1) {
    const bool named = !group.names.empty();
    return fmt::format("{} {}", named ? "fiber " + quoted(group.names.begin()->first) : "fiber",
                       group.doing);
  }
  const std::string nested =
      group.nested == 0 ? "" : fmt::format(" ({} below others of them)", group.nested);
  return fmt::format("{} fibers{} {}", group.fibers, nested, group.doing);
}

std::string FiberGroups::names_of(const Group& group) {
  std::vector<std::string> parts;
  std::size_t others = group.fibers - group.unnamed;
  for (const auto& [name, count] : group.names) {
    parts.push_back(count == 1 ? quoted(name) : fmt::format("{} x {}", count, quoted(name)));
    others -= count;
  }
  if (group.unnamed != 0) parts.push_back(fmt::format("{} unnamed", group.unnamed));
  if (others != 0) parts.push_back(fmt::format("{} with other names", others));
  return fmt::format("named {}", fmt::join(parts, ", "));
}

std::string FiberGroups::text(const Backtraces* backtraces, std::size_t most) const {
  std::string text;
  std::map<Backtraces::Id, std::size_t> uses;
  for (const Group& group : groups_) ++uses[group.backtrace];
  std::map<Backtraces::Id, std::size_t> labels;
  std::size_t not_shown = fiber_count_;

  std::vector<Index> pending{groups_[top].children.rbegin(), groups_[top].children.rend()};
  while (!pending.empty() && most > 0) {
    const Group& group = groups_[pending.back()];
    pending.pop_back();
    pending.insert(pending.end(), group.children.rbegin(), group.children.rend());
    if (group.fibers == 0 && group.children.empty()) continue;
    --most;
    not_shown -= group.fibers;

    const std::string indent(2 * std::min(group.depth - 1, deepest_indent), ' ');
    const auto add_detail = [&](std::string_view line) {
      text += fmt::format("{}    {}\n", indent, line);
    };
    text += fmt::format("{}- {}\n", indent, title_of(group));
    if (group.fibers > 1 && !group.names.empty()) add_detail(names_of(group));
    if (group.backtrace == Backtraces::none) continue;
    if (uses[group.backtrace] > 1) {
      const auto [label, is_new] = labels.try_emplace(group.backtrace, labels.size() + 1);
      add_detail(fmt::format("stack {}{}", label->second, is_new ? ":" : ", as above"));
      if (!is_new) continue;
    }
    for (const std::string& line : backtraces->lines(group.backtrace)) add_detail(line);
  }
  if (not_shown != 0) text += fmt::format("- and {} more\n", not_shown);
  return text;
}

}  // namespace weft::detail
