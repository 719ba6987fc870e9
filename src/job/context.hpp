#pragma once

#include <optional>
#include <vector>
#include <weft/job/context.hpp>

#include "stack/stack.hpp"

namespace weft::detail {

/// The elements of a context that the scheduler does not need. Shared, and never changed.
struct Elements {
  std::optional<std::string> name;
  std::shared_ptr<const OnError> on_error;
  std::vector<std::pair<const void*, std::shared_ptr<const void>>> keyed;
};

struct ContextAccess {
  static const std::shared_ptr<const Elements>& elements(const Context& context) noexcept {
    return context.elements_;
  }
  static SizeClass size_class(const Context& context) noexcept { return context.size_class_; }
  static bool says_pinned(const Context& context) noexcept {
    return context.affinity_ == Context::Affinity::pinned;
  }
  static Context from(Elements elements);
  static Context merge(const Context& left, const Context& right);
};

/// What a job has that inherits nothing.
const Context& default_context();

/// `fiber "name"`, or `an unnamed fiber`.
std::string fiber_title(const Elements*);

/// Gives a failure that nothing will rethrow to OnError, or else writes it to stderr.
void report_failure(const Elements*, const std::exception_ptr& failure) noexcept;

}  // namespace weft::detail
