#include "inspect/backtraces.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "context/saved_frame.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t most_guesses = 256;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Without its return type, template arguments and parameters, which can fill a screen.
std::string short_name(std::string_view name) {
  constexpr std::string_view noise[] = {"(anonymous namespace)::", " const", "[abi:cxx11]"};
  constexpr std::string_view call_operator = "operator()";
  const std::string_view whole = name.substr(0, name.find(" [clone "));
  std::string brief;
  int depth = 0;
  for (name = whole; !name.empty();) {
    const auto starts = [&](std::string_view text) { return name.starts_with(text); };
    std::size_t taken = 1;
    if (const auto* skipped = std::ranges::find_if(noise, starts); skipped != std::end(noise)) {
      taken = skipped->size();
    } else if (starts(call_operator)) {
      taken = call_operator.size();
      if (depth == 0) brief += call_operator;
    } else if (depth == 0 && starts("operator")) {
      return std::string{whole};
    } else if (name.front() == '<' || name.front() == '(') {
      ++depth;
    } else if (name.front() == '>' || name.front() == ')') {
      --depth;
    } else if (depth == 0 && name.front() != ' ') {
      brief += name.front();
    } else if (depth == 0 && name.size() > 1 && name[1] != '&' && name[1] != '<') {
      brief.clear();  // that was the return type
    }
    name.remove_prefix(taken);
  }
  return depth == 0 && !brief.empty() ? brief : std::string{whole};
}

bool is_wefts_own(const SourceFrame& frame) {
  if (frame.in_libweft || frame.function.starts_with("weft_")) return true;
  // With no debug information, a template's arguments are all that is left of users' inlined code.
  if (frame.file.empty() && contains(frame.function, "<")) return false;
  return contains(frame.file, "include/weft/") ||
         short_name(frame.function).starts_with("weft::detail::");
}

std::string line_for(const SourceFrame& frame) {
  const auto base_name = [](std::string_view path) { return path.substr(path.rfind('/') + 1); };
  if (!frame.file.empty()) {
    return fmt::format("at {} ({}:{})", short_name(frame.function), base_name(frame.file),
                       frame.line);
  }
  return fmt::format("at {} ({}+{:#x})", frame.function.empty() ? "?" : frame.function,
                     base_name(frame.module), frame.offset);
}

}  // namespace

Backtraces::Id Backtraces::of_calls(const std::vector<std::uintptr_t>& calls) {
  std::vector<std::string> lines;
  const SourceFrame* entry_to_weft = nullptr;
  for (const std::uintptr_t call : calls) {
    if (contains(frames_at(call).back().function, "fiber_root")) break;
    for (const SourceFrame& frame : frames_at(call)) {
      if (is_wefts_own(frame)) {
        entry_to_weft = &frame;
        continue;
      }
      if (entry_to_weft != nullptr) lines.push_back(line_for(*entry_to_weft));
      entry_to_weft = nullptr;
      lines.push_back(line_for(frame));
    }
  }
  if (calls.size() >= Symbols::most_calls) lines.emplace_back("... and further frames");
  return of_lines(std::move(lines));
}

Backtraces::Id Backtraces::of_suspended(const StackCopy& stack) {
  std::vector<Shape>& shapes = shapes_[stack.words.size()];
  const auto is_there = [&](const auto& slot) { return stack.words[slot.first] == slot.second; };
  for (const Shape& shape : shapes) {
    if (std::ranges::all_of(shape.return_addresses, is_there)) return shape.id;
  }
  Unwound unwound = symbols_.unwind(stack);
  unwound.words_read.push_back(saved_frame.return_address / sizeof(std::uintptr_t));
  Shape shape{{}, of_calls(unwound.calls)};
  for (const std::size_t index : unwound.words_read) {
    if (std::ranges::find(unwound.calls, stack.words[index] - 1) != unwound.calls.end()) {
      shape.return_addresses.emplace_back(index, stack.words[index]);
    }
  }
  const bool is_whole = reaches_root(unwound) || unwound.calls.size() >= Symbols::most_calls;
  if (is_whole && shape.return_addresses.size() >= unwound.calls.size()) shapes.push_back(shape);
  return shape.id;
}

// The kernel does not tell the frame pointer. If some frame needs it before any has saved it, each
// pair of words that looks like a frame's record is tried, until one leads to the fiber's root.
Backtraces::Id Backtraces::of_blocked(StackCopy& stack) {
  const Unwound certain = symbols_.unwind(stack);
  if (certain.calls.empty() || frames_at(certain.calls.back()).back().in_libweft) {
    return of_calls(certain.calls);
  }
  const auto address_of = [&](std::size_t i) { return stack.address + i * sizeof(std::uintptr_t); };
  stack.registers.emplace_back(saved_frame.registers.front().dwarf_number, 0);
  std::size_t index = certain.words_read.empty() ? 0 : std::ranges::max(certain.words_read);
  for (std::size_t guesses = 0; index + 1 < stack.words.size() && guesses < most_guesses; ++index) {
    if (symbols_.symbol_at(stack.words[index + 1]) == nullptr) continue;
    ++guesses;
    stack.registers.back().second = address_of(index);
    if (Unwound guess = symbols_.unwind(stack); reaches_root(guess)) return of_calls(guess.calls);
  }
  return of_calls(certain.calls);
}

Backtraces::Id Backtraces::of_body(std::uintptr_t function) {
  const auto [start, is_new] = starts_.try_emplace(function, none);
  if (!is_new) return start->second;
  // The function is a member of Body<F, R>, and F is what the user wrote.
  const std::string_view name = frames_at(function).back().function;
  const std::size_t open = name.find('<');
  const std::size_t close = name.rfind('>');
  if (open == std::string_view::npos || close < open) return none;
  const std::string arguments =
      short_name(name.substr(open + 1, name.rfind(", ", close) - open - 1));
  return start->second = of_lines({"in " + arguments});
}

const std::vector<SourceFrame>& Backtraces::frames_at(std::uintptr_t address) {
  const auto [found, is_new] = frames_.try_emplace(address);
  if (is_new) found->second = symbols_.frames_at(address);
  return found->second;
}

Backtraces::Id Backtraces::of_lines(std::vector<std::string> lines) {
  if (lines.empty()) return none;
  const auto [found, is_new] = ids_.try_emplace(std::move(lines), lines_.size() + 1);
  if (is_new) lines_.push_back(&found->first);
  return found->second;
}

bool Backtraces::reaches_root(const Unwound& unwound) {
  // Boost.Context puts a frame of its own below the root. A stripped library names neither.
  const std::size_t count = unwound.calls.size();
  for (std::size_t i = count - std::min<std::size_t>(count, 2); i < count; ++i) {
    const SourceFrame& frame = frames_at(unwound.calls[i]).back();
    if (contains(frame.function, "fiber_root") || (frame.in_libweft && frame.function.empty())) {
      return true;
    }
  }
  return false;
}

}  // namespace weft::detail
