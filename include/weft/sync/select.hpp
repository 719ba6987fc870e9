// Waiting for the first of several things.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>
#include <weft/sync/clauses.hpp>

namespace weft {

/// Clauses whose number is known only at run time, such as a std::vector of them.
template <class R>
concept ClauseRange = requires(R& range) {
  std::size(range);
  { std::begin(range)[0] } -> Clause;
  requires std::is_lvalue_reference_v<decltype(*std::begin(range))>;
};

/// What select() takes.
template <class P>
concept Selectable = Clause<P> || ClauseRange<P>;

namespace detail {

/// Returns the index of the one operation that took effect, or -1 if the caller was cancelled.
WEFT_HOT_API std::int32_t wait_for_any(std::span<Operation>);
/// Shuffles `operations`, and writes where each of them was to `origins`.
WEFT_HOT_API void shuffle(std::span<Operation> operations, std::int32_t* origins) noexcept;

template <class P>
inline constexpr Turn turn_of = Turn::listed;
template <Turn When, class F>
inline constexpr Turn turn_of<FallbackClause<When, F>> = When;

template <Selectable P>
std::size_t size_of_part(P& part) {
  if constexpr (Clause<P>) {
    return turn_of<P> == Turn::when_cancelled ? 0 : 1;
  } else {
    return std::size(part);
  }
}

template <Selectable P>
auto& clause_of_part(P& part, [[maybe_unused]] std::size_t index) {
  if constexpr (Clause<P>) {
    return part;
  } else {
    auto& clause = std::begin(part)[static_cast<std::ptrdiff_t>(index)];
    static_assert(turn_of<std::remove_cvref_t<decltype(clause)>> == Turn::listed,
                  "pass on_cancel and otherwise beside the range, not in it");
    return clause;
  }
}

template <class P>
using ResultOfPart = decltype(clause_of_part(std::declval<P&>(), 0).finish());

template <class First, class... Rest>
struct CommonResult
    : std::conditional_t<(std::is_same_v<First, Rest> && ...), std::type_identity<First>,
                         std::common_type<First, Rest...>> {};

enum class Order : bool { as_listed, random };

/// One select: the operations of its parts, which it borrows, and the way back to their handlers.
template <Order How, Selectable... Parts>
class Selection {
  template <Turn When>
  static constexpr std::size_t count = (std::size_t{turn_of<Parts> == When} + ... + 0);
  static_assert(count<Turn::last> <= 1, "a select takes one otherwise at most");
  static_assert(count<Turn::when_cancelled> <= 1, "a select takes one on_cancel at most");

  static constexpr bool fixed = (Clause<Parts> && ...);
  static constexpr std::size_t fixed_size = count<Turn::listed> + count<Turn::last>;
  template <class T>
  using Array = std::conditional_t<fixed, std::array<T, fixed_size>, std::vector<T>>;

 public:
  using Result = typename CommonResult<ResultOfPart<Parts>...>::type;

  [[gnu::always_inline]] explicit Selection(Parts&... parts) : parts_{parts...} {
    if constexpr (!fixed) operations_.resize((size_of_part(parts) + ...));
    std::size_t filled = 0;
    (add<Turn::listed>(parts, filled), ...);
    if constexpr (How == Order::random) {
      if constexpr (!fixed) origins_.resize(filled);
      shuffle(operations().first(filled), origins_.data());
    }
    (add<Turn::last>(parts, filled), ...);
  }

  /// In order of preference.
  std::span<Operation> operations() noexcept { return operations_; }

  /// Runs the handler for what wait_for_any() returned.
  [[gnu::always_inline]] Result finish(std::int32_t outcome) {
    if (outcome < 0) return finish_turn<Turn::when_cancelled>(0);
    if constexpr (count<Turn::last> != 0) {
      if (std::size_t(outcome) + 1 == operations_.size()) return finish_turn<Turn::last>(0);
    }
    if constexpr (How == Order::random) outcome = origins_[std::size_t(outcome)];
    return finish_turn<Turn::listed>(std::size_t(outcome));
  }

 private:
  template <Turn When, class P>
  [[gnu::always_inline]] void add(P& part, std::size_t& filled) {
    if constexpr (turn_of<P> == When) {
      for (std::size_t i = 0; i < size_of_part(part); ++i) {
        operations_[filled++] = clause_of_part(part, i).operation();
      }
    }
  }

  /// Finishes clause `index` of those that have this turn, counting from part `Next`.
  template <Turn When, std::size_t Next = 0>
  [[gnu::always_inline]] Result finish_turn([[maybe_unused]] std::size_t index) {
    if constexpr (Next == sizeof...(Parts)) {
      throw_cancelled();  // the only outcome that may have no clause
    } else {
      auto& part = std::get<Next>(parts_);
      if constexpr (turn_of<std::remove_reference_t<decltype(part)>> == When) {
        if (When != Turn::listed || index < size_of_part(part)) {
          return clause_of_part(part, index).finish();
        }
        index -= size_of_part(part);
      }
      return finish_turn<When, Next + 1>(index);
    }
  }

  std::tuple<Parts&...> parts_;
  Array<Operation> operations_;
  [[no_unique_address]] std::conditional_t<How == Order::random, Array<std::int32_t>, std::tuple<>>
      origins_;
};

template <Order How, class... Parts>
[[gnu::always_inline]] inline decltype(auto) select_in(Parts&... parts) {
  Selection<How, Parts...> selection{parts...};
  if constexpr (((turn_of<Parts> == Turn::when_cancelled) && ...)) {
    wait_for_cancellation();
    return selection.finish(-1);
  } else {
    return selection.finish(wait_for_any(selection.operations()));
  }
}

}  // namespace detail

/// Waits until a clause is ready, lets the first listed of those that are take effect, withdraws
/// the others, and returns what that clause's handler returns. Each argument is a clause or a range
/// of clauses. Throws Cancelled, unless there is an on_cancel.
template <Selectable First, Selectable... Rest>
decltype(auto) select(First&& first, Rest&&... rest) {
  return detail::select_in<detail::Order::as_listed>(first, rest...);
}

/// The same, but each ready clause is equally likely to be chosen, so that none is starved.
template <Selectable First, Selectable... Rest>
decltype(auto) select_fairly(First&& first, Rest&&... rest) {
  return detail::select_in<detail::Order::random>(first, rest...);
}

}  // namespace weft
