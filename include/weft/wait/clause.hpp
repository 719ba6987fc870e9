// What select() chooses among. Any module may add clauses of its own.
#pragma once

#include <concepts>
#include <utility>
#include <weft/wait/operation.hpp>

namespace weft {

/// A wait, and what to do after it. Each select calls operation() once, and the clause does not
/// move until that select ends. If the operation is the one that takes effect, finish() follows.
template <class C>
concept Clause = requires(C& clause) {
  { clause.operation() } -> std::same_as<detail::Operation>;
  clause.finish();
};

namespace detail {

/// A clause whose operation needs no storage and gives no value.
template <class F>
class PlainClause {
 public:
  PlainClause(Operation operation, F handler)
      : operation_{operation}, handler_{std::move(handler)} {}

  Operation operation() const noexcept { return operation_; }
  decltype(auto) finish() { return handler_(); }

 private:
  Operation operation_;
  [[no_unique_address]] F handler_;
};

}  // namespace detail
}  // namespace weft
