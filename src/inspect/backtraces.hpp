// The different backtraces of one dump, each unwound and named once.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/symbols.hpp"

namespace weft::detail {

class Backtraces {
 public:
  /// Equal for equal backtraces.
  using Id = std::size_t;
  static constexpr Id none = 0;

  explicit Backtraces(Symbols& symbols) : symbols_{symbols} {}

  Id of_calls(const std::vector<std::uintptr_t>& calls);
  Id of_suspended(const StackCopy&);
  Id of_blocked(StackCopy&);
  /// For a job that has no stack, the name of the body that `function` calls.
  Id of_body(std::uintptr_t function);

  /// Innermost first. Of weft's own frames, only those that users' code called are left.
  const std::vector<std::string>& lines(Id id) const { return *lines_[id - 1]; }

 private:
  /// Stacks of one depth that have the same return addresses in the same places are the same.
  struct Shape {
    std::vector<std::pair<std::size_t, std::uintptr_t>> return_addresses;
    Id id;
  };

  const std::vector<SourceFrame>& frames_at(std::uintptr_t address);
  Id of_lines(std::vector<std::string> lines);
  bool reaches_root(const Unwound&);

  Symbols& symbols_;
  std::unordered_map<std::size_t, std::vector<Shape>> shapes_;  // by depth
  std::unordered_map<std::uintptr_t, std::vector<SourceFrame>> frames_;
  std::unordered_map<std::uintptr_t, Id> starts_;
  std::map<std::vector<std::string>, Id> ids_;
  std::vector<const std::vector<std::string>*> lines_;
};

}  // namespace weft::detail
