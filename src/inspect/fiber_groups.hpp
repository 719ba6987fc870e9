// The tree of a dump, in which fibers that are doing the same thing share an entry.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "inspect/backtraces.hpp"
#include "job/context.hpp"

namespace weft::detail {

class FiberGroups {
 public:
  using Index = std::size_t;
  static constexpr Index top = 0;

  explicit FiberGroups(std::size_t names_per_group) : names_per_group_{names_per_group} {}

  /// A line that only holds others. It is left out if it holds none.
  Index add_heading(std::string_view title);
  /// Returns the group to which the fiber's children are to be added.
  Index add_fiber(Index parent, const Elements*, std::string_view doing, Backtraces::Id);

  std::size_t fiber_count() const noexcept { return fiber_count_; }

  /// `backtraces` may be null if none was added. Groups beyond `most` are only counted.
  std::string text(const Backtraces* backtraces, std::size_t most) const;

 private:
  struct Group {
    Index parent = top;
    std::size_t depth = 0;
    std::string doing;
    Backtraces::Id backtrace = Backtraces::none;
    std::size_t fibers = 0;
    std::size_t nested = 0;  // of those, the descendants of others
    std::size_t unnamed = 0;
    std::map<std::string, std::size_t> names;
    std::vector<Index> children;
  };

  Index find_or_add(Index parent, std::string_view doing, Backtraces::Id);
  static std::string title_of(const Group&);
  static std::string names_of(const Group&);

  const std::size_t names_per_group_;
  std::size_t fiber_count_ = 0;
  std::vector<Group> groups_{1};
  std::map<std::tuple<Index, Backtraces::Id, std::string>, Index> indices_;
};

}  // namespace weft::detail
